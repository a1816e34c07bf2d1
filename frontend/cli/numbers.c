/* Parses sizes, counts and durations. */
#include "frontend/cli/numbers.h"

#include "core/base/clock.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <strings.h>

#define KIB (UINT64_C(1) << 10)
#define MIB (UINT64_C(1) << 20)
#define GIB (UINT64_C(1) << 30)

typedef struct Unit {
    const char *suffix;
    uint64_t factor;
} Unit;

static const Unit no_units[] = {{"", 1}, {0}};

static const Unit size_units[] = {
    {"", 1},     {"B", 1},     {"K", KIB}, {"KB", KIB}, {"KiB", KIB}, {"M", MIB},
    {"MB", MIB}, {"MiB", MIB}, {"G", GIB}, {"GB", GIB}, {"GiB", GIB}, {0},
};

static const Unit time_units[] = {
    {"", SECOND_NS},       {"s", SECOND_NS},        {"ms", SECOND_NS / 1000},
    {"m", 60 * SECOND_NS}, {"h", 3600 * SECOND_NS}, {0},
};

/* 0 for an unknown unit. */
static uint64_t factor_of(const Unit *units, const char *suffix)
{
    while (*suffix == ' ')
        suffix++;
    while (units->suffix && strcasecmp(units->suffix, suffix) != 0)
        units++;
    return units->factor;
}

static bool parse_whole(const char *text, const Unit *units, uint64_t *value)
{
    if (!isdigit((unsigned char)text[0]))
        return false;
    char *end = NULL;
    errno = 0;
    uint64_t number = strtoull(text, &end, strncasecmp(text, "0x", 2) == 0 ? 16 : 10);
    uint64_t factor = factor_of(units, end);
    return errno == 0 && factor && !__builtin_mul_overflow(number, factor, value);
}

bool parse_size(const char *text, uint64_t *bytes)
{
    return parse_whole(text, size_units, bytes);
}

bool parse_count(const char *text, uint64_t *count)
{
    return parse_whole(text, no_units, count);
}

bool parse_seconds(const char *text, uint64_t *nanoseconds)
{
    if (!isdigit((unsigned char)text[0]) && text[0] != '.')
        return false;
    char *end = NULL;
    double number = strtod(text, &end);
    double scaled = number * (double)factor_of(time_units, end);
    if (!(scaled >= 1 && scaled < (double)INT64_MAX))
        return false;
    *nanoseconds = (uint64_t)scaled;
    return true;
}
