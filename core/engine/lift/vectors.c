/* TCG's vector operations, which on this host are each one AVX instruction. */
#include "core/engine/lift/lifter.h"

typedef struct VectorOp {
    Opcode by_lane_size[4];
    bool swapped;
} VectorOp;

#define ANY_LANES(opcode) .by_lane_size = {opcode, opcode, opcode, opcode}

static const VectorOp vector_ops[NB_OPS] = {
    [INDEX_op_mul_vec] = {.by_lane_size = {0, VPMULLW, VPMULLD}},
    [INDEX_op_ssadd_vec] = {.by_lane_size = {VPADDSB, VPADDSW}},
    [INDEX_op_usadd_vec] = {.by_lane_size = {VPADDUSB, VPADDUSW}},
    [INDEX_op_sssub_vec] = {.by_lane_size = {VPSUBSB, VPSUBSW}},
    [INDEX_op_ussub_vec] = {.by_lane_size = {VPSUBUSB, VPSUBUSW}},
    [INDEX_op_smin_vec] = {.by_lane_size = {VPMINSB, VPMINSW, VPMINSD}},
    [INDEX_op_umin_vec] = {.by_lane_size = {VPMINUB, VPMINUW, VPMINUD}},
    [INDEX_op_smax_vec] = {.by_lane_size = {VPMAXSB, VPMAXSW, VPMAXSD}},
    [INDEX_op_umax_vec] = {.by_lane_size = {VPMAXUB, VPMAXUW, VPMAXUD}},
    [INDEX_op_abs_vec] = {.by_lane_size = {VPABSB, VPABSW, VPABSD}},
    [INDEX_op_and_vec] = {ANY_LANES(VPAND)},
    [INDEX_op_or_vec] = {ANY_LANES(VPOR)},
    [INDEX_op_xor_vec] = {ANY_LANES(VPXOR)},
    [INDEX_op_andc_vec] = {ANY_LANES(VPANDN), .swapped = true},
    [INDEX_op_shli_vec] = {.by_lane_size = {0, VPSLLW_IMM, VPSLLD_IMM, VPSLLQ_IMM}},
    [INDEX_op_shri_vec] = {.by_lane_size = {0, VPSRLW_IMM, VPSRLD_IMM, VPSRLQ_IMM}},
    [INDEX_op_sari_vec] = {.by_lane_size = {0, VPSRAW_IMM, VPSRAD_IMM}},
    [INDEX_op_shlv_vec] = {.by_lane_size = {0, 0, VPSLLVD, VPSLLVQ}},
    [INDEX_op_shrv_vec] = {.by_lane_size = {0, 0, VPSRLVD, VPSRLVQ}},
    [INDEX_op_sarv_vec] = {.by_lane_size = {0, 0, VPSRAVD}},
    [INDEX_op_x86_punpckl_vec] = {.by_lane_size = {VPUNPCKLBW, VPUNPCKLWD, VPUNPCKLDQ,
                                                   VPUNPCKLQDQ}},
    [INDEX_op_x86_punpckh_vec] = {.by_lane_size = {VPUNPCKHBW, VPUNPCKHWD, VPUNPCKHDQ,
                                                   VPUNPCKHQDQ}},
    [INDEX_op_x86_packss_vec] = {.by_lane_size = {VPACKSSWB, VPACKSSDW}},
    [INDEX_op_x86_packus_vec] = {.by_lane_size = {VPACKUSWB, VPACKUSDW}},
    [INDEX_op_x86_vpblendvb_vec] = {ANY_LANES(VPBLENDVB)},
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
    const VectorOp *row = &vector_ops[op->opc];
    Lanes lanes = {TCGOP_VECE(op), true};
    unsigned count = (unsigned)min_u64(op_operand_count(op), 3);
    Ref operands[3] = {0};
    for (unsigned i = 0; i < count; i++)
        operands[i] = value_of(op->args[1 + i]);
    if (op->opc == INDEX_op_dup_vec)
        return lanes_broadcast(lanes, operands[0]);
    if (lane_operation_of(op))
        return lane_operation_of(op)(lanes, operands[0], operands[1]);
    if (!row->by_lane_size[lanes.size])
        return lift_refuse();
    Ref result = vector_op(row->by_lane_size[lanes.size], operands[row->swapped],
                           operands[!row->swapped], count == 1 ? (unsigned)op->args[2] : 0);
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
