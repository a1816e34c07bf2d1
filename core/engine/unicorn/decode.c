/* Fetches a block's bytes and drives Unicorn's decoder over them, an instruction at a time. */
#include "core/engine/unicorn/decode.h"

#include "core/arch/features.h"
#include "core/arch/system_registers.h"
#include "core/engine/shared/profile.h"
#include "core/engine/shared/saved_pages.h"
#include "core/engine/unicorn/cpu_state.h"
#include "core/engine/unicorn/landing_pads.h"
#include "core/engine/unicorn/replacements.h"

enum {
    LOOK_BEHIND = 4, /* for `mov lr, pc` */
    ZERO_BLOCK_SIZE = 64,
};

static struct {
    DecodedBlock block;
    DecodePurpose purpose;
    bool looks_for_probes;
    CodeKey key;
    GuestAddr start;
    size_t fetched; /* bytes from `start` on */
    /* What the decoder reads: the guest's code, but with `udf` for whatever the core lacks. */
    uint8_t code[MAX_BLOCK_INSTRUCTIONS * 4 + 4];
    uint8_t original[LOOK_BEHIND + MAX_BLOCK_INSTRUCTIONS * 4 + 4];
    TCGv_i32 saved_rounding;
    sigjmp_buf start_again;
} decoder;

uint64_t patched_fetch(uint64_t address, MemOp op)
{
    uint64_t offset = address - decoder.start;
    if (offset > decoder.fetched)
        return 0;
    return memop_size(op) == 2 ? (uint32_t)lduw_le_p(decoder.code + offset)
                               : (uint32_t)ldl_le_p(decoder.code + offset);
}

static bool will_run(void)
{
    return decoder.purpose == DECODE_NATIVE || decoder.purpose == DECODE_PORTABLE;
}

static bool keeps_flags_whole(void)
{
    return decoder.purpose == DECODE_NATIVE || decoder.purpose == DECODE_TO_EVALUATE;
}

/* Before Thumb-2 only the two halves of `bl` go together, and only within a page. */
static unsigned instruction_size(InstructionSet isa, GuestAddr pc, const uint8_t *bytes)
{
    if (isa != ISA_THUMB)
        return 4;
    unsigned prefix = (unsigned)lduw_le_p(bytes) >> 11;
    if (engine_has(FEATURE_THUMB2))
        return prefix >= 0x1d ? 4 : 2;
    return prefix == 0x1e && (pc + 2) % GUEST_PAGE_SIZE != 0 ? 4 : 2;
}

/* Appends up to `size` bytes from one page. */
static bool fetch(size_t size, Fault *fault)
{
    GuestMemory *memory = engine.config.memory;
    GuestAddr address = decoder.start + decoder.fetched;
    size = min_u64(size, GUEST_PAGE_SIZE - address % GUEST_PAGE_SIZE);
    if (mem_accessible(memory, address, 1, ACCESS_FETCH)) {
        if (will_run())
            decoder.block.compared |= blocks_prepare_page(align_down(address, GUEST_PAGE_SIZE));
        if (mem_peek(memory, address, decoder.original + LOOK_BEHIND + decoder.fetched, size)) {
            decoder.fetched += size;
            return true;
        }
    }
    *fault = (Fault){.pc = decoder.start, .address = address, .access = ACCESS_FETCH, .size = 2};
    classify_bad_access(fault);
    return false;
}

static bool fetch_block(InstructionSet isa, unsigned limit, Fault *fault)
{
    const uint8_t *bytes = decoder.block.bytes = decoder.original + LOOK_BEHIND;
    decoder.fetched = 0;
    if (!fetch((size_t)limit * 4, fault) ||
        (instruction_size(isa, decoder.start, bytes) > decoder.fetched && !fetch(2, fault)))
        return false;
    memcpy(decoder.code, bytes, decoder.fetched);
    if (isa != ISA_ARM ||
        !mem_peek(engine.config.memory, decoder.start - LOOK_BEHIND, decoder.original, LOOK_BEHIND))
        memset(decoder.original, 0, LOOK_BEHIND);
    return true;
}

