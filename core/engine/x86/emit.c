/* A block's code: its guards and its count, and then each node in order. */
#include "core/engine/x86/emitter.h"

#include "core/memory/direct.h"

#include <setjmp.h>
#include <string.h>

Emitter emitter;

static uint8_t *before_cold, *hot_while_aside;
static sigjmp_buf give_up;

/* The stub of the latest safepoint that only bails out, which its other checks can share. */
static struct {
    size_t safepoint;
    const uint8_t *stub;
} refusal;

uint8_t *start_cold(void)
{
    before_cold = code;
    return code = buffer.cold;
}

void end_cold(void)
{
    buffer.cold = code;
    code = before_cold;
}

const uint8_t *start_aside(void)
{
    hot_while_aside = code;
    return code = buffer.side;
}

void end_aside(void)
{
    buffer.side = code;
    code = hot_while_aside;
    hot_while_aside = NULL;
}

size_t current_safepoint(void)
{
    const LazyFlags *flags = flags_lazy();
    const Safepoint *last = &buffer.safepoints[buffer.safepoint_count - 1];
    Safepoint safepoint = {emitter.key,     emitter.unfinished, flags->flag_op,
                           last->offset,    emitter.count,      flags->in_host,
                           flags->constant, flags->values,      flags->borrow};
    if (last->key != safepoint.key || last->unfinished != safepoint.unfinished ||
        last->count != safepoint.count || last->in_host != safepoint.in_host ||
        last->constant != safepoint.constant || last->values != safepoint.values ||
        last->borrow != safepoint.borrow ||
        memcmp(&last->flag_op, &safepoint.flag_op, sizeof safepoint.flag_op) != 0) {
        safepoint.offset = (uint64_t)((hot_while_aside ?: code) - buffer.start);
        buffer.safepoints[buffer.safepoint_count++] = safepoint;
    }
    return buffer.safepoint_count - 1;
}

void leave_if(unsigned condition, NativeRequest request)
{
    size_t safepoint = current_safepoint();
    const uint8_t *stub = refusal.stub;
    if (request != REQUEST_BAILOUT || !stub || refusal.safepoint != safepoint) {
        stub = start_cold();
        emit_request(request, safepoint);
        end_cold();
    }
    if (request == REQUEST_BAILOUT) {
        refusal.safepoint = safepoint;
        refusal.stub = stub;
    }
    jump_if(condition, stub);
}

static void emit_instruction(const Node *n, HostRegister wanted)
{
    (void)wanted;
    emitter.unfinished -= emitter.first_node != 0;
    emitter.key = (CodeKey)n->imm;
    emitter.first_node = ref_of(n);
}

void emit_node(const Node *n, HostRegister wanted)
{
    static Emit *const emitters[IR_OP_COUNT] = {
        [IR_ADDRESS] = emit_address,
        [IR_SUM] = emit_sum,
        [IR_SUBTRACT] = emit_binary,
        [IR_MULTIPLY] = emit_multiply,
        [IR_MULTIPLY_HIGH] = emit_multiply_high,
        [IR_DIVIDE] = emit_divide,
        [IR_AND] = emit_binary,
        [IR_AND_NOT] = emit_and_not,
        [IR_OR] = emit_binary,
        [IR_XOR] = emit_binary,
        [IR_SHIFT_LEFT] = emit_shift,
        [IR_SHIFT_RIGHT] = emit_shift,
        [IR_SHIFT_SIGNED] = emit_shift,
        [IR_ROTATE_RIGHT] = emit_shift,
        [IR_NOT] = emit_unary,
        [IR_NEGATE] = emit_unary,
        [IR_LEADING_ZEROS] = emit_unary,
        [IR_SWAP_BYTES] = emit_unary,
        [IR_LOW_ONES] = emit_low_ones,
        [IR_EXTEND] = emit_extend,
        [IR_COMPARE] = emit_boolean,
        [IR_CONDITION] = emit_boolean,
        [IR_SELECT] = emit_select,
        [IR_DEFINEDNESS] = emit_definedness,
        [IR_POISON] = emit_poison,
        [IR_VECTOR] = emit_vector,
        [IR_GET] = emit_get,
        [IR_READ] = emit_read,
        [IR_GET_FLAG] = emit_get_flag,
        [IR_LOAD] = emit_load,
        [IR_ARITHMETIC] = emit_arithmetic,
        [IR_FLOAT] = emit_float,
        [IR_CALL] = emit_call,
        [IR_INSTRUCTION] = emit_instruction,
        [IR_SET] = emit_set,
        [IR_WRITE] = emit_write,
        [IR_STORE] = emit_store,
        [IR_FILL] = emit_fill,
        [IR_PREFETCH] = emit_prefetch,
        [IR_SET_FLAG] = emit_set_flag,
        [IR_TEST] = emit_test,
        [IR_SET_NZCV] = emit_set_nzcv,
        [IR_ARGUMENT] = emit_argument,
        [IR_ACCESSED] = emit_accessed,
        [IR_COUNT] = emit_count,
        [IR_GUARD] = emit_guard,
        [IR_CHECK] = emit_check,
        [IR_CHECK_CALL_DEPTH] = emit_check_call_depth,
        [IR_SP_FALLS] = emit_sp_falls,
        [IR_SP_MOVES] = emit_sp_moves,
        [IR_BRANCH] = emit_branch,
        [IR_LABEL] = emit_label,
        [IR_EXIT] = emit_exit,
    };
    emitters[n->op](n, wanted);
    unlock_registers();
}

