/* Plays tones whose pitch, volume and length a test can measure. Each is a square wave. */
#include "roms/3ds/check.h"

enum {
    PCM8,
    PCM16,
    ADPCM,
    PERIOD = 28, /* samples: two of the DSP's ADPCM blocks */
    LEVEL = 0x4000,
    DSP_RATE = 32728,
};

typedef struct __attribute__((packed)) Buffer {
    u32 address, length;
    u16 adpcm[3];
    u8 has_adpcm, looping;
    u16 id, unused;
} Buffer;

typedef struct Voice {
    u32 changes;
    float gains[12], rate;
    u16 interpolation, filters;
    int16_t one_pole[2], biquad[5];
    u16 new_buffers;
    Buffer buffers[4];
    u32 unused;
    u16 enabled, generation;
    u32 start[2], address, length;
    u16 format, adpcm[3], flags, id;
} Voice;

static u32 physical(const void *data)
{
    return (u32)data - 0x10000000;
}

static u32 high_first(u32 number)
{
    return number << 16 | number >> 16;
}

static u32 number_in(char **arguments, int index)
{
    return strtoul(arguments[index], NULL, 0);
}

static void *square_wave(u32 encoding, u32 samples)
{
    u8 *data = linearAlloc(2 * samples);
    for (u32 i = 0; i < samples; i++) {
        int level = i % PERIOD < PERIOD / 2 ? LEVEL : -LEVEL;
        if (encoding == PCM8)
            data[i] = level >> 8;
        else if (encoding == PCM16)
            ((int16_t *)data)[i] = level;
        else /* a scale of 2^12, no prediction, and 4 or -4 in every nibble */
            data[i] = i % 8 == 0 ? 12 : i / 8 % 2 ? 0xcc : 0x44;
    }
    return data;
}

static Handle frame_event;
static volatile Voice *voice;
static volatile u16 *counter, *mixer;
static volatile int16_t *final_samples;

static void start_dsp(void)
{
    const u32 start = 0;
    u16 tables[16];
    Handle dsp = service_open("dsp::DSP");
    frame_event = SVC_VALUE(SVC_CREATE_EVENT, 0, RESET_ONESHOT);
    OK(request(dsp, 0x15, WORDS(2, 2), WORDS(SHARED_HANDLE(frame_event))));
    OK(request(dsp, 0x0d, WORDS(2, 4), WORDS(STATIC_BUFFER(&start, 4))));
    receive_into(tables, sizeof tables);
    OK(request(dsp, 0x10, WORDS(2, 0, sizeof tables), WORDS()));
    OK(request(dsp, 0x0c, WORDS(tables[1]), WORDS()));
    counter = (u16 *)reply_word(2);
    OK(request(dsp, 0x0c, WORDS(tables[2]), WORDS()));
    voice = (Voice *)reply_word(2);
    OK(request(dsp, 0x0c, WORDS(tables[5]), WORDS()));
    mixer = (u16 *)reply_word(2);
    /* The DSP answers in the second copy of its tables. */
    OK(request(dsp, 0x0c, WORDS(tables[7] | 0x10000), WORDS()));
    final_samples = (int16_t *)reply_word(2);
    voice->gains[0] = 1;
    voice->gains[1] = 0.25F;
    voice->rate = 1;
    voice->changes = 1 << 29 | 1 << 25 | 1 << 18;
}

static void run_for(u32 milliseconds)
{
    for (u64 began = svcGetSystemTick(); milliseconds_since(began) < milliseconds;) {
        *counter += 2;
        svcWaitSynchronization(frame_event, FOREVER);
    }
}

static void play(const void *data, u32 samples, u32 encoding, bool looping)
{
    voice->address = high_first(data ? physical(data) : 0);
    voice->length = high_first(samples);
    voice->format = encoding << 2 | 1;
    voice->flags = looping << 1;
    voice->id = voice->enabled = 1;
    voice->changes |= 1 << 30 | 1 << 16 | 1 << 4;
}

static void queue(const void *data, u32 samples)
{
    voice->buffers[0] = (Buffer){high_first(physical(data)), high_first(samples), .id = 2};
    voice->new_buffers = 1;
    voice->changes |= 1 << 19;
}

/* The arguments are an encoding and a sample rate. Half a second plays, in two buffers. */
DEFINE_PART(dsp)
{
    u32 encoding = number_in(arguments, 0), rate = number_in(arguments, 1);
    u32 samples = rate / 4 / PERIOD * PERIOD;
    start_dsp();
    voice->rate = (float)rate / DSP_RATE;
    play(square_wave(encoding, samples), samples, encoding, false);
    queue(square_wave(encoding, samples), samples);
    run_for(700);
}