static uint32_t read_encoding(InstructionSet isa, const uint8_t *bytes, unsigned size)
{
    if (isa != ISA_THUMB)
        return (uint32_t)ldl_le_p(bytes);
    return size == 2 ? (uint32_t)lduw_le_p(bytes) : rol32((uint32_t)ldl_le_p(bytes), 16);
}

/* Its condition still applies. */
static void make_undefined(const DecodedInstruction *instruction)
{
    InstructionSet isa = key_isa(instruction->key);
    uint8_t *code = decoder.code + (key_pc(instruction->key) - decoder.start);
    uint32_t condition = (uint32_t)min_u64(instruction->encoding >> 28, 14);
    if (isa == ISA_THUMB && !(instruction->size == 4 && engine_has(FEATURE_THUMB2)))
        stw_le_p(code, 0xde00);
    else if (isa == ISA_THUMB)
        stl_le_p(code, 0xa000f7f0);
    else
        stl_le_p(code, isa == ISA_ARM ? condition << 28 | 0x07f000f0 : 0);
}

/* The same, for an instruction that a replacement translates. False if that has given up on it. */
static bool make_nop(const DecodedInstruction *instruction)
{
    InstructionSet isa = key_isa(instruction->key);
    uint8_t *code = decoder.code + (key_pc(instruction->key) - decoder.start);
    uint32_t condition = (uint32_t)min_u64(instruction->encoding >> 28, 14);
    if (instruction_kind(isa, read_encoding(isa, code, 4)) == INSTRUCTION_TRAP)
        return false;
    stl_le_p(code, isa == ISA_THUMB ? 0x8000f3af
                   : isa == ISA_ARM ? condition << 28 | 0x0320f000
                                    : 0xd503201f);
    return true;
}

void patched_give_up(void)
{
    make_undefined(&decoder.block.instructions[decoder.block.count - 1]);
    siglongjmp(decoder.start_again, 1);
}

/* As plain stores, which both generators know how to check. */
static void zero_block(unsigned rt)
{
    TCGContext *tcg = unicorn.tcg;
    TCGv_i64 zero = tcg_const_i64(tcg, 0);
    TCGv_i64 address = tcg_temp_new_i64(tcg);
    tcg_gen_andi_i64(tcg, address, rt == 31 ? zero : tcg->cpu_X[rt], -ZERO_BLOCK_SIZE);
    for (unsigned i = 0; i < ZERO_BLOCK_SIZE / 8; i++) {
        tcg_gen_qemu_st_i64(tcg, zero, address, 0, MO_LEQ);
        tcg_gen_addi_i64(tcg, address, address, 8);
    }
    tcg_temp_free_i64(tcg, address);
    tcg_temp_free_i64(tcg, zero);
}

/* What the kernel's code may use on top of the core's own features. */
static FeatureSet admit_kernel_code(DisasContext *context)
{
    FeatureSet features = engine_features_at(decoder.start);
    if (engine_is_64_bit() || decoder.start < KERNEL_CODE_START)
        return features;
    features |= FEATURE_BIT(FEATURE_V6) | FEATURE_BIT(FEATURE_V6K);
    if (!unicorn.kernel_registers)
        unicorn.kernel_registers = user_registers_create(features);
    context->cp_regs = unicorn.kernel_registers;
    context->features |= (uint64_t)1 << ARM_FEATURE_V6 | (uint64_t)1 << ARM_FEATURE_V6K;
    return features;
}

/* Describes the instruction that comes next. False if it must start a block of its own. */
static bool describe_next(const DisasContext *context, DecodedInstruction *instruction)
{
    const EngineHooks *hooks = &engine.config.hooks;
    InstructionSet isa = key_isa(decoder.key);
    GuestAddr pc = context->base.pc_next;
    const uint8_t *bytes = decoder.block.bytes + (pc - decoder.start);
    CodeKey it_state = (CodeKey)(context->condexec_cond << 4 | context->condexec_mask >> 1);

    /* Field by field, since the probes are large and nearly always empty. */
    Probes *probes = &instruction->probes;
    probes->callbacks = probes->access_count = probes->executed.count = probes->taken.count = 0;
    probes->entry_count = 0;
    probes->feedback.entries = NULL;
    probes->poison = NULL;
    probes->window = NULL;
    probes->kept = NULL;
    probes->tests = NULL;
    probes->rewrite_block = NULL;
    instruction->key = pc | (decoder.key & 1) | it_state << KEY_IT_SHIFT;
    instruction->size = (uint8_t)instruction_size(isa, pc, bytes);
    instruction->encoding = read_encoding(isa, bytes, instruction->size);
    instruction->loads = instruction->stores = 0;
    instruction->form = FORM_SINGLE;
    instruction->end = NULL;
    if (!will_run())
        return true;
    const Instruction described = {isa, pc, instruction->encoding, instruction->size};
    if (decoder.looks_for_probes)
        decoder.block.can_be_saved &= !ask_for_probes(&described, probes);
    else
        hooks->translating(hooks->context, &described, probes);
    return decoder.block.count == 0 ||
           (!probes->callbacks && !profiling_crosses(decoder.start, pc));
}

