/* gsp::Gpu: framebuffers, the GX queue and graphics interrupts, all through one shared page. */
#include "hle/horizon/services/gsp.h"

#include "hle/horizon/kernel/memory.h"
#include "hle/horizon/kernel/sync.h"
#include "hle/horizon/services/services.h"
#include "hle/horizon/video/data_cache.h"
#include "hle/horizon/video/gx.h"
#include "hle/horizon/video/misuse.h"
#include "hle/horizon/video/screens.h"

#include <string.h>

#define RESULT_BAD_REGISTER 0xe0e02a01U

enum {
    INTERRUPT_RING = 0,
    INTERRUPT_SLOTS_OFFSET = 0xc,
    INTERRUPT_SLOTS = 0x34,
    FRAMEBUFFERS = 0x200,
    FRAMEBUFFERS_STRIDE = 0x40,
    GX_QUEUE = 0x800,
    GX_SLOTS = 15,
    QUEUE_POLL_NS = 20000,
    REGISTERS_START = 0x400000,
    REGISTERS_SIZE = 0x2000,
    REGISTERS_END = 0x420000,
    MAX_REGISTER_BYTES = 0x80,
};

/* How each of the page's queues starts. */
typedef struct Ring {
    uint8_t first, count;
} Ring;

typedef struct Gsp {
    MemoryBlock *block;
    KernelEvent *interrupt_event;
    GxCommand started[GX_SLOTS]; /* the first in the queue, in order */
    unsigned started_count;
    uint64_t last_end_ns;
    Timer end_timer, poll_timer;
    uint8_t registers[REGISTERS_SIZE]; /* they only keep what is written */
} Gsp;

static void raise_interrupt(Horizon *h, Interrupt interrupt)
{
    const Gsp *gsp = h->gsp;
    Ring ring;
    block_read(h, gsp->block, INTERRUPT_RING, &ring, sizeof ring);
    if (ring.count < INTERRUPT_SLOTS) {
        uint32_t slot = (ring.first + ring.count++) % INTERRUPT_SLOTS;
        block_write(h, gsp->block, INTERRUPT_SLOTS_OFFSET + slot, &(uint8_t){interrupt}, 1);
        block_write(h, gsp->block, INTERRUPT_RING, &ring, sizeof ring);
    }
    event_signal(h, gsp->interrupt_event);
}

static void set_framebuffer(Horizon *h, unsigned screen, const void *words, const Thread *thread)
{
    Framebuffer framebuffer;
    memcpy(&framebuffer, words, sizeof framebuffer);
    screens_set_framebuffer(h, screen, &framebuffer, thread->task->thread);
}

void gsp_swap_buffers(Horizon *h)
{
    for (unsigned screen = 0; h->gsp && screen < SCREEN_COUNT; screen++) {
        uint32_t offset = FRAMEBUFFERS + screen * FRAMEBUFFERS_STRIDE;
        struct {
            uint8_t newest, changed;
            Framebuffer entries[2];
        } presented;
        block_read(h, h->gsp->block, offset, &presented, sizeof presented);
        if (presented.changed && !TAILQ_EMPTY(&h->threads)) {
            set_framebuffer(h, screen, &presented.entries[presented.newest & 1],
                            TAILQ_FIRST(&h->threads));
            block_write(h, h->gsp->block, offset + 1, &(uint8_t){0}, 1);
        }
    }
}

void gsp_vertical_blank(Horizon *h)
{
    if (!h->gsp || !h->gsp->interrupt_event)
        return;
    raise_interrupt(h, INTERRUPT_VBLANK_TOP);
    raise_interrupt(h, INTERRUPT_VBLANK_BOTTOM);
}

/* GX commands. Each takes its inputs as soon as we see it, and ends when its turn and time come. */

static void start_queued_commands(void *context)
{
    Horizon *h = context;
    Gsp *gsp = h->gsp;
    Ring queue;
    block_read(h, gsp->block, GX_QUEUE, &queue, sizeof queue);
    while (gsp->started_count < min_u64(queue.count, GX_SLOTS)) {
        uint32_t words[GX_COMMAND_WORDS];
        uint32_t slot = (queue.first + gsp->started_count) % GX_SLOTS;
        block_read(h, gsp->block, GX_QUEUE + (1 + slot) * sizeof words, words, sizeof words);
        gsp->started[gsp->started_count++] = gx_start(h, words);
        if (gsp->started_count == 1)
            scheduler_start_timer(h->run->scheduler, &gsp->end_timer,
                                  now_ns(h) + gsp->started[0].duration_ns);
    }
}

