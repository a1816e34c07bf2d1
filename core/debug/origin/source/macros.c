/*
 * A macro is expanded if it has one definition, which neither pastes nor quotes. Any other becomes
 * a token of kind TOKEN_UNKNOWN.
 */
#include "core/debug/origin/source/macros.h"

#include "core/base/containers.h"

// NOLINTBEGIN(misc-no-recursion): DEEPEST_EXPANSION bounds it

enum {
    DEEPEST_EXPANSION = 64,
};

typedef struct Expansion {
    Macro *macros;
    unsigned depth;
    size_t handled;
} Expansion;

typedef struct TokenRange {
    const Token *first, *end;
} TokenRange;

static bool is_directive(const Token *token)
{
    return token->starts_line && token_is(token, "#");
}

static const Token *end_of_line(const Token *token)
{
    while (!(++token)->starts_line)
        continue;
    return token;
}

static bool are_same_definition(const Token *one, const Token *other)
{
    do {
        if (!token_is(one++, other++->text))
            return false;
    } while (!one->starts_line && !other->starts_line);
    return one->starts_line == other->starts_line;
}

void macros_collect(Macro **macros, const Token *file)
{
    for (const Token *token = file + TOKEN_MARGIN; token->kind; token++) {
        const Token *name = token + 2;
        if (!is_directive(token) || !token_is(token + 1, "define") || name->kind != TOKEN_NAME ||
            token_is_any(name, "NULL false"))
            continue;
        if (shgeti(*macros, name->text) < 0)
            shputs(*macros, ((Macro){.key = name->text}));
        Macro *macro = shgetp(*macros, name->text);
        if (!macro->definitions || !are_same_definition(macro->definitions[0], name))
            arrput(macro->definitions, name);
        /* The compiler's options may have defined it, as they may any default. */
        macro->is_uncertain |= token_is(token - 2, "ifndef") && token_is(token - 1, name->text) &&
                               token[-1].line + 1 >= token->line;
    }
}

static bool takes_arguments(const Token *name)
{
    return token_is(name + 1, "(") && name[1].line == name->line &&
           name[1].column == name->column + strlen(name->text);
}

/* What lies between the commas of the list at `open`; an stb_ds array, or NULL if it has no end. */
static TokenRange *split_list(const Token *open, const Token *end)
{
    TokenRange *parts = NULL;
    const Token *first = open + 1;
    int depth = 0;
    for (const Token *token = open; token < end; token++) {
        depth += token_is(token, "(") - token_is(token, ")");
        if (!depth || (depth == 1 && token_is(token, ","))) {
            arrput(parts, ((TokenRange){first, token}));
            first = token + 1;
        }
        if (!depth)
            return parts;
    }
    arrfree(parts);
    return NULL;
}

static void expand(Expansion *expansion, TokenRange range, Token **out);

/* The body of a definition, with the expanded arguments in it. False if that is not certain. */
static bool substitute(Expansion *expansion, const Token *name, const TokenRange *arguments,
                       Token **body)
{
    const Token *end = end_of_line(name);
    TokenRange *parameters = takes_arguments(name) ? split_list(name + 1, end) : NULL;
    const size_t count = arrlenu(parameters);
    bool is_certain = count == arrlenu(arguments);
    for (const Token *token = count ? parameters[count - 1].end + 1 : name + 1; token < end;
         token++) {
        size_t i = 0;
        while (i < count &&
               (token->kind != TOKEN_NAME || !token_is(parameters[i].first, token->text)))
            i++;
        is_certain &= !token_is_any(token, "# ## __VA_ARGS__");
        if (i == count)
            arrput(*body, *token);
        else if (i < arrlenu(arguments))
            expand(expansion, arguments[i], body);
    }
    arrfree(parameters);
    return is_certain;
}

static void add_unknown(Token **out, const Token *names, size_t count)
{
    arrput(*out, ((Token){"#", .kind = TOKEN_UNKNOWN}));
    arrput(*out, ((Token){"(", .kind = TOKEN_SYMBOL}));
    for (size_t i = 0; i < count; i++) {
        if (names[i].kind == TOKEN_NAME)
            arrput(*out, names[i]);
    }
    arrput(*out, ((Token){")", .kind = TOKEN_SYMBOL}));
}

static void expand_macro(Expansion *expansion, Macro *macro, const TokenRange *arguments,
                         Token **out)
{
    Token *body = NULL;
    bool is_certain = arrlenu(macro->definitions) == 1 && !macro->is_uncertain;
    for (size_t i = 0; i < arrlenu(macro->definitions); i++)
        is_certain &= substitute(expansion, macro->definitions[i], arguments, &body);
    for (size_t i = 0; !is_certain && i < arrlenu(arguments); i++)
        expand(expansion, arguments[i], &body);
    Token *result = NULL;
    macro->is_expanding = true;
    if (body)
        expand(expansion, (TokenRange){body, body + arrlenu(body)}, is_certain ? out : &result);
    macro->is_expanding = false;
    if (!is_certain)
        add_unknown(out, result, arrlenu(result));
    arrfree(result);
    arrfree(body);
}