static void finish_instruction(DisasContextBase *base, DecodedInstruction *instruction)
{
    const uint32_t dc_zva = 0xd50b7420;
    InstructionSet isa = key_isa(instruction->key);
    if (isa == ISA_A64 && (instruction->encoding & ~31U) == dc_zva)
        zero_block(instruction->encoding & 31);
    bool goes_on = base->is_jmp == DISAS_NEXT || base->is_jmp == DISAS_TOO_MANY;
    if (!will_run()) {
        instruction->end = goes_on ? tcg_last_op(unicorn.tcg) : NULL;
        return;
    }
    bool odd_sp = instrument(instruction);
    if (instruction->probes.poison || instruction->probes.window || instruction->probes.kept)
        probe_checks(instruction, decoder.purpose == DECODE_PORTABLE);
    if (instruction->probes.access_count)
        probe_accesses(instruction);
    if (instruction->probes.entry_count)
        probe_function_entry(instruction);
    if (goes_on)
        instruction->end = tcg_last_op(unicorn.tcg);
    if (decoder.purpose != DECODE_PORTABLE || base->is_jmp != DISAS_NEXT)
        return;
    /* The dispatcher checks AArch64's SP; and the counter must see an exact count. */
    if (odd_sp && isa == ISA_A64)
        base->is_jmp = DISAS_UPDATE;
    else if (system_access_decode(isa, instruction->encoding, &(SystemAccess){0}))
        base->is_jmp = DISAS_TOO_MANY;
}

/*
 * Before Thumb-2, the second half of `bl` is unpredictable without the first. Those bits now start
 * wide instructions such as `ldr.w`, so we refuse them, which lets the report name Thumb-2.
 */
static bool is_lone_call_suffix(const DecodedInstruction *instruction)
{
    uint16_t before = 0;
    if (instruction->size != 2 || !thumb_is_wide((uint16_t)instruction->encoding) ||
        instruction->encoding >> 11 == 0x1e || engine.config.cpu->has_first_semantics)
        return false;
    return !mem_peek(engine.config.memory, key_pc(instruction->key) - 2, &before, sizeof before) ||
           before >> 11 != 0x1e;
}

static void translate_instruction(const TranslatorOps *ops, DisasContextBase *base,
                                  DecodedInstruction *instruction, FeatureSet features)
{
    InstructionSet isa = key_isa(instruction->key);
    FeatureSet needs = instruction_needs(isa, instruction->encoding);
    Replaced replaced = replacement_for(isa, instruction->encoding, needs);
    /* The decoder is more generous than real cores. */
    bool refused = (needs & ~features) || encoding_is_unallocated(isa, instruction->encoding) ||
                   is_lone_call_suffix(instruction);
    if (refused)
        make_undefined(instruction);
    instruction->is_replaced = !refused && replaced.row && make_nop(instruction);
    ops->translate_insn(base, unicorn.uc->cpu);
    if (instruction->is_replaced)
        replacement_emit(&replaced, base);
    if (needs & FEATURES_WITH_FAULTY_HELPERS)
        corrections_swap_helpers(instruction->start);
    if (base->is_jmp == DISAS_JUMP && isa == ISA_A64)
        landing_pads_check_branch(instruction, decoder.purpose == DECODE_NATIVE);
}

