/* Gathers the intervals of a run, and words the ones that matter. */
#include "frontend/explore/interleaving.h"

#include "core/base/containers.h"
#include "core/explain/report/json.h"
#include "core/program/symbols/source.h"

#include <inttypes.h>
#include <string.h>

enum {
    /* Of a long series of default intervals, so many are printed at its start and at its end. */
    DEFAULT_INTERVALS_AT_EACH_END = 3,
    MAX_INTERVALS_PRINTED = 40,
    ACCESSES_REMEMBERED = 256,
    ACCESSES_PRINTED = 3,
    LONGEST_SOURCE_LINE = 100,
};

typedef struct TracedInterval {
    ExecutedInterval executed; /* whose `thread` is no longer valid */
    uint64_t instructions;
    uint64_t skipped_before; /* default intervals that are not printed */
    CallChain chain;
    Backtrace backtrace;
    SharedAccess *accesses; /* the latest; an stb_ds array */
} TracedInterval;

struct Interleaving {
    Machine *machine;
    TracedInterval *intervals;
    size_t defaults_in_a_row;
    SharedAccess recent[ACCESSES_REMEMBERED];
    uint64_t access_count; /* in this interval */
};

static void note_access(void *context, const SharedAccess *access)
{
    Interleaving *interleaving = context;
    interleaving->recent[interleaving->access_count++ % ACCESSES_REMEMBERED] = *access;
}

static void skip_interval(Interleaving *interleaving, size_t index)
{
    TracedInterval *traced = &interleaving->intervals[index];
    traced[1].skipped_before = traced->skipped_before + 1;
    free(traced->chain.frames);
    arrfree(traced->accesses);
    arrdel(interleaving->intervals, index);
}

static void note_interval(void *context, const ExecutedInterval *executed)
{
    Interleaving *interleaving = context;
    TracedInterval traced = {*executed, .instructions = interleaving->machine->instructions};
    if (executed->thread)
        traced.chain = machine_call_chain(interleaving->machine, executed->thread);
    for (uint64_t i =
             interleaving->access_count - min_u64(interleaving->access_count, ACCESSES_REMEMBERED);
         i < interleaving->access_count; i++)
        arrput(traced.accesses, interleaving->recent[i % ACCESSES_REMEMBERED]);
    interleaving->access_count = 0;
    arrput(interleaving->intervals, traced);
    interleaving->defaults_in_a_row =
        executed->was_default ? interleaving->defaults_in_a_row + 1 : 0;
    if (interleaving->defaults_in_a_row > 2 * DEFAULT_INTERVALS_AT_EACH_END)
        skip_interval(interleaving,
                      arrlenu(interleaving->intervals) - DEFAULT_INTERVALS_AT_EACH_END - 1);
}

Interleaving *interleaving_create(Run *run, Sharing *sharing)
{
    Interleaving *interleaving = NEW(Interleaving);
    interleaving->machine = run->machine;
    sharing->accessed = note_access;
    sharing->context = interleaving;
    scheduler_observe_intervals(run->scheduler, note_interval, interleaving);
    return interleaving;
}

static bool is_own_code(const BacktraceFrame *frame)
{
    return frame->place.line && !frame_is_in_toolchain(frame);
}

/*
 * The innermost row whose source file can be read, or else that has a line, or else the innermost.
 */
static size_t own_frame(const Backtrace *backtrace)
{
    size_t best = SIZE_MAX;
    for (size_t i = 0; i < arrlenu(backtrace->frames); i++) {
        if (!is_own_code(&backtrace->frames[i]))
            continue;
        char *line = source_line(&backtrace->frames[i].place);
        const bool has_source = line != NULL;
        free(line);
        if (has_source)
            return i;
        best = min_u64(best, i);
    }
    return best == SIZE_MAX ? 0 : best;
}

/* "in pthread_cond_wait, called by main (queue.c:41)". */
static Phrase phrase_place(const Backtrace *backtrace)
{
    const BacktraceFrame *frames = backtrace->frames;
    const size_t own = own_frame(backtrace);
    if (!arrlenu(frames))
        return phrase("at an unknown place");
    if (own)
        return phrase("in %s, called by %s", phrase_function(&frames[own - 1]).text,
                      phrase_frame(&frames[own]).text);
    if (frames[0].place.line || arrlenu(frames) == 1)
        return phrase("in %s", phrase_frame(&frames[0]).text);
    return phrase("in %s, called by %s", phrase_frame(&frames[0]).text,
                  phrase_frame(&frames[1]).text);
}

static Phrase phrase_interval(const TracedInterval *traced)
{
    static const char *const verbs[] = {
        [INTERVAL_STOPPED] = "is preempted",
        [INTERVAL_WAITS] = "runs until it waits",
        [INTERVAL_YIELDS] = "runs until it yields",
        [INTERVAL_EXPIRED] = "uses up its time slice",
        [INTERVAL_OUTRANKED] = "gives way to a thread that has woken",
        [INTERVAL_RUN_ENDS] = "is running when the run ends",
    };
    const ExecutedInterval *executed = &traced->executed;
    if (executed->interval.kind == INTERVAL_OF_CLOCK)
        return phrase("%.3g ms pass before any thread goes on", (double)executed->passed_ns / 1e6);
    if (executed->end == INTERVAL_THREAD_ENDS)
        return phrase("thread %" PRIu32 " runs to its end", executed->interval.thread);
    return phrase("thread %" PRIu32 " %s %s", executed->interval.thread, verbs[executed->end],
                  phrase_place(&traced->backtrace).text);
}

