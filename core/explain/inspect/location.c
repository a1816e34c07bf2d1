/* Evaluates a variable's DWARF location in a frame, and assembles its value from the pieces. */
#include "core/explain/inspect/location.h"

#include "core/explain/inspect/thread_block.h"
#include "core/program/unwind/dwarf_expression.h"

#include <dwarf.h>
#include <string.h>

// NOLINTBEGIN(misc-no-recursion): scope_enter bounds it

enum {
    MOST_CALLERS = 8, /* that are asked in turn what they passed */
    LARGEST_ASSEMBLED = 1 << 20,
};

typedef struct Evaluation {
    DwarfMachine machine; /* first, so that `apply` can find the rest */
    Scope *scope;
    GuestAddr bias;
    unsigned callers;
    Dwarf_Attribute attribute;
    /* The current piece, unless it is in memory at the top of the stack: */
    const uint8_t *bytes;
    size_t size;
    const RegisterInfo *home;
} Evaluation;

static bool apply(DwarfMachine *machine, const Dwarf_Op *op);

/* The expression that holds at the frame's PC. */
static bool begin(Evaluation *e, Dwarf_Die *die, unsigned name)
{
    GuestAddr pc = frame_address(&e->scope->frame) - e->bias;
    e->machine =
        (DwarfMachine){e->scope->machine->memory, scope_word_size(e->scope), .apply_other = apply};
    return dwarf_attr_integrate(die, name, &e->attribute) &&
           dwarf_getlocation_addr(&e->attribute, pc, &e->machine.ops, &e->machine.count, 1) == 1;
}

/* The result of another expression, as a number. */
static bool compute(Evaluation inner, Dwarf_Die *die, unsigned name, uint64_t *number)
{
    if (!begin(&inner, die, name) || !scope_enter(inner.scope))
        return false;
    dwexpr_run(&inner.machine);
    scope_leave(inner.scope);
    *number = 0;
    if (inner.bytes)
        memcpy(number, inner.bytes, min_u64(inner.size, sizeof *number));
    else
        *number = dwexpr_pop(&inner.machine);
    return !inner.machine.failed;
}

/*
 * GCC names a scratch register during a call only if it knows that the callee leaves it alone.
 * Clang names one up to the end of the call that overwrites it.
 */
static bool outlives_calls(Evaluation *e)
{
    Dwarf_Die unit;
    Dwarf_Attribute attribute;
    const char *producer = dwarf_cu_die(e->attribute.cu, &unit, NULL, NULL, NULL, NULL, NULL, NULL)
                               ? dwarf_formstring(dwarf_attr(&unit, DW_AT_producer, &attribute))
                               : NULL;
    return producer && strncmp(producer, "GNU ", strlen("GNU ")) == 0;
}

static void select_register(Evaluation *e, uint64_t number)
{
    RegisterInfo info;
    Value value = {0};
    if (register_numbered(e->scope->machine->target.arch, number, &info)) {
        info.preserved |= e->scope->frame.is_caller && outlives_calls(e);
        value = value_of_register(e->scope, &info);
    }
    e->machine.failed |= !value.bytes;
    e->bytes = value.bytes;
    e->home = value.home;
    e->size = value.bytes ? info.size : 0;
}

static void push_register(Evaluation *e, uint64_t number, uint64_t offset)
{
    uint64_t value = 0;
    select_register(e, number);
    if (e->bytes)
        memcpy(&value, e->bytes, min_u64(e->size, sizeof value));
    e->bytes = NULL;
    e->home = NULL;
    dwexpr_push(&e->machine, value + offset);
}

static void push_frame_base(Evaluation *e, uint64_t offset)
{
    Blocks *blocks = scope_alloc(e->scope, sizeof *blocks);
    uint64_t base = 0;
    blocks_of_frame(e->scope->machine, &e->scope->frame, blocks);
    e->machine.failed |=
        !blocks->count ||
        !compute((Evaluation){.scope = e->scope, .bias = e->bias, .callers = e->callers},
                 &blocks->dies[0], DW_AT_frame_base, &base);
    dwexpr_push(&e->machine, base + offset);
}

static bool is_same_function(Dwarf_Die *site, Dwarf_Die *function)
{
    Dwarf_Die callee;
    if (!die_reference(site, DW_AT_call_origin, &callee) &&
        !die_reference(site, DW_AT_abstract_origin, &callee))
        return false;
    const char *called = dwarf_diename(&callee);
    const char *running = dwarf_diename(function);
    return called && running && strcmp(called, running) == 0;
}

