/* Cuts inputs into nestings, and varies them. */
#include "frontend/fuzz/guesses.h"

#include "frontend/fuzz/pieces.h"

#include <ctype.h>

enum {
    SEARCHED_LENGTH = 4096, /* for lengths, from the start of an input */
    LONGEST_TYPE = 4,       /* what may come before a length, in bytes */
    MOST_REPEATED_TOKENS = 2,
    MOST_LEADING_TOKENS = 10,
    MOST_OPENING_TOKENS = 4,
    MOST_WRAPS = 60,
    MOST_NEIGHBOURS = 512,
    LONGEST_RUN = 2048, /* of copies of a piece in a leaf */
};

static const char openers[] = "([{<", closers[] = ")]}>";

static bool is_in_word(uint8_t byte)
{
    return isalnum(byte) || byte == '_';
}

/* A token is a word or any other single byte, with the blanks that follow it. */
static bool starts_token(Bytes text, size_t at)
{
    return at == 0 || at >= text.size ||
           !(text.data[at] == ' ' || (is_in_word(text.data[at]) && is_in_word(text.data[at - 1])));
}

static size_t tokens_back(Bytes text, size_t at, size_t count)
{
    while (at > 0 && !starts_token(text, at))
        at--;
    for (; at > 0 && count > 0; count -= starts_token(text, at))
        at--;
    return at;
}

static size_t tokens_on(Bytes text, size_t at, size_t count)
{
    for (; at < text.size && count > 0; count -= starts_token(text, at))
        at++;
    return at;
}

/* 0 as often as not, and seldom more than a few. */
static size_t pick_few(uint64_t *random)
{
    return __builtin_ctzll(random_next(random) | 1U << 8);
}

/* From `from` to `to`, and mostly between two tokens. */
static size_t pick_cut(Bytes text, size_t from, size_t to, uint64_t *random)
{
    const size_t at = from + pick_below(random, to - from + 1);
    return one_in(random, 8) ? at : max_u64(tokens_back(text, at, 0), from);
}

static Bytes pick_tokens(Bytes text, uint64_t *random)
{
    const size_t start = pick_cut(text, 0, text.size - !!text.size, random);
    if (one_in(random, 8))
        return (Bytes){text.data + start, !!text.size};
    const size_t end = one_in(random, 4) ? start + pick_length(random, text.size - start)
                                         : tokens_on(text, start, pick_length(random, USUAL_PIECE));
    return (Bytes){text.data + start, end - start};
}

void guess_from_calls(Nesting *guess, Bytes text, const Stretch *outer, const Stretch *inner,
                      Lookahead lookahead)
{
    size_t cuts[] = {outer->start, inner->start, inner->end, outer->end};
    for (size_t i = 0; i < COUNT_OF(cuts); i++) {
        const bool is_end = i >= 2;
        if (cuts[i] == text.size && lookahead != LOOKAHEAD_LAST_TOKEN)
            continue;
        if (lookahead >= LOOKAHEAD_TOKEN)
            cuts[i] = tokens_back(text, cuts[i] - min_u64(cuts[i], 2), 0);
        else if (lookahead == LOOKAHEAD_BYTE || (lookahead == LOOKAHEAD_PEEK && is_end))
            cuts[i] -= cuts[i] > 0;
    }
    nesting_cut(guess, text, cuts);
}

static const char *as_opener(uint8_t byte)
{
    return byte ? strchr(openers, byte) : NULL;
}

/* Where the bracket or the XML element that opens at `at` starts and ends its closing. */
static bool find_closing(Bytes text, size_t at, size_t *start, size_t *end)
{
    const uint8_t *data = text.data;
    if (!data)
        return false;
    const size_t name = tokens_on(text, at + 1, 1) - (at + 1);
    for (size_t i = at + 1; data[at] == '<' && name && i + 2 + name < text.size; i++) {
        const size_t size = name - (data[at + name] == ' ');
        if (memcmp(data + i, "</", 2) == 0 && memcmp(data + i + 2, data + at + 1, size) == 0 &&
            data[i + 2 + size] == '>') {
            *start = i;
            *end = i + size + strlen("</>");
            return true;
        }
    }
    const uint8_t closer = closers[as_opener(data[at]) - openers];
    for (size_t i = at, open = 0; i < text.size; i++) {
        open += (data[i] == data[at]) - (data[i] == closer);
        if (!open) {
            *start = i;
            *end = i + 1;
            return true;
        }
    }
    return false;
}

