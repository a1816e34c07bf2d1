/* The run loop of the portable generator, and the place in the guest of code that it has called. */
#include "core/engine/unicorn/portable.h"

#include "core/base/containers.h"
#include "core/base/failure.h"
#include "core/engine/shared/counters.h"
#include "core/engine/shared/profile.h"
#include "core/engine/unicorn/cpu_state.h"
#include "core/engine/unicorn/portable_block.h"

#include <sys/mman.h>

enum {
    BUFFER_SIZE = 64 << 20,
    SMALLEST_BUFFER_SIZE = 2 << 20,
    EXCEPTION_FAULT = EXCP_INTERRUPT, /* Unicorn's own two never reach us */
    EXCEPTION_RETRY = EXCP_DEBUG,
};

static struct {
    uint8_t *buffer;
    size_t buffer_size;
    PortableBlock **blocks; /* in the order of their code */
    size_t invalid_blocks;  /* so many of the first are known to be */
    uintptr_t caller;
} portable;

typedef struct Place {
    const PortableBlock *block;
    unsigned index;
} Place;

static Place place_of_caller(void)
{
    size_t low = 0;
    size_t high = arrlenu(portable.blocks);
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        *((uintptr_t)portable.blocks[middle]->base.entry < portable.caller ? &low : &high) = middle;
    }
    Place place = {portable.blocks[low], 0};
    uintptr_t offset = portable.caller - GETPC_ADJ - (uintptr_t)place.block->base.entry;
    while (place.index + 1 < place.block->count && offset >= place.block->steps[place.index].end)
        place.index++;
    return place;
}

static Position position(void)
{
    /* Unicorn's own helpers name no caller, but whatever calls one of them ends its block. */
    if (!portable.caller)
        return (Position){vcpu.portable_step->key, 1, vcpu.portable_step->entries};
    Place place = place_of_caller();
    const PortableStep *step = &place.block->steps[place.index];
    return (Position){step->key, place.block->count - place.index, step->entries};
}

static int64_t budget(void)
{
    return vcpu.budget;
}

static void store_integer_registers(void)
{
    cpu_state_store_integers(vcpu.thread->regs);
}

static const Generator generator = {position, budget, store_integer_registers, NULL, NULL};

void portable_called_from(uintptr_t caller)
{
    portable.caller = caller;
}

AccessForm portable_access_form(void)
{
    Place place = place_of_caller();
    return place.block->steps[place.index].form;
}

void portable_raise(Fault *fault)
{
    fault->pc = engine_pc();
    stop_with_fault(fault);
    unicorn.uc->cpu->exception_index = EXCEPTION_FAULT;
    cpu_loop_exit(unicorn.uc->cpu);
}

void portable_take_host_fault(const ucontext_t *context)
{
#ifdef __x86_64__
    uintptr_t host_pc = (uintptr_t)context->uc_mcontext.gregs[REG_RIP];
#else
    uintptr_t host_pc = context->uc_mcontext.pc;
#endif
    if (vcpu.running != &generator || host_pc - (uintptr_t)portable.buffer >= portable.buffer_size)
        return;
    portable_called_from(host_pc + GETPC_ADJ);
    /* Trying the instruction again without the TLB tells which access it was. */
    portable_flush_tlb(0, UINT64_MAX);
    unicorn.uc->cpu->exception_index = EXCEPTION_RETRY;
    cpu_loop_exit(unicorn.uc->cpu);
}

static void block_invalidated(const Block *block)
{
    for (Link *link = block->incoming; link && (block->key & KEY_PORTABLE); link = link->next)
        portable_unlink(link);
}

void portable_invalidate_all(void)
{
    while (portable.invalid_blocks < arrlenu(portable.blocks))
        blocks_invalidate(&portable.blocks[portable.invalid_blocks++]->base);
}

static void blocks_freed(void)
{
    portable.invalid_blocks = 0;
    arrfree(portable.blocks);
    unicorn.tcg->code_gen_ptr = unicorn.tcg->code_gen_buffer;
}

