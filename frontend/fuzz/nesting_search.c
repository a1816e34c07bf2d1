/* Chooses guesses at an input's nesting, and tells with short runs which deserve long ones. */
#include "frontend/fuzz/nesting_search.h"

#include "frontend/fuzz/deepening.h"
#include "frontend/fuzz/guesses.h"
#include "frontend/fuzz/mutations.h"
#include "frontend/fuzz/pieces.h"

enum {
    /* Stack that grows with size has to outgrow the rest of the program before it shows. */
    MANY_COPIES = 1024,
    SIZE_ALLOWANCE = 20 * 1000 * 1000, /* instructions for that, and then this part of all */
    SIZE_SHARE = 16,
    MOST_RATES = 3, /* that are followed up for one guess */
    LONGEST_PART = 16 << 10,

    /* A leaf is tried under enough levels that nothing else in the program goes as deep. */
    LEAF_TRIAL_DEPTH = 8 << 10,
    LEAF_LEVELS = 3, /* that a leaf may itself count for against the program's limit */

    LONGEST_FOLLOWED = 16 << 10,
    MOST_FOLLOWED = 64, /* inputs in one batch */
    THOROUGH_SEEDS = 4,
    SEED_REPEATS = 256, /* bytes of the first seeds, each of which is tried as a level */
    MOST_PAIRS = 48,    /* of calls in one input */
};

static int by_rate(const void *a, const void *b)
{
    const Trend *x = a, *y = b;
    if (x->rate != y->rate)
        return x->rate < y->rate ? 1 : -1;
    return (x->site > y->site) - (x->site < y->site);
}

/*
 * The calls of one recursion share a rate, and one stands for them all. That is one which has not
 * been exhausted yet, as it may escape the limit that the others have met; or else the least deep.
 */
static void pursue_cycle(NestingSearch *search, const Nesting *guess, const Trend *trends,
                         size_t count)
{
    Steering *steering = &search->corpus->steering;
    const Trend *chosen = trends;
    double levels = 0;
    uint64_t least = UINT64_MAX;
    for (const Trend *trend = trends; trend < trends + count; trend++) {
        const BestNesting *best = best_nesting_of(search, trend->site);
        const uint64_t depth = best                                           ? best->top.depth
                               : steering_is_exhausted(steering, trend->site) ? UINT64_MAX
                                                                              : 0;
        chosen = depth < least ? trend : chosen;
        least = min_u64(least, depth);
        levels = trend->levels > levels ? trend->levels : levels;
    }
    if (!pursue_nesting(
            search, guess,
            (Trend){chosen->site, chosen->copies, chosen->depth, chosen->rate, levels, count}))
        return;
    for (size_t i = 0; i < count; i++)
        steering_mark_exhausted(steering, trends[i].site);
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
    if (copies < 2 || !search_may_run(search))
        return;
    run_copies(search, guess, copies);
    const CallSite *called = call_depths_sites(search->target->calls);
    Trend *trends = NULL;
    for (size_t i = 0; i < arrlenu(called); i++) {
        if (called[i].levels >= max_u64(copies / 2, 2) && !has_no_limit(search, called[i].stack))
            arrput(trends, ((Trend){called[i].id, 2 * copies, called[i].depth, 0,
                                    (double)called[i].function_levels, 0}));
    }
    if (trends && search_may_run(search)) {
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
        if (!copies || !search_may_run(search))
            return;
        search->target->has_short_limit = true;
        run_copies(search, guess, (i + 1) * copies);
        search->size_cost += search->target->cost;
        peaks[i] = sum_of_peaks(search->target);
        if (search->target->cut_short)
            return;
        const CallSite *called = call_depths_sites(search->target->calls);
        for (size_t j = 0; j < arrlenu(called); j++) {
            if (called[j].levels > max_u64(copies / FEW_COPIES, 1))
                return;
        }
    }
    if (peaks[1] >= peaks[0] + max_u64(copies / 2, (uint64_t)2 * STACK_ALIGNMENT))
        pursue_nesting(search, guess,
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
    const InputSpan *calls = call_depths_input_spans(search->target->calls);
    for (size_t i = 0, pairs = 0; i < arrlenu(calls) && pairs < MOST_PAIRS; i++) {
        const InputSpan *inner = &calls[i], *outer = inner + 1;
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
    for (size_t i = 0; i < min_u64(fresh, MOST_FOLLOWED) && search_may_run(search); i++) {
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
    if (!search_may_run(search) ||
        nesting_most_copies(nesting, search->corpus->max_length) < copies)
        return 0;
    search->target->has_short_limit = true;
    run_copies(search, nesting, copies);
    const uint64_t depth = depth_at_site(search, top->site), peak = sum_of_peaks(search->target);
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
        mutate_leaf(guess,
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
    if (!long_run_is_due(search,
                         (uint64_t[SIGNATURE_WORDS]){~best->top.site, leaf_depth, best->top.depth}))
        return;
    for (size_t fewer = 0; fewer <= LEAF_LEVELS && fewer < room && search_may_run(search);
         fewer++) {
        run_copies(search, guess, room - fewer);
        const uint64_t peak = sum_of_peaks(search->target);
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
    mutate_level(&search->guess, &search->other, random);
}

static void mutate_best(NestingSearch *search, const BestNesting *best)
{
    uint64_t *random = &search->random;
    const size_t choice = pick_below(random, 8);
    nesting_assign(&search->guess, &best->nesting);
    if (choice < 2) {
        mutate_context(&search->guess, corpus_pick(search->corpus, random), random);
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
    mutate_level(&search->guess, &search->other, random);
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
        mutate_best(search, best);
        try_guess(search, &search->guess);
    }
}

bool nesting_search_step(NestingSearch *search)
{
    if (arrlenu(search->pending) || !follow_new_inputs(search))
        take_step(search);
    return true;
}
