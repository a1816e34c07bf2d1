/*
 * The dispatcher. Our own code generator runs what it can. Whatever is unusual, it leaves before
 * the instruction has changed anything, and the portable path executes that one instruction with
 * every check. So faults, alignment and rewritten code are each handled in one place.
 */
#include "core/arch/classify.h"
#include "core/engine/shared/blocks.h"
#include "core/engine/shared/profile.h"
#include "core/engine/shared/watches.h"
#include "core/engine/unicorn/cpu_state.h"
#include "core/engine/unicorn/landing_pads.h"
#include "core/engine/unicorn/portable.h"
#include "core/engine/x86/native.h"
#include "core/memory/direct.h"

#include <stdlib.h>
#include <string.h>

enum {
    /* How often `interrupted` is read. */
    PORTABLE_SLICE = 1 << 20,
    NATIVE_SLICE = 1 << 22,
};

/* How much a generator is to do at once. As a run nears its end, it takes smaller steps. */
typedef enum StepSize {
    STEP_ANY,
    STEP_BLOCK,
    STEP_INSTRUCTION,
} StepSize;

static void pages_changed(void *context, GuestAddr start, GuestAddr end)
{
    (void)context;
    portable_flush_tlb(start, end);
    blocks_pages_changed(start, end);
    landing_pads_page_changed(start);
    if (profiling.code_has_gone)
        profiling_pages_changed(start);
    if (engine.config.may_be_shared && !engine.real_atomics) {
        const Region *region = mem_region_at(engine.config.memory, start);
        engine.real_atomics = region && region->shared && (region->permissions & ACCESS_WRITE);
        if (engine.real_atomics)
            blocks_invalidate_all();
    }
}

static void code_changed(void *context, GuestAddr page, bool written)
{
    (void)context;
    blocks_page_changed(page, written);
    landing_pads_page_changed(page);
    if (is_profiling() && !written)
        profiling.code_has_gone = true;
}

static bool on_host_fault(const siginfo_t *info, ucontext_t *context)
{
    if (native_takes_host_fault(info, context))
        return true;
    if (info->si_signo == SIGBUS)
        portable_take_host_fault(context);
    return false;
}

static unsigned debugging_aids(void)
{
    static const char *const words[] = {"verify", "print", "no-spills", "no-traces", "all-hot"};
    const char *text = getenv("FAULTLINE_ENGINE");
    unsigned aids = 0;
    for (size_t i = 0; text && i < COUNT_OF(words); i++)
        aids |= strstr(text, words[i]) ? 1U << i : 0;
    return aids;
}

void engine_start(const EngineConfig *config)
{
    engine = (Engine){
        .config = *config, .features = config->cpu->features, .debugging = debugging_aids()};
    vcpu = (Vcpu){0};
    cpu_state_create();
    blocks_start();
    profiling_start();
    engine.native = !config->portable && native_start();
    host_fault_set_handler(on_host_fault);
    mem_set_listener(config->memory, (PageListener){NULL, code_changed, pages_changed});
}

void engine_end(void)
{
    if (engine.native)
        native_end();
    portable_end();
    blocks_end();
    watches_end();
    cpu_state_destroy();
}

void engine_set_extra_features(const ExtraFeatures *extra_features, size_t count)
{
    engine.extra_features = extra_features;
    engine.extra_feature_count = count;
    engine.features = features_anywhere(engine.config.cpu, extra_features, count);
    engine_retranslate_all();
    cpu_state_update_features();
}

bool engine_is_native(void)
{
    return engine.native;
}

/*
 * Stops the run if PC cannot be fetched from or branched to, or an access through SP would fault.
 */
static bool registers_fault(Registers *regs)
{
    Fault fault = {.access = ACCESS_FETCH, .size = 4, .alignment = 4};
    regs->pc = without_tag(regs->pc);
    fault.pc = fault.address = regs->pc;
    bool thumb = registers_isa(regs, engine.config.arch) == ISA_THUMB;
    uint32_t encoding = 0;

    if (regs->pc & (thumb ? 1 : 3)) {
        fault.kind = FAULT_UNALIGNED;
    } else if (regs->pc >> ADDRESS_BITS_AARCH64) {
        fault.kind = FAULT_UNMAPPED;
    } else if (engine_is_64_bit() && registers_branch_type(regs) && landing_pad_is_missing(regs)) {
        fault = (Fault){FAULT_UNDEFINED, regs->pc, .address = regs->pc};
    } else if (engine_is_64_bit() && regs->sp % 16 != 0 &&
               mem_peek(engine.config.memory, regs->pc, &encoding, sizeof encoding) &&
               a64_accesses_through_sp(encoding)) {
        fault = (Fault){FAULT_SP_ALIGNMENT, regs->pc, regs->sp, .alignment = 16};
    } else {
        return false;
    }
    stop_with_fault(&fault);
    return true;
}

