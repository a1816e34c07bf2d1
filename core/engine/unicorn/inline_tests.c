/* Turns the probes of inline_tests.h into operations, once the rest of the block is complete. */
#include "core/engine/inline_tests.h"

#include "core/engine/unicorn/decode.h"

enum {
    MAX_REGISTER_TESTS = 3
};

typedef struct InlineTests {
    unsigned register_count;
    RegisterTest registers[MAX_REGISTER_TESTS];
    const uint8_t *filter; /* or NULL */
    AccessProbe on_write;
    CallRecords *records;
    bool records_call, records_return, compares;
    unsigned target_register;
} InlineTests;

typedef struct TestGuard {
    Guard guard;
    TestCallback *callback;
    void *context;
} TestGuard;

typedef struct WriteGuard {
    Guard guard;
    AccessCall call;
} WriteGuard;

/* Generated code writes these. */
static GuestAddr written_address;
static uint64_t differences;

/* One block is decoded at a time, and it may describe one instruction more than it holds. */
static InlineTests *tests_of(Probes *probes)
{
    static InlineTests pool[MAX_BLOCK_INSTRUCTIONS + 1];
    static size_t used;
    if (!probes->tests)
        probes->tests = memset(&pool[used++ % COUNT_OF(pool)], 0, sizeof *pool);
    return probes->tests;
}

void probes_test_register(Probes *probes, const RegisterTest *test)
{
    InlineTests *tests = tests_of(probes);
    if (tests->register_count == MAX_REGISTER_TESTS)
        fatal("too many tests of registers on one instruction");
    tests->registers[tests->register_count++] = *test;
}

void probes_on_write_to_page(Probes *probes, const uint8_t *filter, AccessCallback *callback,
                             void *context)
{
    tests_of(probes)->filter = filter;
    probes->tests->on_write = (AccessProbe){callback, context, ACCESS_WRITE, NULL};
}

void probes_record_call(Probes *probes, CallRecords *records, unsigned target_register)
{
    tests_of(probes)->records = records;
    probes->tests->records_call = true;
    probes->tests->target_register = target_register;
}

void probes_record_return(Probes *probes, CallRecords *records)
{
    tests_of(probes)->records = records;
    probes->tests->records_return = true;
}

void probes_compare_with_call(Probes *probes, CallRecords *records)
{
    tests_of(probes)->records = records;
    probes->tests->compares = true;
}

/* Operations go before `place`, and use no temporary that the decoder may be using there. */
static struct {
    TCGOp *place, *last;
    TCGArg record, found, value, other, constant;
} out;

static void emit(TCGOpcode opcode, TCGArg a, TCGArg b, TCGArg c)
{
    out.last = tcg_op_insert_before(unicorn.tcg, out.place, opcode);
    out.last->args[0] = a;
    out.last->args[1] = b;
    out.last->args[2] = c;
}

static TCGArg constant(uint64_t value)
{
    emit(INDEX_op_movi_i64, out.constant, value, 0);
    return out.constant;
}

static void compare(TCGArg result, TCGCond condition, TCGArg value, uint64_t with)
{
    emit(INDEX_op_setcond_i64, result, value, constant(with));
    out.last->args[3] = condition;
}

static void store(TCGArg value, uint64_t *place)
{
    emit(INDEX_op_st_i64, value, constant((uintptr_t)place), 0);
}

static TCGArg number(uint64_t value)
{
    emit(INDEX_op_movi_i64, out.value, value, 0);
    return out.value;
}

static TCGArg widened(TCGv_i32 value)
{
    emit(INDEX_op_extu_i32_i64, out.value, tcgv_i32_arg(unicorn.tcg, value), 0);
    return out.value;
}

static TCGArg integer_register(unsigned index)
{
    const unsigned sp = 31, arm_sp = 13;
    return engine_is_64_bit() ? tcgv_i64_arg(unicorn.tcg, unicorn.tcg->cpu_X[index])
                              : widened(unicorn.tcg->cpu_R[index == sp ? arm_sp : index]);
}

