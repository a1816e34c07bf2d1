/* Gathers the turns of a run, and words the ones that matter. */
#include "frontend/explore/story.h"

#include "core/base/containers.h"
#include "core/explain/report/json.h"
#include "core/program/symbols/source.h"

#include <inttypes.h>
#include <string.h>

enum {
    /* Of a long series of default turns, so many are told at its start and at its end. */
    DEFAULT_TURNS_AT_EACH_END = 3,
    MAX_TURNS_PRINTED = 40,
    ACCESSES_REMEMBERED = 256,
    ACCESSES_TOLD = 3,
    LONGEST_SOURCE_LINE = 100,
};

typedef struct ToldTurn {
    PlayedTurn played; /* whose `thread` is no longer valid */
    uint64_t instructions;
    uint64_t skipped_before; /* default turns that are not told */
    CallChain chain;
    Backtrace backtrace;
    SharedAccess *accesses; /* the latest; an stb_ds array */
} ToldTurn;

struct Story {
    Machine *machine;
    ToldTurn *turns;
    size_t defaults_in_a_row;
    SharedAccess recent[ACCESSES_REMEMBERED];
    uint64_t access_count; /* in this turn */
};

static void note_access(void *context, const SharedAccess *access)
{
    Story *story = context;
    story->recent[story->access_count++ % ACCESSES_REMEMBERED] = *access;
}

static void skip_turn(Story *story, size_t index)
{
    ToldTurn *told_turn = &story->turns[index];
    told_turn[1].skipped_before = told_turn->skipped_before + 1;
    free(told_turn->chain.frames);
    arrfree(told_turn->accesses);
    arrdel(story->turns, index);
}

static void note_turn(void *context, const PlayedTurn *played)
{
    Story *story = context;
    ToldTurn told_turn = {*played, .instructions = story->machine->instructions};
    if (played->thread)
        told_turn.chain = machine_call_chain(story->machine, played->thread);
    for (uint64_t i = story->access_count - min_u64(story->access_count, ACCESSES_REMEMBERED);
         i < story->access_count; i++)
        arrput(told_turn.accesses, story->recent[i % ACCESSES_REMEMBERED]);
    story->access_count = 0;
    arrput(story->turns, told_turn);
    story->defaults_in_a_row = played->was_default ? story->defaults_in_a_row + 1 : 0;
    if (story->defaults_in_a_row > 2 * DEFAULT_TURNS_AT_EACH_END)
        skip_turn(story, arrlenu(story->turns) - DEFAULT_TURNS_AT_EACH_END - 1);
}

Story *story_create(Run *run, Sharing *sharing)
{
    Story *story = NEW(Story);
    story->machine = run->machine;
    sharing->accessed = note_access;
    sharing->context = story;
    scheduler_observe_turns(run->scheduler, note_turn, story);
    return story;
}

static bool is_own_code(const BacktraceFrame *frame)
{
    return frame->place.line && !frame_is_in_toolchain(frame);
}

