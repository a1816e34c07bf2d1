/* Does to the machine what the guest system once did. Records are untrusted. */
#include "core/debug/replay/replay_state.h"

#include "core/base/containers.h"
#include "core/explain/report/json.h"
#include "core/machine/extra_features.h"
#include "core/machine/findings/findings.h"
#include "core/tools/recorder/file_reads.h"
#include "core/tools/recorder/recorder.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

const char *replay_keep_text(Replay *replay, const char *text)
{
    if (!replay->texts)
        sh_new_arena(replay->texts);
    if (shgeti(replay->texts, text) < 0)
        shputs(replay->texts, (__typeof__(*replay->texts)){(char *)text});
    return shgetp(replay->texts, text)->key;
}

static const char *text_of(const Record *record)
{
    return record->size ? (const char *)record->bytes : NULL;
}

static GuestThread *thread_of(const Replay *replay, const Record *record)
{
    return machine_thread_with_id(replay->machine, record->numbers[0]);
}

static bool set_registers(Replay *replay, const Record *record)
{
    const size_t word = sizeof(uint64_t);
    GuestThread *thread = thread_of(replay, record);
    if (!thread || record->size % (1 + word))
        return false;
    for (const uint8_t *at = record->bytes; at < record->bytes + record->size; at += 1 + word) {
        if (*at >= REGISTER_WORDS)
            return false;
        memcpy((uint8_t *)&thread->regs + *at * word, at + 1, word);
    }
    return true;
}

static bool describe_thread(Replay *replay, const Record *record)
{
    GuestThread *thread = thread_of(replay, record);
    if (!thread)
        thread = machine_add_thread(replay->machine);
    thread->system_id = (uint32_t)record->numbers[1];
    (void)snprintf(thread->name, sizeof thread->name, "%s", (const char *)record->bytes);
    return thread->id == record->numbers[0];
}

static bool end_thread(Replay *replay, const Record *record)
{
    GuestThread *thread = thread_of(replay, record);
    if (thread == replay->current)
        replay->current = NULL;
    if (thread)
        machine_remove_thread(replay->machine, thread);
    return thread != NULL;
}

static bool write_memory(Replay *replay, const Record *record)
{
    return mem_poke(replay->machine->memory, record->numbers[0], record->bytes, record->size);
}

static int file_numbered(const Replay *replay, uint64_t number)
{
    return number < arrlenu(replay->files) ? replay->files[number] : -1;
}

static void close_passing_file(Replay *replay)
{
    if (replay->files[0] >= 0)
        close(replay->files[0]);
    replay->files[0] = -1;
}

static bool create_file(Replay *replay, const Record *record)
{
    uint64_t number = record->numbers[0];
    if (number > arrlenu(replay->files))
        return false;
    if (number == arrlenu(replay->files))
        arrput(replay->files, -1);
    close_passing_file(replay);
    if (replay->files[number] >= 0)
        return true; /* it is being read again, after a step back */
    replay->files[number] = memfd_create("faultline", MFD_CLOEXEC);
    return ftruncate(replay->files[number], (off_t)record->numbers[1]) == 0;
}

static bool is_unchanged_file(int fd, const Record *record)
{
    struct stat now;
    const uint64_t *then = record->numbers;
    return fd >= 0 && fstat(fd, &now) == 0 && now.st_ino == then[0] &&
           (uint64_t)now.st_size == then[1] && (uint64_t)now.st_mtim.tv_sec == then[2] &&
           (uint64_t)now.st_mtim.tv_nsec == then[3];
}

