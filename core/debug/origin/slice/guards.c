/*
 * Reads the nesting of statements from their indentation. A statement counts only if the line table
 * shows that the same call passed it.
 */
#include "core/debug/origin/slice/guards.h"

#include "core/base/containers.h"
#include "core/debug/origin/history/branches.h"
#include "core/debug/origin/history/statements.h"
#include "core/debug/origin/slice/source_text.h"
#include "core/program/symbols/source.h"

#include <ctype.h>
#include <limits.h>
#include <string.h>

enum {
    MOST_LINES = 100, /* from the start of a statement to one within it */
    TAB_WIDTH = 8,
};

typedef enum Construct {
    CONSTRUCT_OTHER = 0,
    CONSTRUCT_IF = 1,
    CONSTRUCT_LOOP = 2,
} Construct;

bool find_own_site(Past *past, const Site *site, Site *own)
{
    uint64_t moment = site->tail_moment;
    if (site->library_calls && !site->tail_pc &&
        !find_call(past, site->moment, site->library_calls - 1, 0, &moment))
        return false;
    *own = site->library_calls ? site_at(past, moment, 0) : *site;
    return own->row < arrlenu(own->backtrace.frames);
}

static bool begins_with_word(const char *text, const char *word)
{
    const size_t length = strlen(word);
    return strncmp(text, word, length) == 0 && !isalnum((unsigned char)text[length]) &&
           text[length] != '_';
}

static Construct construct_of(const char *text)
{
    text += strspn(text, "} \t");
    if (begins_with_word(text, "else"))
        text += strlen("else") + strspn(text + strlen("else"), " \t");
    return begins_with_word(text, "if")                                       ? CONSTRUCT_IF
           : begins_with_word(text, "for") || begins_with_word(text, "while") ? CONSTRUCT_LOOP
                                                                              : CONSTRUCT_OTHER;
}

/* The indentation of a comment, a label, a directive or a lone brace says nothing of nesting. */
static bool is_aside(const char *text)
{
    const size_t word = strcspn(text, " \t:(;=");
    return !text[strspn(text, "{} \t\r")] || strchr("#/", text[0]) ||
           (text[0] == '*' && strchr(" /", text[1])) || begins_with_word(text, "case") ||
           (text[word] == ':' && text[word + 1] != ':');
}

static unsigned indentation_of(const char *line)
{
    unsigned width = 0;
    for (; *line == ' ' || *line == '\t'; line++)
        width += *line == ' ' ? 1 : TAB_WIDTH - width % TAB_WIDTH;
    return width;
}

/* The first line of the innermost statement of these kinds that holds the place; or 0. */
static unsigned enclosing_line(SourcePlace place, unsigned constructs)
{
    const unsigned inner = place.line;
    unsigned found = 0;
    bool seeks_if = false; /* of an `else` */
    for (unsigned depth = UINT_MAX;
         !found && depth && place.line && inner - place.line < MOST_LINES; place.line--) {
        char *line = source_line(&place);
        if (!line)
            break;
        const char *text = line + strspn(line, " \t");
        const unsigned width = indentation_of(line);
        if ((place.line == inner || !is_aside(text)) && width < depth + seeks_if) {
            found = place.line < inner && construct_of(text) & constructs ? place.line : 0;
            seeks_if = begins_with_word(text + strspn(text, "} \t"), "else");
            depth = width;
        }
        free(line);
    }
    return found;
}

/* Whether one begins at `pc`, on a line from `first` to that of `last`. */
static bool begins_statement_within(Symbols *symbols, GuestAddr pc, const SourcePlace *last,
                                    unsigned first)
{
    Statement *statements = statements_at(symbols, pc);
    bool found = false;
    for (size_t i = 0; i < arrlenu(statements); i++)
        found |= statements[i].place.line >= first && statements[i].place.line <= last->line &&
                 strcmp(statements[i].place.file, last->file) == 0;
    arrfree(statements);
    return found;
}

static const SourcePlace *place_of(const Site *own)
{
    return &own->backtrace.frames[own->row].place;
}

/* An instruction may have been moved out of its statement, so the call must have begun one. */
static bool find_enclosing(Past *past, const Site *own, unsigned constructs, Site *statement)
{
    const SourcePlace *place = place_of(own);
    const unsigned line = place->file ? enclosing_line(*place, constructs) : 0;
    CallWalk walk;
    if (!line || !call_walk_begin(past, own->moment, &walk))
        return false;
    for (GuestAddr pc = past_thread(past)->regs.pc;
         !begins_statement_within(own->symbols, pc, place, line);) {
        const Executed *executed = call_walk_back(past, &walk);
        if (!executed)
            return false;
        pc = executed->pc;
    }
    *statement = site_on_line(own, line);
    statement->moment = walk.moment;
    return true;
}

bool find_loop_in_source(Past *past, const Site *own, Site *loop)
{
    return find_enclosing(past, own, CONSTRUCT_LOOP, loop);
}

bool is_within_loop(const Site *site, const Site *loop)
{
    const unsigned line = place_of(loop)->line;
    return site_is_in_program(site) &&
           strcmp(site_function(site).text, site_function(loop).text) == 0 &&
           (place_of(site)->line == line ||
            enclosing_line(*place_of(site), CONSTRUCT_LOOP) == line);
}

bool uses_counter_of(const Site *site, const Site *loop)
{
    char *line = site_source_line(site);
    char *start = site_source_line(loop);
    bool uses = false;
    for (char *rest = line, *word; !uses && (word = strsep(&rest, " \t()[]+-*/&,;=<>!"));)
        uses = line_has(start, word, MENTION_ASSIGNS);
    free(line);
    free(start);
    return uses;
}

bool find_guard(Past *past, const Site *own, Guard *guard)
{
    uint64_t branch;
    *guard =
        (Guard){.has_branch = find_deciding_branch(past, own->moment, TARGET_ORDINARY, &branch)};
    if (guard->has_branch)
        guard->site = site_at(past, branch, 0);
    /* A test of an inlined function's result is often merged with the one that chose it. */
    Site statement;
    if (!find_enclosing(past, own, CONSTRUCT_IF | CONSTRUCT_LOOP, &statement) ||
        (guard->has_branch && guard->site.thread &&
         place_of(&guard->site)->line >= place_of(&statement)->line &&
         strcmp(site_function(&guard->site).text, site_function(own).text) == 0))
        return guard->has_branch;
    *guard = (Guard){statement, .has_branch = false};
    return true;
}

bool branch_tested(Past *past, uint64_t moment, uint64_t value)
{
    const DataNode *tested = go_to_comparison(past, moment);
    while (tested && tested->a && tested->op != DATA_LOAD)
        tested = tested->a;
    return tested && tested->is_known && tested->value == value;
}

Site site_of_test(Past *past, uint64_t moment)
{
    if (!is_conditional_at(past, moment) || is_jump_at(past, moment) ||
        !go_to_comparison(past, moment))
        return site_at(past, moment, 0);
    Site site = site_here(past, 0);
    /* The comparison may have the line of the one statement that it guards. */
    const unsigned line = site_is_in_program(&site) && place_of(&site)->file
                              ? enclosing_line(*place_of(&site), CONSTRUCT_IF)
                              : 0;
    if (line) {
        SourcePlace condition = *place_of(&site);
        condition.line = line;
        char *own = site_source_line(&site);
        if (own && !line_begins_condition(own) && !strchr(own, '?') &&
            begins_statement_within(site.symbols, site.chain.frames[0].pc, &condition, line))
            site = site_on_line(&site, line);
        free(own);
    }
    site.moment = moment;
    return site;
}