/* For code on a page that can change unseen. The last word may overlap the one before. */
static void compare_with_original(const Block *block)
{
    uintptr_t to_host = 0;
    mem_direct_offset(engine.config.memory, key_pc(block->key), &to_host);
    for (size_t offset = 0; offset < block->size; offset += 4) {
        size_t size = min_u64(block->size, 4);
        size_t start = min_u64(offset, block->size - size);
        uint32_t expected = 0;
        memcpy(&expected, block->original + start, size);
        Operand word = at(RAX, 0);
        move(true, RAX, immediate((int64_t)(key_pc(block->key) + to_host + start)));
        current_safepoint();
        load_bytes(RAX, word, (unsigned)size);
        alu(ALU_CMP, false, in_register(RAX), immediate((int32_t)expected));
        leave_if(IF_NOT_EQUAL, REQUEST_STALE);
    }
}

static void emit_entry(const Block *block)
{
    if (block->original)
        compare_with_original(block);
    if (ir.needs_fp_mode) {
        alu(ALU_CMP, false, state_at(&vcpu.fp_mode), immediate(vcpu.fp_mode));
        emit_exit_jump(emitter.key, IF_NOT_EQUAL)->other_fp_mode = true;
    }
    emitter.unfinished = ir.instructions;
    alu(ALU_SUB, true, in_register((HostRegister)BUDGET_REGISTER), immediate(ir.instructions));
    leave_if(IF_LESS, REQUEST_BUDGET);
    if (ir.callbacks) {
        store_bytes(state_at(native.arguments), immediate((int32_t)ir.callbacks), 4);
        emit_request(REQUEST_CALLBACK, current_safepoint());
    }
}

void emit_in_order(const Node *first, const Node *end)
{
    for (const Node *n = first; n < end; n = next_in_order(n)) {
        if (is_pure(n))
            continue;
        if (n->op == IR_LABEL && n->kind == LABEL_SIDE_EXIT) {
            n = end_of_side_exit(n);
            continue;
        }
        emitter.root = n;
        if (n->op == IR_SET || n->target != NO_TARGET)
            flags_before_write(n->op == IR_SET ? n->kind : n->target);
        emit_node(n, n->target == NO_TARGET ? NO_REGISTER : emitter.pinned[n->target]);
    }
}

/* Returns the way in for code that has the usual map. */
static const uint8_t *emit_way_into_trace(Trace *trace, MapId before)
{
    const uint8_t *entry = before == USUAL_MAP ? code : start_aside();
    emit_change_of_map(USUAL_MAP, trace->map);
    if (before != USUAL_MAP) {
        jump(hot_while_aside);
        end_aside();
    }
    trace->inner_entry = code;
    return entry;
}

static const uint8_t *emit_nodes(const Block *block, MapId before)
{
    emitter.key = block->key & ~KEY_PLAIN;
    emitter.unfinished = emitter.count = emitter.first_node = 0;
    emitter.map = block->trace ? block->trace->map : USUAL_MAP;
    emitter.pinned = map_hosts(emitter.map);
    emitter.scratch = map_scratch(emitter.map);
    refusal.stub = NULL;
    buffer.last_jump = NULL;
    allocator_start();
    flags_start(block->entry_tag);
    flow_start();
    const uint8_t *entry = block->trace ? emit_way_into_trace(block->trace, before) : code;
    emit_entry(block);
    emit_in_order(node(1), node(ir.count));
    emit_side_exits();
    return entry;
}

void give_up_block(void)
{
    siglongjmp(give_up, 1);
}

const uint8_t *emit_block(const Block *block, MapId before, CodeKey *too_large)
{
    code = buffer.hot;
    size_t safepoints = buffer.safepoint_count;
    if (sigsetjmp(give_up, 0)) {
        /* Safepoints must stay in the order of their code. Stubs and exits are merely wasted. */
        buffer.safepoint_count = safepoints;
        buffer.last_jump = NULL;
        hot_while_aside = NULL;
        flow_abandon();
        *too_large = emitter.key;
        return NULL;
    }
    const uint8_t *entry = emit_nodes(block, before);
    buffer.hot = code;
    return entry;
}
