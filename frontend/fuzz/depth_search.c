/* Searches for deeper inputs by repeating, cutting and joining pieces of deep ones. */
#include "frontend/fuzz/depth_search.h"

#include "frontend/fuzz/pieces.h"

enum {
    END_EFFORT = 400 * 1000 * 1000, /* in instructions */
    TRIES_PER_ROUND = 500,          /* without a gain */
    GROWTH_TRIES = 200,
};

typedef struct Piece {
    size_t start, size;
} Piece;

static Piece pick_piece(DepthSearch *search, size_t from, size_t length, bool right_there)
{
    const size_t start = from + (right_there ? 0 : pick_below(&search->random, length - from));
    return (Piece){start, start < length ? pick_length(&search->random, length - start) : 0};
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
    const Piece second = pick_below(&search->random, 2)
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
    const size_t more = pick_below(&search->random, 16)
                            ? pick_any_scale(&search->random, pattern.most)
                            : pattern.most;
    write_pattern(search, &pattern, cuts ? 0 : 1 + more);
}

/* A shrunk input is deepest near its end, where another's innermost value may need more. */
static void graft(DepthSearch *search, Bytes donor)
{
    const size_t length = arrlenu(search->best), size = donor.size;
    const size_t back = pick_below(&search->random, 2)
                            ? pick_length(&search->random, length + 1) - 1
                            : pick_below(&search->random, min_u64(length, USUAL_PIECE) + 1);
    const size_t at =
        pick_below(&search->random, 4) ? length - back : pick_below(&search->random, length);
    const size_t start = pick_below(&search->random, size);
    const size_t taken =
        pick_below(&search->random, 2) ? size - start : pick_length(&search->random, size - start);
    const size_t dropped =
        pick_below(&search->random, 2) ? 0 : pick_length(&search->random, length - at);
    append(&search->trial, search->best, at);
    append(&search->trial, donor.data + start, taken);
    append(&search->trial, search->best + at + dropped, length - at - dropped);
}

/* One kind of nesting for another throughout, or a shorter spelling of the same. */
static void replace_everywhere(DepthSearch *search, Bytes donor)
{
    const uint8_t *best = search->best, *end = best + arrlenu(best);
    const size_t length = arrlenu(best), offset = pick_any_scale(&search->random, length);
    const Piece old = pick_piece(
        search, pick_below(&search->random, 2) ? offset - !!offset : length - offset, length, true);
    const bool shortens = pick_below(&search->random, 2);
    const uint8_t *source = shortens ? best + old.start : donor.data;
    const Piece new = pick_piece(search, 0, shortens ? old.size : donor.size, false);
    const uint8_t *next = best;
    for (const uint8_t *at; old.size && arrlenu(search->trial) < search->max_length &&
                            (at = memmem(next, end - next, best + old.start, old.size));
         next = at + old.size) {
        append(&search->trial, next, at - next);
        append(&search->trial, source + new.start, new.size);
    }
    append(&search->trial, next, end - next);
}

static void make_trial(DepthSearch *search)
{
    const Bytes donor = corpus_pick(search->corpus, &search->random);
    const uint8_t *best = search->best;
    const size_t choice = pick_below(&search->random, 10);
    arrsetlen(search->trial, 0);
    if (choice < 3)
        repeat_pieces(search, donor.data, donor.size, false);
    else if (choice < 5)
        repeat_pieces(search, best, arrlenu(best), choice > 3);
    else if (choice < 6)
        append(&search->trial, best,
               arrlenu(best) - pick_any_scale(&search->random, arrlenu(best)));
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
        if (record->best.peak > record->least && pick_below(&search->random, ++seen) == 0)
            chosen = record;
    }
    return chosen;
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

bool depth_search_step(DepthSearch *search)
{
    if (search->tries_left == 0)
        begin_round(search);
    if (!search->goal)
        return false;
    make_trial(search);
    target_run_quickly(search->target, search->trial, arrlenu(search->trial));
    const FuzzResult *result = target_result(search->target, search->goal->best.name);
    judge_trial(search, result ? result->peak : 0);
    return true;
}

static void depth_search_free(DepthSearch *search)
{
    arrfree(search->best);
    arrfree(search->trial);
}

void shrink_input(FuzzTarget *target, const FuzzRecord *record)
{
    DepthSearch search = {.target = target};
    int64_t credit = END_EFFORT;
    for (size_t size = record->length; size > 0; size /= 2) {
        for (size_t end = record->length; end >= size && credit > 0;) {
            if (!search.best || arrlenu(search.best) != record->length)
                load_best(&search, record);
            const size_t length = arrlenu(search.best);
            end = min_u64(end, length);
            const size_t start = end - min_u64(size, end);
            arrsetlen(search.trial, 0);
            append(&search.trial, search.best, start);
            append(&search.trial, search.best + end, length - end);
            target_run(target, search.trial, arrlenu(search.trial));
            /* A large cut is free: there are few, and each makes the next runs cheaper. */
            credit -= record->length <= length - length / 8 ? 0 : (int64_t)target->cost;
            end = start;
        }
    }
    depth_search_free(&search);
}

bool grows_past(FuzzTarget *target, const FuzzRecord *record, size_t max_length)
{
    DepthSearch search = {.target = target, .max_length = 2 * max_length};
    int64_t credit = END_EFFORT;
    bool grows = false;
    load_best(&search, record);
    target->is_too_long = true;
    for (unsigned i = 0; i < GROWTH_TRIES && credit > 0 && !grows; i++) {
        arrsetlen(search.trial, 0);
        repeat_pieces(&search, search.best, arrlenu(search.best), false);
        if (arrlenu(search.trial) <= max_length)
            continue;
        target_run(target, search.trial, arrlenu(search.trial));
        credit -= (int64_t)target->cost;
        const FuzzResult *result = target_result(target, record->best.name);
        grows = result && result->peak > record->best.peak;
    }
    target->is_too_long = false;
    depth_search_free(&search);
    return grows;
}
