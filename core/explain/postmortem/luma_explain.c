/* From a console's exception to the same findings that a run gives. */
#include "core/explain/postmortem/luma_dump.h"

#include "core/base/alloc.h"
#include "core/explain/diagnose/explain.h"
#include "core/explain/postmortem/stack_scan.h"
#include "core/memory/fetch.h"

#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

enum {
    HEAP_START = 0x08000000, /* libctru's main stack comes first in the heap */
    LARGEST_FRAME = 16 << 20,
    LARGEST_PUSH = 256,
    STATUS_WRITE = 1 << 11,
    STATUS_ALIGNMENT = 0x1,
    STATUS_DEBUG = 0x2,
    STATUS_SECTION_PERMISSION = 0xd,
    STATUS_PAGE_PERMISSION = 0xf,
    MODE_MASK = 0x1f,
    SVC_BREAK = 0x3c,
};

#define FLAGS_MASK UINT32_C(0xf0000000)
#define FPEXC_PENDING (UINT32_C(1) << 31)

/* Maps the pages that the program left out. */
static void place(Machine *machine, GuestAddr address, const uint8_t *bytes, size_t size,
                  Region region)
{
    for (GuestAddr page = align_down(address, GUEST_PAGE_SIZE); size && page < address + size;
         page += GUEST_PAGE_SIZE) {
        region.start = page;
        region.end = page + GUEST_PAGE_SIZE;
        if (!mem_region_at(machine->memory, page) && mem_map(machine->memory, &region, -1) != 0)
            return;
    }
    (void)!mem_poke(machine->memory, address, bytes, size);
}

static void place_code(const LumaDump *dump, Machine *machine, GuestAddr address)
{
    place(machine, address, dump->code, dump->code_size,
          (Region){.permissions = PERM_RX, .kind = REGION_IMAGE, .name = "the program"});
}

static bool program_has_code_at(const LumaDump *dump, Machine *machine, GuestAddr address)
{
    uint8_t loaded[LUMA_MAX_CODE];
    return mem_peek(machine->memory, address, loaded, dump->code_size) &&
           memcmp(loaded, dump->code, dump->code_size) == 0;
}

static Fault fault_of(const LumaDump *dump)
{
    bool data = dump->exception == LUMA_DATA_ABORT;
    Fault fault = {
        .kind = FAULT_UNMAPPED,
        .pc = dump->regs.pc,
        .address = data ? dump->data_address : dump->regs.pc,
        .access = !data                              ? ACCESS_FETCH
                  : dump->data_status & STATUS_WRITE ? ACCESS_WRITE
                                                     : ACCESS_READ,
    };
    uint32_t status = (data ? dump->data_status : dump->fetch_status) & 0xf;
    if (dump->exception == LUMA_UNDEFINED)
        fault.kind = FAULT_UNDEFINED;
    else if (status == STATUS_ALIGNMENT)
        fault.kind = FAULT_UNALIGNED;
    else if (status == STATUS_DEBUG)
        fault.kind = FAULT_BREAKPOINT;
    else if (status == STATUS_SECTION_PERMISSION || status == STATUS_PAGE_PERMISSION)
        fault.kind = FAULT_PROTECTION;
    return fault;
}

static bool is_break_call(const Instruction *instruction)
{
    return instruction->encoding ==
           (instruction->isa == ISA_THUMB ? 0xdf00U : 0xef000000U) + SVC_BREAK;
}

/*
 * Puts the code at `address` and executes one instruction, to see if it ends as the console's did.
 */
