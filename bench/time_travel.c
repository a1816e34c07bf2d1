/*
 * Times the debugger engine and the in-process reset.
 * usage: time_travel INSTRUCTIONS PROGRAM [ARGS]
 * The program must run for at least that many instructions. The figures go to stderr.
 */
#include "hle/run.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

enum {
    JUMPS = 40,
    JUMP_LENGTH = 1000000,
    RESETS = 20000,
    INSTRUCTIONS_PER_RESET = 5000,
};

/* Milliseconds of CPU time since the last call. */
static double lap(void)
{
    static double before;
    struct timespec time;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
    double elapsed = (double)time.tv_sec * 1e3 + (double)time.tv_nsec / 1e6 - before;
    before += elapsed;
    return elapsed;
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

static void expect(DebugStop stop, DebugStopKind kind, const char *what)
{
    if (stop.kind != kind) {
        (void)fprintf(stderr, "%s: unexpected stop %d\n", what, stop.kind);
        exit(1);
    }
    show(what, lap());
}

static void time_resets(Run *run)
{
    RunUntil until = {.instructions = run->machine->instructions + INSTRUCTIONS_PER_RESET};
    run_save(run);
    for (int i = 0; i < RESETS; i++) {
        scheduler_run(run->scheduler, until);
        run_reset(run);
    }
    (void)fprintf(stderr, "runs of %d instructions, each with a reset: %.0f a second\n",
                  INSTRUCTIONS_PER_RESET, RESETS / lap() * 1e3);
}

/* A first step back costs as much, which depends on how far away the latest checkpoint is. */
static void time_jumps(Debugger *debugger)
{
    const Machine *machine = debugger_machine(debugger);
    double slowest = 0;
    for (int i = 0; i < JUMPS; i++) {
        debugger_go_to(debugger, machine->instructions - JUMP_LENGTH);
        double elapsed = lap();
        slowest = elapsed > slowest ? elapsed : slowest;
    }
    show("slowest of many short jumps back", slowest);
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return STATUS_OWN_FAILURE;
    uint64_t count = strtoull(argv[1], NULL, 0);
    RunOptions options = {argv[2], argv + 3, .seed = {true, 1},
                          .linux_options.environment = environ};
    Run *run = start(&options);
    scheduler_run(run->scheduler, (RunUntil){.instructions = count});
    show("plain run", lap());
    time_resets(run);
    run_destroy(run);

    run = start(&options);
    Debugger *debugger = debugger_for_live(run->machine, run_live_system(run));
    /* The argument count is written before the first instruction, on a page that is busy later. */
    GuestAddr never_written = debugger_current_thread(debugger)->regs.sp;
    expect(debugger_go_to(debugger, count), DEBUG_STEPPED, "the same under the debugger");
    Move back = {MOVE_INSTRUCTION, .direction = BACKWARD};
    expect(debugger_move(debugger, back), DEBUG_STEPPED, "reverse-stepi");
    time_jumps(debugger);
    back.kind = MOVE_LINE;
    expect(debugger_move(debugger, back), DEBUG_STEPPED, "reverse-step");
    expect(debugger_last_write(debugger, never_written, 4), DEBUG_HISTORY_START,
           "last-write that finds nothing, and returns");
    debugger_add_point(debugger, &(PointSpec){POINT_WATCH, .address = never_written, .size = 4,
                                              .accesses = ACCESS_WRITE});
    back.kind = MOVE_CONTINUE;
    expect(debugger_move(debugger, back), DEBUG_HISTORY_START,
           "search for a write through all of history");
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    (void)fprintf(stderr, "peak memory: %ld MB\n", usage.ru_maxrss / 1024);
    debugger_destroy(debugger);
    run_destroy(run);
    return 0;
}
