/* Follows a machine's events, and writes each as a record that a replay can act on. */
#include "core/tools/recorder/recorder.h"

#include "core/base/clock.h"
#include "core/base/containers.h"
#include "core/explain/diagnose/diagnose.h"
#include "core/explain/report/json.h"
#include "core/memory/snapshot.h"
#include "core/tools/recorder/file_reads.h"

#include <fcntl.h>
#include <string.h>

enum {
    /* These bound what a killed process loses. */
    LONGEST_RUN = 1 << 25,
    FLUSH_INTERVAL_NS = 50 * 1000 * 1000,
    WAIT_FLUSH_INTERVAL_NS = 1000 * 1000, /* on average, after a burst of so many: */
    WAIT_FLUSH_BURST = 32,
    /* Of system calls that come faster than this, most get only their first arguments hashed. */
    WHOLE_HASH_INTERVAL = 1 << 13,
    PARTIAL_HASH_REGISTERS = 3,
    LARGEST_SMALL_WRITE = 512,
    LARGEST_LIGHT_WRITE = 32 << 20,
};

struct Recorder {
    Tool *tool;
    Machine *machine;
    Journal *journal;
    StoredFiles files;
    FileReads reads;
    uint64_t calls;
    bool running, in_child, saw_sharing;
    uint64_t run_start, r0_change, whole_hash_due;
    uint64_t flushed_ns, wait_flush_due_ns;
    size_t registers_size;      /* less the vectors that ARM lacks */
    GuestThread **known;        /* by id: each thread as the journal has it */
    const GuestThread **unseen; /* new ones, whose first registers are not noted yet */
};

/* What happens while the machine runs happens again in a replay. */
static bool is_listening(const Recorder *recorder)
{
    return !recorder->running;
}

#define ADD_TEXT(recorder, kind, text, ...)                                                        \
    memcpy(JOURNAL_ADD((recorder)->journal, kind, strlen(text), __VA_ARGS__), text,                \
           strlen(text) + 1)

static inline uint32_t hash_of_first(const Registers *regs, size_t count, uint32_t status)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += regs->r[i] * (2 * i + 1);
    uint64_t hash = sum * 0x9e3779b97f4a7c15 + regs->pc + 3 * regs->sp + 5 * (uint64_t)status;
    return (uint32_t)(hash ^ hash >> 32);
}

inline uint32_t registers_hash(const Registers *regs, HashKind kind)
{
    if (kind == HASH_OF_CALL)
        return (uint16_t)hash_of_first(regs, PARTIAL_HASH_REGISTERS, 0);
    return kind == HASH_OF_ALL ? hash_of_first(regs, COUNT_OF(regs->r), regs->status)
                               : hash_of_first(regs, PARTIAL_HASH_REGISTERS, regs->status);
}

RunEnding run_ending_of(const Stop *stop)
{
    if (stop->kind == STOP_FAULT)
        return RUN_FAULTED;
    return stop->kind == STOP_SVC ? RUN_CALLED_SYSTEM : RUN_PAUSED;
}

static void sync_registers(Recorder *recorder, const GuestThread *thread)
{
    const size_t word = sizeof(uint64_t);
    uint8_t changes[REGISTER_WORDS * (1 + sizeof(uint64_t))];
    size_t size = 0;
    for (size_t i = 0; i < recorder->registers_size / word; i++) {
        uint8_t *old = (uint8_t *)&recorder->known[thread->id]->regs + i * word;
        const uint8_t *now = (const uint8_t *)&thread->regs + i * word;
        if (memcmp(old, now, word) == 0)
            continue;
        memcpy(old, now, word);
        changes[size] = (uint8_t)i;
        memcpy(changes + size + 1, now, word);
        size += 1 + word;
    }
    if (size)
        memcpy(JOURNAL_ADD(recorder->journal, RECORD_REGISTERS, size, thread->id), changes, size);
}

static inline void sync_identity(Recorder *recorder, const GuestThread *thread)
{
    GuestThread *known = recorder->known[thread->id];
    if (known->system_id != thread->system_id ||
        memcmp(known->name, thread->name, sizeof known->name) != 0) {
        ADD_TEXT(recorder, RECORD_THREAD, thread->name, thread->id, thread->system_id);
        known->system_id = thread->system_id;
        memcpy(known->name, thread->name, sizeof known->name);
    }
}

static void sync_thread(Recorder *recorder, const GuestThread *thread)
{
    sync_identity(recorder, thread);
    sync_registers(recorder, thread);
}

