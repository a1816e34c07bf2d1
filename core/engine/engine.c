/*
 * The dispatcher. Our own code generator runs what it can. Whatever is unusual, it leaves before
 * the instruction has changed anything, and the portable path executes that one instruction with
 * every check. So faults, alignment and rewritten code are each handled in one place.
 */
#include "core/arch/classify.h"
#include "core/engine/blocks.h"
#include "core/engine/native.h"
#include "core/engine/tally_state.h"
#include "core/engine/unicorn/cpu_state.h"
#include "core/engine/unicorn/portable.h"
#include "core/memory/direct.h"

enum {
    /* How often `interrupted` is read. */
    SLICE_INSTRUCTIONS = 1 << 20,
    IT_LOW_SHIFT = 25,
    IT_HIGH_SHIFT = 8,
};

#define TOP_BYTE ((uint64_t)0xff << 56)

Engine engine;

CodeKey key_of_registers(const Registers *regs)
{
    if (engine_is_64_bit())
        return regs->pc;
    CodeKey it = (regs->status >> IT_LOW_SHIFT & 3) | (regs->status >> IT_HIGH_SHIFT & 0xfc);
    CodeKey thumb = regs->status & CPSR_THUMB ? 1 | it << KEY_IT_SHIFT : 0;
    return regs->pc | thumb | (regs->status & CPSR_BIG_ENDIAN ? KEY_BIG_ENDIAN : 0);
}

void registers_set_key(Registers *regs, CodeKey key)
{
    uint32_t it = key_it_state(key);
    registers_jump(regs, engine.config.arch, key_pc(key) | (key & 1));
    regs->status |= (it & 3) << IT_LOW_SHIFT | (it & 0xfc) << IT_HIGH_SHIFT;
}

Return stop_with(StopKind kind, GuestAddr pc)
{
    engine.stop.kind = kind;
    engine.stop.pc = pc;
    return RETURN_STOPPED;
}

Return stop_with_fault(const Fault *fault)
{
    engine.stop.fault = *fault;
    return stop_with(STOP_FAULT, fault->pc);
}

void classify_bad_access(Fault *fault)
{
    GuestMemory *memory = engine.config.memory;
    uint64_t good = mem_accessible(memory, fault->address, fault->size, fault->access);
    if (good == fault->size) {
        fault->kind = FAULT_PAST_FILE_END;
        return;
    }
    fault->address += good;
    const Region *region = mem_region_at(memory, fault->address);
    fault->kind = region && region->kind != REGION_GUARD ? FAULT_PROTECTION : FAULT_UNMAPPED;
}

static void pages_changed(void *context, GuestAddr start, GuestAddr end)
{
    (void)context;
    portable_forget_pages(start, end);
    blocks_pages_changed(start, end);
    if (tallies.code_has_gone)
        tally_pages_changed(start);
    if (engine.config.may_be_shared && !engine.real_atomics) {
        const Region *region = mem_region_at(engine.config.memory, start);
        engine.real_atomics = region && region->shared && (region->permissions & ACCESS_WRITE);
        if (engine.real_atomics)
            blocks_drop_all();
    }
}

static void code_changed(void *context, GuestAddr page, bool written)
{
    (void)context;
    blocks_page_changed(page, written);
    if (is_tallying() && !written)
        tallies.code_has_gone = true;
}

static bool on_host_fault(const siginfo_t *info, ucontext_t *context)
{
    if (native_takes_host_fault(info, context))
        return true;
    if (info->si_signo == SIGBUS)
        portable_take_host_fault(context);
    return false;
}

void engine_start(const EngineConfig *config)
{
    engine = (Engine){.config = *config};
    cpu_state_create();
    blocks_start();
    tally_start();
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
    cpu_state_destroy();
}

