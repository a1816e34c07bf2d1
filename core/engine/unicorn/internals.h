/* Unicorn's inner headers, in the order that they need, and our one instance of its CPU. */
#pragma once

#include <aarch64.h>

#include <qemu/osdep.h>

#include <cpu.h>

#include <exec/exec-all.h>
#include <tcg/tcg-op.h>

#include <fpu/softfloat.h>
#include <tcg/tcg-op-gvec.h>
#include <uc_priv.h>

#include <exec/helper-proto.h>
#include <translate.h>

#include <exec/helper-gen.h>

#include "core/engine/shared/state.h"

typedef struct Unicorn {
    struct uc_struct *uc;
    TCGContext *tcg;
    ARMCPU *cpu;
    CPUARMState *env;
    GHashTable *kernel_registers; /* the system registers of code above KERNEL_CODE_START */
    TCGTemp *sp;
} Unicorn;

extern Unicorn unicorn;

/* In bytes. Unicorn's get_alignment_bits is undefined for the 32 that NEON can ask for. */
static inline unsigned memop_alignment(MemOp memop)
{
    unsigned field = memop & MO_AMASK;
    return 1U << (field == MO_UNALN ? 0 : field == MO_ALIGN ? memop & MO_SIZE : field >> MO_ASHIFT);
}

/* The system registers that user code may touch on a core with these features. */
GHashTable *user_registers_create(FeatureSet features);