void recorder_sync(Recorder *recorder)
{
    for (size_t i = 0; i < arrlenu(recorder->machine->threads); i++)
        sync_thread(recorder, recorder->machine->threads[i]);
}

static void remember_thread(Recorder *recorder, const GuestThread *thread)
{
    while (arrlenu(recorder->known) <= thread->id)
        arrput(recorder->known, NULL);
    recorder->known[thread->id] = NEW(GuestThread);
    *recorder->known[thread->id] = *thread;
}

static void thread_created(Tool *tool, GuestThread *thread)
{
    Recorder *recorder = tool->data;
    if (!is_listening(recorder))
        return;
    remember_thread(recorder, thread);
    arrput(recorder->unseen, thread);
    JOURNAL_ADD(recorder->journal, RECORD_THREAD, 0, thread->id);
}

static inline void sync_new_threads(Recorder *recorder)
{
    while (arrlenu(recorder->unseen))
        sync_thread(recorder, arrpop(recorder->unseen));
}

static void thread_removed(Tool *tool, GuestThread *thread)
{
    Recorder *recorder = tool->data;
    if (!is_listening(recorder))
        return;
    sync_new_threads(recorder);
    JOURNAL_ADD(recorder->journal, RECORD_THREAD_END, 0, thread->id);
    free(recorder->known[thread->id]);
    recorder->known[thread->id] = NULL;
}

/* Each write ends a compressed frame, so they are kept apart, even before a wait. */
static void flush(Tool *tool, FlushCause cause)
{
    Recorder *recorder = tool->data;
    uint64_t now_ns = clock_ns(CLOCK_MONOTONIC_COARSE);
    uint64_t due_ns = max_u64(recorder->wait_flush_due_ns, now_ns);
    if (cause == FLUSH_BEFORE_WAIT &&
        due_ns - now_ns < (uint64_t)WAIT_FLUSH_BURST * WAIT_FLUSH_INTERVAL_NS)
        recorder->wait_flush_due_ns = due_ns + WAIT_FLUSH_INTERVAL_NS;
    else if (now_ns - recorder->flushed_ns < FLUSH_INTERVAL_NS)
        return;
    journal_flush(recorder->journal);
    recorder->flushed_ns = now_ns;
}

static void before_run(Tool *tool, GuestThread *thread, uint64_t *budget)
{
    Recorder *recorder = tool->data;
    sync_new_threads(recorder);
    sync_identity(recorder, thread);
    /* Most often only r0 has changed, to a call's result, and the run's record holds that. */
    const Registers *known = &recorder->known[thread->id]->regs;
    if (memcmp(&known->r[1], &thread->regs.r[1], recorder->registers_size - sizeof *known->r) != 0)
        sync_registers(recorder, thread);
    recorder->r0_change = known->r[0] ^ thread->regs.r[0];
    recorder->running = true;
    recorder->run_start = recorder->machine->instructions;
    *budget = min_u64(*budget, LONGEST_RUN);
}

static void add_run(Recorder *recorder, const GuestThread *thread, RunEnding ending)
{
    recorder->running = false;
    recorder->calls += ending == RUN_CALLED_SYSTEM;
    uint64_t now = recorder->machine->instructions;
    const HashKind kind =
        ending == RUN_CALLED_SYSTEM && now < recorder->whole_hash_due ? HASH_OF_FIRST : HASH_OF_ALL;
    if (kind == HASH_OF_ALL)
        recorder->whole_hash_due = now + WHOLE_HASH_INTERVAL;
    JOURNAL_ADD(recorder->journal, RECORD_RUN, 0, thread->id, now - recorder->run_start, ending,
                registers_hash(&thread->regs, kind), recorder->r0_change, kind);
}

static void after_run(Tool *tool, GuestThread *thread, const Stop *stop)
{
    Recorder *recorder = tool->data;
    RunEnding ending = run_ending_of(stop);
    /* A file's length can change unrecorded, so a replay is not asked to find its end. */
    if (ending == RUN_FAULTED && stop->fault.kind == FAULT_PAST_FILE_END)
        ending = RUN_PAUSED;
    add_run(recorder, thread, ending);
    memcpy(&recorder->known[thread->id]->regs, &thread->regs, recorder->registers_size);
}

