/* Samples where the guest is, and records the path from a place that has become hot. */
#include "core/engine/x86/hot_spots.h"

#include "core/base/random.h"
#include "core/engine/x86/regions.h"

#include <string.h>

enum {
    /*
     * Instructions between samples. They thin out while they find only traces. Each costs the host
     * its predictions of the open calls' returns.
     */
    SHORTEST_INTERVAL = 1 << 19,
    LONGEST_INTERVAL = 1 << 22,
    ALL_HOT_INTERVAL = 2 * MAX_BLOCK_INSTRUCTIONS, /* any block fits in half of it */
    /*
     * Translating an instruction again costs about what 100,000 executions of it gain. This many
     * samples in one line of code mean about that.
     */
    SAMPLES_WHEN_HOT = 4,
    LINE_SIZE = 64,
    LINES = 1 << 14,
};

HotSpots hot_spots;

static struct {
    int64_t interval;
    uint64_t random;
    CodeKey hot_key;
    size_t step_count;
    RecordedStep steps[RECORDED_STEPS];
    bool has_sampled;
    uint8_t samples[LINES];
} sampler;

/* The intervals vary, or a loop could always be found at the same place. */
static void plan_sample(void)
{
    int64_t interval = engine.debugging & DEBUG_ALL_HOT ? ALL_HOT_INTERVAL : sampler.interval;
    hot_spots.until_sample =
        engine.debugging & DEBUG_NO_TRACES
            ? INT64_MAX
            : interval / 2 + (int64_t)random_below(&sampler.random, (uint64_t)interval);
}

static void block_invalidated(const Block *block)
{
    (void)block;
}

static void stop_recording(void)
{
    hot_spots.recording = false;
}

void hot_spots_start(void)
{
    static const BlockOwner owner = {block_invalidated, stop_recording, stop_recording};
    blocks_add_owner(&owner);
    if (sampler.has_sampled)
        memset(&sampler, 0, sizeof sampler);
    hot_spots.recording = false;
    sampler.interval = SHORTEST_INTERVAL;
    plan_sample();
}

void hot_spots_sample(void)
{
    CodeKey key = key_of_registers(vcpu.thread->regs);
    const Block *block = blocks_find(key);
    bool can_improve = block && !block->trace && !block->is_final && can_be_in_trace(block);
    sampler.has_sampled = true;
    sampler.interval = can_improve ? (int64_t)max_u64(sampler.interval / 2, SHORTEST_INTERVAL)
                                   : (int64_t)min_u64(sampler.interval * 9 / 8, LONGEST_INTERVAL);
    plan_sample();
    if (!can_improve)
        return;
    uint8_t *samples = &sampler.samples[key_pc(key) / LINE_SIZE % LINES];
    if (++*samples < SAMPLES_WHEN_HOT && !(engine.debugging & DEBUG_ALL_HOT))
        return;
    *samples = 0;
    hot_spots.recording = true;
    sampler.hot_key = key;
    sampler.step_count = 0;
}

bool hot_spots_before_step(Block *block)
{
    if (hot_spots.recording)
        sampler.steps[sampler.step_count].block = block;
    return hot_spots.recording;
}

void hot_spots_after_step(bool completed)
{
    if (!hot_spots.recording)
        return;
    sampler.steps[sampler.step_count++].next =
        completed ? key_of_registers(vcpu.thread->regs) : NO_NEXT_BLOCK;
    if (sampler.step_count <
        (engine.debugging & DEBUG_ALL_HOT ? RECORDED_STEPS / 8 : RECORDED_STEPS))
        return;
    hot_spots.recording = false;
    region_translate(sampler.hot_key, sampler.steps, sampler.step_count);
}
