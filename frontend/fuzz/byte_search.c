/* Tries every value of each byte of an input, and queues those that reach new code. */
#include "frontend/fuzz/byte_search.h"

#include "core/base/containers.h"
#include "core/explain/diagnose/phrase.h"
#include "frontend/fuzz/folder.h"

#include <string.h>

enum {
    VALUES = 256,
    MOST_PLACES = 64, /* of a longer input, only its header */
    MOST_PENDING = 1024,
};

typedef struct PendingInput {
    uint8_t *input; /* an stb_ds array, with room for one more byte */
    size_t steps_left;
    size_t first_place;
} PendingInput;

typedef enum Novelty {
    NOTHING_NEW,
    LONGER_LOOP,
    NEW_EDGE,
} Novelty;

/* Counts above `most_counted` are not told apart. */
static Novelty note_novelty(ByteSearch *search, uint8_t most_counted)
{
    enum {
        STRIDE = 64
    };
    Novelty novelty = NOTHING_NEW;
    if (search->depth_search->target->cut_short)
        return novelty;
    for (size_t block = 0; block < EDGE_MAP_SIZE; block += STRIDE) {
        uint64_t bits = 0;
        for (size_t i = 0; i < STRIDE; i += sizeof bits) {
            uint64_t word;
            memcpy(&word, search->map + block + i, sizeof word);
            bits |= word;
        }
        for (size_t i = block; bits && i < block + STRIDE; i++) {
            const uint8_t count = min_u64(search->map[i], most_counted);
            if (count <= search->seen[i])
                continue;
            novelty = novelty == NEW_EDGE || !search->seen[i] ? NEW_EDGE : LONGER_LOOP;
            search->seen[i] = count;
        }
    }
    return novelty;
}

static void plan(ByteSearch *search, const uint8_t *input, size_t length, size_t first, size_t end)
{
    end = min_u64(min_u64(end, MOST_PLACES), search->depth_search->max_length);
    if (first >= end || arrlenu(search->pending) == MOST_PENDING || length > LONGEST_SPLICE_INPUT)
        return;
    PendingInput pending = {.steps_left = (end - first) * VALUES, .first_place = first};
    memcpy(arraddnptr(pending.input, length + 1), input, length);
    arrsetlen(pending.input, length);
    size_t at = arrlenu(search->pending); /* the shortest comes first, and of those the newest */
    while (at > 0 && arrlenu(search->pending[at - 1].input) < length)
        at--;
    arrins(search->pending, at, pending);
}

void byte_search_consider(ByteSearch *search, const uint8_t *input, size_t length)
{
    /* Only this search knows which byte made a loop longer, so those are left for it to find. */
    if (note_novelty(search, 1) == NEW_EDGE)
        plan(search, input, length, 0, length + 1);
}

void byte_search_add_time(ByteSearch *search)
{
    if (arrlenu(search->pending))
        search->credit += (int64_t)search->depth_search->target->cost;
}

bool byte_search_is_due(const ByteSearch *search)
{
    return search->credit >= TURN_COST && arrlenu(search->pending);
}

/* From the end backwards, as that is where a parser has stopped. */
static void take_step(ByteSearch *search)
{
    FuzzTarget *target = search->depth_search->target;
    const size_t step = --arrlast(search->pending).steps_left;
    const size_t place = arrlast(search->pending).first_place + step / VALUES;
    uint8_t *input = step ? arrlast(search->pending).input : arrpop(search->pending).input;
    const size_t length = max_u64(arrlenu(input), place + 1);
    const uint8_t before = input[place];
    input[place] = step % VALUES;
    memset(search->map, 0, EDGE_MAP_SIZE);
    target_run(target, input, length);
    search->credit -= (int64_t)target->cost;
    const Novelty novelty = note_novelty(search, UINT8_MAX);
    /* A loop such as memcmp's takes no new edge for one more byte that matches. */
    if (novelty == LONGER_LOOP)
        plan(search, input, length, place + 1, place + 2);
    if (novelty == NEW_EDGE) {
        plan(search, input, length, 0, length + 1);
        depth_search_learn(search->depth_search, input, length);
        folder_write(search->queue, phrase("id:%06u", search->queued++).text, input, length);
    }
    input[place] = before;
    if (!step)
        arrfree(input);
}

void byte_search_run(ByteSearch *search, uint64_t run_limit)
{
    const SharedResults *shared = search->depth_search->target->store->shared;
    while (search->credit > 0 && arrlenu(search->pending) && !shared->stop &&
           shared->runs < run_limit)
        take_step(search);
}