/* The journal has two runs, as it would if the call had ended the first. */
static void before_call_in_run(Tool *tool, GuestThread *thread)
{
    Recorder *recorder = tool->data;
    recorder->running = false;
    recorder->calls++;
    journal_add_call(recorder->journal, thread->id,
                     recorder->machine->instructions - recorder->run_start,
                     (uint16_t)registers_hash(&thread->regs, HASH_OF_CALL), recorder->r0_change);
    recorder->r0_change = thread->regs.r[0];
}

static void after_call_in_run(Tool *tool, GuestThread *thread)
{
    Recorder *recorder = tool->data;
    recorder->r0_change ^= thread->regs.r[0];
    recorder->running = true;
    recorder->run_start = recorder->machine->instructions;
}

static void entering_handler(Tool *tool, GuestThread *thread, GuestAddr handler_sp,
                             GuestAddr restorer)
{
    Recorder *recorder = tool->data;
    if (!is_listening(recorder))
        return;
    sync_thread(recorder, thread);
    JOURNAL_ADD(recorder->journal, RECORD_HANDLER, 0, thread->id, handler_sp, restorer);
}

static void thread_block_set(Tool *tool, GuestThread *thread, AddressRange block)
{
    Recorder *recorder = tool->data;
    if (is_listening(recorder))
        JOURNAL_ADD(recorder->journal, RECORD_THREAD_BLOCK, 0, thread->id, block.start,
                    block.end - block.start);
}

static void features_added(Tool *tool, const ExtraFeatures *extra)
{
    Recorder *recorder = tool->data;
    if (is_listening(recorder))
        ADD_TEXT(recorder, RECORD_EXTRA_FEATURES, extra->model->name, extra->start, extra->end);
}

static void printed(Tool *tool, OutputStream stream, const void *data, size_t size)
{
    Recorder *recorder = tool->data;
    for (size_t done = 0, step; done < size; done += step) {
        step = min_u64(size - done, MAX_RECORD_BYTES);
        memcpy(JOURNAL_ADD(recorder->journal, RECORD_OUTPUT, step, stream),
               (const uint8_t *)data + done, step);
    }
}

/* False if the range runs past the end of a mapped file. */
static bool add_contents(Recorder *recorder, GuestAddr start, GuestAddr end)
{
    for (size_t step; start < end; start += step) {
        step = min_u64(end - start, MAX_RECORD_BYTES);
        uint8_t *capacity = JOURNAL_ADD(recorder->journal, RECORD_WRITE, step, start);
        if (!mem_peek(recorder->machine->memory, start, capacity, step)) {
            memset(capacity, 0, step);
            return false;
        }
    }
    return true;
}

static void add_layout(Recorder *recorder, RecordKind kind, const Region *region, uint64_t first,
                       uint64_t second)
{
    const char *name = region->name ? region->name : "";
    ADD_TEXT(recorder, kind, name, region->start, region->end, region->permissions, region->kind,
             region->file_offset, region->shared, region->tag, first, second);
}

static void note_sharing(Recorder *recorder, const Region *region)
{
    const char *name = region->name ? region->name : "anonymous memory";
    ADD_TEXT(recorder, RECORD_SHARED, name, 0);
    recorder->saw_sharing = true;
}

static void add_map(Recorder *recorder, const MemoryChange *change)
{
    const Region *region = &change->region;
    uint64_t file = 0;
    bool has_file =
        change->fd != -1 && stored_files_add_mapped(&recorder->files, change->fd, region, &file);
    add_layout(recorder, RECORD_MAP, region, has_file, file);
    if (region->shared && (change->fd == -1 ? recorder->machine->has_forked
                                            : (fcntl(change->fd, F_GETFL) & O_ACCMODE) != O_RDONLY))
        note_sharing(recorder, region);
}

/* The journal may not have the part of a file that a mapping grows into. */
static void add_remap(Recorder *recorder, const MemoryChange *change)
{
    Region moved = change->region;
    if (change->from_file)
        moved.end = min_u64(moved.end, moved.start + change->source_size);
    add_layout(recorder, RECORD_REMAP, &moved, change->source, change->source_size);
    if (moved.end == change->region.end)
        return;
    Region tail = *mem_region_at(recorder->machine->memory, moved.end);
    tail.file_offset += moved.end - tail.start;
    tail.start = moved.end;
    tail.end = change->region.end;
    add_layout(recorder, RECORD_MAP, &tail, false, 0);
    GuestAddr page = tail.start;
    while (page < tail.end && add_contents(recorder, page, page + GUEST_PAGE_SIZE))
        page += GUEST_PAGE_SIZE;
}

