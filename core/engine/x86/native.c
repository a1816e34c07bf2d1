/* Enters generated code, and serves what it asks for. */
#include "core/engine/x86/native.h"

#include "core/base/host_features.h"
#include "core/engine/ir/float.h"
#include "core/engine/lift/lift.h"
#include "core/engine/shared/counters.h"
#include "core/engine/shared/profile.h"
#include "core/engine/shared/watches.h"
#include "core/engine/shared/windows.h"
#include "core/engine/unicorn/cpu_state.h"
#include "core/engine/x86/hot_spots.h"
#include "core/engine/x86/links.h"
#include "core/memory/direct.h"

#include <asm/prctl.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <xmmintrin.h>

enum {
    /* After this many host faults on one page in one run, the portable path is the cheaper. */
    FAULTS_BEFORE_AVOIDING = 16,
    FAULT_WAS_WRITE = 2, /* in a page fault's error code */
    MXCSR_EXCEPTIONS = 0x3f,
    MXCSR_SHARED_EXCEPTIONS = 0x3c, /* division by zero, overflow, underflow, inexact */
};

NativeState native;

typedef struct RepeatedFault {
    GuestAddr pc;
    uintptr_t page;
    uint64_t run;
    unsigned count;
} RepeatedFault;

static struct {
    RunResult result;
    uint64_t host_flags;
    uintptr_t fault_address;
    bool fault_is_outside_host;
    uint32_t rounding; /* the host's, which is the guest's only while generated code runs */
    RepeatedFault faults[64];
} run;

static void load_shadow_stack(void)
{
    ShadowStack *shadow_stack = native.shadow_stack = vcpu.thread->shadow_stack;
    native.innermost = shadow_stack->innermost;
    native.full = shadow_stack->full;
    native.low = shadow_stack->low;
    native.counter_offset = shadow_stack->counter_offset;
}

static void load_registers(const Registers *regs)
{
    memcpy(native.registers, regs->r, sizeof regs->r);
    for (size_t i = 0; !engine_is_64_bit() && i < 15; i++)
        native.registers[i] = (uint32_t)regs->r[i];
    native.registers[guest_sp_register()] = regs->sp;
    for (Flag flag = 0; flag < FLAG_COUNT; flag++)
        native.flags[flag] = regs->status >> (28 + flag) & 1;
    if (!engine_is_64_bit())
        cpu_state_load_sticky_flags(regs->status);
    native.map = USUAL_MAP;
    pins_load();
}

static uint32_t flags_at_safepoint(const Safepoint *safepoint)
{
    static const unsigned host_bits[] = {11, 0, 6, 7};
    FlagSet derived = safepoint->flag_op.flags ? flag_op_value(&safepoint->flag_op) : 0;
    uint32_t flags = 0, in_host = safepoint->borrow ? 1U << FLAG_C : 0;
    flag_op_resolve_tags();
    /* Every run ends here, so this has no branches. */
#pragma GCC unroll 4
    for (Flag flag = 0; flag < FLAG_COUNT; flag++) {
        flags |= (native.flags[flag] & 1U) << flag;
        in_host ^= (run.host_flags >> host_bits[flag] & 1U) << flag;
    }
    flags ^= (flags ^ derived) & safepoint->flag_op.flags;
    flags ^= (flags ^ in_host) & safepoint->in_host;
    flags ^= (flags ^ safepoint->values) & safepoint->constant;
    return flags;
}

/* Word by word, since the host stalls on a wider read of what has just been written. */
static inline void copy_words(uint64_t *to, size_t count)
{
#pragma GCC unroll 32
    for (size_t i = 0; i < count; i++)
        to[i] = ((const volatile uint64_t *)native.registers)[i];
}

/* From `native.registers`, which `serve` has brought up to date. */
static inline void copy_integers_out(Registers *regs)
{
    if (engine_is_64_bit()) {
        copy_words(regs->r, COUNT_OF(regs->r));
    } else {
        copy_words(regs->r, 13);
        regs->r[ARM_LR] = native.registers[ARM_LR];
    }
    regs->sp = native.registers[guest_sp_register()];
}

static void copy_registers_out(void)
{
    Registers *regs = vcpu.thread->regs;
    copy_integers_out(regs);
    if (!engine_is_64_bit())
        regs->status = cpu_state_with_sticky_flags(regs->status);
    regs->status =
        (regs->status & ~((uint32_t)SET_ALL << 28)) | flags_at_safepoint(calling_safepoint()) << 28;
}

