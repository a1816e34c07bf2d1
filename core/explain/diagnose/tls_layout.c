/* Compares a thread's block with the program's. Only evidence of a fault counts, never its lack. */
#include "core/explain/diagnose/thread_locals.h"

#include "core/base/containers.h"
#include "core/explain/diagnose/diagnose.h"
#include "core/program/symbols/demangle.h"
#include "core/program/symbols/dwarf_entries.h"
#include "core/program/symbols/module.h"

#include <dwarf.h>
#include <inttypes.h>
#include <string.h>

enum {
    DEEPEST_ENTRY = 100
}; /* in debug information, which may be circular */

/* Of the initial values, this much from the first that is not zero is compared. */
enum {
    SAMPLE_SIZE = 256,
    LONGEST_SEARCH = 1 << 20,
    LARGEST_SHIFT = 4096
};

typedef struct Inspection {
    Machine *machine;
    GuestAddr program;
    TlsLayout layout;
    GuestAddr pointer, block; /* the thread pointer, and where code will look for variables */
    int64_t shift;            /* from `block` to where the initial values really are */
    uint64_t sample_offset;
    uint64_t misalignment, shortfall;
    bool ends_in_padding; /* the bytes that it lacks belong to nothing else */
    GuestAddr block_end;  /* of the heap block that it lies in, or 0 */
} Inspection;

static bool find_program_layout(Machine *machine, GuestAddr *program, TlsLayout *layout)
{
    return symbols_module_address(machine->symbols, 0, program) &&
           symbols_tls_sections(machine->symbols, *program, layout);
}

bool tls_layout_is_at_risk(Machine *machine)
{
    GuestAddr program = 0;
    TlsLayout layout;
    return find_program_layout(machine, &program, &layout) &&
           (layout.alignment > 2 * (uint64_t)arch_word_size(machine->target.arch) ||
            (layout.image_size < layout.zeroed_offset && layout.zeroed_offset < layout.size));
}

static bool holds(GuestMemory *memory, GuestAddr address, const uint8_t *sample, size_t size)
{
    uint8_t found[SAMPLE_SIZE];
    return mem_peek(memory, address, found, size) && memcmp(found, sample, size) == 0;
}

static void find_shift(Inspection *inspection)
{
    GuestMemory *memory = inspection->machine->memory;
    const TlsLayout *layout = &inspection->layout;
    uint8_t sample[SAMPLE_SIZE] = {0};
    uint64_t offset = 0;
    uint64_t end = min_u64(layout->image_size, LONGEST_SEARCH);
    while (offset < end && mem_peek(memory, layout->image + offset, sample, 1) && !sample[0])
        offset++;
    size_t size = min_u64(layout->image_size - offset, SAMPLE_SIZE);
    if (!sample[0] || !mem_peek(memory, layout->image + offset, sample, size) ||
        holds(memory, inspection->block + offset, sample, size))
        return;
    inspection->sample_offset = offset;
    int64_t reach = (int64_t)min_u64(inspection->block - inspection->pointer, LARGEST_SHIFT);
    for (int64_t shift = -reach; shift <= reach && !inspection->shift; shift += 4) {
        /* The image itself may lie close by, in a program that keeps its block in .bss. */
        if (inspection->block + shift != layout->image &&
            holds(memory, inspection->block + shift + offset, sample, size))
            inspection->shift = shift;
    }
}

/* The size of a block is known where it is on the heap or part of the program. */
static void find_shortfall(Inspection *inspection)
{
    Machine *machine = inspection->machine;
    const Region *region = mem_region_at(machine->memory, inspection->block);
    const GuestAddr needed = inspection->block + inspection->layout.size;
    if (inspection->block_end)
        inspection->shortfall = needed - min_u64(needed, inspection->block_end);
    if (!region || region->kind != REGION_IMAGE)
        return;
    /* A wide alignment can put the whole block beyond the room that was meant for it. */
    GuestAddr meant = inspection->pointer + 2 * (uint64_t)arch_word_size(machine->target.arch);
    Symbol capacity;
    GuestAddr end;
    Symbol start;
    if (symbols_find(machine->symbols, "__tls_start", &start) &&
        symbols_find(machine->symbols, "__tls_end", &capacity) &&
        (meant == start.address ||
         (inspection->block >= start.address && inspection->block <= capacity.address)))
        end = capacity.address;
    else if (symbols_at(machine->symbols, inspection->block, &capacity) && capacity.size)
        end = capacity.address + capacity.size;
    else
        return;
    inspection->shortfall = needed - min_u64(needed, end);
    inspection->ends_in_padding = needed <= region->end;
    for (GuestAddr at = end; at < needed && inspection->ends_in_padding; at++)
        inspection->ends_in_padding = at - end < GUEST_PAGE_SIZE &&
                                      symbols_content_at(machine->symbols, at) == CONTENT_UNKNOWN;
}

