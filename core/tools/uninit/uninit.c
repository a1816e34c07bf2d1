/*
 * Reports uses of uninitialised values. The engine follows undefined bits through the program's own
 * instructions. This tool adds what happens around them: allocators make memory undefined, the
 * system defines and uses it, and the C library's string functions are judged by their contracts.
 */
#include "core/tools/uninit/uninit.h"

#include "core/base/containers.h"
#include "core/engine/engine.h"
#include "core/explain/diagnose/diagnose.h"
#include "core/program/elf/elf_open.h"
#include "core/program/strings/strings.h"
#include "core/program/strings/stripped.h"
#include "core/tools/uninit/undefined_origin.h"

#include <inttypes.h>
#include <string.h>

enum {
    /* A string function's code lies this near to its entry. */
    STRING_FUNCTION_REACH = 4096,
    INSTRUCTIONS_BETWEEN_TRIMS = 1 << 22,
    RECENT_READS = 1021,
};

/* An stb_ds map to the message of the finding that stands for a key. */
typedef struct Reported {
    uint64_t key;
    char *value;
} Reported;

/* An origin in a frame does not say where that frame lay. */
typedef struct RecentRead {
    UndefinedOrigin origin;
    GuestAddr address;
} RecentRead;

typedef struct Uninit {
    Tool *tool;
    Allocations *allocations;
    FunctionIndex string_functions;
    GuestThread *thread; /* that is running, or ran last */
    struct ThreadState *thread_state;
    const Module *latest_module; /* that had a frame translated, */
    bool is_go;                  /* and whether Go's compiler made it */
    uint64_t trimmed_after;      /* so many instructions */
    Reported *by_site, *by_source;
    RecentRead recent_reads[RECENT_READS]; /* by origin */
    struct {
        GuestAddr key;
        bool value;
    } * scans; /* whether the code at an address is a string function without a name */
} Uninit;

typedef struct StringCall {
    OpenCall open;
    GuestAddr entry;
    bool examines; /* what it reads, rather than only copying it */
} StringCall;

typedef struct ThreadState {
    RegisterShadows shadows;
    /* Its registers when it last stopped, to see what the system changes. */
    uint64_t stopped_with[8];
    GuestAddr stopped_pc, stopped_sp;
    bool made_call;
    /* The latest calls of string functions at two depths, as one may call another. */
    StringCall string_calls[2];
} ThreadState;

static ThreadState *state_of(const Uninit *self, const GuestThread *thread)
{
    return tool_thread_state(self->tool, thread);
}

/* Reports. */

static bool is_repeat(const Uninit *self, const char *message)
{
    return message && findings_count_repeated_text(self->tool->machine->findings,
                                                   FINDING_UNINITIALISED, message);
}

static void remember(Reported **reported, uint64_t key, const char *message)
{
    char *copy = alloc_string(message);
    free(hmget(*reported, key));
    hmput(*reported, key, copy);
}

/* `use` starts the message. More uses from the same calls, or of the same value, only count. */
static void report(Uninit *self, GuestThread *thread, UndefinedOrigin origin, const char *use)
{
    Machine *machine = self->tool->machine;
    machine_current_thread(machine);
    const CallSiteId site = allocations_site_here(self->allocations, thread);
    if (is_repeat(self, hmget(self->by_site, site)))
        return;
    const Source source = origin_describe(machine, self->allocations, origin);
    const char *earlier = hmget(self->by_source, source.identity);
    if (is_repeat(self, earlier)) {
        remember(&self->by_site, site, earlier);
        return;
    }
    Finding *finding = diagnose_here(machine, thread, FINDING_UNINITIALISED,
                                     "%s an uninitialised value, from %s", use, source.name.text);
    remember(&self->by_site, site, finding->message);
    remember(&self->by_source, source.identity, finding->message);
    const RecentRead *read = &self->recent_reads[origin % RECENT_READS];
    finding->has_address = origin && read->origin == origin;
    finding->address = finding->has_address ? read->address : 0;
    if (source.allocated_at) {
        const OriginStep step = {
            alloc_printf("the block was allocated in %s, and that byte was not written",
                         source.allocator.text),
            allocations_site_thread(self->allocations, source.allocated_at), source.allocated_after,
            allocations_backtrace(self->allocations, source.allocated_at)};
        arrput(finding->origin, step);
    }
    findings_add(machine, finding);
}

