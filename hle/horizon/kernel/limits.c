/* Counts the kernel objects of each kind, and reports who holds them when there are too many. */
#include "hle/horizon/kernel/limits.h"

#include "hle/horizon/kernel/memory.h"

#include "core/base/alloc.h"
#include "core/base/containers.h"
#include "hle/horizon/text.h"
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

void console_refuses(const Thread *caller, const char *help, const char *format, ...)
{
    Machine *machine = caller->horizon->machine;
    va_list arguments;
    va_start(arguments, format);
    char *message = alloc_vprintf(format, arguments);
    va_end(arguments);
    if (!findings_count_repeated_text(machine->findings, FINDING_CONSOLE_LIMIT, message)) {
        Finding *finding =
            diagnose_here(machine, caller->task->thread, FINDING_CONSOLE_LIMIT, "%s", message);
        if (help)
            finding_help(finding, "%s", help);
        findings_add(machine, finding);
    }
    free(message);
}

/* Kernel objects. The limits are those that Luma3DS's process manager gives an application. */

static const struct {
    uint64_t limit;
    const char *plural;
    Result refusal;
} resources[RESOURCE_COUNT] = {
    [RESOURCE_PRIORITY] = {.limit = HIGHEST_PRIORITY},
    [RESOURCE_THREADS] = {32, "threads", 0xc860180c},
    [RESOURCE_EVENTS] = {32, "events", 0xc860180f},
    [RESOURCE_MUTEXES] = {32, "mutexes", 0xc860180d},
    [RESOURCE_SEMAPHORES] = {8, "semaphores", 0xc860180e},
    [RESOURCE_TIMERS] = {8, "timers", 0xc8601810},
    [RESOURCE_BLOCKS] = {16, "memory blocks", 0xc860180b},
    [RESOURCE_ARBITERS] = {2, "address arbiters", 0xc8601833},
};

uint64_t resource_limit(const Horizon *h, Resource resource)
{
    if (resource == RESOURCE_MEMORY)
        return h->rights.memory;
    return resource == RESOURCE_CORE_1_TIME ? h->core_1_percent : resources[resource].limit;
}

uint64_t resource_use(Horizon *h, Resource resource)
{
    return resource == RESOURCE_MEMORY ? h->committed : resource_counts(h)[resource];
}

typedef struct Holder {
    Line text; /* what it holds, and where it made them */
    unsigned count;
} Holder;

static void count_holder(Holder **holders, const Line *text)
{
    for (size_t i = 0; i < arrlenu(*holders); i++) {
        if (strcmp((*holders)[i].text.text, text->text) == 0) {
            (*holders)[i].count++;
            return;
        }
    }
    arrput(*holders, ((Holder){*text, 1}));
}

static int by_count(const void *a, const void *b)
{
    const Holder *first = a, *second = b;
    return first->count != second->count ? (int)second->count - (int)first->count
                                         : strcmp(first->text.text, second->text.text);
}

/* Adds a note for each of the largest holders, and frees the list. */
static void note_holders(Finding *finding, Holder *holders)
{
    const size_t most_notes = 5;
    if (holders)
        qsort(holders, arrlenu(holders), sizeof *holders, by_count);
    for (size_t i = 0; i < min_u64(arrlenu(holders), most_notes); i++)
        finding_note(finding, "%u %s", holders[i].count, holders[i].text.text);
    arrfree(holders);
}

/* The innermost calls, without libctru's wrappers around the kernel's own. */
static void describe_origin(Horizon *h, const StackOrigin *origin, Line *line)
{
    const unsigned most_calls = 4;
    unsigned shown = 0;
    for (size_t i = 0; i < COUNT_OF(origin->calls) && origin->calls[i] && shown < most_calls; i++) {
        Symbol symbol;
        bool named = symbols_at(h->machine->symbols, origin->calls[i], &symbol);
        if (named && strncmp(symbol.name, "svc", 3) == 0)
            continue;
        line_add(line, "%s", shown++ ? ", called from " : " in ");
        if (named)
            line_add(line, "%.80s", symbol.name);
        else
            line_add(line, "0x%08x", (uint32_t)origin->calls[i]);
    }
}

