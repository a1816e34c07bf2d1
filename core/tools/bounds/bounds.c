/*
 * Checks indexed accesses against their variables. An indexed access adds an index to a base, and
 * belongs to the variable that the base lies in. Each such instruction has a window, which is the
 * variable that it last accessed. Generated code tests only that, and keeps the two operands for
 * the judgement when an access leaves the window.
 */
#include "core/tools/bounds/bounds.h"

#include "core/base/containers.h"
#include "core/explain/diagnose/diagnose.h"
#include "core/explain/diagnose/phrase.h"
#include "core/memory/fetch.h"
#include "core/program/code/effect.h"
#include "core/program/symbols/module.h"
#include "core/tools/bounds/addressing.h"

enum {
    LONGEST_WAIT = 8,   /* instructions, between an addition and the access through its sum */
    MOST_MISSES = 200,  /* after which an instruction is too slow to check */
    NEAR = 64,          /* bytes */
    LARGEST_BIAS = 8,   /* a loop may start its base one element early */
    SMALL_OFFSET = 255, /* up to which a compiler would not need a register for a constant */
};

typedef struct Site {
    AccessWindow window;
    uint64_t operands[2]; /* the base and the index */
    Bounds *bounds;
    GuestAddr pc;
    Addressing addressing; /* `offset` is what is added to their sum */
    int64_t index_bias;    /* a constant that has just been added to one of them */
    Variable variable;     /* that the window shows, if it has a name */
    unsigned misses;
} Site;

struct Bounds {
    Variables variables;
    struct {
        GuestAddr key;
        Site *value;
    } * sites;  /* by the address of the access */
    Site **all; /* translated code may still point to one that was forgotten; an stb_ds array */
    bool expects_poison;
};

Bounds *bounds_create(Machine *machine)
{
    Bounds *bounds = NEW(Bounds);
    bounds->variables.machine = machine;
    return bounds;
}

Variables *bounds_variables(Bounds *bounds)
{
    return &bounds->variables;
}

void bounds_forget(Bounds *bounds, AddressRange range)
{
    variables_forget(&bounds->variables, range);
    for (size_t i = hmlenu(bounds->sites); i-- > 0;) {
        if (bounds->sites[i].key >= range.start && bounds->sites[i].key < range.end)
            (void)hmdel(bounds->sites, bounds->sites[i].key);
    }
}

void bounds_destroy(Bounds *bounds)
{
    variables_forget(&bounds->variables, (AddressRange){0, UINT64_MAX});
    hmfree(bounds->variables.places);
    hmfree(bounds->sites);
    while (arrlenu(bounds->all))
        free(arrpop(bounds->all));
    arrfree(bounds->all);
    free(bounds);
}

void bounds_expect_poison(Bounds *bounds)
{
    for (size_t i = 0; !bounds->expects_poison && i < arrlenu(bounds->all); i++) {
        bounds->all[i]->window = (AccessWindow){0};
        machine_retranslate(bounds->variables.machine, bounds->all[i]->pc);
    }
    bounds->expects_poison = true;
}

/* `what` ends a sentence that starts with the access. */
static void report(Bounds *bounds, const RangeAccess *range, GuestAddr first_bad, Phrase what)
{
    Machine *machine = bounds->variables.machine;
    const GuestThread *thread = machine_current_thread(machine);
    const GuestAddr place = range->call ?: thread->regs.pc;
    if (findings_repeat(machine, FINDING_OUT_OF_BOUNDS, place))
        return;
    Finding *finding = diagnose_here(machine, thread, FINDING_OUT_OF_BOUNDS, "%s", "");
    const BacktraceFrame *frame = finding->backtrace.frames;
    frame += range->by && frame < &arrlast(finding->backtrace.frames);
    while (!frame->place.line && frame < &arrlast(finding->backtrace.frames))
        frame++;
    finding_message(finding, "%s of %s%s%s %s, in %s",
                    range->access == ACCESS_READ ? "read" : "write", phrase_bytes(range->size).text,
                    range->by ? " by " : "", range->by ?: "", what.text,
                    phrase_function(frame).text);
    finding->identity = place;
    finding->address = first_bad;
    finding->has_address = true;
    findings_add(machine, finding);
}