static bool add_small_write(Recorder *recorder, GuestAddr start, size_t size)
{
    GuestMemory *memory = recorder->machine->memory;
    uint8_t copy[LARGEST_SMALL_WRITE];
    const void *bytes = mem_plain_span(memory, start, size, ACCESS_READ);
    if (!bytes && !mem_peek(memory, start, copy, size))
        return false;
    journal_add_write(recorder->journal, start, bytes ?: copy, size);
    return true;
}

static void add_write(Recorder *recorder, const MemoryChange *change)
{
    const bool is_light = recorder->files.stores_paths;
    const uint64_t size = change->region.end - change->region.start;
    if (size <= LARGEST_SMALL_WRITE && add_small_write(recorder, change->region.start, size))
        return;
    if (is_light && change->from_file &&
        file_reads_add(&recorder->reads, recorder->journal, recorder->machine->memory, change,
                       recorder->calls))
        return;
    if (is_light && size > LARGEST_LIGHT_WRITE)
        recorder->files.is_incomplete = true;
    else
        add_contents(recorder, change->region.start, change->region.end);
}

static void memory_changed(Tool *tool, const MemoryChange *change)
{
    static const RecordKind kinds[] = {
        [CHANGE_UNMAP] = RECORD_UNMAP,
        [CHANGE_PROTECT] = RECORD_PROTECT,
        [CHANGE_ALIAS] = RECORD_ALIAS,
        [CHANGE_DISCARD] = RECORD_DISCARD,
    };
    Recorder *recorder = tool->data;
    if (!is_listening(recorder))
        return;
    if (change->kind == CHANGE_WRITE)
        add_write(recorder, change);
    else if (change->kind == CHANGE_MAP)
        add_map(recorder, change);
    else if (change->kind == CHANGE_REMAP)
        add_remap(recorder, change);
    else
        add_layout(recorder, kinds[change->kind], &change->region, change->source, 0);
}

static void symbols_changed(Tool *tool, const SymbolsChange *change)
{
    Recorder *recorder = tool->data;
    if (!is_listening(recorder))
        return;
    const char *path = change->path ? change->path : "";
    uint64_t file = change->path ? stored_files_add_program(&recorder->files, path) : 0;
    ADD_TEXT(recorder, RECORD_SYMBOLS, path, change->start, change->end, change->offset_or_bias,
             change->is_image, file);
}

static void stack_changed(Tool *tool, const StackSpec *spec, bool declared)
{
    Recorder *recorder = tool->data;
    const char *setting = spec->setting ? spec->setting : "";
    const StackOrigin *origin = &spec->origin;
    if (is_listening(recorder) && declared) {
        uint8_t *capacity = JOURNAL_ADD(
            recorder->journal, RECORD_STACK, sizeof origin->calls + strlen(setting), spec->kind,
            spec->thread, spec->top, spec->size, spec->overhead, origin->wrappers);
        memcpy(mempcpy(capacity, origin->calls, sizeof origin->calls), setting,
               strlen(setting) + 1);
    } else if (is_listening(recorder) && spec->kind != STACK_OTHER) {
        JOURNAL_ADD(recorder->journal, RECORD_STACK_END, 0, spec->kind, spec->top);
    }
}

static void add_machine(Recorder *recorder)
{
    const Machine *machine = recorder->machine;
    const Target *target = &machine->target;
    char *texts =
        alloc_printf("%s\n%s\n%s", target->cpu->name, target->cpu_reason ? target->cpu_reason : "",
                     target->program ? target->program : "");
    ADD_TEXT(recorder, RECORD_MACHINE, texts, target->platform->number, target->arch,
             target->lowest_address, machine->options.continue_on_fault, CPU_REVISION,
             target->page_size, target->address_bits, target->maps_first_page);
    free(texts);
}

const Region *recorder_shared_region(const Recorder *recorder)
{
    return mem_shared_with_host(recorder->machine->memory, recorder->machine->has_forked);
}

/* What the child writes to memory that it shares will not be recorded. */
static void forking(Tool *tool)
{
    Recorder *recorder = tool->data;
    const Region *region = recorder_shared_region(recorder);
    if (!region)
        return;
    note_sharing(recorder, region);
    if (recorder->files.keeps_programs)
        findings_unimplemented(recorder->machine, recorder->machine->threads[0],
                               "recording what a child process writes to shared memory (%s)",
                               region->name ? region->name : "anonymous");
}