/* With RESOURCE_COUNT, those of all handles. */
static Holder *find_holders(Horizon *h, Resource resource)
{
    Holder *holders = NULL;
    size_t count;
    const HandleSlot *slots = handle_slots(h, &count);
    for (const HandleSlot *slot = slots; slot != slots + count; slot++) {
        const Object *object = slot->object;
        Line line = {0};
        if (!object || (resource != RESOURCE_COUNT && object->resource != resource))
            continue;
        if (resource == RESOURCE_COUNT)
            line_add(&line, "to %s, ", object->type->name);
        line_add(&line, resource == RESOURCE_COUNT ? "opened" : "made");
        describe_origin(h, &slot->origin, &line);
        count_holder(&holders, &line);
    }
    return holders;
}

static Holder *find_thread_holders(Horizon *h)
{
    Holder *holders = NULL;
    const Thread *thread;
    TAILQ_FOREACH (thread, &h->threads, link) {
        const char *name = thread->task->thread->name;
        Line line = {0};
        if (thread->id == 1 || !thread->stack) {
            line_add(&line, "is the main thread");
        } else {
            line_add(&line, "%s%s%sstarted", name[0] ? "running " : "", name, name[0] ? ", " : "");
            describe_origin(h, &stack_spec(thread->stack)->origin, &line);
        }
        count_holder(&holders, &line);
    }
    return holders;
}

static void report_exhaustion(const Thread *caller, Resource resource, uint64_t limit,
                              const char *plural)
{
    Horizon *h = caller->horizon;
    Line message = {0};
    line_add(&message, "the call fails, as a console allows a program only %" PRIu64 " %s", limit,
             plural);
    if (findings_count_repeated_text(h->machine->findings, FINDING_CONSOLE_LIMIT, message.text))
        return;
    Finding *finding =
        diagnose_here(h->machine, caller->task->thread, FINDING_CONSOLE_LIMIT, "%s", message.text);
    note_holders(finding,
                 resource == RESOURCE_THREADS ? find_thread_holders(h) : find_holders(h, resource));
    if (resource == RESOURCE_EVENTS || resource == RESOURCE_MUTEXES ||
        resource == RESOURCE_SEMAPHORES)
        finding_help(finding, "close those that are done with, or use libctru's light ones, such "
                              "as LightLock, which have no limit");
    findings_add(h->machine, finding);
}

Result resource_check(const Thread *caller, Resource resource)
{
    if (resource_use(caller->horizon, resource) < resources[resource].limit)
        return RESULT_OK;
    report_exhaustion(caller, resource, resources[resource].limit, resources[resource].plural);
    return resources[resource].refusal;
}

Result object_create_for(const Thread *caller, const ObjectType *type, void **object,
                         Handle *handle)
{
    Horizon *h = caller->horizon;
    Result result = resource_check(caller, type->resource);
    *handle = 0;
    if (failed(result))
        return result;
    Object *made = *object = object_create(h, type);
    made->resource = type->resource;
    resource_counts(h)[type->resource]++;
    return handle_adopt(h, made, handle);
}

void report_full_handle_table(const Thread *caller)
{
    report_exhaustion(caller, RESOURCE_COUNT, caller->horizon->rights.handles, "handles");
}

/* Cores. */

static bool has_thread_on_core(const Horizon *h, int core)
{
    const Thread *thread;
    TAILQ_FOREACH (thread, &h->threads, link) {
        if (thread->core == core)
            break;
    }
    return thread;
}

Result core_check(const Thread *caller, int core)
{
    const Horizon *h = caller->horizon;
    const char *reason = NULL, *help = NULL;
    Result result = RESULT_NOT_AUTHORISED;
    if (core >= (h->options->model == MODEL_NEW ? CORE_COUNT : 2)) {
        reason = "this console does not have that core";
        help = core == 2 ? "only a New 3DS has it, which `--model new` chooses" : NULL;
        result = RESULT_OUT_OF_RANGE;
    } else if (core == 3) {
        reason = "that core belongs to the system";
    } else if (core == 2 && !h->rights.may_use_core_2) {
        reason = "the program's header does not ask for that core";
        help = "set CanAccessCore2 in the RSF file";
    } else if (core == 1 && h->core_1_percent == 0) {
        reason = "the program has no share of that core's time";
        help = "call APT_SetAppCpuTimeLimit first";
    } else if (core == 1 && h->rights.one_thread_on_core_1 && has_thread_on_core(h, core)) {
        reason = "the program's header allows only one there";
    } else {
        return RESULT_OK;
    }
    console_refuses(caller, help, "no thread is started on core %d, as %s", core, reason);
    return result;
}

