/* Runs the engine with the least that its hooks can do. */
#include "tests/unit/core/engine/bare.h"

#include <criterion/criterion.h>
#include <stdlib.h>

enum {
    SPARE_FRAMES = 1024,
    FRAMES = 1024,
};

Bare bare;

static ShadowFrame frames[SPARE_FRAMES + FRAMES + 1];
static ShadowFrame *const outermost = &frames[SPARE_FRAMES + FRAMES];
static ShadowStack shadow_stack;
static ExclusiveMonitor monitor;
static EngineThread thread = {&bare.regs, &monitor, &shadow_stack};

static void translating(void *context, const Instruction *instruction, Probes *probes)
{
    (void)context;
    if (bare.translating)
        bare.translating(instruction, probes);
}

static bool stop_there(void *context, GuestAddr pc, uint32_t callbacks)
{
    (void)context, (void)pc, (void)callbacks;
    return true;
}

static bool sp_falls(void *context, int64_t sp)
{
    (void)context, (void)sp;
    return true;
}

static bool sp_moves(void *context, GuestAddr from, GuestAddr to)
{
    (void)context, (void)from, (void)to;
    return true;
}

static void calls(void *context, GuestAddr return_address, GuestAddr sp)
{
    (void)context;
    if (shadow_stack.innermost == shadow_stack.full)
        shadow_stack.innermost = outermost;
    *--shadow_stack.innermost = (ShadowFrame){engine_default_host_return(), sp, return_address};
}

static void returns(void *context, GuestAddr target, GuestAddr sp, bool certain)
{
    (void)context, (void)sp, (void)certain;
    shadow_stack.innermost += target == shadow_stack.innermost->return_address;
}

static void code_left(void *context)
{
    (void)context;
    for (ShadowFrame *frame = shadow_stack.innermost; frame <= outermost; frame++)
        frame->host_return = engine_default_host_return();
}

static bool bad_access(void *context, const Fault *fault)
{
    (void)context, (void)fault;
    return false;
}

static UnalignedResult unaligned(void *context, const Fault *fault)
{
    (void)context;
    return fault->form == FORM_MULTIPLE ? UNALIGNED_WORKS : UNALIGNED_FAULTS;
}

static void accessed(void *context, Access access, GuestAddr address, unsigned size)
{
    (void)context;
    bare.accessed(access, address, size);
}

static void map(GuestAddr start, uint64_t size, Permissions permissions)
{
    Region region = {
        .start = start, .end = start + size, .permissions = permissions, .name = "rig"};
    cr_assert_eq(mem_map(bare.memory, &region, -1), 0);
}

void bare_start(InstructionSet isa, bool portable, const char *aids, const void *code, size_t size)
{
    Arch arch = isa == ISA_A64 ? ARCH_AARCH64 : ARCH_ARM;
    setenv("FAULTLINE_ENGINE", aids, 1);
    bare = (Bare){
        .memory = mem_create((MemoryOptions){
            isa == ISA_A64 ? ADDRESS_BITS_AARCH64 : ADDRESS_BITS_ARM, .allows_direct = !portable}),
        .regs = {.sp = RIG_STACK_TOP, .status = isa == ISA_A64 ? 0 : CPSR_USER_MODE}};
    engine_start(&(EngineConfig){.arch = arch,
                                 .cpu = cpu_model_named("max"),
                                 .memory = bare.memory,
                                 .portable = portable,
                                 .may_be_shared = true,
                                 .hooks = {.translating = translating,
                                           .before_instruction = stop_there,
                                           .sp_falls = sp_falls,
                                           .sp_moves = sp_moves,
                                           .calls = calls,
                                           .returns = returns,
                                           .code_left = code_left,
                                           .bad_access = bad_access,
                                           .unaligned = unaligned,
                                           .accessed = accessed}});
    map(RIG_CODE, RIG_CODE_SIZE, PERM_RX);
    map(RIG_DATA, RIG_DATA_SIZE, PERM_RW);
    map(RIG_STACK_TOP - RIG_STACK_SIZE, RIG_STACK_SIZE, PERM_RW);
    cr_assert(mem_poke(bare.memory, RIG_CODE, code, size));
    registers_jump(&bare.regs, arch, RIG_CODE | (isa == ISA_THUMB));
    *outermost = (ShadowFrame){engine_default_host_return(), RIG_STACK_TOP, UINT64_MAX};
    shadow_stack = (ShadowStack){.innermost = outermost, .full = outermost - FRAMES};
    monitor.address = MONITOR_CLEAR;
}

Stop bare_run(uint64_t budget)
{
    Stop stop = engine_run(&thread, budget);
    bare.instructions += engine_executed();
    return stop;
}

void bare_end(void)
{
    mem_destroy(bare.memory);
    engine_end();
    bare.memory = NULL;
}
