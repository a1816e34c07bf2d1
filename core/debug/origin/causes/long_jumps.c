/* Recognises a `longjmp` that had nowhere to go: its buffer was never set, or its frame is gone. */
#include "core/debug/origin/causes/causes.h"

#include "core/base/containers.h"

#include <string.h>

enum {
    LONGEST_RUN_AFTER = 1 << 16, /* from the jump to the crash */
};

static bool is_in_thread(Query *query, GuestThread *thread)
{
    return thread->id == *(const uint32_t *)query->context;
}

/* The entry of the last one, if it was shortly before the crash. */
static bool find_long_jump(Past *past, const Finding *finding, uint64_t *moment)
{
    static const char *const names[] = {"longjmp", "_longjmp", "siglongjmp", "__longjmp_chk"};
    const uint64_t end = finding->instructions;
    GuestAddr *tried = NULL;
    *moment = 0;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        Symbol function;
        if (!symbols_find(past->machine->symbols, names[i], &function) ||
            is_among(tried, function.address))
            continue;
        arrput(tried, function.address);
        Query query = {(void *)&finding->thread, .pc = function.address, .visit = is_in_thread};
        if (past_search(past, end - min_u64(end, LONGEST_RUN_AFTER), end, &query))
            *moment = max_u64(*moment, query.moment);
    }
    arrfree(tried);
    return *moment;
}

static bool is_in_setjmp(const Site *site)
{
    Symbol function;
    return site->thread && symbols_at(site->symbols, site->chain.frames[0].pc, &function) &&
           strstr(function.name, "setjmp");
}

bool describe_bad_long_jump(Explanation *explanation, const Finding *finding)
{
    Past *past = explanation->past;
    uint64_t moment;
    if (!find_long_jump(past, finding, &moment) || !past_go(past, moment))
        return false;
    const GuestAddr buffer = past_thread(past)->regs.r[0];
    const Site jump = site_here(past, 1);
    const Object variable = variable_at(past, buffer, moment);
    const Phrase name = variable.kind == OBJECT_GLOBAL || variable.kind == OBJECT_LOCAL
                            ? phrase("`%s`", variable.name.text)
                            : phrase("its buffer");
    /* Some C libraries begin the buffer with a word that they seldom write. */
    const Location saved = {true, buffer, 4 * past_word_size(past), jump.thread, moment};
    const Writer writer = find_memory_writer(past, saved, NULL);
    if (writer.kind == WRITER_NONE && past->limit == SEARCH_LIMIT_NONE) {
        explanation_add(explanation, &jump, "longjmp was called in %s, but no setjmp had filled %s",
                        site_place_and_callers(&jump, 1).text, name.text);
        describe_creation(explanation, &variable, &jump, "it was");
        explanation->headline =
            phrase("%s called longjmp before any setjmp", site_function(&jump).text);
        explanation->has_misuse = true;
        return true;
    }
    const Site set =
        writer.kind == WRITER_INSTRUCTION ? site_at(past, writer.moment, 1) : (Site){0};
    uint64_t call;
    uint64_t returned;
    if (!is_in_setjmp(&set) || !find_call(past, set.moment, 1, 0, &call) ||
        !find_return(past, call, &returned) || returned <= set.moment || returned > moment)
        return false;
    const Site caller = site_at(past, call, 0);
    explanation_add(
        explanation, &jump, "longjmp was called in %s%s", site_place_and_callers(&jump, 1).text,
        phrase_earlier(&jump, &(Site){finding->instructions, .thread = jump.thread}).text);
    explanation_add(explanation, &set, "setjmp had filled %s in %s%s", name.text,
                    site_place(&set).text, phrase_earlier(&set, &jump).text);
    explanation_add(explanation, &caller, "%s had since returned to %s", site_function(&set).text,
                    site_place(&caller).text);
    explanation->headline = phrase("%s called longjmp into %s, which had already returned",
                                   site_function(&jump).text, site_function(&set).text);
    explanation->has_misuse = true;
    return true;
}