static void move_tokens(Token *tokens, size_t first, const Token *place)
{
    for (size_t i = first; i < arrlenu(tokens); i++) {
        tokens[i].line = place->line;
        tokens[i].column = place->column;
        tokens[i].follows_directive = false;
    }
}

static void expand(Expansion *expansion, TokenRange range, Token **out)
{
    if (++expansion->depth > DEEPEST_EXPANSION)
        expansion->handled = MOST_TOKENS;
    for (const Token *token = range.first; token < range.end && ++expansion->handled < MOST_TOKENS;
         token++) {
        Macro *macro =
            token->kind == TOKEN_NAME ? shgetp_null(expansion->macros, token->text) : NULL;
        const bool is_call = macro && takes_arguments(macro->definitions[0]);
        if (!macro || macro->is_expanding ||
            (is_call && (token + 1 == range.end || !token_is(token + 1, "(")))) {
            arrput(*out, *token);
            continue;
        }
        TokenRange *arguments = is_call ? split_list(token + 1, range.end) : NULL;
        const size_t first = arrlenu(*out);
        expand_macro(expansion, macro, arguments, out);
        move_tokens(*out, first, token);
        expansion->handled += (size_t)((arguments ? arrlast(arguments).end
                                        : is_call ? range.end
                                                  : token) -
                                       token);
        token = arguments ? arrlast(arguments).end : token;
        arrfree(arguments);
    }
    expansion->depth--;
}

// NOLINTEND(misc-no-recursion)

static bool is_balanced(const Token *first, const Token *end)
{
    int depth = 0;
    for (; first < end; first++)
        depth += token_opens(first) - token_closes(first);
    return !depth;
}

/* Two branches may each open the same block. Only the first is kept then. */
static void end_branch(Token **code, size_t start, const Token *directive)
{
    if (start == SIZE_MAX || is_balanced(*code + start, *code + arrlenu(*code)))
        return;
    Token *unknown = NULL;
    add_unknown(&unknown, *code + start, arrlenu(*code) - start);
    move_tokens(unknown, 0, directive);
    arrsetlen(*code, start);
    for (size_t i = 0; i < arrlenu(unknown); i++)
        arrput(*code, unknown[i]);
    arrfree(unknown);
}

/* `branches` has, for each open `#if`, where its branch began; or SIZE_MAX for its first. */
static void read_directive(const Token *directive, size_t **branches, Token **code)
{
    if (token_is_any(directive + 1, "if ifdef ifndef")) {
        arrput(*branches, SIZE_MAX);
    } else if (token_is_any(directive + 1, "else elif elifdef elifndef endif") &&
               arrlenu(*branches)) {
        end_branch(code, arrpop(*branches), directive);
        if (!token_is(directive + 1, "endif"))
            arrput(*branches, arrlenu(*code));
    } else if (token_is(directive + 1, "include")) {
        const size_t first = arrlenu(*code);
        add_unknown(code, NULL, 0);
        (*code)[first].text = "#include";
        move_tokens(*code, first, directive);
    }
}

/*
 * A macro that was not expanded, or two branches of an `#if`, may leave a function's brackets
 * unmatched. Each function is taken to end at a `}` that begins a line, and such a one is left out.
 */
static Token *without_unmatched_functions(Token *code)
{
    Token *kept = NULL;
    tokens_add_margin(&kept);
    for (Token *first = code + TOKEN_MARGIN, *end = first; first->kind; first = end) {
        while (end->kind && !(token_is(end, "}") && end->column == 1))
            end++;
        end += end->kind != TOKEN_END;
        const bool is_matched = tokens_match_brackets(first, end);
        for (const Token *token = first; is_matched && token < end; token++)
            arrput(kept, *token);
    }
    tokens_add_margin(&kept);
    arrfree(code);
    return kept;
}

Token *macros_expand(Macro *macros, const Token *file)
{
    Expansion expansion = {.macros = macros};
    if (!macros)
        sh_new_arena(expansion.macros);
    Token *code = NULL;
    size_t *branches = NULL;
    tokens_add_margin(&code);
    for (const Token *token = file + TOKEN_MARGIN; token->kind;) {
        const Token *end = token;
        while (end->kind && !is_directive(end))
            end++;
        const size_t first = arrlenu(code);
        expand(&expansion, (TokenRange){token, end}, &code);
        if (first < arrlenu(code))
            code[first].follows_directive = token > file + TOKEN_MARGIN;
        if (end->kind)
            read_directive(end, &branches, &code);
        token = end->kind ? end_of_line(end) : end;
    }
    arrfree(branches);
    if (!macros)
        shfree(expansion.macros);
    tokens_add_margin(&code);
    if (expansion.handled < MOST_TOKENS && !tokens_match_brackets(code, code + arrlenu(code)))
        code = without_unmatched_functions(code);
    if (expansion.handled >= MOST_TOKENS || !tokens_match_brackets(code, code + arrlenu(code)))
        arrfree(code);
    return code;
}