/* SIZE_MAX if there is none. */
static size_t pick_opener(Bytes text, uint64_t *random)
{
    size_t at = SIZE_MAX;
    for (size_t i = 0, seen = 0; i < min_u64(text.size, SEARCHED_LENGTH); i++) {
        if (as_opener(text.data[i]) && one_in(random, ++seen))
            at = i;
    }
    return at;
}

/* A pair of brackets with all that lies between them, or else a few tokens. */
static Bytes pick_group(Bytes text, uint64_t *random)
{
    const size_t at = pick_opener(text, random);
    size_t closing, end;
    if (at != SIZE_MAX && find_closing(text, at, &closing, &end))
        return (Bytes){text.data + at, end - at};
    return pick_tokens(text, random);
}

static Bytes pick_piece(Bytes text, uint64_t *random)
{
    return one_in(random, 3) ? pick_group(text, random) : pick_tokens(text, random);
}

/* This is for parsers that check the whole input first, and recurse only in a later pass. */
static bool guess_from_brackets(Nesting *guess, Bytes text, uint64_t *random)
{
    const size_t at = pick_opener(text, random);
    size_t closing, end, unused;
    if (at == SIZE_MAX || !find_closing(text, at, &closing, &end))
        return false;
    const size_t leaf = one_in(random, 2)
                            ? pick_cut(text, at + 1, closing, random)
                            : min_u64(tokens_on(text, at + 1, pick_few(random)), closing);
    size_t leaf_end = one_in(random, 2) ? closing : pick_cut(text, leaf, closing, random);
    if (as_opener(text.data[leaf]) && one_in(random, 2))
        find_closing(text, leaf, &unused, &leaf_end);
    nesting_cut(guess, text,
                (size_t[]){tokens_back(text, at, pick_few(random)), leaf, leaf_end,
                           tokens_on(text, end, pick_few(random))});
    return true;
}

/* Every number that could be the length of what follows it, as an stb_ds array. */
static Field *find_lengths(Bytes text, uint64_t *random)
{
    const NumberFormat format = pick_below(random, FORMAT_COUNT);
    const bool counts_itself = one_in(random, 2), skips_separator = format == FORMAT_DECIMAL;
    Field *lengths = NULL, field;
    for (size_t at = 0; at < min_u64(text.size, SEARCHED_LENGTH); at++) {
        if (!field_read(text, at, format, &field))
            continue;
        field.end = at + field.value + (counts_itself ? 0 : field.size + skips_separator);
        if (field.end >= at + field.size && field.end <= text.size)
            arrput(lengths, field);
    }
    return lengths;
}

/* The level runs from one length to another inside it, or else a length wraps its own content. */
static bool guess_from_lengths(Nesting *guess, Bytes text, uint64_t *random)
{
    Field *lengths = find_lengths(text, random);
    if (!lengths)
        return false;
    const Field *inner = &lengths[pick_below(random, arrlenu(lengths))], *outer = inner;
    size_t seen = 1;
    for (const Field *field = lengths; field < inner; field++) {
        if (field->end >= inner->end && one_in(random, ++seen))
            outer = field;
    }
    const size_t type =
        outer == inner ? pick_below(random, min_u64(inner->at, LONGEST_TYPE) + 1) : 0;
    nesting_cut(guess, text,
                (size_t[]){outer->at - type, inner->at + (outer == inner ? inner->size : 0),
                           inner->end, outer->end});
    for (const Field *field = lengths; field <= inner; field++) {
        /* A short number often encloses the level by chance. */
        const bool is_doubted = field != outer && one_in(random, field->size > 2 ? 16 : 3);
        if (field->end >= (field < outer ? outer : inner)->end && !is_doubted)
            nesting_add_field(guess, field);
    }
    arrfree(lengths);
    return true;
}

static void guess_from_tokens(Nesting *guess, Bytes text, uint64_t *random)
{
    const Bytes opening = pick_piece(text, random);
    const size_t start = (size_t)(opening.data - text.data), leaf = start + opening.size;
    const size_t closing = one_in(random, 2) ? pick_cut(text, leaf, text.size, random)
                                             : tokens_on(text, leaf, pick_few(random));
    const size_t rest =
        one_in(random, 2) ? closing : tokens_on(text, closing, 1 + pick_few(random));
    nesting_cut(guess, text, (size_t[]){start, leaf, closing, rest});
}