/* A recording and a debugger follow the first process. */
static void forked(Tool *tool)
{
    Recorder *recorder = tool->data;
    recorder->in_child = !recorder->files.stores_paths;
    if (recorder->in_child)
        tool_mute(tool, true);
}

static void request_failed(Tool *tool, const GuestThread *thread, const FailedRequest *request)
{
    Recorder *recorder = tool->data;
    const size_t size =
        strlen(request->name) + strlen(request->reason) + strlen(request->subject) + 2;
    char *at = (char *)JOURNAL_ADD(recorder->journal, RECORD_FAILED_REQUEST, size, thread->id);
    stpcpy(stpcpy(stpcpy(stpcpy(stpcpy(at, request->name), "\n"), request->reason), "\n"),
           request->subject);
}

static void stop(Tool *tool)
{
    Recorder *recorder = tool->data;
    for (size_t i = 0; i < arrlenu(recorder->known); i++)
        free(recorder->known[i]);
    arrfree(recorder->known);
    arrfree(recorder->unseen);
    stored_files_free(&recorder->files);
}

#define RECORDED_EVENTS                                                                            \
    .stop = stop, .thread_created = thread_created, .thread_removed = thread_removed,              \
    .thread_block_set = thread_block_set, .entering_handler = entering_handler,                    \
    .before_run = before_run, .after_run = after_run, .memory_changed = memory_changed,            \
    .symbols_changed = symbols_changed, .stack_changed = stack_changed, .forking = forking,        \
    .forked = forked, .features_added = features_added, .request_failed = request_failed

static const ToolType history_tool = {"history", sizeof(Recorder),
                                      .events = {RECORDED_EVENTS,
                                                 .before_call_in_run = before_call_in_run,
                                                 .after_call_in_run = after_call_in_run}};

static const ToolType recording_tool = {
    "recording", sizeof(Recorder), .events = {RECORDED_EVENTS, .printed = printed, .flush = flush}};

Recorder *recorder_start(Machine *machine, Journal *journal, RecorderUse use)
{
    const bool whole = use == RECORD_FOR_FILE;
    Tool *tool = machine_attach(machine, whole ? &recording_tool : &history_tool, NULL);
    Recorder *recorder = tool->data;
    *recorder = (Recorder){
        tool, machine, journal,
        .files = {journal, .keeps_programs = whole, .stores_paths = use == RECORD_IN_BACKGROUND}};
    recorder->registers_size =
        machine->target.arch == ARCH_ARM ? offsetof(Registers, vector[32]) : sizeof(Registers);
    if (whole) {
        add_machine(recorder);
        machine->tool_changes = CHANGES_BETWEEN_RUNS;
    }
    for (size_t i = 0; i < arrlenu(machine->threads); i++)
        remember_thread(recorder, machine->threads[i]);
    return recorder;
}

static void add_findings(Recorder *recorder)
{
    Finding *const *findings = findings_list(recorder->machine->findings);
    for (size_t i = 0; i < arrlenu(findings); i++) {
        json_t *object = finding_to_json(findings[i]);
        char *text = json_dumps(object, JSON_COMPACT);
        if (text && strlen(text) <= MAX_RECORD_BYTES)
            ADD_TEXT(recorder, RECORD_FINDING, text, 0);
        free(text);
        json_decref(object);
    }
}

int recorder_before_exec(Recorder *recorder)
{
    add_findings(recorder);
    return journal_flush(recorder->journal);
}

int recorder_write_end(Recorder *recorder, const char *reason)
{
    const Machine *machine = recorder->machine;
    recorder_sync(recorder);
    add_findings(recorder);
    ADD_TEXT(recorder, RECORD_END, reason, machine->outcome.kind, (uint32_t)machine->outcome.code);
    return journal_flush(recorder->journal);
}

void recorder_stop(Recorder *recorder)
{
    machine_detach(recorder->tool);
}

bool recorder_is_on(const Recorder *recorder)
{
    return recorder && !recorder->in_child;
}

void recorder_mute(Recorder *recorder, bool muted)
{
    tool_mute(recorder->tool, muted || recorder->in_child);
}

bool recorder_is_incomplete(const Recorder *recorder)
{
    return recorder->files.is_incomplete;
}

void recorder_clear_incomplete(Recorder *recorder)
{
    recorder->files.is_incomplete = false;
}

bool recorder_saw_sharing(Recorder *recorder, bool forget)
{
    bool saw = recorder->saw_sharing;
    recorder->saw_sharing &= !forget;
    return saw;
}