static void store_registers(void)
{
    pins_store();
    copy_registers_out();
}

static Position position(void)
{
    return (Position){calling_safepoint()->key, calling_safepoint()->unfinished,
                      calling_safepoint()->count};
}

static int64_t budget(void)
{
    return native.budget;
}

static unsigned take_host_exceptions(void)
{
    unsigned mxcsr = _mm_getcsr();
    if (mxcsr & MXCSR_SHARED_EXCEPTIONS)
        _mm_setcsr(mxcsr & ~MXCSR_EXCEPTIONS);
    return mxcsr & MXCSR_SHARED_EXCEPTIONS;
}

static uint32_t take_fp_exceptions(void)
{
    /* FPSCR has the same four in the same order, one bit lower. */
    return buffer.has_floats ? take_host_exceptions() >> 1 : 0;
}

/* `mode` is FPSCR's field, in its place. */
static inline void set_host_rounding(uint32_t mode)
{
    static const unsigned host_modes[] = {_MM_ROUND_NEAREST, _MM_ROUND_UP, _MM_ROUND_DOWN,
                                          _MM_ROUND_TOWARD_ZERO};
    if (mode != run.rounding)
        _MM_SET_ROUNDING_MODE(host_modes[mode >> __builtin_ctz(FPSCR_ROUNDING)]);
    run.rounding = mode;
}

static inline void round_as_guest(void)
{
    uint32_t mode = vcpu.fp_mode & FPSCR_ROUNDING;
    set_host_rounding(mode && cpu_state_has_one_rounding_mode() ? mode : 0);
}

static const Generator generator = {position, budget, store_registers, take_fp_exceptions,
                                    round_as_guest};

/* Each change of the host's rounding stalls it, and a 3DS never rounds as the host does. */
static inline void round_unless_leaving(void)
{
    if (vcpu.fp_mode & FPSCR_ROUNDING && native.continuation != buffer.thunks.leave)
        round_as_guest();
}

static void leave(RunResult result)
{
    copy_registers_out();
    run.result = result;
    native.continuation = buffer.thunks.leave;
}

static void leave_at(CodeKey key, RunResult result)
{
    leave(result);
    registers_set_key(vcpu.thread->regs, key);
}

/* Leaves before the current instruction, and gives back what its block had counted. */
static void leave_at_safepoint(RunResult result)
{
    native.budget += calling_safepoint()->unfinished;
    counters_take_back(position());
    leave_at(calling_safepoint()->key, result);
}

/* Translating may move the safepoints, or free them all. */
static void clear_safepoint(void)
{
    native.request = 0;
}

static void go_to_block(const Block *block, CodeKey key)
{
    native.map = USUAL_MAP;
    pins_load();
    if (block && block->entry)
        native.continuation = block->entry;
    else
        leave_at(key, block ? RUN_REFUSED : RUN_STOPPED);
}

static void go_to(GuestAddr target)
{
    clear_safepoint();
    if (target_is_key(target)) {
        go_to_block(link_key(target), target);
    } else {
        leave(RUN_AGAIN);
        registers_jump(vcpu.thread->regs, engine.config.arch, target);
    }
}

static void serve_link(size_t index)
{
    Exit *exit = exit_at_index(index);
    CodeKey key = exit->key;
    go_to_block(link_exit(exit), key);
}

/* The host's floating-point flags gather the guest's, so the hook must not add its own. */
static inline bool serve_in_run(const Exit *exit)
{
    const EngineHooks *hooks = &engine.config.hooks;
    Registers *regs = vcpu.thread->regs;
    if (!hooks->system_call || is_profiling())
        return false;
    copy_integers_out(regs);
    registers_set_key(regs, exit->key);
    vcpu.budget = native.budget;
    if (buffer.has_floats)
        cpu_state_raise(take_fp_exceptions());
    if (!hooks->system_call(hooks->context, &vcpu.stop))
        return false;
    take_fp_exceptions();
    cpu_state_clear_monitor();
    native.registers[0] = native.pins[FIRST_REGISTER_PIN] =
        regs->r[0] & width_mask(engine_is_64_bit());
    return true;
}

