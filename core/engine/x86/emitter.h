/* What the parts of the emitter share. */
#pragma once

#include "core/engine/x86/runtime.h"

typedef struct Emitter {
    const Node *root; /* the node in order that is being emitted */
    CodeKey key;      /* of its instruction */
    unsigned unfinished;
    CountId count; /* once the block has added one to it */
    Ref first_node;
    MapId map;
    const HostRegister *pinned; /* for each guest register, by that map */
    uint32_t scratch;           /* a bit for each of the other integer registers */
} Emitter;

extern Emitter emitter;

static inline Ref ref_of(const Node *n)
{
    return (Ref)(n - ir.nodes);
}

/*
 * allocator.c: where values are. An emitter first prepares its operands, which may emit anything;
 * then uses each once; then defines its result. Registers that it is given stay its own until it
 * ends.
 */

void allocator_start(void);
/* Computes a pure value if that has not been done. `wanted` is a wish, or NO_REGISTER. */
void prepare_into(Ref value, HostRegister wanted);
static inline void prepare(Ref value)
{
    prepare_into(value, NO_REGISTER);
}
/* Whether its only user may do its work instead, and so take over its operands. */
bool can_absorb(Ref value);
bool is_computed(Ref value);
bool is_in(Ref value, HostRegister host);
void unlock_registers(void);

Operand use(Ref value, bool wide);       /* an integer register, memory, or a 32-bit immediate */
Operand use_place(Ref value, bool wide); /* not an immediate */
HostRegister use_register(Ref value);
HostRegister use_vector(Ref value);
Operand use_vector_place(Ref value, unsigned size);
/* For store_bytes: whichever kind of register is at hand, or an immediate. */
Operand use_to_store(Ref value, unsigned size);
/* For a use that needs no code after all. */
void skip_use(Ref value);

/* The result may share a register with an operand that has no more uses, unless in `avoid`. */
HostRegister define(const Node *n, HostRegister wanted, uint32_t avoid);
HostRegister define_vector(const Node *n, uint32_t avoid);
/* The same, by preference in the register of `first`, and holding a copy of it. */
HostRegister define_from(const Node *n, HostRegister wanted, Operand first, uint32_t avoid);
void define_in(const Node *n, HostRegister host);
HostRegister temporary(void);
/* The same, after unlocking all registers but one. */
HostRegister temporary_beside(HostRegister kept);
HostRegister temporary_vector(void);
void claim(HostRegister host);
/* One that no value needs, in which a copy of this byte is now to be kept; or NO_REGISTER. */
HostRegister spare_for_copy(const uint8_t *home);
/* The register that has a copy of this byte, or else its home. */
Operand place_of_byte(const uint8_t *home);
void forget_copies(const void *home, unsigned size);
/* One that holds a guest register, to be read at once. */
HostRegister load_guest_register(unsigned number);

static inline uint32_t register_bit(HostRegister host)
{
    return host == NO_REGISTER ? 0 : 1U << host;
}

static inline uint32_t registers_of(Operand operand)
{
    return register_bit(operand.base) | register_bit(operand.index);
}

/* A value that is at `home`, or in `host`, without any code. */
void bind_home(const Node *n, const void *home, HostRegister host);
/* At an IR_GET or IR_SET: the copy of its register is now wanted at `next_read`, if at all. */
void note_next_read(const Node *n);
void write_home(const void *home, unsigned size, Ref value, bool low_half_only);
void write_pinned(HostRegister host, Ref value);
/* Before a call that may change any scratch register and any state. */
void save_values(void);

/* What scratch registers still hold a copy of, from earlier instructions. */
typedef struct Copy {
    const uint8_t *home;
    uint8_t size;  /* that it matches */
    uint8_t width; /* above which the register is zero */
} Copy;

typedef struct Copies {
    uint32_t registers; /* that have one */
    Copy in[HOST_REGISTERS];
} Copies;

Copies *current_copies(void);

