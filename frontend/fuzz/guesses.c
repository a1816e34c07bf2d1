/* Cuts inputs into nestings. */
#include "frontend/fuzz/guesses.h"

#include "frontend/fuzz/tokens.h"

#include <ctype.h>

enum {
    LONGEST_TYPE = 4, /* what may come before a length, in bytes */
    MOST_REPEATED_TOKENS = 2,
    MOST_LEADING_TOKENS = 10,
};

static bool has_digit(Bytes text)
{
    for (size_t i = 0; i < text.size; i++) {
        if (isdigit(text.data[i]))
            return true;
    }
    return false;
}

void guess_from_calls(Nesting *guess, Bytes text, const InputSpan *outer, const InputSpan *inner,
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

void guess_counters(Nesting *nesting, size_t odds, uint64_t *random)
{
    if (!one_in(random, has_digit(nesting_part(nesting, PART_OPENING)) ? 3 : odds))
        return;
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
    guess_counters(guess, 16, random);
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
