/* Lowers our own operations to TCG's, and has TCG generate the block. */
#include "core/engine/unicorn/portable_block.h"

#include "core/engine/shared/counters.h"
#include "core/engine/shared/profile.h"
#include "core/engine/unicorn/cpu_state.h"
#include "core/engine/unicorn/portable.h"

enum {
    /* TCG gives up on a block of more code than this. */
    LARGEST_BLOCK = UINT16_MAX + 4096
};

#define CALLER ((uintptr_t)__builtin_return_address(0))

static GuestAddr current_sp(void)
{
    return engine_is_64_bit() ? unicorn.env->xregs[31] : unicorn.env->regs[13];
}

static GuestAddr current_target(void)
{
    return engine_is_64_bit() ? unicorn.env->pc : unicorn.env->regs[15] | unicorn.env->thumb;
}

static _Noreturn void overflow(GuestAddr sp)
{
    portable_raise(&(Fault){FAULT_STACK_OVERFLOW, .address = sp, .access = ACCESS_WRITE});
}

static void on_sp_falls(uint64_t amount)
{
    const EngineHooks *hooks = &engine.config.hooks;
    int64_t sp = (int64_t)(current_sp() - amount);
    portable_called_from(CALLER);
    if (sp < (int64_t)vcpu.thread->shadow_stack->low && !hooks->sp_falls(hooks->context, sp))
        overflow(engine_is_64_bit() ? (uint64_t)sp : (uint32_t)sp);
}

static void on_sp_moves(uint64_t argument)
{
    const EngineHooks *hooks = &engine.config.hooks;
    GuestAddr sp = engine_is_64_bit() ? argument : (uint32_t)argument;
    portable_called_from(CALLER);
    if (!hooks->sp_moves(hooks->context, current_sp(), sp))
        overflow(sp);
}

static void on_call(uint64_t return_address)
{
    const EngineHooks *hooks = &engine.config.hooks;
    portable_called_from(CALLER);
    if (engine.config.every_call)
        hooks->before_call(hooks->context, current_target());
    if (is_profiling())
        profile_counters_charge(true);
    hooks->calls(hooks->context, return_address, current_sp());
    if (is_profiling())
        profile_counters_transfer(vcpu.thread->shadow_stack, current_target(), TRANSFER_CALL);
}

static void on_indirect_jump(uint64_t is_return)
{
    const EngineHooks *hooks = &engine.config.hooks;
    ShadowStack *shadow_stack = vcpu.thread->shadow_stack;
    GuestAddr target = current_target();
    portable_called_from(CALLER);
    if (is_return || target == shadow_stack->innermost->return_address)
        hooks->returns(hooks->context, target, current_sp(), is_return);
}

static void on_accessed(uint64_t address, const AccessCall *call)
{
    portable_called_from(CALLER);
    call->callback(call->context, without_tag(address), call->size, call->access);
}

static void on_guard(uint64_t value, Guard *guard)
{
    if (!value)
        return;
    portable_called_from(CALLER);
    guard->failed(guard);
}

/* Calls a function of ours, which sees every register, just before `place`. */
static void call_before(TCGOp *place, const void *function, TCGArg first, TCGArg second)
{
    TCGOp *call = tcg_op_insert_before(unicorn.tcg, place, INDEX_op_call);
    unsigned count = second ? 2 : 1;
    TCGOP_CALLO(call) = 0;
    TCGOP_CALLI(call) = count;
    call->args[0] = first;
    call->args[1] = second;
    call->args[count] = (uintptr_t)function;
    call->args[count + 1] = TCG_CALL_NO_WG;
}

/* It holds the value until the next such constant. */
static TCGArg constant_before(TCGOp *place, uint64_t value)
{
    TCGOp *load = tcg_op_insert_before(unicorn.tcg, place, INDEX_op_movi_i64);
    /* The decoder uses no temporary of this kind, so this one is free at any place. */
    TCGv_i64 constant = tcg_temp_local_new_i64(unicorn.tcg);
    load->args[0] = tcgv_i64_arg(unicorn.tcg, constant);
    load->args[1] = value;
    tcg_temp_free_i64(unicorn.tcg, constant);
    return load->args[0];
}

static void call_with_constant_before(TCGOp *place, void (*function)(uint64_t), uint64_t value)
{
    call_before(place, function, constant_before(place, value), 0);
}

static void count_before(TCGOp *place, CountId count)
{
    TCGContext *tcg = unicorn.tcg;
    TCGOp *mark = tcg_last_op(tcg);
    TCGv_i64 value = tcg_temp_local_new_i64(tcg);
    TCGv_ptr address = tcg_const_local_ptr(tcg, counters_place_of(count));
    tcg_gen_ld_i64(tcg, value, address, 0);
    tcg_gen_addi_i64(tcg, value, value, 1);
    tcg_gen_st_i64(tcg, value, address, 0);
    move_ops_before(mark, place);
}

