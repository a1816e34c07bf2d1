/* Branches within a block, the ways out of it, and the inline part of stack tracking. */
#include "core/engine/x86/emitter.h"

#include "core/engine/shared/profile.h"

enum {
    MAX_BRANCHES_TO_A_LABEL = 4
};

typedef struct Label {
    uint8_t *branches[MAX_BRANCHES_TO_A_LABEL];
    size_t count;
    LazyFlags flags;
    Copies copies;
} Label;

/* How things stood at the branch to a side exit, whose code is put off until the trace's end. */
typedef struct SideExit {
    uint8_t *branch;
    const Node *test, *label;
    CodeKey key;
    unsigned unfinished;
    CountId count;
    LazyFlags flags;
    Copies copies;
} SideExit;

static struct {
    Label labels[MAX_LABELS];
    SideExit side_exits[UINT8_MAX]; /* a trace has no more parts */
    size_t side_exit_count;
    bool unreachable;
    Exit *conditional; /* the latest exit, if it is a conditional jump */
} flow;

void flow_start(void)
{
    flow.unreachable = false;
    flow.conditional = NULL;
    flow.side_exit_count = 0;
}

void flow_abandon(void)
{
    for (size_t i = 0; i < MAX_LABELS; i++)
        flow.labels[i].count = 0;
}

static Operand guest_sp(void)
{
    return in_register(emitter.pinned[guest_sp_register()]);
}

static Operand innermost_frame(size_t field)
{
    return at(RSP, (int64_t)field);
}

void emit_check_call_depth(const Node *n, HostRegister wanted)
{
    (void)n, (void)wanted;
    flags_clobber();
    alu(ALU_CMP, true, in_register(RSP), state_at(&native.full));
    leave_if(IF_NOT_ABOVE, REQUEST_BAILOUT);
}

/* Emits the stub for the jumps just made, which tells C of a new SP and comes back. */
static void report_sp(NativeRequest request, HostRegister sp, uint8_t *const *jumps, size_t count)
{
    size_t safepoint = current_safepoint();
    const uint8_t *done = code;
    const uint8_t *stub = start_cold();
    for (size_t i = 0; i < count; i++)
        patch_jump(jumps[i], stub);
    store_bytes(state_at(native.arguments), in_register(sp), 8);
    emit_request(request, safepoint);
    jump(done);
    end_cold();
}

void emit_sp_falls(const Node *n, HostRegister wanted)
{
    (void)wanted;
    HostRegister sp = temporary();
    flags_clobber();
    encode(LEA | WIDE, sp, at(guest_sp().base, -n->imm));
    alu(ALU_CMP, true, in_register(sp), state_at(&native.low));
    uint8_t *below = jump_if(IF_LESS, NULL);
    report_sp(REQUEST_STACK_GROWS, sp, &below, 1);
}

/* A move between the mark and the innermost call is a function's own business. */
void emit_sp_moves(const Node *n, HostRegister wanted)
{
    (void)wanted;
    prepare(n->a);
    HostRegister sp = use_register(n->a);
    uint8_t *outside[2];
    flags_clobber();
    alu(ALU_CMP, true, in_register(sp), state_at(&native.low));
    outside[0] = jump_if(IF_BELOW, NULL);
    alu(ALU_CMP, true, in_register(sp), innermost_frame(offsetof(ShadowFrame, sp)));
    outside[1] = jump_if(IF_ABOVE, NULL);
    report_sp(REQUEST_SP_MOVES, sp, outside, 2);
}

static Exit *add_exit(CodeKey key)
{
    Exit *exit = blocks_alloc(sizeof *exit);
    exit->key = key;
    exit->map = emitter.map;
    blocks_prefetch(key);
    exit->link.from = key_pc(emitter.key);
    return exit;
}

Exit *emit_exit_jump(CodeKey key, int condition)
{
    Exit *exit = add_exit(key);
    exit->stub = start_cold();
    emit_request(REQUEST_LINK, exit_index(exit));
    end_cold();
    exit->jump = condition == AS_CALL         ? call(exit->stub)
                 : condition == UNCONDITIONAL ? jump(exit->stub)
                                              : jump_if((unsigned)condition, exit->stub);
    if (condition == UNCONDITIONAL)
        buffer.last_jump = exit;
    return exit;
}

/* The exit to a fixed place that is all there is after a label, or NULL. */
static Node *lone_exit_after(const Node *branch)
{
    const Node *n = branch + 1;
    for (; n->op != IR_LABEL || n->imm != branch->imm; n++) {
        if (n->op == IR_BRANCH && n->imm == branch->imm)
            return NULL;
    }
    const Node *exit = next_in_order(n);
    bool lone = exit->op == IR_EXIT && exit->kind == EXIT_JUMP && is_constant(exit->a) &&
                !profiling_crosses(key_pc(emitter.key), key_pc((CodeKey)node(exit->a)->imm));
    while (is_pure(--n))
        ;
    return lone && n->op == IR_EXIT ? node(ref_of(exit)) : NULL;
}