static void finish_gx_command(void *context)
{
    Horizon *h = context;
    Gsp *gsp = h->gsp;
    GxCommand done = gsp->started[0];
    memmove(gsp->started, gsp->started + 1, --gsp->started_count * sizeof done);
    Ring queue;
    block_read(h, gsp->block, GX_QUEUE, &queue, sizeof queue);
    queue = (Ring){(queue.first + 1) % GX_SLOTS, queue.count - (queue.count > 0)};
    block_write(h, gsp->block, GX_QUEUE, &queue, sizeof queue);
    gsp->last_end_ns = now_ns(h);
    if (done.list)
        list_finish(h, done.list);
    if (done.interrupt != INTERRUPT_NONE)
        raise_interrupt(h, done.interrupt);
    if (gsp->started_count > 0)
        scheduler_start_timer(h->run->scheduler, &gsp->end_timer,
                              now_ns(h) + gsp->started[0].duration_ns);
    start_queued_commands(h);
}

static Result run_queue(Horizon *h, IpcRequest *request)
{
    Gsp *gsp = STATE(h, gsp);
    const Thread *caller = request->caller;
    if (!gsp->end_timer.expired) {
        gsp->end_timer = (Timer){.expired = finish_gx_command, .context = h};
        gsp->poll_timer = (Timer){.expired = start_queued_commands, .context = h};
    }
    /* libctru's interrupt thread only passes on the rest of what another thread has queued. */
    const CommandOrigin *origin = misuse_origin(h);
    if (!origin->thread || origin->thread == caller->task->thread->id ||
        now_ns(h) - gsp->last_end_ns > QUEUE_POLL_NS)
        *misuse_origin(h) = command_origin(h, caller->task->thread);
    start_queued_commands(h);
    /* Commands that join a busy queue come with no request. */
    scheduler_start_timer(h->run->scheduler, &gsp->poll_timer, now_ns(h) + QUEUE_POLL_NS);
    return RESULT_OK;
}

void gsp_check_free(Horizon *h, const GuestThread *thread, uint32_t address)
{
    if (!h->gsp || h->gsp->started_count == 0)
        return;
    start_queued_commands(h);
    for (unsigned i = 0; i < h->gsp->started_count; i++) {
        if (h->gsp->started[i].list)
            list_check_free(h, h->gsp->started[i].list, thread, address);
    }
}

static Result register_interrupts(Horizon *h, IpcRequest *request)
{
    Gsp *gsp = STATE(h, gsp);
    if (!gsp->block)
        gsp->block = block_create(h, GUEST_PAGE_SIZE, "graphics queues");
    event_register(h, &gsp->interrupt_event, request->in[1].object, "a graphics interrupt");
    request->out[1].object = object_retain(gsp->block);
    screens_set_blank(h, false);
    return RESULT_OK;
}

static Result unregister_interrupts(Horizon *h, IpcRequest *request)
{
    (void)request;
    event_register(h, &STATE(h, gsp)->interrupt_event, NULL, NULL);
    screens_set_blank(h, true);
    return RESULT_OK;
}

static Result set_buffer_swap(Horizon *h, IpcRequest *request)
{
    if (request->in[0].number >= SCREEN_COUNT)
        return RESULT_BAD_ENUM;
    set_framebuffer(h, (unsigned)request->in[0].number, request->in[1].data, request->caller);
    return RESULT_OK;
}

static Result set_force_black(Horizon *h, IpcRequest *request)
{
    screens_set_blank(h, (uint8_t)request->in[0].number != 0);
    return RESULT_OK;
}

static Result import_capture_info(Horizon *h, IpcRequest *request)
{
    for (unsigned screen = 0; screen < SCREEN_COUNT; screen++) {
        const Framebuffer *shown = screens_framebuffer(h, screen);
        /* Programs copy from these addresses, so a screen that was never set has VRAM. */
        const uint32_t info[] = {shown->left_eye ? shown->left_eye : VRAM_START,
                                 shown->right_eye ? shown->right_eye : VRAM_START, shown->mode,
                                 shown->stride};
        memcpy(request->scratch + screen * COUNT_OF(info), info, sizeof info);
    }
    request->out[0].data = request->scratch;
    return RESULT_OK;
}