/* Stops the run if PC cannot be fetched from, or an access through SP would fault. */
static bool registers_fault(Registers *regs)
{
    Fault fault = {.access = ACCESS_FETCH, .size = 4, .alignment = 4};
    if (engine_is_64_bit() && !(regs->pc >> 55 & 1))
        regs->pc &= ~TOP_BYTE;
    fault.pc = fault.address = regs->pc;
    bool thumb = registers_isa(regs, engine.config.arch) == ISA_THUMB;
    uint32_t encoding = 0;

    if (regs->pc & (thumb ? 1 : 3)) {
        fault.kind = FAULT_UNALIGNED;
    } else if (regs->pc >> ADDRESS_BITS_AARCH64) {
        fault.kind = FAULT_UNMAPPED;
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

static Return run_generator(bool single)
{
    Registers *regs = engine.thread->regs;
    if (registers_fault(regs))
        return RETURN_STOPPED;
    if (single || (regs->sp & odd_sp_bits()))
        return portable_run(true);
    bool big_endian = !engine_is_64_bit() && (regs->status & CPSR_BIG_ENDIAN);
    return engine.native && !big_endian ? native_run() : portable_run(engine.watch.accesses != 0);
}

static Return run_tallied(bool single)
{
    tallies.settled_at = engine.budget;
    tally_reach_block(engine.thread->regs->pc, engine.budget);
    Return result = run_generator(single);
    tally_settle(true);
    return result;
}

static void run_until_stop(uint64_t budget)
{
    bool refused = false;
    bool finishing = false; /* less than a block is left, so go one instruction at a time */
    while (!engine.stop_pending) {
        uint64_t left = budget - engine.executed;
        if (left == 0 || engine.interrupted) {
            stop_with(left ? STOP_INTERRUPT : STOP_BUDGET, engine.thread->regs->pc);
            if (left)
                engine.interrupted = false;
            return;
        }
        engine.budget = engine.slice = (int64_t)min_u64(left, SLICE_INSTRUCTIONS);
        Return result =
            is_tallying() ? run_tallied(refused || finishing) : run_generator(refused || finishing);
        engine.executed += (uint64_t)(engine.slice - engine.budget);
        engine.budget = engine.slice = 0;
        if (result == RETURN_STOPPED)
            return;
        refused = result == RETURN_REFUSED;
        finishing |= result == RETURN_BUDGET && left <= SLICE_INSTRUCTIONS;
    }
}

Stop engine_run(EngineThread *thread, uint64_t budget)
{
    engine.thread = thread;
    engine.runs++;
    engine.executed = 0;
    engine.stop_pending = false;
    cpu_state_load_extended(thread);
    run_until_stop(budget);
    cpu_state_store_extended(thread);
    return engine.stop;
}

void engine_interrupt(void)
{
    engine.interrupted = true;
}

void engine_stop_after_instruction(StopKind kind)
{
    stop_with(kind, engine_pc());
    engine.stop_pending = true;
}

void engine_watch(GuestAddr start, GuestAddr end, unsigned accesses)
{
    if (engine.watch.start == start && engine.watch.end == end && engine.watch.accesses == accesses)
        return;
    engine.watch = (Watch){start, end, accesses};
    engine_forget_all_code();
    engine_forget_pages();
}

void engine_set_coverage(uint8_t *map, size_t size)
{
    engine.coverage = map;
    engine.coverage_size = size;
    engine_forget_all_code();
}

uint64_t engine_executed(void)
{
    const Generator *running = engine.running;
    int64_t unused = running ? running->budget() + running->position().unfinished : engine.budget;
    return engine.executed + (uint64_t)(engine.slice - unused);
}

GuestAddr engine_pc(void)
{
    return engine.running ? key_pc(engine.running->position().key) : engine.thread->regs->pc;
}

void engine_sync(void)
{
    if (engine.running) {
        engine.running->store_integer_registers();
        registers_set_key(engine.thread->regs, engine.running->position().key);
    }
    cpu_state_store_extended(engine.thread);
}

void engine_forget_code_at(GuestAddr address)
{
    blocks_drop_at(address);
}

void engine_forget_all_code(void)
{
    native_forget_faults();
    blocks_drop_all();
}

void engine_forget_pages(void)
{
    portable_forget_pages(0, UINT64_MAX);
}

uintptr_t engine_default_resume(void)
{
    return engine.native ? native_default_resume() : 0;
}
