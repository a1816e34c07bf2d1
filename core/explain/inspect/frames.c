/*
 * Lists a thread's frames for the debugger. The shadow stack says which calls are open; the unwind
 * tables only add their registers.
 */
#include "core/explain/inspect/frames.h"

#include "core/arch/instruction.h"
#include "core/memory/fetch.h"
#include "core/program/code/unwind.h"
#include "core/program/symbols/module.h"
#include "core/program/unwind/tables.h"

#include <stdlib.h>

enum {
    MOST_INLINED = 64,
    LONGEST_CALL = 4,
};

static bool row_of(Machine *machine, const Frame *frame, UnwindRow *row)
{
    GuestAddr pc = frame_address(frame);
    GuestAddr bias;
    Module *module = symbols_module_at(machine->symbols, pc, &bias);
    return module && unwind_row_at(module_unwind_tables(module), pc - bias, row);
}

/* Clang finds locals by the frame pointer. The tables say how far that is from the entry's SP. */
static void recover_pointer(Machine *machine, Frame *frame)
{
    UnwindRow row;
    frame->pointer = 0;
    if (frame->recovery == RECOVERED_SP_AND_PC && frame->entry_sp && row_of(machine, frame, &row) &&
        row.cfa.kind == RULE_IN_REGISTER && row.cfa.column < sp_column(machine->target.arch)) {
        frame->pointer = row.cfa.column;
        frame->regs.r[frame->pointer] = frame->entry_sp - row.cfa.offset;
    }
}

static void locate(FrameWalk *walk)
{
    SourcePlace places[MOST_INLINED];
    Frame *frame = &walk->frame;
    size_t count =
        symbols_locate(walk->machine->symbols, frame_address(frame), places, COUNT_OF(places));
    frame->place = places[min_u64(frame->level, count - 1)];
    frame->place.module_offset += frame->is_caller;
    const CallFrame *call =
        frame->call + 1 < walk->chain.count ? &walk->chain.frames[frame->call + 1] : NULL;
    frame->ends_handler = call && call->interrupted;
    frame->entry_sp = call && !call->interrupted && !walk->chain.inexact ? call->sp : 0;
    recover_pointer(walk->machine, frame);
}

Frame frame_of_thread(const GuestThread *thread)
{
    return (Frame){.regs = thread->regs};
}

FrameWalk frames_begin(Machine *machine, const GuestThread *thread)
{
    return frames_begin_innermost(machine, thread, SIZE_MAX);
}

FrameWalk frames_begin_innermost(Machine *machine, const GuestThread *thread, size_t most)
{
    FrameWalk walk = {machine, machine_innermost_calls(machine, thread, most),
                      frame_of_thread(thread), 0};
    locate(&walk);
    return walk;
}

void frames_end(FrameWalk *walk)
{
    free(walk->chain.frames);
}

bool frame_unwind(Machine *machine, const Frame *frame, Frame *caller)
{
    UnwindFrame step = {frame->regs, !frame->is_caller};
    if (frame->recovery == RECOVERED_SP_AND_PC ||
        !unwind_step(machine->symbols, machine->memory, machine->target.arch, &step))
        return false;
    *caller = (Frame){.regs = step.regs,
                      .recovery = RECOVERED_PRESERVED,
                      .is_caller = !step.interrupted,
                      .call = frame->call + 1};
    return true;
}

static GuestAddr address_after(Machine *machine, GuestAddr call)
{
    Instruction instruction;
    bool is_thumb = symbols_content_at(machine->symbols, call) == CONTENT_THUMB &&
                    instruction_fetch(machine->memory, ISA_THUMB, call, &instruction);
    return call + (is_thumb ? instruction.size : LONGEST_CALL);
}

static Frame caller_of(Machine *machine, const Frame *frame, const CallFrame *call)
{
    Frame caller = *frame;
    bool unwound = frame_unwind(machine, frame, &caller);
    /* The tables have a frame for the code that a signal handler returns to. */
    if (unwound && call->interrupted && caller.regs.sp != call->sp)
        unwound = frame_unwind(machine, &caller, &caller);
    caller.recovery =
        unwound && caller.regs.sp == call->sp ? RECOVERED_PRESERVED : RECOVERED_SP_AND_PC;
    caller.is_caller = !call->interrupted;
    caller.call = frame->call + 1;
    caller.level = 0;
    caller.regs.sp = call->sp;
    if (call->interrupted)
        caller.regs.pc = call->pc;
    else if (caller.regs.pc - call->pc - 1 >= LONGEST_CALL) /* the saved one may be smashed */
        caller.regs.pc = address_after(machine, call->pc);
    return caller;
}

bool frames_next(FrameWalk *walk)
{
    Frame *frame = &walk->frame;
    if (frame->place.inlined)
        frame->level++;
    else if (frame->call + 1 < walk->chain.count)
        *frame = caller_of(walk->machine, frame, &walk->chain.frames[frame->call + 1]);
    else
        return false;
    walk->number++;
    locate(walk);
    return true;
}

void frames_skip_to(FrameWalk *walk, size_t number)
{
    while (walk->number < number && frames_next(walk))
        continue;
}

static bool cfa_by_tables(Machine *machine, const Frame *frame, GuestAddr *cfa)
{
    Arch arch = machine->target.arch;
    UnwindRow row;
    if (!row_of(machine, frame, &row))
        return false;
    bool from_sp = row.cfa.kind == RULE_IN_REGISTER && row.cfa.column == sp_column(arch);
    return (from_sp || frame->recovery != RECOVERED_SP_AND_PC) &&
           rule_cfa(&(UnwindScope){arch, machine->memory, &frame->regs}, &row.cfa, cfa);
}

/* The frame pointer is lost above code without tables, which is most of a 32-bit C library. */
bool frame_cfa(Machine *machine, const Frame *frame, GuestAddr *cfa)
{
    if (cfa_by_tables(machine, frame, cfa))
        return true;
    *cfa = frame->entry_sp;
    return *cfa != 0;
}