/* The innermost row whose source is at hand, or else that has a line, or else the innermost. */
static size_t own_frame(const Backtrace *backtrace)
{
    size_t best = SIZE_MAX;
    for (size_t i = 0; i < arrlenu(backtrace->frames); i++) {
        if (!is_own_code(&backtrace->frames[i]))
            continue;
        char *line = source_line(&backtrace->frames[i].place);
        const bool is_at_hand = line != NULL;
        free(line);
        if (is_at_hand)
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

static Phrase phrase_turn(const ToldTurn *told_turn)
{
    static const char *const verbs[] = {
        [TURN_STOPPED] = "is preempted",
        [TURN_WAITS] = "runs until it waits",
        [TURN_YIELDS] = "runs until it yields",
        [TURN_EXPIRED] = "uses up its time slice",
        [TURN_OUTRANKED] = "gives way to a thread that has woken",
        [TURN_RUN_ENDS] = "is running when the run ends",
    };
    const PlayedTurn *played = &told_turn->played;
    if (played->turn.kind == TURN_OF_CLOCK)
        return phrase("%.3g ms pass before any thread goes on", (double)played->passed_ns / 1e6);
    if (played->end == TURN_THREAD_ENDS)
        return phrase("thread %" PRIu32 " runs to its end", played->turn.thread);
    return phrase("thread %" PRIu32 " %s %s", played->turn.thread, verbs[played->end],
                  phrase_place(&told_turn->backtrace).text);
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
static Phrase *phrase_accesses(const Story *story, const ToldTurn *told_turn)
{
    Phrase *told = NULL;
    for (size_t i = arrlenu(told_turn->accesses); i-- > 0 && arrlenu(told) < ACCESSES_TOLD;) {
        const SharedAccess *access = &told_turn->accesses[i];
        BacktraceFrame frame;
        if (!locate_own(story->machine, access->pc, &frame))
            continue;
        Symbol symbol;
        const Phrase object = phrase_mapped(story->machine, access->address);
        const Phrase text =
            phrase("%s %s at %s", access->access == ACCESS_WRITE ? "writes" : "reads",
                   symbols_at(story->machine->symbols, access->address, &symbol)
                       ? object.text
                       : phrase("%s in %s", phrase_hex(access->address).text, object.text).text,
                   phrase_line(&frame).text);
        bool is_new = true;
        for (size_t j = 0; j < arrlenu(told); j++)
            is_new &= strcmp(told[j].text, text.text) != 0;
        if (is_new)
            arrins(told, 0, text);
    }
    return told;
}

static ToldTurn named(const Story *story, size_t index)
{
    ToldTurn told_turn = story->turns[index];
    told_turn.backtrace = backtrace_from_chain(story->machine->symbols, &told_turn.chain);
    return told_turn;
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

static void print_turn(const Story *story, const ToldTurn *told_turn, uint64_t number,
                       const TextOutput *out)
{
    const bool is_preempted = told_turn->played.turn.stop != 0;
    text_print(out, STYLE_FRAME, "  %3" PRIu64 ". ", number);
    text_print(out, is_preempted ? STYLE_STRONG : STYLE_PLAIN, "%s", phrase_turn(told_turn).text);
    text_end_line(out);
    if (is_preempted)
        print_source(&told_turn->backtrace, out);
    Phrase *accesses = phrase_accesses(story, told_turn);
    for (size_t i = 0; i < arrlenu(accesses); i++)
        text_print(out, STYLE_FAINT, "%s%s", i ? ", " : "       on the way it ", accesses[i].text);
    if (accesses)
        text_end_line(out);
    arrfree(accesses);
}

void story_print(const Story *story, const TextOutput *out)
{
    const size_t count = arrlenu(story->turns), half = MAX_TURNS_PRINTED / 2;
    uint64_t number = 0, printed = 0;
    for (size_t i = 0; i < count; i++) {
        number += story->turns[i].skipped_before + 1;
        if (i >= half && i + half < count)
            continue;
        if (number > printed + 1) {
            text_print(out, STYLE_FAINT, "       ... %s more %s",
                       grouped(number - printed - 1).text,
                       number == printed + 2 ? "turn" : "turns");
            text_end_line(out);
        }
        ToldTurn told_turn = named(story, i);
        print_turn(story, &told_turn, printed = number, out);
        backtrace_free(&told_turn.backtrace);
    }
}

json_t *story_to_json(const Story *story)
{
    json_t *steps = json_array();
    for (size_t i = 0; i < arrlenu(story->turns); i++) {
        ToldTurn told_turn = named(story, i);
        Phrase *accesses = phrase_accesses(story, &told_turn);
        json_t *texts = json_array();
        for (size_t j = 0; j < arrlenu(accesses); j++)
            json_array_append_new(texts, json_printable(accesses[j].text));
        json_t *step = json_pack(
            "{s:o, s:I, s:I, s:b, s:I, s:o}", "text", json_printable(phrase_turn(&told_turn).text),
            "thread", (json_int_t)told_turn.played.turn.thread, "instructions",
            (json_int_t)told_turn.instructions, "preempted", told_turn.played.turn.stop != 0,
            "turns_left_out_before", (json_int_t)told_turn.skipped_before, "accesses", texts);
        json_put_backtrace(step, "backtrace", &told_turn.backtrace);
        json_array_append_new(steps, step);
        arrfree(accesses);
        backtrace_free(&told_turn.backtrace);
    }
    return steps;
}