/* One period, looped for half a second. The argument's bits pick filters that each halve it. */
DEFINE_PART(filtered)
{
    start_dsp();
    voice->filters = number_in(arguments, 0);
    voice->one_pole[0] = 1 << 14;
    voice->biquad[3] = 1 << 13;
    voice->changes |= 7 << 22;
    play(square_wave(PCM16, PERIOD), PERIOD, PCM16, true);
    run_for(500);
}

/* Plays two buffers of 50 ms, again and again. The argument is the milliseconds between refills. */
DEFINE_PART(streams)
{
    const u32 samples = DSP_RATE / 20;
    const void *first = square_wave(PCM16, samples), *second = square_wave(PCM16, samples);
    start_dsp();
    for (int i = 0; i < 3; i++) {
        play(first, samples, PCM16, false);
        queue(second, samples);
        run_for(number_in(arguments, 0));
    }
}

/* A sound effect that is played again is no stream. With an argument, it lies in the wrong memory.
 */
DEFINE_PART(beeps)
{
    const void *beep = *arguments ? NULL : square_wave(PCM16, 10 * PERIOD);
    start_dsp();
    for (int i = 0; i < 3; i++) {
        play(beep, 10 * PERIOD, PCM16, false);
        run_for(50);
    }
}

DEFINE_PART(stalls)
{
    start_dsp();
    play(square_wave(PCM16, DSP_RATE), DSP_RATE, PCM16, false);
    run_for(20);
    svcSleepThread(50 * MILLISECOND);
    run_for(20);
}

/* Plays ten seconds of noise. With an argument, it prints the loudest sample that it reads back. */
DEFINE_PART(noise)
{
    const u32 samples = 30000;
    int16_t *data = linearAlloc(2 * samples);
    for (u32 i = 0, seed = 1; i < samples; i++)
        data[i] = (int16_t)((seed = seed * 1103515245 + 12345) >> 16) % LEVEL;
    start_dsp();
    voice->rate = 0.9F;
    play(data, samples, PCM16, true);
    run_for(10000);
    for (int round = 0; *arguments && round < 2; round++) {
        int loudest = 0;
        for (int i = 0; i < 320; i++)
            loudest = abs(final_samples[i]) > loudest ? abs(final_samples[i]) : loudest;
        printf("%d\n", loudest);
        run_for(10);
    }
}

/* The arguments are the index of a 16-bit word in the mixer's table, and a value for it. */
DEFINE_PART(mixes)
{
    start_dsp();
    mixer[number_in(arguments, 0)] = number_in(arguments, 1);
    run_for(20);
}

/* As for `dsp`. The fourth encoding is the hardware's own square wave, which is stopped by hand. */
DEFINE_PART(csnd)
{
    u32 encoding = number_in(arguments, 0), rate = number_in(arguments, 1), samples = rate / 2;
    u8 *data = square_wave(encoding == PCM16 ? PCM16 : PCM8, samples);
    Handle session = service_open("csnd:SND");
    OK(request(session, 1, WORDS(0x21d4, 0x2000, 0x2008, 0x2188, 0x2198), WORDS()));
    u32 *memory = map_block(reply_word(4), 0x21d4);
    u32 flags = 8 | 2 << 10 | encoding << 12 | 1 << 14 | 0x3fec3fc / rate << 16;
    const u32 command[] = {encoding == 3 ? 0x000fffff : 0x000effff,
                           0,
                           flags,
                           0x2000 << 16 | 0x8000,
                           0,
                           encoding == 3 ? 3 : physical(data),
                           0,
                           encoding == PCM16 ? 2 * samples : samples};
    memcpy(memory, command, sizeof command);
    OK(request(session, 3, WORDS(0), WORDS()));
    svcSleepThread((encoding == 3 ? 500 : 700) * MILLISECOND);
    OK(request(session, 0x0c, WORDS(), WORDS()));
}

/* Plays its argument, which is IMA ADPCM in hexadecimal, at the speakers' own rate. */
DEFINE_PART(ima)
{
    u32 size = strlen(arguments[0]) / 2;
    u8 *data = linearAlloc(size);
    for (u32 i = 0; i < size; i++)
        data[i] = strtoul((char[]){arguments[0][2 * i], arguments[0][2 * i + 1], 0}, NULL, 16);
    Handle session = service_open("csnd:SND");
    OK(request(session, 1, WORDS(0x21d4, 0x2000, 0x2008, 0x2188, 0x2198), WORDS()));
    const u32 command[] = {0x000effff, 0,   8 | 2 << 10 | ADPCM << 12 | 1 << 14 | 2048 << 16,
                           0x8000,     0,   physical(data),
                           0,          size};
    memcpy(map_block(reply_word(4), 0x21d4), command, sizeof command);
    OK(request(session, 3, WORDS(0), WORDS()));
    svcSleepThread(20 * MILLISECOND);
}

RUN_PARTS(PART(dsp), PART(filtered), PART(streams), PART(beeps), PART(stalls), PART(csnd),
          PART(ima), PART(noise), PART(mixes))
