/*
 * Checks the calling convention. Generated code records the callee-saved registers at each call,
 * compares them after the return, and tests SP. This file hears only of differences, and decides
 * whom to blame.
 */
#include "core/tools/abi/abi.h"

#include "core/base/containers.h"
#include "core/engine/inline_tests.h"
#include "core/explain/diagnose/diagnose.h"
#include "core/explain/diagnose/phrase.h"
#include "core/memory/fetch.h"
#include "core/program/code/effect.h"
#include "core/tools/abi/interfaces.h"

#include <inttypes.h>
#include <sys/mman.h>

enum {
    MOST_PRESERVED = PRESERVED_INTEGERS_A64 + PRESERVED_FLOATS,
};

/* What is known of a call instruction. */
enum {
    SITE_IS_PRIVATE = 1,
    SITE_IS_PUBLIC = 2,
    SITE_NEEDS_NO_ALIGNMENT = 4,
    SITE_IS_MISALIGNED = 8, /* and that has been reported, here or further out */
};

typedef struct AbiCheck {
    CallRecords *records;
    struct {
        GuestAddr key; /* its return address */
        unsigned value;
    } * sites;
    uint64_t tested_after; /* the count at the latest misaligned call, plus one */
} AbiCheck;

/* A wrong value that a function has been blamed for, and that its callers will pass on. */
typedef struct BlamedValue {
    uint64_t value;
    GuestAddr sp; /* of the outermost call that it has come back from, or 0 */
} BlamedValue;

typedef struct AbiThread {
    GuestAddr returned_from, returned_to; /* while another thread runs */
    BlamedValue blamed[MOST_PRESERVED];
} AbiThread;

typedef struct Change {
    Phrase name;
    uint64_t before, after;
} Change;

static unsigned sp_alignment(const Machine *machine)
{
    return 2 * arch_word_size(machine->target.arch);
}

static unsigned site_facts(AbiCheck *self, GuestAddr return_address)
{
    return hmlenu(self->sites) ? hmget(self->sites, return_address) : 0;
}

static void learn(Tool *tool, const Instruction *call, unsigned fact)
{
    AbiCheck *self = tool->data;
    const GuestAddr return_address = call->address + call->size;
    const unsigned facts = site_facts(self, return_address) | fact;
    hmput(self->sites, return_address, facts);
    if (fact & (SITE_IS_PRIVATE | SITE_NEEDS_NO_ALIGNMENT)) {
        machine_retranslate(tool->machine, call->address);
        machine_retranslate(tool->machine, return_address);
    }
}

static bool is_call(const Machine *machine, const Instruction *instruction)
{
    const Effect effect = instruction_effect(instruction);
    uint32_t previous = 0;
    if (effect.control == CONTROL_NEXT || effect.control == CONTROL_CALL)
        return effect.control == CONTROL_CALL;
    return instruction->isa == ISA_ARM &&
           mem_peek(machine->memory, instruction->address - 4, &previous, sizeof previous) &&
           encoding_flow(ISA_ARM, instruction->encoding, previous) == FLOW_CALL;
}

/* In Thumb code it may find a call that is none, which does no harm: that has no record. */
static bool find_call_before(const Machine *machine, InstructionSet isa, GuestAddr pc,
                             Instruction *call)
{
    for (unsigned size = 4; size >= (isa == ISA_THUMB ? 2 : 4); size -= 2) {
        if (instruction_fetch(machine->memory, isa, pc - size, call) && call->size == size &&
            is_call(machine, call))
            return true;
    }
    return false;
}

