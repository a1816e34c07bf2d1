/* Packs a place in a frame or in the heap into 64 bits, and later finds its variable or block. */
#include "core/tools/uninit/undefined_origin.h"

#include "core/base/containers.h"
#include "core/explain/inspect/names.h"

#include <dwarf.h>
#include <inttypes.h>
#include <string.h>

/*
 * The low bits hold an address. In a frame that is the function's place in its code, and the detail
 * is the distance below the SP that it was called with. Otherwise it is the address of the byte,
 * and the detail is the time, which tells blocks at one address apart.
 */
enum {
    /* An address is kept as its low bits, and above them the place of the rest in `prefixes`. */
    PREFIX_SHIFT = 36,
    PREFIXES = 16,
    DETAIL_SHIFT = 40,
    DETAIL_MASK = (1 << (63 - DETAIL_SHIFT)) - 1,
    TIME_SHIFT = 4, /* no allocator is done in fewer instructions than this drops */
    /* A block counts as freed from the start of `realloc`, which then copies it. */
    REALLOC_INSTRUCTIONS = 4096,
    MOST_FRAMES_SEARCHED = 64,
    /* No call leads to a stack's first frame, as to a 3DS `main`, so this counts up from its SP. */
    ABOVE_SP = (DETAIL_MASK + 1) / 2,
};

#define IN_FRAME ((UndefinedOrigin)1 << 63)

/* It only grows, so every snapshot agrees with it. Code and heaps lie in very few such places. */
static GuestAddr prefixes[PREFIXES];

static GuestAddr unpack_address(UndefinedOrigin origin)
{
    return prefixes[(origin >> PREFIX_SHIFT) % PREFIXES] << PREFIX_SHIFT |
           origin % (1ULL << PREFIX_SHIFT);
}

static UndefinedOrigin pack(GuestAddr address, uint64_t detail)
{
    const GuestAddr prefix = address >> PREFIX_SHIFT;
    uint64_t index = prefix != 0;
    while (index && index < PREFIXES && prefixes[index] && prefixes[index] != prefix)
        index++;
    if (index < PREFIXES)
        prefixes[index] = prefix;
    address = index < PREFIXES ? index << PREFIX_SHIFT | address % (1ULL << PREFIX_SHIFT) : 0;
    return address | (detail & DETAIL_MASK) << DETAIL_SHIFT;
}

UndefinedOrigin origin_at(Machine *machine, const GuestThread *thread, GuestAddr pc,
                          GuestAddr address)
{
    const GuestAddr sp = thread->regs.sp;
    const Stack *stack = machine_thread_stack(machine, thread);
    const bool is_on_stack = stack && address >= sp && address < stack_spec(stack)->top;
    OpenCall call = {.sp = sp};
    for (size_t depth = 0; is_on_stack && depth < MOST_FRAMES_SEARCHED; depth++) {
        const GuestAddr frame_sp = call.sp;
        if (!stack_open_call(stack, sp, depth, &call)) {
            if (depth < stack_calls_open_at(stack, sp))
                break;
            return IN_FRAME | pack(pc, ABOVE_SP | min_u64(address - frame_sp, ABOVE_SP - 1));
        }
        if (address < call.sp)
            return IN_FRAME | pack(pc, min_u64(call.sp - address, ABOVE_SP - 1));
        pc = align_down(call.return_address, 2) - 2;
    }
    return pack(address, machine->instructions >> TIME_SHIFT);
}

typedef struct Search {
    Scope *scope;
    GuestAddr address;
    Phrase name;
    bool found;
} Search;

/* Names the member or the element too, as far down as the type goes. */
static void name_part(Search *search, const Value *whole);

static bool try_value(void *context, const char *name, const Value *value)
{
    Search *search = context;
    if (!value->in_memory || value->is_bit_field ||
        search->address - value->address >= value->type->size)
        return true;
    if (name)
        search->name = phrase("%s%s%s", search->name.text, search->found ? "." : "", name);
    search->found = true;
    name_part(search, value);
    return false;
}

static void name_part(Search *search, const Value *whole)
{
    Scope *scope = search->scope;
    if (!scope_enter(scope))
        return;
    Dwarf_Die die = whole->type->die;
    const Type *element = whole->type->kind == TYPE_ARRAY ? type_target(scope, whole->type) : NULL;
    if (element && element->size) {
        const uint64_t index = (search->address - whole->address) / element->size;
        const Value part = value_at(element, whole->address + index * element->size);
        search->name = phrase("%s[%" PRIu64 "]", search->name.text, index);
        name_part(search, &part);
    } else if (whole->type->kind == TYPE_STRUCTURE && dwarf_tag(&die) != DW_TAG_union_type) {
        value_visit_members(scope, whole, try_value, search);
    }
    scope_leave(scope);
}

