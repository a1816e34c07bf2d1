/*
 * Tests the operands of each conversion and division inline. Where the machines would differ, it
 * steps through the next instructions, and reports the result unless the program discards it.
 */
#include "core/tools/arithmetic/arithmetic.h"

#include "core/base/containers.h"
#include "core/engine/engine.h"
#include "core/explain/diagnose/diagnose.h"
#include "core/memory/fetch.h"
#include "core/program/symbols/language.h"
#include "core/tools/arithmetic/operations.h"
#include "core/tools/arithmetic/uses.h"

enum {
    /* An instruction whose result was discarded this often is no longer tested. */
    ENOUGH_DISCARDS = 8,
    STEPPED_BYTES = 4 * (MOST_FOLLOWED_INSTRUCTIONS + 1),
};

/* A finding that waits for the fate of its result. */
typedef struct Suspect {
    Finding *finding;
    Result result;
    GuestAddr next; /* the instruction to follow it through */
} Suspect;

typedef struct ArithmeticCheck {
    struct {
        GuestAddr key;
        unsigned value;
    } * discards;
    Suspect *suspects;     /* an stb_ds array, as is the next */
    GuestAddr *stepped;    /* each instruction has a probe for STEPPED_BYTES from these */
    GuestAddr after_test;  /* the end of the instruction that was last given tests */
    uint64_t tested_after; /* the count at the latest callback, plus one */
} ArithmeticCheck;

static bool is_in_helper(Machine *machine, GuestAddr pc, Arithmetic *operation, bool *is_entry)
{
    Symbol symbol;
    if (machine->target.arch != ARCH_ARM || !symbols_at(machine->symbols, pc, &symbol) ||
        !arithmetic_of_helper(symbol.name, operation))
        return false;
    /* libgcc raises SIGFPE itself on a system that has it. */
    operation->traps_on_zero = machine->target.platform->has_signals;
    *is_entry = symbol.address == pc;
    return true;
}

/* What a helper does inside is its own business. */
static bool find_operation(Machine *machine, const Instruction *instruction, Arithmetic *operation)
{
    bool is_entry;
    return is_in_helper(machine, instruction->address, operation, &is_entry)
               ? is_entry
               : arithmetic_of_instruction(instruction, operation);
}

/* Rust defines these results, and whoever writes ARM code itself, or generates it, knows them. */
static bool may_assume_x86(Machine *machine, GuestAddr pc)
{
    const Language language = language_at(machine->symbols, pc);
    SourcePlace place;
    symbols_locate(machine->symbols, pc, &place, 1);
    /* The pacing of Go's garbage collector converts loosely, and only a name tells it apart. */
    if (language == LANGUAGE_GO && (!place.file || !place.function ||
                                    strncmp(place.function, "runtime.", strlen("runtime.")) == 0))
        return false;
    return language != LANGUAGE_RUST && language != LANGUAGE_ASSEMBLY &&
           !machine_code_is_generated(machine, pc) &&
           !(place.file && strcmp(basename(place.file), "arm_neon.h") == 0);
}

static void retranslate_steps(Machine *machine, GuestAddr start)
{
    for (GuestAddr pc = start; pc < start + STEPPED_BYTES; pc += 2)
        machine_retranslate(machine, pc);
}

static void step_from(Tool *tool, GuestAddr start)
{
    arrput(((ArithmeticCheck *)tool->data)->stepped, start);
    retranslate_steps(tool->machine, start);
}

static void stop_stepping(Tool *tool)
{
    ArithmeticCheck *self = tool->data;
    while (arrlenu(self->stepped))
        retranslate_steps(tool->machine, arrpop(self->stepped));
}

static void count_discards(Tool *tool, GuestAddr pc, unsigned count)
{
    ArithmeticCheck *self = tool->data;
    count += hmget(self->discards, pc);
    hmput(self->discards, pc, count);
    machine_retranslate(tool->machine, pc);
}

static Finding *describe(Machine *machine, const GuestThread *thread, const Arithmetic *operation,
                         const Difference *difference)
{
    Finding *finding = diagnose_here(machine, thread, FINDING_ARITHMETIC, "%s", "");
    const Backtrace *backtrace = &finding->backtrace;
    if (operation->is_helper && arrlenu(backtrace->frames) > 1)
        finding->blamed_frame = (size_t)(backtrace_real_frame(backtrace) - backtrace->frames) + 1;
    finding->blamed_frame = min_u64(finding->blamed_frame, arrlenu(backtrace->frames) - 1);
    finding_message(finding, "%s %s",
                    phrase_function(&backtrace->frames[finding->blamed_frame]).text,
                    difference->what.text);
    finding_help(finding, "%s", difference->help);
    const InstructionSet isa = registers_isa(&thread->regs, machine->target.arch);
    if (!operation->is_helper)
        finding->instruction = alloc_string(phrase_instruction(machine, isa, finding->pc).text);
    return finding;
}

