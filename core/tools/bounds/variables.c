/*
 * Reads the fixed places of a function's locals from DWARF, and finds them through the open calls.
 */
#include "core/tools/bounds/variables.h"

#include "core/base/containers.h"
#include "core/explain/inspect/scope.h"
#include "core/machine/tool.h"
#include "core/program/symbols/module.h"
#include "core/program/unwind/tables.h"

#include <dwarf.h>
#include <string.h>

enum {
    DEEPEST_CALL = 32,
    DEEPEST_BLOCK = 32,
    LARGEST_SCALAR = 8,
};

typedef struct Local {
    const char *name;
    int64_t offset; /* from SP, or else from what SP was at the call */
    uint64_t size;
    bool is_from_sp, is_aggregate, is_in_scope;
} Local;

typedef struct LocalCollector {
    Module *module;
    Arch arch;
    GuestAddr pc; /* in the file */
    Dwarf_Op *frame_base;
    Local *locals;
} LocalCollector;

static Dwarf_Op *single_operation(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Op *operations;
    size_t count;
    return dwarf_getlocation(dwarf_attr(die, name, &attribute), &operations, &count) == 0 &&
                   count == 1
               ? operations
               : NULL;
}

/* Clang counts from SP or from the frame pointer, which the unwind tables relate to the call. */
static bool place_local(const LocalCollector *collector, const Dwarf_Op *location, Local *local)
{
    unsigned column = location->atom - DW_OP_breg0;
    local->offset = (int64_t)location->number;
    if (location->atom == DW_OP_fbreg && collector->frame_base) {
        if (collector->frame_base->atom == DW_OP_call_frame_cfa)
            return true;
        column = collector->frame_base->atom - DW_OP_reg0;
    }
    local->is_from_sp = column == sp_column(collector->arch);
    if (local->is_from_sp)
        return true;
    UnwindRow row;
    if (column >= sp_column(collector->arch) ||
        !unwind_row_at(module_unwind_tables(collector->module), collector->pc, &row) ||
        row.cfa.kind != RULE_IN_REGISTER || row.cfa.column != column)
        return false;
    local->offset -= row.cfa.offset;
    return true;
}

static void add_local(LocalCollector *collector, Dwarf_Die *die, bool is_in_scope)
{
    const Dwarf_Op *location = single_operation(die, DW_AT_location);
    Dwarf_Attribute attribute;
    Dwarf_Die type;
    Local local = {dwarf_formstring(dwarf_attr_integrate(die, DW_AT_name, &attribute)),
                   .is_in_scope = is_in_scope};
    if (!location || !local.name || !place_local(collector, location, &local) ||
        !die_reference(die, DW_AT_type, &type) || dwarf_peel_type(&type, &type) != 0 ||
        dwarf_aggregate_size(&type, &local.size) != 0)
        return;
    const int tag = dwarf_tag(&type);
    local.is_aggregate = tag == DW_TAG_array_type || tag == DW_TAG_structure_type ||
                         tag == DW_TAG_class_type || tag == DW_TAG_union_type;
    arrput(collector->locals, local);
}

static void add_block(LocalCollector *collector, Dwarf_Die *block, bool is_in_scope, unsigned depth)
{
    FOR_EACH_CHILD (child, block) {
        const int tag = dwarf_tag(&child);
        if (tag == DW_TAG_variable || tag == DW_TAG_formal_parameter)
            add_local(collector, &child, is_in_scope);
        else if ((tag == DW_TAG_lexical_block || tag == DW_TAG_inlined_subroutine) &&
                 depth < DEEPEST_BLOCK)
            add_block(collector, &child, is_in_scope && dwarf_haspc(&child, collector->pc) == 1,
                      depth + 1);
    }
}

/* GCC records its options. Clang does not, but describes calls only when it optimises. */
static bool is_optimised(Dwarf_Die *function, const char *producer)
{
    if (strncmp(producer, "GNU ", strlen("GNU ")) != 0)
        return dwarf_hasattr(function, DW_AT_call_all_calls) ||
               dwarf_hasattr(function, DW_AT_GNU_all_call_sites);
    bool optimises = !strstr(producer, " -g");
    for (const char *option = producer; (option = strstr(option + 1, " -O"));)
        optimises = option[strlen(" -O")] != '0';
    return optimises;
}

static CodePlace describe(Machine *machine, GuestAddr pc)
{
    CodePlace place = {.key = pc};
    GuestAddr bias;
    Module *module = symbols_module_at(machine->symbols, pc, &bias);
    SourceMap *sources = module ? module_sources(module) : NULL;
    Dwarf_Die scopes[DEEPEST_BLOCK];
    Dwarf_Die unit;
    Dwarf_Attribute attribute;
    if (!sources || !source_map_scopes(sources, pc - bias, scopes, COUNT_OF(scopes)) ||
        !dwarf_diecu(scopes, &unit, NULL, NULL))
        return place;
    const char *producer = dwarf_formstring(dwarf_attr(&unit, DW_AT_producer, &attribute));
    const int language = dwarf_srclang(&unit);
    if (!producer || language == DW_LANG_Rust || language == DW_LANG_Go ||
        language == DW_LANG_Mips_Assembler ||
        !(strstr(producer, "GNU C") || strstr(producer, "GNU GIMPLE") || strstr(producer, "clang")))
        return place;
    LocalCollector collector = {module, machine->target.arch, pc - bias,
                                single_operation(scopes, DW_AT_frame_base), NULL};
    add_block(&collector, scopes, true, 0);
    return (CodePlace){pc, true, is_optimised(scopes, producer), .locals = collector.locals};
}

