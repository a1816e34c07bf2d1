#include "frontend/fuzz/climb.h"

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
    TRIES_PER_CLIMB = 500, /* without a gain */
    GROWTH_TRIES = 200,

    PROBE_SHARE = 3, /* they get this part of the time */
    STEPS_AT_LIMIT = 8,
    PROBE_RUNS = 3 + STEPS_AT_LIMIT, /* at most */
    FEW_COPIES = 4,
    MANY_COPIES = 48,
    PROBED_LENGTH = 1024, /* of an input's start, at most */
};

static size_t below(Climber *climber, size_t bound)
{
    return bound ? random_below(&climber->random, bound) : 0;
}

/* From 1 to `most`, with each order of magnitude as likely as another. */
static size_t any_scale(Climber *climber, size_t most)
{
    const unsigned bits = 64 - __builtin_clzll(most | 1);
    const size_t floor = (size_t)1 << below(climber, bits);
    return min_u64(floor + below(climber, floor), most);
}

static size_t piece_length(Climber *climber, size_t most)
{
    return any_scale(climber, below(climber, 4) ? min_u64(most, USUAL_PIECE) : most);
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

static Piece pick_piece(Climber *climber, size_t from, size_t length, bool right_there)
{
    const size_t start = from + (right_there ? 0 : below(climber, length - from));
    return (Piece){start, start < length ? piece_length(climber, length - start) : 0};
}

/* A second piece, further on, stands for the closing brackets that some parsers insist on. */
typedef struct Pattern {
    Bytes base;
    Piece pieces[2];
    size_t size; /* of both */
    size_t most; /* further copies of them that there is room for */
} Pattern;

static Pattern pick_pattern(Climber *climber, const uint8_t *base, size_t length)
{
    const Piece first = pick_piece(climber, 0, length, false);
    const Piece second = below(climber, 2)
                             ? (Piece){length, 0}
                             : pick_piece(climber, first.start + first.size, length, false);
    const size_t size = max_u64(first.size + second.size, 1);
    const size_t room = climber->max_length - min_u64(length, climber->max_length);
    return (Pattern){{base, length}, {first, second}, size, room / size};
}

static void write_pattern(Climber *climber, const Pattern *pattern, size_t copies)
{
    const uint8_t *base = pattern->base.data;
    size_t done = 0;
    arrsetlen(climber->trial, 0);
    if (!base)
        return;
    for (const Piece *piece = pattern->pieces; piece < pattern->pieces + 2; piece++) {
        append(&climber->trial, base + done, piece->start - done);
        append_copies(&climber->trial, base + piece->start, piece->size, copies);
        done = piece->start + piece->size;
    }
    append(&climber->trial, base + done, pattern->base.size - done);
}

static void repeat_pieces(Climber *climber, const uint8_t *base, size_t length, bool cuts)
{
    const Pattern pattern = pick_pattern(climber, base, length);
    const size_t more = below(climber, 16) ? any_scale(climber, pattern.most) : pattern.most;
    write_pattern(climber, &pattern, cuts ? 0 : 1 + more);
}

/* A shrunk input is deepest near its end, where another's innermost value may need more. */
static void graft(Climber *climber, const uint8_t *donor)
{
    const size_t length = arrlenu(climber->best), size = arrlenu(donor);
    const size_t back = below(climber, 2) ? piece_length(climber, length + 1) - 1
                                          : below(climber, min_u64(length, USUAL_PIECE) + 1);
    const size_t at = below(climber, 4) ? length - back : below(climber, length);
    const size_t start = below(climber, size);
    const size_t taken = below(climber, 2) ? size - start : piece_length(climber, size - start);
    const size_t dropped = below(climber, 2) ? 0 : piece_length(climber, length - at);
    append(&climber->trial, climber->best, at);
    append(&climber->trial, donor + start, taken);
    append(&climber->trial, climber->best + at + dropped, length - at - dropped);
}

/* One kind of nesting for another throughout, or a shorter spelling of the same. */
static void replace_everywhere(Climber *climber, const uint8_t *donor)
{
    const uint8_t *best = climber->best, *end = best + arrlenu(best);
    const size_t length = arrlenu(best), offset = any_scale(climber, length);
    const Piece old =
        pick_piece(climber, below(climber, 2) ? offset - !!offset : length - offset, length, true);
    const bool shortens = below(climber, 2);
    const uint8_t *source = shortens ? best + old.start : donor;
    const Piece new = pick_piece(climber, 0, shortens ? old.size : arrlenu(donor), false);
    const uint8_t *next = best;
    for (const uint8_t *at; old.size && arrlenu(climber->trial) < climber->max_length &&
                            (at = memmem(next, end - next, best + old.start, old.size));
         next = at + old.size) {
        append(&climber->trial, next, at - next);
        append(&climber->trial, source + new.start, new.size);
    }
    append(&climber->trial, next, end - next);
}

/* The later that AFL++ found it, the further it is likely to go. */
static const uint8_t *pick_donor(Climber *climber)
{
    const size_t count = min_u64(climber->donors_seen, DONOR_COUNT);
    const size_t age = below(climber, 2) ? any_scale(climber, count) : 1 + below(climber, count);
    return count ? climber->donors[(climber->donors_seen - age) % DONOR_COUNT] : climber->best;
}

static void make_trial(Climber *climber)
{
    const uint8_t *donor = pick_donor(climber), *best = climber->best;
    const size_t choice = below(climber, 10);
    arrsetlen(climber->trial, 0);
    if (choice < 3)
        repeat_pieces(climber, donor, arrlenu(donor), false);
    else if (choice < 5)
        repeat_pieces(climber, best, arrlenu(best), choice > 3);
    else if (choice < 6)
        append(&climber->trial, best, arrlenu(best) - any_scale(climber, arrlenu(best)));
    else if (choice < 8)
        replace_everywhere(climber, donor);
    else
        graft(climber, donor);
    if (arrlenu(climber->trial) > climber->max_length)
        arrsetlen(climber->trial, climber->max_length);
}

static void load_best(Climber *climber, const FuzzRecord *record)
{
    climber->peak = record->best.peak;
    arrfree(climber->best);
    climber->best = ledger_load(climber->subject->ledger, record);
    arrsetcap(climber->best, 1);
}

/* Of a stack that inputs have been seen to matter to, if there is one. */
static const FuzzRecord *pick_record(Climber *climber)
{
    const Board *board = climber->subject->ledger->board;
    const FuzzRecord *chosen = ledger_deepest(climber->subject->ledger);
    for (unsigned i = 0, seen = 0; i < board->record_count; i++) {
        const FuzzRecord *record = &board->records[i];
        if (record->best.peak > record->least && below(climber, ++seen) == 0)
            chosen = record;
    }
    return chosen;
}

void climber_learn(Climber *climber, const uint8_t *input, size_t length)
{
    uint8_t **donor = &climber->donors[climber->donors_seen++ % DONOR_COUNT];
    arrsetlen(*donor, 0);
    append(donor, input, length);
    climber->failures = min_u64(climber->failures, PATIENCE - TRIES_PER_DONOR);
}

void climber_earn(Climber *climber)
{
    climber->credit +=
        (int64_t)climber->subject->cost / (climber->failures < PATIENCE ? 1 : IDLE_SHARE);
}

bool climber_is_due(const Climber *climber)
{
    return climber->credit >= TURN_COST;
}

/* Every other climb starts from nothing, as the record may lie on a lesser summit. */
static void begin_climb(Climber *climber)
{
    if (!(climber->goal = pick_record(climber)))
        return;
    load_best(climber, climber->goal);
    climber->tries_left = TRIES_PER_CLIMB;
    if (climber->climbs++ % 2) {
        arrsetlen(climber->best, 0);
        climber->peak = 0;
    }
}

static void judge_trial(Climber *climber, uint64_t peak)
{
    climber->tries_left -= climber->tries_left > 0;
    if (peak < climber->peak ||
        (peak == climber->peak && arrlenu(climber->trial) >= arrlenu(climber->best)))
        return;
    if (peak > climber->peak)
        climber->tries_left = TRIES_PER_CLIMB;
    climber->peak = peak;
    arrsetlen(climber->best, 0);
    append(&climber->best, climber->trial, arrlenu(climber->trial));
}

/* Returns the peak of the stack that the climb is after. */
static uint64_t run_trial(Climber *climber)
{
    Subject *subject = climber->subject;
    const FuzzRecord *record = climber->goal;
    const uint64_t before = record->best.peak;
    subject_run(subject, climber->trial, arrlenu(climber->trial));
    climber->failures = record->best.peak > before ? 0 : climber->failures + 1;
    /* A leap is free: there can only be a few, and each calls for another try. */
    if (record->best.peak <= before + before / 4)
        climber->credit -= (int64_t)subject->cost;
    const FuzzResult *result = subject_result(subject, record->best.name);
    return result ? result->peak : 0;
}

static uint64_t try_copies(Climber *climber, const Pattern *pattern, size_t copies)
{
    write_pattern(climber, pattern, copies);
    const uint64_t peak = run_trial(climber);
    judge_trial(climber, peak);
    return peak;
}

/*
 * Two short runs tell how much stack each copy of a pattern takes. Long runs are dear, so the input
 * is filled with it only if that should set a record, and once for each such rate.
 */
static void probe_pattern(Climber *climber)
{
    const uint8_t *input = below(climber, 4) ? pick_donor(climber) : climber->best;
    uint8_t base[USUAL_PIECE + PROBED_LENGTH]; /* a copy, as a gain replaces the best */
    const size_t length =
        min_u64(arrlenu(input), USUAL_PIECE + piece_length(climber, PROBED_LENGTH));
    if (length)
        memcpy(base, input, length);
    const Pattern pattern = pick_pattern(climber, base, length);
    /* Many, to go deeper than the rest of the program; or few, to stay within a limit on nesting.
     */
    const size_t copies = min_u64(below(climber, 4) ? MANY_COPIES : FEW_COPIES, pattern.most / 2);
    write_pattern(climber, &pattern, copies);
    const uint64_t first = run_trial(climber);
    if (!copies || first <= climber->goal->least)
        return;
    write_pattern(climber, &pattern, 2 * copies);
    const uint64_t second = run_trial(climber), rate = (second - min_u64(first, second)) / copies;
    if (!rate)
        return;
    const uint64_t expected = first + rate * (pattern.most - copies);
    const Rate key = {(uintptr_t)climber->goal, rate, pattern.size, second % rate};
    if (expected <= climber->goal->best.peak || hmgeti(climber->filled, key) >= 0)
        return;
    hmput(climber->filled, key, true);
    const uint64_t reached = try_copies(climber, &pattern, 1 + pattern.most);
    if (reached >= expected || reached <= second)
        return;
    /* The program has a limit. What follows the copies counts only if they end right there. */
    size_t enough = copies + (reached - first) / rate;
    for (uint64_t step = 0, peak = 0, before = 0;
         step < STEPS_AT_LIMIT && peak >= before && enough <= pattern.most; step++) {
        before = peak + 1;
        peak = try_copies(climber, &pattern, enough++);
    }
}

/* By cost and not by count, or the long runs from a record would crowd the probes out. */
static bool is_probes_turn(const Climber *climber)
{
    return climber->probing_cost * PROBE_SHARE <= climber->probing_cost + climber->other_cost;
}

void climber_climb(Climber *climber, uint64_t run_limit)
{
    const Board *board = climber->subject->ledger->board;
    while (climber->credit > 0 && !board->stop && board->runs < run_limit) {
        if (climber->tries_left == 0)
            begin_climb(climber);
        if (!climber->goal) {
            climber->credit = 0;
        } else if (is_probes_turn(climber) && board->runs + PROBE_RUNS <= run_limit) {
            const int64_t before = climber->credit;
            probe_pattern(climber);
            climber->probing_cost += before - climber->credit;
        } else {
            make_trial(climber);
            judge_trial(climber, run_trial(climber));
            climber->other_cost += climber->subject->cost;
        }
    }
}

static void climber_free(Climber *climber)
{
    for (size_t i = 0; i < DONOR_COUNT; i++)
        arrfree(climber->donors[i]);
    arrfree(climber->best);
    arrfree(climber->trial);
    hmfree(climber->filled);
}

void shrink_input(Subject *subject, const FuzzRecord *record)
{
    Climber climber = {.subject = subject, .credit = END_EFFORT};
    for (size_t size = record->length; size > 0; size /= 2) {
        for (size_t end = record->length; end >= size && climber.credit > 0;) {
            if (!climber.best || arrlenu(climber.best) != record->length)
                load_best(&climber, record);
            const size_t length = arrlenu(climber.best);
            end = min_u64(end, length);
            const size_t start = end - min_u64(size, end);
            arrsetlen(climber.trial, 0);
            append(&climber.trial, climber.best, start);
            append(&climber.trial, climber.best + end, length - end);
            subject_run(subject, climber.trial, arrlenu(climber.trial));
            climber.credit -= (int64_t)subject->cost;
            end = start;
        }
    }
    climber_free(&climber);
}

bool grows_past(Subject *subject, const FuzzRecord *record, size_t max_length)
{
    Climber climber = {.subject = subject, .max_length = 2 * max_length, .credit = END_EFFORT};
    Ledger *ledger = subject->ledger;
    bool grows = false;
    load_best(&climber, record);
    subject->ledger = NULL; /* these inputs are longer than the user allows */
    for (unsigned i = 0; i < GROWTH_TRIES && climber.credit > 0 && !grows; i++) {
        arrsetlen(climber.trial, 0);
        repeat_pieces(&climber, climber.best, arrlenu(climber.best), false);
        if (arrlenu(climber.trial) <= max_length)
            continue;
        subject_run(subject, climber.trial, arrlenu(climber.trial));
        climber.credit -= (int64_t)subject->cost;
        const FuzzResult *result = subject_result(subject, record->best.name);
        grows = result && result->peak > record->best.peak;
    }
    subject->ledger = ledger;
    climber_free(&climber);
    return grows;
}
