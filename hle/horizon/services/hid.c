/* hid, which writes the state of the controls to a shared page. */
#include "hle/horizon/services/hid.h"

#include "hle/horizon/kernel/memory.h"
#include "hle/horizon/progress.h"
#include "hle/horizon/services/services.h"

enum {
    EVENT_COUNT = 5,
    SENSOR_EVENTS_END = 4,
    HISTORY = 8,
    CIRCLE_THRESHOLD = 40,
    GRAVITY = 512,
    NEW_BUTTONS = 1 << BUTTON_ZL | 1 << BUTTON_ZR,
};

/* Each sensor has a ring of samples. All of ours are alike, and the second is the newest. */
typedef struct RingHeader {
    uint64_t tick, tick_before;
    uint32_t newest, unused;
} RingHeader;

typedef struct PadSample {
    uint32_t held, pressed, released;
    int16_t circle_x, circle_y;
} PadSample;

typedef struct SharedPage {
    RingHeader pad_header;
    uint32_t pad_raw[4];
    PadSample pad[HISTORY];

    RingHeader touch_header;
    uint32_t touch_raw[2];
    struct {
        uint16_t x, y;
        uint32_t touching;
    } touch[HISTORY];

    RingHeader acceleration_header;
    int16_t acceleration_raw[4];
    int16_t acceleration[HISTORY][3];
} SharedPage;

_Static_assert(offsetof(SharedPage, acceleration_header) == 0x108, "as libctru reads it");

typedef struct Hid {
    MemoryBlock *block, *stick_block;
    KernelEvent *events[EVENT_COUNT], *stick_event;
    Controls controls;
    uint32_t held_before, stick_held;
    bool watched;
    Permissions permissions; /* that the watch took away */
    uint64_t reads;
} Hid;

/* A stick counts as four more buttons: right, left, up and down. */
static uint32_t directions(int x, int y)
{
    return (uint32_t)((x > CIRCLE_THRESHOLD) | (x < -CIRCLE_THRESHOLD) << 1 |
                      (y > CIRCLE_THRESHOLD) << 2 | (y < -CIRCLE_THRESHOLD) << 3);
}

static uint32_t held_buttons(const Controls *controls)
{
    return (controls->buttons & ~(uint32_t)NEW_BUTTONS) |
           directions(controls->circle_x, controls->circle_y) << 28;
}

static void write_page(Horizon *h)
{
    const Hid *hid = h->hid;
    const Controls *controls = &hid->controls;
    const RingHeader header = {.tick = now_ticks(h), .newest = 1};
    uint32_t held = held_buttons(controls);
    SharedPage page = {header, {0, held}, .touch_header = header, .acceleration_header = header};
    for (size_t i = 0; i < HISTORY; i++) {
        page.pad[i].held = held;
        page.pad[i].pressed = held & ~hid->held_before;
        page.pad[i].released = ~held & hid->held_before;
        page.pad[i].circle_x = controls->circle_x;
        page.pad[i].circle_y = controls->circle_y;
        page.touch[i].x = controls->touch_x;
        page.touch[i].y = controls->touch_y;
        page.touch[i].touching = controls->touching;
        page.acceleration[i][1] = -GRAVITY;
    }
    block_write(h, hid->block, 0, &page, sizeof page);
}

/* ir:rst's page has one ring, whose samples are laid out as the pad's. */
static void write_stick_page(Horizon *h, MemoryBlock *block)
{
    Hid *hid = h->hid;
    const Controls *controls = &hid->controls;
    if (h->options->model != MODEL_NEW)
        return;
    uint32_t held =
        (controls->buttons & NEW_BUTTONS) | directions(controls->stick_x, controls->stick_y) << 24;
    struct {
        RingHeader header;
        PadSample samples[HISTORY];
    } page = {.header = {.tick = now_ticks(h), .newest = 1}};
    for (size_t i = 0; i < HISTORY; i++)
        page.samples[i] = (PadSample){held, held & ~hid->stick_held, ~held & hid->stick_held,
                                      controls->stick_x, controls->stick_y};
    hid->stick_held = held;
    block_write(h, block, 0, &page, sizeof page);
}