/* Tracks the last instruction's jump at its first exit, the one taken if its condition holds. */
static void track_exit(TCGOp *exit, const DecodedBlock *decoded)
{
    const DecodedInstruction *last = &decoded->instructions[decoded->count - 1];
    bool direct = exit->opc == INDEX_op_goto_tb;
    if (decoded->flow == FLOW_CALL) {
        if (direct) {
            /* The write of PC follows the jump that linking patches. */
            const TCGOp *set_pc = QTAILQ_NEXT(exit, link);
            TCGOp *copy = tcg_op_insert_before(unicorn.tcg, exit, set_pc->opc);
            memcpy(copy->args, set_pc->args, 2 * sizeof(TCGArg));
        }
        call_with_constant_before(exit, on_call, decoded_next_address(last));
    } else if (!direct) {
        call_with_constant_before(exit, on_indirect_jump, decoded->flow == FLOW_RETURN);
    }
}

/* Turns our own operations into calls, and sends indirect jumps back to the run loop. */
static void lower_operations(const DecodedBlock *decoded)
{
    bool exit_seen = false;
    TCGOp *op;
    TCGOp *next;
    QTAILQ_FOREACH_SAFE(op, &unicorn.tcg->ops, link, next)
    {
        bool looks_up = op_calls(op, helper_lookup_tb_ptr);
        if ((looks_up || op->opc == INDEX_op_goto_tb) && !exit_seen) {
            track_exit(op, decoded);
            exit_seen = true;
        }
        if ((unsigned)op->opc == OP_SP_FALLS) {
            call_with_constant_before(op, on_sp_falls, op->args[0]);
        } else if ((unsigned)op->opc == OP_SP_MOVES) {
            call_before(op, on_sp_moves, op->args[0], 0);
        } else if ((unsigned)op->opc == OP_ACCESSED) {
            call_before(op, on_accessed, op->args[0], constant_before(op, op->args[1]));
        } else if ((unsigned)op->opc == OP_GUARD) {
            call_before(op, on_guard, op->args[0], constant_before(op, op->args[1]));
        } else if ((unsigned)op->opc == OP_COUNT) {
            count_before(op, (CountId)op->args[0]);
        } else if (op_calls(op, helper_wfi)) {
            /* No interrupt will come, and a kernel lets the program go on. */
            op->args[TCGOP_CALLI(op)] = (uintptr_t)helper_yield;
        } else if (op->opc == INDEX_op_goto_ptr) {
            op->opc = INDEX_op_exit_tb;
            op->args[0] = 0;
        }
        if (looks_up || op->opc >= NB_OPS)
            tcg_op_remove(unicorn.tcg, op);
    }
}

/* Holds back the registers that a multiple load writes, so that a fault finds them unchanged. */
static void defer_register_writes(const DecodedInstruction *instruction)
{
    TCGContext *tcg = unicorn.tcg;
    TCGv_i32 held[16];
    TCGArg targets[16];
    size_t count = 0;
    TCGOp *op = instruction->start;
    for (unsigned loads = 0; loads < instruction->loads;) {
        op = QTAILQ_NEXT(op, link);
        loads += op_loads(op);
        if (op->opc == INDEX_op_mov_i32 && arg_temp(op->args[0])->temp_global) {
            targets[count] = op->args[0];
            held[count] = tcg_temp_local_new_i32(tcg);
            op->args[0] = tcgv_i32_arg(tcg, held[count++]);
        }
    }
    for (size_t i = 0; i < count; i++) {
        TCGOp *write = tcg_op_insert_after(tcg, op, INDEX_op_mov_i32);
        write->args[0] = targets[i];
        write->args[1] = tcgv_i32_arg(tcg, held[i]);
        tcg_temp_free_i32(tcg, held[i]);
    }
}

/* Leaves before the block, with PC still to be set, unless the budget covers all of it. */
static void count_instructions(PortableBlock *block)
{
    TCGContext *tcg = unicorn.tcg;
    TCGLabel *too_long = gen_new_label(tcg);
    gen_set_label(tcg, too_long);
    GuestAddr pc = key_pc(block->base.key);
    if (engine_is_64_bit())
        tcg_gen_movi_i64(tcg, tcg->cpu_pc_arm64, (int64_t)pc);
    else
        tcg_gen_movi_i32(tcg, tcg->cpu_R[15], (int32_t)pc);
    tcg_gen_exit_tb(tcg, NULL, 0);

    TCGOp *mark = tcg_last_op(tcg);
    TCGv_i64 value = tcg_temp_new_i64(tcg);
    TCGv_ptr counts = tcg_const_ptr(tcg, &vcpu);
    tcg_gen_ld_i64(tcg, value, counts, offsetof(Vcpu, budget));
    tcg_gen_brcondi_i64(tcg, TCG_COND_LT, value, block->count, too_long);
    counts = tcg_const_ptr(tcg, &vcpu);
    tcg_gen_ld_i64(tcg, value, counts, offsetof(Vcpu, budget));
    tcg_gen_subi_i64(tcg, value, value, block->count);
    tcg_gen_st_i64(tcg, value, counts, offsetof(Vcpu, budget));
    tcg_gen_movi_i64(tcg, value, (intptr_t)&block->steps[block->count - 1]);
    tcg_gen_st_i64(tcg, value, counts, offsetof(Vcpu, portable_step));
    move_ops_before(mark, QTAILQ_FIRST(&tcg->ops));
}

