/* Tries guesses at an input's nesting, takes the good ones to the limit, and improves on them. */
#include "frontend/fuzz/nesting_search.h"

#include "frontend/fuzz/guesses.h"
#include "frontend/fuzz/pieces.h"

#include <ctype.h>

enum {
    FEW_COPIES = 6,
    /* Stack that grows with size has to outgrow the rest of the program before it shows. */
    MANY_COPIES = 1024,
    SIZE_ALLOWANCE = 20 * 1000 * 1000, /* instructions for that, and then this part of all */
    SIZE_SHARE = 16,
    COPIES_FACTOR = 4,
    STACK_ALIGNMENT = 16,
    TRAIT_COUNT = 7,
    MOST_RATES = 3, /* that are followed up for one guess */
    LONGEST_PART = 16 << 10,
    TRIM_RUNS = 400,

    /* A leaf is tried under enough levels that nothing else in the program goes as deep. */
    LEAF_TRIAL_DEPTH = 8 << 10,
    LEAF_LEVELS = 3, /* that a leaf may itself count for against the program's limit */

    LONGEST_FOLLOWED = 16 << 10,
    MOST_FOLLOWED = 64, /* inputs in one batch */
    THOROUGH_SEEDS = 4,
    SEED_REPEATS = 256, /* bytes of the first seeds, each of which is tried as a level */
    MOST_PAIRS = 48,    /* of calls in one input */
    LONGEST_SHARED = 4 << 10,
};

/* In place of a call site: the peak of the stacks, whatever makes it grow. */
#define WHOLE_STACK 0

/* How the depth of one call site grows with the copies of a nesting. */
typedef struct Trend {
    uint64_t site;
    size_t copies;
    uint64_t depth;
    double rate;   /* bytes for each further copy */
    double levels; /* and calls of the recursion's commonest function, which a limit may count */
    size_t cycle_length; /* the calls in one round of it */
} Trend;

/* The best way down that is known for one call site. */
typedef struct BestNesting {
    Nesting nesting;
    Trend top; /* as far as it goes */
    DepthLimit limit;
    uint64_t peak;
    bool has_looked_beyond; /* --max-length */
    size_t inputs_nested;   /* so many of the corpus's have been tried as the leaf */
    uint64_t leaf_depth;    /* how far the leaf goes below the last level; 0 if not measured */
} BestNesting;

static bool may_run(const NestingSearch *search)
{
    return target_may_run(search->target);
}

static uint64_t peak_of(const FuzzTarget *target)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < arrlenu(target->results); i++)
        sum += target->results[i].peak;
    return sum;
}

static uint64_t depth_of(const NestingSearch *search, uint64_t site)
{
    const CallSite *called = call_depths_find(search->target->calls, site);
    return site == WHOLE_STACK ? peak_of(search->target) : called ? called->depth : 0;
}

static bool ran_out_of_stack(const FuzzTarget *target)
{
    for (size_t i = 0; i < arrlenu(target->results); i++) {
        if (target->results[i].overflowed_enlarged)
            return true;
    }
    return false;
}

/* An input longer than the user allows is run all the same, but is no result. */
static void run_copies(NestingSearch *search, const Nesting *nesting, size_t copies)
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

static BestNesting *best_of(const NestingSearch *search, uint64_t site)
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
    if (!may_run(search))
        return false;
    run_copies(search, attempt->nesting, copies);
    const uint64_t depth = depth_of(search, top->site);
    const double gain = top->rate * (double)(copies - top->copies);
    const double slack = top->site == WHOLE_STACK ? STACK_ALIGNMENT + gain / 32 : top->rate / 2;
    const bool is_endless = ran_out_of_stack(target);
    if (!is_endless && (double)depth + slack < (double)top->depth + gain)
        return false;
    const CallSite *called = call_depths_find(target->calls, top->site);
    const FuzzRecord *deepest = result_store_deepest(target->store);
    *top = (Trend){top->site, copies, depth, top->rate, top->levels, top->cycle_length};
    attempt->peak = peak_of(target);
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
        if (search->target->cut_short || !may_run(search))
            return failed ? LIMIT_PROGRAM : LIMIT_TIME;
        /* Depth that rises ever more slowly, as in a merge sort, is greatest at the end. */
        if (!failed && copies < most && depth_of(search, attempt->top.site) > attempt->top.depth)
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