/* The call that returns to `address`, if it went straight to `function`. */
static bool find_call_site(Blocks *caller, GuestAddr address, Dwarf_Die *function, Dwarf_Die *found)
{
    for (size_t i = 0; i < caller->count; i++) {
        FOR_EACH_CHILD (site, &caller->dies[i]) {
            int tag = dwarf_tag(&site);
            Dwarf_Attribute attribute;
            Dwarf_Addr returns_to;
            unsigned name = tag == DW_TAG_call_site ? DW_AT_call_return_pc : DW_AT_low_pc;
            if ((tag == DW_TAG_call_site || tag == DW_TAG_GNU_call_site) &&
                dwarf_formaddr(dwarf_attr(&site, name, &attribute), &returns_to) == 0 &&
                returns_to + caller->bias == address) {
                *found = site;
                return is_same_function(&site, function);
            }
        }
    }
    return false;
}

static bool is_only(Dwarf_Attribute *attribute, Dwarf_Op *op)
{
    Dwarf_Op *ops;
    size_t count;
    if (dwarf_getlocation(attribute, &ops, &count) != 0 || count != 1)
        return false;
    *op = *ops;
    return true;
}

/* What a register held as the function began: the caller's debug info says what it passed. */
static bool entry_value(Evaluation *e, const Dwarf_Op *op, uint64_t *value)
{
    Scope *scope = e->scope;
    Dwarf_Attribute attribute;
    Dwarf_Op wanted;
    Frame own = scope->frame;
    Frame caller;
    if (e->callers == MOST_CALLERS || dwarf_getlocation_attr(&e->attribute, op, &attribute) != 0 ||
        !is_only(&attribute, &wanted) || !frame_unwind(scope->machine, &own, &caller))
        return false;
    Blocks *blocks = scope_alloc(scope, 2 * sizeof *blocks);
    blocks_of_frame(scope->machine, &own, &blocks[0]);
    blocks_of_frame(scope->machine, &caller, &blocks[1]);
    Dwarf_Die site;
    if (!blocks[0].count || !find_call_site(&blocks[1], caller.regs.pc, blocks[0].dies, &site))
        return false;
    FOR_EACH_CHILD (parameter, &site) {
        Dwarf_Op place;
        if (!is_only(dwarf_attr(&parameter, DW_AT_location, &attribute), &place) ||
            place.atom != wanted.atom || place.number != wanted.number)
            continue;
        Evaluation inner = {.scope = scope, .bias = blocks[1].bias, .callers = e->callers + 1};
        scope->frame = caller;
        bool known = compute(inner, &parameter, DW_AT_call_value, value) ||
                     compute(inner, &parameter, DW_AT_GNU_call_site_value, value);
        scope->frame = own;
        return known;
    }
    return false;
}

/* The operations that ask the guest or the debug info for something. */
static bool apply_lookup(Evaluation *e, const Dwarf_Op *op)
{
    Scope *scope = e->scope;
    Dwarf_Attribute attribute;
    Dwarf_Block block;
    uint64_t value = 0;
    bool known;
    switch (op->atom) {
    case DW_OP_call_frame_cfa:
        known = frame_cfa(scope->machine, &scope->frame, &value);
        break;
    case DW_OP_addrx:
    case DW_OP_GNU_addr_index:
        known = dwarf_getlocation_attr(&e->attribute, op, &attribute) == 0 &&
                dwarf_formaddr(&attribute, &value) == 0;
        value += e->bias;
        break;
    case DW_OP_entry_value:
    case DW_OP_GNU_entry_value:
        known = entry_value(e, op, &value);
        break;
    case DW_OP_form_tls_address:
    case DW_OP_GNU_push_tls_address:
        known = scope->thread && thread_block_of(scope->machine, scope->thread, e->bias, &value);
        if (!known && !scope->unevaluated)
            scope_fail(scope, "this thread has no block for that thread-local variable yet");
        value += dwexpr_pop(&e->machine);
        break;
    case DW_OP_implicit_value:
        if (dwarf_getlocation_implicit_value(&e->attribute, op, &block) != 0)
            return false;
        e->bytes = block.data;
        e->size = block.length;
        return true;
    default:
        return false;
    }
    dwexpr_push(&e->machine, value);
    return known;
}

