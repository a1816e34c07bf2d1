/* Joins steps that only hand a value on, and drops steps where there are still too many. */
#include "core/debug/origin/causes/summary.h"

#include "core/base/containers.h"

#include <string.h>

enum {
    /* A longer explanation loses steps from its middle. */
    FIRST_STEPS = 5,
    LAST_STEPS = 9,
    SHORTEST_CHAIN = 3,
    PLACES_AT_EACH_END = 2, /* of a chain that is too long to list */
};

static char *chain_text(const WeightedStep *steps, size_t count)
{
    const char **places = NULL;
    for (size_t i = 0; i < count; i++) {
        bool is_new = true;
        for (size_t j = 0; j < arrlenu(places); j++)
            is_new &= strcmp(places[j], steps[i].place.text) != 0;
        if (is_new)
            arrput(places, steps[i].place.text);
    }
    const size_t between = arrlenu(places) - min_u64(arrlenu(places), 2 * PLACES_AT_EACH_END);
    const Phrase others = phrase("%zu other places", between);
    if (between > 1) {
        arrdeln(places, PLACES_AT_EACH_END, between - 1);
        places[PLACES_AT_EACH_END] = others.text;
    }
    char *text = alloc_string("it had come through");
    for (size_t i = 0; i < arrlenu(places); i++) {
        const char *separator = !i ? "" : i + 1 < arrlenu(places) ? "," : " and";
        char *longer = alloc_printf("%s%s %s", text, separator, places[i]);
        free(text);
        text = longer;
    }
    arrfree(places);
    return text;
}

/* Such as "it was passed to memset", between the store and the constant of that same line. */
static void drop_steps_within_line(Explanation *explanation, size_t first)
{
    for (size_t i = first; i + 1 < arrlenu(explanation->steps); i++) {
        const WeightedStep *step = &explanation->steps[i];
        if (step->weight == WEIGHT_PLUMBING && strcmp(step->place.text, step[-1].place.text) == 0 &&
            strcmp(step->place.text, step[1].place.text) == 0)
            arrdel(explanation->steps, i);
    }
}

static void join_chains(Explanation *explanation, size_t first)
{
    drop_steps_within_line(explanation, first);
    for (size_t i = first; i < arrlenu(explanation->steps); i++) {
        WeightedStep *step = &explanation->steps[i];
        size_t count = 0;
        size_t calls = 0;
        for (; i + count < arrlenu(explanation->steps) && step[count].weight != WEIGHT_FULL &&
               step[count].weight != WEIGHT_CHAIN;
             count++)
            calls += step[count].weight == WEIGHT_PLUMBING;
        /* The variable that first took the value keeps its name. */
        while (count && step[count - 1].weight != WEIGHT_PLUMBING)
            count--;
        if (count < SHORTEST_CHAIN || calls < 2)
            continue;
        step->origin.text = chain_text(step, count);
        step->weight = WEIGHT_CHAIN;
        arrdeln(explanation->steps, i + 1, count - 1);
    }
}

/* Drops the lightest of the steps from `first` on, until at most so many are left in all. */
static void drop_light_steps(Explanation *explanation, size_t first, size_t most)
{
    for (Weight weight = WEIGHT_REPEAT; weight <= WEIGHT_CHAIN; weight++) {
        for (size_t i = first;
             i < arrlenu(explanation->steps) && arrlenu(explanation->steps) > most;) {
            if (explanation->steps[i].weight == weight)
                arrdel(explanation->steps, i);
            else
                i++;
        }
    }
}

bool announces_steps(const OriginStep *step)
{
    return strchr(step->text, '\0')[-1] == ':';
}

/* What a step announces may have been cut, or left out as a repeat. */
static void drop_bare_announcement(Explanation *explanation, size_t first)
{
    while (arrlenu(explanation->steps) > first &&
           announces_steps(&arrlast(explanation->steps).origin))
        (void)arrpop(explanation->steps);
}

void explanation_shorten(Explanation *explanation, size_t first, size_t most)
{
    join_chains(explanation, max_u64(first, 1));
    size_t end = first + most;
    size_t telling = 0;
    for (size_t i = first; i < arrlenu(explanation->steps); i++)
        telling += explanation->steps[i].weight > WEIGHT_CHAIN;
    /* A trail that is to lose its end anyway is easier to read with no gaps before that. */
    if (telling <= most || explanation->has_failure)
        return drop_light_steps(explanation, first, end);
    end += strncmp(explanation->steps[end].origin.text, "which ", strlen("which ")) == 0;
    arrsetlen(explanation->steps, end);
    drop_bare_announcement(explanation, first);
}

OriginStep *explanation_finish(Explanation *explanation)
{
    /* The first step ties the value to the crash, so it stays as it is. */
    join_chains(explanation, 1);
    drop_light_steps(explanation, 1, FIRST_STEPS + LAST_STEPS + 1);
    drop_bare_announcement(explanation, 0);
    OriginStep *steps = NULL;
    const size_t count = arrlenu(explanation->steps);
    for (size_t i = 0; i < count; i++)
        arrput(steps, explanation->steps[i].origin);
    if (count > FIRST_STEPS + LAST_STEPS + 1) {
        const size_t omitted = count - FIRST_STEPS - LAST_STEPS;
        arrdeln(steps, FIRST_STEPS + 1, omitted - 1);
        steps[FIRST_STEPS].text = alloc_printf("%zu steps are left out here", omitted);
    }
    for (size_t i = 0; i < arrlenu(explanation->appendix); i++)
        arrput(steps, explanation->appendix[i]);
    return steps;
}

size_t steps_to_partial_store(const Slice *slice)
{
    for (size_t i = 0; i < arrlenu(slice->steps) && slice->steps[i].kind != STEP_INDEX; i++) {
        const SliceStep *step = &slice->steps[i];
        if (step->kind == STEP_STORE && step->is_partial && !step->is_slot &&
            site_is_in_program(&step->site))
            return i + 1;
    }
    return 0;
}
