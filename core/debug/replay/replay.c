/* Opening a recording, and running the machine in step with it. */
#include "core/debug/replay/replay_state.h"

#include "core/base/containers.h"
#include "core/machine/findings/findings.h"
#include "core/memory/dormant_code.h"
#include "core/tools/default_tools.h"
#include "core/tools/recorder/recorder.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

Replay *replay_of_machine(Machine *machine, Journal *journal)
{
    Replay *replay = NEW(Replay);
    replay->machine = machine;
    replay->journal = journal;
    arrput(replay->files, -1);
    return replay;
}

static const Platform *platform_numbered(const Replay *replay, uint64_t number)
{
    for (const Platform *const *each = replay->platforms; each && *each; each++) {
        if ((*each)->number == number)
            return *each;
    }
    return NULL;
}

bool replay_note_target(Replay *replay, const Record *record)
{
    const uint64_t *n = record->numbers;
    const Platform *platform = platform_numbered(replay, n[0]);
    if (record->kind != RECORD_MACHINE || !platform || n[1] > ARCH_AARCH64)
        return false;
    /* Each is 0 in a recording from before there was a choice. */
    const uint64_t page_size = n[5] ?: GUEST_PAGE_SIZE, bits = n[6];
    const bool bits_are_possible =
        n[1] == ARCH_ARM ? bits == ADDRESS_BITS_ARM
                         : bits >= FEWEST_ADDRESS_BITS_AARCH64 && bits <= ADDRESS_BITS_AARCH64;
    if (page_size % GUEST_PAGE_SIZE || LARGEST_PAGE_SIZE % page_size ||
        (bits && !bits_are_possible))
        return false;
    char *texts = alloc_string((const char *)record->bytes);
    char *rest = texts;
    Target target = {platform,
                     (Arch)n[1],
                     cpu_model_named(strsep(&rest, "\n")),
                     .lowest_address = n[2],
                     .page_size = (unsigned)page_size,
                     .address_bits = (unsigned)bits,
                     .maps_first_page = n[7] != 0};
    target.cpu_reason = replay_keep_text(replay, rest ? strsep(&rest, "\n") : "");
    target.program = replay_keep_text(replay, rest ? rest : "");
    free(texts);
    if (target.cpu && n[4] == 0)
        target.cpu = cpu_model_as_first_released(target.cpu);
    replay->target = target;
    replay->options.continue_on_fault = n[3];
    return target.cpu &&
           (target.arch != ARCH_AARCH64 || cpu_model_has(target.cpu, FEATURE_AARCH64));
}

static void end_machine(Replay *replay)
{
    if (replay->from_file && replay->machine)
        machine_destroy(replay->machine);
    while (arrlenu(replay->files)) {
        int fd = arrpop(replay->files);
        if (fd >= 0)
            close(fd);
    }
}

void replay_next_program(Replay *replay)
{
    end_machine(replay);
    arrput(replay->files, -1);
    replay->machine = machine_create_with_default_tools(&replay->target, &replay->options);
    replay->machine->tool_changes = CHANGES_NEVER;
    replay->shared = NULL;
    replay_set_position(replay, &(ReplayPosition){.cursor = replay->position.cursor});
}

static bool start_program_at(Replay *replay, JournalCursor cursor)
{
    Record record;
    if (journal_read(replay->journal, &cursor, &record) != JOURNAL_RECORD ||
        !replay_note_target(replay, &record))
        return false;
    replay->position.cursor = cursor;
    replay_next_program(replay);
    return true;
}

bool replay_skip_to_last_program(Replay *replay)
{
    JournalCursor last = journal_last_part(replay->journal);
    return last.frame > 0 && start_program_at(replay, last);
}

Replay *replay_open(const char *path, const Platform *const *platforms,
                    const MachineOptions *options, GuestOutput *output, Failure *failure)
{
    Journal *journal = journal_open(path, failure);
    if (!journal)
        return NULL;
    Replay *replay = replay_of_machine(NULL, journal);
    replay->from_file = true;
    replay->platforms = platforms;
    replay->output = output;
    replay->options = *options;
    if (start_program_at(replay, (JournalCursor){0}))
        return replay;
    fail(failure, STATUS_CANNOT_LOAD, "%s: the recording is damaged or cut short at its very start",
         path);
    replay_close(replay);
    return NULL;
}

static void drop_findings(Replay *replay)
{
    for (size_t i = 0; i < arrlenu(replay->findings); i++)
        finding_free(replay->findings[i]);
    arrfree(replay->findings);
}

void replay_close(Replay *replay)
{
    end_machine(replay);
    if (replay->from_file)
        journal_destroy(replay->journal);
    arrfree(replay->files);
    shfree(replay->texts);
    drop_findings(replay);
    free(replay);
}