/* The usual map is in force. */
static inline void serve_svc(size_t index)
{
    const Exit *exit = exit_at_index(index);
    vcpu.stop.svc = exit->svc;
    stop_with(STOP_SVC, exit->link.from);
    const bool is_served = serve_in_run(exit);
    native.continuation = is_served && !vcpu.interrupted ? link_cached(exit->key) : NULL;
    if (!native.continuation) {
        leave_at(exit->key, is_served ? RUN_AGAIN : RUN_STOPPED);
    } else if (vcpu.executed + (uint64_t)vcpu.slice > vcpu.limit) {
        const int64_t excess = (int64_t)(vcpu.executed + (uint64_t)vcpu.slice - vcpu.limit);
        vcpu.slice -= excess;
        native.budget -= excess;
    }
}

static void serve_jump(size_t index)
{
    (void)index;
    go_to(native.scratch[RAX]);
}

static void serve_return(size_t index)
{
    (void)index;
    const EngineHooks *hooks = &engine.config.hooks;
    bool certain = (native.request & ((1 << REQUEST_BITS) - 1)) == REQUEST_RETURN;
    hooks->returns(hooks->context, native.scratch[RAX], native.registers[guest_sp_register()],
                   certain);
    go_to(native.scratch[RAX]);
}

static void serve_budget(size_t index)
{
    (void)index;
    leave_at_safepoint(RUN_BUDGET);
}

static void serve_refusal(size_t index)
{
    (void)index;
    leave_at_safepoint(RUN_REFUSED);
}

static void serve_stale(size_t index)
{
    (void)index;
    blocks_invalidate_at(key_pc(calling_safepoint()->key));
    leave_at_safepoint(RUN_AGAIN);
}

static void serve_other_window(size_t index)
{
    window_widen(key_pc(calling_safepoint()->key));
    serve_stale(index);
}

static void serve_tiny_operand(size_t index)
{
    float_stop_leaving_at(key_pc(calling_safepoint()->key));
    serve_stale(index);
}

static void serve_host_fault(size_t index)
{
    GuestAddr pc = key_pc(calling_safepoint()->key);
    /* A window's test leaves it to the host to refuse some addresses, such as those with a tag. */
    if (run.fault_is_outside_host && window_widen(pc)) {
        serve_stale(index);
        return;
    }
    RepeatedFault fault = {pc, run.fault_address / GUEST_PAGE_SIZE, vcpu.runs, 1};
    RepeatedFault *earlier = &run.faults[pc / 2 % COUNT_OF(run.faults)];
    if (earlier->pc == fault.pc && earlier->page == fault.page && earlier->run == fault.run)
        fault.count += earlier->count;
    *earlier = fault;
    if (fault.count == FAULTS_BEFORE_AVOIDING) {
        lift_avoid(pc);
        blocks_invalidate_at(pc);
    }
    serve_refusal(index);
}

static void serve_before_call(size_t index)
{
    (void)index;
    engine.config.hooks.before_call(engine.config.hooks.context, native.scratch[RAX]);
}

static void serve_profile(size_t transfer)
{
    profiling_next((CounterId)native.scratch[RCX], native.scratch[RAX], (Transfer)transfer);
}

static void overflow(GuestAddr sp)
{
    leave_at_safepoint(
        stop_with_fault(&(Fault){FAULT_STACK_OVERFLOW, key_pc(calling_safepoint()->key),
                                 sp & width_mask(engine_is_64_bit()), .access = ACCESS_WRITE}));
}

static void serve_sp_fall(size_t index)
{
    (void)index;
    const EngineHooks *hooks = &engine.config.hooks;
    if (!hooks->sp_falls(hooks->context, (int64_t)native.arguments[0]))
        overflow(native.arguments[0]);
}

static void serve_sp_move(size_t index)
{
    (void)index;
    const EngineHooks *hooks = &engine.config.hooks;
    if (!hooks->sp_moves(hooks->context, native.registers[guest_sp_register()],
                         native.arguments[0]))
        overflow(native.arguments[0]);
}

/* `detail` is the size of all lanes together, and then whether the mode is the standard one. */
static void serve_float(size_t detail)
{
    const FloatOperation *operation = state_at_offset(native.arguments[0]);
    VectorConstant result = {0};
    for (size_t lane = 0; lane < (detail >> 1) / operation->result_size; lane++) {
        uint64_t operands[3] = {0};
        for (size_t i = 0; i < COUNT_OF(operands); i++) {
            memcpy(&operands[i],
                   (uint8_t *)&native.float_operands[i] + lane * operation->operand_size,
                   operation->operand_size);
        }
        uint64_t value = float_exactly(operation, detail & 1, operands);
        memcpy((uint8_t *)&result + lane * operation->result_size, &value, operation->result_size);
    }
    native.float_operands[0] = result;
}

