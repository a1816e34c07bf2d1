/* SP growing past the limit of its stack. */
#include "core/explain/diagnose/explain.h"

#include "core/base/containers.h"
#include "core/explain/diagnose/stack_settings.h"
#include "core/program/code/effect.h"

#include <fnmatch.h>
#include <inttypes.h>

enum {
    LONG_RECURSION = 1000,
    LONGEST_PROLOGUE = 16,
    NOTABLE_REST = 64,
    RUNAWAY_RECURSION = 100,
};

/* The signal stack that the kernel's own frame did not fit on, if the fault is that; or NULL. */
static const StackSpec *overflowed_signal_stack(Machine *machine, const GuestThread *thread,
                                                const Fault *fault)
{
    const Stack *current = machine_thread_stack(machine, thread);
    if (current && stack_spec(current)->kind == STACK_SIGNAL)
        return NULL;
    for (size_t i = stacks_count(machine->stacks); i-- > 0;) {
        const StackSpec *spec = stack_spec(stacks_at(machine->stacks, i));
        if (spec->kind == STACK_SIGNAL && spec->thread == thread->id)
            return spec->top - fault->address <= LARGEST_SIGNAL_FRAME &&
                           spec->top - fault->address > spec->size
                       ? spec
                       : NULL;
    }
    return NULL;
}

void size_overflowing_chain(Machine *machine, const GuestThread *thread, const Fault *fault,
                            CallChain *chain)
{
    const StackSpec *spec = stack_spec(machine_thread_stack(machine, thread));
    bool elsewhere = overflowed_signal_stack(machine, thread, fault) != NULL;
    chain->frames[0].bytes += chain->frames[0].sp - min_u64(chain->frames[0].sp, fault->address);
    for (CallFrame *frame = chain->frames; frame < chain->frames + chain->count; frame++) {
        elsewhere |= frame->interrupted && spec->top - frame->sp > spec->size;
        if (elsewhere)
            frame->bytes = 0;
    }
}

bool follows_overflow(Machine *machine, const GuestThread *thread, const Finding *finding)
{
    const Finding *overflow = findings_first_of(machine->findings, FINDING_STACK_OVERFLOW);
    if (!overflow || overflow->thread != thread->id || finding->kind == FINDING_STACK_OVERFLOW)
        return false;
    const StackSpec *spec = stack_spec(machine_thread_stack(machine, thread));
    GuestAddr limit = spec->top - spec->size;
    /* A return address that was saved past the limit comes back as 0. */
    if (finding->kind == FINDING_RETURN_CORRUPTED)
        return finding->address == 0;
    return spec->size && finding->has_address && finding->address < limit &&
           finding->address + GUEST_PAGE_SIZE > thread->regs.sp;
}

/* The call that overflowed is one more of the recursion below it, if its frame is all but made. */
static void join_recursion(Finding *finding)
{
    Backtrace *backtrace = &finding->backtrace;
    if (arrlenu(backtrace->frames) < 2)
        return;
    BacktraceFrame *last = &backtrace->frames[0];
    const BacktraceFrame *rest = &backtrace->frames[1];
    if (last->place.inlined || rest->cycle || !last->place.function ||
        last->frame_bytes < rest->frame_bytes - rest->frame_bytes / 16 ||
        !frame_is_in_function(rest, last->place.function))
        return;
    finding_note(finding, "%s calls itself at %s", phrase_function(rest).text,
                 phrase_line(rest).text);
    last->repeat += rest->repeat;
    last->frame_bytes = max_u64(last->frame_bytes, rest->frame_bytes);
    last->total_bytes += rest->total_bytes;
    backtrace_remove(backtrace, 1);
}

