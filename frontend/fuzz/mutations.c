/* Changes one part of a nesting. */
#include "frontend/fuzz/mutations.h"

#include "frontend/fuzz/guesses.h"
#include "frontend/fuzz/tokens.h"

enum {
    MOST_OPENING_TOKENS = 4,
    MOST_WRAPS = 60,
    MOST_NEIGHBOURS = 512,
    LONGEST_RUN = 2048, /* of copies of a piece in a leaf */
};

/* Inserts, repeats, replaces or deletes a few tokens. */
static void mutate_part(Nesting *nesting, Part part, Bytes other, size_t most_copies,
                        uint64_t *random)
{
    const Bytes text = nesting_part(nesting, part), own = pick_piece(text, random);
    const uint8_t byte = one_in(random, 4) ? (uint8_t)random_next(random)
                                           : (uint8_t)(' ' + pick_below(random, '~' - ' ' + 1));
    const Bytes piece = one_in(random, 4) ? (Bytes){&byte, 1} : pick_piece(other, random);
    const size_t choice = pick_below(random, 5);
    size_t at = (size_t)(own.data - text.data);
    uint8_t *bytes = NULL;
    if (choice == 0) {
        append_copies(&bytes, own.data, own.size,
                      pick_any_scale(random, max_u64(most_copies / max_u64(own.size, 1), 1)));
    } else if (choice < 4) {
        at = choice < 3 ? pick_cut(text, 0, text.size, random) : at;
        append(&bytes, piece.data, piece.size);
    }
    nesting_replace(nesting, part, at, choice >= 3 ? own.size : 0, bytes_of(bytes));
    arrfree(bytes);
}

/* A bracket with its first few tokens, such as `(?=`, and what closes it. */
typedef struct Brackets {
    Bytes opening, closing;
} Brackets;

static bool brackets_at(Bytes text, size_t at, size_t tokens, Brackets *brackets)
{
    size_t start, end;
    if (at >= text.size || !as_opener(text.data[at]) || !find_closing(text, at, &start, &end))
        return false;
    const size_t inside = tokens_on(text, at + 1, tokens);
    *brackets =
        (Brackets){{text.data + at, min_u64(inside, start) - at}, {text.data + start, end - start}};
    return inside <= start;
}

/* Puts copies of `brackets` round the opening's bytes from `start` to `end`. */
static void wrap(Nesting *nesting, size_t start, size_t end, Brackets brackets, size_t copies)
{
    uint8_t *before = NULL, *after = NULL;
    append_copies(&before, brackets.opening.data, brackets.opening.size, copies);
    append_copies(&after, brackets.closing.data, brackets.closing.size, copies);
    nesting_replace(nesting, PART_OPENING, end, 0, bytes_of(after));
    nesting_replace(nesting, PART_OPENING, start, 0, bytes_of(before));
    arrfree(before);
    arrfree(after);
}

static void put_inside(Nesting *nesting, Brackets brackets)
{
    nesting_replace(nesting, PART_OPENING, nesting_part(nesting, PART_OPENING).size, 0,
                    brackets.opening);
    nesting_replace(nesting, PART_CLOSING, 0, 0, brackets.closing);
}

static Nesting *add_copy(Nesting **guesses, const Nesting *nesting)
{
    arrput(*guesses, (Nesting){0});
    nesting_assign(&arrlast(*guesses), nesting);
    return &arrlast(*guesses);
}

/* Where a level refers to the next and does not hold it, more can go round the reference. */
static void guess_wraps(Nesting **guesses, const Nesting *nesting, Brackets brackets, size_t copies)
{
    const Bytes text = nesting_part(nesting, PART_OPENING);
    for (size_t at = 0, unused, end; at < text.size; at++) {
        if (as_opener(text.data[at]) && find_closing(text, at, &unused, &end))
            wrap(add_copy(guesses, nesting), at, end, brackets, copies);
    }
}

/* Where to start reading a repeated text so that it closes no bracket before it has opened it. */
static size_t outermost_point(Bytes text)
{
    size_t point = 0;
    for (ptrdiff_t at = 0, open = 0, least = 0; at < (ptrdiff_t)text.size; at++) {
        open += bracket_step(text.data[at]);
        if (open < least) {
            least = open;
            point = (size_t)at + 1;
        }
    }
    return point % max_u64(text.size, 1);
}

