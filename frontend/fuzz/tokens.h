/* The tokens and brackets of a text whose grammar is not known. */
#pragma once

#include "frontend/fuzz/pieces.h"

enum {
    SEARCHED_LENGTH = 4096 /* for brackets and lengths, from the start of an input */
};

/* A token is a word or any other single byte, with the blanks that follow it. */
bool starts_token(Bytes text, size_t at);
size_t tokens_back(Bytes text, size_t at, size_t count);
size_t tokens_on(Bytes text, size_t at, size_t count);
/* 0 as often as not, and seldom more than a few. */
size_t pick_few(uint64_t *random);
/* From `from` to `to`, and mostly between two tokens. */
size_t pick_cut(Bytes text, size_t from, size_t to, uint64_t *random);
Bytes pick_tokens(Bytes text, uint64_t *random);
const char *as_opener(uint8_t byte);
/* 1 if it opens a bracket, -1 if it closes one. `<` and `>` often stand alone, so they give 0. */
int bracket_step(uint8_t byte);
/* Where the bracket or the XML element that opens at `at` starts and ends its closing. */
bool find_closing(Bytes text, size_t at, size_t *start, size_t *end);
/* SIZE_MAX if there is none. */
size_t pick_opener(Bytes text, uint64_t *random);
/* A pair of brackets with all that lies between them, or else a few tokens. */
Bytes pick_group(Bytes text, uint64_t *random);
Bytes pick_piece(Bytes text, uint64_t *random);
