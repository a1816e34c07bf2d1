/* Matches names and assignments in a line of source. It knows too little of C to do more. */
#include "core/debug/origin/slice/source_text.h"

#include "core/base/containers.h"
#include "core/program/symbols/module.h"
#include "core/program/symbols/source.h"

#include <ctype.h>
#include <dwarf.h>
#include <regex.h>
#include <string.h>

static bool is_name_character(char character)
{
    return isalnum((unsigned char)character) || character == '_';
}

static const char *skip_spaces(const char *text)
{
    return text + strspn(text, " \t");
}

/* A member of that name does not count. */
static const char *next_mention(const char *line, const char *at, const char *name)
{
    for (; name[0] && (at = strstr(at, name)); at++) {
        const char before = at == line ? ' ' : at[-1];
        const bool is_member = before == '.' || (before == '>' && at - 1 > line && at[-2] == '-');
        if (!is_name_character(before) && !is_member && !is_name_character(at[strlen(name)]))
            break;
    }
    return name[0] ? at : NULL;
}

/* Whether the word at `at` is in a string or a comment, or is a type's tag. */
static bool is_no_variable(const char *line, const char *at)
{
    const char *closer = NULL; /* of what is open */
    for (const char *each = line; each < at; each++) {
        if (closer && strncmp(each, closer, strlen(closer)) == 0) {
            each += strlen(closer) - 1;
            closer = NULL;
        } else if (closer) {
            each += *each == '\\';
        } else if (*each == '"' || *each == '\'') {
            closer = *each == '"' ? "\"" : "'";
        } else if (each[0] == '/' && (each[1] == '*' || each[1] == '/')) {
            closer = *++each == '*' ? "*/" : "\n";
        }
    }
    const size_t length = strlen("struct ");
    return closer || (at >= line + length && strncmp(at - length, "struct ", length) == 0);
}

bool line_has(const char *line, const char *name, Mention wanted)
{
    for (const char *at = line; line && (at = next_mention(line, at, name)); at++) {
        const bool is_target = at > line && at[-1] == '*';
        const char *next = skip_spaces(at + strlen(name));
        const bool fits[] = {
            [MENTION_ANY] = true,
            [MENTION_ASSIGNS] = next[0] == '=' && next[1] != '=' && !is_target,
            [MENTION_DEREFERENCES] = is_target || next[0] == '[' || strncmp(next, "->", 2) == 0,
        };
        if (fits[wanted] && !is_no_variable(line, at))
            return true;
    }
    return false;
}

static const char *last_member(const char *place)
{
    const char *member = place + strlen(place);
    while (member > place && is_name_character(member[-1]))
        member--;
    return member;
}

bool line_assigns_to(const char *line, const char *place)
{
    const char *member = last_member(place);
    const char *at = line && *member ? strstr(line, member) : NULL;
    const char *next = at ? skip_spaces(at + strlen(member)) : "";
    return next[0] == '=' && next[1] != '=' && !strstr(next, member) &&
           !strchr(skip_spaces(line), '*');
}

bool line_names_place(const char *line, const char *place)
{
    const char *member = last_member(place);
    if (member == place || !*member || !strchr(".>", member[-1]))
        return line_has(line, place, MENTION_ANY);
    for (const char *at = line; line && (at = strstr(at, member)); at++) {
        if (at > line && strchr(".>", at[-1]) && !is_name_character(at[strlen(member)]))
            return true;
    }
    return false;
}

/* An argument of anything else may be a macro's, which can assign to it. */
static bool is_function_or_keyword(const char *name, size_t length, Dwarf_Die *unit)
{
    static const char *const keywords[] = {"if",    "while",    "for",    "switch", "return",
                                           "break", "continue", "sizeof", "assert"};
    const Phrase text = phrase("%.*s", (int)length, name);
    bool is_known = library_arguments(text.text) != NULL;
    FOR_EACH_CHILD (die, unit)
        is_known |= dwarf_tag(&die) == DW_TAG_subprogram && dwarf_diename(&die) &&
                    strcmp(dwarf_diename(&die), text.text) == 0;
    for (size_t i = 0; i < COUNT_OF(keywords); i++)
        is_known |= strcmp(keywords[i], text.text) == 0;
    return is_known;
}

static const char *skip_spaces_back(const char *line, const char *at)
{
    while (at > line && isspace((unsigned char)at[-1]))
        at--;
    return at;
}

static bool is_argument_of_function(const char *line, const char *at, Dwarf_Die *unit)
{
    for (int depth = 0; depth >= 0; depth += (*at == ')') - (*at == '(')) {
        if (at-- == line)
            return false;
    }
    const char *end = skip_spaces_back(line, at);
    const char *name = end;
    while (name > line && is_name_character(name[-1]))
        name--;
    return is_function_or_keyword(name, (size_t)(end - name), unit);
}

