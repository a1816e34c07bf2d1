/*
 * Feedback for a fuzzer, as TCG operations, so that both code generators give the same. It is tied
 * to instructions rather than blocks, whose shape depends on where runs have stopped.
 */
#include "core/engine/unicorn/decode.h"

static uint64_t scatter(GuestAddr pc)
{
    return pc * 0x9e3779b97f4a7c15U >> 32;
}

/* Turns `index` into the address of its entry in the map. */
static TCGv_ptr entry_at(FeedbackMap map, TCGv_i64 index)
{
    TCGContext *tcg = unicorn.tcg;
    tcg_gen_andi_i64(tcg, index, index, (int64_t)map.size - 1);
    tcg_gen_addi_i64(tcg, index, index, (intptr_t)map.entries);
    return (TCGv_ptr)index;
}

/* Local temporaries, since the decoder's own may be in use where these operations end up. */
static TCGv_i64 new_temporary(void)
{
    return tcg_temp_local_new_i64(unicorn.tcg);
}

static void count_edge(FeedbackMap map, TCGOp *exit, uint64_t edge, bool indirect)
{
    TCGContext *tcg = unicorn.tcg;
    TCGOp *mark = tcg_last_op(tcg);
    TCGv_i64 index = new_temporary();
    TCGv_i64 count = new_temporary();
    TCGv_i64 carry = new_temporary();
    if (indirect && engine_is_64_bit())
        tcg_gen_mov_i64(tcg, index, tcg->cpu_pc_arm64);
    else if (indirect)
        tcg_gen_extu_i32_i64(tcg, index, tcg->cpu_R[15]);
    else
        tcg_gen_movi_i64(tcg, index, 0);
    tcg_gen_shri_i64(tcg, index, index, 1);
    tcg_gen_xori_i64(tcg, index, index, (int64_t)edge);
    TCGv_ptr entry = entry_at(map, index);
    /* A count that wraps goes to 1, so that the edge is not lost. */
    tcg_gen_ld8u_i64(tcg, count, entry, 0);
    tcg_gen_addi_i64(tcg, count, count, 1);
    tcg_gen_shri_i64(tcg, carry, count, 8);
    tcg_gen_add_i64(tcg, count, count, carry);
    tcg_gen_st8_i64(tcg, count, entry, 0);
    move_ops_before(mark, exit);
}

void feedback_on_branch(const DecodedBlock *block, TCGOp *const *exits, size_t count)
{
    const DecodedInstruction *last = &block->instructions[block->count - 1];
    for (size_t i = 0; i < count; i++) {
        /* Where a plain branch or a return goes tells nothing new. */
        bool indirect = exits[i]->opc == INDEX_op_call && block->flow != FLOW_RETURN;
        if (count == 2 || indirect)
            count_edge(last->probes.feedback, exits[i], scatter(key_pc(last->key) + i), indirect);
    }
}

static void widen(TCGv_i64 to, TCGArg argument)
{
    TCGContext *tcg = unicorn.tcg;
    if (arg_temp(argument)->type == TCG_TYPE_I32)
        tcg_gen_extu_i32_i64(tcg, to, temp_tcgv_i32(tcg, arg_temp(argument)));
    else
        tcg_gen_mov_i64(tcg, to, temp_tcgv_i64(tcg, arg_temp(argument)));
}

void feedback_on_comparison(const DecodedInstruction *instruction, bool negated, bool wide,
                            TCGArg left, TCGArg right)
{
    const int64_t each_byte = 0x0101010101010101;
    TCGContext *tcg = unicorn.tcg;
    TCGv_i64 difference = tcg_temp_new_i64(tcg);
    TCGv_i64 bytes = tcg_temp_new_i64(tcg);
    widen(difference, left);
    widen(bytes, right);
    if (negated)
        tcg_gen_neg_i64(tcg, bytes, bytes);
    tcg_gen_xor_i64(tcg, difference, difference, bytes);
    if (!wide)
        tcg_gen_ext32u_i64(tcg, difference, difference);
    /* Bit 7 of each byte that differs, and then their number. */
    tcg_gen_andi_i64(tcg, bytes, difference, each_byte * 0x7f);
    tcg_gen_addi_i64(tcg, bytes, bytes, each_byte * 0x7f);
    tcg_gen_or_i64(tcg, bytes, bytes, difference);
    tcg_gen_shri_i64(tcg, bytes, bytes, 7);
    tcg_gen_andi_i64(tcg, bytes, bytes, each_byte);
    tcg_gen_muli_i64(tcg, bytes, bytes, each_byte);
    tcg_gen_shri_i64(tcg, bytes, bytes, 56);
    tcg_gen_addi_i64(tcg, bytes, bytes, (int32_t)scatter(key_pc(instruction->key)));
    tcg_gen_movi_i64(tcg, difference, 1);
    tcg_gen_st8_i64(tcg, difference, entry_at(instruction->probes.feedback, bytes), 0);
    tcg_temp_free_i64(tcg, bytes);
    tcg_temp_free_i64(tcg, difference);
}
