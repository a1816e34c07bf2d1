#include "core/debug/debugger.h"
#include "core/explain/inspect/scope.h"

#include "core/base/containers.h"
#include "core/base/random.h"
#include "core/machine/findings/findings.h"
#include "core/tools/recorder/recorder.h"
#include "hle/systems.h"

#include <criterion/criterion.h>
#include <criterion/redirect.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static Debugger *debugger;
static Machine *machine;
static Run *run;
static RunOptions options;
static Replay *replay;

static void start_run(const char *port, const char *rom, Journal *journal)
{
    static char *const nothing[] = {NULL};
    static char path[512];
    Failure failure;
    (void)snprintf(path, sizeof path, "%s/%s/%s", ROM_DIR, port, rom);
    options = (RunOptions){path, .arguments = nothing, .seed = {true, 7},
                           .linux_options.environment = nothing, .journal = journal};
    run = run_start(&options, &failure);
    cr_assert(run, "%s", failure.message);
    machine = run->machine;
}

static int write_to(void *fd, const void *data, size_t size)
{
    return write(*(int *)fd, data, size) != (ssize_t)size;
}

static void start_debugger(const char *port, const char *rom, bool recorded)
{
    if (!recorded) {
        start_run(port, rom, NULL);
        debugger = debugger_for_live(machine, run_live_system(run));
        return;
    }
    int fd = memfd_create("recording", 0);
    Journal *journal = journal_create(write_to, &fd);
    start_run(port, rom, journal);
    run_to_end(run);
    cr_assert_eq(recorder_write_end(run->recorder, ""), 0);
    run_destroy(run);
    journal_destroy(journal);
    run = NULL;

    char path[32];
    Failure failure;
    (void)snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    replay = replay_open(path, platforms, &(MachineOptions){0}, NULL, &failure);
    cr_assert(replay, "%s", failure.message);
    machine = replay_machine(replay);
    debugger = debugger_for_replay(replay);
}

static void end_debugger(void)
{
    debugger_destroy(debugger);
    if (run)
        run_destroy(run);
    else
        replay_close(replay);
}

static DebugStop move(MoveKind kind, Direction direction)
{
    return debugger_move(debugger, (Move){kind, .direction = direction});
}

static SourcePlace place(void)
{
    SourcePlace place;
    symbols_locate(machine->symbols, debugger_current_thread(debugger)->regs.pc, &place, 1);
    return place;
}

#define EXPECT_STOP(call, stop_kind, line_number)                                                  \
    do {                                                                                           \
        DebugStopKind got = (call).kind;                                                           \
        cr_assert(got == (stop_kind) && place().line == (line_number), "stop %d at line %u", got,  \
                  place().line);                                                                   \
    } while (0)

/* Of roms/crashes/corrupted_pointer.c. */
enum {
    LINE_STORE = 21,
    LINE_SQUARE = 26,
    LINE_WORK = 31,
    LINE_MAIN = 39,
    LINE_RESET = 41,
    LINE_CALL_WORK = 42,
    LINE_CRASH = 43,
};

static GuestAddr symbol_address(const char *name)
{
    Symbol symbol;
    cr_assert(symbols_find(machine->symbols, name, &symbol));
    return symbol.address;
}

