/* Puts an input in a mapping of its own, and passes it to one call of a function. */
#include "core/tools/entry/entry.h"

#include "core/explain/diagnose/diagnose.h"

enum {
    /* As malloc would give it, since a parser may load whole words from the start. */
    INPUT_ALIGNMENT = 8
};

typedef struct Entry {
    GuestAddr mapping_end, input;
    size_t length;
    GuestAddr function;
    bool has_searched;        /* for it, among the files that are mapped now */
    GuestAddr return_address; /* which has a probe */
} Entry;

typedef struct FirstCall {
    uint32_t thread; /* 0 until it is made */
    GuestAddr sp;
    uint64_t instructions;
} FirstCall;

/* The input ends where the mapping does, so that reading on faults. */
void entry_set_input(Tool *tool, Bytes input)
{
    Entry *self = tool->data;
    GuestMemory *memory = tool->machine->memory;
    const uint8_t padding[INPUT_ALIGNMENT] = {0};
    self->length = min_u64(input.size, MAX_ENTRY_INPUT);
    self->input = align_down(self->mapping_end - self->length, INPUT_ALIGNMENT);
    if (!mem_poke(memory, self->mapping_end - sizeof padding, padding, sizeof padding) ||
        (self->length && !mem_poke(memory, self->input, input.data, self->length)))
        fatal("the program has unmapped the buffer for --entry");
    const WatchedRange gap = {self->input + self->length, self->mapping_end,
                              ACCESS_READ | ACCESS_WRITE};
    if (((const EntryOptions *)tool->argument)->checks_end)
        tool_watch(tool, &gap, gap.start < gap.end);
}

/* String functions load whole words, so an access that starts within the input is allowed. */
static bool accessed(Tool *tool, Access access, GuestAddr address, unsigned size)
{
    const Entry *self = tool->data;
    Machine *machine = tool->machine;
    if (address < self->input + self->length)
        return false;
    Finding *finding =
        diagnose_here(machine, machine_current_thread(machine), FINDING_HEAP_OVERFLOW,
                      "%s of %s past the end of the input, which has %s",
                      access == ACCESS_READ ? "read" : "write", phrase_bytes(size).text,
                      phrase_bytes(self->length).text);
    finding->address = address;
    finding->has_address = true;
    findings_add(machine, finding);
    return false;
}

/* With the first thread, so that the mapping is part of the program as it was loaded. */
static void thread_created(Tool *tool, GuestThread *thread)
{
    (void)thread;
    Entry *self = tool->data;
    const Machine *machine = tool->machine;
    if (self->mapping_end)
        return;
    const Target *target = &machine->target;
    const GuestAddr guard = mem_find_free(machine->memory, MAX_ENTRY_INPUT + GUEST_PAGE_SIZE,
                                          target->platform->spare_addresses[target->arch].start,
                                          target->platform->spare_addresses[target->arch].end) +
                            MAX_ENTRY_INPUT;
    const Region regions[] = {
        {guard - MAX_ENTRY_INPUT, guard, PERM_RW, REGION_ANONYMOUS, .name = "input"},
        {guard, guard + GUEST_PAGE_SIZE, PERM_NONE, REGION_GUARD, .name = "end of the input"},
    };
    for (size_t i = 0; i < COUNT_OF(regions); i++) {
        if (mem_map(machine->memory, &regions[i], -1) != 0)
            fatal("there is no room in the guest for the buffer for --entry");
    }
    self->mapping_end = guard;
    entry_set_input(tool, ((const EntryOptions *)tool->argument)->input);
}

static void symbols_changed(Tool *tool, const SymbolsChange *change)
{
    (void)change;
    ((Entry *)tool->data)->has_searched = false;
}

static bool wants_function(Tool *tool, GuestAddr pc)
{
    Entry *self = tool->data;
    const EntryOptions *options = tool->argument;
    Symbol symbol;
    if (!self->function && !self->has_searched &&
        symbols_find(tool->machine->symbols, options->function, &symbol) && symbol.is_function)
        self->function = symbol.address;
    self->has_searched = true;
    return pc == self->function;
}

static void function_entered(Tool *tool, GuestThread *thread, const FunctionCall *call)
{
    Entry *self = tool->data;
    FirstCall *first = tool->state;
    const EntryOptions *options = tool->argument;
    const GuestAddr return_address = call->return_address & ~(GuestAddr)1;
    if (first->thread)
        return;
    *first = (FirstCall){thread->id, call->sp, tool->machine->instructions};
    tool_change_argument(tool, 0, self->input);
    tool_change_argument(tool, 1, self->length);
    if (self->return_address != return_address) {
        self->return_address = return_address;
        machine_retranslate(tool->machine, return_address);
    }
    if (options->on_entry)
        options->on_entry(options->context);
}

static void translating(Tool *tool, const Instruction *instruction, Probes *probes)
{
    if (instruction->address == ((const Entry *)tool->data)->return_address)
        tool_probe_instruction(tool, probes);
}

static void before_instruction(Tool *tool, GuestThread *thread)
{
    const FirstCall *first = tool->state;
    if (thread->id != first->thread || thread->regs.sp != first->sp)
        return;
    tool->machine->outcome = (Outcome){OUTCOME_EXIT, 0};
    tool_stop_before_instruction(tool);
}

uint64_t entry_called_at(const Tool *tool)
{
    const FirstCall *first = tool->state;
    return first->thread ? first->instructions : UINT64_MAX;
}

Phrase entry_why_not_called(const Tool *tool)
{
    const char *name = ((const EntryOptions *)tool->argument)->function;
    return ((const Entry *)tool->data)->function
               ? phrase("--entry: the program never called %s; it must call it once, not inlined",
                        name)
               : phrase("--entry: the program has no function %s", name);
}

/* A run that never used the input must not pass for one that did. */
static void finished(Tool *tool)
{
    const Machine *machine = tool->machine;
    if (entry_called_at(tool) == UINT64_MAX && machine->outcome.kind == OUTCOME_EXIT &&
        !machine->options.is_child)
        fatal("%s", entry_why_not_called(tool).text);
}

const ToolType entry_tool = {
    "entry",
    .data_size = sizeof(Entry),
    .state_size = sizeof(FirstCall),
    .events = {.translating = translating,
               .before_instruction = before_instruction,
               .accessed = accessed,
               .wants_function = wants_function,
               .function_entered = function_entered,
               .thread_created = thread_created,
               .symbols_changed = symbols_changed,
               .finished = finished},
};