static TCGArg vector_lane(unsigned offset, unsigned size)
{
    const size_t field = offsetof(CPUARMState, vfp.zregs) + offset / 16 * sizeof(ARMVectorReg);
    emit(size == 8 ? INDEX_op_ld_i64 : INDEX_op_ld32u_i64, out.value,
         tcgv_ptr_arg(unicorn.tcg, unicorn.tcg->cpu_env), field + offset % 16);
    return out.value;
}

static bool call_test_callback(Guard *guard)
{
    const TestGuard *test = container_of(guard, TestGuard, guard);
    return test->callback(test->context);
}

static void call_if_found(TestCallback *callback, void *context)
{
    TestGuard *guard = blocks_alloc(sizeof *guard);
    *guard = (TestGuard){{call_test_callback}, callback, context};
    emit((TCGOpcode)OP_GUARD, out.found, (uintptr_t)&guard->guard, 0);
}

static void test_register(const RegisterTest *test)
{
    for (unsigned lane = 0; lane == 0 || lane < test->lanes; lane++) {
        const TCGArg value =
            test->is_vector ? vector_lane(test->place + lane * test->lane_size, test->lane_size)
                            : integer_register(test->place);
        emit(INDEX_op_and_i64, out.value, value, constant(test->mask));
        emit(INDEX_op_sub_i64, out.value, out.value, constant(test->start));
        compare(lane ? out.value : out.found, TCG_COND_LTU, out.value, test->count);
        if (lane)
            emit(INDEX_op_or_i64, out.found, out.found, out.value);
    }
    call_if_found(test->callback, test->context);
}

static bool call_write_callback(Guard *guard)
{
    const AccessCall *call = &container_of(guard, WriteGuard, guard)->call;
    call->callback(call->context, without_tag(written_address), call->size, ACCESS_WRITE);
    return false;
}

/* An instruction's stores rise from its first without a gap. */
static void test_write(const DecodedInstruction *instruction, const InlineTests *tests)
{
    TCGOp *first = NULL;
    unsigned size = 0;
    for (TCGOp *op = QTAILQ_NEXT(instruction->start, link); op && op->opc != INDEX_op_insn_start;
         op = QTAILQ_NEXT(op, link)) {
        if (!op_stores(op))
            continue;
        first = first ?: op;
        size += memop_size(get_memop((TCGMemOpIdx)op->args[2]));
    }
    if (!first)
        return;
    out.place = first;
    store(first->args[1], &written_address);
    emit(INDEX_op_shr_i64, out.value, first->args[1], constant(ctz32(GUEST_PAGE_SIZE)));
    emit(INDEX_op_and_i64, out.value, out.value, constant(PAGE_FILTER_SIZE - 1));
    emit(INDEX_op_add_i64, out.value, out.value, constant((uintptr_t)tests->filter));
    emit(INDEX_op_ld8u_i64, out.found, out.value, 0);
    WriteGuard *guard = blocks_alloc(sizeof *guard);
    *guard = (WriteGuard){
        {call_write_callback},
        {.callback = tests->on_write.callback, .context = tests->on_write.context, .size = size}};
    emit((TCGOpcode)OP_GUARD, out.found, (uintptr_t)&guard->guard, 0);
}

static void find_record(CallRecords *records)
{
    const TCGArg sp = integer_register(31);
    emit(INDEX_op_and_i64, out.record, sp, constant((CALL_RECORDS - 1) * 8));
    emit(INDEX_op_mul_i64, out.record, out.record, constant(sizeof(CallRecord) / 8));
    emit(INDEX_op_add_i64, out.record, out.record, constant((uintptr_t)records->by_sp));
}