/* A read leaves its file open, as the next is usually of the same one. */
static bool reopen_file(Replay *replay, const Record *record)
{
    if (replay->from_file)
        return false;
    if (is_unchanged_file(replay->files[0], record))
        return true;
    close_passing_file(replay);
    replay->files[0] = open((const char *)record->bytes, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    return is_unchanged_file(replay->files[0], record);
}

static bool read_file(Replay *replay, const Record *record)
{
    GuestMemory *memory = replay->machine->memory;
    const uint64_t *n = record->numbers;
    struct iovec spans[IOV_MAX];
    if (replay->from_file)
        return false;
    const size_t count = mem_spans(memory, n[0], n[1], ACCESS_WRITE, spans, COUNT_OF(spans));
    const bool is_whole = preadv(replay->files[0], spans, (int)count, (off_t)n[2]) == (ssize_t)n[1];
    if (is_whole)
        mem_wrote(memory, n[0], n[1]);
    return is_whole && file_read_sample(memory, n[0], n[1]) == n[3];
}

/* It changed nothing, and is there for those who read the journal. */
static bool pass_over(Replay *replay, const Record *record)
{
    (void)replay, (void)record;
    return true;
}

static bool fill_file(Replay *replay, const Record *record)
{
    return pwrite(file_numbered(replay, record->numbers[0]), record->bytes, record->size,
                  (off_t)record->numbers[1]) == (ssize_t)record->size;
}

static bool change_layout(Replay *replay, const Record *record)
{
    GuestMemory *memory = replay->machine->memory;
    const uint64_t *n = record->numbers;
    if (n[3] > REGION_SYSTEM)
        return false;
    Region region = {n[0], n[1],      (Permissions)n[2], (RegionKind)n[3], text_of(record),
                     n[4], n[5] != 0, (uint32_t)n[6]};
    uint64_t size = region.end - region.start;
    switch (record->kind) {
    case RECORD_MAP: {
        int fd = n[7] ? file_numbered(replay, n[8]) : -1;
        bool mapped = (!n[7] || fd >= 0) && mem_map(memory, &region, fd) == 0;
        close_passing_file(replay);
        return mapped;
    }
    case RECORD_UNMAP:
        return mem_unmap(memory, region.start, size) == 0;
    case RECORD_PROTECT:
        return mem_protect(memory, region.start, size, region.permissions) == 0 &&
               mem_change_tag(memory, region.start, size, ~0U, region.tag) == 0;
    case RECORD_REMAP:
        return mem_remap(memory, n[7], n[8], region.start, size) == 0;
    case RECORD_ALIAS:
        return mem_alias(memory, &region, n[7]) == 0;
    default:
        return mem_discard(memory, region.start, size) == 0;
    }
}

static bool declare_stack(Replay *replay, const Record *record)
{
    const uint64_t *n = record->numbers;
    StackSpec spec = {
        (StackKind)n[0], (uint32_t)n[1], n[2], n[3], n[4], .origin.wrappers = (unsigned)n[5]};
    const size_t calls_size = sizeof spec.origin.calls;
    if (n[0] > STACK_OTHER || n[5] > COUNT_OF(spec.origin.calls) || record->size < calls_size)
        return false;
    memcpy(spec.origin.calls, record->bytes, calls_size);
    if (record->size > calls_size)
        spec.setting = replay_keep_text(replay, (const char *)record->bytes + calls_size);
    stacks_declare(replay->machine->stacks, &spec);
    return true;
}

static bool retire_stack(Replay *replay, const Record *record)
{
    Stacks *stacks = replay->machine->stacks;
    for (size_t i = stacks_count(stacks); i-- > 0;) {
        const StackSpec *spec = stack_spec(stacks_at(stacks, i));
        if (spec->kind == record->numbers[0] && spec->top == record->numbers[1]) {
            stacks_retire(stacks, (Stack *)stacks_at(stacks, i));
            return true;
        }
    }
    return false;
}

static bool enter_handler(Replay *replay, const Record *record)
{
    GuestThread *thread = thread_of(replay, record);
    Fault overflow;
    /* If the frame did not fit then either, the records that follow say what became of that. */
    bool fitted = thread && machine_enter_handler(replay->machine, thread, record->numbers[1],
                                                  record->numbers[2], &overflow);
    (void)fitted;
    return thread != NULL;
}

static bool add_features(Replay *replay, const Record *record)
{
    const CpuModel *model = cpu_model_named((const char *)record->bytes);
    if (model)
        machine_add_features(replay->machine,
                             (ExtraFeatures){record->numbers[0], record->numbers[1], model});
    return model != NULL;
}

static bool set_thread_block(Replay *replay, const Record *record)
{
    GuestThread *thread = thread_of(replay, record);
    if (thread)
        machine_set_thread_block(replay->machine, thread, record->numbers[1], record->numbers[2]);
    return thread != NULL;
}

static bool change_symbols(Replay *replay, const Record *record)
{
    Symbols *symbols = replay->machine->symbols;
    const uint64_t *n = record->numbers;
    const char *path = text_of(record);
    if (!path) {
        symbols_remove_range(symbols, n[0], n[1]);
        return true;
    }
    if (path[0] != '/')
        return false;
    if (replay->from_file)
        symbols_provide_file(symbols, path, n[4] ? file_numbered(replay, n[4]) : -1);
    (n[3] ? symbols_add_image : symbols_add_mapping)(symbols, path, n[0], n[1], n[2]);
    return true;
}

static bool give_output(Replay *replay, const Record *record)
{
    JournalCursor at = replay->position.cursor;
    JournalCursor given = replay->output_end;
    if (record->numbers[0] < STREAM_STDOUT || record->numbers[0] > STREAM_MESSAGE)
        return false;
    if (!replay->output || at.frame < given.frame ||
        (at.frame == given.frame && at.offset <= given.offset))
        return true;
    replay->output_end = at;
    replay->output(replay->machine->options.context, (OutputStream)record->numbers[0],
                   record->bytes, record->size);
    return true;
}

static bool note_sharing(Replay *replay, const Record *record)
{
    replay->shared = replay_keep_text(replay, (const char *)record->bytes);
    return true;
}

static bool keep_finding(Replay *replay, const Record *record)
{
    json_t *object = json_loadb((const char *)record->bytes, record->size, 0, NULL);
    Finding *finding = object ? finding_from_json(object) : NULL;
    json_decref(object);
    if (finding)
        arrput(replay->findings, finding);
    return finding != NULL;
}

/* A check may be running now that was not when the run was recorded. */
static bool is_news(const Replay *replay, const Finding *finding)
{
    for (size_t i = 0; i < arrlenu(replay->findings); i++) {
        if (replay->findings[i]->kind == finding->kind)
            return false;
    }
    const FindingKind kind = finding->kind;
    return (kind >= FINDING_HEAP_OVERFLOW && kind <= FINDING_UNINITIALISED) ||
           kind == FINDING_STALE_CACHE || kind == FINDING_CLOBBERED_REGISTER ||
           kind == FINDING_SP_ALIGNMENT || kind == FINDING_ARITHMETIC;
}

static void adopt_findings(Replay *replay)
{
    Findings *findings = replay->machine->findings;
    Finding **found = findings_take_all(findings);
    for (size_t i = 0; i < arrlenu(found); i++) {
        if (is_news(replay, found[i]))
            findings_record(findings, NULL, found[i]);
        else
            finding_free(found[i]);
    }
    arrfree(found);
    for (size_t i = 0; i < arrlenu(replay->findings); i++) {
        findings_record(findings, NULL, replay->findings[i]);
        findings_keep_latest(findings);
    }
    arrfree(replay->findings);
}

static bool end_program(Replay *replay, const Record *record)
{
    if (!replay_note_target(replay, record))
        return false;
    adopt_findings(replay);
    replay->state = REPLAY_REPLACED;
    (void)snprintf(replay->problem, sizeof replay->problem, "the program calls execve here");
    return true;
}

static bool end_run(Replay *replay, const Record *record)
{
    Machine *machine = replay->machine;
    uint64_t kind = record->numbers[0];
    int code = (int)record->numbers[1];
    if (kind > OUTCOME_DEADLOCK || (kind != OUTCOME_EXIT && (code < 0 || code >= NSIG)))
        return false;
    adopt_findings(replay);
    machine->outcome = (Outcome){(OutcomeKind)kind, code};
    replay->state = kind == OUTCOME_RUNNING ? REPLAY_EXHAUSTED : REPLAY_ENDED;
    (void)snprintf(replay->problem, sizeof replay->problem, "%s", (const char *)record->bytes);
    return true;
}

bool replay_apply(Replay *replay, const Record *record)
{
    static bool (*const effects[RECORD_KIND_COUNT])(Replay *, const Record *) = {
        [RECORD_MACHINE] = end_program,
        [RECORD_REGISTERS] = set_registers,
        [RECORD_THREAD] = describe_thread,
        [RECORD_THREAD_END] = end_thread,
        [RECORD_WRITE] = write_memory,
        [RECORD_FILE] = create_file,
        [RECORD_FILE_DATA] = fill_file,
        [RECORD_MAP] = change_layout,
        [RECORD_UNMAP] = change_layout,
        [RECORD_PROTECT] = change_layout,
        [RECORD_REMAP] = change_layout,
        [RECORD_ALIAS] = change_layout,
        [RECORD_DISCARD] = change_layout,
        [RECORD_STACK] = declare_stack,
        [RECORD_STACK_END] = retire_stack,
        [RECORD_HANDLER] = enter_handler,
        [RECORD_THREAD_BLOCK] = set_thread_block,
        [RECORD_SYMBOLS] = change_symbols,
        [RECORD_OUTPUT] = give_output,
        [RECORD_SHARED] = note_sharing,
        [RECORD_FINDING] = keep_finding,
        [RECORD_END] = end_run,
        [RECORD_EXTRA_FEATURES] = add_features,
        [RECORD_FAILED_REQUEST] = pass_over,
        [RECORD_FILE_PATH] = reopen_file,
        [RECORD_FILE_READ] = read_file,
    };
    return effects[record->kind] && effects[record->kind](replay, record);
}
