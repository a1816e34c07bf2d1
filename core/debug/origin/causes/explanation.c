/* Keeps the list of steps, without repeats. */
#include "core/debug/origin/causes/explanation.h"

#include "core/base/containers.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

/* Code without a name goes by its address, which need not be given twice. */
static void drop_repeated_place(char *text, const Site *site)
{
    const Phrase place = phrase(" at %s", site_line(site).text);
    char *first = strstr(text, phrase("the code%s", place.text).text);
    char *second = first ? strstr(first + strlen("the code "), place.text) : NULL;
    if (!second)
        return;
    const char *rest = second + strlen(place.text);
    memmove(second - (second[-1] == ',' && !*rest), rest, strlen(rest) + 1);
}

void explanation_take(Explanation *explanation, const Site *site, char *text, size_t first)
{
    drop_repeated_place(text, site);
    for (size_t i = first; i < arrlenu(explanation->steps); i++) {
        if (strcmp(explanation->steps[i].origin.text, text) == 0) {
            free(text);
            return;
        }
    }
    arrput(explanation->steps, ((WeightedStep){{text, site->thread, site->moment, site->backtrace},
                                               WEIGHT_FULL,
                                               .place = site_place(site)}));
}

void explanation_add(Explanation *explanation, const Site *site, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    explanation_take(explanation, site, alloc_vprintf(format, arguments), 0);
    va_end(arguments);
}

bool explanation_mentions(const Explanation *explanation, const char *text)
{
    text += strncmp(text, "about ", strlen("about ")) == 0 ? strlen("about ") : 0;
    for (size_t i = 0; i < arrlenu(explanation->steps); i++) {
        const char *found = strstr(explanation->steps[i].origin.text, text);
        if (found && !isdigit((unsigned char)found[strlen(text)]))
            return true;
    }
    return false;
}

Explanation explanation_fork(const Explanation *explanation)
{
    Explanation copy = *explanation;
    copy.steps = NULL;
    for (size_t i = 0; i < arrlenu(explanation->steps); i++)
        arrput(copy.steps, explanation->steps[i]);
    return copy;
}

Phrase phrase_earlier(const Site *site, const Site *later)
{
    const uint64_t count = later->moment - min_u64(site->moment, later->moment);
    const Phrase thread = site->thread && site->thread != later->thread
                              ? phrase(" in thread %" PRIu32, site->thread)
                              : (Phrase){""};
    return count ? phrase(", %" PRIu64 " instruction%s earlier%s", count, count == 1 ? "" : "s",
                          thread.text)
                 : thread;
}

void describe_search_limit(Explanation *explanation, const Site *site, SearchLimit limit)
{
    static const char *const reasons[] = {
        [SEARCH_LIMIT_NONE] =
            "the trail ends here: the value came through something that is not followed",
        [SEARCH_LIMIT_START] = "the trail leaves the part of the run that was kept",
        [SEARCH_LIMIT_BUDGET] = "the trail is too long to follow further",
        [SEARCH_LIMIT_TIME] = "the time for following the trail ran out",
        [SEARCH_LIMIT_DIVERGED] = "the trail ends here: a file or shared memory has changed since",
    };
    explanation_add(explanation, site, "%s", reasons[limit]);
}