// NOLINTBEGIN(misc-no-recursion): DEEPEST_ENTRY bounds it

static uint64_t declared_alignment(Dwarf_Die die)
{
    uint64_t alignment = 0;
    for (unsigned depth = 0; depth < DEEPEST_ENTRY; depth++) {
        alignment = max_u64(alignment, die_number(&die, DW_AT_alignment, 0));
        if (dwarf_tag(&die) == DW_TAG_pointer_type || !die_reference(&die, DW_AT_type, &die))
            break;
    }
    return alignment;
}

static bool has_name_of_die(const Symbol *variable, Dwarf_Die *die)
{
    Dwarf_Attribute attribute;
    const char *name = dwarf_formstring(dwarf_attr_integrate(die, DW_AT_linkage_name, &attribute));
    name = name ? name : dwarf_diename(die);
    char *shown = demangle(name ? name : "");
    const bool has_name = strstr(variable->name, shown);
    free(shown);
    return has_name;
}

/* GCC gives a thread-local variable no location on AArch64, so its name must do there. */
static const Symbol *variable_of_die(const TlsLayout *layout, Dwarf_Die *die)
{
    Dwarf_Attribute attribute;
    Dwarf_Op *ops;
    size_t count = 0;
    const bool has_location =
        dwarf_getlocation(dwarf_attr(die, DW_AT_location, &attribute), &ops, &count) == 0;
    const bool has_offset =
        has_location && count == 2 &&
        (ops[1].atom == DW_OP_GNU_push_tls_address || ops[1].atom == DW_OP_form_tls_address);
    const char *name = has_location ? NULL : dwarf_diename(die);
    for (size_t i = 0; i < arrlenu(layout->variables); i++) {
        const Symbol *variable = &layout->variables[i];
        /* A variable that the linker has discarded is left with offset 0. */
        if (has_offset ? variable->address == ops[0].number &&
                             (variable->address != 0 || has_name_of_die(variable, die))
                       : name && name_is_function(variable->name, name))
            return variable;
    }
    return NULL;
}

static const Symbol *declared_most_aligned(const TlsLayout *layout, Dwarf_Die *parent,
                                           unsigned depth)
{
    const Symbol *found = NULL;
    FOR_EACH_CHILD (die, parent) {
        const int tag = dwarf_tag(&die);
        if (tag == DW_TAG_variable && declared_alignment(die) == layout->alignment)
            found = variable_of_die(layout, &die);
        else if ((tag == DW_TAG_namespace || tag == DW_TAG_subprogram) && depth < DEEPEST_ENTRY)
            found = declared_most_aligned(layout, &die, depth + 1);
        if (found)
            break;
    }
    return found;
}

// NOLINTEND(misc-no-recursion)

/* Symbols record no alignment, so without debug info it is read from a variable's place. */
static const Symbol *likely_most_aligned(const TlsLayout *layout)
{
    const Symbol *found = NULL;
    unsigned best = 0;
    uint64_t previous_end = 0;
    for (size_t i = 0; i < arrlenu(layout->variables); i++) {
        const Symbol *variable = &layout->variables[i];
        bool padded = variable->address > previous_end;
        previous_end = variable->address + variable->size;
        if (variable->address % layout->alignment)
            continue;
        /* A type's size is a multiple of its alignment. Padding before .tbss proves little. */
        const unsigned evidence = 1 + 4 * (padded && variable->address != layout->zeroed_offset) +
                                  2 * (variable->size && variable->size % layout->alignment == 0) +
                                  padded;
        if (evidence > best || (evidence == best && variable->size > found->size)) {
            found = variable;
            best = evidence;
        }
    }
    return found;
}

