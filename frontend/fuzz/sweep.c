#include "frontend/fuzz/sweep.h"

#include "core/base/containers.h"
#include "core/explain/diagnose/phrase.h"
#include "frontend/fuzz/folder.h"

#include <string.h>

enum {
    VALUES = 256,
    MOST_PLACES = 64, /* of a longer input, only its header */
    MOST_PENDING = 1024,
};

typedef struct Sweep {
    uint8_t *input; /* an stb_ds array, with room for one more byte */
    size_t steps_left;
    size_t first_place;
} Sweep;

typedef enum Novelty {
    NOTHING_NEW,
    LONGER_LOOP,
    NEW_EDGE,
} Novelty;

/* Counts above `most_counted` are not told apart. */
static Novelty note_novelty(Sweeper *sweeper, uint8_t most_counted)
{
    enum {
        STRIDE = 64
    };
    Novelty novelty = NOTHING_NEW;
    if (sweeper->climber->subject->cut_short)
        return novelty;
    for (size_t block = 0; block < EDGE_MAP_SIZE; block += STRIDE) {
        uint64_t bits = 0;
        for (size_t i = 0; i < STRIDE; i += sizeof bits) {
            uint64_t word;
            memcpy(&word, sweeper->map + block + i, sizeof word);
            bits |= word;
        }
        for (size_t i = block; bits && i < block + STRIDE; i++) {
            const uint8_t count = min_u64(sweeper->map[i], most_counted);
            if (count <= sweeper->seen[i])
                continue;
            novelty = novelty == NEW_EDGE || !sweeper->seen[i] ? NEW_EDGE : LONGER_LOOP;
            sweeper->seen[i] = count;
        }
    }
    return novelty;
}

static void plan(Sweeper *sweeper, const uint8_t *input, size_t length, size_t first, size_t end)
{
    end = min_u64(min_u64(end, MOST_PLACES), sweeper->climber->max_length);
    if (first >= end || arrlenu(sweeper->pending) == MOST_PENDING || length > LONGEST_DONOR)
        return;
    Sweep sweep = {.steps_left = (end - first) * VALUES, .first_place = first};
    memcpy(arraddnptr(sweep.input, length + 1), input, length);
    arrsetlen(sweep.input, length);
    size_t at = arrlenu(sweeper->pending); /* the shortest comes first, and of those the newest */
    while (at > 0 && arrlenu(sweeper->pending[at - 1].input) < length)
        at--;
    arrins(sweeper->pending, at, sweep);
}

void sweeper_consider(Sweeper *sweeper, const uint8_t *input, size_t length)
{
    /* Only a sweep knows which byte made a loop longer, so those are left for one to find. */
    if (note_novelty(sweeper, 1) == NEW_EDGE)
        plan(sweeper, input, length, 0, length + 1);
}

void sweeper_earn(Sweeper *sweeper)
{
    if (arrlenu(sweeper->pending))
        sweeper->credit += (int64_t)sweeper->climber->subject->cost;
}

bool sweeper_is_due(const Sweeper *sweeper)
{
    return sweeper->credit >= TURN_COST && arrlenu(sweeper->pending);
}

/* From the end backwards, as that is where a parser has stopped. */
static void take_step(Sweeper *sweeper)
{
    Subject *subject = sweeper->climber->subject;
    const size_t step = --arrlast(sweeper->pending).steps_left;
    const size_t place = arrlast(sweeper->pending).first_place + step / VALUES;
    uint8_t *input = step ? arrlast(sweeper->pending).input : arrpop(sweeper->pending).input;
    const size_t length = max_u64(arrlenu(input), place + 1);
    const uint8_t before = input[place];
    input[place] = step % VALUES;
    memset(sweeper->map, 0, EDGE_MAP_SIZE);
    subject_run(subject, input, length);
    sweeper->credit -= (int64_t)subject->cost;
    const Novelty novelty = note_novelty(sweeper, UINT8_MAX);
    /* A loop such as memcmp's takes no new edge for one more byte that matches. */
    if (novelty == LONGER_LOOP)
        plan(sweeper, input, length, place + 1, place + 2);
    if (novelty == NEW_EDGE) {
        plan(sweeper, input, length, 0, length + 1);
        climber_learn(sweeper->climber, input, length);
        folder_write(sweeper->queue, phrase("id:%06u", sweeper->queued++).text, input, length);
    }
    input[place] = before;
    if (!step)
        arrfree(input);
}

void sweeper_sweep(Sweeper *sweeper, uint64_t run_limit)
{
    const Board *board = sweeper->climber->subject->ledger->board;
    while (sweeper->credit > 0 && arrlenu(sweeper->pending) && !board->stop &&
           board->runs < run_limit)
        take_step(sweeper);
}
