/* The part of a stack that generated code reads and changes without a call. */
#pragma once

#include "core/base/base.h"

/* One open call. The layout is what `push; push; call` leaves on an x86-64 stack. */
typedef struct ShadowFrame {
    uintptr_t host_return;    /* the host code that follows the call */
    GuestAddr sp;             /* at the call; the two low bits are marks, which a push clears */
    GuestAddr return_address; /* with the Thumb bit */
} ShadowFrame;

typedef uint32_t CounterId;

typedef struct ShadowStack {
    ShadowFrame *innermost; /* frames grow downwards */
    ShadowFrame *full;      /* a call needs help once `innermost` has come down to this */
    GuestAddr low;          /* SP needs help to go below this */
    ptrdiff_t
        counter_offset; /* from each frame to its slot for core/engine/profile_counters.h, or 0 */
} ShadowStack;

static inline CounterId *counter_slot(const ShadowStack *shadow_stack, ShadowFrame *frame)
{
    return (CounterId *)((char *)frame + shadow_stack->counter_offset);
}