static bool repeats_exception(const LumaDump *dump, Machine *machine, GuestThread *thread,
                              GuestAddr address)
{
    place_code(dump, machine, address);
    thread->regs = dump->regs;
    thread->regs.status = (dump->regs.status & (FLAGS_MASK | CPSR_THUMB)) | CPSR_USER_MODE;
    const Stop stop = machine_run(machine, thread, 1);
    const Fault dumped = fault_of(dump);
    machine->instructions = 0;
    if (stop.kind == STOP_SVC)
        return dump->exception == LUMA_PREFETCH_ABORT && stop.svc == SVC_BREAK;
    if (stop.kind != STOP_FAULT)
        return false;
    if (dump->exception != LUMA_DATA_ABORT)
        return stop.fault.kind == dumped.kind;
    /* An instruction that transfers several registers may have failed at any of them. */
    return stop.fault.access == dumped.access && dumped.address - stop.fault.address < LARGEST_PUSH;
}

/* Which of its two possible places the code has. False if nothing tells. */
static bool choose_code_address(const LumaDump *dump, Machine *machine, GuestThread *thread,
                                GuestAddr *address)
{
    const GuestAddr usual = dump->code_address, other = dump->other_code_address;
    *address = usual;
    if (usual == other || program_has_code_at(dump, machine, usual))
        return true;
    if (program_has_code_at(dump, machine, other)) {
        *address = other;
        return true;
    }
    const bool other_fits = repeats_exception(dump, machine, thread, other);
    const bool usual_fits = repeats_exception(dump, machine, thread, usual);
    if (other_fits && !usual_fits)
        *address = other;
    return other_fits != usual_fits;
}

/* A push that failed just below SP, or any access to a frame whose SP is unmapped already. */
static bool is_overflow(const LumaDump *dump, const Fault *fault)
{
    GuestAddr sp = dump->regs.sp;
    if (dump->exception != LUMA_DATA_ABORT || fault->kind == FAULT_UNALIGNED ||
        address_is_near_null(ARCH_ARM, sp))
        return false;
    if (fault->address < sp)
        return sp - fault->address <= LARGEST_PUSH;
    bool below_heap = HEAP_START - sp <= LARGEST_FRAME && fault->address < HEAP_START;
    return !dump->stack_size && (below_heap || fault->address - sp < GUEST_PAGE_SIZE);
}

static void explain_dumped_overflow(const LumaDump *dump, Machine *machine, Finding *finding)
{
    GuestAddr lowest = min_u64(dump->regs.sp, dump->data_address);
    bool is_main = HEAP_START - lowest <= LARGEST_FRAME;
    Symbol setting;
    uint32_t size = 0;
    bool sized = is_main && symbols_find(machine->symbols, "__stacksize__", &setting) &&
                 mem_peek(machine->memory, setting.address, &size, sizeof size);
    finding_message(finding, "%s%s overflowed in %s", is_main ? "the main stack" : "a stack",
                    sized ? phrase(" (%s)", phrase_bytes(size).text).text : "",
                    finding_function(finding).text);
    if (is_main)
        finding_note(finding, "it reached %s, %s below the heap, where the stack ends",
                     phrase_hex(lowest).text, phrase_bytes(HEAP_START - lowest).text);
    if (!dump->stack_size)
        finding_note(finding, "SP is in unmapped memory, which is why the dump holds no stack");
    finding_help(finding, "run the program in faultline to see every frame; %s",
                 is_main ? "`u32 __stacksize__ = ...;` sets the size"
                         : "a thread's size is passed to `threadCreate`");
}

