/* Turns the state of a thread into a finding, and adds findings to a run. */
#pragma once

#include "core/machine/findings/findings.h"
#include "core/machine/machine.h"

/* Explains a fault from the thread's state now, so call it before changing that state. */
Finding *diagnose_fault(Machine *machine, const GuestThread *thread, const Fault *fault);

/*
 * For a run whose core the user did not name. If the fault only shows that the code was built for
 * another core, warns and returns true, and the instruction then works when it is tried again.
 */
bool enable_missing_features(Machine *machine, const GuestThread *thread, const Fault *fault);

/* A warning for an access that the core bends, or else that the kernel fixes up. */
Finding *diagnose_survived_unaligned(Machine *machine, const GuestThread *thread,
                                     const Fault *fault, bool drops_low_bits);

/* A finding with the thread's place and call chain, and its kind's usual severity. */
Finding *diagnose_here(Machine *machine, const GuestThread *thread, FindingKind kind,
                       const char *format, ...) PRINTF_LIKE(4, 5);

/*
 * For a program that ends itself: SIGABRT, svcBreak. The call chain words the message where it
 * shows why (an assertion, the stack protector, a panic), and the text given becomes a note.
 */
Finding *diagnose_abort(Machine *machine, const GuestThread *thread, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* Takes the finding into the report, after --allow and --deny. Repeats from one PC fold. */
void findings_add(Machine *machine, Finding *finding);

/* Counts one more, if this kind was already found at `pc`: far cheaper than diagnosing again. */
bool findings_repeat(Machine *machine, FindingKind kind, GuestAddr pc);

/* Warns, once for each distinct text, that something is not implemented. */
void findings_unimplemented(Machine *machine, const GuestThread *thread, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* The Linux signal number that stands for a fault, on either system. */
int fault_signal(const Fault *fault);
FindingKind fault_finding_kind(const Fault *fault);
