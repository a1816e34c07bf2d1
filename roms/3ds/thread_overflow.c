/* An audio thread outgrows its stack, which lies in the heap, so a console would not fault. */
// rom fixed: -DSTACK_SIZE=16384
#include "roms/3ds/runtime/ctr.h"

#ifndef STACK_SIZE
#define STACK_SIZE 4096
#endif

static __attribute__((noinline)) void mix_samples(void)
{
    volatile int16_t samples[3000];
    for (size_t i = 0; i < sizeof samples / sizeof *samples; i++)
        samples[i] = (int16_t)i;
}

static void audio_thread(void *unused)
{
    (void)unused;
    mix_samples();
}

static __attribute__((noinline)) Result play_sound(void)
{
    return threadJoin(threadCreate(audio_thread, NULL, STACK_SIZE, 0x20, -2, false), FOREVER);
}

int main(void)
{
    return play_sound();
}
