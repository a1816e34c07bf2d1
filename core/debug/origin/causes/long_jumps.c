/* Recognises a `longjmp` that had nowhere to go: its buffer is bad, or its frame is gone. */
#include "core/debug/origin/causes/causes.h"

#include "core/base/containers.h"
#include "core/debug/origin/causes/misuse.h"

#include <string.h>

enum {
    LONGEST_RUN_AFTER = 1 << 16, /* from the jump to the crash */
    LONGEST_JUMP = 256,
    /* At the start of a buffer, which every C library fills with the integer registers. */
    ARM_SAVED_WORDS = 10,
    A64_SAVED_WORDS = 12,
};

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
        uint64_t entered;
        if (find_last_run(past, function.address, finding->thread,
                          end - min_u64(end, LONGEST_RUN_AFTER), end, &entered))
            *moment = max_u64(*moment, entered);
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

/* The target may be scrambled with a secret, so the buffer says more than the target's slice. */
static bool describe_damaged_buffer(Explanation *explanation, const Site *jump, const Site *writer,
                                    Location saved)
{
    Past *past = explanation->past;
    const Executed *store = past_executed(past, writer->moment);
    if (!store)
        return false;
    saved.place = max_u64(saved.place, align_down(store->stored.start, past_word_size(past)));
    saved.size = past_word_size(past);
    explanation_add(explanation, jump, "longjmp was called in %s",
                    site_place_and_callers(jump, 1).text);
    const Slice slice = slice_from_location(past, saved, FOLLOW_ONE_STORE);
    if (arrlenu(slice.steps) == 2 && describe_if_bad_store(explanation, &slice.steps[1],
                                                           &slice.steps[0], "the buffer of setjmp"))
        return true;
    explanation_add(
        explanation, writer, "its buffer had last been written not by setjmp, but by %s at %s%s",
        site_actor(writer).text, site_line(writer).text, phrase_earlier(writer, jump).text);
    return true;
}

/* A buffer may be saved and copied back, and then the jump arrives. */
static bool is_crash_of_jump(Past *past, const Finding *finding, uint64_t entered)
{
    return finding->address == finding->pc && finding->instructions - entered < LONGEST_JUMP &&
           !site_is_in_program((Site[]){site_at(past, finding->instructions - 1, 0)});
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
    const unsigned words =
        past->machine->target.arch == ARCH_ARM ? ARM_SAVED_WORDS : A64_SAVED_WORDS;
    const Location saved = {true, buffer, words * past_word_size(past), jump.thread, moment};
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
    if (set.thread && !is_in_setjmp(&set) && is_crash_of_jump(past, finding, moment))
        return describe_damaged_buffer(explanation, &jump, (Site[]){site_at(past, set.moment, 0)},
                                       saved);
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