void guess_neighbours(Nesting **guesses, Nesting *nesting, Bytes seed)
{
    nesting_rotate(nesting, outermost_point(nesting_part(nesting, PART_OPENING)));
    const Bytes text = nesting_part(nesting, PART_OPENING);
    const size_t most = arrlenu(*guesses) + MOST_NEIGHBOURS;
    Brackets brackets;
    if (text.size > (size_t)4 * USUAL_PIECE)
        return;
    for (size_t at = 0; at < min_u64(seed.size, SEARCHED_LENGTH) && arrlenu(*guesses) < most;
         at++) {
        for (size_t tokens = 0;
             tokens <= MOST_OPENING_TOKENS && brackets_at(seed, at, tokens, &brackets); tokens++) {
            put_inside(add_copy(guesses, nesting), brackets);
            guess_wraps(guesses, nesting, brackets, 1);
        }
    }
    for (size_t outer = 0, unused, outer_end, inner_end; outer < text.size; outer++) {
        if (!as_opener(text.data[outer]) || !find_closing(text, outer, &unused, &outer_end))
            continue;
        for (size_t inner = outer + 1; inner < outer_end; inner++) {
            if (!as_opener(text.data[inner]) || !find_closing(text, inner, &unused, &inner_end) ||
                inner_end > outer_end)
                continue;
            brackets = (Brackets){{text.data + outer, inner - outer},
                                  {text.data + inner_end, outer_end - inner_end}};
            wrap(add_copy(guesses, nesting), inner, inner_end, brackets, MOST_WRAPS);
            nesting_replace(add_copy(guesses, nesting), PART_OPENING, inner_end,
                            brackets.closing.size, (Bytes){0});
            nesting_replace(&arrlast(*guesses), PART_OPENING, outer, brackets.opening.size,
                            (Bytes){0});
        }
    }
}

void mutate_level(Nesting *nesting, const Nesting *other, uint64_t *random)
{
    const Bytes text = bytes_of(other->text), own_opening = nesting_part(nesting, PART_OPENING);
    const size_t own_closing = nesting_part(nesting, PART_CLOSING).size;
    const size_t choice = pick_below(random, 16);
    Brackets level = {nesting_part(other, PART_OPENING), nesting_part(other, PART_CLOSING)};
    if (one_in(random, 2))
        brackets_at(text, pick_opener(text, random), pick_below(random, MOST_OPENING_TOKENS + 1),
                    &level);
    if (choice == 0) {
        nesting_replace(nesting, PART_OPENING, 0, own_opening.size, level.opening);
        nesting_replace(nesting, PART_CLOSING, 0, own_closing, level.closing);
    } else if (choice < 3) {
        put_inside(nesting, level);
    } else if (choice == 3) {
        nesting_replace(nesting, PART_CLOSING, 0, own_closing,
                        pick_tokens(nesting_part(other, PART_REST), random));
    } else if (choice == 4 || (choice < 8 && !own_closing)) {
        const Bytes group = pick_group(own_opening, random);
        const size_t at = (size_t)(group.data - own_opening.data);
        wrap(nesting, at, at + group.size, level,
             one_in(random, 4) ? pick_any_scale(random, MOST_WRAPS) : 1);
    } else {
        static const Part parts[] = {PART_OPENING, PART_OPENING, PART_OPENING, PART_CLOSING,
                                     PART_CLOSING, PART_START,   PART_REST,    PART_LEAF};
        for (size_t edits = 1 + pick_few(random) / 2; edits > 0; edits--)
            mutate_part(nesting, parts[pick_below(random, COUNT_OF(parts))], bytes_of(other->text),
                        (size_t)4 * USUAL_PIECE, random);
    }
    guess_counters(nesting, 32, random);
}

void mutate_context(Nesting *nesting, Bytes other, uint64_t *random)
{
    const Bytes piece = pick_piece(other, random);
    const size_t start =
        one_in(random, 4) ? pick_length(random, other.size) : (size_t)(piece.data - other.data);
    const size_t end = one_in(random, 4) ? other.size : min_u64(start + piece.size, other.size);
    nesting_replace(nesting, PART_START, 0, nesting_part(nesting, PART_START).size,
                    (Bytes){other.data, start});
    nesting_replace(nesting, PART_REST, 0, nesting_part(nesting, PART_REST).size,
                    (Bytes){other.data + end, other.size - end});
}

void mutate_leaf(Nesting *nesting, Bytes other, uint64_t *random)
{
    if (one_in(random, 3)) {
        nesting_replace(nesting, PART_LEAF, 0, nesting_part(nesting, PART_LEAF).size,
                        pick_piece(other, random));
        return;
    }
    for (size_t edits = 1 + pick_few(random); edits > 0; edits--)
        mutate_part(nesting, PART_LEAF, other, LONGEST_RUN, random);
}

void nest_input(Nesting *nesting, Bytes other, bool drops_common_ends)
{
    const Bytes start = nesting_part(nesting, PART_START), rest = nesting_part(nesting, PART_REST);
    for (size_t i = 0;
         drops_common_ends && i < start.size && other.size && other.data[0] == start.data[i]; i++)
        other = (Bytes){other.data + 1, other.size - 1};
    for (size_t i = rest.size;
         drops_common_ends && i > 0 && other.size && other.data[other.size - 1] == rest.data[i - 1];
         i--)
        other.size--;
    nesting_replace(nesting, PART_LEAF, 0, nesting_part(nesting, PART_LEAF).size, other);
}