void portable_unlink(Link *link)
{
    PortableLink *exit = container_of(link, PortableLink, link);
    uintptr_t unlinked = (uintptr_t)exit->tb->tc.ptr + exit->tb->jmp_reset_offset[exit->slot];
    tb_set_jmp_target(exit->tb, exit->slot, unlinked);
}

void portable_link(PortableLink *from, PortableBlock *to)
{
    tb_set_jmp_target(from->tb, from->slot, (uintptr_t)to->base.entry);
    blocks_link(&to->base, &from->link);
}

PortableLink *portable_exit_link(uintptr_t result)
{
    TranslationBlock *tb = (TranslationBlock *)(result & ~(uintptr_t)TB_EXIT_MASK);
    return tb ? &container_of(tb, PortableBlock, tb)->links[result & TB_EXIT_MASK] : NULL;
}

bool portable_buffer_is_full(void)
{
    return counters_are_full() || (uint8_t *)unicorn.tcg->code_gen_ptr + LARGEST_BLOCK >
                                      (uint8_t *)unicorn.tcg->code_gen_highwater;
}

/* False if the block is too long for TCG. */
static bool generate(PortableBlock *block)
{
    TCGContext *tcg = unicorn.tcg;
    TranslationBlock *tb = &block->tb;
    block->base.entry = tb->tc.ptr = tcg->code_gen_ptr;
    tb->jmp_reset_offset[0] = tb->jmp_reset_offset[1] = TB_JMP_RESET_OFFSET_INVALID;
    tcg->tb_jmp_reset_offset = tb->jmp_reset_offset;
    tcg->tb_jmp_insn_offset = TCG_TARGET_HAS_direct_jump ? tb->jmp_target_arg : NULL;
    tcg->tb_jmp_target_addr = TCG_TARGET_HAS_direct_jump ? NULL : tb->jmp_target_arg;
    int size = tcg_gen_code(tcg, tb);
    if (size < 0)
        return false;
    tcg->code_gen_ptr = (uint8_t *)tb->tc.ptr + align_up((uint64_t)size, CODE_GEN_ALIGN);
    for (unsigned i = 0; i < block->count; i++)
        block->steps[i].end = tcg->gen_insn_end_off[i];
    for (int slot = 0; slot < 2; slot++) {
        block->links[slot] = (PortableLink){.tb = tb, .slot = slot};
        if (tb->jmp_reset_offset[slot] != TB_JMP_RESET_OFFSET_INVALID)
            portable_unlink(&block->links[slot].link);
    }
    return true;
}

/* The exits that the decoder emitted name `decoded_as`; they must name the block's own. */
static void rename_exits(const TranslationBlock *decoded_as, TranslationBlock *tb)
{
    TCGOp *op;
    QTAILQ_FOREACH(op, &unicorn.tcg->ops, link)
    {
        if (op->opc == INDEX_op_exit_tb && op->args[0])
            op->args[0] += (uintptr_t)tb - (uintptr_t)decoded_as;
    }
}

PortableBlock *portable_translate(CodeKey key, Fault *fault)
{
    for (unsigned limit = key & KEY_SINGLE ? 1 : MAX_BLOCK_INSTRUCTIONS;; limit /= 2) {
        TranslationBlock tb = {0};
        const DecodedBlock *decoded = decode_block(key, limit, DECODE_PORTABLE, &tb, fault);
        if (!decoded)
            return NULL;
        PortableBlock *block = blocks_alloc(sizeof *block + decoded->count * sizeof(PortableStep));
        decoded_block_describe(decoded, key, &block->base);
        block->tb = tb;
        block->callbacks = decoded->instructions[0].probes.callbacks;
        CountId entries = probe_entry(decoded, decoded->count);
        block->count = decoded->count;
        for (unsigned i = 0; i < decoded->count; i++) {
            const DecodedInstruction *instruction = &decoded->instructions[i];
            block->steps[i] = (PortableStep){instruction->key, instruction->encoding, 0,
                                             instruction->form, entries};
            if (instruction->loads > 1)
                defer_register_writes(instruction);
        }
        rename_exits(&tb, &block->tb);
        lower_operations(decoded);
        if (entries)
            count_before(decoded->instructions[0].start, entries);
        count_instructions(block);
        if (generate(block))
            return block;
    }
}