/* The variable that asks for the block's alignment, or NULL. */
static const Symbol *most_aligned(const Inspection *inspection, bool *is_certain)
{
    GuestAddr bias;
    Module *module = symbols_module_at(inspection->machine->symbols, inspection->program, &bias);
    const Symbol *found = NULL;
    Dwarf_Die unit;
    for (Dwarf_CU *cu = NULL; module && !found && next_unit(module_dwarf(module), &cu, &unit);)
        found = declared_most_aligned(&inspection->layout, &unit, 0);
    *is_certain = found != NULL;
    return found ? found : likely_most_aligned(&inspection->layout);
}

static Phrase phrase_variable(const Symbol *variable)
{
    return variable ? phrase("thread-local `%s`", variable->name)
                    : phrase("a thread-local variable");
}

static void explain_shift(const Inspection *inspection, Finding *finding)
{
    Machine *machine = inspection->machine;
    Symbol variable = {.address = inspection->sample_offset, .size = 1};
    bool named = symbols_tls_at(machine->symbols, inspection->program, variable.address, &variable);
    uint64_t offset = inspection->block - inspection->pointer;
    finding_message(finding, "%s is read %s %s its initial value",
                    phrase_variable(named ? &variable : NULL).text,
                    phrase_bytes((uint64_t)llabs(inspection->shift)).text,
                    inspection->shift < 0 ? "past" : "short of");
    uint64_t initial = 0;
    uint64_t seen = 0;
    if (named && variable.size <= sizeof seen &&
        mem_peek(machine->memory, inspection->layout.image + variable.address, &initial,
                 variable.size) &&
        mem_peek(machine->memory, inspection->block + variable.address, &seen, variable.size))
        finding_note(finding, "it should start as %" PRIu64 ", and reads as %" PRIu64, initial,
                     seen);
    finding_note(finding,
                 "the linker expects the block at thread pointer + %" PRIu64
                 ", but the runtime copied it to thread pointer + %" PRId64,
                 offset, (int64_t)offset + inspection->shift);
    finding->address = inspection->block + variable.address;
    finding_help(finding,
                 "the runtime must put the block at thread pointer + max(%u, alignment); "
                 "update it, or lower the alignment",
                 2 * arch_word_size(machine->target.arch));
}

static void note_alignment(Finding *finding, const TlsLayout *layout, const Symbol *aligned,
                           bool is_certain)
{
    const Phrase owner =
        !aligned ? (Phrase){""}
        : is_certain
            ? phrase(", for %s", phrase_variable(aligned).text)
            : phrase("; no debug info says for which variable, but %s lies on such a boundary",
                     phrase_variable(aligned).text);
    finding_note(finding, "the block needs an alignment of %" PRIu64 "%s", layout->alignment,
                 owner.text);
}

static void explain(const Inspection *inspection, Finding *finding)
{
    const TlsLayout *layout = &inspection->layout;
    bool is_certain;
    const Symbol *aligned = most_aligned(inspection, &is_certain);
    const Symbol *last = layout->variables ? &arrlast(layout->variables) : NULL;
    Phrase too_short = phrase("the block is %s too short for %s",
                              phrase_bytes(inspection->shortfall).text, phrase_variable(last).text);
    finding->has_address = true;
    finding->address = inspection->block + (aligned ? aligned->address : 0);
    if (inspection->shift) {
        explain_shift(inspection, finding);
    } else if (inspection->misalignment) {
        finding_message(finding, "%s is misaligned by %s%s%s", phrase_variable(aligned).text,
                        phrase_bytes(inspection->misalignment).text,
                        inspection->shortfall ? ", and " : "",
                        inspection->shortfall ? too_short.text : "");
    } else {
        finding_message(finding, "%s", too_short.text);
    }
    note_alignment(finding, layout, aligned, is_certain);
    if (inspection->shift && inspection->shortfall)
        finding_note(finding, "%s", too_short.text);
    if (inspection->shortfall && layout->image_size < layout->zeroed_offset)
        finding_note(finding, "its %s include %s of padding between .tdata and .tbss",
                     phrase_bytes(layout->size).text,
                     phrase_bytes(layout->zeroed_offset - layout->image_size).text);
    if (!finding->help)
        finding_help(finding, "the runtime and its linker script must give each block the size and "
                              "alignment of the whole TLS segment, padding included");
}

