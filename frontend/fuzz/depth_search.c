/* Searches for deeper inputs by repeating, cutting and joining pieces of deep ones. */
#include "frontend/fuzz/depth_search.h"

#include "core/base/containers.h"
#include "core/base/random.h"

#include <string.h>

enum {
    USUAL_PIECE = 16,
    END_EFFORT = 400 * 1000 * 1000, /* in instructions */
    /* It gets as much time as AFL++ while it gains, and this part of that when it does not. */
    IDLE_SHARE = 8,
    PATIENCE = 4000,
    TRIES_PER_DONOR = 200,
    TRIES_PER_ROUND = 500, /* without a gain */
    GROWTH_TRIES = 200,

    PROBE_SHARE = 3, /* they get this part of the time */
    STEPS_AT_LIMIT = 8,
    PROBE_RUNS = 3 + STEPS_AT_LIMIT, /* at most */
    FEW_COPIES = 4,
    MANY_COPIES = 48,
    PROBED_LENGTH = 1024, /* of an input's start, at most */
};

static size_t below(DepthSearch *search, size_t bound)
{
    return bound ? random_below(&search->random, bound) : 0;
}

/* From 1 to `most`, with each order of magnitude as likely as another. */
static size_t any_scale(DepthSearch *search, size_t most)
{
    const unsigned bits = 64 - __builtin_clzll(most | 1);
    const size_t floor = (size_t)1 << below(search, bits);
    return min_u64(floor + below(search, floor), most);
}

static size_t piece_length(DepthSearch *search, size_t most)
{
    return any_scale(search, below(search, 4) ? min_u64(most, USUAL_PIECE) : most);
}

static void append(uint8_t **bytes, const uint8_t *more, size_t size)
{
    if (size)
        memcpy(arraddnptr(*bytes, size), more, size);
}

static void append_copies(uint8_t **bytes, const uint8_t *piece, size_t size, size_t copies)
{
    const size_t total = size * copies;
    if (!total)
        return;
    uint8_t *start = memcpy(arraddnptr(*bytes, total), piece, size);
    for (size_t done = size; done < total; done *= 2)
        memcpy(start + done, start, min_u64(done, total - done));
}

typedef struct Piece {
    size_t start, size;
} Piece;

static Piece pick_piece(DepthSearch *search, size_t from, size_t length, bool right_there)
{
    const size_t start = from + (right_there ? 0 : below(search, length - from));
    return (Piece){start, start < length ? piece_length(search, length - start) : 0};
}

/* A second piece, further on, stands for the closing brackets that some parsers insist on. */
typedef struct Pattern {
    Bytes base;
    Piece pieces[2];
    size_t size; /* of both */
    size_t most; /* further copies of them that there is room for */
} Pattern;

static Pattern pick_pattern(DepthSearch *search, const uint8_t *base, size_t length)
{
    const Piece first = pick_piece(search, 0, length, false);
    const Piece second = below(search, 2)
                             ? (Piece){length, 0}
                             : pick_piece(search, first.start + first.size, length, false);
    const size_t size = max_u64(first.size + second.size, 1);
    const size_t capacity = search->max_length - min_u64(length, search->max_length);
    return (Pattern){{base, length}, {first, second}, size, capacity / size};
}

static void write_pattern(DepthSearch *search, const Pattern *pattern, size_t copies)
{
    const uint8_t *base = pattern->base.data;
    size_t done = 0;
    arrsetlen(search->trial, 0);
    if (!base)
        return;
    for (const Piece *piece = pattern->pieces; piece < pattern->pieces + 2; piece++) {
        append(&search->trial, base + done, piece->start - done);
        append_copies(&search->trial, base + piece->start, piece->size, copies);
        done = piece->start + piece->size;
    }
    append(&search->trial, base + done, pattern->base.size - done);
}

static void repeat_pieces(DepthSearch *search, const uint8_t *base, size_t length, bool cuts)
{
    const Pattern pattern = pick_pattern(search, base, length);
    const size_t more = below(search, 16) ? any_scale(search, pattern.most) : pattern.most;
    write_pattern(search, &pattern, cuts ? 0 : 1 + more);
}

/* A shrunk input is deepest near its end, where another's innermost value may need more. */
static void graft(DepthSearch *search, const uint8_t *donor)
{
    const size_t length = arrlenu(search->best), size = arrlenu(donor);
    const size_t back = below(search, 2) ? piece_length(search, length + 1) - 1
                                         : below(search, min_u64(length, USUAL_PIECE) + 1);
    const size_t at = below(search, 4) ? length - back : below(search, length);
    const size_t start = below(search, size);
    const size_t taken = below(search, 2) ? size - start : piece_length(search, size - start);
    const size_t dropped = below(search, 2) ? 0 : piece_length(search, length - at);
    append(&search->trial, search->best, at);
    append(&search->trial, donor + start, taken);
    append(&search->trial, search->best + at + dropped, length - at - dropped);
}

