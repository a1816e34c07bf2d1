/* Plays a second of sound in each of the two ways, and checks that it takes a second. */
#include "roms/3ds/check.h"

static volatile u16 *table(Handle dsp, u16 address, u32 copy)
{
    OK(request(dsp, 0x0c, WORDS(address | copy << 16), WORDS()));
    return (volatile u16 *)reply_word(2);
}

DEFINE_PART(dsp)
{
    const u32 start = 0;
    u16 addresses[16];
    Handle session = service_open("dsp::DSP");
    Handle frame = SVC_VALUE(SVC_CREATE_EVENT, 0, RESET_ONESHOT);
    OK(request(session, 0x15, WORDS(2, 2), WORDS(SHARED_HANDLE(frame))));
    OK(request(session, 0x0d, WORDS(2, 4), WORDS(STATIC_BUFFER(&start, 4))));
    OK(svcWaitSynchronization(frame, FOREVER));
    receive_into(addresses, sizeof addresses);
    OK(request(session, 0x10, WORDS(2, 0, sizeof addresses), WORDS()));
    EQUAL(addresses[0], 15);

    /* Two buffers of half a second each, at the processor's own rate. */
    volatile u16 *voice = table(session, addresses[2], 0);
    volatile u16 *status = table(session, addresses[3], 1);
    voice[89] = voice[41] = 16364;
    voice[86] = voice[38] = 0x2000; /* the start of linear memory */
    voice[95] = 1;
    voice[46] = 2;
    voice[37] = voice[80] = 1;
    voice[1] = 0x6009;
    *table(session, addresses[1], 0) = 4;
    u64 began = svcGetSystemTick();
    for (u16 id = 1; id <= 2; id++) {
        do
            svcWaitSynchronization(frame, FOREVER);
        while (status[4] == id);
        EQUAL(milliseconds_since(began) / 10, 50 * id);
        EQUAL(status[5], id);
    }
    EQUAL(status[0] & 0xff, false);

    /* Suspending it brings one last interrupt. */
    const u32 suspend = 3;
    OK(request(session, 0x0d, WORDS(2, 4), WORDS(STATIC_BUFFER(&suspend, 4))));
    OK(svcWaitSynchronization(frame, 10 * MILLISECOND));
    EQUAL(svcWaitSynchronization(frame, 10 * MILLISECOND), TIMED_OUT);
}

static void set_playing(Handle session, u32 *memory, bool playing)
{
    const u32 command[] = {0x0001ffff, 0, 8, playing};
    memcpy(memory + 16, command, sizeof command);
    OK(request(session, 3, WORDS(64), WORDS()));
}

/* With an argument, it pauses for half a second on the way. */
DEFINE_PART(csnd)
{
    const u32 rate = 0x3fec3fc / 22050;
    Handle session = service_open("csnd:SND");
    OK(request(session, 1, WORDS(0x21d4, 0x2000, 0x2008, 0x2188, 0x2198), WORDS()));
    u32 *memory = map_block(reply_word(4), 0x21d4);
    const u32 commands[] = {
        0x000e0020, 0, 8 | 2 << 10 | 1 << 12 | 1 << 14 | rate << 16, 0, 0, 0, 0, 44100, 0x0300ffff};
    memcpy(memory, commands, sizeof commands);
    u64 began = svcGetSystemTick();
    for (u32 offset = 0; offset == 0 || memory[0x2008 / 4]; offset = 32) {
        OK(request(session, 3, WORDS(offset), WORDS()));
        EQUAL(memory[offset / 4 + 1], true);
        if (offset == 0 && *arguments) {
            svcSleepThread(250 * MILLISECOND);
            set_playing(session, memory, false);
            svcSleepThread(500 * MILLISECOND);
            set_playing(session, memory, true);
        }
        svcSleepThread(MILLISECOND);
    }
    EQUAL(milliseconds_since(began) / 10, *arguments ? 150 : 100);
}

RUN_PARTS(PART(dsp), PART(csnd))
