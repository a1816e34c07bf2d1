/*
 * Adds the tests that let an instruction with defined operands run at nearly full speed.
 *
 * An instruction with a guard of its own tests its registers and memory, and is evaluated if any is
 * undefined. Native code starts with none of those. It tests the registers of a whole run of
 * instructions at once, and when that or a load finds something undefined, it is translated again
 * with a guard for each instruction that met it.
 */
#include "core/engine/definedness/evaluate.h"

#include "core/base/address_filter.h"
#include "core/base/containers.h"
#include "core/engine/definedness/footprint.h"
#include "core/engine/definedness/moves.h"
#include "core/engine/definedness/shadow.h"

enum {
    /* A larger frame is made undefined by a call. Native code has a loop. */
    LARGEST_INLINE_FRAME = 256,
    LARGEST_NATIVE_FRAME = 1 << 14,
    VECTOR_SIZE = 16,
};

typedef struct InstructionGuard {
    Guard guard;
    CodeKey key;
    bool trusted;
    const OpList *ops;
    const Moves *moves; /* or NULL */
    bool is_distrusted; /* its loads have met undefined bits, which were kept */
} InstructionGuard;

/*
 * Nearly every instruction is in a run, so each takes only a few bytes: one for each bit of `dirty`
 * that it reads, then the same for those that it writes, and last one for its size.
 */
typedef struct Run {
    Guard guard;
    GuestAddr pc;
    uint8_t members[]; /* a kind in the top bits and a number in the rest, up to END_OF_RUN */
} Run;

enum {
    END_OF_RUN = 0,
    MEMBER_SIZE = 0 << 6,
    MEMBER_READS = 1 << 6,
    MEMBER_WRITES = 2 << 6,
    MEMBER_NUMBER = 63,
};

typedef struct Frame {
    Guard guard;
    uint64_t size; /* or 0 if SP moves to `new_sp` */
    bool is_judged, grows;
} Frame;

typedef struct AddressSet {
    GuestAddr key;
    bool value;
} AddressSet;

static struct {
    AddressSet *guarded_singly, *trusted;
    AddressFilter in_either;
    GuestAddr new_sp, accessed, sp_at_load;
    uint64_t evaluated_run, evaluated_count; /* when the latest load was evaluated */
} guards;

static bool copy_ops(InstructionGuard *own)
{
    own->ops = op_list_create(own->key);
    own->moves = own->ops ? moves_create(own->ops) : NULL;
    return own->ops;
}

/* A load is evaluated in full until that has shown that the client does not trust it. */
static bool only_moves(const InstructionGuard *own)
{
    if (!own->moves || (own->ops->loads && !own->is_distrusted))
        return false;
    /* An origin in a frame is found from SP. */
    if (own->ops->loads)
        vcpu.thread->regs->sp = guards.sp_at_load;
    return moves_make(own->moves, guards.accessed);
}

static bool evaluate_guarded(Guard *guard)
{
    InstructionGuard *own = container_of(guard, InstructionGuard, guard);
    if (!own->ops && !copy_ops(own))
        return false;
    /* An access may be tried again, and `ldr r0, [r0]` must not then see its own result. */
    if (own->ops->loads) {
        uint64_t count = engine_executed();
        if (guards.evaluated_run == vcpu.runs && guards.evaluated_count == count)
            return false;
        guards.evaluated_run = vcpu.runs;
        guards.evaluated_count = count;
    }
    if (!only_moves(own))
        own->is_distrusted |= evaluate_instruction(own->ops, own->trusted);
    return false;
}

static bool is_among(AddressSet **set, const DecodedInstruction *instruction)
{
    const GuestAddr pc = key_pc(instruction->key);
    return address_filter_may_have(&guards.in_either, pc) && hmgeti(*set, pc) >= 0;
}

static bool is_trusted(const DecodedInstruction *instruction)
{
    return is_among(&guards.trusted, instruction);
}

static void translate_again_among(AddressSet **set, GuestAddr pc)
{
    hmput(*set, pc, true);
    address_filter_add(&guards.in_either, pc);
    blocks_invalidate_at(pc);
}

static bool load_met_undefined(Guard *guard)
{
    (void)guard;
    GuestAddr pc = engine_pc();
    vcpu.running->store_integer_registers();
    const bool trusts = shadow.hooks.trusts_load(shadow.hooks.context);
    translate_again_among(trusts ? &guards.trusted : &guards.guarded_singly, pc);
    return true;
}