/* One kind of nesting for another throughout, or a shorter spelling of the same. */
static void replace_everywhere(DepthSearch *search, const uint8_t *donor)
{
    const uint8_t *best = search->best, *end = best + arrlenu(best);
    const size_t length = arrlenu(best), offset = any_scale(search, length);
    const Piece old =
        pick_piece(search, below(search, 2) ? offset - !!offset : length - offset, length, true);
    const bool shortens = below(search, 2);
    const uint8_t *source = shortens ? best + old.start : donor;
    const Piece new = pick_piece(search, 0, shortens ? old.size : arrlenu(donor), false);
    const uint8_t *next = best;
    for (const uint8_t *at; old.size && arrlenu(search->trial) < search->max_length &&
                            (at = memmem(next, end - next, best + old.start, old.size));
         next = at + old.size) {
        append(&search->trial, next, at - next);
        append(&search->trial, source + new.start, new.size);
    }
    append(&search->trial, next, end - next);
}

/* The later that AFL++ found it, the further it is likely to go. */
static const uint8_t *pick_donor(DepthSearch *search)
{
    const size_t count = min_u64(search->splice_inputs_seen, SPLICE_INPUT_COUNT);
    const size_t age = below(search, 2) ? any_scale(search, count) : 1 + below(search, count);
    return count ? search->splice_inputs[(search->splice_inputs_seen - age) % SPLICE_INPUT_COUNT]
                 : search->best;
}

static void make_trial(DepthSearch *search)
{
    const uint8_t *donor = pick_donor(search), *best = search->best;
    const size_t choice = below(search, 10);
    arrsetlen(search->trial, 0);
    if (choice < 3)
        repeat_pieces(search, donor, arrlenu(donor), false);
    else if (choice < 5)
        repeat_pieces(search, best, arrlenu(best), choice > 3);
    else if (choice < 6)
        append(&search->trial, best, arrlenu(best) - any_scale(search, arrlenu(best)));
    else if (choice < 8)
        replace_everywhere(search, donor);
    else
        graft(search, donor);
    if (arrlenu(search->trial) > search->max_length)
        arrsetlen(search->trial, search->max_length);
}

static void load_best(DepthSearch *search, const FuzzRecord *record)
{
    search->peak = record->best.peak;
    arrfree(search->best);
    search->best = result_store_load(search->target->store, record);
    arrsetcap(search->best, 1);
}

/* Of a stack that inputs have been seen to matter to, if there is one. */
static const FuzzRecord *pick_record(DepthSearch *search)
{
    const SharedResults *shared = search->target->store->shared;
    const FuzzRecord *chosen = result_store_deepest(search->target->store);
    for (unsigned i = 0, seen = 0; i < shared->record_count; i++) {
        const FuzzRecord *record = &shared->records[i];
        if (record->best.peak > record->least && below(search, ++seen) == 0)
            chosen = record;
    }
    return chosen;
}

void depth_search_learn(DepthSearch *search, const uint8_t *input, size_t length)
{
    uint8_t **donor = &search->splice_inputs[search->splice_inputs_seen++ % SPLICE_INPUT_COUNT];
    arrsetlen(*donor, 0);
    append(donor, input, length);
    search->failures = min_u64(search->failures, PATIENCE - TRIES_PER_DONOR);
}

void depth_search_add_time(DepthSearch *search)
{
    search->credit +=
        (int64_t)search->target->cost / (search->failures < PATIENCE ? 1 : IDLE_SHARE);
}

bool depth_search_is_due(const DepthSearch *search)
{
    return search->credit >= TURN_COST;
}

/* Every other round starts from nothing, as the record may be only a local maximum. */
static void begin_round(DepthSearch *search)
{
    if (!(search->goal = pick_record(search)))
        return;
    load_best(search, search->goal);
    search->tries_left = TRIES_PER_ROUND;
    if (search->rounds++ % 2) {
        arrsetlen(search->best, 0);
        search->peak = 0;
    }
}

static void judge_trial(DepthSearch *search, uint64_t peak)
{
    search->tries_left -= search->tries_left > 0;
    if (peak < search->peak ||
        (peak == search->peak && arrlenu(search->trial) >= arrlenu(search->best)))
        return;
    if (peak > search->peak)
        search->tries_left = TRIES_PER_ROUND;
    search->peak = peak;
    arrsetlen(search->best, 0);
    append(&search->best, search->trial, arrlenu(search->trial));
}

/* Returns the peak of the stack that this round aims at. */
static uint64_t run_trial(DepthSearch *search)
{
    FuzzTarget *target = search->target;
    const FuzzRecord *record = search->goal;
    const uint64_t before = record->best.peak;
    target_run(target, search->trial, arrlenu(search->trial));
    search->failures = record->best.peak > before ? 0 : search->failures + 1;
    /* A leap is free: there can only be a few, and each calls for another try. */
    if (record->best.peak <= before + before / 4)
        search->credit -= (int64_t)target->cost;
    const FuzzResult *result = target_result(target, record->best.name);
    return result ? result->peak : 0;
}