static void report_overrun(Bounds *bounds, const Variable *variable, const RangeAccess *range)
{
    if (!variable_stands_alone(&bounds->variables, variable, range->start + range->size))
        return;
    const uint64_t offset = range->start - variable->start;
    const Phrase where =
        (int64_t)offset < 0 ? phrase("starts %s before", phrase_bytes(-offset).text)
        : offset > variable->size
            ? phrase("starts %s past the end of", phrase_bytes(offset - variable->size).text)
        : offset == variable->size
            ? phrase("is just past the end of")
            : phrase("runs %s past the end of",
                     phrase_bytes(offset + range->size - variable->size).text);
    report(bounds, range, offset < variable->size ? variable->start + variable->size : range->start,
           phrase("%s the %s `%s` (%s)", where.text, variable->is_local ? "local" : "global",
                  variable->name, phrase_bytes(variable->size).text));
}

/*
 * ARM's calling conventions keep nothing below SP, so an access just below it has run off the start
 * of `alloca`'s memory or of the lowest variable. One far below may be painting the stack.
 */
static bool is_just_below_sp(const StackPosition *from, const RangeAccess *range)
{
    if (from->sp - range->start - 1 >= (range->by ? range->size - 1 : NEAR))
        return false;
    const StackSpec *stack = stack_spec(from->stack);
    return stack->top - range->start <= stack->size;
}

static void report_below_sp(Bounds *bounds, const StackPosition *from, const RangeAccess *range)
{
    report(bounds, range, range->start,
           phrase("starts %s below the stack pointer", phrase_bytes(from->sp - range->start).text));
}

/* The variable that a range is meant to lie in. It has no name if that is not known. */
static inline __attribute__((always_inline)) Variable
variable_of_range(Bounds *bounds, const StackPosition *from, const RangeAccess *range)
{
    Variables *variables = &bounds->variables;
    const Variable variable = variables_find(variables, from, range->start);
    if (!range->call && !variable.is_local)
        return (Variable){0};
    /* Without optimisation no two things share a place, so nothing else reaches into a local. */
    if (!variable.name && variable.is_local && range->call &&
        !variables_place(variables, range->call)->is_optimised)
        return variables_find(variables, from, range->start + min_u64(range->size - 1, NEAR));
    return variable;
}

bool bounds_allow_range(Bounds *bounds, const StackPosition *from, const RangeAccess *range)
{
    if (!range->size)
        return true;
    const Variable variable = variable_of_range(bounds, from, range);
    return variable.name ? variable_holds(&variable, range->start, range->size)
                         : !is_just_below_sp(from, range);
}

void bounds_check_range(Bounds *bounds, const StackPosition *from, const RangeAccess *range)
{
    if (bounds_allow_range(bounds, from, range))
        return;
    const Variable variable = variable_of_range(bounds, from, range);
    if (variable.name)
        report_overrun(bounds, &variable, range);
    else
        report_below_sp(bounds, from, range);
}

/* One access that has left its instruction's window. */
typedef struct IndexedAccess {
    Site *site;
    StackPosition from;
    GuestAddr address;
    unsigned size;
    Variable target; /* what it has hit */
} IndexedAccess;

static Variable look_up(const IndexedAccess *indexed, GuestAddr address)
{
    return variables_find(&indexed->site->bounds->variables, &indexed->from, address);
}

static bool is_near(const IndexedAccess *indexed, const Variable *variable, uint64_t distance)
{
    return indexed->address - variable->start + distance < variable->size + 2 * distance;
}

/* A window outlives the call that had the variable. */
static bool has_same_variable(const IndexedAccess *indexed)
{
    const Variable *last = &indexed->site->variable;
    const Variable now = last->name ? look_up(indexed, last->start) : (Variable){0};
    return now.name && now.start == last->start && now.size == last->size;
}

/* An optimiser may reach one variable from another's address, so it takes more to be sure. */
static bool is_certain_when_optimised(const IndexedAccess *indexed, const Variable *variable)
{
    const Addressing *addressing = &indexed->site->addressing;
    const bool is_scaled = addressing->shift || addressing->extension != EXTEND_NONE;
    if (!variable->is_aggregate || !is_near(indexed, variable, NEAR))
        return false;
    if (indexed->target.name)
        return !indexed->target.is_aggregate && indexed->target.size == indexed->size &&
               is_scaled && variable->size <= SMALL_OFFSET;
    const GuestMemory *memory = indexed->site->bounds->variables.machine->memory;
    return variable->is_local ? is_scaled || indexed->address % 4
                              : mem_accessible(memory, indexed->address, 1, ACCESS_WRITE);
}

