/* The screens and the buttons. A helper thread passes on the graphics interrupts. */
#include "roms/3ds/runtime/internal.h"

#include <string.h>

enum {
    RING_SIZE = 0x34,
    FRAMEBUFFERS = 0x200,
    GX_QUEUE = 0x800,
    GX_SLOTS = 15
};

static Handle gsp, interrupt_event;
static volatile u8 *gsp_memory;
static const volatile u32 *hid_memory;
static volatile int interrupts[DMA_DONE + 1];
static volatile bool relaying;
static Thread relay_thread;

static void relay_interrupts(void *unused)
{
    (void)unused;
    while (relaying) {
        svcWaitSynchronization(interrupt_event, FOREVER);
        for (; gsp_memory[1]; gsp_memory[1]--) {
            flag_set(&interrupts[gsp_memory[12 + gsp_memory[0]]]);
            gsp_memory[0] = (gsp_memory[0] + 1) % RING_SIZE;
        }
    }
}

void gfxInitDefault(void)
{
    require(request(service_open("hid:USER"), 0x0a, WORDS(), WORDS()));
    hid_memory = map_block(reply_word(3), 4096);

    gsp = service_open("gsp::Gpu");
    require(request(gsp, 0x16, WORDS(0), WORDS(SHARED_HANDLE(THIS_PROCESS))));
    interrupt_event = SVC_VALUE(SVC_CREATE_EVENT, 0, RESET_ONESHOT);
    require(request(gsp, 0x13, WORDS(1), WORDS(SHARED_HANDLE(interrupt_event))));
    gsp_memory = map_block(reply_word(4), 4096);
    relaying = true;
    relay_thread = threadCreate(relay_interrupts, NULL, 4096, 0x1a, -2, false);
    require(request(gsp, 0x0b, WORDS(0), WORDS()));
}

void gfxExit(void)
{
    gspWaitForVBlank();
    require(request(gsp, 0x0b, WORDS(1), WORDS()));
    relaying = false;
    SVC(SVC_SIGNAL_EVENT, interrupt_event);
    threadJoin(relay_thread, FOREVER);
    threadFree(relay_thread);
    require(request(gsp, 0x14, WORDS(), WORDS()));
    require(request(gsp, 0x17, WORDS(), WORDS()));
}

void gspWaitForVBlank(void)
{
    interrupts[VBLANK] = 0;
    flag_take(&interrupts[VBLANK]);
}

void gfx_present(int screen, const void *pixels, u32 format, u32 bytes_per_pixel)
{
    const u32 flat = screen == TOP_SCREEN ? 1 << 6 : 0;
    const u32 entry[7] = {0, (u32)pixels, (u32)pixels, 240 * bytes_per_pixel, format | flat};
    volatile u8 *header = gsp_memory + FRAMEBUFFERS + screen * 0x40;
    u8 spare = !header[0];
    memcpy((u8 *)header + 4 + spare * sizeof entry, entry, sizeof entry);
    header[0] = spare;
    header[1] = 1;
}

void gx_run(const u32 command[8], int interrupt)
{
    volatile u8 *queue = gsp_memory + GX_QUEUE;
    memcpy((u8 *)queue + 32 + (queue[0] + queue[1]) % GX_SLOTS * 32, command, 32);
    if (++queue[1] == 1)
        require(request(gsp, 0x0c, WORDS(), WORDS()));
    flag_take(&interrupts[interrupt]);
}

Pad pad_scan(void)
{
    static u32 held_before;
    const volatile u32 *keys = hid_memory + 10 + hid_memory[4] * 4;
    const volatile u32 *touch = hid_memory + 50 + hid_memory[46] * 2;
    Pad pad = {keys[0],  keys[0] & ~held_before, keys[3],      keys[3] >> 16,
               touch[0], touch[0] >> 16,         touch[1] != 0};
    held_before = pad.held;
    return pad;
}
