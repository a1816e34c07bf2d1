/*
 * Finds the instructions of a file that has no mapping symbols, by following its branches from
 * the places known to be code. Reading data as code would raise false alarms, so what cannot be
 * reached is left out.
 */
#include "core/program/code/listing.h"

#include "core/arch/features.h"
#include "core/base/containers.h"
#include "core/base/reader.h"
#include "core/program/code/effect.h"
#include "core/program/unwind/tables.h"

typedef struct Explorer {
    Listing *listing;
    Span **starts;
    uint8_t **maps; /* for each section, a Content for each halfword */
    /* Addresses have the Thumb bit. What follows a call waits, as it may turn out to be a pool. */
    GuestAddr *certain, *after_calls;
} Explorer;

/* The rest of a section, from some address. */
typedef struct Place {
    uint8_t *map;
    Bytes bytes;
} Place;

static Place place_of(const Explorer *explorer, GuestAddr address)
{
    const Listing *listing = explorer->listing;
    const Span *section = spans_find(listing->sections, address);
    if (!section)
        return (Place){0};
    Bytes bytes = symbol_table_bytes(listing->symbols, address);
    bytes.size = min_u64(bytes.size, section->end - address);
    return (Place){explorer->maps[section - listing->sections] + (address - section->start) / 2,
                   bytes};
}

static uint64_t number_at(Bytes bytes, size_t offset, unsigned size)
{
    Reader reader = reader_of(bytes.data, bytes.size);
    read_part(&reader, offset);
    return read_unsigned(&reader, size);
}

static void mark_data(const Explorer *explorer, GuestAddr address, size_t size)
{
    Place place = place_of(explorer, address);
    if (place.map)
        memset(place.map, CONTENT_DATA, (min_u64(size, place.bytes.size) + 1) / 2);
}

static void add_function(Explorer *explorer, GuestAddr address)
{
    Place place = place_of(explorer, address & ~(GuestAddr)1);
    /* No ARM function starts with a condition, so such a call was itself no instruction. */
    bool is_arm = explorer->listing->arch == ARCH_ARM && !(address & 1);
    if (!place.map || (is_arm && number_at(place.bytes, 0, 4) >> 28 < 14))
        return;
    arrput(*explorer->starts, ((Span){.start = address & ~(GuestAddr)1}));
    if (!*place.map)
        arrput(explorer->certain, address);
}

/* The table of a tbb or tbh ends where the first of its cases begins. */
static void follow_thumb_table(Explorer *explorer, GuestAddr table, unsigned entry_size)
{
    Bytes bytes = place_of(explorer, table).bytes;
    size_t end = bytes.size;
    size_t offset = 0;
    for (; offset < end; offset += entry_size) {
        uint64_t target = 2 * number_at(bytes, offset, entry_size);
        if (target <= offset)
            break;
        end = min_u64(end, target);
        arrput(explorer->certain, (table + target) | 1);
    }
    mark_data(explorer, table, offset);
}

/* GCC's `add rN, rM; bx rN` is followed by the cases' offsets, as words with the Thumb bit. */
static void follow_offset_table(Explorer *explorer, GuestAddr jump)
{
    const int64_t farthest_case = 1 << 17;
    if (number_at(place_of(explorer, jump - 2).bytes, 0, 2) >> 8 != 0x44)
        return;
    GuestAddr table = align_up(jump + 2, 4);
    Bytes bytes = place_of(explorer, table).bytes;
    int64_t end = farthest_case;
    for (int64_t at = 0; at + 4 <= end; at += 4) {
        int64_t offset = (int32_t)number_at(bytes, (size_t)at, 4);
        if (offset % 2 == 0 || offset > farthest_case || offset < -farthest_case)
            return;
        if (offset > 0 && offset < end)
            end = offset;
        arrput(explorer->certain, table + (uint64_t)offset);
        mark_data(explorer, table + (uint64_t)at, 4);
    }
}