static void keep_common_copies(Copies *copies, const Copies *other)
{
    copies->registers &= other->registers;
    for (uint32_t left = copies->registers; left; left &= left - 1) {
        const Copy *a = &copies->in[__builtin_ctz(left)];
        const Copy *b = &other->in[__builtin_ctz(left)];
        if (a->home != b->home || a->size != b->size || a->width != b->width)
            copies->registers &= ~(left & -left);
    }
}

static void assume_outcome(const Node *branch, bool is_taken)
{
    const Node *condition = node(branch->a);
    if (condition->op == IR_CONDITION)
        flags_assume(condition->kind ^ (is_taken == !!(branch->kind & BRANCH_IF_ZERO)));
}

/* The trace goes on with its flags where they are. Only the side exit stores them. */
static void emit_branch_to_side_exit(const Node *n)
{
    prepare_condition(n->a);
    unsigned condition = emit_condition(n->a) ^ !!(n->kind & BRANCH_IF_ZERO);
    const Node *label = n;
    while (label->op != IR_LABEL)
        label++;
    flow.side_exits[flow.side_exit_count++] = (SideExit){jump_if(condition, NULL),
                                                         n,
                                                         label,
                                                         emitter.key,
                                                         emitter.unfinished,
                                                         emitter.count,
                                                         *flags_lazy(),
                                                         *current_copies()};
    assume_outcome(n, false);
}

static void emit_side_exit(const SideExit *side)
{
    patch_jump(side->branch, code);
    emitter.key = side->key;
    emitter.count = side->count;
    emitter.first_node = ref_of(side->label);
    flags_restore(&side->flags);
    assume_outcome(side->test, true);
    *current_copies() = side->copies;
    flow.conditional = NULL;
    /* The trace was charged for all of its instructions as it started. */
    HostRegister budget = (HostRegister)BUDGET_REGISTER;
    if (side->unfinished > 1)
        encode(LEA | WIDE, budget, at(budget, side->unfinished - 1));
    emitter.unfinished = 1;
    emit_in_order(side->label + 1, end_of_side_exit(side->label) + 1);
}

/* Only in the hot code can a host fault be traced to its safepoint. */
static bool can_lie_aside(const SideExit *side)
{
    for (const Node *n = side->label; n->op != IR_EXIT; n++) {
        if (n->op == IR_LOAD || n->op == IR_STORE)
            return false;
    }
    return true;
}

void emit_side_exits(void)
{
    for (const SideExit *side = flow.side_exits; side < flow.side_exits + flow.side_exit_count;
         side++) {
        if (!can_lie_aside(side)) {
            emit_side_exit(side);
            continue;
        }
        Exit *last_jump = buffer.last_jump;
        start_aside();
        emit_side_exit(side);
        end_aside();
        buffer.last_jump = last_jump;
    }
}

void emit_branch(const Node *n, HostRegister wanted)
{
    (void)wanted;
    if (n->kind & BRANCH_TO_SIDE_EXIT) {
        emit_branch_to_side_exit(n);
        return;
    }
    Label *label = &flow.labels[n->imm];
    if (n->a)
        prepare_condition(n->a);
    flags_flush();
    int condition = n->a ? (int)emit_condition(n->a) : UNCONDITIONAL;
    flow.unreachable = !n->a;

    Node *exit = n->a && !label->count ? lone_exit_after(n) : NULL;
    if (exit) {
        flow.conditional = emit_exit_jump((CodeKey)node(exit->a)->imm, condition);
        exit->op = IR_NOTHING;
        return;
    }
    if (label->count == MAX_BRANCHES_TO_A_LABEL)
        give_up_block();
    if (label->count) {
        label->flags = (LazyFlags){0};
        keep_common_copies(&label->copies, current_copies());
    } else {
        label->flags = *flags_lazy();
        label->copies = *current_copies();
    }
    label->branches[label->count++] = n->a ? jump_if((unsigned)condition, NULL) : jump(NULL);
}

void emit_label(const Node *n, HostRegister wanted)
{
    (void)wanted;
    Label *label = &flow.labels[n->imm];
    if (!label->count)
        return;
    if (!flow.unreachable)
        flags_flush();
    flags_merge(&label->flags);
    keep_common_copies(current_copies(), &label->copies);
    for (size_t i = 0; i < label->count; i++)
        patch_jump(label->branches[i], code);
    label->count = 0;
    flow.unreachable = false;
    buffer.last_jump = NULL;
}