/* For keys that must differ or be in order, and for definitions that each refer to the next. */
static void add_counters(Nesting *nesting, uint64_t *random)
{
    const Bytes text = bytes_of(nesting->text), opening = nesting_part(nesting, PART_OPENING);
    const size_t start = nesting->starts[PART_OPENING];
    Field field;
    if (nesting->field_count)
        return;
    for (size_t at = start; at < start + opening.size; at++) {
        if (!field_read(text, at, FORMAT_DECIMAL, &field))
            continue;
        field.value += pick_few(random);
        nesting_add_field(nesting, &field);
    }
    if (!nesting->field_count && field_read(text, start + pick_below(random, opening.size),
                                            pick_below(random, FORMAT_LEB128), &field))
        nesting_add_field(nesting, &field);
}

static bool has_digit(Bytes text)
{
    for (size_t i = 0; i < text.size; i++) {
        if (isdigit(text.data[i]))
            return true;
    }
    return false;
}

static bool is_binary(Bytes text)
{
    for (size_t i = 0; i < min_u64(text.size, SEARCHED_LENGTH); i++) {
        if (!isprint(text.data[i]) && !isspace(text.data[i]))
            return true;
    }
    return false;
}

void guess_from_text(Nesting *guess, Bytes text, uint64_t *random)
{
    const size_t choice = pick_below(random, 8);
    if ((choice < (is_binary(text) ? 4 : 1) && guess_from_lengths(guess, text, random)) ||
        (choice < 5 && guess_from_brackets(guess, text, random)))
        return;
    guess_from_tokens(guess, text, random);
    if (one_in(random, has_digit(nesting_part(guess, PART_OPENING)) ? 3 : 16))
        add_counters(guess, random);
}

void guess_plain_repeats(Nesting **guesses, Bytes text, size_t length)
{
    for (size_t at = 0; at < min_u64(text.size, length); at++) {
        const size_t most = starts_token(text, at) ? MOST_REPEATED_TOKENS : 0;
        for (size_t tokens = 0, previous = at; tokens <= most; tokens++) {
            const size_t end = tokens ? tokens_on(text, at, tokens) : at + 1;
            if (end == previous)
                continue;
            arrput(*guesses, (Nesting){0});
            nesting_cut(&arrlast(*guesses), text, (size_t[]){at, end, end, end});
            previous = end;
        }
    }
}

void guess_each_bracket(Nesting **guesses, Bytes text, size_t length)
{
    for (size_t at = 0, closing, end; at < min_u64(text.size, length); at++) {
        if (!as_opener(text.data[at]) || !find_closing(text, at, &closing, &end))
            continue;
        const bool is_tag = text.data[at] == '<' && end - closing > 1;
        const uint8_t *last = is_tag ? memchr(text.data + at, '>', end - at) : text.data + at;
        for (size_t tokens = 0, previous = SIZE_MAX; tokens <= MOST_LEADING_TOKENS && previous;
             tokens++) {
            previous = tokens_back(text, at, tokens);
            arrput(*guesses, (Nesting){0});
            nesting_cut(&arrlast(*guesses), text,
                        (size_t[]){previous, (size_t)(last - text.data) + 1, closing, end});
        }
    }
}

/* Inserts, repeats, replaces or deletes a few tokens. */
static void vary_part(Nesting *nesting, Part part, Bytes other, size_t most_copies,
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

void guess_neighbours(Nesting **guesses, const Nesting *nesting, Bytes seed)
{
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
        }
    }
}

void vary_level(Nesting *nesting, const Nesting *other, uint64_t *random)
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
            vary_part(nesting, parts[pick_below(random, COUNT_OF(parts))], bytes_of(other->text),
                      (size_t)4 * USUAL_PIECE, random);
    }
    if (one_in(random, has_digit(nesting_part(nesting, PART_OPENING)) ? 3 : 32))
        add_counters(nesting, random);
}

void vary_context(Nesting *nesting, Bytes other, uint64_t *random)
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

void vary_leaf(Nesting *nesting, Bytes other, uint64_t *random)
{
    if (one_in(random, 3)) {
        nesting_replace(nesting, PART_LEAF, 0, nesting_part(nesting, PART_LEAF).size,
                        pick_piece(other, random));
        return;
    }
    for (size_t edits = 1 + pick_few(random); edits > 0; edits--)
        vary_part(nesting, PART_LEAF, other, LONGEST_RUN, random);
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