/* A large frame is made in several steps. These are the bytes of those after the fault. */
static uint64_t rest_of_frame(const FaultContext *context)
{
    uint64_t bytes = 0;
    GuestAddr pc = context->fault->pc;
    Instruction instruction;
    for (int i = 0; i < LONGEST_PROLOGUE && fetch_thread_instruction(context, pc, &instruction);
         i++) {
        Effect effect = instruction_effect(&instruction);
        bool adds = effect.operation == OP_ADD && effect.rd == REG_SP && effect.rn == REG_SP &&
                    effect.rm == REG_NONE;
        int64_t change = effect.sp_change + (adds ? (int32_t)effect.immediate : 0);
        if (effect.control != CONTROL_NEXT || effect.conditional || change > 0)
            break;
        bytes += i ? (uint64_t)-change : 0;
        pc += instruction.size;
    }
    return bytes;
}

static Phrase phrase_landing(Machine *machine, GuestAddr limit, GuestAddr sp)
{
    const Region *region = mem_region_at(machine->memory, sp);
    const Region *next = mem_region_at_or_after(machine->memory, region ? region->end : sp);
    if (region && (region->kind == REGION_GUARD || region->permissions == PERM_NONE ||
                   (region->kind == REGION_STACK && limit - sp < GUEST_PAGE_SIZE)))
        return phrase("into the guard below the stack");
    bool jumped = next && next->kind == REGION_GUARD && next->start < limit;
    return phrase("%sinto %s", jumped ? "over the guard and " : "",
                  phrase_mapped(machine, sp).text);
}

static const BacktraceFrame *heaviest(const Backtrace *backtrace)
{
    const BacktraceFrame *found = backtrace->frames;
    for (size_t i = 1; i < arrlenu(backtrace->frames); i++) {
        if (backtrace->frames[i].total_bytes > found->total_bytes)
            found = &backtrace->frames[i];
    }
    return found;
}

static void advise(Finding *finding, const StackSpec *spec, uint64_t depth)
{
    const BacktraceFrame *frame = heaviest(&finding->backtrace);
    Phrase first = phrase("%s", "");
    if (frame && frame->repeat >= LONG_RECURSION)
        first =
            phrase("check that the recursion in %s ends, or else ", phrase_function(frame).text);
    else if (frame && frame->frame_bytes > spec->size / 2)
        first = phrase("move the large locals of %s to the heap, or else ",
                       phrase_function(frame).text);
    StackSetting setting;
    const bool has_setting = stack_setting(spec, &finding->backtrace, &setting);
    finding_help(finding, "%sgive the stack more than %s%s%s%s", first.text,
                 phrase_bytes(depth + spec->overhead).text, has_setting ? " with " : "",
                 has_setting ? setting.mention : "",
                 spec->kind == STACK_MAIN ? "; `faultline stack` measures what it needs" : "");
}

static bool makes_stacks(const BacktraceFrame *frame)
{
    static const char *const patterns[] = {
        "*pthread_create*", "svcCreateThread", "threadCreate", "__syscall_thread_create",
        "thrd_create",      "std::thread::*",  "std::sys::*",  "*sigaltstack",
    };
    for (size_t i = 0; frame->place.function && i < COUNT_OF(patterns); i++) {
        if (fnmatch(patterns[i], frame->place.function, 0) == 0)
            return true;
    }
    return false;
}

/* The place to name is the program's own call, outside every layer of the libraries. */
Phrase phrase_stack_origin(Machine *machine, const StackSpec *spec)
{
    const StackOrigin *origin = &spec->origin;
    CallFrame calls[COUNT_OF(origin->calls)] = {0};
    CallChain chain = {.frames = calls};
    for (; chain.count < COUNT_OF(calls) && origin->calls[chain.count]; chain.count++)
        calls[chain.count].pc = origin->calls[chain.count];
    Backtrace backtrace = backtrace_from_chain(machine->symbols, &chain);
    const BacktraceFrame *frames = backtrace.frames;
    size_t count = arrlenu(frames);
    size_t own = 0;
    while (own < count && !makes_stacks(&frames[own]))
        own++;
    if (own == count)
        own = origin->wrappers;
    while (own + 1 < count && (makes_stacks(&frames[own]) || frame_is_in_toolchain(&frames[own])))
        own++;
    Phrase result = {""};
    if (own < count)
        result = phrase("the %s was created in %s", spec->kind == STACK_THREAD ? "thread" : "stack",
                        phrase_frame(&frames[own]).text);
    backtrace_free(&backtrace);
    return result;
}