static void check_register(Uninit *self, GuestThread *thread, unsigned number, uint64_t bits,
                           const char *function)
{
    RegisterShadows *shadows = &state_of(self, thread)->shadows;
    if (shadows->undefined[number] & bits)
        report(self, thread, shadows->origins[number], phrase("%s is given", function).text);
    registers_define(shadows, 1U << number);
}

static void check_memory(Uninit *self, GuestThread *thread, GuestAddr start, uint64_t size,
                         const char *function)
{
    const uint64_t defined = memory_defined_length(start, size);
    if (defined == size)
        return;
    UndefinedOrigin origin = 0;
    machine_current_thread(self->tool->machine);
    memory_undefined_bits(start + defined, &origin);
    report(self, thread, origin,
           phrase("byte %" PRIu64 " of what %s reads is", defined, function).text);
}

/* What the engine asks. */

static UndefinedOrigin origin_of(void *context, GuestAddr address)
{
    Uninit *self = context;
    Machine *machine = self->tool->machine;
    const UndefinedOrigin origin =
        origin_at(machine, self->thread,
                  machine_is_running(machine) ? engine_pc() : self->thread->regs.pc, address);
    self->recent_reads[origin % RECENT_READS] = (RecentRead){origin, address};
    return origin;
}

/* Go sets every variable, and writes a large frame's link below SP before it lowers SP. */
static bool undefines_frame(void *context, GuestAddr pc)
{
    Uninit *self = context;
    GuestAddr bias;
    const Module *module = symbols_module_at(self->tool->machine->symbols, pc, &bias);
    if (module != self->latest_module) {
        self->latest_module = module;
        self->is_go = module && (elf_section_named(module_elf(module), ".go.buildinfo") ||
                                 elf_section_named(module_elf(module), ".gopclntab"));
    }
    return !self->is_go;
}

static bool is_nameless(const Uninit *self, GuestAddr pc)
{
    return !symbols_at(self->tool->machine->symbols, pc, &(Symbol){0});
}

static bool is_nameless_scan(Uninit *self, GuestAddr pc)
{
    Machine *machine = self->tool->machine;
    const ptrdiff_t known = hmgeti(self->scans, pc);
    if (known >= 0)
        return self->scans[known].value;
    const bool scans =
        is_nameless(self, pc) && code_searches_bytes(machine->memory, machine->target.arch, pc);
    hmput(self->scans, pc, scans);
    return scans;
}

/* String functions look past the end of their text, and may branch on what they find there. */
static bool trusts_load(void *context)
{
    Uninit *self = context;
    const GuestThread *thread = self->thread;
    const GuestAddr pc = engine_pc();
    const StringCall *calls = state_of(self, thread)->string_calls;
    const Stack *stack = machine_thread_stack(self->tool->machine, thread);
    OpenCall open;
    if (!stack_open_call(stack, thread->regs.sp, 0, &open))
        return false;
    const StringCall *call = &calls[calls[0].open.sp != open.sp];
    if (call->open.sp == open.sp && call->open.return_address == open.return_address &&
        llabs((int64_t)(pc - call->entry)) < STRING_FUNCTION_REACH)
        return call->examines;
    return is_nameless_scan(self, pc);
}

static bool used(void *context, UndefinedUse use, UndefinedOrigin origin)
{
    static const char *const uses[] = {
        [USE_IN_BRANCH] = "a branch depends on",
        [USE_AS_TARGET] = "the target of a jump depends on",
        [USE_IN_READ] = "the address of a read depends on",
        [USE_IN_WRITE] = "the address of a write depends on",
        [USE_AS_SP] = "the stack pointer depends on",
        [USE_AS_TABLE_INDEX] = "the address of a read depends on",
    };
    Uninit *self = context;
    /* glibc's strspn and strcspn look four bytes up at a time, and may have been stripped. */
    if (use == USE_AS_TABLE_INDEX && is_nameless(self, engine_pc()))
        return false;
    if (!allocations_open_call(self->allocations, self->thread))
        report(self, self->thread, origin, uses[use]);
    return true;
}

/* Allocators. Memory outside any block is kept defined, so their own code meets nothing else. */