/* Memory. */

/*
 * As it exits, libctru frees the heap and then waits for a reply from APT, during which any thread
 * that is ready runs. For one that sleeps or waits for a sound frame, a crash is a matter of luck.
 * One that waits for the vertical blank is passed over, as programs exit right after one.
 */
void check_freed_stacks(const Thread *caller, uint32_t start, uint32_t size)
{
    Horizon *h = caller->horizon;
    const Thread *thread;
    TAILQ_FOREACH (thread, &h->threads, link) {
        const GuestThread *guest = thread->task->thread;
        const StackSpec *spec = thread->stack ? stack_spec(thread->stack) : NULL;
        GuestAddr top = spec && spec->moved_from ? spec->moved_from : guest->regs.sp;
        bool is_ready = thread->wait.kind == WAIT_NONE;
        bool plays_sound = thread->wait.object_count && thread->wait.objects[0]->frequent;
        bool may_wake = thread_will_wake(thread) || plays_sound;
        if (thread == caller || top - 1 - start >= size || !(is_ready || may_wake))
            continue;
        Finding *finding = diagnose_here(
            h->machine, guest, FINDING_CONSOLE_LIMIT, "the stack of thread %u%s%s%s is freed %s",
            thread->id, guest->name[0] ? " (" : "", guest->name, guest->name[0] ? ")" : "",
            is_ready ? "while it runs, which crashes a console"
                     : "while it waits, and a console crashes if it wakes");
        finding->severity = is_ready ? SEVERITY_ERROR : SEVERITY_WARNING;
        if (h->exiting)
            finding_note(finding,
                         "the program is exiting, and frees the heap that holds the stack");
        finding_help(finding, plays_sound ? "call ndspExit before the program exits"
                                          : "tell the thread to stop, and join it first");
        findings_add(h->machine, finding);
    }
}

bool vram_claims_fault(Thread *thread, const Fault *fault)
{
    Horizon *h = thread->horizon;
    if (fault->kind != FAULT_PROTECTION || fault->access != ACCESS_WRITE ||
        fault->address - VRAM_START >= VRAM_SIZE)
        return false;
    /* The fault's own finding follows, with the place and the calls. */
    Finding *cause = finding_create(FINDING_CONSOLE_LIMIT);
    finding_message(cause, "the program stores to VRAM, which a console lets it only read");
    cause->severity = SEVERITY_ERROR;
    finding_help(cause, "fill VRAM with the GPU, as GX_MemoryFill and C3D_TexUpload do, or take "
                        "the buffer from linearAlloc");
    findings_add(h->machine, cause);
    Finding *crash = diagnose_fault(h->machine, thread->task->thread, fault);
    findings_add(h->machine, crash);
    findings_keep_latest(h->machine->findings);
    scheduler_end(h->run->scheduler, OUTCOME_CRASH, fault_signal(fault));
    return true;
}

bool registers_claim_fault(Thread *thread, const Fault *fault)
{
    Horizon *h = thread->horizon;
    const uint32_t page = (uint32_t)align_down(fault->address, GUEST_PAGE_SIZE);
    if (fault->kind != FAULT_UNMAPPED || fault->access == ACCESS_FETCH ||
        page - HARDWARE_REGISTERS_START >= HARDWARE_REGISTERS_SIZE || !h->rights.may_use_registers)
        return false;
    findings_unimplemented(
        h->machine, thread->task->thread,
        "the hardware registers at 0x%08x are not implemented, and act as plain memory", page);
    return memory_map(h, page, GUEST_PAGE_SIZE, PERM_RW,
                      &(Area){"hardware registers", REGION_SYSTEM, MEMORY_IO});
}