/* "a -> b -> a", callers first. */
static Phrase phrase_cycle(const Backtrace *backtrace, const BacktraceFrame *member)
{
    Phrase first = {""};
    Phrase cycle = {""};
    for (const BacktraceFrame *frame = backtrace->frames + arrlenu(backtrace->frames);
         frame-- != backtrace->frames;) {
        if (member->cycle ? frame->cycle != member->cycle : frame->pc != member->pc)
            continue;
        if (!first.text[0])
            first = phrase_function(frame);
        cycle = phrase("%s%s -> ", cycle.text, phrase_function(frame).text);
    }
    return phrase("%s%s", cycle.text, first.text);
}

/* No size would be enough, so the report is about the calls that repeat. */
static void explain_runaway(Finding *finding, const StackSpec *spec, uint64_t depth)
{
    join_recursion(finding);
    const BacktraceFrame *most = heaviest(&finding->backtrace);
    if (!most || most->repeat < RUNAWAY_RECURSION) {
        finding_note(finding, "the stack was enlarged to %s, and that was not enough",
                     phrase_bytes(spec->enlarged_size).text);
        return;
    }
    finding_message(finding, "endless recursion on %s: %s", phrase_stack(spec).text,
                    phrase_cycle(&finding->backtrace, most).text);
    finding_note(finding, "it had not turned back after %" PRIu64 " calls and %s", most->repeat,
                 phrase_bytes(depth).text);
    finding_help(finding, "check the condition that should end the recursion in %s",
                 phrase_frame(most).text);
}

void explain_overflow(const FaultContext *context)
{
    Machine *machine = context->machine;
    Finding *finding = context->finding;
    const StackSpec *signal_stack =
        overflowed_signal_stack(machine, context->thread, context->fault);
    const StackSpec *spec =
        signal_stack ? signal_stack : stack_spec(machine_thread_stack(machine, context->thread));
    GuestAddr sp = context->fault->address;
    GuestAddr limit = spec->top - spec->size;
    const BacktraceFrame *frame = backtrace_real_frame(&finding->backtrace);

    uint64_t rest = signal_stack ? 0 : rest_of_frame(context);

    finding_message(finding, "%s (%s) overflowed", phrase_stack(spec).text,
                    phrase_bytes(spec->size).text);
    if (signal_stack)
        finding_message(finding, "%s: the kernel's signal frame alone takes %s", finding->message,
                        phrase_bytes(spec->top - sp).text);
    else if (frame && frame->frame_bytes + rest > spec->size)
        finding_message(finding, "%s in %s: this one frame (%s) exceeds the whole stack",
                        finding->message, phrase_function(frame).text,
                        phrase_bytes(frame->frame_bytes + rest).text);
    else if (frame)
        finding_message(finding, "%s in %s", finding->message, phrase_function(frame).text);

    if (spec->enlarged_size) {
        explain_runaway(finding, spec, spec->top - sp);
        return;
    }
    finding_note(finding, "SP went to %s, %s past the limit, %s", phrase_hex(sp).text,
                 phrase_bytes(limit - sp).text, phrase_landing(machine, limit, sp).text);
    if (rest >= NOTABLE_REST)
        finding_note(finding, "the next instructions would have taken another %s",
                     phrase_bytes(rest).text);
    join_recursion(finding);
    Phrase origin = phrase_stack_origin(machine, spec);
    if (origin.text[0])
        finding_note(finding, "%s", origin.text);
    if (spec->overhead)
        finding_note(finding, "the system takes another %s of the size that is asked for",
                     phrase_bytes(spec->overhead).text);
    advise(finding, spec, spec->top - sp + rest);
}