/* After `addls pc, pc, rN, lsl #2` come branches; after `ldrls pc, [pc, ...]`, addresses. */
static void follow_arm_table(Explorer *explorer, GuestAddr table, bool holds_addresses)
{
    const uint64_t farthest_case = 1 << 16;
    Bytes bytes = place_of(explorer, table).bytes;
    for (size_t offset = 0;; offset += 4) {
        uint64_t word = number_at(bytes, offset, 4);
        if (holds_addresses ? word % 4 || word + farthest_case - table > 2 * farthest_case
                            : word >> 24 != 0xea)
            return;
        arrput(explorer->certain, holds_addresses ? word : table + offset);
        if (holds_addresses)
            mark_data(explorer, table + offset, 4);
    }
}

static bool is_switch_helper(const Explorer *explorer, GuestAddr target)
{
    return target & 1 &&
           starts_switch_helper(number_at(place_of(explorer, target - 1).bytes, 0, 4));
}

static bool never_returns(const Explorer *explorer, GuestAddr target)
{
    static const char *const names[] = {
        "__stack_chk_fail", "abort",          "__assert_fail",     "exit",      "_exit",
        "__cxa_throw",      "_Unwind_Resume", "__cxa_end_cleanup", "__chk_fail"};
    const char *name = symbol_table_linker_name(explorer->listing->symbols, target);
    size_t length = name ? strcspn(name, "@") : 0;
    for (size_t i = 0; name && i < COUNT_OF(names); i++) {
        if (strlen(names[i]) == length && memcmp(name, names[i], length) == 0)
            return true;
    }
    return false;
}

static void note_successors(Explorer *explorer, const Instruction *instruction,
                            const Effect *effect)
{
    uint32_t encoding = instruction->encoding;
    if (effect_loads_literal(effect))
        mark_data(explorer, (GuestAddr)effect->immediate, effect->size);
    if (effect->control == CONTROL_CALL && effect->target)
        add_function(explorer, effect->target);
    else if (effect->target)
        arrput(explorer->certain, effect->target);
    else if (instruction->isa == ISA_THUMB && (encoding & 0xffffffe0) == 0xe8dff000)
        follow_thumb_table(explorer, instruction->address + 4, encoding & 0x10 ? 2 : 1);
    else if (instruction->isa == ISA_THUMB && (encoding & 0xffffff87) == 0x4700)
        follow_offset_table(explorer, instruction->address);
    else if (instruction->isa == ISA_ARM &&
             ((encoding & 0x0ffffff0) == 0x008ff100 || (encoding & 0x0ffffff0) == 0x079ff100))
        follow_arm_table(explorer, instruction->address + 8, encoding >> 26 & 1);
}

static void follow(Explorer *explorer, GuestAddr start)
{
    InstructionSet isa = explorer->listing->arch == ARCH_AARCH64 ? ISA_A64
                         : start & 1                             ? ISA_THUMB
                                                                 : ISA_ARM;
    GuestAddr address = start & ~(GuestAddr)1;
    Place place = place_of(explorer, address);
    if (!place.map || (isa != ISA_THUMB && start % 4))
        return;
    unsigned conditional_left = 0;
    Instruction instruction;
    for (size_t offset = 0; instruction_from_bytes(isa, address + offset, place.bytes.data + offset,
                                                   place.bytes.size - offset, &instruction) &&
                            !place.map[offset / 2];
         offset += instruction.size) {
        InstructionKind kind = instruction_kind(isa, instruction.encoding);
        if (kind == INSTRUCTION_INVALID)
            return;
        memset(place.map + offset / 2, (int)(CONTENT_ARM + isa), instruction.size / 2);
        Effect effect = instruction_effect(&instruction);
        effect.conditional |= conditional_left > 0;
        conditional_left = conditional_left ? conditional_left - 1 : effect.it_length;
        /* `mov lr, pc` makes the next jump a call, so that execution goes on after it. */
        if (isa == ISA_ARM && instruction.encoding == 0xe1a0e00f)
            conditional_left = 1;
        note_successors(explorer, &instruction, &effect);
        if (effect.control == CONTROL_CALL && !effect.conditional) {
            if (!is_switch_helper(explorer, effect.target) &&
                !never_returns(explorer, effect.target))
                arrput(explorer->after_calls, start + offset + instruction.size);
            return;
        }
        if (effect_ends_block(&effect) || (kind == INSTRUCTION_TRAP && !effect.conditional))
            return;
    }
}

