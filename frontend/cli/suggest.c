/* Measures how close a mistyped word is to each known name. */
#include "frontend/cli/suggest.h"

#include <ctype.h>
#include <string.h>

enum {
    LONGEST_NAME = 40,
    SHORTEST_PART = 3,
};

/* Insertions, deletions, changes and swaps of neighbours; letter case is free. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
    size_t cost[LONGEST_NAME + 1][LONGEST_NAME + 1];
    for (size_t i = 0; i <= a_length; i++) {
        for (size_t j = 0; j <= b_length; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            bool differ = tolower((unsigned char)a[i - 1]) != tolower((unsigned char)b[j - 1]);
            cost[i][j] =
                min_u64(cost[i - 1][j - 1] + differ, min_u64(cost[i - 1][j], cost[i][j - 1]) + 1);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                cost[i][j] = min_u64(cost[i][j], cost[i - 2][j - 2] + 1);
        }
    }
    return cost[a_length][b_length];
}

void suggestion_offer(Suggestion *suggestion, const char *name)
{
    size_t typed_length = strlen(suggestion->typed);
    size_t length = strlen(name);
    if (typed_length > LONGEST_NAME || length > LONGEST_NAME)
        return;
    size_t distance = edit_distance(suggestion->typed, typed_length, name, length);
    bool is_part = typed_length >= SHORTEST_PART && strcasestr(name, suggestion->typed);
    if ((distance <= length / 3 || is_part) &&
        (!suggestion->best || distance < suggestion->distance)) {
        suggestion->best = name;
        suggestion->distance = distance;
    }
}

Phrase suggestion_phrase(const Suggestion *suggestion, const char *prefix, const char *otherwise)
{
    return suggestion->best ? phrase("; did you mean '%s%s'?", prefix, suggestion->best)
                            : phrase("%s", otherwise);
}
