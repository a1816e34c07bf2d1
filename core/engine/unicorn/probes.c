/* Turns an instruction's probes into operations, so that both code generators honour them alike. */
#include "core/engine/unicorn/decode.h"

#include "core/engine/shared/counters.h"
#include "core/program/code/effect.h"

/* All that one instruction reads, or writes. Its accesses rise from the first without a gap. */
typedef struct Extent {
    Access access;
    TCGOp *first;
    TCGArg address;
    unsigned size;
} Extent;

/* They keep an instruction's addresses until its end. The decoder never gets them. */
static TCGv_i64 kept_addresses[2];

void probes_start_block(void)
{
    kept_addresses[0] = kept_addresses[1] = NULL;
}

/* One that has been freed could still be in use among the instruction's operations. */
static TCGv_i64 new_unused_temporary(void)
{
    TCGContext *tcg = unicorn.tcg;
    memset(&tcg->free_temps[TCG_TYPE_I64 + TCG_TYPE_COUNT], 0, sizeof *tcg->free_temps);
    return tcg_temp_local_new_i64(tcg);
}

static void extend(Extent *extent, TCGOp *op, TCGArg address, unsigned size)
{
    if (!extent->first) {
        extent->first = op;
        extent->address = address;
    }
    extent->size += size;
}

unsigned atomic_helper_size(const TCGOp *call, TCGArg *address)
{
    static const char sizes[] = "bwlq";
    const TCGArg *operands = call->args + TCGOP_CALLO(call);
    const char *name = helper_info((const void *)operands[TCGOP_CALLI(call)])->name;
    bool is_casp = strncmp(name, "casp_", strlen("casp_")) == 0;
    *address = operands[is_casp ? 2 : 1];
    if (is_casp || strncmp(name, "paired_cmpxchg", strlen("paired_cmpxchg")) == 0)
        return 16;
    if (strncmp(name, "atomic_", strlen("atomic_")) != 0)
        return 0;
    /* The name ends in a letter for the size and then, but for a byte, in `_le` or `_be`. */
    size_t length = strlen(name);
    return 1U << (strchr(sizes, name[length - (name[length - 1] == 'b' ? 1 : 4)]) - sizes);
}

/* Returns the instruction's last access, or NULL. */
static TCGOp *find_extents(const DecodedInstruction *instruction, Extent *read, Extent *written)
{
    TCGOp *last = NULL;
    for (TCGOp *op = instruction->start; op; op = QTAILQ_NEXT(op, link)) {
        TCGArg address = 0;
        unsigned atomic = op->opc == INDEX_op_call ? atomic_helper_size(op, &address) : 0;
        if (atomic) {
            extend(read, op, address, atomic);
            extend(written, op, address, atomic);
        } else if (op_loads(op) || op_stores(op)) {
            extend(op_loads(op) ? read : written, op, op->args[1],
                   memop_size(get_memop((TCGMemOpIdx)op->args[2])));
        } else {
            continue;
        }
        last = op;
    }
    return last;
}

/* By then nothing can make a generator try the instruction again. */
static TCGOp *end_of_straight_code(TCGOp *op)
{
    for (TCGOp *next; (next = QTAILQ_NEXT(op, link)); op = next) {
        if (next->opc < NB_OPS && (unicorn.tcg->tcg_op_defs[next->opc].flags & TCG_OPF_BB_END))
            break;
    }
    return op;
}

static void keep_registers(const DecodedInstruction *instruction)
{
    TCGContext *tcg = unicorn.tcg;
    const Probes *probes = &instruction->probes;
    TCGOp *mark = tcg_last_op(tcg);
    TCGv_ptr places = tcg_const_ptr(tcg, probes->kept);
    for (unsigned i = 0; i < COUNT_OF(probes->kept_registers); i++) {
        const unsigned number = probes->kept_registers[i];
        const tcg_target_long offset = (tcg_target_long)(i * sizeof *probes->kept);
        if (engine_is_64_bit())
            tcg_gen_st_i64(tcg, tcg->cpu_X[number], places, offset);
        else
            tcg_gen_st_i32(tcg, tcg->cpu_R[number], places, offset);
    }
    tcg_temp_free_ptr(tcg, places);
    if (mark != instruction->start)
        move_ops_before(mark, QTAILQ_NEXT(instruction->start, link));
}

