/* Repeats a nesting up to a limit, trims it, and keeps it if it sets a record. */
#include "frontend/fuzz/deepening.h"

#include "core/tools/call_depths/call_depths.h"
#include "frontend/fuzz/mutations.h"
#include "frontend/fuzz/pieces.h"
#include "frontend/fuzz/tokens.h"

#include <ctype.h>

enum {
    COPIES_FACTOR = 4,
    LIMIT_MARGIN = 2,         /* copies by which an estimate of the program's limit may be out */
    TRIM_RUNS = 128,          /* for each part and each kind of deletion */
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
    target->has_short_limit |= copies <= (size_t)2 * FEW_COPIES;
    target_run(target, input.data, input.size);
    if (call_depths_known(target->calls) > known && input.size <= LONGEST_SHARED &&
        !target->is_too_long && !target->cut_short) {
        corpus_add(search->corpus, input);
        corpus_share(search->corpus, input);
    }
    target->is_too_long = target->has_short_limit = false;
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
    uint64_t deepest_seen;  /* in any of its runs, even one that fell short of the trend */
    bool was_cut_short;     /* so more copies might have gone deeper */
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
    attempt->deepest_seen = max_u64(attempt->deepest_seen, depth);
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

/* Bisects, but first tries just below and just above where the limit is likely to be. */
static size_t copies_between(size_t done, size_t failed, size_t likely)
{
    const size_t tries[] = {likely - LIMIT_MARGIN, likely + LIMIT_MARGIN};
    for (size_t i = 0; i < COUNT_OF(tries); i++) {
        if (tries[i] > done && tries[i] < failed)
            return tries[i];
    }
    return (done + failed) / 2;
}

/* Goes on to the program's own limit, or to `most` copies, and says which stopped it. */
static DepthLimit deepen_to_limit(NestingSearch *search, Attempt *attempt, size_t most)
{
    const Trend *top = &attempt->top;
    size_t failed = 0, likely = 0;
    while (attempt->result.limit != LIMIT_NONE) {
        const size_t done = top->copies;
        const size_t copies =
            failed ? copies_between(done, failed, likely) : min_u64(done * COPIES_FACTOR, most);
        if (copies <= done)
            return failed ? LIMIT_PROGRAM : LIMIT_LENGTH;
        if (deepen_to(search, attempt, copies))
            continue;
        attempt->was_cut_short = search->target->cut_short || !search_may_run(search);
        if (attempt->was_cut_short)
            return failed ? LIMIT_PROGRAM : LIMIT_TIME;
        const uint64_t reached = depth_at_site(search, top->site);
        if (!failed && reached > top->depth) {
            /* A program that stops at its limit has shown where that is. */
            likely = done + (size_t)((double)(reached - top->depth) / top->rate);
            /* Depth that rises ever more slowly, as in a merge sort, is greatest at the end. */
            if (copies < most)
                run_copies(search, attempt->nesting, most);
        }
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

bool long_run_is_due(NestingSearch *search, const uint64_t signature[SIGNATURE_WORDS])
{
    const uint64_t key =
        stbds_hash_bytes((void *)signature, SIGNATURE_WORDS * sizeof *signature, 0);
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
        (uint64_t[SIGNATURE_WORDS]){
            trend->site, is_poorer ? 0 : bytes_per_level(trend),
            is_longer ? 0 : first_symbol(nesting), head_start >= 1 ? (uint64_t)head_start : 0,
            is_shortcut ? trend->cycle_length : 0,
            nesting->field_count ? 1 + nesting->fields[nesting->field_count - 1].format : 0,
            size_matters ? nesting_most_copies(nesting, search->corpus->max_length) : 0});
}

/* A nesting that is being trimmed, and how deep a few copies of it must still go. */
typedef struct Trimming {
    NestingSearch *search;
    Nesting *nesting, shorter;
    const Trend *trend;
    uint64_t depth, peak;
    size_t runs_left;
} Trimming;

static bool may_trim(const Trimming *trimming)
{
    return trimming->runs_left && search_may_run(trimming->search);
}

/* Deletes the bytes from `start` to `end` of a part, except for `spared` among them. */
static bool try_deleting(Trimming *trimming, Part part, size_t start, size_t end, Bytes spared)
{
    NestingSearch *search = trimming->search;
    const size_t from =
        spared.size ? (size_t)(spared.data - nesting_part(trimming->nesting, part).data) : start;
    const size_t to = from + spared.size;
    nesting_assign(&trimming->shorter, trimming->nesting);
    nesting_replace(&trimming->shorter, part, to, end - to, (Bytes){0});
    nesting_replace(&trimming->shorter, part, start, from - start, (Bytes){0});
    trimming->runs_left--;
    if (arrlenu(trimming->shorter.text) == arrlenu(trimming->nesting->text))
        return false;
    run_copies(search, &trimming->shorter, trimming->trend->copies);
    if (depth_at_site(search, trimming->trend->site) < trimming->depth ||
        sum_of_peaks(search->target) < trimming->peak)
        return false;
    nesting_assign(trimming->nesting, &trimming->shorter);
    return true;
}

/* Deletes the brackets that open at `at`, with all inside or all but the first inner pair. */
static bool delete_group(Trimming *trimming, Part part, Bytes text, size_t at)
{
    size_t closing, end, unused, inner = at + 1, inner_end;
    if (!as_opener(text.data[at]) || !find_closing(text, at, &closing, &end))
        return false;
    if (try_deleting(trimming, part, at, end, (Bytes){0}))
        return true;
    while (inner < closing && !as_opener(text.data[inner]))
        inner++;
    return inner < closing && find_closing(text, inner, &unused, &inner_end) &&
           inner_end <= closing && may_trim(trimming) &&
           try_deleting(trimming, part, at, end, (Bytes){text.data + inner, inner_end - inner});
}

/* Brackets can only go in pairs, which pieces of a fixed size seldom match. */
static void delete_groups(Trimming *trimming, Part part)
{
    for (size_t at = 0; may_trim(trimming);) {
        Bytes text = nesting_part(trimming->nesting, part);
        text.size = min_u64(text.size, SEARCHED_LENGTH);
        if (at >= text.size)
            return;
        at += !delete_group(trimming, part, text, at);
    }
}

static void delete_pieces(Trimming *trimming, Part part)
{
    for (size_t size = nesting_part(trimming->nesting, part).size; size > 0; size /= 2) {
        for (size_t end = nesting_part(trimming->nesting, part).size;
             end >= size && may_trim(trimming);)
            end -= try_deleting(trimming, part, end - size, end, (Bytes){0})
                       ? size
                       : max_u64(size / USUAL_PIECE, 1);
    }
}

/* Deletes what a few copies do not need to go as deep. Short parts make better guesses later. */
static void trim(NestingSearch *search, Nesting *nesting, const Trend *trend)
{
    static const Part parts[] = {PART_OPENING, PART_CLOSING, PART_LEAF, PART_START, PART_REST};
    run_copies(search, nesting, trend->copies);
    Trimming trimming = {search, nesting, .trend = trend,
                         .depth = depth_at_site(search, trend->site),
                         .peak = sum_of_peaks(search->target)};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        trimming.runs_left = TRIM_RUNS;
        delete_groups(&trimming, parts[i]);
        trimming.runs_left = TRIM_RUNS;
        delete_pieces(&trimming, parts[i]);
    }
    arrfree(trimming.shorter.text);
}

/* Keeps the attempt's nesting in `kept`, or else `shorter` if that still goes all the way. */
static void keep_shortest(NestingSearch *search, Attempt *attempt, const Nesting *shorter,
                          Nesting *kept)
{
    const Nesting *whole = attempt->nesting;
    nesting_assign(kept, shorter);
    Attempt trimmed = *attempt;
    trimmed.nesting = kept;
    if (arrlenu(kept->text) == arrlenu(whole->text) || !nesting_level_size(kept) ||
        !deepen_to(search, &trimmed, trimmed.top.copies)) {
        nesting_assign(kept, whole);
        return;
    }
    if (attempt->result.limit != LIMIT_PROGRAM)
        trimmed.result.limit = deepen_to_limit(
            search, &trimmed, nesting_most_copies(kept, search->corpus->max_length));
    *attempt = trimmed;
}

/* A record that time has set falls to any like nesting with one more copy, which gains nothing. */
static uint64_t depth_to_beat(const BestNesting *known, const Trend *trend)
{
    if (!known->cut_short_depth || trend->rate > known->top.rate)
        return known->top.depth;
    return max_u64(known->top.depth + known->top.depth / 4, known->cut_short_depth);
}

bool pursue_nesting(NestingSearch *search, const Nesting *nesting, Trend trend)
{
    BestNesting *known = best_nesting_of(search, trend.site);
    const size_t most = nesting_most_copies(nesting, search->corpus->max_length);
    const uint64_t record = known ? depth_to_beat(known, &trend) : 0;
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
    Nesting shorter = {0};
    nesting_assign(&shorter, nesting);
    if (attempt.result.limit != LIMIT_NONE)
        trim(search, &shorter, &trend);
    keep_shortest(search, &attempt, &shorter, &known->nesting);
    *known = (BestNesting){known->nesting,
                           attempt.top,
                           attempt.result.limit,
                           attempt.peak,
                           attempt.was_cut_short ? attempt.deepest_seen : 0,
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
    const Corpus *corpus = search->corpus;
    const uint64_t depth = max_u64(attempt.top.depth, known->cut_short_depth);
    if (depth > search->greatest_depth && corpus->seed_count &&
        (known->limit == LIMIT_PROGRAM || known->limit == LIMIT_TIME)) {
        search->greatest_depth = depth;
        guess_neighbours(&search->pending, &shorter,
                         bytes_of(corpus->inputs[pick_below(&search->random, corpus->seed_count)]));
    }
    arrfree(shorter.text);
    return true;
}