static void for_each_preserved(void (*visit)(TCGArg value, size_t offset))
{
    const bool wide = engine_is_64_bit();
    for (unsigned i = 0; i < (wide ? PRESERVED_INTEGERS_A64 : PRESERVED_INTEGERS_ARM); i++)
        visit(integer_register((wide ? FIRST_PRESERVED_A64 : FIRST_PRESERVED_ARM) + i),
              offsetof(CallRecord, integers) + i * sizeof(uint64_t));
    for (unsigned i = 0; engine_has(FEATURE_VFP2) && i < PRESERVED_FLOATS; i++)
        visit(vector_lane((FIRST_PRESERVED_FLOAT + i) * (wide ? 16 : 8), 8),
              offsetof(CallRecord, floats) + i * sizeof(uint64_t));
}

static void store_in_record(TCGArg value, size_t offset)
{
    emit(INDEX_op_st_i64, value, out.record, offset);
}

static void record_call(const DecodedInstruction *instruction, const InlineTests *tests)
{
    find_record(tests->records);
    store_in_record(integer_register(31), offsetof(CallRecord, sp));
    store_in_record(number(key_pc(instruction->key) + instruction->size),
                    offsetof(CallRecord, return_address));
    if (tests->target_register != NO_TARGET_REGISTER)
        store_in_record(integer_register(tests->target_register), offsetof(CallRecord, target));
    for_each_preserved(store_in_record);
}

/* Native code computes a value only when it is used, so with no store the loads would spill. */
static void compare_with_record(TCGArg value, size_t offset)
{
    emit(INDEX_op_ld_i64, out.other, out.record, offset);
    emit(INDEX_op_xor_i64, out.other, out.other, value);
    emit(INDEX_op_or_i64, out.found, out.found, out.other);
    store(out.found, &differences);
}

static void compare_with_call(const DecodedInstruction *instruction, CallRecords *records)
{
    find_record(records);
    emit(INDEX_op_movi_i64, out.found, 0, 0);
    for_each_preserved(compare_with_record);
    compare(out.found, TCG_COND_NE, out.found, 0);
    emit(INDEX_op_ld_i64, out.other, constant((uintptr_t)&records->returned_to), 0);
    compare(out.other, TCG_COND_EQ, out.other, key_pc(instruction->key));
    emit(INDEX_op_and_i64, out.found, out.found, out.other);
    call_if_found(records->on_change, records->context);
    store(number(0), &records->returned_to);
}

static void record_return(const DecodedInstruction *instruction, CallRecords *records)
{
    TCGContext *tcg = unicorn.tcg;
    out.place = instruction->start;
    while (out.place && !op_calls(out.place, helper_lookup_tb_ptr) &&
           out.place->opc != INDEX_op_exit_tb)
        out.place = QTAILQ_NEXT(out.place, link);
    if (!out.place)
        return;
    store(number(key_pc(instruction->key)), &records->returned_from);
    store(engine_is_64_bit() ? tcgv_i64_arg(tcg, tcg->cpu_pc_arm64) : widened(tcg->cpu_R[15]),
          &records->returned_to);
}

static void add_tests(DecodedInstruction *instruction, const InlineTests *tests)
{
    out.place = QTAILQ_NEXT(instruction->start, link);
    out.last = instruction->start;
    if (tests->compares)
        compare_with_call(instruction, tests->records);
    for (unsigned i = 0; i < tests->register_count; i++)
        test_register(&tests->registers[i]);
    if (tests->records_call)
        record_call(instruction, tests);
    if (instruction->prologue == instruction->start)
        instruction->prologue = out.last;
    if (tests->filter)
        test_write(instruction, tests);
    if (tests->records_return)
        record_return(instruction, tests->records);
}

void probe_inline_tests(DecodedBlock *block)
{
    TCGArg *const temporaries[] = {&out.record, &out.found, &out.value, &out.other, &out.constant};
    bool has_temporaries = false;
    for (unsigned i = 0; i < block->count; i++) {
        DecodedInstruction *instruction = &block->instructions[i];
        if (!instruction->probes.tests)
            continue;
        for (size_t j = 0; !has_temporaries && j < COUNT_OF(temporaries); j++)
            *temporaries[j] = temp_arg(tcg_temp_new_internal(unicorn.tcg, TCG_TYPE_I64, true));
        has_temporaries = true;
        add_tests(instruction, instruction->probes.tests);
    }
}