static RunResult run_generator(StepSize step)
{
    Registers *regs = vcpu.thread->regs;
    if (registers_fault(regs))
        return RUN_STOPPED;
    if (step == STEP_INSTRUCTION || (regs->sp & odd_sp_bits()))
        return portable_run(true);
    bool big_endian = !engine_is_64_bit() && (regs->status & CPSR_BIG_ENDIAN);
    return engine.native && !big_endian ? native_run(step == STEP_BLOCK)
                                        : portable_run(watched_accesses() != 0);
}

static RunResult run_profiled(StepSize step)
{
    profiling.charged_at = vcpu.budget;
    profiling_reach_block(vcpu.thread->regs->pc, vcpu.budget);
    RunResult result = run_generator(step);
    profile_counters_charge(true);
    return result;
}

static void run_until_stop(uint64_t budget)
{
    vcpu.limit = budget;
    const uint64_t longest_slice = engine.native ? NATIVE_SLICE : PORTABLE_SLICE;
    bool refused = false;
    StepSize longest = STEP_ANY;
    while (!vcpu.stop_pending) {
        uint64_t left = vcpu.limit - vcpu.executed;
        if (left == 0 || vcpu.interrupted) {
            stop_with(vcpu.executed < budget ? STOP_INTERRUPT : STOP_BUDGET, vcpu.thread->regs->pc);
            if (left)
                vcpu.interrupted = false;
            return;
        }
        vcpu.budget = vcpu.slice = (int64_t)min_u64(left, longest_slice);
        StepSize step = refused ? STEP_INSTRUCTION : longest;
        RunResult result = is_profiling() ? run_profiled(step) : run_generator(step);
        vcpu.executed += (uint64_t)(vcpu.slice - vcpu.budget);
        vcpu.budget = vcpu.slice = 0;
        if (result == RUN_STOPPED)
            return;
        refused = result == RUN_REFUSED;
        if (result == RUN_BUDGET && left <= longest_slice)
            longest = longest == STEP_ANY ? STEP_BLOCK : STEP_INSTRUCTION;
    }
}

Stop engine_run(EngineThread *thread, uint64_t budget)
{
    vcpu.thread = thread;
    vcpu.runs++;
    vcpu.executed = vcpu.counted_from = 0;
    vcpu.stop_pending = false;
    cpu_state_load_extended(thread);
    run_until_stop(budget);
    cpu_state_store_extended(thread);
    return vcpu.stop;
}

void engine_interrupt(void)
{
    vcpu.interrupted = true;
}

void engine_stop_after_instruction(StopKind kind)
{
    stop_with(kind, engine_pc());
    vcpu.stop_pending = true;
}

static void change_variant(unsigned field, unsigned value)
{
    blocks_use_variant((engine.variant & ~field) | value);
    portable_flush_tlb(0, UINT64_MAX);
}

void engine_watch(const WatchedRange *ranges, size_t count)
{
    watches_set(ranges, count);
    change_variant(VARIANT_WATCHES, watched_accesses());
}

void engine_mark_writes(uint8_t *marks)
{
    if (marks && engine.translated_marks && marks != engine.translated_marks)
        engine_retranslate_all();
    engine.translated_marks = marks ?: engine.translated_marks;
    engine.write_marks = marks;
    change_variant(VARIANT_MARKS, marks ? VARIANT_MARKS : 0);
}

uint64_t engine_executed(void)
{
    const Generator *running = vcpu.running;
    return executed_with_unused(running ? running->budget() + running->position().unfinished
                                        : vcpu.budget);
}

uint64_t engine_restart_count(void)
{
    const uint64_t before = vcpu.counted_from;
    vcpu.counted_from = vcpu.executed + (uint64_t)(vcpu.slice - vcpu.budget);
    return vcpu.counted_from - before;
}

void engine_interrupt_after(uint64_t instructions)
{
    vcpu.limit = vcpu.counted_from + min_u64(instructions, vcpu.limit - vcpu.counted_from);
}

GuestAddr engine_pc(void)
{
    return vcpu.running ? key_pc(vcpu.running->position().key) : vcpu.thread->regs->pc;
}

void engine_sync(void)
{
    if (vcpu.running) {
        vcpu.running->store_integer_registers();
        registers_set_key(vcpu.thread->regs, vcpu.running->position().key);
    }
    cpu_state_store_extended(vcpu.thread);
}

/* Before an instruction, the portable generator is not running and has stored every register. */
uint64_t engine_sync_arguments(void)
{
    return vcpu.running ? native_sync_arguments() : engine_executed();
}

void engine_set_argument(unsigned number, uint64_t value)
{
    vcpu.thread->regs->r[number] = value;
    if (vcpu.running)
        native_set_argument(number, value);
    else
        cpu_state_load_integers(vcpu.thread->regs);
}

void engine_retranslate(GuestAddr start, GuestAddr end)
{
    blocks_invalidate_between(start, end);
}

void engine_retranslate_all(void)
{
    native_clear_fault_history();
    blocks_invalidate_all();
}

void engine_set_detour(bool is_on)
{
    blocks_invalidate_detour();
    portable_invalidate_all();
    change_variant(VARIANT_DETOUR, is_on ? VARIANT_DETOUR : 0);
}

uintptr_t engine_default_host_return(void)
{
    return engine.native ? native_default_host_return() : 0;
}
