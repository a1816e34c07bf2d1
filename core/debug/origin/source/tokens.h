/* The tokens of C and C++ source. */
#pragma once

#include "core/base/base.h"

#include <string.h>

typedef enum TokenKind {
    TOKEN_END,
    TOKEN_NAME, /* or a keyword */
    TOKEN_LITERAL,
    TOKEN_SYMBOL,
    TOKEN_UNKNOWN, /* code that cannot be read. It is followed by any names that it may use, in ()
                    */
} TokenKind;

/* A sequence has two tokens of kind TOKEN_END before it, and two after. */
typedef struct Token {
    const char *text;
    TokenKind kind;
    unsigned line, column;
    bool starts_line;
    bool follows_directive;      /* so the token before it need not have been compiled with it */
    const struct Token *partner; /* of a bracket */
    const struct Token *parent;  /* the innermost opening bracket around it, or NULL */
} Token;

enum {
    TOKEN_MARGIN = 2
};

enum {
    MOST_TOKENS = 1 << 22 /* of all files together, and that the expansions of one may handle */
};

/* An stb_ds array with its margins, and without comments. It is cut off at MOST_TOKENS. */
Token *tokens_of_text(const char *text);
void tokens_free(Token *tokens);

void tokens_add_margin(Token **tokens);

/* Sets each partner and parent. False if the brackets do not match. */
bool tokens_match_brackets(Token *first, Token *end);

/* For both of these, `token` may be NULL. */
bool token_is(const Token *token, const char *text);
/* `texts` are separated by single spaces. */
bool token_is_any(const Token *token, const char *texts);

static inline bool token_opens(const Token *token)
{
    return token->kind == TOKEN_SYMBOL && strchr("([{", token->text[0]);
}

static inline bool token_closes(const Token *token)
{
    return token->kind == TOKEN_SYMBOL && strchr(")]}", token->text[0]);
}