static void serve(void)
{
    static const struct {
        void (*serve)(size_t index);
        bool has_safepoint;
    } requests[REQUEST_COUNT] = {
        [REQUEST_LINK] = {serve_link, false},
        [REQUEST_JUMP] = {serve_jump, false},
        [REQUEST_RETURN] = {serve_return, true},
        [REQUEST_MAYBE_RETURN] = {serve_return, true},
        [REQUEST_BUDGET] = {serve_budget, true},
        [REQUEST_BAILOUT] = {serve_refusal, true},
        [REQUEST_HOST_FAULT] = {serve_host_fault, true},
        [REQUEST_OTHER_WINDOW] = {serve_other_window, true},
        [REQUEST_TINY_OPERAND] = {serve_tiny_operand, true},
        [REQUEST_STALE] = {serve_stale, true},
        [REQUEST_BEFORE_CALL] = {serve_before_call, true},
        [REQUEST_PROFILE] = {serve_profile, false},
        [REQUEST_STACK_GROWS] = {serve_sp_fall, true},
        [REQUEST_SP_MOVES] = {serve_sp_move, true},
        [REQUEST_FLOAT] = {serve_float, false},
    };
    NativeRequest request = native.request & ((1 << REQUEST_BITS) - 1);
    size_t index = native.request >> REQUEST_BITS;
    vcpu.thread->shadow_stack->innermost = native.innermost;
    pins_store();
    if (!requests[request].has_safepoint)
        clear_safepoint();
    set_host_rounding(0);
    /* After a host call the processor mispredicts each return, so this one is inline. */
    if (request == REQUEST_SVC)
        serve_svc(index);
    else
        requests[request].serve(index);
    round_unless_leaving();
    load_shadow_stack();
}

/* A check of the heap comes here around each `malloc`, so the registers are not moved. */
static void serve_callback(void)
{
    const EngineHooks *hooks = &engine.config.hooks;
    const GuestAddr pc = key_pc(calling_safepoint()->key);
    const unsigned watched = watched_accesses();
    vcpu.thread->shadow_stack->innermost = native.innermost;
    set_host_rounding(0);
    const bool stops = hooks->before_instruction(hooks->context, pc, (uint32_t)native.arguments[0]);
    /* The rest of this block does not test for new watches. */
    if (stops || watched_accesses() != watched) {
        pins_store();
        leave_at_safepoint(stops ? stop_with(STOP_BREAKPOINT, pc) : RUN_AGAIN);
    }
    round_unless_leaving();
    load_shadow_stack();
}

/* So it is with each instruction that copies undefined bits. */
static void serve_guard(void)
{
    Guard *guard;
    memcpy(&guard, native.continuation + JUMP_SIZE, sizeof(Guard *));
    vcpu.thread->shadow_stack->innermost = native.innermost;
    set_host_rounding(0);
    if (guard->failed(guard)) {
        pins_store();
        leave_at_safepoint(RUN_AGAIN);
    }
    round_unless_leaving();
    load_shadow_stack();
}

/* The caller takes as many from the budget. */
static void take_from_slice(int64_t instructions)
{
    vcpu.slice -= instructions;
    if (is_profiling())
        profiling.charged_at -= instructions;
}

/* Turns a fault in a guest access into a request, as if the access had made it. */
bool native_takes_host_fault(const siginfo_t *info, ucontext_t *context)
{
    greg_t *host = context->uc_mcontext.gregs;
    uintptr_t offset = (uintptr_t)host[REG_RIP] - (uintptr_t)buffer.start;
    if (vcpu.running != &generator || offset >= (uintptr_t)(buffer.hot - buffer.start))
        return false;
    if (info->si_signo == SIGSEGV && info->si_code == SEGV_ACCERR &&
        mem_resolve_fault(engine.config.memory, (uintptr_t)info->si_addr,
                          host[REG_ERR] & FAULT_WAS_WRITE)) {
        /* A snapshot that has grown too large would grow much more in the rest of the slice. */
        _Static_assert((int)BUDGET_REGISTER == R15, "it is named here");
        if (vcpu.interrupted && host[REG_R15] > 0) {
            take_from_slice(host[REG_R15]);
            host[REG_R15] = 0;
        }
        return true;
    }
    size_t low = 0;
    size_t high = buffer.safepoint_count;
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        *(buffer.safepoints[middle].offset <= offset ? &low : &high) = middle;
    }
    native.request = (uint32_t)(low << REQUEST_BITS | REQUEST_HOST_FAULT);
    run.host_flags = (uint64_t)host[REG_EFL];
    run.fault_address = (uintptr_t)info->si_addr;
    run.fault_is_outside_host = info->si_code == SI_KERNEL || run.fault_address > GUEST_RANGE;
    host[REG_RIP] = (greg_t)buffer.thunks.request_from_fault;
    return true;
}