static bool run_met_undefined(Guard *guard)
{
    const Run *run = container_of(guard, Run, guard);
    uint64_t dirty = current_shadows.dirty;
    bool is_read = false;
    bool reads = false; /* the member at `pc` */
    GuestAddr pc = run->pc;
    for (const uint8_t *byte = run->members; *byte != END_OF_RUN; byte++) {
        const uint64_t bit = (uint64_t)1 << (*byte & MEMBER_NUMBER);
        if (*byte & MEMBER_READS) {
            reads |= (dirty & bit) != 0;
        } else if (*byte & MEMBER_WRITES) {
            dirty = reads ? dirty | bit : dirty & ~bit;
        } else {
            if (reads)
                translate_again_among(&guards.guarded_singly, pc);
            is_read |= reads;
            reads = false;
            pc += *byte;
        }
    }
    /* The run replaces these without looking at them, so they may as well be defined now. */
    if (!is_read)
        regs_define(current_shadows.dirty & ~dirty);
    return is_read;
}

/* SP can also fall because it moves to another stack, whose contents must be left alone. */
static bool open_frame(Guard *guard)
{
    Frame *frame = container_of(guard, Frame, guard);
    vcpu.running->store_integer_registers();
    GuestAddr sp = vcpu.thread->regs->sp;
    if (!frame->size && !frame->is_judged) {
        frame->grows = engine_sp_is_derived();
        frame->is_judged = true;
    }
    uint64_t size = frame->size ?: frame->grows ? sp - guards.new_sp : 0;
    if (size && size <= sp && mem_accessible(engine.config.memory, sp - 1, 1, ACCESS_WRITE))
        memory_undefine(sp - size, size);
    return false;
}

/*
 * Operations go before `place`. They use only the temporaries here, because TCG's own functions
 * would take ones that the decoder is using at that place.
 */
static struct {
    TCGOp *place, *last;
    TCGArg address, found, part, constant;
    bool is_native;
} out;

#define EMIT(opcode, ...)                                                                          \
    emit((TCGOpcode)(opcode), (const TCGArg[]){__VA_ARGS__}, sizeof((const TCGArg[]){__VA_ARGS__}))

static void emit(TCGOpcode opcode, const TCGArg *arguments, size_t size)
{
    out.last = tcg_op_insert_before(unicorn.tcg, out.place, opcode);
    memcpy(out.last->args, arguments, size);
}

static TCGArg constant(uint64_t value)
{
    EMIT(INDEX_op_movi_i64, out.constant, value);
    return out.constant;
}

static void find_shadow_of(TCGArg address)
{
    if (out.is_native) {
        EMIT(OP_DEFINEDNESS, out.address, address);
        return;
    }
    EMIT(INDEX_op_and_i64, out.address, address, constant(shadow.address_mask));
    EMIT(INDEX_op_add_i64, out.address, out.address, constant((uintptr_t)shadow.bytes));
}

/* The base 2 logarithm of the largest access that fits. */
static unsigned piece_of(uint64_t size)
{
    return size >= 8 ? 3 : size >= 4 ? 2 : size >= 2;
}

static void fill_shadow(uint64_t size, uint8_t byte)
{
    static const TCGOpcode stores[] = {INDEX_op_st8_i64, INDEX_op_st16_i64, INDEX_op_st32_i64,
                                       INDEX_op_st_i64};
    const uint64_t word = byte * (UINT64_MAX / UINT8_MAX);
    if (out.is_native && size > VECTOR_SIZE) {
        EMIT(OP_FILL, out.address, size, word);
        return;
    }
    EMIT(INDEX_op_movi_i64, out.part, word);
    for (uint64_t done = 0; done < size; done += 1U << piece_of(size - done))
        EMIT(stores[piece_of(size - done)], out.part, out.address, done);
}

static void or_shadow(uint64_t size)
{
    static const TCGOpcode loads[] = {INDEX_op_ld8u_i64, INDEX_op_ld16u_i64, INDEX_op_ld32u_i64,
                                      INDEX_op_ld_i64};
    for (uint64_t done = 0; done < size; done += 1U << piece_of(size - done)) {
        EMIT(loads[piece_of(size - done)], out.part, out.address, done);
        EMIT(INDEX_op_or_i64, out.found, out.found, out.part);
    }
}