static unsigned target_register(const Instruction *call)
{
    const uint32_t arm_bx = 0x012fff10, arm_bx_mask = 0x0fffffd0;
    const uint32_t encoding = call->encoding;
    unsigned number = NO_TARGET_REGISTER;
    if (call->isa == ISA_A64 && encoding >> 25 == 0x6b)
        return bits_of(encoding, 9, 5);
    if (call->isa == ISA_ARM && (encoding & arm_bx_mask) == arm_bx)
        number = bits_of(encoding, 3, 0);
    else if (call->isa == ISA_THUMB && call->size == 2 && !thumb_is_wide((uint16_t)encoding))
        number = bits_of(encoding, 6, 3);
    return number <= ARM_LR ? number : NO_TARGET_REGISTER;
}

/* Without the Thumb bit; 0 if it is not known. */
static GuestAddr target_of(const Instruction *call, uint64_t in_register)
{
    const bool is_direct = target_register(call) == NO_TARGET_REGISTER;
    const GuestAddr target = is_direct ? instruction_effect(call).target : in_register;
    return align_down(without_signature(without_tag(target)), 2);
}

/* Leaves out what a function further in has been blamed for. */
static size_t find_changes(Tool *tool, const GuestThread *thread, const CallRecord *record,
                           Change changes[MOST_PRESERVED])
{
    const Registers *regs = &thread->regs;
    const bool wide = tool->machine->target.arch == ARCH_AARCH64;
    const unsigned integers = wide ? PRESERVED_INTEGERS_A64 : PRESERVED_INTEGERS_ARM;
    AbiThread *state = tool_thread_state(tool, thread);
    size_t count = 0;
    for (unsigned i = 0; i < integers + PRESERVED_FLOATS; i++) {
        const bool is_float = i >= integers;
        const unsigned number = is_float ? FIRST_PRESERVED_FLOAT + i - integers
                                         : (wide ? FIRST_PRESERVED_A64 : FIRST_PRESERVED_ARM) + i;
        const uint64_t before = is_float ? record->floats[i - integers] : record->integers[i];
        const uint64_t after = is_float ? regs->vector[number << wide] : regs->r[number];
        BlamedValue *blamed = &state->blamed[i];
        if (before == after)
            continue;
        if (!blamed->sp || blamed->value != after || blamed->sp >= regs->sp)
            changes[count++] = (Change){phrase("%c%u",
                                               is_float ? 'd'
                                               : wide   ? 'x'
                                                        : 'r',
                                               number),
                                        before, after};
        *blamed = (BlamedValue){after, regs->sp};
    }
    return count;
}

/* A stub in the PLT has the name of the function that it leads to. */
static Phrase phrase_callee(Symbols *symbols, GuestAddr target)
{
    Symbol function;
    if (!symbols_at(symbols, target, &function))
        return phrase("the function at %s", phrase_code(symbols, target).text);
    return phrase_name(phrase("%.*s", (int)strcspn(function.name, "@"), function.name).text);
}

static void report_changes(Tool *tool, const GuestThread *thread, const Instruction *call,
                           GuestAddr target, const Change *changes, size_t count)
{
    Machine *machine = tool->machine;
    const GuestAddr returned_from = ((AbiCheck *)tool->data)->records->returned_from;
    Phrase names = changes[0].name;
    for (size_t i = 1; i < count; i++)
        names = phrase("%s%s%s", names.text, i + 1 < count ? ", " : " and ", changes[i].name.text);

    /* The call chain is shown as it was at the return. */
    GuestThread caller = *thread;
    caller.regs.pc = call->address;
    Finding *finding = diagnose_here(machine, &caller, FINDING_CLOBBERED_REGISTER,
                                     "%s returned with the callee-saved register%s %s changed",
                                     phrase_callee(machine->symbols, target).text,
                                     count > 1 ? "s" : "", names.text);
    Backtrace callers = finding->backtrace;
    finding->backtrace = backtrace_from_chain(
        machine->symbols, &(CallChain){&(CallFrame){.pc = returned_from}, .count = 1});
    for (size_t i = 0; i < arrlenu(callers.frames); i++)
        backtrace_append(&finding->backtrace, callers.frames[i]);
    finding->backtrace.omitted = callers.omitted;
    finding->backtrace.inexact = callers.inexact;
    backtrace_free(&callers);
    finding->pc = returned_from;
    finding->identity = target;

    for (size_t i = 0; i < count; i++)
        finding_note(finding, "%s was %s at the call, and is now %s", changes[i].name.text,
                     phrase_hex(changes[i].before).text, phrase_hex(changes[i].after).text);
    finding_help(finding,
                 "save and restore %s, or name %s among the clobbers of the `asm` statement",
                 names.text, count > 1 ? "them" : "it");
    findings_add(machine, finding);
}