static void follow_all(Explorer *explorer)
{
    for (;;) {
        if (arrlenu(explorer->certain))
            follow(explorer, arrpop(explorer->certain));
        else if (arrlenu(explorer->after_calls))
            follow(explorer, arrpop(explorer->after_calls));
        else
            return;
    }
}

/* AArch64 functions hold no tables, so all of one whose extent is known is code or literals. */
static void add_extent(Explorer *explorer, GuestAddr start, GuestAddr end)
{
    add_function(explorer, start);
    follow_all(explorer);
    if (explorer->listing->arch == ARCH_ARM)
        return;
    Place place = place_of(explorer, start);
    for (size_t offset = 0; offset < min_u64(end - start, place.bytes.size); offset += 4) {
        if (!place.map[offset / 2]) {
            follow(explorer, start + offset);
            follow_all(explorer);
        }
    }
}

/* In position-independent code, relocations show the functions that tables of pointers lead to. */
static void add_relocated_pointers(Explorer *explorer, Elf *elf)
{
    GElf_Shdr target;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        Elf_Data *data =
            elf_relocation_target(elf, section, &target) ? elf_getdata(section, NULL) : NULL;
        GElf_Rela entry;
        for (size_t i = 0; elf_relocation_get(data, i, &entry); i++) {
            if (GELF_R_TYPE(entry.r_info) == R_ARM_RELATIVE &&
                !place_of(explorer, entry.r_offset).map)
                add_function(explorer, number_at(symbol_table_bytes(explorer->listing->symbols,
                                                                    entry.r_offset),
                                                 0, 4));
        }
    }
}

/* An unwind entry starts a function, but does not say in which instruction set. */
static void add_unwound_function(Explorer *explorer, GuestAddr start)
{
    const Place place = place_of(explorer, start);
    const uint64_t word = number_at(place.bytes, 0, 4);
    const bool may_be_arm = start % 4 == 0 && word >> 28 == 14;
    const bool saves_link = (word & 0xff00) == 0xb500 || (word & 0xe000ffff) == 0x4000e92d;
    if (place.map && !*place.map && saves_link && !may_be_arm)
        add_function(explorer, start | 1);
    else
        arrput(*explorer->starts, ((Span){.start = start}));
}

static void add_known_functions(Explorer *explorer)
{
    const Listing *listing = explorer->listing;
    Elf *elf = module_elf(listing->module);
    GElf_Ehdr header;
    if (gelf_getehdr(elf, &header) && header.e_entry)
        add_function(explorer, header.e_entry);
    Bytes constructors = elf_section_bytes(elf_section_of_type(elf, SHT_INIT_ARRAY));
    unsigned word_size = arch_word_size(listing->arch);
    for (size_t offset = 0; offset < constructors.size; offset += word_size)
        add_function(explorer, number_at(constructors, offset, word_size));

    Symbol symbol;
    for (GuestAddr at = 0; symbol_table_next_function(listing->symbols, at, &symbol);
         at = symbol.address + max_u64(symbol.size, 1)) {
        /* A stub's name does not tell its instruction set, and its callers lead there anyway. */
        if (!strchr(symbol.name, '@'))
            add_extent(explorer, symbol.address | symbol.is_thumb, symbol.address + symbol.size);
        if (symbol.address + symbol.size < symbol.address)
            break;
    }
    if (listing->arch == ARCH_ARM)
        add_relocated_pointers(explorer, elf);
    UnwindTables *tables = module_unwind_tables(listing->module);
    for (TableKind kind = 0; kind < TABLE_KIND_COUNT; kind++) {
        const Span *entries = unwind_entries(tables, kind);
        for (size_t i = 0; i < arrlenu(entries); i++) {
            if (listing->arch == ARCH_AARCH64)
                add_extent(explorer, entries[i].start, entries[i].end);
            else
                add_unwound_function(explorer, entries[i].start);
        }
    }
    follow_all(explorer);
}