void probe_checks(DecodedInstruction *instruction, bool is_portable)
{
    Probes *probes = &instruction->probes;
    /* Native code leaves an instruction that misses its window to the portable path. */
    if (probes->kept && (is_portable || !probes->window))
        keep_registers(instruction);
    const AccessProbe *calls[] = {probes->poison ? &probes->on_poison : NULL,
                                  probes->window ? &probes->on_leaving_window : NULL};
    for (size_t i = 0; is_portable && i < COUNT_OF(calls); i++) {
        if (calls[i])
            probes_on_access(probes, calls[i]->accesses, calls[i]->callback, calls[i]->context);
    }
}

void probe_accesses(const DecodedInstruction *instruction)
{
    TCGContext *tcg = unicorn.tcg;
    Extent extents[] = {{.access = ACCESS_READ}, {.access = ACCESS_WRITE}};
    TCGOp *place = find_extents(instruction, &extents[0], &extents[1]);
    if (!place)
        return;
    place = end_of_straight_code(place);
    for (size_t i = 0; i < COUNT_OF(extents); i++) {
        const Extent *extent = &extents[i];
        if (!extent->first)
            continue;
        kept_addresses[i] = kept_addresses[i] ?: new_unused_temporary();
        TCGOp *keep = tcg_op_insert_before(tcg, extent->first, INDEX_op_mov_i64);
        keep->args[0] = tcgv_i64_arg(tcg, kept_addresses[i]);
        keep->args[1] = extent->address;
        for (unsigned j = 0; j < instruction->probes.access_count; j++) {
            const AccessProbe *probe = &instruction->probes.accesses[j];
            if (!(probe->accesses & extent->access))
                continue;
            AccessCall *call = blocks_alloc(sizeof *call);
            *call = (AccessCall){probe->callback, probe->context, extent->size, extent->access,
                                 probe->ignored};
            place = tcg_op_insert_after(tcg, place, (TCGOpcode)OP_ACCESSED);
            place->args[0] = keep->args[0];
            place->args[1] = (uintptr_t)call;
        }
    }
}

typedef struct EntryCalls {
    AccessCall call;
    unsigned count;
    EntryProbe probes[MAX_ENTRY_PROBES];
} EntryCalls;

/* Generated code fills in the registers. */
static FunctionEntry function_entry;

static void call_entry_probes(void *context, GuestAddr pc, unsigned size, Access access)
{
    (void)size, (void)access;
    const EntryCalls *calls = context;
    function_entry.pc = pc;
    for (const EntryProbe *probe = calls->probes; probe < calls->probes + calls->count; probe++)
        probe->callback(probe->context, probe->function, &function_entry);
}

static void store_register(unsigned number, uint64_t *place)
{
    TCGContext *tcg = unicorn.tcg;
    TCGv_i64 value = tcg_temp_new_i64(tcg);
    TCGv_ptr address = tcg_const_ptr(tcg, place);
    if (engine_is_64_bit())
        tcg_gen_mov_i64(tcg, value, tcg->cpu_X[number]);
    else
        tcg_gen_extu_i32_i64(tcg, value, tcg->cpu_R[number]);
    tcg_gen_st_i64(tcg, value, address, 0);
    tcg_temp_free_ptr(tcg, address);
    tcg_temp_free_i64(tcg, value);
}