static void find_the_store(void)
{
    unsigned word = arch_word_size(machine->target.arch);
    GuestAddr target = symbol_address("table") + 4 * word;
    EXPECT_STOP(move(MOVE_CONTINUE, FORWARD), DEBUG_ENDED, LINE_CRASH);
    uint64_t end = machine->instructions;
    cr_assert_eq(debugger_last_write(debugger, 8, 1).kind, DEBUG_HISTORY_START);
    cr_assert_eq(machine->outcome.kind, OUTCOME_CRASH);

    Breakpoint *watch = debugger_add_breakpoint(
        debugger, &(BreakpointSpec){BREAKPOINT_WATCH, .address = target, .size = word,
                                    .accesses = ACCESS_WRITE});
    DebugStop stop = move(MOVE_CONTINUE, BACKWARD);
    EXPECT_STOP(stop, DEBUG_WATCHPOINT, LINE_STORE);
    cr_assert(stop.breakpoint == watch && stop.after[0] == 8 &&
              stop.before[1] + stop.before[2] > 0);
    cr_assert(machine->outcome.kind == OUTCOME_RUNNING && end - machine->instructions > 1000000);
    cr_assert_not(debugger_write_memory(debugger, target, "x", 1));
    uint64_t store = machine->instructions;
    EXPECT_STOP(move(MOVE_CONTINUE, BACKWARD), DEBUG_WATCHPOINT, LINE_MAIN);
    cr_assert_eq(move(MOVE_CONTINUE, FORWARD).kind, DEBUG_WATCHPOINT);
    cr_assert_eq(move(MOVE_CONTINUE, FORWARD).kind, DEBUG_WATCHPOINT);
    cr_assert_eq(machine->instructions, store + 1);
    debugger_delete_breakpoint(debugger, watch);

    EXPECT_STOP(move(MOVE_CONTINUE, FORWARD), DEBUG_ENDED, LINE_CRASH);
    cr_assert_eq(machine->instructions, end);
    cr_assert_eq(arrlenu(findings_list(machine->findings)), 1);
    EXPECT_STOP(debugger_last_write(debugger, target, word), DEBUG_WATCHPOINT, LINE_STORE);
    cr_assert_eq(move(MOVE_CONTINUE, BACKWARD).kind, DEBUG_HISTORY_START);
    cr_assert_eq(machine->instructions, 0);
}

static void step_around(void)
{
    debugger_add_breakpoint(debugger, &(BreakpointSpec){BREAKPOINT_FUNCTION, .name = "main"});
    EXPECT_STOP(move(MOVE_CONTINUE, FORWARD), DEBUG_BREAKPOINT, LINE_MAIN);
    EXPECT_STOP(move(MOVE_LINE, FORWARD), DEBUG_STEPPED, LINE_MAIN + 1);
    EXPECT_STOP(move(MOVE_OVER_LINE, FORWARD), DEBUG_STEPPED, LINE_RESET);
    EXPECT_STOP(move(MOVE_OVER_LINE, FORWARD), DEBUG_STEPPED, LINE_CALL_WORK);
    uint64_t before_call = machine->instructions;
    EXPECT_STOP(move(MOVE_LINE, FORWARD), DEBUG_STEPPED, LINE_WORK);
    cr_assert_eq(move(MOVE_OUT, FORWARD).kind, DEBUG_STEPPED);
    cr_assert_str_eq(place().function, "main");
    EXPECT_STOP(move(MOVE_OVER_LINE, FORWARD), DEBUG_STEPPED, LINE_CRASH);

    EXPECT_STOP(move(MOVE_OVER_LINE, BACKWARD), DEBUG_STEPPED, LINE_CALL_WORK);
    cr_assert_eq(machine->instructions, before_call);
    EXPECT_STOP(move(MOVE_LINE, BACKWARD), DEBUG_STEPPED, LINE_STORE + 1);
    EXPECT_STOP(move(MOVE_OUT, BACKWARD), DEBUG_STEPPED, LINE_RESET);
    uint64_t call = machine->instructions;
    EXPECT_STOP(move(MOVE_OVER_INSTRUCTION, FORWARD), DEBUG_STEPPED, LINE_CALL_WORK);
    EXPECT_STOP(move(MOVE_OVER_INSTRUCTION, BACKWARD), DEBUG_STEPPED, LINE_RESET);
    cr_assert_eq(move(MOVE_INSTRUCTION, BACKWARD).kind, DEBUG_STEPPED);
    cr_assert_eq(machine->instructions, call - 1);
    EXPECT_STOP(move(MOVE_CONTINUE, BACKWARD), DEBUG_BREAKPOINT, LINE_MAIN);
}

#define ON_EVERY_PORT(name)                                                                        \
    Test(debugger, name, .init = cr_redirect_stdout)                                               \
    {                                                                                              \
        static const char *const ports[] = {"armel", "armhf", "arm64", "3ds"};                     \
        for (size_t i = 0; i < 2 * COUNT_OF(ports); i++) {                                         \
            start_debugger(ports[i / 2], "corrupted_pointer", i % 2);                              \
            name();                                                                                \
            end_debugger();                                                                        \
        }                                                                                          \
    }

