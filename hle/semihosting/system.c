/* Starts a bare-metal program, and sends each of its traps and faults to what serves it. */
#include "hle/semihosting/system.h"

#include "core/memory/fetch.h"
#include "hle/semihosting/calls.h"
#include "hle/semihosting/files.h"
#include "hle/semihosting/image.h"
#include "hle/semihosting/privileged.h"
#include "hle/semihosting/traps.h"

#include <inttypes.h>
#include <stdio.h>

const Platform semihosting_platform = {
    .name = "semihosting",
    .title = "semihosting",
    .number = 2,
    .has_fixed_heap = true,
    .unaligned_consequence = "a board stops with a data abort",
    .spare_addresses =
        {[ARCH_ARM] = {0x10000000, 0xf0000000}, [ARCH_AARCH64] = {0x100000000, 0x5000000000}},
    .gdb_osabi = "none",
};

static bool fetch(const Semihost *semihost, GuestAddr pc, Instruction *instruction)
{
    const InstructionSet isa =
        registers_isa(&semihost->thread->regs, semihost->machine->target.arch);
    return instruction_fetch(semihost->memory, isa, pc, instruction);
}

static void on_svc(void *system, Task *task, const Stop *stop)
{
    Semihost *semihost = system;
    Instruction instruction;
    if (fetch(semihost, stop->pc, &instruction) && instruction_is_semihosting_trap(&instruction)) {
        semihost_serve(semihost, stop->pc);
        return;
    }
    task->thread->regs.pc = stop->pc;
    Finding *finding = diagnose_here(
        semihost->machine, task->thread, FINDING_UNDEFINED_INSTRUCTION,
        "`svc 0x%" PRIx32 "` is no semihosting call, and faultline runs no exception handlers",
        stop->svc);
    finding_help(finding, "if this is a Linux program, give `--os linux`");
    findings_add(semihost->machine, finding);
    findings_keep_latest(semihost->machine->findings);
    scheduler_end(semihost->run->scheduler, OUTCOME_CRASH, SIGILL);
}

/* In Thumb code this also moves on in an IT block, whose state lies in two parts of the CPSR. */
static void skip(Registers *regs, const Instruction *instruction)
{
    regs->pc += instruction->size;
    if (instruction->isa != ISA_THUMB)
        return;
    const uint32_t it_bits = 0x0600fc00;
    uint32_t state = (regs->status >> 8 & 0xfc) | (regs->status >> 25 & 3);
    state = state & 7 ? (state & 0xe0) | (state << 1 & 0x1f) : 0;
    regs->status = (regs->status & ~it_bits) | (state & 0xfc) << 8 | (state & 3) << 25;
}

static bool on_fault(void *system, Task *task, const Fault *fault)
{
    Semihost *semihost = system;
    if (fault->kind != FAULT_UNDEFINED && fault->kind != FAULT_BREAKPOINT)
        return image_claims_fault(semihost, fault);
    Instruction instruction;
    if (!fetch(semihost, fault->pc, &instruction))
        return false;
    const bool is_trap = instruction_is_semihosting_trap(&instruction);
    if (!is_trap && !privileged_emulate(semihost, &instruction))
        return !semihost->run->options->cpu &&
               enable_missing_features(semihost->machine, task->thread, fault);
    skip(&task->thread->regs, &instruction);
    if (is_trap)
        semihost_serve(semihost, fault->pc);
    return true;
}

static void on_resuming(void *system, Task *task)
{
    Semihost *semihost = system;
    if (semihost->request.is_waiting && !task_is_waiting(task))
        semihost_continue(semihost);
}

static void describe_wait(void *system, const Task *task, char *text, size_t capacity)
{
    (void)task;
    const Semihost *semihost = system;
    (void)snprintf(text, capacity, "%s to return", semihost->request.operation->name);
}

static void on_destroy(void *system)
{
    semihost_close_all(system);
}

static const SystemHooks hooks = {
    .svc = on_svc,
    .fault = on_fault,
    .resuming = on_resuming,
    .describe_wait = describe_wait,
    .destroy = on_destroy,
    .instructions_per_second = SECOND_NS,
};

static bool recognises(const ElfFile *elf, const uint8_t *head, size_t head_size)
{
    (void)head, (void)head_size;
    return elf && (file_is_for_cortex_m(elf) || file_uses_semihosting(elf));
}

static bool start(Run *run, const ElfFile *elf, Failure *failure)
{
    const RunOptions *options = run->options;
    if (file_is_for_cortex_m(elf))
        return fail(failure, STATUS_CANNOT_LOAD, "%s: Cortex-M programs are not supported",
                    elf->path);
    Target target = {.platform = &semihosting_platform,
                     .arch = elf->arch,
                     .program = options->program,
                     .cpu = options->cpu,
                     .cpu_reason = "--cpu asks for it"};
    if (!target.cpu)
        target.cpu = elf_file_default_cpu(elf, &target.cpu_reason);
    if (elf->arch == ARCH_AARCH64 && !cpu_model_has(target.cpu, FEATURE_AARCH64))
        return fail(failure, STATUS_OWN_FAILURE, "%s is an AArch64 program, which %s cannot run",
                    elf->path, target.cpu->name);
    target.maps_first_page = image_uses_first_page(elf);
    run->lowest_address = max_u64(elf->start, GUEST_PAGE_SIZE);
    run_create_machine(run, &target);

    Semihost *semihost = ARENA_NEW(run->arena, Semihost);
    semihost->run = run;
    semihost->machine = run->machine;
    semihost->memory = run->machine->memory;
    semihost->host = run->host;
    semihost->word_size = arch_word_size(elf->arch);
    scheduler_attach(run->scheduler, &hooks, semihost);
    semihost->task = scheduler_spawn(run->scheduler, semihost, 0);
    semihost->thread = semihost->task->thread;
    /* A write to a closed pipe ends the run, but its reports must still be written. */
    (void)signal(SIGPIPE, SIG_IGN);
    return image_place(semihost, elf, failure);
}

const GuestSystem semihosting_system = {&semihosting_platform, recognises, start};
