/* Finds the name that a mistyped word was meant to be. */
#pragma once

#include "core/explain/diagnose/phrase.h"

typedef struct Suggestion {
    const char *typed;
    const char *best; /* NULL until something near enough is offered */
    size_t distance;
} Suggestion;

void suggestion_offer(Suggestion *suggestion, const char *name);

/* "; did you mean '--stack-size'?", with `prefix` before the name; or else `otherwise`. */
Phrase suggestion_phrase(const Suggestion *suggestion, const char *prefix, const char *otherwise);