/* False for an operation that cannot be followed, such as those on typed values. */
static bool apply(DwarfMachine *machine, const Dwarf_Op *op)
{
    Evaluation *e = (Evaluation *)machine;
    /* clang-format off */
    switch (op->atom) {
    case DW_OP_reg0 ... DW_OP_reg31:   select_register(e, op->atom - DW_OP_reg0); break;
    case DW_OP_breg0 ... DW_OP_breg31: push_register(e, op->atom - DW_OP_breg0, op->number); break;
    case DW_OP_addr:  dwexpr_push(machine, op->number + e->bias); break;
    case DW_OP_regx:  select_register(e, op->number); break;
    case DW_OP_bregx: push_register(e, op->number, op->number2); break;
    case DW_OP_fbreg: push_frame_base(e, op->number); break;
    case DW_OP_stack_value:
        e->bytes = value_of_integer(e->scope, type_integer(8, false), dwexpr_pop(machine)).bytes;
        e->size = scope_word_size(e->scope);
        break;
    default:          return apply_lookup(e, op);
    }
    /* clang-format on */
    return true;
}

/* How many of the piece's first `size` bytes could be copied. */
static size_t copy_piece(Evaluation *e, uint8_t *out, size_t size)
{
    if (!e->bytes) {
        GuestAddr address = dwexpr_pop(&e->machine);
        return !e->machine.failed && mem_peek(e->scope->machine->memory, address, out, size) ? size
                                                                                             : 0;
    }
    size = e->machine.failed ? 0 : min_u64(size, e->size);
    memcpy(out, e->bytes, size);
    return size;
}

static Value assemble(Evaluation *e, const Type *type)
{
    const Dwarf_Op *piece = dwexpr_run(&e->machine);
    if (!piece && !e->bytes && e->machine.height && !e->machine.failed)
        return value_at(type, dwexpr_pop(&e->machine));
    if (type->size > LARGEST_ASSEMBLED)
        return (Value){.type = type};
    uint8_t *bytes = scope_alloc(e->scope, type->size);
    bool *missing = memset(scope_alloc(e->scope, type->size), true, type->size);
    Value value = {.type = type, .missing = missing, .home = piece ? NULL : e->home};
    uint64_t at = 0; /* in bits */
    do {
        uint64_t bits = !piece                       ? 8 * type->size
                        : piece->atom == DW_OP_piece ? 8 * piece->number
                                                     : piece->number;
        size_t copied = 0;
        if (at % 8 == 0 && !(piece && piece->atom == DW_OP_bit_piece && piece->number2))
            copied = copy_piece(e, bytes + at / 8, min_u64(bits / 8, type->size - at / 8));
        memset(missing + at / 8, false, copied);
        if (copied || !type->size)
            value.bytes = bytes;
        at += min_u64(bits, 8 * type->size);
        e->machine.height = e->machine.failed = 0;
        e->bytes = NULL;
    } while (at / 8 < type->size && (piece = dwexpr_run(&e->machine)));
    return value;
}

static Value constant(Scope *scope, Dwarf_Attribute *attribute, const Type *type)
{
    Dwarf_Block block;
    Dwarf_Word number;
    Dwarf_Sword signed_number;
    if (dwarf_formblock(attribute, &block) == 0)
        return (Value){.type = type, .bytes = block.length >= type->size ? block.data : NULL};
    if (dwarf_formudata(attribute, &number) == 0)
        return value_of_integer(scope, type, number);
    if (dwarf_formsdata(attribute, &signed_number) == 0)
        return value_of_integer(scope, type, signed_number);
    return (Value){.type = type};
}

Value location_value(Scope *scope, Entry *variable)
{
    const Type *type = type_of_die(scope, &variable->die);
    Evaluation e = {.scope = scope, .bias = variable->bias};
    Dwarf_Attribute attribute;
    if (begin(&e, &variable->die, DW_AT_location))
        return assemble(&e, type);
    if (dwarf_attr_integrate(&variable->die, DW_AT_const_value, &attribute))
        return constant(scope, &attribute, type);
    return (Value){.type = type};
}

bool location_number(Scope *scope, Dwarf_Die *die, unsigned attribute, uint64_t *number)
{
    Dwarf_Attribute found;
    if (!dwarf_attr_integrate(die, attribute, &found))
        return false;
    if (dwarf_formudata(&found, number) == 0)
        return true;
    Blocks *blocks = scope_alloc(scope, sizeof *blocks);
    blocks_of_frame(scope->machine, &scope->frame, blocks);
    Entry holder = {.bias = blocks->bias};
    if (!dwarf_formref_die(&found, &holder.die))
        return compute((Evaluation){.scope = scope, .bias = holder.bias}, die, attribute, number);
    Value value = location_value(scope, &holder);
    *number = 0;
    return value_read(scope, &value, number, min_u64(value.type->size, sizeof *number));
}

// NOLINTEND(misc-no-recursion)
