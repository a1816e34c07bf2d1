/* One function for each way in which a run can end badly. Each adds what it finds to the
 * explanation. */
#pragma once

#include "core/debug/origin/causes/explanation.h"

void explain_bad_address(Explanation *explanation, const Finding *finding);
void explain_bad_jump(Explanation *explanation, const Finding *finding);
void explain_bad_instruction(Explanation *explanation, const Finding *finding);
void explain_bad_return(Explanation *explanation, const Finding *finding);
void explain_own_abort(Explanation *explanation, const Finding *finding);
void explain_endless_loop(Explanation *explanation, const Finding *finding);
void explain_stack_overflow(Explanation *explanation, const Finding *finding);

/* Whether a stack overflow is worth that search. It takes no time to tell. */
bool may_overflow_have_cause(const Machine *machine, const Finding *finding);

/* For any crash. False, and it describes nothing, unless a bad `longjmp` came just before. */
bool describe_bad_long_jump(Explanation *explanation, const Finding *finding);

/* At the machine's moment. */
bool is_trap_at(const Past *past, GuestAddr pc);

/* The tests that led to an abort, a panic or a throw at `site`, which `message` has reported. */
void describe_abort_decision(Explanation *explanation, const Site *site, const char *message);

/* For a crash or an abort inside an allocator. Each is false, and describes nothing, if it is not
 * that.
 */
bool describe_bad_release(Explanation *explanation, const Site *site);
bool describe_heap_damage(Explanation *explanation, const Site *site);

/* For a fault at `address` inside printf, scanf or one of their kin. The same holds. */
bool describe_bad_conversion(Explanation *explanation, const Site *site, GuestAddr address);