/* Starts `found` off with those of these registers that have undefined bits. */
static void load_dirty_registers(uint64_t set)
{
    if (!set) {
        EMIT(INDEX_op_movi_i64, out.found, 0);
        return;
    }
    /* Half of the word is tested with a shorter instruction. */
    bool upper = !(uint32_t)set;
    EMIT(upper || set <= UINT32_MAX ? INDEX_op_ld32u_i64 : INDEX_op_ld_i64, out.found,
         constant((uintptr_t)&current_shadows.dirty + (upper ? 4 : 0)), 0);
    EMIT(INDEX_op_and_i64, out.found, out.found, constant(upper ? set >> 32 : set));
}

static void call_if_found(Guard *guard)
{
    EMIT(OP_GUARD, out.found, (uintptr_t)guard);
}

static void guard_registers(DecodedInstruction *instruction, uint64_t set, Guard *guard)
{
    out.place = QTAILQ_NEXT(instruction->prologue, link);
    load_dirty_registers(set);
    call_if_found(guard);
    instruction->prologue = out.last;
}

static void widen(TCGArg to, TCGArg from)
{
    EMIT(engine_is_64_bit() ? INDEX_op_mov_i64 : INDEX_op_extu_i32_i64, to, from);
}

/* Older libctru's svcArbitrateAddress raises SP above what it has pushed, and lowers it again. */
static bool only_undoes_a_rise(const DecodedInstruction *instruction)
{
    const uint32_t sub_sp = 0xe24dd000;
    const uint32_t add_sp = 0xe28dd000;
    const uint32_t amount = instruction->encoding ^ sub_sp;
    uint32_t earlier = 0;
    return key_isa(instruction->key) == ISA_ARM && amount <= UINT8_MAX &&
           mem_peek(engine.config.memory, key_pc(instruction->key) - 3 * sizeof earlier, &earlier,
                    sizeof earlier) &&
           earlier == (add_sp | amount);
}

static void undefine_frame(const Footprint *footprint)
{
    const TCGOp *check = footprint->sp_check;
    const uint64_t size = (unsigned)check->opc == OP_SP_FALLS ? check->args[0] : 0;
    if (size && size <= footprint->stored)
        return;
    out.place = QTAILQ_NEXT(check, link);
    widen(out.address, temp_arg(unicorn.sp));
    if (size && size <= (out.is_native ? LARGEST_NATIVE_FRAME : LARGEST_INLINE_FRAME)) {
        EMIT(INDEX_op_sub_i64, out.address, out.address, constant(size));
        find_shadow_of(out.address);
        fill_shadow(size, UNTOUCHED);
        return;
    }
    if (size) {
        EMIT(INDEX_op_movi_i64, out.found, 1);
    } else {
        widen(out.part, check->args[0]);
        EMIT(INDEX_op_st_i64, out.part, constant((uintptr_t)&guards.new_sp), 0);
        EMIT(INDEX_op_setcond_i64, out.found, out.part, out.address, TCG_COND_LTU);
    }
    Frame *frame = blocks_alloc(sizeof *frame);
    *frame = (Frame){{open_frame}, .size = size};
    call_if_found(&frame->guard);
}

/* A store defines its memory first, and an evaluation then corrects that. */
static void guard_access(const DecodedInstruction *instruction, const Footprint *footprint,
                         uint64_t registers, Guard *guard)
{
    bool reads = footprint->loaded && !is_trusted(instruction);
    out.place = footprint->first_access;
    if (reads || footprint->stored)
        find_shadow_of(footprint->address);
    if (footprint->stored && !reads)
        fill_shadow(footprint->stored, 0);
    if (!reads && !registers)
        return;
    load_dirty_registers(registers);
    if (reads)
        or_shadow(footprint->loaded);
    call_if_found(guard);
}

static void guard_instruction(DecodedInstruction *instruction, const Footprint *footprint,
                              uint64_t registers)
{
    InstructionGuard *own = blocks_alloc(sizeof *own);
    *own = (InstructionGuard){
        {evaluate_guarded}, instruction->key, .trusted = is_trusted(instruction)};
    if (footprint->first_access) {
        out.place = footprint->first_access;
        EMIT(INDEX_op_st_i64, footprint->address, constant((uintptr_t)&guards.accessed), 0);
        if (footprint->loaded) {
            widen(out.part, temp_arg(unicorn.sp));
            EMIT(INDEX_op_st_i64, out.part, constant((uintptr_t)&guards.sp_at_load), 0);
        }
        guard_access(instruction, footprint, registers, &own->guard);
    }
    if (registers && (!footprint->first_access || footprint->may_skip_access))
        guard_registers(instruction, registers, &own->guard);
}

