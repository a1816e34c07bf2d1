/*
 * Guesses at how an input nests. None has to be right: a run or two with a few copies shows whether
 * a guess drives a recursion.
 */
#pragma once

#include "core/tools/call_depths/call_depths.h"
#include "frontend/fuzz/nesting.h"

/* How far a parser has read beyond what it has used. */
typedef enum Lookahead {
    LOOKAHEAD_NONE,
    LOOKAHEAD_PEEK,       /* at one byte, which it reads again later */
    LOOKAHEAD_BYTE,       /* which it keeps */
    LOOKAHEAD_TOKEN,      /* and the byte that ended that token, as Lua does */
    LOOKAHEAD_LAST_TOKEN, /* the same, where that token is the input's last */
    LOOKAHEAD_COUNT,
} Lookahead;

/* From what two calls of one function consumed, one inside the other. */
void guess_from_calls(Nesting *guess, Bytes text, const InputSpan *outer, const InputSpan *inner,
                      Lookahead lookahead);

/* From the text alone: its brackets, its tags, the lengths in it, or just its tokens. */
void guess_from_text(Nesting *guess, Bytes text, uint64_t *random);

/* Adds to an stb_ds array each guess that repeats a byte or a few tokens, near the text's start. */
void guess_plain_repeats(Nesting **guesses, Bytes text, size_t length);

/* The same for each pair of brackets, with up to a statement's worth of the tokens before it. */
void guess_each_bracket(Nesting **guesses, Bytes text, size_t length);

/*
 * May make the opening's numbers count up, for keys that must differ and for definitions that each
 * refer to the next. If it has no digit, that happens one time in `odds`.
 */
void guess_counters(Nesting *nesting, size_t odds, uint64_t *random);
