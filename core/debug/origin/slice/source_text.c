/* Matches names and assignments in a line of source. It knows too little of C to do more. */
#include "core/debug/origin/slice/source_text.h"

#include "core/base/containers.h"
#include "core/program/symbols/source.h"

#include <ctype.h>
#include <string.h>

static bool is_name_character(char character)
{
    return isalnum((unsigned char)character) || character == '_';
}

bool line_has(const char *line, const char *name, Mention wanted)
{
    for (const char *at = line; line && name[0] && (at = strstr(at, name)); at++) {
        const char *before = at == line ? " " : at - 1;
        const char *after = at + strlen(name);
        const char *next = after + strspn(after, " \t");
        const bool fits[] = {
            [MENTION_ANY] = true,
            [MENTION_ASSIGNS] = next[0] == '=' && next[1] != '=' && *before != '*',
            [MENTION_DEREFERENCES] =
                *before == '*' || next[0] == '[' || strncmp(next, "->", 2) == 0,
        };
        if (!is_name_character(*before) && !strchr(".>", *before) && !is_name_character(*after) &&
            fits[wanted])
            return true;
    }
    return false;
}

bool line_names_place(const char *line, const char *place)
{
    const char *member = place + strlen(place);
    while (member > place && is_name_character(member[-1]))
        member--;
    if (member == place || !*member || !strchr(".>", member[-1]))
        return line_has(line, place, MENTION_ANY);
    for (const char *at = line; line && (at = strstr(at, member)); at++) {
        if (at > line && strchr(".>", at[-1]) && !is_name_character(at[strlen(member)]))
            return true;
    }
    return false;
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