/*
 * The frame may be gone, so this makes one up. The answer counts only if it does not depend on
 * `spread`, the distance between SP and the other registers. It is empty if there is none.
 */
static Phrase variable_in_frame(Machine *machine, GuestAddr pc, unsigned level, uint64_t offset,
                                uint64_t spread)
{
    Frame frame = {.regs = {.pc = pc, .sp = 1U << 30}, .level = level};
    for (size_t i = 0; i < COUNT_OF(frame.regs.r); i++)
        frame.regs.r[i] = frame.regs.sp + spread;
    Search search = {0};
    GuestAddr entry_sp = 0;
    if (!frame_cfa(machine, &frame, &entry_sp))
        return search.name;
    NameIndex *names = name_index_create();
    Scope scope = scope_open(machine, names, machine->threads[0], &frame);
    search = (Search){&scope, .address = offset & ABOVE_SP ? frame.regs.sp + (offset - ABOVE_SP)
                                                           : entry_sp - offset};
    names_visit_locals(&scope, false, try_value, &search);
    scope_close(&scope);
    name_index_destroy(names);
    return search.name;
}

static Source describe_frame(Machine *machine, GuestAddr pc, uint64_t offset)
{
    SourcePlace places[16];
    const size_t count = symbols_locate(machine->symbols, pc, places, COUNT_OF(places));
    Symbol function = {.address = pc};
    (void)symbols_at(machine->symbols, pc, &function);
    Source source = {
        .identity = pack(function.address, (offset - !(offset & ABOVE_SP)) / sizeof(uint32_t))};
    for (size_t i = 0; i < count; i++) {
        const unsigned level = (unsigned)(count - 1 - i);
        const Phrase name = variable_in_frame(machine, pc, level, offset, 0);
        const Phrase owner = phrase_function(&(BacktraceFrame){pc, .place = places[i]});
        source.name = phrase("the stack frame of %s", owner.text);
        if (*name.text &&
            !strcmp(name.text, variable_in_frame(machine, pc, level, offset, 1U << 28).text)) {
            source.name = phrase("`%s` in %s", name.text, owner.text);
            break;
        }
    }
    return source;
}

/* The latest block that had been allocated there by the time. */
static const HeapBlock *block_holding(const Allocations *allocations, GuestAddr address,
                                      uint64_t time)
{
    const HeapBlock *best = NULL;
    for (const HeapBlock *block = NULL; (block = allocations_next_block(allocations, block));) {
        const bool was_live =
            block->allocated_after >> TIME_SHIFT <= time &&
            (!block->freed_at || (block->freed_after + REALLOC_INSTRUCTIONS) >> TIME_SHIFT >= time);
        if (address - block->address < block->size && was_live &&
            (!best || block->allocated_after > best->allocated_after))
            best = block;
    }
    return best;
}

static Phrase allocating_function(const Allocations *allocations, const HeapBlock *block)
{
    Backtrace backtrace = allocations_backtrace(allocations, block->allocated_at);
    const size_t count = arrlenu(backtrace.frames);
    size_t row = 1;
    while (row < count &&
           (!backtrace.frames[row].place.line || frame_is_in_toolchain(&backtrace.frames[row])))
        row++;
    const Phrase name = count ? phrase_frame(&backtrace.frames[row < count ? row : count > 1])
                              : phrase("an unknown function");
    backtrace_free(&backtrace);
    return name;
}

static Phrase describe_other(const Machine *machine, GuestAddr address)
{
    Stack *const *stacks = stacks_live(machine->stacks);
    for (size_t i = 0; i < arrlenu(stacks); i++) {
        const StackSpec *spec = stack_spec(stacks[i]);
        if (spec->top - address <= stack_high_water(stacks[i]))
            return phrase("a frame on %s", phrase_stack(spec).text);
    }
    return phrase("memory at %s that has since been freed", phrase_hex(address).text);
}

Source origin_describe(Machine *machine, const Allocations *allocations, UndefinedOrigin origin)
{
    const GuestAddr address = unpack_address(origin);
    const uint64_t detail = origin >> DETAIL_SHIFT & DETAIL_MASK;
    if (origin & IN_FRAME)
        return describe_frame(machine, address, detail);
    const uint64_t now = machine->instructions >> TIME_SHIFT;
    const HeapBlock *block =
        block_holding(allocations, address, now - ((now - detail) & DETAIL_MASK));
    if (!block)
        return (Source){describe_other(machine, address), .identity = address};
    const uint64_t offset = address - block->address;
    const Phrase allocator = allocating_function(allocations, block);
    return (Source){phrase("byte %" PRIu64 " of a block of %s allocated in %s", offset,
                           phrase_bytes(block->size).text, allocator.text),
                    IN_FRAME | pack(block->allocated_at, offset / sizeof(double)),
                    block->allocated_at, block->allocated_after, allocator};
}