static void entering_allocator(Tool *tool, GuestThread *thread, AllocatorCall *call)
{
    const char *arguments = call->function->arguments;
    if (!(state_of(tool->data, thread)->shadows.dirty & ((1U << ARGUMENT_REGISTERS) - 1)))
        return;
    for (unsigned i = 0; arguments[i] && i < ARGUMENT_REGISTERS; i++) {
        if (arguments[i] != '-')
            check_register(tool->data, thread, i, UINT64_MAX, call->named_by->name);
    }
}

static void allocated(Tool *tool, GuestThread *thread, const HeapBlock *block, bool is_zeroed)
{
    (void)tool, (void)thread;
    (is_zeroed ? memory_define : memory_undefine)(block->address, block->size);
}

static void freed(Tool *tool, GuestThread *thread, const HeapBlock *block)
{
    (void)tool, (void)thread;
    memory_define(block->address, block->size);
}

static void resized(Tool *tool, GuestThread *thread, const HeapBlock *old, const HeapBlock *block)
{
    (void)tool, (void)thread;
    const GuestAddr old_end = old->address + old->size;
    const GuestAddr end = block->address + block->size;
    /* The allocator's own copy has moved the definedness too, but one that a tool makes has not. */
    if (block->red_zone && (end <= old->address || old_end <= block->address))
        memory_copy_definedness(block->address, old->address, min_u64(old->size, block->size));
    if (block->size > old->size)
        memory_undefine(block->address + old->size, block->size - old->size);
    if (old->address < block->address)
        memory_define(old->address, min_u64(old_end, block->address) - old->address);
    if (end < old_end)
        memory_define(max_u64(end, old->address), old_end - max_u64(end, old->address));
}

static void marked(Tool *tool, GuestThread *thread, GuestAddr address, uint64_t size,
                   MemoryMark mark)
{
    (void)tool, (void)thread;
    (mark == MARK_UNDEFINED ? memory_undefine : memory_define)(address, size);
}

/* String functions. */

/*
 * newlib's sscanf measures its whole text before it parses any, and libctru's console gives it text
 * that has no end. Whatever it does parse is checked then.
 */
static bool is_called_by_scanf(const Tool *tool, const FunctionEntry *call)
{
    Symbol caller;
    return symbols_at(tool->machine->symbols, call->return_address, &caller) &&
           strstr(caller.name, "scanf");
}

static bool is_defined(ByteRange range)
{
    return memory_defined_length(range.start, range.size) == range.size;
}

static void check_examined(Uninit *self, const StringFunction *function, const FunctionEntry *entry)
{
    StringAccesses accesses;
    if (string_accesses_at_most(function->contract, entry->arguments, &accesses) &&
        is_defined(accesses.read[0]) && is_defined(accesses.read[1]))
        return;
    accesses = string_accesses(function, entry->arguments, self->tool->machine->memory);
    for (const ByteRange *read = accesses.read; read < accesses.read + COUNT_OF(accesses.read);
         read++) {
        if (read->size && !is_defined(*read) && !is_called_by_scanf(self->tool, entry))
            check_memory(self, self->thread, read->start, read->size, function->name);
    }
}

static void on_string_call(void *context, const void *function, const FunctionEntry *entry)
{
    Uninit *self = context;
    StringCall *calls = self->thread_state->string_calls;
    if (calls[0].open.sp != entry->sp)
        calls[1] = calls[0];
    calls[0] = (StringCall){
        {entry->return_address, entry->sp}, entry->pc, string_function_examines(function)};
    if (string_function_examines(function))
        check_examined(self, function, entry);
}

static void translating(Tool *tool, const Instruction *instruction, Probes *probes)
{
    Uninit *self = tool->data;
    const StringFunction *function =
        function_index_at(&self->string_functions, tool->machine->symbols, instruction->address);
    if (function)
        probes_on_entry(probes, (EntryProbe){on_string_call, self, function});
    probes_track_definedness(probes);
}

/* The system. */

static void syscall_taking_input(Tool *tool, GuestThread *thread, const SystemInput *input)
{
    if (input->kind == INPUT_REGISTER)
        check_register(tool->data, thread, (unsigned)input->place,
                       UINT64_MAX >> (64 - 8 * input->size), input->call);
    else if (input->kind == INPUT_MEMORY)
        check_memory(tool->data, thread, input->place, input->size, input->call);
    else
        memory_define(input->place, input->size);
}

