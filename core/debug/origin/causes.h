/* One function for each way in which a run can end badly. Each adds what it finds to the story. */
#pragma once

#include "core/debug/origin/story.h"

void explain_bad_address(Story *story, const Finding *finding);
void explain_bad_jump(Story *story, const Finding *finding);
void explain_bad_return(Story *story, const Finding *finding);
void explain_own_abort(Story *story, const Finding *finding);
void explain_endless_loop(Story *story, const Finding *finding);

/* Whether an exit may be the end of a panic or of a sanitizer's report; and its finding, or NULL.
 */
bool exit_has_cause(const Machine *machine);
Finding *explain_exit(Past *past, int status);

/* For a crash or an abort inside an allocator. Each is false, and tells nothing, if it is not that.
 */
bool tell_bad_release(Story *story, const Site *site);
bool tell_heap_damage(Story *story, const Site *site);

/* For a fault at `address` inside printf, scanf or one of their kin. The same holds. */
bool tell_bad_conversion(Story *story, const Site *site, GuestAddr address);
