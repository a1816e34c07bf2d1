/* A thread's open calls, each with the registers that can be recovered for it. */
#pragma once

#include "core/machine/machine.h"

typedef enum Recovery {
    RECOVERED_ALL,
    RECOVERED_PRESERVED, /* those that a call preserves */
    RECOVERED_SP_AND_PC,
} Recovery;

typedef struct Frame {
    Registers regs;
    Recovery recovery;
    bool is_caller;     /* its PC is a return address */
    bool ends_handler;  /* it only returns from a signal handler */
    size_t call;        /* its index in the thread's call chain */
    unsigned level;     /* how many calls that were inlined into it are open */
    GuestAddr entry_sp; /* by the shadow stack, or 0 */
    unsigned pointer;   /* with RECOVERED_SP_AND_PC, the frame pointer if it is known too; or 0 */
    SourcePlace place;
} Frame;

/* An address within the instruction that the frame is at. */
static inline GuestAddr frame_address(const Frame *frame)
{
    return frame->regs.pc - frame->is_caller;
}

/* Goes from the innermost frame outward. An inlined call is a frame of its own. */
typedef struct FrameWalk {
    Machine *machine;
    CallChain chain;
    Frame frame;
    size_t number;
} FrameWalk;

FrameWalk frames_begin(Machine *machine, const GuestThread *thread);
/* A walk that will pass fewer than so many calls. */
FrameWalk frames_begin_innermost(Machine *machine, const GuestThread *thread, size_t most);
/* False, and the walk stays where it is, at the outermost frame. */
bool frames_next(FrameWalk *walk);
/* On to the frame with this number, or else the outermost. */
void frames_skip_to(FrameWalk *walk, size_t number);
void frames_end(FrameWalk *walk);

/* The innermost frame without its place, at no cost. */
Frame frame_of_thread(const GuestThread *thread);

/* The real caller by the unwind tables alone, without its place. */
bool frame_unwind(Machine *machine, const Frame *frame, Frame *caller);

/* What SP was at the call. */
bool frame_cfa(Machine *machine, const Frame *frame, GuestAddr *cfa);