static void memory_changed(Tool *tool, const MemoryChange *change)
{
    const GuestAddr start = change->region.start;
    const uint64_t size = change->region.end - start;
    if (change->kind == CHANGE_PROTECT || machine_is_copying_for_tool(tool->machine))
        return;
    const uint64_t kept = change->kind == CHANGE_REMAP ? min_u64(size, change->source_size) : 0;
    if (kept && change->source != start) {
        memory_copy_definedness(start, change->source, kept);
        memory_define(change->source, change->source_size);
    }
    memory_define(start + kept, size - kept);
}

static void after_run(Tool *tool, GuestThread *thread, const Stop *stop)
{
    ThreadState *state = state_of(tool->data, thread);
    memcpy(state->stopped_with, thread->regs.r, sizeof state->stopped_with);
    state->stopped_pc = thread->regs.pc;
    state->stopped_sp = thread->regs.sp;
    state->made_call = stop->kind == STOP_SVC;
}

static void after_call_in_run(Tool *tool, GuestThread *thread)
{
    registers_define(&state_of(tool->data, thread)->shadows, 1);
}

static void trim_when_due(Uninit *self, uint64_t *budget)
{
    const uint64_t now = self->tool->machine->instructions;
    *budget = min_u64(*budget, INSTRUCTIONS_BETWEEN_TRIMS);
    if (now - self->trimmed_after < INSTRUCTIONS_BETWEEN_TRIMS)
        return;
    self->trimmed_after = now;
    definedness_trim();
}

/* What the system has put in a register is defined. A signal, or its end, replaces them all. */
static void before_run(Tool *tool, GuestThread *thread, uint64_t *budget)
{
    Uninit *self = tool->data;
    trim_when_due(self, budget);
    ThreadState *state = state_of(self, thread);
    self->thread = thread;
    self->thread_state = state;
    if (state->shadows.dirty &&
        (thread->regs.pc != state->stopped_pc || thread->regs.sp != state->stopped_sp))
        state->shadows = (RegisterShadows){0};
    for (unsigned i = 0; state->shadows.dirty && i < COUNT_OF(state->stopped_with); i++)
        registers_define(&state->shadows, (uint32_t)(thread->regs.r[i] != state->stopped_with[i])
                                              << i);
    registers_define(&state->shadows, state->made_call);
    definedness_set_thread(&state->shadows);
}

/* The tool's life. */

static void start(Tool *tool)
{
    static const AllocationEvents events = {.entering = entering_allocator,
                                            .allocated = allocated,
                                            .resized = resized,
                                            .freed = freed,
                                            .marked = marked};
    Uninit *self = tool->data;
    self->tool = tool;
    self->string_functions.search = string_functions_search;
    definedness_start(&(DefinednessHooks){self, origin_of, undefines_frame, trusts_load, used});
    self->allocations = allocations_listen(tool, &events);
}

static void forget(Reported *reported)
{
    for (size_t i = 0; i < hmlenu(reported); i++)
        free(reported[i].value);
    hmfree(reported);
}

static void stop(Tool *tool)
{
    Uninit *self = tool->data;
    definedness_end();
    function_index_free(&self->string_functions);
    hmfree(self->scans);
    forget(self->by_site);
    forget(self->by_source);
}

static void *save(Tool *tool)
{
    Stack *const *stacks = stacks_live(tool->machine->stacks);
    for (size_t i = 0; i < arrlenu(stacks); i++) {
        const uint64_t reach = stack_high_water(stacks[i]);
        definedness_cover_stack(stack_spec(stacks[i])->top - reach, reach);
    }
    return definedness_save();
}

static size_t pages_to_save(Tool *tool)
{
    (void)tool;
    return definedness_pages_to_save();
}

static void restore(Tool *tool, const void *saved)
{
    (void)tool;
    definedness_restore(saved);
}

static void drop_saved(void *saved)
{
    definedness_drop_saved(saved);
}

const ToolType uninit_tool = {
    "uninit",
    sizeof(Uninit),
    .thread_state_size = sizeof(ThreadState),
    .events = {.start = start,
               .stop = stop,
               .translating = translating,
               .before_run = before_run,
               .after_run = after_run,
               .before_call_in_run = tool_allow_call_in_run,
               .after_call_in_run = after_call_in_run,
               .syscall_taking_input = syscall_taking_input,
               .memory_changed = memory_changed,
               .save = save,
               .pages_to_save = pages_to_save,
               .restore = restore,
               .drop_saved = drop_saved},
};