static void start(void)
{
    static const BlockOwner owner = {block_invalidated, .freed = blocks_freed};
    translator_prepare();
    /* Where address space is capped, a small buffer only means translating again more often. */
    for (portable.buffer_size = BUFFER_SIZE;; portable.buffer_size /= 2) {
        portable.buffer = mmap(NULL, portable.buffer_size, PROT_READ | PROT_WRITE | PROT_EXEC,
                               MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (portable.buffer != MAP_FAILED)
            break;
        if (portable.buffer_size == SMALLEST_BUFFER_SIZE)
            fatal("cannot map memory for translated code: %s", strerror(errno));
    }
    unicorn.tcg->code_gen_buffer = portable.buffer;
    unicorn.tcg->code_gen_buffer_size = portable.buffer_size;
    if (unicorn.tcg->frame_temp)
        unicorn.tcg->nb_globals--; /* an earlier engine's prologue added it */
    unicorn.tcg->nb_temps = unicorn.tcg->nb_globals;
    tcg_prologue_init(unicorn.tcg);
    tlb_start();
    blocks_add_owner(&owner);
}

void portable_end(void)
{
    if (!portable.buffer)
        return;
    tlb_end();
    munmap(portable.buffer, portable.buffer_size);
    arrfree(portable.blocks);
    portable.invalid_blocks = 0;
    portable.buffer = NULL;
}

static CodeKey current_key(bool single)
{
    const CPUARMState *env = unicorn.env;
    CodeKey kind = KEY_PORTABLE | (single ? KEY_SINGLE : 0);
    if (engine_is_64_bit())
        return env->pc | kind;
    const uint32_t length_and_stride = (cpu_state_fp_mode() & FPSCR_VECTOR_MODE) >> 16;
    CodeKey vector_mode = (length_and_stride & 7) | length_and_stride >> 4 << 3;
    return env->regs[15] | env->thumb | (CodeKey)env->condexec_bits << KEY_IT_SHIFT |
           vector_mode << KEY_VECTOR_MODE_SHIFT | kind |
           (env->uncached_cpsr & CPSR_E ? KEY_BIG_ENDIAN : 0);
}

/* Clears `from` if its block had to go to make room. */
static PortableBlock *find_or_translate(CodeKey key, PortableLink **from)
{
    Block *found = blocks_find(key);
    if (found && (!found->original || blocks_verify(found)))
        return container_of(found, PortableBlock, base);
    if (portable_buffer_is_full()) {
        blocks_free_all();
        *from = NULL;
    }
    Fault fault;
    PortableBlock *block = portable_translate(key, &fault);
    if (!block) {
        stop_with_fault(&fault);
        return NULL;
    }
    arrput(portable.blocks, block);
    blocks_add(&block->base, true);
    return block;
}

static bool wants_to_stop(const PortableBlock *block)
{
    const EngineHooks *hooks = &engine.config.hooks;
    store_integer_registers();
    return hooks->before_instruction(hooks->context, key_pc(block->base.key), block->callbacks);
}

static bool needs_dispatcher(void)
{
    const CPUARMState *env = unicorn.env;
    if (engine_is_64_bit())
        return !target_is_key(env->pc) || env->btype || (env->xregs[31] & odd_sp_bits());
    bool native_can_go_on = engine.native && !(env->uncached_cpsr & CPSR_E);
    return native_can_go_on || !target_is_key(env->regs[15] | env->thumb);
}

static RunResult run_blocks(bool single)
{
    PortableLink *from = NULL;
    do {
        PortableBlock *block = find_or_translate(current_key(single), &from);
        if (!block)
            return RUN_STOPPED;
        if (vcpu.budget < block->count)
            return RUN_BUDGET;
        if (block->callbacks && wants_to_stop(block))
            return stop_with(STOP_BREAKPOINT, key_pc(block->base.key));
        if (is_profiling())
            profiling_reach_block(key_pc(block->base.key), vcpu.budget);
        if (from && !block->callbacks && !block->base.original && !block->base.invalid &&
            !profiling_crosses(from->tb->pc, key_pc(block->base.key)))
            portable_link(from, block);

        CPUARMState *env = unicorn.env;
        vcpu.running = &generator;
        from = portable_exit_link(tcg_qemu_tb_exec(env, block->tb.tc.ptr));
        vcpu.running = NULL;
        /* A jump from the middle of an IT block can leave Thumb with the block still open. */
        if (!env->thumb)
            env->condexec_bits = 0;
    } while (!single && !needs_dispatcher());
    return RUN_AGAIN;
}

/* Ends a run that a helper left by longjmp. */
static RunResult stop_for_exception(int exception)
{
    if (exception != EXCEPTION_FAULT && exception != EXCEPTION_RETRY)
        portable.caller = 0;
    Position at = position();
    vcpu.running = NULL;
    store_integer_registers();
    GuestAddr pc = key_pc(at.key);

    if (exception == EXCP_SWI) {
        vcpu.stop.svc = encoding_svc_number(key_isa(at.key), vcpu.portable_step->encoding);
        return stop_with(STOP_SVC, pc);
    }
    if (exception == EXCP_YIELD)
        return stop_with(STOP_YIELD, pc);
    vcpu.budget += at.unfinished;
    counters_take_back(at);
    registers_set_key(vcpu.thread->regs, at.key);
    if (exception == EXCEPTION_RETRY)
        return RUN_AGAIN;
    if (exception == EXCEPTION_FAULT)
        return RUN_STOPPED;
    return stop_with_fault(
        &(Fault){exception == EXCP_BKPT ? FAULT_BREAKPOINT : FAULT_UNDEFINED, pc, .address = pc});
}

RunResult portable_run(bool single)
{
    if (!portable.buffer)
        start();
    cpu_state_load_integers(vcpu.thread->regs);
    RunResult result;
    if (sigsetjmp(unicorn.uc->jmp_bufs[0], 0) == 0) {
        result = run_blocks(single);
        store_integer_registers();
    } else {
        result = stop_for_exception(unicorn.uc->cpu->exception_index);
    }
    return result;
}