static size_t name_length(const char *text)
{
    size_t length = 0;
    while (is_name_character(text[length]))
        length++;
    return length;
}

bool line_may_be_macro(const char *line, Dwarf_Die *unit)
{
    const char *first = skip_spaces(line);
    const size_t length = name_length(first);
    const char follower = *skip_spaces(first + length);
    return length && strchr("(;", follower) && !is_function_or_keyword(first, length, unit) &&
           !(!follower &&
             (strncmp(first, "else", length) == 0 || strncmp(first, "do", length) == 0));
}

bool line_may_assign(const char *line, const char *name, Dwarf_Die *unit)
{
    for (const char *at = line; (at = next_mention(line, at, name)); at++) {
        const char *start = skip_spaces_back(line, at);
        const char before = start == line ? ',' : start[-1];
        const char *next = skip_spaces(at + strlen(name));
        const bool is_cut_off = !*next || (next[0] == '/' && (next[1] == '*' || next[1] == '/'));
        if (is_cut_off || (next[0] == '=' && next[1] != '=' && before != '*') ||
            (before == '&' && *next != '[' && strncmp(next, "->", 2) != 0) ||
            (unit && strchr("(,", before) && strchr("),", *next) &&
             !is_argument_of_function(line, at, unit)))
            return true;
    }
    return false;
}

bool line_only_declares(const char *line, const char *name)
{
    const char *at = next_mention(line, line, name);
    const char *next = at ? skip_spaces(at + strlen(name)) : "";
    return (*next == ',' || *next == ';') && !next_mention(line, next, name);
}

static bool line_matches(const char *line, const char *expression)
{
    regex_t pattern;
    if (!line || regcomp(&pattern, expression, REG_EXTENDED | REG_NOSUB) != 0)
        return false;
    const bool matches = regexec(&pattern, line, 0, NULL, 0) == 0;
    regfree(&pattern);
    return matches;
}

bool line_assigns_zero_in_condition(const char *line)
{
    return line && line_has_zero(line) && line_begins_condition(line) &&
           line_matches(line, "^[^;\"/]*[]A-Za-z0-9_] *= *(NULL|0|nullptr) *[)&|]");
}

bool statement_returns(const SourcePlace *place)
{
    char *line = source_line(place);
    const char *word = line ? next_mention(line, line, "return") : NULL;
    const size_t before = word ? (size_t)(word - line) : 0;
    const bool returns = word && (place->column > before || !memchr(line, ')', before));
    free(line);
    return returns;
}

bool line_returns_zero(const char *line)
{
    return line_matches(line, "return[ (]+(0|NULL|false|nullptr)[ )]*;");
}

bool line_has_zero(const char *line)
{
    return line_has(line, "0", MENTION_ANY) || line_has(line, "NULL", MENTION_ANY) ||
           line_has(line, "nullptr", MENTION_ANY) || line_has(line, "false", MENTION_ANY);
}

bool line_begins_condition(const char *line)
{
    return line_matches(line, "^[ \t}]*(else )?(if|while) ?\\(");
}

/* Whether nothing follows the list that opens at `at` but the end of the statement or of the line.
 */
static bool ends_with_list(const char *at)
{
    int depth = 0;
    do
        depth += (*at == '(') - (*at == ')');
    while (*++at && depth);
    return depth || *skip_spaces(at) == ';';
}

bool line_only_calls(const SourcePlace *place, const char *function)
{
    char *line = source_line(place);
    char *before = source_line(&(SourcePlace){.path = place->path, .line = place->line - 1});
    const char *first = line ? skip_spaces(line) : "";
    const size_t length = name_length(first);
    const char *list = skip_spaces(first + length);
    const bool only_calls = length == strlen(function) && strncmp(first, function, length) == 0 &&
                            *list == '(' && ends_with_list(list) &&
                            line_matches(before, "(^|[;{}]|\\*/)[ \t]*$");
    free(line);
    free(before);
    return only_calls;
}

char *site_source_line(const Site *site)
{
    return site->row < arrlenu(site->backtrace.frames)
               ? source_line(&site->backtrace.frames[site->row].place)
               : NULL;
}

bool line_assigns_zero(const Site *site)
{
    static const char *const zeroes[] = {"0;", "NULL;", "false;", "nullptr;"};
    char *line = site_source_line(site);
    const char *sign = line ? strchr(line, '=') : NULL;
    bool assigns = false;
    if (sign && sign > line && !strchr("+-*/|&^<>!", sign[-1]) &&
        strchr(line, ';') == strrchr(line, ';')) {
        const char *value = sign + 1 + strspn(sign + 1, " \t");
        for (size_t i = 0; i < COUNT_OF(zeroes); i++)
            assigns |= strncmp(value, zeroes[i], strlen(zeroes[i])) == 0;
    }
    free(line);
    return assigns;
}
