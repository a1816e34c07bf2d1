/* TCG's vector operations, each of which is one node. */
#include "core/engine/lift/lifter.h"

typedef struct VectorRow {
    VectorOp op;
    bool is_signed, swapped;
} VectorRow;

static const VectorRow vector_ops[NB_OPS] = {
    [INDEX_op_mul_vec] = {VECTOR_MULTIPLY, .is_signed = false},
    [INDEX_op_ssadd_vec] = {VECTOR_ADD_SATURATING, .is_signed = true},
    [INDEX_op_usadd_vec] = {VECTOR_ADD_SATURATING, .is_signed = false},
    [INDEX_op_sssub_vec] = {VECTOR_SUBTRACT_SATURATING, .is_signed = true},
    [INDEX_op_ussub_vec] = {VECTOR_SUBTRACT_SATURATING, .is_signed = false},
    [INDEX_op_smin_vec] = {VECTOR_MINIMUM, .is_signed = true},
    [INDEX_op_umin_vec] = {VECTOR_MINIMUM, .is_signed = false},
    [INDEX_op_smax_vec] = {VECTOR_MAXIMUM, .is_signed = true},
    [INDEX_op_umax_vec] = {VECTOR_MAXIMUM, .is_signed = false},
    [INDEX_op_abs_vec] = {VECTOR_ABSOLUTE, .is_signed = true},
    [INDEX_op_and_vec] = {VECTOR_AND, .is_signed = false},
    [INDEX_op_or_vec] = {VECTOR_OR, .is_signed = false},
    [INDEX_op_xor_vec] = {VECTOR_XOR, .is_signed = false},
    [INDEX_op_andc_vec] = {VECTOR_NOT_AND, .swapped = true},
    [INDEX_op_shli_vec] = {VECTOR_SHIFT_LEFT, .is_signed = false},
    [INDEX_op_shri_vec] = {VECTOR_SHIFT_RIGHT, .is_signed = false},
    [INDEX_op_sari_vec] = {VECTOR_SHIFT_RIGHT, .is_signed = true},
    [INDEX_op_shlv_vec] = {VECTOR_SHIFT_LEFT_EACH, .is_signed = false},
    [INDEX_op_shrv_vec] = {VECTOR_SHIFT_RIGHT_EACH, .is_signed = false},
    [INDEX_op_sarv_vec] = {VECTOR_SHIFT_RIGHT_EACH, .is_signed = true},
    [INDEX_op_x86_punpckl_vec] = {VECTOR_ZIP_LOW, .is_signed = false},
    [INDEX_op_x86_punpckh_vec] = {VECTOR_ZIP_HIGH, .is_signed = false},
    [INDEX_op_x86_packss_vec] = {VECTOR_NARROW_SATURATING, .is_signed = true},
    [INDEX_op_x86_packus_vec] = {VECTOR_NARROW_SATURATING, .is_signed = false},
    [INDEX_op_x86_vpblendvb_vec] = {VECTOR_SELECT_BYTES, .is_signed = false},
};

static LaneOperation *lane_operation_of(const TCGOp *op)
{
    if (op->opc == INDEX_op_cmp_vec)
        return op->args[3] == TCG_COND_GT ? lanes_greater : lanes_equal;
    return op->opc == INDEX_op_add_vec   ? lanes_add
           : op->opc == INDEX_op_sub_vec ? lanes_subtract
                                         : NULL;
}

static Ref lift_lanes(const TCGOp *op)
{
    const VectorRow *row = &vector_ops[op->opc];
    Lanes lanes = {TCGOP_VECE(op), row->is_signed};
    unsigned count = (unsigned)min_u64(op_operand_count(op), 3);
    Ref operands[3] = {0};
    for (unsigned i = 0; i < count; i++)
        operands[i] = value_of(op->args[1 + i]);
    if (op->opc == INDEX_op_dup_vec)
        return lanes_broadcast(lanes, operands[0]);
    if (lane_operation_of(op))
        return lane_operation_of(op)(lanes, operands[0], operands[1]);
    if (!vector_op_exists(row->op, lanes))
        return lift_refuse();
    Ref result = lanes_op(row->op, lanes, operands[row->swapped], operands[!row->swapped],
                          count == 1 ? (unsigned)op->args[2] : 0);
    node(result)->c = operands[2];
    return result;
}

bool lift_vector_op(const TCGOp *op)
{
    if (!(unicorn.tcg->tcg_op_defs[op->opc].flags & TCG_OPF_VECTOR) || TCGOP_VECL(op) > 1)
        return false;
    unsigned size = 8U << TCGOP_VECL(op);
    unsigned lane_size = TCGOP_VECE(op);
    if (op->opc == INDEX_op_st_vec) {
        write_state(state_field(op), size, value_of(op->args[0]));
    } else if (op->opc == INDEX_op_ld_vec) {
        assign(op->args[0], read_state(state_field(op), size));
    } else if (op->opc == INDEX_op_mov_vec) {
        assign(op->args[0], value_of(op->args[1]));
    } else if (op->opc == INDEX_op_dupi_vec) {
        assign(op->args[0],
               op->args[1] ? ir_vector_constant(op->args[1], op->args[1]) : ir_constant(0));
    } else if (op->opc == INDEX_op_dupm_vec) {
        assign(op->args[0], lanes_broadcast((Lanes){lane_size, false},
                                            read_state(state_field(op), 1U << lane_size)));
    } else {
        assign(op->args[0], lift_lanes(op));
    }
    return true;
}
