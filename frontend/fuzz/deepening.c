/* Repeats a nesting up to a limit, trims it, and keeps it if it sets a record. */
#include "frontend/fuzz/deepening.h"

#include "core/tools/call_depths/call_depths.h"
#include "frontend/fuzz/pieces.h"
#include "frontend/fuzz/variations.h"

#include <ctype.h>

enum {
    COPIES_FACTOR = 4,
    TRIM_RUNS = 400,
    LONGEST_SHARED = 4 << 10, /* of inputs that reach new code, which AFL++ is given */
};

bool search_may_run(const NestingSearch *search)
{
    return target_may_run(search->target);
}

uint64_t sum_of_peaks(const FuzzTarget *target)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < arrlenu(target->results); i++)
        sum += target->results[i].peak;
    return sum;
}

uint64_t depth_at_site(const NestingSearch *search, uint64_t site)
{
    const CallSite *called = call_depths_find(search->target->calls, site);
    return site == WHOLE_STACK ? sum_of_peaks(search->target) : called ? called->depth : 0;
}

static bool ran_out_of_stack(const FuzzTarget *target)
{
    for (size_t i = 0; i < arrlenu(target->results); i++) {
        if (target->results[i].overflowed_enlarged)
            return true;
    }
    return false;
}

void run_copies(NestingSearch *search, const Nesting *nesting, size_t copies)
{
    FuzzTarget *target = search->target;
    const size_t known = call_depths_known(target->calls);
    nesting_write(nesting, copies, &search->input);
    const Bytes input = bytes_of(search->input);
    target->is_too_long = input.size > search->corpus->max_length;
    target->is_impatient |= copies <= (size_t)2 * FEW_COPIES;
    target_run(target, input.data, input.size);
    if (call_depths_known(target->calls) > known && input.size <= LONGEST_SHARED &&
        !target->is_too_long && !target->cut_short) {
        corpus_add(search->corpus, input);
        corpus_share(search->corpus, input);
    }
    target->is_too_long = target->is_impatient = false;
}

BestNesting *best_nesting_of(const NestingSearch *search, uint64_t site)
{
    for (size_t i = 0; i < arrlenu(search->best); i++) {
        if (search->best[i].top.site == site)
            return &search->best[i];
    }
    return NULL;
}

/* One attempt to take a nesting as far as it goes. */
typedef struct Attempt {
    const Nesting *nesting;
    Trend top;
    uint64_t peak;
    RecursionResult result; /* as of `top` */
} Attempt;

/* Moves up to that many copies, unless the depth falls short of the trend there. */
static bool deepen_to(NestingSearch *search, Attempt *attempt, size_t copies)
{
    FuzzTarget *target = search->target;
    Trend *top = &attempt->top;
    if (!search_may_run(search))
        return false;
    run_copies(search, attempt->nesting, copies);
    const uint64_t depth = depth_at_site(search, top->site);
    const double gain = top->rate * (double)(copies - top->copies);
    const double slack = top->site == WHOLE_STACK ? STACK_ALIGNMENT + gain / 32 : top->rate / 2;
    const bool is_endless = ran_out_of_stack(target);
    if (!is_endless && (double)depth + slack < (double)top->depth + gain)
        return false;
    const CallSite *called = call_depths_find(target->calls, top->site);
    const FuzzRecord *deepest = result_store_deepest(target->store);
    *top = (Trend){top->site, copies, depth, top->rate, top->levels, top->cycle_length};
    attempt->peak = sum_of_peaks(target);
    attempt->result = (RecursionResult){
        .function = called ? called->function : 0,
        .stack = called ? result_of_stack(stack_spec(called->stack)) : deepest->best,
        .levels = called ? called->levels : 0,
        .length = arrlenu(search->input),
        .limit = is_endless ? LIMIT_NONE : LIMIT_PROGRAM,
    };
    const FuzzResult *result = target_result(target, attempt->result.stack.name);
    if (result)
        attempt->result.stack = *result;
    return true;
}

