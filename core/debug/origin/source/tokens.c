/* Splits text into tokens, and matches their brackets. */
#include "core/debug/origin/source/tokens.h"

#include "core/base/containers.h"

#include <ctype.h>

enum {
    LONGEST_TEXT = 64, /* of a literal */
    DEEPEST_BRACKET = 256,
};

static bool is_name_character(char character)
{
    return isalnum((unsigned char)character) || character == '_' || character == '$' ||
           (unsigned char)character > 0x7f;
}

/* LF, CRLF and CR each end a line, as they do for a compiler. */
static size_t line_end_length(const char *at)
{
    return *at == '\r' ? 1 + (at[1] == '\n') : *at == '\n';
}

static size_t splice_length(const char *at)
{
    const size_t ending = *at == '\\' ? line_end_length(at + 1) : 0;
    return ending ? 1 + ending : 0;
}

/* Up to `closer`, or else to the end of the line. */
static const char *end_of_run(const char *at, char closer)
{
    while (*at && *at != closer && !line_end_length(at))
        at += splice_length(at) ?: 1U + (closer && *at == '\\' && at[1]);
    return at + (closer && *at == closer);
}

static const char *end_at(const char *at, const char *closer)
{
    const char *found = strstr(at, closer);
    return found ? found + strlen(closer) : at + strlen(at);
}

static const char *end_of_raw_string(const char *quote)
{
    char *closer = alloc_printf(")%.*s\"", (int)strcspn(quote + 1, "(\r\n"), quote + 1);
    const char *end = end_at(quote, closer);
    free(closer);
    return end;
}

static const char *end_of_token(const char *at, TokenKind *kind)
{
    static const char *const symbols[] = {"<<=", ">>=", "...", "->", "++", "--", "<<", ">>",
                                          "<=",  ">=",  "==",  "!=", "&&", "||", "+=", "-=",
                                          "*=",  "/=",  "%=",  "&=", "|=", "^=", "::", "##"};
    const char *end = at + 1;
    *kind = TOKEN_LITERAL;
    if (*at == '"' || *at == '\'')
        return end_of_run(end, *at);
    if (isdigit((unsigned char)*at)) {
        while (is_name_character(*end) || *end == '.' ||
               (*end == '\'' && is_name_character(end[1])))
            end++;
        return end;
    }
    if (is_name_character(*at)) {
        while (is_name_character(*end))
            end++;
        if (*end == '"' && end[-1] == 'R' && (end == at + 1 || strchr("uUL", *at)))
            return end_of_raw_string(end);
        *kind = TOKEN_NAME;
        return end;
    }
    *kind = TOKEN_SYMBOL;
    for (size_t i = 0; i < COUNT_OF(symbols); i++) {
        if (symbols[i][0] == *at && strncmp(at, symbols[i], strlen(symbols[i])) == 0)
            return at + strlen(symbols[i]);
    }
    return end;
}

/* Past one space, splice or comment; or else `at`. */
static const char *end_of_blank(const char *at)
{
    if (at[0] == '/' && at[1] == '*')
        return end_at(at + 2, "*/");
    if (at[0] == '/' && at[1] == '/')
        return end_of_run(at, '\0');
    return at + (splice_length(at) ?: line_end_length(at) ?: isspace((unsigned char)*at) != 0);
}

void tokens_add_margin(Token **tokens)
{
    for (int i = 0; i < TOKEN_MARGIN; i++)
        arrput(*tokens, ((Token){"", TOKEN_END, .starts_line = true}));
}

Token *tokens_of_text(const char *text)
{
    char *copy = alloc_zeroed(2, strlen(text) + 1); /* with a terminator after each token */
    Token *tokens = NULL;
    tokens_add_margin(&tokens);
    tokens[0].text = copy++;
    Token token = {.line = 1, .starts_line = true};
    for (const char *at = text, *line = text; *at && arrlenu(tokens) < MOST_TOKENS;) {
        const char *end = end_of_blank(at);
        token.starts_line |= line_end_length(at) != 0;
        if (end == at) {
            end = end_of_token(at, &token.kind);
            const size_t length = (size_t)(end - at);
            const size_t kept =
                token.kind == TOKEN_LITERAL ? min_u64(length, LONGEST_TEXT) : length;
            token.text = memcpy(copy, at, kept);
            copy += kept + 1;
            token.column = (unsigned)(at - line) + 1;
            arrput(tokens, token);
            token.starts_line = false;
        }
        for (; at < end; at++) {
            if (line_end_length(at) == 1) {
                token.line++;
                line = at + 1;
            }
        }
    }
    tokens_add_margin(&tokens);
    return tokens;
}

void tokens_free(Token *tokens)
{
    free((char *)tokens[0].text);
    arrfree(tokens);
}

bool tokens_match_brackets(Token *first, Token *end)
{
    Token *open[DEEPEST_BRACKET + 1] = {NULL};
    size_t depth = 0;
    for (Token *token = first; token < end; token++) {
        if (token_closes(token)) {
            if (!depth || strchr("()[]{}", open[depth]->text[0])[1] != token->text[0])
                return false;
            token->partner = open[depth];
            open[depth--]->partner = token;
        }
        token->parent = open[depth];
        if (token_opens(token)) {
            if (depth == DEEPEST_BRACKET)
                return false;
            open[++depth] = token;
        }
    }
    return !depth;
}

bool token_is(const Token *token, const char *text)
{
    return token && token->text[0] == text[0] && strcmp(token->text, text) == 0;
}

bool token_is_any(const Token *token, const char *texts)
{
    const size_t length = token ? strlen(token->text) : 0;
    for (const char *at = texts; length && (at = strstr(at, token->text)); at++) {
        if ((at == texts || at[-1] == ' ') && (!at[length] || at[length] == ' '))
            return true;
    }
    return false;
}
