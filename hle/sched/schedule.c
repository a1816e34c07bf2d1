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

static bool take_interval(const char **text, ScheduleInterval *interval)
{
    uint64_t thread = 0;
    *interval = (ScheduleInterval){.count = 1};
    if (take_word(text, "time")) {
        interval->kind = INTERVAL_OF_CLOCK;
        return true;
    }
    if (take_word(text, "next")) {
        interval->kind = INTERVAL_DEFAULT;
    } else {
        if (!take_positive(text, 10, &thread) || thread > UINT32_MAX)
            return false;
        interval->thread = (uint32_t)thread;
        if (!take_word(text, "@"))
            return true;
        if (!take_positive(text, 16, &interval->stop))
            return false;
    }
    return !take_word(text, ":") || take_positive(text, 10, &interval->count);
}

bool schedule_parse(const char *text, ScheduleInterval **schedule)
{
    arrsetlen(*schedule, 0);
    do {
        ScheduleInterval interval;
        text += strspn(text, " \t\r\n");
        if (!take_interval(&text, &interval))
            return false;
        arrput(*schedule, interval);
        text += strspn(text, " \t\r\n");
    } while (take_word(&text, ","));
    return !*text;
}

char *schedule_text(const ScheduleInterval *schedule)
{
    char *text = NULL;
    size_t size = 0;
    FILE *stream = alloc_stream(&text, &size);
    for (size_t i = 0; i < arrlenu(schedule); i++) {
        const ScheduleInterval *interval = &schedule[i];
        (void)fputs(i ? "," : "", stream);
        if (interval->kind == INTERVAL_OF_THREAD)
            (void)fprintf(stream, "%" PRIu32, interval->thread);
        else
            (void)fputs(interval->kind == INTERVAL_DEFAULT ? "next" : "time", stream);
        if (interval->stop)
            (void)fprintf(stream, "@%#" PRIx64, interval->stop);
        if (interval->count > 1)
            (void)fprintf(stream, ":%" PRIu64, interval->count);
    }
    if (!arrlenu(schedule))
        (void)fputs("next", stream);
    alloc_stream_end(stream);
    return text;
}

void schedule_append(ScheduleInterval **schedule, ScheduleInterval interval)
{
    if (interval.kind == INTERVAL_DEFAULT && arrlenu(*schedule) &&
        arrlast(*schedule).kind == INTERVAL_DEFAULT)
        arrlast(*schedule).count += interval.count;
    else
        arrput(*schedule, interval);
}