/* Sets the host's zero flag if the jump cache knows RAX, and returns where its code is kept. */
static Operand look_up_target(void)
{
    _Static_assert(sizeof(JumpCacheEntry) == 16, "an index of bits 2 and up is scaled by 4");
    Operand entry = state_at(buffer.jump_cache);
    entry.index = RCX;
    entry.shift = 2;
    move(false, RCX, in_register(RAX));
    alu(ALU_AND, false, in_register(RCX), immediate((JUMP_CACHE_SIZE - 1) << 2));
    alu(ALU_CMP, true, in_register(RAX), entry);
    entry.value += offsetof(JumpCacheEntry, entry);
    return entry;
}

static void push_frame(Operand target, GuestAddr return_address)
{
    if (engine.config.every_call) {
        flags_clobber();
        move(true, RAX, target);
        emit_request(REQUEST_BEFORE_CALL, current_safepoint());
    }
    if (return_address <= INT32_MAX) {
        put8(BYTE_PUSH_IMMEDIATE);
        put32((uint32_t)return_address);
    } else if (engine_is_64_bit()) {
        /* The usual map, which is in force by now, does not pin the link register. */
        encode1(PUSH, state_at(&native.registers[A64_LR]));
    } else {
        move(true, RDX, immediate((int64_t)return_address));
        encode1(PUSH, in_register(RDX));
    }
    encode1(PUSH, guest_sp());
}

static void emit_after_call(const Node *n)
{
    emit_profile_direct((CodeKey)n->imm, TRANSFER_JUMP);
    emit_exit_jump((CodeKey)n->imm, UNCONDITIONAL)->map = USUAL_MAP;
}

static void emit_direct_exit(const Node *n, CodeKey key)
{
    if (n->kind == EXIT_SVC) {
        emit_change_of_map(emitter.map, USUAL_MAP);
        Exit *exit = add_exit(key);
        exit->svc = (uint32_t)n->imm;
        emit_request(REQUEST_SVC, exit_index(exit));
    } else if (n->kind == EXIT_CALL) {
        emit_change_of_map(emitter.map, USUAL_MAP);
        emit_profile_direct(key, TRANSFER_CALL);
        push_frame(immediate((int64_t)key), (GuestAddr)n->imm);
        emit_exit_jump(key, AS_CALL);
        emit_after_call(n);
    } else {
        emit_profile_direct(key, TRANSFER_JUMP);
        Exit *other = flow.conditional;
        Exit *exit = emit_exit_jump(key, UNCONDITIONAL);
        if (other && other->jump + 6 == exit->jump) {
            exit->sibling = other;
            other->sibling = exit;
        }
    }
}

static void emit_return(const Node *n)
{
    prepare(n->a);
    HostRegister target = use_register(n->a);
    if (emitter.map != USUAL_MAP && target > RDX) {
        move(true, RAX, in_register(target));
        target = RAX;
    }
    emit_change_of_map(emitter.map, USUAL_MAP);
    flags_clobber();
    alu(ALU_CMP, true, in_register(target), innermost_frame(offsetof(ShadowFrame, return_address)));
    const size_t safepoint = current_safepoint();
    uint8_t *differs = jump_if(IF_NOT_EQUAL, NULL);
    patch_jump(differs, start_cold());
    move(true, RAX, in_register(target));
    emit_request(REQUEST_RETURN, safepoint);
    end_cold();
    emit_profile_charge();
    put8(BYTE_RET_AND_DROP);
    put8(sizeof(ShadowFrame) - sizeof(uintptr_t));
    put8(0);
}

static void emit_indirect_exit(const Node *n)
{
    prepare_into(n->a, RAX);
    move(true, RAX, use(n->a, true));
    emit_change_of_map(emitter.map, USUAL_MAP);
    flags_clobber();
    if (n->kind == EXIT_CALL) {
        emit_profile_indirect(TRANSFER_CALL);
        push_frame(in_register(RAX), (GuestAddr)n->imm);
        move(true, RDX, look_up_target());
        encode(CMOV | IF_NOT_EQUAL | WIDE, RDX, state_at(&buffer.thunks.unknown_target));
        encode1(CALL_INDIRECT, in_register(RDX));
        emit_after_call(n);
        return;
    }
    alu(ALU_CMP, true, in_register(RAX), innermost_frame(offsetof(ShadowFrame, return_address)));
    leave_if(IF_EQUAL, REQUEST_MAYBE_RETURN);
    emit_profile_indirect(TRANSFER_JUMP);
    Operand entry = look_up_target();
    jump_if(IF_NOT_EQUAL, buffer.thunks.unknown_target);
    encode1(JMP_INDIRECT, entry);
}

void emit_exit(const Node *n, HostRegister wanted)
{
    (void)wanted;
    flags_flush();
    if (n->kind == EXIT_RETURN)
        emit_return(n);
    else if (is_constant(n->a))
        emit_direct_exit(n, (CodeKey)node(n->a)->imm);
    else
        emit_indirect_exit(n);
    flow.unreachable = true;
}