/* The variable that the access has run off, if there is no doubt of it. */
static Variable overrun_from(const IndexedAccess *indexed, GuestAddr pointer, GuestAddr base)
{
    const Site *site = indexed->site;
    if (indexed->target.name && variable_holds(&indexed->target, base, 0))
        return variable_holds(&indexed->target, indexed->address, indexed->size) ? (Variable){0}
                                                                                 : indexed->target;
    const Variable *last = &site->variable;
    if (base - last->start + LARGEST_BIAS < last->size + LARGEST_BIAS &&
        is_near(indexed, last, NEAR) && has_same_variable(indexed))
        return *last;
    const Variable variable = look_up(indexed, base);
    if (!variable.name || (variable.start != base && variable.start != pointer))
        return (Variable){0};
    const bool is_optimised = variables_place(&site->bounds->variables, site->pc)->is_optimised;
    return !is_optimised || is_certain_when_optimised(indexed, &variable) ? variable
                                                                          : (Variable){0};
}

static Variable overrun(const IndexedAccess *indexed)
{
    const Site *site = indexed->site;
    const Addressing *addressing = &site->addressing;
    const Variable *last = &site->variable;
    /* A loop that has stepped into another variable may be a new loop over that one. */
    if (addressing->kind == ACCESS_STEPPING)
        return !indexed->target.name && indexed->address == last->start + last->size &&
                       has_same_variable(indexed)
                   ? *last
                   : (Variable){0};

    const uint64_t mask =
        site->bounds->variables.machine->target.arch == ARCH_ARM ? UINT32_MAX : UINT64_MAX;
    const uint64_t base = site->operands[0];
    const uint64_t index =
        addressing->extension == EXTEND_SIGNED_32     ? (uint64_t)(int32_t)site->operands[1]
        : addressing->extension == EXTEND_UNSIGNED_32 ? (uint32_t)site->operands[1]
                                                      : site->operands[1];
    /* The access may have been reached by a jump, past the addition. */
    if (((base + (index << addressing->shift) + (uint64_t)addressing->offset) & mask) !=
        indexed->address)
        return (Variable){0};
    /* Either operand of a plain sum may be the pointer. The index is the one nearer to zero. */
    const bool is_swapped = !addressing->shift && !addressing->extension &&
                            min_u64(base, -base & mask) < min_u64(index, -index & mask);
    const GuestAddr pointer = is_swapped ? index : base;
    return overrun_from(indexed, pointer,
                        (pointer + (uint64_t)(addressing->offset + site->index_bias)) & mask);
}

/* The window holds the addresses at which an access of this size fits in the range. */
static void set_window(const IndexedAccess *indexed, GuestAddr start, uint64_t size)
{
    indexed->site->window.start = start;
    indexed->site->window.count = size >= indexed->size ? size - indexed->size + 1 : 0;
}

static void move_window(const IndexedAccess *indexed)
{
    Site *site = indexed->site;
    Machine *machine = site->bounds->variables.machine;
    const Region *region = mem_region_at(machine->memory, indexed->address);
    site->variable = indexed->target;
    set_window(indexed, indexed->target.start, indexed->target.size);
    if (indexed->target.name || indexed->target.is_local || !region || region->kind == REGION_IMAGE)
        return;
    /* It is at work on the heap. Slow code can afford to go on watching for other uses. */
    if (variables_place(&site->bounds->variables, site->pc)->is_optimised)
        site->misses = MOST_MISSES;
    else if (indexed->from.sp - region->start >= region->end - region->start)
        set_window(indexed, region->start, region->end - region->start);
}

static void on_access(void *context, GuestAddr address, unsigned size, Access access)
{
    const unsigned vector = 16;
    Site *site = context;
    Machine *machine = site->bounds->variables.machine;
    if (site->misses > MOST_MISSES || address - site->window.start < site->window.count)
        return;
    const RangeAccess range = {NULL, access, address, size, 0};
    IndexedAccess indexed = {site, stack_position_of(machine, machine_current_thread(machine)),
                             address, .size = size};
    indexed.target = look_up(&indexed, address);
    const Variable variable = overrun(&indexed);
    /* A compiler may read a whole aligned word or vector where it needs only a part. */
    const bool is_widened = access == ACCESS_READ && variable_holds(&variable, address, 1) &&
                            (size >= vector || address % size == 0);
    if (variable.name && !is_widened && !variable_holds(&variable, address, size))
        report_overrun(site->bounds, &variable, &range);
    else if (is_just_below_sp(&indexed.from, &range))
        report_below_sp(site->bounds, &indexed.from, &range);
    else
        move_window(&indexed);
    if (++site->misses > MOST_MISSES)
        machine_retranslate(machine, site->pc);
}

