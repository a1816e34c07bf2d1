/* Finds a thread that goes round a short loop which changes nothing, such as `for (;;);`. */
#pragma once

#include "hle/horizon/kernel/thread.h"

/* Call as each frame begins. */
void spin_check(Horizon *h);

typedef struct Spin {
    uint64_t began_frame;
    /* The loop is too short to test anything, so no other thread can end it. */
    bool is_unconditional;
} Spin;

/* NULL unless the thread is known to be spinning now. */
const Spin *spin_of(const Thread *thread);
