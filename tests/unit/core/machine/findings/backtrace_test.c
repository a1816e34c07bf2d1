#include "core/machine/findings/backtrace.h"

#include "core/base/containers.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <string.h>

/* Each letter is a call site, whose frame takes as many bytes as the letter's code. */
static Backtrace fold(const char *sites)
{
    CallChain chain = {alloc_zeroed(strlen(sites), sizeof(CallFrame)), strlen(sites), false};
    for (size_t i = 0; i < chain.count; i++)
        chain.frames[i] = (CallFrame){.pc = (GuestAddr)sites[i], .bytes = (uint64_t)sites[i]};
    Symbols *symbols = symbols_create();
    Backtrace backtrace = backtrace_from_chain(symbols, &chain);
    symbols_destroy(symbols);
    free(chain.frames);
    return backtrace;
}

/* "a1 b3 ", with a star on the rows of a cycle. */
static void assert_folds(const char *sites, const char *expected)
{
    Backtrace backtrace = fold(sites);
    char rows[200] = "";
    for (size_t i = 0; i < arrlenu(backtrace.frames); i++) {
        const BacktraceFrame *row = &backtrace.frames[i];
        (void)snprintf(rows + strlen(rows), sizeof rows - strlen(rows), "%c%d%s ", (char)row->pc,
                       (int)row->repeat, row->cycle ? "*" : "");
    }
    cr_assert_str_eq(rows, expected);
    backtrace_free(&backtrace);
}

Test(backtrace, folds_neighbours_and_cycles)
{
    assert_folds("", "");
    assert_folds("abbbc", "a1 b3 c1 ");
    assert_folds("abcbcbcd", "a1 b3* c3* d1 ");
    assert_folds("abbcbccbd", "a1 b4* c3* d1 ");
}

Test(backtrace, keeps_the_order_of_a_short_reentry)
{
    assert_folds("abcdbe", "a1 b1 c1 d1 b1 e1 ");
}

Test(backtrace, loses_no_call_and_no_byte)
{
    unsigned seed = 1;
    for (int round = 0; round < 500; round++) {
        char sites[120] = "";
        uint64_t bytes = 0;
        size_t count = (size_t)rand_r(&seed) % sizeof sites;
        for (size_t i = 0; i < count; i++)
            bytes += sites[i] = (char)('0' + i / 4 + rand_r(&seed) % (1 + round % 6));
        Backtrace backtrace = fold(sites);
        uint64_t calls = 0;
        for (size_t i = 0; i < arrlenu(backtrace.frames); i++)
            calls += backtrace.frames[i].repeat;
        cr_assert_eq(calls, count);
        cr_assert_eq(backtrace_bytes(&backtrace), bytes);
        backtrace_free(&backtrace);
    }
}

static bool is_toolchain(const char *path)
{
    return frame_is_in_toolchain(&(BacktraceFrame){.place.path = path});
}

Test(backtrace, a_project_under_usr_is_not_the_toolchain)
{
    cr_expect(is_toolchain("/usr/include/c++/12/bits/stl_vector.h"));
    cr_expect(is_toolchain("/usr/arm-linux-gnueabi/include/bits/string_fortified.h"));
    cr_expect(is_toolchain("/home/a/.rustup/lib/rustlib/src/panic.rs"));
    cr_expect_not(is_toolchain("/usr/src/my-game/include/level.h"));
    cr_expect_not(is_toolchain(NULL));
}
