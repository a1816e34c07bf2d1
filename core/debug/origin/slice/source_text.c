/* Looks among the tokens of one line. */
#include "core/debug/origin/slice/source_text.h"

#include "core/base/containers.h"
#include "core/debug/origin/history/statements.h"
#include "core/debug/origin/source/units.h"
#include "core/program/symbols/source.h"

bool line_has(const char *line, const char *name, Mention wanted)
{
    Token *tokens = tokens_of_text(line ?: "");
    bool found = false;
    for (const Token *token = tokens + TOKEN_MARGIN; token->kind; token++)
        found |= token_is(token, name) &&
                 (wanted == MENTION_MEMBER ? token_is_any(token - 1, ". ->")
                                           : token_is_variable(token)) &&
                 (wanted != MENTION_ASSIGNS ||
                  (token_is(token + 1, "=") && !token_is(token - 1, "*"))) &&
                 (wanted != MENTION_READS || !token_is(token + 1, "=") ||
                  (token_is(token - 1, "*") && token[-2].kind != TOKEN_NAME));
    tokens_free(tokens);
    return found;
}

bool line_has_zero(const char *line)
{
    Token *tokens = tokens_of_text(line ?: "");
    const bool found = clause_has_zero((Clause){tokens + TOKEN_MARGIN, tokens + arrlenu(tokens)});
    tokens_free(tokens);
    return found;
}

char *source_line_at(Symbols *symbols, GuestAddr pc)
{
    const SourcePlace place = statement_of_code(symbols, pc).place;
    return source_is_newer(symbols, pc, place.path) ? NULL : source_line(&place);
}

char *site_source_line(const Site *site)
{
    const BacktraceFrame *frame =
        site->row < arrlenu(site->backtrace.frames) ? &site->backtrace.frames[site->row] : NULL;
    return frame && !source_is_newer(site->symbols, frame->pc, frame->place.path)
               ? source_line(&frame->place)
               : NULL;
}
