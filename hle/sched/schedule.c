/* Reads and writes the text of a schedule. */
#include "hle/sched/schedule.h"

#include "core/base/containers.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

static bool take_word(const char **text, const char *word)
{
    if (strncasecmp(*text, word, strlen(word)) != 0)
        return false;
    *text += strlen(word);
    return true;
}

static bool take_positive(const char **text, int base, uint64_t *number)
{
    if (!isxdigit((unsigned char)**text))
        return false;
    char *end;
    errno = 0;
    *number = strtoull(*text, &end, base);
    *text = end;
    return *number && !errno;
}

static bool take_turn(const char **text, Turn *turn)
{
    uint64_t thread = 0;
    *turn = (Turn){.count = 1};
    if (take_word(text, "time")) {
        turn->kind = TURN_OF_CLOCK;
        return true;
    }
    if (take_word(text, "next")) {
        turn->kind = TURN_DEFAULT;
    } else {
        if (!take_positive(text, 10, &thread) || thread > UINT32_MAX)
            return false;
        turn->thread = (uint32_t)thread;
        if (!take_word(text, "@"))
            return true;
        if (!take_positive(text, 16, &turn->stop))
            return false;
    }
    return !take_word(text, ":") || take_positive(text, 10, &turn->count);
}

bool schedule_parse(const char *text, Turn **schedule)
{
    arrsetlen(*schedule, 0);
    do {
        Turn turn;
        text += strspn(text, " \t\r\n");
        if (!take_turn(&text, &turn))
            return false;
        arrput(*schedule, turn);
        text += strspn(text, " \t\r\n");
    } while (take_word(&text, ","));
    return !*text;
}

char *schedule_text(const Turn *schedule)
{
    char *text = NULL;
    size_t size = 0;
    FILE *stream = alloc_stream(&text, &size);
    for (size_t i = 0; i < arrlenu(schedule); i++) {
        const Turn *turn = &schedule[i];
        (void)fputs(i ? "," : "", stream);
        if (turn->kind == TURN_OF_THREAD)
            (void)fprintf(stream, "%" PRIu32, turn->thread);
        else
            (void)fputs(turn->kind == TURN_DEFAULT ? "next" : "time", stream);
        if (turn->stop)
            (void)fprintf(stream, "@%#" PRIx64, turn->stop);
        if (turn->count > 1)
            (void)fprintf(stream, ":%" PRIu64, turn->count);
    }
    if (!arrlenu(schedule))
        (void)fputs("next", stream);
    alloc_stream_end(stream);
    return text;
}

void schedule_append(Turn **schedule, Turn turn)
{
    if (turn.kind == TURN_DEFAULT && arrlenu(*schedule) && arrlast(*schedule).kind == TURN_DEFAULT)
        arrlast(*schedule).count += turn.count;
    else
        arrput(*schedule, turn);
}