/* The finding belongs to the code that asked for the thread pointer. */
static void leave_out_helper(Machine *machine, Finding *finding)
{
    Backtrace *backtrace = &finding->backtrace;
    if (arrlenu(backtrace->frames) > 1 && is_tls_helper(machine, finding->pc)) {
        backtrace_remove(backtrace, 0);
        finding->pc = backtrace->frames->pc;
    }
}

/* musl's dynamic loader starts on a makeshift block in its own data. */
static bool belongs_to_loader(const Inspection *inspection)
{
    const GuestMemory *memory = inspection->machine->memory;
    const Region *holder = mem_region_at(memory, inspection->pointer);
    const Region *program = mem_region_at(memory, inspection->program);
    return inspection->machine->target.platform->has_dynamic_loader && holder && program &&
           holder->kind == REGION_IMAGE && strcmp(holder->name, program->name) != 0;
}

/* True if it finds a fault. */
static bool inspect(Inspection *inspection)
{
    Machine *machine = inspection->machine;
    TlsLayout *layout = &inspection->layout;
    if (!inspection->pointer || !find_program_layout(machine, &inspection->program, layout) ||
        belongs_to_loader(inspection))
        return false;
    inspection->block = inspection->pointer + tls_block_offset(machine->target.arch, layout);
    inspection->misalignment = inspection->block % layout->alignment;
    find_shift(inspection);
    find_shortfall(inspection);
    return inspection->shift || inspection->misalignment || inspection->shortfall;
}

bool tls_layout_is_sound(Machine *machine, const GuestThread *thread)
{
    Inspection inspection = {.machine = machine, .pointer = thread_pointer(machine, thread)};
    return !machine->target.platform->thread_pointer_offset && inspection.pointer &&
           !inspect(&inspection);
}

void tls_layout_check(Machine *machine, const GuestThread *thread, bool read, GuestAddr block_end)
{
    Inspection inspection = {
        .machine = machine, .pointer = thread_pointer(machine, thread), .block_end = block_end};
    TlsLayout *layout = &inspection.layout;
    if (!inspect(&inspection))
        return;

    (void)symbols_tls_layout(machine->symbols, inspection.program, layout);
    Finding *finding = diagnose_here(machine, thread, FINDING_TLS_LAYOUT, "%s", "");
    leave_out_helper(machine, finding);
    explain(&inspection, finding);
    arrfree(layout->variables);
    if (!read) {
        finding->severity = SEVERITY_WARNING;
        finding_note(finding, "thread %" PRIu32 " never used its variables", thread->id);
    } else if (inspection.ends_in_padding && !inspection.shift && !inspection.misalignment) {
        finding->severity = SEVERITY_WARNING;
        finding_note(finding, "it runs into padding at the end of the program, which does no harm");
    }
    findings_add(machine, finding);
}

void tls_layout_report_overrun(Machine *machine, const GuestThread *creator, AddressRange block,
                               GuestAddr last_changed)
{
    Inspection inspection = {.machine = machine};
    TlsLayout *layout = &inspection.layout;
    if (!find_program_layout(machine, &inspection.program, layout))
        return;
    (void)symbols_tls_layout(machine->symbols, inspection.program, layout);
    bool is_certain;
    const Symbol *aligned = most_aligned(&inspection, &is_certain);
    Finding *finding = diagnose_here(machine, creator, FINDING_TLS_LAYOUT,
                                     "a new thread's block was overrun as its thread-local "
                                     "variables were set up, with %s aligned to %" PRIu64,
                                     phrase_variable(aligned).text, layout->alignment);
    finding->has_address = true;
    finding->address = last_changed;
    for (size_t i = 0; i + 1 < arrlenu(finding->backtrace.frames); i++) {
        if (frame_is_in_function(&finding->backtrace.frames[i], "threadCreate"))
            finding->blamed_frame = i + 1;
    }
    finding_note(finding,
                 "the heap block has %s, and memory up to %s past its end has changed since it was "
                 "allocated",
                 phrase_bytes(block.end - block.start).text,
                 phrase_bytes(last_changed + 1 - block.end).text);
    note_alignment(finding, layout, aligned, is_certain);
    finding_help(finding, "libctru's `threadCreate` leaves no room for an alignment above 8; lower "
                          "it, or put the value on the heap");
    arrfree(layout->variables);
    findings_add(machine, finding);
}
