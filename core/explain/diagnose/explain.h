/* The parts of a diagnosis: one function for each kind of fault, and what they share. */
#pragma once

#include "core/arch/features.h"
#include "core/arch/instruction.h"
#include "core/explain/diagnose/diagnose.h"
#include "core/explain/diagnose/phrase.h"
#include "core/program/elf/elf.h"

typedef struct FaultContext {
    Machine *machine;
    const GuestThread *thread;
    const Fault *fault;
    Finding *finding; /* has its place, instruction and call chain; needs the words */
} FaultContext;

void explain_unmapped(const FaultContext *context);
void explain_protection(const FaultContext *context);
void explain_past_file_end(const FaultContext *context);
void explain_unaligned(const FaultContext *context);
void explain_sp_alignment(const FaultContext *context);
void explain_overflow(const FaultContext *context);
void explain_undefined(const FaultContext *context);
void explain_abort(Machine *machine, Finding *finding);
/* False unless the fault is a failed pointer authentication or a missing landing pad. */
bool explain_branch_protection(const FaultContext *context, const Instruction *instruction);

/* What the core lacks for the undefined instruction; 0 if anything else is wrong with it. */
FeatureSet fault_missing_features(const FaultContext *context);
/* The file that the faulting code was mapped from, for the caller to close; or NULL. */
ElfFile *fault_open_file(const FaultContext *context);
/* "LSE (ARMv8.1)". */
Phrase phrase_feature(const FeatureInfo *info);

/* For a call chain that comes from elsewhere than the machine's tracking. */
Finding *finding_along(Machine *machine, const GuestThread *thread, FindingKind kind,
                       const CallChain *chain);
Finding *diagnose_fault_along(Machine *machine, const GuestThread *thread, const Fault *fault,
                              const CallChain *chain);

/* Replaces a crash that a mismatched return has just led to by `return-corrupted`. */
Finding *blame_mismatched_return(Machine *machine, const GuestThread *thread, Finding *crash);

/* Words a fault at the PC itself as a call or a jump to `target`. */
void explain_fetch(const FaultContext *context, const char *target);

/* Fills in the fault's address and instruction. */
void finding_take_fault(const FaultContext *context);

/* Leaves each frame with the bytes that it takes, or was about to, of the stack that overflowed. */
void size_overflowing_chain(Machine *machine, const GuestThread *thread, const Fault *fault,
                            CallChain *chain);

/* Under --on-fault continue: whether it comes of running on with SP past the limit. */
bool follows_overflow(Machine *machine, const GuestThread *thread, const Finding *finding);

/* Adds a note if the thread is running data, or code in the wrong state. */
void note_how_execution_arrived(const FaultContext *context);

/* Adds a note if the bytes of an address spell text. */
void note_if_text(Finding *finding, Arch arch, GuestAddr address);

/* The function that the finding is in. */
Phrase finding_function(const Finding *finding);
/* The same, but passing over inlined ones: the owner of the innermost frame. */
Phrase finding_real_function(const Finding *finding);

bool fetch_thread_instruction(const FaultContext *context, GuestAddr pc, Instruction *instruction);

/* "the thread was created in start_audio (audio.c:88)", or empty. */
Phrase phrase_stack_origin(Machine *machine, const StackSpec *spec);