static bool on_change(void *context)
{
    Tool *tool = context;
    AbiCheck *self = tool->data;
    Machine *machine = tool->machine;
    const GuestThread *thread = machine_current_thread(machine);
    const Registers *regs = &thread->regs;
    const CallRecord *record = call_record_for(self->records, regs->sp);
    Instruction call;
    /* Otherwise this is a longjmp, or another stack has taken the record. */
    if (record->sp != regs->sp || record->return_address != regs->pc ||
        !find_call_before(machine, registers_isa(regs, machine->target.arch), regs->pc, &call))
        return false;
    const GuestAddr target = target_of(&call, record->target) ?: self->records->returned_from;
    if (!(site_facts(self, regs->pc) & (SITE_IS_PUBLIC | SITE_IS_PRIVATE)))
        learn(tool, &call,
              call_is_public(machine, call.address, target) ? SITE_IS_PUBLIC : SITE_IS_PRIVATE);
    if (site_facts(self, regs->pc) & SITE_IS_PRIVATE)
        return false;
    Change changes[MOST_PRESERVED];
    const size_t count = find_changes(tool, thread, record, changes);
    if (count && !findings_repeat(machine, FINDING_CLOBBERED_REGISTER, target))
        report_changes(tool, thread, &call, target, changes, count);
    return false;
}

static void report_misalignment(Machine *machine, const GuestThread *thread, GuestAddr target)
{
    const Registers *regs = &thread->regs;
    const unsigned alignment = sp_alignment(machine);
    Finding *finding = diagnose_here(machine, thread, FINDING_SP_ALIGNMENT, "%s", "");
    finding_message(finding, "%s calls %s with SP at %s, which is not a multiple of %u",
                    phrase_function(backtrace_real_frame(&finding->backtrace)).text,
                    target ? phrase_callee(machine->symbols, target).text : "a function",
                    phrase_hex(regs->sp).text, alignment);
    finding->address = regs->sp;
    finding->has_address = true;
    finding_help(finding, "make the frame a multiple of %u bytes%s", alignment,
                 machine->target.arch == ARCH_ARM ? ", as by pushing one more register" : "");
    findings_add(machine, finding);
}

/* Whether SP came misaligned from a call that is known for it. */
static bool inherits_misalignment(Tool *tool, const GuestThread *thread)
{
    const Stack *stack = machine_thread_stack(tool->machine, thread);
    OpenCall outer;
    return stack_open_call(stack, thread->regs.sp, 0, &outer) &&
           outer.sp % sp_alignment(tool->machine) &&
           site_facts(tool->data, align_down(outer.return_address, 2)) & SITE_IS_MISALIGNED;
}

static bool on_misaligned_call(void *context)
{
    Tool *tool = context;
    AbiCheck *self = tool->data;
    Machine *machine = tool->machine;
    const GuestThread *thread = machine_current_thread(machine);
    const Registers *regs = &thread->regs;
    Instruction call;
    if (self->tested_after == machine->instructions + 1 ||
        !instruction_fetch(machine->memory, registers_isa(regs, machine->target.arch), regs->pc,
                           &call) ||
        !instruction_condition_holds(&call, regs->status))
        return false;
    self->tested_after = machine->instructions + 1;
    if (inherits_misalignment(tool, thread)) {
        learn(tool, &call, SITE_IS_MISALIGNED);
        return false;
    }
    if (findings_repeat(machine, FINDING_SP_ALIGNMENT, regs->pc))
        return false;
    const GuestAddr target = target_of(&call, regs->r[target_register(&call) % COUNT_OF(regs->r)]);
    const bool is_wrong = call_needs_alignment(machine, regs->pc, target);
    learn(tool, &call, is_wrong ? SITE_IS_MISALIGNED : SITE_NEEDS_NO_ALIGNMENT);
    if (is_wrong)
        report_misalignment(machine, thread, target);
    return false;
}

