/*
 * Times the debugger engine and the in-process reset, by the wall clock.
 * usage: time_travel INSTRUCTIONS PROGRAM [ARGS]
 * It works at that instruction, or near the end of a shorter run. The figures go to stderr.
 */
#include "core/base/clock.h"
#include "hle/systems.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    PLACES = 12,
    PLACES_APART = 3000017,
    SHORT_WAY = 200003, /* a longer one leaves a checkpoint just before its end */
    RESETS = 20000,
    INSTRUCTIONS_PER_RESET = 5000,
};

/* Milliseconds since the last call. */
static double lap(void)
{
    static uint64_t before;
    uint64_t elapsed = clock_ns(CLOCK_MONOTONIC) - before;
    before += elapsed;
    return (double)elapsed / 1e6;
}

static void show(const char *what, double milliseconds)
{
    (void)fprintf(stderr, "%-44s %9.1f ms\n", what, milliseconds);
}

static Run *start(const RunOptions *options)
{
    Failure failure;
    Run *run = run_start(options, &failure);
    if (!run) {
        (void)fprintf(stderr, "%s\n", failure.message);
        exit(failure.status);
    }
    lap();
    return run;
}

static double expect(DebugStop stop, DebugStopKind kind, const char *what)
{
    if (stop.kind != kind) {
        (void)fprintf(stderr, "%s: unexpected stop %d\n", what, stop.kind);
        exit(1);
    }
    return lap();
}

static void time_move(DebugStop stop, DebugStopKind kind, const char *what)
{
    show(what, expect(stop, kind, what));
}

static uint64_t count_within_run(const RunOptions *options, uint64_t count)
{
    Run *run = start(options);
    scheduler_run(run->scheduler, (RunUntil){.instructions = count + count / 16});
    count = min_u64(count, run->machine->instructions / 17 * 16);
    run_destroy(run);
    return count;
}

static void time_plain_run(const RunOptions *options, uint64_t count)
{
    Run *run = start(options);
    scheduler_run(run->scheduler, (RunUntil){.instructions = count});
    show("plain run", lap());
    run_save(run);
    for (int i = 0; i < RESETS; i++) {
        scheduler_run(run->scheduler, (RunUntil){.instructions = count + INSTRUCTIONS_PER_RESET});
        run_reset(run);
    }
    (void)fprintf(stderr, "runs of %d instructions, each with a reset: %.0f a second\n",
                  INSTRUCTIONS_PER_RESET, RESETS / lap() * 1e3);
    run_destroy(run);
}

/* Each is a first move back, as after a crash, with the latest checkpoint as far as it may be. */
static void time_steps(Debugger *debugger, uint64_t count, MoveKind kind, const char *what)
{
    double slowest = 0;
    for (uint64_t i = 0; i < PLACES && i * PLACES_APART < count / 2; i++) {
        for (uint64_t at = count / 2; at < count - i * PLACES_APART; at += SHORT_WAY)
            debugger_go_to(debugger, at);
        lap();
        DebugStop stop = debugger_move(debugger, (Move){kind, .direction = BACKWARD});
        double elapsed = expect(stop, DEBUG_STEPPED, what);
        slowest = elapsed > slowest ? elapsed : slowest;
    }
    show(what, slowest);
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return STATUS_OWN_FAILURE;
    RunOptions options = {argv[2], argv + 3, .seed = {true, 1},
                          .linux_options.environment = environ};
    const uint64_t count = count_within_run(&options, strtoull(argv[1], NULL, 0));
    (void)fprintf(stderr, "%" PRIu64 " instructions\n", count);
    time_plain_run(&options, count);

    Run *run = start(&options);
    Debugger *debugger = debugger_for_live(run->machine, run_live_system(run));
    /* The arguments are written before the first instruction, on a page that is busy later. */
    const GuestAddr never_written = debugger_current_thread(debugger)->regs.sp + 8;
    time_move(debugger_go_to(debugger, count), DEBUG_STEPPED, "the same under the debugger");
    time_move(debugger_last_write(debugger, never_written, 4), DEBUG_HISTORY_START,
              "last-write that searches all of history");
    time_steps(debugger, count, MOVE_INSTRUCTION, "slowest reverse-stepi");
    time_steps(debugger, count, MOVE_LINE, "slowest reverse-step");
    time_steps(debugger, count, MOVE_OVER_LINE, "slowest reverse-next");
    time_steps(debugger, count, MOVE_OUT, "slowest reverse-finish");

    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    (void)fprintf(stderr, "peak memory: %ld MB\n", usage.ru_maxrss / 1024);
    debugger_destroy(debugger);
    run_destroy(run);
    return 0;
}