/* flags.c: where the guest's flags are. */
void flags_start(unsigned likely_tag);
LazyFlags *flags_lazy(void);
/* Call before any host instruction that changes the host's flags. */
void flags_clobber(void);
/* Call before a guest register changes. No host register may be in use. */
void flags_before_write(unsigned number);
/* Brings the live flags home, without disturbing the host's. No host register may be in use. */
void flags_flush(void);
/* Goes back to how they were at a branch. */
void flags_restore(const LazyFlags *earlier);
/* Where two paths meet, after both have flushed. */
void flags_merge(const LazyFlags *other);
/* The host's flags now tell the sign and zeroness of this value. */
void flags_describe(const Node *n);
bool host_flags_reflect(const Node *n);
/* Whether the block will read flags that only the host's have, so that it pays to spare them. */
bool host_flags_are_needed(void);
/* True if these flags are now in the host's; otherwise each is 0 or 1 at its home. */
bool flags_fetch(FlagSet needed);
Operand flag_home(Flag flag);
/* Its home, or a register that has a copy. */
Operand flag_place(Flag flag);
void flag_store(Flag flag, unsigned host_condition, bool will_be_read);
unsigned flag_host_condition(Flag flag);
void flags_set_borrow(bool borrow);
/* Each of these tells where flags that have just changed are. */
void flags_now_in_host(FlagSet changed, bool borrow);
void flags_now_constant(FlagSet changed, FlagSet values);
void flags_now_at_home(FlagSet changed);
/* On a path where this ARM condition holds. Flags that it settles need no operands. */
void flags_assume(unsigned condition);
/*
 * True if a comparison needs no code for now. It is done just before its flags are read, if they
 * ever are, where the host can fuse it with a jump.
 */
bool flags_put_off_comparison(const Node *n);
/* Just before an IR_ARITHMETIC's own instruction. It may save operands, and may give no flags. */
FlagOp flags_make_flag_op(const Node *n, Operand left, Operand right);

/* emit_integer.c: uses the terms of a node that is laid out as IR_SUM is. */
Operand use_sum(const Node *n);

/* emit_flags.c */
void prepare_condition(Ref condition);
/* Returns the host condition that holds if the value is not 0. */
unsigned emit_condition(Ref condition);
/* A 64-bit constant in memory. */
Operand place_of_bits(uint64_t bits);
/* Sets the host's zero flag if the value has none of these bits. */
void emit_test_bits(Operand value, uint64_t bits);

/* emit.c */
/* Gives up on the block, and has the portable path do the current instruction. */
_Noreturn void give_up_block(void);
size_t current_safepoint(void);
/* If the host condition holds, jumps to a stub that makes this request at the safepoint. */
void leave_if(unsigned condition, NativeRequest request);
/* What is emitted between these goes to a stub; the first returns where that starts. */
uint8_t *start_cold(void);
void end_cold(void);
/* The same for the section of side exits. */
const uint8_t *start_aside(void);
void end_aside(void);

typedef void Emit(const Node *n, HostRegister wanted);
void emit_node(const Node *n, HostRegister wanted);
/* Emits nodes from `first` up to `end`, but for side exits. */
void emit_in_order(const Node *first, const Node *end);

Emit emit_sum, emit_binary, emit_multiply, emit_multiply_high, emit_divide, emit_and_not,
    emit_shift, emit_unary, emit_low_ones, emit_extend, emit_boolean, emit_select;
Emit emit_arithmetic, emit_get_flag, emit_set_flag, emit_test, emit_set_nzcv;
Emit emit_address, emit_get, emit_set, emit_read, emit_write, emit_load, emit_store, emit_prefetch,
    emit_check, emit_argument, emit_call, emit_accessed, emit_count, emit_guard;
Emit emit_vector, emit_float;
Emit emit_definedness, emit_poison, emit_fill;
Emit emit_check_call_depth, emit_sp_falls, emit_sp_moves, emit_branch, emit_label, emit_exit;

/* emit_profile.c: before a return, before an exit to a known place, and before one to RAX. */
void emit_profile_charge(void);
void emit_profile_direct(CodeKey target, Transfer transfer);
void emit_profile_indirect(Transfer transfer);

static inline const Node *next_in_order(const Node *n)
{
    return node(n->next);
}

/* The exit that ends the side exit at this label. */
static inline const Node *end_of_side_exit(const Node *label)
{
    while (label->op != IR_EXIT)
        label++;
    return label;
}

Opcode sign_extension(unsigned size, bool wide);

void flow_start(void);
void flow_abandon(void);
/* After all other nodes. */
void emit_side_exits(void);
/* A jump, or with a host condition a conditional one, that is linked when first taken. */
Exit *emit_exit_jump(CodeKey key, int condition);
enum {
    UNCONDITIONAL = -1,
    AS_CALL = -2,
};