/* The call is made as one for an access is, with the PC in place of the address. */
void probe_function_entry(DecodedInstruction *instruction)
{
    TCGContext *tcg = unicorn.tcg;
    EntryCalls *calls = blocks_alloc(sizeof *calls);
    *calls = (EntryCalls){{.callback = call_entry_probes, .context = calls},
                          .count = instruction->probes.entry_count};
    memcpy(calls->probes, instruction->probes.entries, calls->count * sizeof *calls->probes);

    TCGOp *mark = tcg_last_op(tcg);
    for (unsigned i = 0; i < COUNT_OF(function_entry.arguments); i++)
        store_register(i, &function_entry.arguments[i]);
    store_register(engine_is_64_bit() ? A64_LR : ARM_LR, &function_entry.return_address);
    store_register(engine_is_64_bit() ? 31 : 13, &function_entry.sp);
    TCGv_i64 pc = tcg_const_i64(tcg, (int64_t)key_pc(instruction->key));
    tcg_gen_op2(tcg, (TCGOpcode)OP_ACCESSED, tcgv_i64_arg(tcg, pc), (uintptr_t)&calls->call);
    tcg_temp_free_i64(tcg, pc);
    instruction->prologue = tcg_last_op(tcg);
    if (mark != instruction->start)
        move_ops_before(mark, QTAILQ_NEXT(instruction->start, link));
}

static void count_taken_before(TCGOp *op, const DecodedInstruction *instruction, int sign)
{
    tcg_op_insert_before(unicorn.tcg, op, (TCGOpcode)OP_COUNT)->args[0] = counters_new_count();
    counters_attach(key_pc(instruction->key), &instruction->probes.taken, sign);
}

/* A conditional instruction ends in the label to which a failed condition skips. */
static bool can_be_skipped(const DecodedInstruction *instruction)
{
    const uint32_t always = 14;
    bool has_condition = key_isa(instruction->key) == ISA_ARM ? instruction->encoding >> 28 < always
                                                              : key_it_state(instruction->key);
    return has_condition && instruction->end && instruction->end->opc == INDEX_op_set_label;
}

/* A trace knows. Otherwise a branch backwards is taken to close a loop. */
static bool usually_jumps(const DecodedBlock *block, const DecodedInstruction *last)
{
    const GuestAddr pc = key_pc(last->key);
    if (block->likely_next)
        return block->likely_next != pc + last->size;
    const Instruction instruction = {key_isa(last->key), pc, last->encoding, last->size};
    const GuestAddr target = instruction_effect(&instruction).target;
    return target && target <= (pc | 1);
}

void probe_exits(DecodedBlock *block, bool jumps)
{
    block->counts_as_taken = false;
    for (unsigned i = 0; i < block->count; i++) {
        const DecodedInstruction *instruction = &block->instructions[i];
        if (instruction->probes.taken.count && can_be_skipped(instruction))
            count_taken_before(instruction->end, instruction, 1);
    }
    const DecodedInstruction *last = &block->instructions[block->count - 1];
    const Probes *probes = &last->probes;
    if (!probes->feedback.entries && !probes->taken.count)
        return;
    TCGOp *exits[2] = {0};
    size_t count = 0;
    for (TCGOp *op = last->start; op && count < 2; op = QTAILQ_NEXT(op, link)) {
        if (op->opc == INDEX_op_goto_tb || op_calls(op, helper_lookup_tb_ptr))
            exits[count++] = op;
    }
    if (probes->feedback.entries)
        feedback_on_branch(block, exits, count);
    if (!jumps || !count || !probes->taken.count)
        return;
    /* The decoder puts the way on before the jump on AArch64, and after it on ARM. */
    const size_t jump = engine_is_64_bit() ? count - 1 : 0;
    /* Only the rarer way out needs a count of its own. */
    block->counts_as_taken = !can_be_skipped(last) && (count == 1 || usually_jumps(block, last));
    if (!block->counts_as_taken)
        count_taken_before(exits[jump], last, 1);
    else if (count == 2)
        count_taken_before(exits[1 - jump], last, -1);
}

CountId probe_entry(const DecodedBlock *block, unsigned length)
{
    CountId count = 0;
    for (unsigned i = 0; i < length; i++) {
        const DecodedInstruction *instruction = &block->instructions[i];
        const bool is_taken = block->counts_as_taken && i == block->count - 1;
        if (!instruction->probes.executed.count && !is_taken)
            continue;
        count = count ?: counters_new_count();
        counters_attach(key_pc(instruction->key), &instruction->probes.executed, 1);
        if (is_taken)
            counters_attach(key_pc(instruction->key), &instruction->probes.taken, 1);
    }
    return count;
}
