/* Shares a worker's time between AFL++ and its own searches. */
#include "frontend/fuzz/searches.h"

#include "core/tools/call_depths/call_depths.h"
#include "frontend/fuzz/pieces.h"

/* In instructions. */
enum {
    /* A turn comes seldom, as AFL++ would take its time for a slow input's. */
    TURN_COST = 4 * 1000 * 1000,
    FIRST_TURN_COST = 1500 * 1000 * 1000,
    STEP_COST = 1000, /* so that steps which run nothing come to an end too */
};

static bool step_nesting(Searches *searches)
{
    return nesting_search_step(&searches->nesting);
}

static bool step_bytes(Searches *searches)
{
    return byte_search_step(&searches->bytes);
}

static bool step_depth(Searches *searches)
{
    return depth_search_step(&searches->depth);
}

static const struct {
    bool (*step)(Searches *searches);
    unsigned percent;     /* of the time that AFL++ has */
    bool has_short_limit; /* it leaves slow inputs to AFL++ */
} kinds[SEARCH_COUNT] = {
    {step_nesting, 200, false}, {step_bytes, 50, true}, {step_depth, 25, true}};

void searches_start(Searches *searches, FuzzTarget *target, uint8_t *map, const char *queue,
                    size_t max_length)
{
    uint64_t seed = target->store->shared->seed++;
    Corpus *corpus = &searches->corpus;
    searches->target = target;
    *corpus = (Corpus){.max_length = max_length, .target = target, .queue = queue};
    searches->nesting = (NestingSearch){target, corpus, .random = random_next(&seed)};
    searches->bytes = (ByteSearch){target, corpus, .map = map};
    searches->depth = (DepthSearch){target, corpus, max_length, .random = random_next(&seed)};
}

static void note_new_code(Searches *searches)
{
    SharedResults *shared = searches->target->store->shared;
    const size_t known = call_depths_known(searches->target->calls);
    if (known > searches->known_functions)
        shared->new_code_at = shared->cost;
    searches->known_functions = known;
}

static void add_credit(Searches *searches, uint64_t cost)
{
    for (size_t i = 0; i < SEARCH_COUNT; i++)
        searches->credits[i] += (int64_t)(cost * kinds[i].percent / 100);
}

void searches_add_time(Searches *searches)
{
    add_credit(searches, searches->target->cost);
}

void searches_learn(Searches *searches, Bytes input)
{
    byte_search_consider(&searches->bytes, input, corpus_add(&searches->corpus, input));
    note_new_code(searches);
}

bool searches_take_turns(Searches *searches)
{
    FuzzTarget *target = searches->target;
    bool has_run = false;
    for (size_t i = 0; i < SEARCH_COUNT; i++) {
        int64_t *credit = &searches->credits[i];
        if (*credit < TURN_COST)
            continue;
        has_run = true;
        target->has_short_limit = kinds[i].has_short_limit;
        while (*credit > 0 && target_may_run(target)) {
            const uint64_t before = target->total_cost;
            if (!kinds[i].step(searches))
                *credit = 0;
            *credit -= (int64_t)(target->total_cost - before + STEP_COST);
        }
        target->has_short_limit = false;
        note_new_code(searches);
    }
    return has_run;
}

void searches_take_first_turn(Searches *searches, uint8_t *const *seeds)
{
    FuzzTarget *target = searches->target;
    const SharedResults *shared = target->store->shared;
    for (size_t i = 0; i < arrlenu(seeds) && target_may_run(target); i++) {
        const Bytes seed = {seeds[i], min_u64(arrlenu(seeds[i]), searches->corpus.max_length)};
        memset(searches->bytes.map, 0, EDGE_MAP_SIZE);
        target_run(target, seed.data, seed.size);
        searches_learn(searches, seed);
    }
    searches->corpus.seed_count = arrlenu(searches->corpus.inputs);
    while (target->total_cost < FIRST_TURN_COST && shared->runs < shared->run_limit / 2 &&
           target_may_run(target)) {
        add_credit(searches, TURN_COST / 4);
        searches_take_turns(searches);
    }
}