/* Leaves `registers` NULL for a valid range in which nothing is kept. */
static Result find_registers(Horizon *h, const IpcRequest *request, uint8_t **registers)
{
    uint64_t address = request->in[0].number;
    uint64_t size = request->in[1].number;
    if (address % 4 || size % 4 || address >= REGISTERS_END || size > MAX_REGISTER_BYTES)
        return RESULT_BAD_REGISTER;
    bool kept = address >= REGISTERS_START && address + size <= REGISTERS_START + REGISTERS_SIZE;
    *registers = kept ? STATE(h, gsp)->registers + (address - REGISTERS_START) : NULL;
    return RESULT_OK;
}

/* Serves the form with a mask too. */
static Result write_registers(Horizon *h, IpcRequest *request)
{
    uint8_t *registers = NULL;
    uint8_t data[MAX_REGISTER_BYTES] = {0};
    uint8_t mask[MAX_REGISTER_BYTES];
    Result result = find_registers(h, request, &registers);
    memset(mask, 0xff, sizeof mask);
    buffer_read(h, &request->in[2], data, sizeof data);
    buffer_read(h, &request->in[3], mask, sizeof mask);
    for (size_t i = 0; registers && i < request->in[1].number; i++)
        registers[i] = (registers[i] & ~mask[i]) | (data[i] & mask[i]);
    return result;
}

static Result read_registers(Horizon *h, IpcRequest *request)
{
    uint8_t *registers = NULL;
    Result result = find_registers(h, request, &registers);
    request->out[0].data = registers;
    request->out[0].size = failed(result) ? 0 : (uint32_t)request->in[1].number;
    return result;
}

static const Command commands[] = {
    COMMAND(0x01, WriteHWRegs, write_registers, IN(U32, U32, STATIC), OUT()),
    COMMAND(0x02, WriteHWRegsWithMask, write_registers, IN(U32, U32, STATIC, STATIC), OUT()),
    COMMAND(0x04, ReadHWRegs, read_registers, IN(U32, U32), OUT(STATIC)),
    COMMAND(0x05, SetBufferSwap, set_buffer_swap, IN(U32, WORDS(7)), OUT()),
    COMMAND(0x08, FlushDataCache, data_cache_serve, IN(U32, U32, HANDLE), OUT()),
    COMMAND(0x09, InvalidateDataCache, data_cache_serve, IN(U32, U32, HANDLE), OUT()),
    COMMAND(0x0b, SetLcdForceBlack, set_force_black, IN(U32), OUT()),
    COMMAND(0x0c, TriggerCmdReqQueue, run_queue, IN(), OUT()),
    NO_EFFECT(0x10, SetAxiConfigQoSMode, IN(U32), "the bus is never busy"),
    STUB(0x11, SetPerfLogMode, IN(U32), OUT(), "nothing is logged"),
    COMMAND(0x13, RegisterInterruptRelayQueue, register_interrupts, IN(U32, HANDLE),
            OUT(U32, HANDLE)),
    COMMAND(0x14, UnregisterInterruptRelayQueue, unregister_interrupts, IN(), OUT()),
    NO_EFFECT(0x16, AcquireRight, IN(U32, HANDLE), "no other program wants the GPU"),
    NO_EFFECT(0x17, ReleaseRight, IN(), "no other program wants the GPU"),
    COMMAND(0x18, ImportDisplayCaptureInfo, import_capture_info, IN(), OUT(WORDS(8))),
    NO_EFFECT(0x19, SaveVramSysArea, IN(), "applets leave VRAM alone"),
    NO_EFFECT(0x1a, RestoreVramSysArea, IN(), "applets leave VRAM alone"),
    NO_EFFECT(0x1b, ResetGpuCore, IN(), "programs set every register anew"),
    NO_EFFECT(0x1c, SetLedForceOff, IN(U32), "there is no LED"),
};

const Service gsp_service = {"gsp::Gpu", COMMANDS(commands)};