static uint64_t try_copies(DepthSearch *search, const Pattern *pattern, size_t copies)
{
    write_pattern(search, pattern, copies);
    const uint64_t peak = run_trial(search);
    judge_trial(search, peak);
    return peak;
}

/*
 * Two short runs tell how much stack each copy of a pattern takes. Long runs are dear, so the input
 * is filled with it only if that should set a record, and once for each such rate.
 */
static void probe_pattern(DepthSearch *search)
{
    const uint8_t *input = below(search, 4) ? pick_donor(search) : search->best;
    uint8_t base[USUAL_PIECE + PROBED_LENGTH]; /* a copy, as a gain replaces the best */
    const size_t length =
        min_u64(arrlenu(input), USUAL_PIECE + piece_length(search, PROBED_LENGTH));
    if (length)
        memcpy(base, input, length);
    const Pattern pattern = pick_pattern(search, base, length);
    /* Many, to go deeper than the rest of the program; or few, to stay within a limit on nesting.
     */
    const size_t copies = min_u64(below(search, 4) ? MANY_COPIES : FEW_COPIES, pattern.most / 2);
    write_pattern(search, &pattern, copies);
    const uint64_t first = run_trial(search);
    if (!copies || first <= search->goal->least)
        return;
    write_pattern(search, &pattern, 2 * copies);
    const uint64_t second = run_trial(search), rate = (second - min_u64(first, second)) / copies;
    if (!rate)
        return;
    const uint64_t expected = first + rate * (pattern.most - copies);
    const PatternCost key = {(uintptr_t)search->goal, rate, pattern.size, second % rate};
    if (expected <= search->goal->best.peak || hmgeti(search->filled, key) >= 0)
        return;
    hmput(search->filled, key, true);
    const uint64_t reached = try_copies(search, &pattern, 1 + pattern.most);
    if (reached >= expected || reached <= second)
        return;
    /* The program has a limit. What follows the copies counts only if they end right there. */
    size_t enough = copies + (reached - first) / rate;
    for (uint64_t step = 0, peak = 0, before = 0;
         step < STEPS_AT_LIMIT && peak >= before && enough <= pattern.most; step++) {
        before = peak + 1;
        peak = try_copies(search, &pattern, enough++);
    }
}

/* By cost and not by count, or the long runs from a record would crowd the probes out. */
static bool is_probes_turn(const DepthSearch *search)
{
    return search->probing_cost * PROBE_SHARE <= search->probing_cost + search->other_cost;
}

void depth_search_run(DepthSearch *search, uint64_t run_limit)
{
    const SharedResults *shared = search->target->store->shared;
    while (search->credit > 0 && !shared->stop && shared->runs < run_limit) {
        if (search->tries_left == 0)
            begin_round(search);
        if (!search->goal) {
            search->credit = 0;
        } else if (is_probes_turn(search) && shared->runs + PROBE_RUNS <= run_limit) {
            const int64_t before = search->credit;
            probe_pattern(search);
            search->probing_cost += before - search->credit;
        } else {
            make_trial(search);
            judge_trial(search, run_trial(search));
            search->other_cost += search->target->cost;
        }
    }
}

static void depth_search_free(DepthSearch *search)
{
    for (size_t i = 0; i < SPLICE_INPUT_COUNT; i++)
        arrfree(search->splice_inputs[i]);
    arrfree(search->best);
    arrfree(search->trial);
    hmfree(search->filled);
}

void shrink_input(FuzzTarget *target, const FuzzRecord *record)
{
    DepthSearch search = {.target = target, .credit = END_EFFORT};
    for (size_t size = record->length; size > 0; size /= 2) {
        for (size_t end = record->length; end >= size && search.credit > 0;) {
            if (!search.best || arrlenu(search.best) != record->length)
                load_best(&search, record);
            const size_t length = arrlenu(search.best);
            end = min_u64(end, length);
            const size_t start = end - min_u64(size, end);
            arrsetlen(search.trial, 0);
            append(&search.trial, search.best, start);
            append(&search.trial, search.best + end, length - end);
            target_run(target, search.trial, arrlenu(search.trial));
            search.credit -= (int64_t)target->cost;
            end = start;
        }
    }
    depth_search_free(&search);
}

bool grows_past(FuzzTarget *target, const FuzzRecord *record, size_t max_length)
{
    DepthSearch search = {.target = target, .max_length = 2 * max_length, .credit = END_EFFORT};
    ResultStore *store = target->store;
    bool grows = false;
    load_best(&search, record);
    target->store = NULL; /* these inputs are longer than the user allows */
    for (unsigned i = 0; i < GROWTH_TRIES && search.credit > 0 && !grows; i++) {
        arrsetlen(search.trial, 0);
        repeat_pieces(&search, search.best, arrlenu(search.best), false);
        if (arrlenu(search.trial) <= max_length)
            continue;
        target_run(target, search.trial, arrlenu(search.trial));
        search.credit -= (int64_t)target->cost;
        const FuzzResult *result = target_result(target, record->best.name);
        grows = result && result->peak > record->best.peak;
    }
    target->store = store;
    depth_search_free(&search);
    return grows;
}