static Finding *explain_exception(const LumaDump *dump, Machine *machine, const GuestThread *thread,
                                  const CallChain *chain)
{
    Fault fault = fault_of(dump);
    Instruction instruction;
    bool breaks = dump->exception == LUMA_PREFETCH_ABORT &&
                  instruction_fetch(machine->memory, registers_isa(&dump->regs, ARCH_ARM), fault.pc,
                                    &instruction) &&
                  is_break_call(&instruction);
    bool vfp = dump->exception == LUMA_UNDEFINED && (dump->fpexc & FPEXC_PENDING);
    machine->outcome = (Outcome){OUTCOME_CRASH, fault_signal(&fault)};

    Finding *finding = NULL;
    if (breaks) {
        machine->outcome.code = SIGABRT;
        finding = finding_along(machine, thread, FINDING_ABORT, chain);
        finding_message(finding, "the program called svcBreak");
        explain_abort(machine, finding);
    } else if (dump->exception == LUMA_FIQ) {
        finding = finding_along(machine, thread, FINDING_ABORT, chain);
        finding_message(finding, "a fast interrupt stopped %s", finding_function(finding).text);
    } else if (vfp) {
        machine->outcome.code = SIGFPE;
        finding = finding_along(machine, thread, FINDING_UNDEFINED_INSTRUCTION, chain);
        finding_message(finding, "the VFP trapped an earlier operation in %s",
                        finding_function(finding).text);
        finding_help(finding, "the 3DS handles denormal numbers and NaNs only with the "
                              "flush-to-zero and default-NaN bits of FPSCR set");
    } else if (is_overflow(dump, &fault)) {
        finding = finding_along(machine, thread, FINDING_STACK_OVERFLOW, chain);
        finding_take_fault(&(FaultContext){machine, thread, &fault, finding});
        explain_dumped_overflow(dump, machine, finding);
    } else {
        finding = diagnose_fault_along(machine, thread, &fault, chain);
    }
    return finding;
}

static void note_registers(Finding *finding, const Registers *regs)
{
    static const char *const last_names[] = {"sp", "lr", "pc"};
    const uint64_t last_values[] = {regs->sp, regs->r[ARM_LR], regs->pc};
    const unsigned numbered = 13;
    Phrase line = {""};
    for (unsigned i = 0; i < numbered + COUNT_OF(last_names); i++) {
        Phrase name = i < numbered ? phrase("r%u", i) : phrase("%s", last_names[i - numbered]);
        line = phrase("%s%s%-3s %s", line.text, i % 4 ? "   " : "", name.text,
                      phrase_hex(i < numbered ? regs->r[i] : last_values[i - numbered]).text);
        if (i % 4 == 3) {
            finding_note(finding, "%s", line.text);
            line.text[0] = '\0';
        }
    }
}

Finding *luma_dump_explain(const LumaDump *dump, Machine *machine)
{
    bool has_program = mem_region_at_or_after(machine->memory, 0) != NULL;
    bool mismatch = mem_region_at(machine->memory, dump->regs.pc) &&
                    !program_has_code_at(dump, machine, dump->code_address) &&
                    !program_has_code_at(dump, machine, dump->other_code_address);
    GuestThread *thread = machine_add_thread(machine);
    GuestAddr code_address;
    const bool code_is_located = choose_code_address(dump, machine, thread, &code_address);
    place_code(dump, machine, code_address);
    place(machine, dump->regs.sp, dump->stack, dump->stack_size,
          (Region){.permissions = PERM_RW, .kind = REGION_STACK, .name = "stack"});
    thread->regs = dump->regs;

    CallChain chain = stack_scan(machine, &dump->regs, dump->stack_size);
    Finding *finding = explain_exception(dump, machine, thread, &chain);
    free(chain.frames);
    finding->thread = 1;
    if (mismatch)
        finding_note(finding, "the code in the dump is not this program's, so the names here are "
                              "likely wrong: give the very build that crashed");
    if (!code_is_located)
        finding_note(finding, "if Luma3DS v13.0 or v13.0.1 wrote this dump, the instruction shown "
                              "is the wrong one; the ELF that crashed would settle it");
    if (!has_program)
        finding_note(finding, "give the program's ELF after the dump, for names and callers");
    if ((dump->regs.status & MODE_MASK) != CPSR_USER_MODE)
        finding_note(finding, "the core was running the kernel, not the program");
    if (dump->process[0])
        finding_note(finding, "the process was %s, title %016" PRIx64, dump->process,
                     dump->title_id);
    note_registers(finding, &dump->regs);
    return finding;
}