/* Goes on to the program's own limit, or to `most` copies, and says which stopped it. */
static DepthLimit deepen_to_limit(NestingSearch *search, Attempt *attempt, size_t most)
{
    size_t failed = 0;
    while (attempt->result.limit != LIMIT_NONE) {
        const size_t done = attempt->top.copies;
        const size_t copies = failed ? (done + failed) / 2 : min_u64(done * COPIES_FACTOR, most);
        if (copies <= done)
            return failed ? LIMIT_PROGRAM : LIMIT_LENGTH;
        if (deepen_to(search, attempt, copies))
            continue;
        if (search->target->cut_short || !search_may_run(search))
            return failed ? LIMIT_PROGRAM : LIMIT_TIME;
        /* Depth that rises ever more slowly, as in a merge sort, is greatest at the end. */
        if (!failed && copies < most &&
            depth_at_site(search, attempt->top.site) > attempt->top.depth)
            run_copies(search, attempt->nesting, most);
        failed = copies;
    }
    return LIMIT_NONE;
}

/* What a longer input than the user allows would do tells a limit from none. */
static RecursionResult look_beyond(NestingSearch *search, Attempt attempt)
{
    const size_t length = max_u64(2 * search->corpus->max_length, MAX_INPUT_LENGTH);
    const DepthLimit limit =
        deepen_to_limit(search, &attempt, nesting_most_copies(attempt.nesting, length));
    attempt.result.limit = limit == LIMIT_LENGTH ? LIMIT_NONE : limit;
    return attempt.result;
}

bool long_run_is_due(NestingSearch *search, const uint64_t traits[TRAIT_COUNT])
{
    const uint64_t key = stbds_hash_bytes((void *)traits, TRAIT_COUNT * sizeof *traits, 0);
    const unsigned times = hmget(search->tried, key) + 1;
    hmput(search->tried, key, times);
    return (times & (times - 1)) == 0;
}

static double depth_above(const Trend *trend)
{
    return (double)trend->depth - trend->rate * (double)trend->copies;
}

static uint64_t bytes_per_level(const Trend *trend)
{
    return (uint64_t)(trend->levels > 0 ? trend->rate / trend->levels : trend->rate);
}

/* Levels that take equal stack but are written differently may differ in their limit or speed. */
static uint8_t first_symbol(const Nesting *nesting)
{
    const Bytes opening = nesting_part(nesting, PART_OPENING);
    for (size_t i = 0; i < opening.size; i++) {
        if (!isspace(opening.data[i]))
            return ispunct(opening.data[i]) ? opening.data[i] : 0;
    }
    return 0;
}

static bool is_worth_a_long_run(NestingSearch *search, const Nesting *nesting, const Trend *trend,
                                const BestNesting *known)
{
    const bool size_matters = known && known->limit == LIMIT_LENGTH;
    /* There is no end to longer levels that take less stack, so those count as all alike. */
    const bool is_longer = known && nesting_level_size(nesting) >
                                        nesting_level_size(&known->nesting) + USUAL_PIECE / 2;
    const bool is_poorer = is_longer && bytes_per_level(trend) < bytes_per_level(&known->top);
    /* A shorter way round may pass by the function that counts the levels. */
    const bool is_shortcut = known && trend->cycle_length < known->top.cycle_length;
    /* What lies above the first level counts too, if it comes to a level or more. */
    const double head_start = known && trend->rate == known->top.rate
                                  ? (depth_above(trend) - depth_above(&known->top)) / trend->rate
                                  : 0;
    return long_run_is_due(
        search,
        (uint64_t[TRAIT_COUNT]){
            trend->site, is_poorer ? 0 : bytes_per_level(trend),
            is_longer ? 0 : first_symbol(nesting), head_start >= 1 ? (uint64_t)head_start : 0,
            is_shortcut ? trend->cycle_length : 0,
            nesting->field_count ? 1 + nesting->fields[nesting->field_count - 1].format : 0,
            size_matters ? nesting_most_copies(nesting, search->corpus->max_length) : 0});
}