void patched_translator_loop(const TranslatorOps *ops, DisasContextBase *base, CPUState *cpu,
                             TranslationBlock *tb, int max_instructions)
{
    DisasContext *context = container_of(base, DisasContext, base);
    DecodedBlock *block = &decoder.block;
    *base = (DisasContextBase){
        .tb = tb, .pc_first = tb->pc, .pc_next = tb->pc, .max_insns = max_instructions};
    ops->init_disas_context(base, cpu);
    FeatureSet features = admit_kernel_code(context);
    ops->tb_start(base, cpu);
    probes_start_block();

    while (base->is_jmp == DISAS_NEXT) {
        DecodedInstruction *instruction = &block->instructions[block->count];
        if (base->num_insns == base->max_insns || tcg_op_buf_full(unicorn.tcg) ||
            !describe_next(context, instruction)) {
            base->is_jmp = DISAS_TOO_MANY;
            break;
        }
        block->count = (unsigned)++base->num_insns;
        ops->insn_start(base, cpu);
        instruction->start = instruction->prologue = tcg_last_op(unicorn.tcg);
        translate_instruction(ops, base, instruction, features);
        finish_instruction(base, instruction);
    }

    const DecodedInstruction *last = &block->instructions[block->count - 1];
    block->size = (unsigned)(key_pc(last->key) + last->size - decoder.start);
    block->flow = FLOW_JUMP;
    bool jumps = base->is_jmp == DISAS_JUMP || base->is_jmp == DISAS_NORETURN;
    if (jumps) {
        uint32_t previous = (uint32_t)ldl_le_p(block->bytes + block->size - 8 + (4 - last->size));
        block->flow = encoding_flow(key_isa(last->key), last->encoding, previous);
    }
    /* What such an instruction does can depend on the last one of the page before. */
    if (!engine_is_64_bit() && block->count == 1 && decoder.start % GUEST_PAGE_SIZE == 0)
        block->can_be_saved = false;
    ops->tb_stop(base, cpu);
    probe_exits(block, jumps);
    block->known_after = 0;
    if (block->instructions[0].probes.rewrite_block)
        block->instructions[0].probes.rewrite_block(block, decoder.purpose == DECODE_NATIVE);
    probe_inline_tests(block);
}

static uint32_t translation_flags(CodeKey key)
{
    uint32_t flags = (ARMMMUIdx_E10_0 & ARM_MMU_IDX_COREIDX_MASK) << R_TBFLAG_ANY_MMUIDX_SHIFT;
    if (engine_is_64_bit())
        return flags | R_TBFLAG_ANY_AARCH64_STATE_MASK;
    uint32_t mode = cpu_state_fp_mode();
    return flags | R_TBFLAG_A32_VFPEN_MASK | R_TBFLAG_A32_NS_MASK |
           (key & KEY_BIG_ENDIAN ? R_TBFLAG_ANY_BE_DATA_MASK : 0) |
           (key & 1 ? R_TBFLAG_AM32_THUMB_MASK : 0) |
           (uint32_t)key_it_state(key) << R_TBFLAG_AM32_CONDEXEC_SHIFT |
           (mode >> 16 & 7) << R_TBFLAG_A32_VECLEN_SHIFT |
           (mode >> 20 & 3) << R_TBFLAG_A32_VECSTRIDE_SHIFT;
}

static const DecodedBlock *decode(CodeKey key, unsigned limit, DecodePurpose purpose,
                                  TranslationBlock *tb, Fault *fault)
{
    translator_prepare();
    decoder.purpose = purpose;
    decoder.key = key;
    decoder.start = key_pc(key);
    decoder.block.compared = false;
    decoder.block.can_be_saved = engine.saves_code && translation_is_plain();
    decoder.looks_for_probes = decoder.block.can_be_saved && client_has_probes();
    if (!fetch_block(key_isa(key), limit, fault))
        return NULL;
    tb->pc = decoder.start;
    tb->flags = translation_flags(key);
    unicorn.tcg->tb_cflags = tb->cflags = engine.real_atomics ? CF_PARALLEL : 0;
    (void)sigsetjmp(decoder.start_again, 0);
    decoder.block.count = 0;
    tcg_func_start(unicorn.tcg);
    gen_intermediate_code(unicorn.uc->cpu, tb, (int)limit);
    return &decoder.block;
}