/* The outermost inlined call is the one in the program's own source, if any is. */
static bool locate_own(Machine *machine, GuestAddr pc, BacktraceFrame *frame)
{
    SourcePlace places[8];
    const size_t count = symbols_locate(machine->symbols, pc, places, COUNT_OF(places));
    for (size_t i = 0; i < count; i++) {
        *frame = (BacktraceFrame){.pc = pc, .place = places[i]};
        if (is_own_code(frame))
            return true;
    }
    return false;
}

/* The last few shared accesses in the program's own code, as text; an stb_ds array. */
static Phrase *phrase_accesses(const Interleaving *interleaving, const TracedInterval *traced)
{
    Phrase *phrases = NULL;
    for (size_t i = arrlenu(traced->accesses); i-- > 0 && arrlenu(phrases) < ACCESSES_PRINTED;) {
        const SharedAccess *access = &traced->accesses[i];
        BacktraceFrame frame;
        if (!locate_own(interleaving->machine, access->pc, &frame))
            continue;
        Symbol symbol;
        const Phrase object = phrase_mapped(interleaving->machine, access->address);
        const Phrase text =
            phrase("%s %s at %s", access->access == ACCESS_WRITE ? "writes" : "reads",
                   symbols_at(interleaving->machine->symbols, access->address, &symbol)
                       ? object.text
                       : phrase("%s in %s", phrase_hex(access->address).text, object.text).text,
                   phrase_line(&frame).text);
        bool is_new = true;
        for (size_t j = 0; j < arrlenu(phrases); j++)
            is_new &= strcmp(phrases[j].text, text.text) != 0;
        if (is_new)
            arrins(phrases, 0, text);
    }
    return phrases;
}

static TracedInterval named(const Interleaving *interleaving, size_t index)
{
    TracedInterval traced = interleaving->intervals[index];
    traced.backtrace = backtrace_from_chain(interleaving->machine->symbols, &traced.chain);
    return traced;
}

static void print_source(const Backtrace *backtrace, const TextOutput *out)
{
    const SourcePlace *place =
        arrlenu(backtrace->frames) ? &backtrace->frames[own_frame(backtrace)].place : NULL;
    char *line = place ? source_line(place) : NULL;
    if (!line)
        return;
    text_print(out, STYLE_FRAME, "      %5u | ", place->line);
    text_print(out, STYLE_PLAIN, "%.*s", LONGEST_SOURCE_LINE, line + strspn(line, " \t"));
    text_end_line(out);
    free(line);
}

static void print_interval(const Interleaving *interleaving, const TracedInterval *traced,
                           uint64_t number, const TextOutput *out)
{
    const bool is_preempted = traced->executed.interval.stop != 0;
    text_print(out, STYLE_FRAME, "  %3" PRIu64 ". ", number);
    text_print(out, is_preempted ? STYLE_STRONG : STYLE_PLAIN, "%s", phrase_interval(traced).text);
    text_end_line(out);
    if (is_preempted)
        print_source(&traced->backtrace, out);
    Phrase *accesses = phrase_accesses(interleaving, traced);
    for (size_t i = 0; i < arrlenu(accesses); i++)
        text_print(out, STYLE_FAINT, "%s%s", i ? ", " : "       on the way it ", accesses[i].text);
    if (accesses)
        text_end_line(out);
    arrfree(accesses);
}

void interleaving_print(const Interleaving *interleaving, const TextOutput *out)
{
    const size_t count = arrlenu(interleaving->intervals), half = MAX_INTERVALS_PRINTED / 2;
    uint64_t number = 0, printed = 0;
    for (size_t i = 0; i < count; i++) {
        number += interleaving->intervals[i].skipped_before + 1;
        if (i >= half && i + half < count)
            continue;
        if (number > printed + 1) {
            text_print(out, STYLE_FAINT, "       ... %s more %s",
                       grouped(number - printed - 1).text,
                       number == printed + 2 ? "interval" : "intervals");
            text_end_line(out);
        }
        TracedInterval traced = named(interleaving, i);
        print_interval(interleaving, &traced, printed = number, out);
        backtrace_free(&traced.backtrace);
    }
}

json_t *interleaving_to_json(const Interleaving *interleaving)
{
    json_t *steps = json_array();
    for (size_t i = 0; i < arrlenu(interleaving->intervals); i++) {
        TracedInterval traced = named(interleaving, i);
        Phrase *accesses = phrase_accesses(interleaving, &traced);
        json_t *texts = json_array();
        for (size_t j = 0; j < arrlenu(accesses); j++)
            json_array_append_new(texts, json_printable(accesses[j].text));
        json_t *step = json_pack(
            "{s:o, s:I, s:I, s:b, s:I, s:o}", "text", json_printable(phrase_interval(&traced).text),
            "thread", (json_int_t)traced.executed.interval.thread, "instructions",
            (json_int_t)traced.instructions, "preempted", traced.executed.interval.stop != 0,
            "intervals_left_out_before", (json_int_t)traced.skipped_before, "accesses", texts);
        json_put_backtrace(step, "backtrace", &traced.backtrace);
        json_array_append_new(steps, step);
        arrfree(accesses);
        backtrace_free(&traced.backtrace);
    }
    return steps;
}
