/* Finds the instructions that we translate ourselves, and holds what their emitters share. */
#include "core/engine/unicorn/replacements.h"

#include "core/engine/unicorn/decode.h"
#include "core/engine/unicorn/portable.h"

static struct {
    TCGv_i64 values[16];
    size_t count;
} scratch;

const Replacement *replacement_search(const void *rows, size_t count, size_t row_size,
                                      uint32_t encoding)
{
    for (size_t i = 0; i < count; i++) {
        const Replacement *row = (const Replacement *)((const char *)rows + i * row_size);
        if ((encoding & row->mask) == row->bits)
            return row;
    }
    return NULL;
}

Replaced replacement_for(InstructionSet isa, uint32_t encoding, FeatureSet needs)
{
    Replaced found = {.encoding = encoding};
    if (engine.config.cpu->has_first_semantics)
        return found;
    if (isa == ISA_THUMB && thumb_has_arm_form(encoding, &found.encoding))
        isa = ISA_ARM;
    found.row = corrections_search(isa, found.encoding);
    if (!found.row && isa == ISA_ARM && (needs & FEATURE_BIT(FEATURE_FP16)))
        found.row = half_precision_search(found.encoding);
    if (!found.row && isa == ISA_A64 && engine_has(FEATURE_PAUTH))
        found.row = pointer_auth_search(encoding);
    return found;
}

void replacement_emit(Replaced *instruction, DisasContextBase *base)
{
    TCGOp *last = tcg_last_op(unicorn.tcg);
    instruction->base = base;
    instruction->row->emit(instruction);
    scratch_free();
    /* A conditional instruction ends with the label that is jumped to if it is skipped. */
    if (last->opc == INDEX_op_set_label)
        move_ops_before(last, last);
}

TCGv_i64 scratch_value(uint64_t initial)
{
    return scratch.values[scratch.count++] = tcg_const_i64(unicorn.tcg, (int64_t)initial);
}

void replacement_refuse(void)
{
    scratch_free();
    patched_give_up();
}

void scratch_free(void)
{
    while (scratch.count)
        tcg_temp_free_i64(unicorn.tcg, scratch.values[--scratch.count]);
}

TCGv_i64 a64_register(unsigned number)
{
    return number == 31 ? scratch_value(0) : unicorn.tcg->cpu_X[number];
}

void declare_helper(const void *function)
{
    /* The name lets our own code generator make the call; the mask makes every value wide. */
    static const HelperInfo info = {.name = "vfp_", .flags = TCG_CALL_NO_WG, .size_mask = 0x15};
    g_hash_table_insert(unicorn.tcg->helper_table, (void *)function, (void *)&info);
}

void emit_helper_call(const void *function, TCGv_i64 result, TCGv_i64 first, TCGv_i64 second)
{
    TCGContext *tcg = unicorn.tcg;
    TCGTemp *arguments[] = {tcgv_i64_temp(tcg, first), tcgv_i64_temp(tcg, second)};
    declare_helper(function);
    tcg_gen_callN(tcg, (void *)function, result ? tcgv_i64_temp(tcg, result) : NULL,
                  COUNT_OF(arguments), arguments);
}

void require_clear_bits(uint64_t value, uint64_t mask)
{
    if (!(value & mask))
        return;
    portable_called_from((uintptr_t)__builtin_return_address(0));
    portable_raise(&(Fault){FAULT_UNDEFINED, .address = engine_pc()});
}

void emit_requirement(TCGv_i64 value, uint64_t mask)
{
    emit_helper_call(require_clear_bits, NULL, value, scratch_value(mask));
}