ON_EVERY_PORT(find_the_store)
ON_EVERY_PORT(step_around)

static void set_condition(Breakpoint *breakpoint, const char *text)
{
    Scope scope = scope_open(debugger_machine(debugger), debugger_names(debugger),
                             debugger_current_thread(debugger), NULL);
    debugger_set_condition(breakpoint, text, &scope);
    cr_assert_not(scope.failed, "%s", scope.error);
    scope_close(&scope);
}

Test(debugger, conditions_hold_in_both_directions_and_the_present_can_change,
     .init = cr_redirect_stdout)
{
    start_debugger("arm64", "corrupted_pointer", false);
    Breakpoint *breakpoint = debugger_add_breakpoint(
        debugger, &(BreakpointSpec){BREAKPOINT_LINE, "corrupted_pointer.c", .line = LINE_SQUARE});
    set_condition(breakpoint, "$x0 == 700");
    EXPECT_STOP(move(MOVE_CONTINUE, FORWARD), DEBUG_BREAKPOINT, LINE_SQUARE);
    set_condition(breakpoint, "$x0 == 3");
    EXPECT_STOP(move(MOVE_CONTINUE, BACKWARD), DEBUG_BREAKPOINT, LINE_SQUARE);
    cr_assert_eq(debugger_current_thread(debugger)->regs.r[0], 3);
    cr_assert_not(debugger_can_change(debugger));
    EXPECT_STOP(move(MOVE_CONTINUE, FORWARD), DEBUG_BREAKPOINT, LINE_SQUARE);
    cr_assert_eq(breakpoint->hits, 3);

    GuestAddr mended = symbol_address("result");
    cr_assert(debugger_write_memory(debugger, symbol_address("table") + 32, &mended, 8));
    debugger_enable_breakpoint(debugger, breakpoint, false);
    for (int round = 0; round < 2; round++) {
        cr_assert_eq(move(MOVE_CONTINUE, FORWARD).kind, DEBUG_ENDED);
        cr_assert_eq(machine->outcome.kind, OUTCOME_EXIT);
        cr_assert_eq(move(MOVE_CONTINUE, BACKWARD).kind, DEBUG_HISTORY_START);
    }
    end_debugger();
}

static void next_passes_longjmp_and_exceptions(bool recorded)
{
    start_debugger("arm64", "escapes", recorded);
    debugger_add_breakpoint(debugger, &(BreakpointSpec){BREAKPOINT_FUNCTION, .name = "main"});
    cr_assert_eq(move(MOVE_CONTINUE, FORWARD).kind, DEBUG_BREAKPOINT);
    uint64_t lines = 0;
    while (move(MOVE_OVER_LINE, FORWARD).kind == DEBUG_STEPPED &&
           strcmp(place().function, "main") == 0)
        lines |= 1ULL << place().line;
    /* Each line that calls `caught`. */
    cr_assert(lines >> 33 & 1 && lines >> 37 & 1, "lines %llx", (unsigned long long)lines);
    end_debugger();
}

Test(debugger, next_passes_longjmp_and_exceptions)
{
    next_passes_longjmp_and_exceptions(false);
    next_passes_longjmp_and_exceptions(true);
}

Test(debugger, a_breakpoint_waits_for_its_library_and_the_system_s_writes_count)
{
    start_debugger("armhf", "escapes-dynamic", false);
    const Breakpoint *breakpoint = debugger_add_breakpoint(
        debugger, &(BreakpointSpec){BREAKPOINT_FUNCTION, .name = "getrandom"});
    cr_assert_eq(arrlenu(breakpoint->addresses), 0);
    cr_assert_eq(move(MOVE_CONTINUE, FORWARD).kind, DEBUG_BREAKPOINT);
    GuestAddr buffer = debugger_current_thread(debugger)->regs.r[0];
    debugger_add_breakpoint(debugger, &(BreakpointSpec){BREAKPOINT_WATCH, .address = buffer,
                                                        .size = 4, .accesses = ACCESS_WRITE});
    DebugStop stop = move(MOVE_CONTINUE, FORWARD);
    cr_assert(stop.kind == DEBUG_WATCHPOINT && stop.by_system && stop.address == buffer);
    uint64_t after = machine->instructions;
    stop = move(MOVE_CONTINUE, BACKWARD);
    cr_assert(stop.kind == DEBUG_WATCHPOINT && stop.by_system &&
              machine->instructions == after - 1);
    end_debugger();
}