/* Guesses that are alike may still meet different limits, so a few more get their chance. */
static bool is_due(NestingSearch *search, const uint64_t traits[TRAIT_COUNT])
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
    return is_due(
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
    const uint64_t depth = depth_of(search, trend->site), peak = peak_of(search->target);
    Nesting shorter = {0};
    size_t runs = 0;
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        for (size_t size = nesting_part(nesting, parts[i]).size; size > 0; size /= 2) {
            for (size_t end = nesting_part(nesting, parts[i]).size;
                 end >= size && runs++ < TRIM_RUNS && may_run(search);) {
                nesting_assign(&shorter, nesting);
                nesting_replace(&shorter, parts[i], end - size, size, (Bytes){0});
                run_copies(search, &shorter, trend->copies);
                const bool is_as_deep =
                    depth_of(search, trend->site) >= depth && peak_of(search->target) >= peak;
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

/* False if it sets no record. */
static bool pursue(NestingSearch *search, const Nesting *nesting, Trend trend)
{
    BestNesting *known = best_of(search, trend.site);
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

static int by_rate(const void *a, const void *b)
{
    const Trend *x = a, *y = b;
    if (x->rate != y->rate)
        return x->rate < y->rate ? 1 : -1;
    return (x->site > y->site) - (x->site < y->site);
}

/*
 * The calls of one recursion share a rate, and one stands for them all. That is one which has not
 * been driven yet, as it may escape the limit that the others have met; or else the least deep.
 */
static void pursue_cycle(NestingSearch *search, const Nesting *guess, const Trend *trends,
                         size_t count)
{
    Steering *steering = &search->corpus->steering;
    const Trend *chosen = trends;
    double levels = 0;
    uint64_t least = UINT64_MAX;
    for (const Trend *trend = trends; trend < trends + count; trend++) {
        const BestNesting *best = best_of(search, trend->site);
        const uint64_t depth = best                                        ? best->top.depth
                               : steering_is_driven(steering, trend->site) ? UINT64_MAX
                                                                           : 0;
        chosen = depth < least ? trend : chosen;
        least = min_u64(least, depth);
        levels = trend->levels > levels ? trend->levels : levels;
    }
    if (!pursue(search, guess,
                (Trend){chosen->site, chosen->copies, chosen->depth, chosen->rate, levels, count}))
        return;
    for (size_t i = 0; i < count; i++)
        steering_mark_driven(steering, trends[i].site);
}

/* Long runs would add nothing to that. */
static bool has_no_limit(const NestingSearch *search, const Stack *stack)
{
    const ResultStore *store = search->target->store;
    const FuzzRecord *record = result_store_find(store, result_of_stack(stack_spec(stack)).name);
    return record && record->best.outgrown &&
           recursion_has_no_limit(result_store_worst_recursion(store, record));
}

/* Two short runs tell which recursions a guess drives, and how much stack each copy takes. */
static void try_for_recursion(NestingSearch *search, const Nesting *guess)
{
    const size_t copies =
        min_u64(FEW_COPIES, nesting_most_copies(guess, search->corpus->max_length) / 2);
    if (copies < 2 || !may_run(search))
        return;
    run_copies(search, guess, copies);
    const CallSite *called = call_depths_sites(search->target->calls);
    Trend *trends = NULL;
    for (size_t i = 0; i < arrlenu(called); i++) {
        if (called[i].levels >= max_u64(copies / 2, 2) && !has_no_limit(search, called[i].stack))
            arrput(trends, ((Trend){called[i].id, 2 * copies, called[i].depth, 0,
                                    (double)called[i].function_levels, 0}));
    }
    if (trends && may_run(search)) {
        run_copies(search, guess, 2 * copies);
        for (Trend *trend = trends; trend < trends + arrlenu(trends); trend++) {
            const CallSite *site = call_depths_find(search->target->calls, trend->site);
            const uint64_t depth = site ? site->depth : 0;
            trend->levels =
                site ? ((double)site->function_levels - trend->levels) / (double)copies : 0;
            trend->rate = ((double)depth - (double)trend->depth) / (double)copies;
            trend->depth = depth;
        }
        qsort(trends, arrlenu(trends), sizeof *trends, by_rate);
    }
    for (size_t first = 0, end = 0, rates = 0;
         first < arrlenu(trends) && trends[first].rate > 0 && rates < MOST_RATES;
         first = end, rates++) {
        while (end < arrlenu(trends) && trends[end].rate == trends[first].rate)
            end++;
        const ResultStore *store = search->target->store;
        const bool had_limit = !recursion_has_no_limit(result_store_worst_recursion(store, NULL));
        pursue_cycle(search, guess, trends + first, end - first);
        if (had_limit && recursion_has_no_limit(result_store_worst_recursion(store, NULL)))
            break;
    }
    arrfree(trends);
}

/* The same for stack that grows without a recursion, as with alloca. */
static void try_for_size(NestingSearch *search, const Nesting *guess)
{
    const size_t copies =
        min_u64(MANY_COPIES, nesting_most_copies(guess, search->corpus->max_length) / 2);
    uint64_t peaks[2];
    for (size_t i = 0; i < COUNT_OF(peaks); i++) {
        if (!copies || !may_run(search))
            return;
        search->target->is_impatient = true;
        run_copies(search, guess, (i + 1) * copies);
        search->size_cost += search->target->cost;
        peaks[i] = peak_of(search->target);
        if (search->target->cut_short)
            return;
        const CallSite *called = call_depths_sites(search->target->calls);
        for (size_t j = 0; j < arrlenu(called); j++) {
            if (called[j].levels > max_u64(copies / FEW_COPIES, 1))
                return;
        }
    }
    if (peaks[1] >= peaks[0] + max_u64(copies / 2, (uint64_t)2 * STACK_ALIGNMENT))
        pursue(search, guess,
               (Trend){WHOLE_STACK, 2 * copies, peaks[1],
                       (double)(peaks[1] - peaks[0]) / (double)copies, 0, 0});
}

static void try_guess(NestingSearch *search, const Nesting *guess)
{
    const size_t opening = nesting_part(guess, PART_OPENING).size;
    const size_t closing = nesting_part(guess, PART_CLOSING).size;
    if (opening + closing > LONGEST_PART)
        return;
    try_for_recursion(search, guess);
    if (!closing && opening <= USUAL_PIECE &&
        search->size_cost < SIZE_ALLOWANCE + search->target->total_cost / SIZE_SHARE &&
        one_in(&search->random, opening * (arrlenu(search->pending) ? 1 : 16)))
        try_for_size(search, guess);
}

/* Each call that ran inside another of the same function shows one level, in the text between. */
static void guess_from_run(NestingSearch *search, Bytes text, bool is_seed)
{
    const Stretch *calls = call_depths_stretches(search->target->calls);
    for (size_t i = 0, pairs = 0; i < arrlenu(calls) && pairs < MOST_PAIRS; i++) {
        const Stretch *inner = &calls[i], *outer = inner + 1;
        if (!inner->is_reentry)
            continue;
        while (outer < calls + arrlenu(calls) &&
               !(outer->function == inner->function && outer->start < inner->start &&
                 outer->end >= inner->end))
            outer++;
        if (outer == calls + arrlenu(calls))
            continue;
        /* Siblings are much alike, so a long input gives a sample of its levels. */
        if (arrlenu(calls) > (size_t)MOST_PAIRS * MOST_PAIRS &&
            !one_in(&search->random, arrlenu(calls) / MOST_PAIRS / MOST_PAIRS))
            continue;
        pairs += is_seed ? 1 : 4;
        for (Lookahead lookahead = 0; lookahead < LOOKAHEAD_COUNT; lookahead++) {
            arrput(search->pending, (Nesting){0});
            guess_from_calls(&arrlast(search->pending), text, outer, inner, lookahead);
        }
    }
}

/* Following reads has all code translated twice over, so the batches come ever more seldom. */
static bool follow_new_inputs(NestingSearch *search)
{
    const Corpus *corpus = search->corpus;
    const size_t count = arrlenu(corpus->inputs), fresh = count - search->followed;
    if (fresh <= search->followed / 2)
        return false;
    for (size_t i = 0; i < min_u64(fresh, MOST_FOLLOWED) && may_run(search); i++) {
        const size_t index =
            search->followed + (fresh > MOST_FOLLOWED ? pick_below(&search->random, fresh) : i);
        const Bytes text = bytes_of(corpus->inputs[index]);
        if (text.size > LONGEST_FOLLOWED)
            continue;
        call_depths_follow(search->target->calls, text);
        target_run(search->target, text.data, text.size);
        const bool is_seed = index < corpus->seed_count;
        if (is_seed || text.size <= USUAL_PIECE)
            guess_plain_repeats(&search->pending, text,
                                is_seed && i < THOROUGH_SEEDS ? SEED_REPEATS : USUAL_PIECE);
        if (is_seed && i < THOROUGH_SEEDS)
            guess_each_bracket(&search->pending, text, SEED_REPEATS);
        guess_from_run(search, text, is_seed);
    }
    call_depths_follow(search->target->calls, (Bytes){0});
    search->followed = count;
    return true;
}

/* How far below the last level a nesting's leaf goes, and how many copies it leaves room for. */
static uint64_t measure_leaf(NestingSearch *search, const BestNesting *best, const Nesting *nesting,
                             size_t *room)
{
    const Trend *top = &best->top;
    const size_t copies =
        min_u64(2 + (size_t)(LEAF_TRIAL_DEPTH / top->rate), max_u64(top->copies / 2, 1));
    if (!may_run(search) || nesting_most_copies(nesting, search->corpus->max_length) < copies)
        return 0;
    search->target->is_impatient = true;
    run_copies(search, nesting, copies);
    const uint64_t depth = depth_of(search, top->site), peak = peak_of(search->target);
    const double spare = ((double)top->depth - (double)depth) / top->rate;
    if (spare > (double)(top->copies - copies + LEAF_LEVELS) || depth > peak)
        return 0; /* the leaf has spoilt the nesting */
    *room = min_u64(copies + (spare > 0 ? (size_t)(spare + 1) : 0),
                    nesting_most_copies(nesting, search->corpus->max_length));
    return peak - depth;
}

/* Another recursion may start at this one's last level, if the two have separate limits. */
static void nest_another(NestingSearch *search, const BestNesting *inner)
{
    const Nesting *nesting = &inner->nesting;
    const size_t most = nesting_most_copies(nesting, LONGEST_PART);
    nesting_write(nesting, max_u64(min_u64(inner->top.copies, most), 1), &search->input);
    nest_input(&search->guess, bytes_of(search->input), one_in(&search->random, 2));
}

static BestNesting *pick_best(NestingSearch *search, bool deepest)
{
    BestNesting *chosen = &search->best[pick_below(&search->random, arrlenu(search->best))];
    for (size_t i = 0; deepest && i < arrlenu(search->best); i++)
        chosen = search->best[i].top.depth > chosen->top.depth ? &search->best[i] : chosen;
    return chosen;
}

static void try_leaf(NestingSearch *search, BestNesting *best)
{
    const Corpus *corpus = search->corpus;
    uint64_t *random = &search->random;
    Nesting *guess = &search->guess;
    size_t room = 0;
    if (!best->leaf_depth)
        best->leaf_depth = max_u64(measure_leaf(search, best, &best->nesting, &room), 1);
    nesting_assign(guess, &best->nesting);
    if (best->inputs_nested < 2 * arrlenu(corpus->inputs)) {
        const size_t step = best->inputs_nested++;
        nest_input(guess, bytes_of(corpus->inputs[step / 2]), step % 2);
    } else if (one_in(random, 128)) {
        nest_another(search, pick_best(search, false));
    } else {
        vary_leaf(guess,
                  one_in(random, 8) ? nesting_part(&best->nesting, PART_LEAF)
                                    : corpus_pick(corpus, random),
                  random);
    }
    const uint64_t leaf_depth = measure_leaf(search, best, guess, &room);
    const size_t size = nesting_part(guess, PART_LEAF).size;
    const bool is_shorter = size < nesting_part(&best->nesting, PART_LEAF).size;
    /* A leaf may owe its depth to levels of its own, for which a shorter one leaves room. */
    const double needed =
        (double)best->leaf_depth + (is_shorter ? -LEAF_LEVELS * best->top.rate : 1);
    if (!leaf_depth || (double)leaf_depth < needed || size > LONGEST_PART)
        return;
    if (!is_due(search, (uint64_t[TRAIT_COUNT]){~best->top.site, leaf_depth, best->top.depth}))
        return;
    for (size_t fewer = 0; fewer <= LEAF_LEVELS && fewer < room && may_run(search); fewer++) {
        run_copies(search, guess, room - fewer);
        const uint64_t peak = peak_of(search->target);
        if (peak < best->peak + !is_shorter)
            continue;
        best->peak = peak;
        best->leaf_depth = leaf_depth;
        nesting_assign(&best->nesting, guess);
    }
}

/* Perhaps with a change, as the text may be one token short of a level that can be repeated. */
static void guess_afresh(NestingSearch *search)
{
    uint64_t *random = &search->random;
    const Bytes example =
        one_in(random, 3) ? (Bytes){0} : steering_pick_example(&search->corpus->steering, random);
    guess_from_text(&search->guess, example.size ? example : corpus_pick(search->corpus, random),
                    random);
    if (!example.size || one_in(random, 2))
        return;
    guess_from_text(&search->other,
                    one_in(random, 2) ? example : corpus_pick(search->corpus, random), random);
    vary_level(&search->guess, &search->other, random);
}

static void vary_best(NestingSearch *search, const BestNesting *best)
{
    uint64_t *random = &search->random;
    const size_t choice = pick_below(random, 8);
    nesting_assign(&search->guess, &best->nesting);
    if (choice < 2) {
        vary_context(&search->guess, corpus_pick(search->corpus, random), random);
        return;
    }
    if (choice < 4)
        nesting_assign(&search->other, &pick_best(search, false)->nesting);
    else if (choice < 5)
        guess_from_text(&search->other, bytes_of(best->nesting.text), random);
    else
        guess_from_text(&search->other, corpus_pick(search->corpus, random), random);
    if (nesting_part(&search->guess, PART_LEAF).size > (size_t)4 * USUAL_PIECE)
        nest_input(&search->guess, nesting_part(&search->other, PART_LEAF), false);
    vary_level(&search->guess, &search->other, random);
}

static void take_step(NestingSearch *search)
{
    uint64_t *random = &search->random;
    BestNesting *best =
        search->best && !one_in(random, 3) ? pick_best(search, one_in(random, 2)) : NULL;
    if (arrlenu(search->pending)) {
        Nesting guess = arrpop(search->pending);
        try_guess(search, &guess);
        arrfree(guess.text);
    } else if (!best || best->limit == LIMIT_NONE) {
        guess_afresh(search);
        try_guess(search, &search->guess);
    } else if (best->limit != LIMIT_TIME && best->top.site != WHOLE_STACK && one_in(random, 5)) {
        try_leaf(search, best);
    } else {
        vary_best(search, best);
        try_guess(search, &search->guess);
    }
}

bool nesting_search_step(NestingSearch *search)
{
    if (arrlenu(search->pending) || !follow_new_inputs(search))
        take_step(search);
    return true;
}