static bool on_unusual_operand(void *context)
{
    Tool *tool = context;
    ArithmeticCheck *self = tool->data;
    Machine *machine = tool->machine;
    const GuestThread *thread = machine_current_thread(machine);
    const Registers *regs = &thread->regs;
    if (self->tested_after == machine->instructions + 1)
        return false;
    self->tested_after = machine->instructions + 1;

    Instruction instruction;
    Arithmetic operation, outer;
    Difference difference;
    if (!instruction_fetch(machine->memory, registers_isa(regs, machine->target.arch), regs->pc,
                           &instruction) ||
        !instruction_condition_holds(&instruction, regs->status) ||
        !find_operation(machine, &instruction, &operation) ||
        !arithmetic_differs(&operation, regs, &difference))
        return false;
    const GuestAddr site = operation.is_helper ? align_down(regs->r[ARM_LR], 2) - 2 : regs->pc;
    if (hmget(self->discards, site) >= ENOUGH_DISCARDS ||
        findings_repeat(machine, FINDING_ARITHMETIC, site))
        return false;
    if (!may_assume_x86(machine, site) || is_in_helper(machine, site, &outer, &(bool){0})) {
        count_discards(tool, site, ENOUGH_DISCARDS);
        return false;
    }
    Finding *finding = describe(machine, thread, &operation, &difference);
    finding->identity = site;
    if (operation.is_helper) {
        findings_add(machine, finding);
        return false;
    }
    const unsigned place = operation.result + difference.lane * operation.result_size;
    Suspect suspect = {finding, result_in(place, operation.result_size), site + instruction.size};
    /* Runtimes test a signed result for saturation. In C it is too late for that. */
    suspect.result.may_be_range_tested = operation.is_signed && !operation.divides &&
                                         language_at(machine->symbols, site) != LANGUAGE_C;
    arrput(self->suspects, suspect);
    step_from(tool, suspect.next);
    return true;
}

static void before_instruction(Tool *tool, GuestThread *thread)
{
    ArithmeticCheck *self = tool->data;
    Machine *machine = tool->machine;
    const Registers *regs = &thread->regs;
    Instruction instruction;
    for (size_t i = 0; i < arrlenu(self->suspects); i++) {
        Suspect *suspect = &self->suspects[i];
        if (suspect->finding->thread != thread->id || suspect->next != regs->pc ||
            !instruction_fetch(machine->memory, registers_isa(regs, machine->target.arch), regs->pc,
                               &instruction))
            continue;
        const Fate fate = result_follow(&suspect->result, regs, &instruction, &suspect->next);
        if (fate == FATE_OPEN) {
            if (suspect->next != regs->pc + instruction.size)
                step_from(tool, suspect->next);
            continue;
        }
        if (fate == FATE_USED) {
            findings_add(machine, suspect->finding);
        } else {
            count_discards(tool, suspect->finding->identity, 1);
            finding_free(suspect->finding);
        }
        arrdel(self->suspects, i);
        i--;
    }
    if (!arrlenu(self->suspects))
        stop_stepping(tool);
}

static void translating(Tool *tool, const Instruction *instruction, Probes *probes)
{
    ArithmeticCheck *self = tool->data;
    const GuestAddr pc = instruction->address;
    /* Portable code cannot leave a block at a test, so the block has to end there anyway. */
    bool is_stepped = pc == self->after_test && !engine_is_native();
    for (size_t i = 0; i < arrlenu(self->stepped); i++)
        is_stepped |= pc - self->stepped[i] < STEPPED_BYTES;
    if (is_stepped)
        tool_probe_instruction(tool, probes);

    Arithmetic operation;
    if (!find_operation(tool->machine, instruction, &operation) ||
        hmget(self->discards, pc) >= ENOUGH_DISCARDS)
        return;
    RegisterTest tests[2];
    arithmetic_tests(&operation, tests);
    for (RegisterTest *test = tests; test < tests + COUNT_OF(tests); test++) {
        test->callback = on_unusual_operand;
        test->context = tool;
        if (test->count)
            probes_test_register(probes, test);
    }
    self->after_test = operation.is_helper ? 0 : pc + instruction->size;
}

static void drop_suspects(ArithmeticCheck *self)
{
    while (arrlenu(self->suspects))
        finding_free(arrpop(self->suspects).finding);
    self->tested_after = 0;
}

static void restore(Tool *tool, const void *saved)
{
    (void)saved;
    drop_suspects(tool->data);
    stop_stepping(tool);
}

static void stop(Tool *tool)
{
    ArithmeticCheck *self = tool->data;
    drop_suspects(self);
    arrfree(self->suspects);
    arrfree(self->stepped);
    hmfree(self->discards);
}

const ToolType arithmetic_tool = {
    "arithmetic",
    .data_size = sizeof(ArithmeticCheck),
    .events = {.stop = stop,
               .translating = translating,
               .before_instruction = before_instruction,
               .restore = restore},
};