/* Registers and call depth of the thread about to run, and how many there are. */
static uint64_t fingerprint(void)
{
    const GuestThread *thread = debugger_current_thread(debugger);
    CallChain chain = machine_call_chain(machine, thread);
    free(chain.frames);
    return registers_hash(&thread->regs, HASH_OF_ALL) + (chain.count << 32) +
           (arrlenu(machine->threads) << 48);
}

static void revisit_moments(const char *rom)
{
    enum {
        MOMENTS = 24
    };
    uint64_t moments[MOMENTS];
    uint64_t fingerprints[MOMENTS];
    uint64_t random = 1;
    start_run("armhf", rom, NULL);
    run_to_end(run);
    uint64_t total = machine->instructions;
    Outcome outcome = machine->outcome;
    run_destroy(run);

    start_debugger("armhf", rom, false);
    for (size_t i = 0; i < MOMENTS; i++) {
        moments[i] = total / MOMENTS * i + 1;
        cr_assert_eq(debugger_go_to(debugger, moments[i]).kind, DEBUG_STEPPED);
        fingerprints[i] = fingerprint();
        size_t earlier = i - random_below(&random, min_u64(i, 3) + 1);
        DebugStop stop = debugger_go_to(debugger, moments[earlier]);
        cr_assert_eq(stop.kind, DEBUG_STEPPED, "%s", stop.message);
        cr_assert_eq(fingerprint(), fingerprints[earlier]);
    }
    cr_assert_eq(move(MOVE_CONTINUE, FORWARD).kind, DEBUG_ENDED);
    cr_assert(machine->instructions == total && machine->outcome.kind == outcome.kind &&
              machine->outcome.code == outcome.code);
    end_debugger();
}

Test(debugger, going_back_and_forth_does_not_disturb_threads, .init = cr_redirect_stdout)
{
    revisit_moments("race");
}

Test(debugger, a_thread_steps_back_past_the_turns_of_others, .init = cr_redirect_stdout)
{
    start_debugger("arm64", "race", true);
    while (debugger_current_thread(debugger)->id == 1)
        cr_assert_eq(debugger_go_to(debugger, machine->instructions + 5000).kind, DEBUG_STEPPED);
    uint64_t own = machine_thread_instructions(machine, debugger_thread(debugger, 1));
    DebugStop stop = debugger_move(debugger, (Move){MOVE_INSTRUCTION, BACKWARD, .thread = 1});
    cr_assert(stop.kind == DEBUG_STEPPED && stop.thread == 1);
    cr_assert_eq(machine_thread_instructions(machine, debugger_thread(debugger, 1)), own - 1);
    stop = debugger_move(debugger, (Move){MOVE_INSTRUCTION, FORWARD, .thread = 1});
    cr_assert(stop.kind == DEBUG_STEPPED && stop.thread == 1);
    cr_assert_eq(machine_thread_instructions(machine, debugger_thread(debugger, 1)), own);
    end_debugger();
}

Test(run, a_reset_run_repeats_itself, .init = cr_redirect_stdout)
{
    start_run("armel", "race", NULL);
    scheduler_run(run->scheduler, (RunUntil){.instructions = 1000});
    run_save(run);
    run_to_end(run);
    uint64_t total = machine->instructions;
    size_t stacks = stacks_count(machine->stacks);
    for (int i = 0; i < 3; i++) {
        run_reset(run);
        cr_assert(machine->instructions == 1000 && machine->outcome.kind == OUTCOME_RUNNING);
        run_to_end(run);
        cr_assert(machine->outcome.kind == OUTCOME_EXIT && machine->instructions == total);
        cr_assert_eq(stacks_count(machine->stacks), stacks);
    }
    run_destroy(run);
}