static bool controls_equal(const Controls *a, const Controls *b)
{
    return a->buttons == b->buttons && a->circle_x == b->circle_x && a->circle_y == b->circle_y &&
           a->touching == b->touching && a->touch_x == b->touch_x && a->touch_y == b->touch_y;
}

void hid_update(Horizon *h, const Controls *controls)
{
    Hid *hid = STATE(h, hid);
    uint32_t held = held_buttons(&hid->controls);
    if (!controls_equal(controls, &hid->controls) || held != hid->held_before) {
        hid->held_before = held;
        hid->controls = *controls;
        write_page(h);
    }
    hid->controls = *controls;
    write_stick_page(h, hid->stick_block);
    for (size_t i = 0; i < SENSOR_EVENTS_END; i++)
        event_signal(h, hid->events[i]);
    event_signal(h, hid->stick_event);
}

KernelEvent *hid_stick_event(Horizon *h)
{
    Hid *hid = STATE(h, hid);
    if (!hid->stick_event)
        hid->stick_event = event_create(h, RESET_ONE_SHOT, "a sample of the C stick");
    return object_retain(hid->stick_event);
}

MemoryBlock *hid_stick_block(Horizon *h)
{
    Hid *hid = STATE(h, hid);
    if (!hid->stick_block) {
        hid->stick_block = block_create(h, GUEST_PAGE_SIZE, "C stick state");
        hid->stick_block->fill = write_stick_page;
    }
    return object_retain(hid->stick_block);
}

void hid_watch(Horizon *h)
{
    Hid *hid = STATE(h, hid);
    if (hid->watched || !hid->block || !hid->block->address)
        return;
    const Region *region = mem_region_at(h->memory, hid->block->address);
    if (!region || region->kind != REGION_SYSTEM)
        return;
    hid->permissions = region->permissions;
    hid->watched = mem_protect(h->memory, hid->block->address, hid->block->size, PERM_NONE) == 0;
}

bool hid_claims_fault(Horizon *h, const Fault *fault)
{
    Hid *hid = STATE(h, hid);
    if (!hid->watched || fault->kind != FAULT_PROTECTION ||
        fault->address - hid->block->address >= hid->block->size)
        return false;
    hid->watched = false;
    hid->reads++;
    progress_note_polling(h, AWAITED_KEY);
    return mem_protect(h->memory, hid->block->address, hid->block->size, hid->permissions) == 0;
}

uint64_t hid_read_count(Horizon *h)
{
    return STATE(h, hid)->reads;
}

static void fill_page(Horizon *h, MemoryBlock *block)
{
    (void)block;
    write_page(h);
    h->hid->watched = false;
    hid_watch(h);
}

static Result get_handles(Horizon *h, IpcRequest *request)
{
    Hid *hid = STATE(h, hid);
    if (!hid->block) {
        hid->block = block_create(h, GUEST_PAGE_SIZE, "input state");
        hid->block->fill = fill_page;
        for (size_t i = 0; i < EVENT_COUNT; i++)
            hid->events[i] = event_create(h, RESET_ONE_SHOT, "a sample of input");
    }
    request->out[0].object = object_retain(hid->block);
    for (size_t i = 0; i < EVENT_COUNT; i++)
        request->out[1 + i].object = object_retain(hid->events[i]);
    return RESULT_OK;
}

#define AT_REST "the console lies still"

static const Command commands[] = {
    COMMAND(0x0a, GetHandles, get_handles, IN(),
            OUT(HANDLE, HANDLE, HANDLE, HANDLE, HANDLE, HANDLE)),
    NO_EFFECT(0x11, EnableAccelerometer, IN(), AT_REST),
    NO_EFFECT(0x12, DisableAccelerometer, IN(), AT_REST),
    NO_EFFECT(0x13, EnableGyroscope, IN(), AT_REST),
    NO_EFFECT(0x14, DisableGyroscope, IN(), AT_REST),
    ANSWER(0x15, GetGyroscopeRawToDpsCoefficient, IN(), OUT(U32), 0x41660000 /* 14.375 */),
    ANSWER(0x17, GetSoundVolume, IN(), OUT(U32), 63),
};

const Service hid_service = {"hid", COMMANDS(commands)};
