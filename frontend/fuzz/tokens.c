/* Finds and picks tokens and brackets. */
#include "frontend/fuzz/tokens.h"

#include <ctype.h>

static const char openers[] = "([{<", closers[] = ")]}>";

static bool is_in_word(uint8_t byte)
{
    return isalnum(byte) || byte == '_';
}

bool starts_token(Bytes text, size_t at)
{
    return at == 0 || at >= text.size ||
           !(text.data[at] == ' ' || (is_in_word(text.data[at]) && is_in_word(text.data[at - 1])));
}

size_t tokens_back(Bytes text, size_t at, size_t count)
{
    while (at > 0 && !starts_token(text, at))
        at--;
    for (; at > 0 && count > 0; count -= starts_token(text, at))
        at--;
    return at;
}

size_t tokens_on(Bytes text, size_t at, size_t count)
{
    for (; at < text.size && count > 0; count -= starts_token(text, at))
        at++;
    return at;
}

size_t pick_few(uint64_t *random)
{
    return __builtin_ctzll(random_next(random) | 1U << 8);
}

size_t pick_cut(Bytes text, size_t from, size_t to, uint64_t *random)
{
    const size_t at = from + pick_below(random, to - from + 1);
    return one_in(random, 8) ? at : max_u64(tokens_back(text, at, 0), from);
}

Bytes pick_tokens(Bytes text, uint64_t *random)
{
    const size_t start = pick_cut(text, 0, text.size - !!text.size, random);
    if (one_in(random, 8))
        return (Bytes){text.data + start, !!text.size};
    const size_t end = one_in(random, 4) ? start + pick_length(random, text.size - start)
                                         : tokens_on(text, start, pick_length(random, USUAL_PIECE));
    return (Bytes){text.data + start, end - start};
}

const char *as_opener(uint8_t byte)
{
    return byte ? strchr(openers, byte) : NULL;
}

int bracket_step(uint8_t byte)
{
    if (!byte || byte == '<' || byte == '>')
        return 0;
    return as_opener(byte) ? 1 : strchr(closers, byte) ? -1 : 0;
}

bool find_closing(Bytes text, size_t at, size_t *start, size_t *end)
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

size_t pick_opener(Bytes text, uint64_t *random)
{
    size_t at = SIZE_MAX;
    for (size_t i = 0, seen = 0; text.data && i < min_u64(text.size, SEARCHED_LENGTH); i++) {
        if (as_opener(text.data[i]) && one_in(random, ++seen))
            at = i;
    }
    return at;
}

Bytes pick_group(Bytes text, uint64_t *random)
{
    const size_t at = pick_opener(text, random);
    size_t closing, end;
    if (at != SIZE_MAX && find_closing(text, at, &closing, &end))
        return (Bytes){text.data + at, end - at};
    return pick_tokens(text, random);
}

Bytes pick_piece(Bytes text, uint64_t *random)
{
    return one_in(random, 3) ? pick_group(text, random) : pick_tokens(text, random);
}