static void halt(Replay *replay, ReplayState state, const char *what, bool blames_sharing)
{
    char where[128] = "";
    Symbol symbol;
    const GuestThread *thread = replay->current;
    if (thread) {
        bool named = symbols_at(replay->machine->symbols, thread->regs.pc, &symbol);
        (void)snprintf(where, sizeof where, ", with thread %" PRIu32 " at 0x%" PRIx64 "%s%.64s",
                       thread->id, thread->regs.pc, named ? " in " : "", named ? symbol.name : "");
    }
    blames_sharing &= replay->shared != NULL;
    (void)snprintf(
        replay->problem, sizeof replay->problem, "%s after %" PRIu64 " instructions%s%s%.200s",
        what, replay->machine->instructions, where,
        blames_sharing ? "; changes from outside to shared memory are not recorded, and it had "
                       : "",
        blames_sharing ? replay->shared : "");
    replay->state = state;
}

static bool begin_run(Replay *replay, const Record *record)
{
    const uint64_t *n = record->numbers;
    replay->current = machine_thread_with_id(replay->machine, n[0]);
    replay->position = (ReplayPosition){
        replay->position.cursor,     (uint32_t)n[0], (uint32_t)n[3], n[1], (RunEnding)n[2],
        .hash_kind = (HashKind)n[5], .in_run = true};
    if (replay->current)
        replay->current->regs.r[0] ^= n[4];
    return replay->current && n[1] < INT64_MAX && n[2] <= RUN_FAULTED;
}

static void read_record(Replay *replay)
{
    Record record;
    JournalRead read = journal_read(replay->journal, &replay->position.cursor, &record);
    if (read == JOURNAL_END && !replay->from_file)
        replay->state = REPLAY_EXHAUSTED;
    else if (read == JOURNAL_END)
        halt(replay, REPLAY_EXHAUSTED, "the recording is cut short", false);
    else if (read == JOURNAL_DAMAGED)
        halt(replay, REPLAY_FAILED, "the recording is damaged", false);
    else if (!(record.kind == RECORD_RUN ? begin_run : replay_apply)(replay, &record))
        halt(replay, REPLAY_FAILED,
             "the recording is damaged, or needs more than this host allows,", false);
}

/* A fault is one more attempt at an instruction, which does not count. */
static uint64_t attempts_left(const ReplayPosition *position)
{
    return position->left + (position->ending == RUN_FAULTED);
}

static Stop run_part(Replay *replay, uint64_t budget)
{
    ReplayPosition *position = &replay->position;
    Machine *machine = replay->machine;
    uint64_t before = machine->instructions;
    mem_review_dormant_code(machine->memory, budget > position->left);
    Stop stop = machine_run(machine, replay->current, budget);
    uint64_t executed = machine->instructions - before;
    bool overran = executed > position->left;
    position->left -= min_u64(executed, position->left);

    RunEnding ending = run_ending_of(&stop);
    if (ending == RUN_PAUSED && !overran && attempts_left(position))
        return stop;
    position->in_run = false;
    if (overran || position->left || ending != position->ending ||
        registers_hash(&replay->current->regs, position->hash_kind) != position->hash)
        halt(replay, REPLAY_FAILED, "the replay has diverged from the recording", true);
    return stop;
}

Stop replay_run(Replay *replay, RunUntil until)
{
    const ReplayPosition *position = &replay->position;
    while (replay->state == REPLAY_GOING) {
        if (!position->in_run) {
            read_record(replay);
            continue;
        }
        uint64_t now = replay->machine->instructions;
        uint64_t attempts = attempts_left(position);
        if (attempts && replay->paused) {
            replay->paused = false;
            break;
        }
        if (attempts && (now >= until.instructions || position->thread == until.thread))
            return (Stop){.kind = STOP_BUDGET};
        Stop stop = run_part(replay, min_u64(attempts, until.instructions - now));
        if (stop.kind == STOP_BREAKPOINT || stop.kind == STOP_WATCHPOINT)
            return stop;
    }
    return (Stop){.kind = STOP_INTERRUPT};
}

uint64_t replay_last_ran(Replay *replay, ReplayPosition position, uint64_t instructions,
                         uint32_t thread, uint64_t limit)
{
    uint64_t last = 0;
    Record record = {RECORD_RUN, .numbers = {position.thread, position.left}};
    do {
        if (record.kind != RECORD_RUN || record.numbers[1] == 0)
            continue;
        instructions += record.numbers[1];
        if (record.numbers[0] == thread)
            last = min_u64(instructions, limit);
    } while (instructions < limit &&
             journal_read(replay->journal, &position.cursor, &record) == JOURNAL_RECORD);
    return last;
}

void replay_set_position(Replay *replay, const ReplayPosition *position)
{
    replay->position = *position;
    replay->current = machine_thread_with_id(replay->machine, position->thread);
    replay->state = REPLAY_GOING;
    drop_findings(replay);
}

Journal *replay_journal(const Replay *replay)
{
    return replay->journal;
}

void replay_stop_output(Replay *replay)
{
    replay->output = NULL;
}

ReplayPosition replay_position(const Replay *replay)
{
    return replay->position;
}

void replay_pause(Replay *replay)
{
    replay->paused = true;
    machine_interrupt(replay->machine);
}

Machine *replay_machine(const Replay *replay)
{
    return replay->machine;
}

GuestThread *replay_current(const Replay *replay)
{
    return replay->current;
}

ReplayState replay_state(const Replay *replay)
{
    return replay->state;
}

const char *replay_problem(const Replay *replay)
{
    return replay->problem;
}
