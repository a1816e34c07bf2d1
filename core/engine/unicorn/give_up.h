/* For Unicorn's decoder alone: where it would end the process, it gives up on the instruction. */
#pragma once

#undef assert
#undef g_assert
#undef g_assert_not_reached
#undef fprintf

#define abort() patched_give_up()
#define assert(condition) ((condition) ? (void)0 : patched_give_up())
#define g_assert(condition) assert(condition)
#define g_assert_not_reached() patched_give_up()
#define fprintf(...) ((void)0)