static uint8_t *list_bits(uint8_t *byte, unsigned kind, uint64_t bits)
{
    for (; bits; bits &= bits - 1)
        *byte++ = (uint8_t)(kind | (unsigned)ctz64(bits));
    return byte;
}

static Run *run_create(const DecodedInstruction *first, const Footprint *footprints, unsigned count)
{
    size_t size = count + 1;
    for (unsigned i = 0; i < count; i++)
        size += (size_t)(ctpop64(footprints[i].reads) + ctpop64(footprints[i].writes));
    Run *run = blocks_alloc(sizeof *run + size);
    *run = (Run){{run_met_undefined}, key_pc(first->key)};
    uint8_t *byte = run->members;
    for (unsigned i = 0; i < count; i++) {
        byte = list_bits(byte, MEMBER_READS, footprints[i].reads);
        byte = list_bits(byte, MEMBER_WRITES, footprints[i].writes);
        *byte++ = MEMBER_SIZE | first[i].size;
    }
    *byte = END_OF_RUN;
    return run;
}

/* Returns the registers that the run touches, all of which it leaves defined. */
static uint64_t guard_run(DecodedInstruction *first, const Footprint *footprints, unsigned count,
                          uint64_t defined)
{
    static Guard load_guard = {load_met_undefined};
    uint64_t touched = 0;
    for (unsigned i = 0; i < count; i++) {
        touched |= footprints[i].reads | footprints[i].writes;
        if (footprints[i].first_access)
            guard_access(&first[i], &footprints[i], 0, &load_guard);
    }
    if (touched & ~defined)
        guard_registers(first, touched & ~defined, &run_create(first, footprints, count)->guard);
    return touched;
}

static bool has_own_guard(const DecodedInstruction *instruction, bool native)
{
    return !native || is_among(&guards.guarded_singly, instruction);
}

static void guard_block(DecodedBlock *block, bool native)
{
    static Footprint footprints[MAX_BLOCK_INSTRUCTIONS];
    out.is_native = native;
    TCGArg *const temporaries[] = {&out.address, &out.found, &out.part, &out.constant};
    for (size_t i = 0; i < COUNT_OF(temporaries); i++)
        *temporaries[i] = temp_arg(tcg_temp_new_internal(unicorn.tcg, TCG_TYPE_I64, true));
    for (unsigned i = 0; i < block->count; i++) {
        footprints[i] = footprint_of(&block->instructions[i]);
        if (footprints[i].sp_check && !only_undoes_a_rise(&block->instructions[i]) &&
            shadow.hooks.undefines_frame(shadow.hooks.context, key_pc(block->instructions[i].key)))
            undefine_frame(&footprints[i]);
    }

    uint64_t defined = block->known_before; /* the registers that need no test here */
    for (unsigned i = 0; i < block->count;) {
        const Footprint *footprint = &footprints[i];
        unsigned length = 0;
        while (i + length < block->count &&
               !has_own_guard(&block->instructions[i + length], native))
            length++;
        if (length) {
            defined |= guard_run(&block->instructions[i], footprint, length, defined);
        } else {
            guard_instruction(&block->instructions[i], footprint,
                              (footprint->reads | footprint->writes) & ~defined);
            defined &= ~footprint->writes;
        }
        i += length ?: 1;
    }
    block->known_after = defined;
}

void probes_track_definedness(Probes *probes)
{
    probes->rewrite_block = guard_block;
}

void definedness_start(const DefinednessHooks *hooks)
{
    shadow.hooks = *hooks;
    shadow_memory_create(engine_is_64_bit() ? SHADOW_ADDRESS_BITS : ADDRESS_BITS_ARM);
}

void definedness_end(void)
{
    shadow_memory_destroy();
    hmfree(guards.guarded_singly);
    hmfree(guards.trusted);
    guards.evaluated_run = 0;
    current_shadows = (CurrentShadows){0};
}