static RunResult enter(const uint8_t *entry)
{
    native.continuation = entry;
    load_registers(vcpu.thread->regs);
    load_shadow_stack();
    native.budget = vcpu.budget;
    take_host_exceptions();

    vcpu.running = &generator;
    round_as_guest();
    buffer.thunks.enter();
    set_host_rounding(0);
    cpu_state_raise(take_fp_exceptions());
    vcpu.running = NULL;

    vcpu.budget = native.budget;
    return run.result;
}

/* Leaves the generator at most `instructions`. False if it had no more than that. */
static bool shorten_slice(int64_t instructions)
{
    int64_t excess = vcpu.budget - instructions;
    if (excess <= 0)
        return false;
    vcpu.budget -= excess;
    take_from_slice(excess);
    return true;
}

/* Native code has not loaded them yet. */
static void show_registers_to_lifter(void)
{
    memcpy(native.registers, vcpu.thread->regs->r, sizeof vcpu.thread->regs->r);
    native.registers[guest_sp_register()] = vcpu.thread->regs->sp;
}

static RunResult run_one_block(CodeKey key)
{
    show_registers_to_lifter();
    Block *block = link_plain(key);
    if (!block || !block->entry)
        return block ? RUN_REFUSED : RUN_STOPPED;
    if (block->instructions > vcpu.budget)
        return RUN_BUDGET;
    shorten_slice(block->instructions);
    bool records = hot_spots_before_step(block);
    RunResult result = enter(block->entry);
    if (records)
        hot_spots_after_step(vcpu.budget == 0 && result != RUN_STOPPED);
    return result == RUN_BUDGET && vcpu.budget < vcpu.slice ? RUN_AGAIN : result;
}

RunResult native_run(bool one_block)
{
    CodeKey key = key_of_registers(vcpu.thread->regs);
    if (windows.of_sp != WINDOW_ANY)
        windows_follow_sp(vcpu.thread->regs->sp);
    if (one_block || hot_spots.recording)
        return run_one_block(key);
    const uint8_t *entry = link_cached(key);
    if (!entry) {
        show_registers_to_lifter();
        const Block *block = link_key(key);
        if (!block || !block->entry)
            return block ? RUN_REFUSED : RUN_STOPPED;
        entry = block->entry;
    }
    bool samples = shorten_slice(hot_spots.until_sample);
    RunResult result = enter(entry);
    hot_spots.until_sample -= vcpu.slice - vcpu.budget;
    if (result != RUN_BUDGET || !samples)
        return result;
    hot_spots_sample();
    return RUN_AGAIN;
}

bool native_start(void)
{
    uintptr_t base = 0;
    if (!HOST_HAS(AVX2) || !HOST_HAS(BMI2) || !HOST_HAS(FMA) ||
        !mem_direct_offset(engine.config.memory, 0, &base) ||
        (base && syscall(SYS_arch_prctl, ARCH_SET_GS, base) != 0) || !buffer_create())
        return false;
    buffer.through_gs = base != 0;
    native.invalid_address_bits = -SEGMENT_SIZE;
    windows_start();
    engine_ignore_poison(false);
    native.upper_bits = windows.tested_bits;
    native.mask = windows.mask;
    native.pins[OFFSET_PIN] = windows.upper_offset;
    thunks_generate(serve, serve_callback, serve_guard);
    links_start();
    hot_spots_start();
    return true;
}

void native_end(void)
{
    lift_avoid_nothing();
    windows_end();
    buffer_destroy();
}

void native_clear_fault_history(void)
{
    lift_avoid_nothing();
}

uintptr_t native_default_host_return(void)
{
    return (uintptr_t)buffer.thunks.default_host_return;
}