static bool fetch(const Bounds *bounds, InstructionSet isa, GuestAddr pc, Instruction *instruction)
{
    return instruction_fetch(bounds->variables.machine->memory, isa, pc, instruction);
}

/* Moves the addition's `offset` on to the access that uses its sum. 0 if there is none. */
static GuestAddr find_access(const Bounds *bounds, const Instruction *addition,
                             Addressing *addressing)
{
    Instruction next = *addition;
    for (unsigned i = 0;
         i < LONGEST_WAIT && fetch(bounds, next.isa, next.address + next.size, &next); i++) {
        const Addressing use = addressing_of(&next);
        const Effect effect = instruction_effect(&next);
        if (use.base == addressing->rd && (use.kind == ACCESS_FIXED || use.kind == ADDS_CONSTANT)) {
            addressing->offset += use.offset;
            addressing->rd = use.rd;
            if (use.kind == ACCESS_FIXED)
                return next.address;
        } else if (effect.control != CONTROL_NEXT || effect.rd == addressing->rd) {
            break;
        }
    }
    return 0;
}

/* GCC adds part of a local's offset to the index, and then adds SP or the frame pointer. */
static int64_t bias_of(const Bounds *bounds, const Instruction *instruction,
                       const Addressing *addressing)
{
    const uint32_t frame_registers = instruction->isa == ISA_A64
                                         ? 1U << 29 | 1U << 31
                                         : 1U << 13 | 1U << (instruction->isa == ISA_ARM ? 11 : 7);
    const unsigned other =
        frame_registers >> addressing->base & 1 ? addressing->index : addressing->base;
    if (addressing->shift ||
        !(frame_registers & (1U << addressing->base | 1U << addressing->index)))
        return 0;
    for (unsigned size = 4; size >= (instruction->isa == ISA_THUMB ? 2 : 4); size -= 2) {
        Instruction before;
        if (!fetch(bounds, instruction->isa, instruction->address - size, &before) ||
            before.size != size)
            continue;
        const Addressing earlier = addressing_of(&before);
        if (earlier.kind == ADDS_CONSTANT && earlier.rd == other)
            return earlier.offset;
    }
    return 0;
}

static bool has_debug_info(const Bounds *bounds, GuestAddr pc)
{
    GuestAddr bias;
    Dwarf_Die function;
    Module *module = symbols_module_at(bounds->variables.machine->symbols, pc, &bias);
    SourceMap *sources = module ? module_sources(module) : NULL;
    return sources && source_map_scopes(sources, pc - bias, &function, 1);
}

static Site *site_starting_at(Bounds *bounds, const Instruction *instruction, Addressing addressing)
{
    if (!has_debug_info(bounds, instruction->address))
        return NULL;
    const GuestAddr pc = addressing.kind == ADDS_INDEX
                             ? find_access(bounds, instruction, &addressing)
                             : instruction->address;
    if (!pc || hmget(bounds->sites, pc) || !variables_place(&bounds->variables, pc)->is_described)
        return hmget(bounds->sites, pc);
    Site *site = NEW(Site);
    *site = (Site){.bounds = bounds, .pc = pc, .addressing = addressing};
    /* Only in code that is not optimised does a window ever move to the heap. */
    site->window.has_no_poison =
        !bounds->expects_poison && variables_place(&bounds->variables, pc)->is_optimised;
    if (addressing.kind != ACCESS_STEPPING)
        site->index_bias = bias_of(bounds, instruction, &addressing);
    arrput(bounds->all, site);
    hmput(bounds->sites, pc, site);
    return site;
}

void bounds_translating(Bounds *bounds, const Instruction *instruction, Probes *probes)
{
    const Addressing addressing = addressing_of(instruction);
    const unsigned sp = instruction->isa == ISA_A64 ? 31 : 13;
    Site *site = NULL;
    if (addressing.kind == ACCESS_FIXED)
        site = bounds->sites ? hmget(bounds->sites, instruction->address) : NULL;
    else if (addressing.kind == ADDS_INDEX || addressing.kind == ACCESS_INDEXED ||
             (addressing.kind == ACCESS_STEPPING && addressing.base != sp))
        site = site_starting_at(bounds, instruction, addressing);
    if (!site || site->misses > MOST_MISSES)
        return;
    if (addressing.kind == ADDS_INDEX || addressing.kind == ACCESS_INDEXED)
        probes_keep_registers(probes, addressing.base, addressing.index, site->operands);
    if (addressing.kind != ADDS_INDEX)
        probes_on_access_outside(probes, &site->window, on_access, site);
}