CodePlace *variables_look_up_place(Variables *variables, GuestAddr pc)
{
    if (hmgeti(variables->places, pc) < 0) {
        const uintptr_t before = (uintptr_t)variables->places;
        CodePlace place = describe(variables->machine, pc);
        hmputs(variables->places, place);
        if ((uintptr_t)variables->places != before)
            memset(variables->recent, 0, sizeof variables->recent);
    }
    return *variables_recent_place(variables, pc) = hmgetp(variables->places, pc);
}

void variables_forget(Variables *variables, AddressRange range)
{
    variables->heap = (AddressRange){0};
    memset(variables->recent, 0, sizeof variables->recent);
    memset(variables->globals, 0, sizeof variables->globals);
    for (size_t i = hmlenu(variables->places); i-- > 0;) {
        const GuestAddr pc = variables->places[i].key;
        if (pc >= range.start && pc < range.end) {
            arrfree(variables->places[i].locals);
            (void)hmdel(variables->places, pc);
        }
    }
}

static Variable search_locals(const CodePlace *place, GuestAddr sp, GuestAddr call_sp,
                              GuestAddr address)
{
    Variable found = {0};
    bool is_in_scope = false;
    for (const Local *local = place->locals; local < place->locals + arrlenu(place->locals);
         local++) {
        const GuestAddr start = (local->is_from_sp ? sp : call_sp) + (GuestAddr)local->offset;
        if (address - start >= local->size)
            continue;
        is_in_scope |= local->is_in_scope;
        if (local->size > found.size)
            found = (Variable){local->name, start, local->size, true, local->is_aggregate};
    }
    return is_in_scope ? found : (Variable){.is_local = true};
}

static Variable local_at(CodePlace *place, GuestAddr sp, GuestAddr call_sp, GuestAddr address)
{
    if (place->latest.address != address || place->latest.sp != sp ||
        place->latest.call_sp != call_sp)
        place->latest = (typeof(place->latest)){address, sp, call_sp,
                                                search_locals(place, sp, call_sp, address)};
    return place->latest.found;
}

static Variable find_local(Variables *variables, const StackPosition *from, GuestAddr address)
{
    GuestAddr sp = from->sp;
    GuestAddr pc = from->pc;
    OpenCall call;
    for (size_t i = 0; i < DEEPEST_CALL && stack_open_call(from->stack, from->sp, i, &call); i++) {
        if (address < call.sp)
            return local_at(variables_place(variables, pc), sp, call.sp, address);
        sp = call.sp;
        pc = call.return_address - 2;
    }
    return (Variable){.is_local = true};
}

static Variable find_global(Variables *variables, GuestAddr address)
{
    Machine *machine = variables->machine;
    Symbol symbol;
    const Region *region = mem_region_at(machine->memory, address);
    if (region && region->kind == REGION_HEAP)
        variables->heap = (AddressRange){region->start, region->end};
    if (!region || region->kind == REGION_HEAP || !symbols_at(machine->symbols, address, &symbol) ||
        symbol.is_function || address - symbol.address >= symbol.size)
        return (Variable){0};
    return (Variable){symbol.name, symbol.address, symbol.size, false,
                      symbol.size > LARGEST_SCALAR};
}

Variable variables_find(Variables *variables, const StackPosition *from, GuestAddr address)
{
    if (address >= from->sp && address < stack_spec(from->stack)->top)
        return find_local(variables, from, address);
    if (address >= variables->heap.start && address < variables->heap.end)
        return (Variable){0};
    const size_t slot = (address ^ address >> 6) % COUNT_OF(variables->globals);
    if (variables->globals[slot].address != address) {
        variables->globals[slot].address = address;
        variables->globals[slot].variable = find_global(variables, address);
    }
    return variables->globals[slot].variable;
}

/* A bare-metal program fills .data and .bss itself, each in one sweep, before it calls main. */
static bool may_be_filling_sections(Machine *machine)
{
    const GuestThread *thread = machine_current_thread(machine);
    Symbol main_function;
    if (machine->target.platform->has_dynamic_loader || thread->id != 1 ||
        !symbols_find(machine->symbols, "main", &main_function))
        return false;
    CallChain chain = machine_call_chain(machine, thread);
    /* main may have left by a tail call, so the depth counts too. */
    const size_t start_up_calls = 4;
    bool is_filling = chain.count <= start_up_calls;
    for (size_t i = 0; i < chain.count; i++)
        is_filling &= chain.frames[i].pc - main_function.address >= main_function.size;
    free(chain.frames);
    return is_filling;
}

/* A dynamic loader clears .bss from its start to its end, or to the end of its first page. */
static bool clears_section(const GElf_Shdr *section, GuestAddr start, GuestAddr end)
{
    return section->sh_type == SHT_NOBITS && start == section->sh_addr &&
           (end % GUEST_PAGE_SIZE == 0 || end - start >= section->sh_size);
}

bool variable_stands_alone(const Variables *variables, const Variable *variable, GuestAddr end)
{
    static const char *const ordinary[] = {".data", ".bss", ".rodata", ".data.rel.ro"};
    GuestAddr bias;
    Module *module = symbols_module_at(variables->machine->symbols, variable->start, &bias);
    if (variable->is_local || !module)
        return variable->is_local;
    if (may_be_filling_sections(variables->machine))
        return false;
    for (size_t i = 0; i < COUNT_OF(ordinary); i++) {
        for (Elf_Scn *section = NULL; (section = elf_nextscn(module_elf(module), section));) {
            GElf_Shdr header;
            if (gelf_getshdr(section, &header) &&
                variable->start - bias - header.sh_addr < header.sh_size &&
                strcmp(elf_section_name(module_elf(module), &header), ordinary[i]) == 0)
                return !clears_section(&header, variable->start - bias, end - bias);
        }
    }
    return false;
}