/* Thumb's wide push, two bytes on, reads as ARM's; but what follows is no plain ARM. */
static bool is_arm_push(Place place, size_t offset)
{
    uint64_t word = number_at(place.bytes, offset, 4);
    if ((word & 0xffffe000) != 0xe92d4000 && word != 0xe52de004)
        return false;
    unsigned unconditional = 0;
    for (size_t i = 1; i <= 4; i++)
        unconditional += number_at(place.bytes, offset + 4 * i, 4) >> 27 == 0x1c;
    return unconditional >= 2;
}

/* Compilers put loads from the pool, and room for arguments, ahead of the push. */
static size_t prologue_start(Place place, size_t offset, bool is_thumb)
{
    for (unsigned size = is_thumb ? 2 : 4; offset >= size && !place.map[(offset - size) / 2];
         offset -= size) {
        uint64_t code = number_at(place.bytes, offset - size, size);
        if (is_thumb ? code >> 11 != 0x09 && code >> 3 != 0xb080 >> 3
                     : code >> 16 != 0xe59f && code >> 8 != 0xe24dd0)
            break;
    }
    return offset;
}

/* Functions that only pointers lead to are recognised by the instruction that saves LR. */
static void add_prologues(Explorer *explorer, const Span *section)
{
    const size_t thumb_reach = 16; /* Thumb's push is too short to trust far from known code */
    Place place = place_of(explorer, section->start);
    Content last_code = CONTENT_UNKNOWN;
    size_t gap_start = 0;
    for (size_t offset = 0; offset + 4 <= place.bytes.size; offset += 2) {
        Content content = place.map[offset / 2];
        if (content) {
            last_code = content == CONTENT_DATA ? last_code : content;
            gap_start = offset + 2;
            continue;
        }
        uint64_t word = number_at(place.bytes, offset, 4);
        GuestAddr address = section->start + offset;
        if (explorer->listing->arch == ARCH_AARCH64) {
            if (address % 4 == 0 && (word & 0xffe07fff) == 0xa9a07bfd)
                add_function(explorer, address);
        } else if (address % 4 == 0 && is_arm_push(place, offset)) {
            add_function(explorer, section->start + prologue_start(place, offset, false));
        } else if (last_code == CONTENT_THUMB &&
                   ((word & 0xe010ffff) == 0x4010e92d ||
                    ((word & 0xff00) == 0xb500 && offset - gap_start < thumb_reach))) {
            add_function(explorer, (section->start + prologue_start(place, offset, true)) | 1);
        }
        follow_all(explorer);
    }
}

static void collect_runs(Listing *listing, const Span *section, const uint8_t *map)
{
    for (GuestAddr at = section->start; at + 2 <= section->end; at += 2, map++) {
        uint64_t isa = (uint64_t)*map - CONTENT_ARM;
        if (*map == CONTENT_UNKNOWN)
            listing->unexplored += 2;
        else if (*map == CONTENT_DATA)
            continue;
        else if (at > section->start && map[-1] == *map)
            arrlast(listing->code).end = at + 2;
        else
            arrput(listing->code, ((Span){.start = at, .end = at + 2, .value = isa}));
    }
}

void discover_code(Listing *listing, Span **starts)
{
    size_t count = arrlenu(listing->sections);
    Explorer explorer = {listing, starts, alloc_zeroed(count, sizeof(uint8_t *)), NULL, NULL};
    for (size_t i = 0; i < count; i++)
        explorer.maps[i] =
            alloc_zeroed((listing->sections[i].end - listing->sections[i].start) / 2 + 2, 1);
    add_known_functions(&explorer);
    for (size_t i = 0; i < count; i++)
        add_prologues(&explorer, &listing->sections[i]);
    for (size_t i = 0; i < count; i++) {
        collect_runs(listing, &listing->sections[i], explorer.maps[i]);
        free(explorer.maps[i]);
    }
    free(explorer.maps);
    arrfree(explorer.certain);
    arrfree(explorer.after_calls);
}
