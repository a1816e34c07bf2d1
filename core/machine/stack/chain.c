/* Shadow frames as the call chains that reports show. */
#include "core/machine/stack/internal.h"

#include "core/arch/classify.h"
#include "core/arch/instruction.h"
#include "core/base/containers.h"
#include "core/memory/fetch.h"

enum {
    /* Signal stacks can name each other as what they interrupted. */
    MAX_LINKED_STACKS = 8
};

typedef struct Builder {
    const Stacks *stacks;
    CallChain chain;
    size_t capacity, most;
    CallFrame open; /* the frame whose size the next call out will tell */
} Builder;

static GuestAddr call_before(const Stacks *stacks, GuestAddr return_address)
{
    const uint16_t blx_register = 0x4780;
    uint16_t last = 0;
    if (stacks->arch == ARCH_ARM && (return_address & 1) &&
        mem_peek(stacks->memory, return_address - 3, &last, sizeof last) &&
        (last & 0xff87) == blx_register)
        return return_address - 3;
    return (return_address & ~(GuestAddr)1) - 4;
}

bool follows_a_call(const Stacks *stacks, GuestAddr return_address)
{
    InstructionSet isa = stacks->arch == ARCH_AARCH64 ? ISA_A64
                         : return_address & 1         ? ISA_THUMB
                                                      : ISA_ARM;
    Instruction before;
    return instruction_fetch(stacks->memory, isa, call_before(stacks, return_address), &before) &&
           encoding_flow(isa, before.encoding, 0) == FLOW_CALL;
}

static void close_frame(Builder *builder, GuestAddr end)
{
    CallChain *chain = &builder->chain;
    if (chain->count == builder->most) {
        chain->inexact = true;
        return;
    }
    if (chain->count == builder->capacity) {
        builder->capacity = max_u64(16, builder->capacity * 2);
        chain->frames = alloc_resize(chain->frames, builder->capacity * sizeof *chain->frames);
    }
    builder->open.bytes = end - min_u64(end, builder->open.sp);
    chain->frames[chain->count++] = builder->open;
}

static void open_frame(Builder *builder, const ShadowFrame *frame, size_t depth)
{
    bool interrupted = frame->return_address & FRAME_INTERRUPTED;
    builder->open = (CallFrame){
        .pc = interrupted ? frame->return_address & ~FRAME_INTERRUPTED
                          : call_before(builder->stacks, frame->return_address),
        .sp = frame_sp(frame),
        .interrupted = interrupted,
        .depth = depth,
    };
}

static void add_caller(Builder *builder, const ShadowFrame *frame)
{
    close_frame(builder, frame_sp(frame));
    open_frame(builder, frame, builder->open.depth - 1);
}

/* The stack that a chain carries on in: one that a signal interrupted, or SP has only just left. */
static const Stack *stack_behind(const Stack *stack)
{
    const Stack *behind = stack->came_from;
    if (!behind || behind->retired || stack_depth(behind) == 0)
        return NULL;
    bool interrupted = behind->shadow_stack.innermost->return_address & FRAME_INTERRUPTED;
    return interrupted || (stack->high_water == 0 && stack_depth(stack) == 0) ? behind : NULL;
}

CallChain stack_chain(const Stack *stack, GuestAddr pc, GuestAddr sp, size_t most)
{
    Builder builder = {stack->owner, .most = most, .open = {.pc = pc, .sp = sp}};
    const ShadowFrame *frame = shadow_frame_from(stack, sp);
    builder.open.depth = (size_t)(stack->base - frame);
    for (int linked = 1;; linked++) {
        builder.chain.inexact |= stack->inexact;
        for (; frame != stack->base && builder.chain.count < most; frame++)
            add_caller(&builder, frame);
        close_frame(&builder, stack->spec.top);
        stack = stack_behind(stack);
        if (!stack || linked == MAX_LINKED_STACKS)
            return builder.chain;
        frame = stack->shadow_stack.innermost;
        open_frame(&builder, frame++, stack_depth(stack) - 1);
    }
}

CallChain stack_deepest(const Stack *stack)
{
    Builder builder = {stack->owner, .most = SIZE_MAX};
    if (stack->peak == 0)
        return builder.chain;
    builder.open = (CallFrame){.pc = stack->peak_pc,
                               .sp = stack->peak_top - stack->peak,
                               .depth = arrlenu(stack->peak_frames)};
    for (size_t i = arrlenu(stack->peak_frames); i-- > stack->peak_outer_calls;)
        add_caller(&builder, &stack->peak_frames[i]);
    close_frame(&builder, stack->peak_top);
    /* A 32-bit SP that went below zero. */
    if (stack->peak > stack->peak_top) {
        GuestAddr end = builder.chain.count > 1 ? builder.chain.frames[1].sp : stack->peak_top;
        builder.chain.frames[0].bytes = end - builder.chain.frames[0].sp;
    }
    builder.chain.inexact = stack->inexact;
    return builder.chain;
}

bool stack_open_call(const Stack *stack, GuestAddr sp, size_t depth, OpenCall *call)
{
    const ShadowFrame *frame = stack && stack->base ? shadow_frame_from(stack, sp) : NULL;
    if (!frame || depth >= (size_t)(stack->base - frame))
        return false;
    *call = (OpenCall){frame[depth].return_address, frame_sp(&frame[depth])};
    return !(call->return_address & FRAME_INTERRUPTED);
}

uint64_t stack_hash_calls(const Stack *stack, GuestAddr sp, size_t most, uint64_t seed)
{
    const uint64_t odd = 0x9e3779b97f4a7c15;
    const ShadowFrame *frame = shadow_frame_from(stack, sp);
    const size_t count = min_u64(most, (size_t)(stack->base - frame));
    /* The products do not depend on each other, so the host computes several at once. */
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++)
        seed = (seed << 23 | seed >> 41) ^ frame[i].return_address * odd;
    return (seed ^ seed >> 32) * odd;
}
