/*
 * Unicorn's CPU, and registers on their way into and out of it. The extended ones (vectors,
 * FPSCR, the thread pointers) stay there for a whole run, for both code generators.
 */
#pragma once

#include "core/engine/engine.h"

void cpu_state_create(void);
/* Before any use of `unicorn.tcg`. A run whose code is all in the cache never needs it. */
void translator_prepare(void);
void cpu_state_destroy(void);
/* Follows a change of `engine.features`. */
void cpu_state_update_features(void);

void cpu_state_load_extended(const EngineThread *thread);
void cpu_state_store_extended(EngineThread *thread);

void cpu_state_load_integers(const Registers *regs);
void cpu_state_store_integers(Registers *regs);

/* Q and GE, which Unicorn's helpers keep in its CPU under either generator. */
void cpu_state_load_sticky_flags(uint32_t status);
uint32_t cpu_state_with_sticky_flags(uint32_t status);

/* These take in the exceptions that our own code generator has left in the host's register. */
uint32_t cpu_state_fpscr(void);
void cpu_state_raise(uint32_t exceptions);
void cpu_state_set_fpscr(uint32_t value);

enum {
    FPSCR_ROUNDING = 0x00c00000,
    FPSCR_FLUSH_TO_ZERO = 0x01000000,
};

/* The bits of FPSCR that change how code is translated. */
uint32_t cpu_state_fp_mode(void);

void cpu_state_clear_monitor(void);

/*
 * Whether every instruction rounds as FPSCR says, so that the host can be set to round likewise.
 * That holds up to VFPv2. 3DS programs built with libctru before 2.1.1 round towards zero.
 */
bool cpu_state_has_one_rounding_mode(void);