const DecodedBlock *decode_block(CodeKey key, unsigned limit, DecodePurpose purpose,
                                 TranslationBlock *tb, Fault *fault)
{
    decoder.block.likely_next = decoder.block.known_before = 0;
    return decode(key, limit, purpose, tb, fault);
}

const DecodedBlock *decode_for_trace(CodeKey key, bool is_first, GuestAddr next,
                                     TranslationBlock *tb)
{
    decoder.block.known_before = is_first ? 0 : decoder.block.known_after;
    decoder.block.likely_next = next;
    return decode(key, MAX_BLOCK_INSTRUCTIONS, DECODE_NATIVE, tb, &(Fault){0});
}

void decoded_block_describe(const DecodedBlock *decoded, CodeKey key, Block *block)
{
    block->key = key;
    block->size = (uint16_t)decoded->size;
    if (decoded->compared)
        block->original = memcpy(blocks_alloc(decoded->size), decoded->bytes, decoded->size);
}

bool patched_flags(FlagsOperation operation, bool wide, TCGArg result, TCGArg left, TCGArg right)
{
    bool compares = operation == FLAGS_ADD || operation == FLAGS_SUBTRACT;
    const DecodedInstruction *instruction = &decoder.block.instructions[decoder.block.count - 1];
    if (compares && instruction->probes.feedback.entries)
        feedback_on_comparison(instruction, operation == FLAGS_ADD, wide, left, right);
    if (!keeps_flags_whole())
        return false;
    tcg_gen_op5(unicorn.tcg, (TCGOpcode)OP_FLAGS, result, left, right, operation, wide);
    return true;
}

bool patched_condition(int condition, TCGCond *test, TCGv_i32 *value, bool *value_is_global)
{
    const int always = 14;
    if (!keeps_flags_whole() || condition >= always)
        return false;
    *test = TCG_COND_NE;
    *value = tcg_temp_new_i32(unicorn.tcg);
    *value_is_global = false;
    tcg_gen_op2(unicorn.tcg, (TCGOpcode)OP_CONDITION, tcgv_i32_arg(unicorn.tcg, *value),
                (TCGArg)condition);
    return true;
}

void patched_round_to_nearest(bool needed, TCGv_ptr status)
{
    decoder.saved_rounding = needed ? tcg_const_i32(unicorn.tcg, float_round_nearest_even) : NULL;
    if (needed)
        gen_helper_set_rmode(unicorn.tcg, decoder.saved_rounding, decoder.saved_rounding, status);
}

void patched_restore_rounding(TCGv_ptr status)
{
    if (!decoder.saved_rounding)
        return;
    gen_helper_set_rmode(unicorn.tcg, decoder.saved_rounding, decoder.saved_rounding, status);
    tcg_temp_free_i32(unicorn.tcg, decoder.saved_rounding);
}

unsigned op_result_count(const TCGOp *op)
{
    if (op->opc >= NB_OPS)
        return (unsigned)op->opc >= OP_FLAGS;
    return op->opc == INDEX_op_call ? TCGOP_CALLO(op) : unicorn.tcg->tcg_op_defs[op->opc].nb_oargs;
}

unsigned op_operand_count(const TCGOp *op)
{
    if (op->opc >= NB_OPS)
        return (unsigned)op->opc == OP_FLAGS
                   ? 2
                   : (unsigned)op->opc == OP_SP_MOVES || (unsigned)op->opc == OP_ACCESSED ||
                         (unsigned)op->opc == OP_GUARD || (unsigned)op->opc == OP_FILL ||
                         (unsigned)op->opc == OP_DEFINEDNESS;
    return op->opc == INDEX_op_call ? TCGOP_CALLI(op) : unicorn.tcg->tcg_op_defs[op->opc].nb_iargs;
}

bool op_calls(const TCGOp *op, const void *helper)
{
    return op->opc == INDEX_op_call &&
           op->args[TCGOP_CALLO(op) + TCGOP_CALLI(op)] == (uintptr_t)helper;
}

void move_ops_before(TCGOp *mark, TCGOp *place)
{
    for (TCGOp *op; (op = QTAILQ_NEXT(mark, link));) {
        QTAILQ_REMOVE(&unicorn.tcg->ops, op, link);
        QTAILQ_INSERT_BEFORE(place, op, link);
    }
}
