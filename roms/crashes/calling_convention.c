/* Assembly functions that break the procedure call standard, unless FIXED. Arguments name them. */
// rom: armel armhf arm64 3ds
// rom fixed: -DFIXED
#include "../tools/assembly.h"
#include "cases.h"

#include <setjmp.h>
#include <stdio.h>
#include <string.h>

#ifdef FIXED
#define CHOOSE(faulty, fixed) fixed
#else
#define CHOOSE(faulty, fixed) faulty
#endif

#define KEPT __attribute__((noipa, used))
#define RETURN PER_ARCH("bx lr\n", "ret\n")
#define INTEGER PER_ARCH(CHOOSE("r9", "r3"), CHOOSE("x27", "x15"))

void sets_integer(void), sets_float(void), sets_upper_half(void), misaligns(void), has_helper(void);

ASSEMBLY_FUNCTION(sets_integer, "add " INTEGER ", " INTEGER ", #1\n" RETURN);

#ifdef __ARM_FP
ASSEMBLY_FUNCTION(sets_float, PER_ARCH("vmov " CHOOSE("d15", "d7") ", lr, lr\n",
                                       "fmov " CHOOSE("d15", "d7") ", x30\n") RETURN);
#else
ASSEMBLY_FUNCTION(sets_float, RETURN);
#endif

/* Only the low half of a vector register is the caller's. */
ASSEMBLY_FUNCTION(sets_upper_half, PER_ARCH("", "mov v8.d[1], x30\n") RETURN);

/* On AArch64 the callee must keep off the stack, or the core itself would object. */
ASSEMBLY_FUNCTION(misaligns,
                  PER_ARCH("push {" CHOOSE("lr", "r4, lr") "}\n bl greets\n"
                                                           "pop {" CHOOSE("pc", "r4, pc") "}\n",
                           "mov x9, x30\n sub sp, sp, #" CHOOSE(
                               "8", "16") "\n bl leaf\n"
                                          "add sp, sp, #" CHOOSE("8", "16") "\n ret x9\n"));

/* Its helper is private, and hands a result back in a callee-saved register. */
ASSEMBLY_FUNCTION(has_helper, PER_ARCH("push {r4, r5, lr}\n bl 1f\n pop {r4, r5, pc}\n"
                                       "1: add r4, r4, #1\n bx lr\n",
                                       "stp x19, x30, [sp, #-16]!\n bl 1f\n"
                                       "ldp x19, x30, [sp], #16\n ret\n"
                                       "1: add x19, x19, #1\n ret\n"));

KEPT void leaf(void)
{
}

KEPT void greets(void)
{
    puts("hello");
    leaf();
}

/* It passes the damage on, and is not to blame. */
KEPT static void calls_twice(void)
{
    sets_integer();
    sets_integer();
    leaf();
}

static jmp_buf buffer;

KEPT static void throws(void)
{
    longjmp(buffer, 1);
}

KEPT static void jumps(void)
{
    if (!setjmp(buffer))
        throws();
}

static const Case rows[] = {ROW(sets_integer), ROW(sets_float), ROW(sets_upper_half),
                            ROW(misaligns),    ROW(has_helper), ROW(calls_twice),
                            ROW(jumps)};

int main(int argc, char **argv)
{
    for (volatile int i = 1; i < argc; i++) {
        for (volatile size_t row = 0; row < sizeof rows / sizeof *rows; row++) {
            if (strcmp(rows[row].name, argv[i]) == 0)
                rows[row].run();
        }
    }
}