/* Deletes what a few copies do not need to go as deep. Short parts make better guesses later. */
static void trim(NestingSearch *search, Nesting *nesting, const Trend *trend)
{
    static const Part parts[] = {PART_OPENING, PART_CLOSING, PART_LEAF, PART_START, PART_REST};
    run_copies(search, nesting, trend->copies);
    const uint64_t depth = depth_at_site(search, trend->site), peak = sum_of_peaks(search->target);
    Nesting shorter = {0};
    size_t runs = 0;
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        for (size_t size = nesting_part(nesting, parts[i]).size; size > 0; size /= 2) {
            for (size_t end = nesting_part(nesting, parts[i]).size;
                 end >= size && runs++ < TRIM_RUNS && search_may_run(search);) {
                nesting_assign(&shorter, nesting);
                nesting_replace(&shorter, parts[i], end - size, size, (Bytes){0});
                run_copies(search, &shorter, trend->copies);
                const bool is_as_deep = depth_at_site(search, trend->site) >= depth &&
                                        sum_of_peaks(search->target) >= peak;
                if (is_as_deep)
                    nesting_assign(nesting, &shorter);
                end -= is_as_deep ? size : max_u64(size / USUAL_PIECE, 1);
            }
        }
    }
    arrfree(shorter.text);
}

/* Keeps the attempt's nesting in `kept`, trimmed if it then still goes all the way. */
static void keep_trimmed(NestingSearch *search, Attempt *attempt, const Trend *few, Nesting *kept)
{
    const Nesting *whole = attempt->nesting;
    nesting_assign(kept, whole);
    if (attempt->result.limit == LIMIT_NONE || attempt->result.limit == LIMIT_TIME)
        return;
    trim(search, kept, few);
    Attempt trimmed = *attempt;
    trimmed.nesting = kept;
    if (arrlenu(kept->text) == arrlenu(whole->text) || !nesting_level_size(kept) ||
        !deepen_to(search, &trimmed, trimmed.top.copies)) {
        nesting_assign(kept, whole);
        return;
    }
    if (attempt->result.limit == LIMIT_LENGTH)
        trimmed.result.limit = deepen_to_limit(
            search, &trimmed, nesting_most_copies(kept, search->corpus->max_length));
    *attempt = trimmed;
}

bool pursue_nesting(NestingSearch *search, const Nesting *nesting, Trend trend)
{
    BestNesting *known = best_nesting_of(search, trend.site);
    const size_t most = nesting_most_copies(nesting, search->corpus->max_length);
    const uint64_t record = known ? known->top.depth : 0;
    const size_t needed =
        trend.copies + 1 + (size_t)((double)(record - min_u64(record, trend.depth)) / trend.rate);
    Attempt attempt = {.nesting = nesting, .top = trend};
    if ((known && (known->limit == LIMIT_NONE || needed > most)) ||
        !is_worth_a_long_run(search, nesting, &trend, known) ||
        !deepen_to(search, &attempt, known ? needed : trend.copies))
        return false;
    attempt.result.limit = deepen_to_limit(search, &attempt, most);
    if (!known) {
        arrput(search->best, (BestNesting){0});
        known = &arrlast(search->best);
    }
    keep_trimmed(search, &attempt, &trend, &known->nesting);
    *known = (BestNesting){known->nesting, attempt.top, attempt.result.limit, attempt.peak,
                           .has_looked_beyond = known->has_looked_beyond};
    if (known->limit == LIMIT_LENGTH && !known->has_looked_beyond) {
        known->has_looked_beyond = true;
        attempt.result = look_beyond(search, attempt);
    }
    if (attempt.result.function)
        (void)snprintf(
            attempt.result.name, sizeof attempt.result.name, "%.127s",
            phrase_function_at(search->target->run->machine->symbols, attempt.result.function)
                .text);
    result_store_offer_recursion(search->target->store, &attempt.result);
    if (attempt.top.depth > search->greatest_depth && known->limit == LIMIT_PROGRAM &&
        search->corpus->seed_count) {
        search->greatest_depth = attempt.top.depth;
        guess_neighbours(
            &search->pending, &known->nesting,
            bytes_of(
                search->corpus->inputs[pick_below(&search->random, search->corpus->seed_count)]));
    }
    return true;
}
