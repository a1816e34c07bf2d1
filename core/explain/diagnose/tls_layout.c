/* Compares a thread's block with the program's. Only evidence of a fault counts, never its lack. */
#include "core/explain/diagnose/thread_locals.h"

#include "core/base/containers.h"
#include "core/explain/diagnose/diagnose.h"

#include <inttypes.h>
#include <string.h>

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

/* The size of a block is known where it is part of the program: libctru's, or a plain array. */
static void find_shortfall(Inspection *inspection)
{
    Machine *machine = inspection->machine;
    const Region *region = mem_region_at(machine->memory, inspection->block);
    if (!region || region->kind != REGION_IMAGE)
        return;
    /* A wide alignment can put the whole block beyond the room that was meant for it. */
    GuestAddr meant = inspection->pointer + 2 * (uint64_t)arch_word_size(machine->target.arch);
    Symbol room;
    GuestAddr end;
    Symbol start;
    if (symbols_find(machine->symbols, "__tls_start", &start) &&
        symbols_find(machine->symbols, "__tls_end", &room) &&
        (meant == start.address ||
         (inspection->block >= start.address && inspection->block <= room.address)))
        end = room.address;
    else if (symbols_at(machine->symbols, inspection->block, &room) && room.size)
        end = room.address + room.size;
    else
        return;
    GuestAddr needed = inspection->block + inspection->layout.size;
    inspection->shortfall = needed - min_u64(needed, end);
}

/* Symbols record no alignment, so it is read from the padding before a variable and its offset. */
static const Symbol *most_aligned(const TlsLayout *layout)
{
    const Symbol *found = NULL;
    uint64_t previous_end = 0;
    for (size_t i = 0; i < arrlenu(layout->variables); i++) {
        const Symbol *variable = &layout->variables[i];
        bool padded = variable->address > previous_end;
        previous_end = variable->address + variable->size;
        if (variable->address % layout->alignment)
            continue;
        if (padded && (!found || variable->address != layout->zeroed_offset))
            return variable;
        if (!found || variable->size > found->size)
            found = variable;
    }
    return found;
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

static void explain(const Inspection *inspection, Finding *finding)
{
    const TlsLayout *layout = &inspection->layout;
    const Symbol *aligned = most_aligned(layout);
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
    finding_note(finding, "the block needs an alignment of %" PRIu64 "%s%s", layout->alignment,
                 aligned ? ", most likely for " : "", aligned ? phrase_variable(aligned).text : "");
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

void tls_layout_check(Machine *machine, const GuestThread *thread, bool read)
{
    Inspection inspection = {.machine = machine, .pointer = thread_pointer(machine, thread)};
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
    }
    findings_add(machine, finding);
}