static void probe_call(Tool *tool, const Instruction *call, Probes *probes)
{
    AbiCheck *self = tool->data;
    const unsigned facts = site_facts(self, call->address + call->size);
    const unsigned odd_bits = sp_alignment(tool->machine) - 1;
    if (facts & SITE_IS_PRIVATE || machine_code_is_generated(tool->machine, call->address))
        return;
    probes_record_call(probes, self->records, target_register(call));
    if (!(facts & SITE_NEEDS_NO_ALIGNMENT))
        probes_test_register(probes, &(RegisterTest){.place = REG_SP,
                                                     .mask = odd_bits,
                                                     .start = 1,
                                                     .count = odd_bits,
                                                     .callback = on_misaligned_call,
                                                     .context = tool});
}

static void translating(Tool *tool, const Instruction *instruction, Probes *probes)
{
    AbiCheck *self = tool->data;
    Machine *machine = tool->machine;
    const GuestAddr pc = instruction->address;
    Instruction call;
    if (find_call_before(machine, instruction->isa, pc, &call) &&
        !(site_facts(self, pc) & SITE_IS_PRIVATE) && !machine_code_is_generated(machine, pc))
        probes_compare_with_call(probes, self->records);
    if (is_call(machine, instruction))
        probe_call(tool, instruction, probes);
    else if (encoding_flow(instruction->isa, instruction->encoding, 0) == FLOW_RETURN)
        probes_record_return(probes, self->records);
}

/* A thread can be preempted between a return and the comparison. */
static void before_run(Tool *tool, GuestThread *thread, uint64_t *budget)
{
    (void)budget;
    CallRecords *records = ((AbiCheck *)tool->data)->records;
    const AbiThread *state = tool_thread_state(tool, thread);
    records->returned_from = state->returned_from;
    records->returned_to = state->returned_to == thread->regs.pc ? state->returned_to : 0;
}

static void after_run(Tool *tool, GuestThread *thread, const Stop *stop)
{
    (void)stop;
    const CallRecords *records = ((AbiCheck *)tool->data)->records;
    AbiThread *state = tool_thread_state(tool, thread);
    state->returned_from = records->returned_from;
    state->returned_to = records->returned_to;
}

/* Calls that were open at the snapshot go unchecked, since later ones have taken their records. */
static void restore(Tool *tool, const void *saved)
{
    (void)saved;
    AbiCheck *self = tool->data;
    (void)madvise(self->records, sizeof *self->records, MADV_DONTNEED);
    self->records->on_change = on_change;
    self->records->context = tool;
    self->tested_after = 0;
}

static void start(Tool *tool)
{
    void *records =
        mmap(NULL, sizeof(CallRecords), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ((AbiCheck *)tool->data)->records = alloc_checked(records == MAP_FAILED ? NULL : records);
    restore(tool, NULL);
}

static void stop(Tool *tool)
{
    AbiCheck *self = tool->data;
    (void)munmap(self->records, sizeof *self->records);
    hmfree(self->sites);
}

const ToolType abi_tool = {
    "abi",
    .data_size = sizeof(AbiCheck),
    .thread_state_size = sizeof(AbiThread),
    .events = {.start = start,
               .stop = stop,
               .translating = translating,
               .before_run = before_run,
               .after_run = after_run,
               .before_call_in_run = tool_allow_call_in_run,
               .restore = restore},
};
