/* Reads a program, an object file or an archive into a digest for each function. */
#include "core/explain/diff/build.h"

#include "core/base/containers.h"
#include "core/explain/diff/object.h"

#include <ar.h>

/* A digest's upper half is of what it refers to by name, the lower half of all of it. */
static Digest digest_relocation(const ElfSymbols *symbols, const GElf_Rela *entry)
{
    GElf_Sym symbol = {0};
    const char *name = "";
    elf_symbols_get(symbols, GELF_R_SYM(entry->r_info), &symbol, &name);
    bool is_anonymous = !*name || *name == '.';
    Digest shape = GELF_R_TYPE(entry->r_info);
    if (!is_anonymous) {
        digest_text(&shape, name);
        digest_number(&shape, (uint64_t)entry->r_addend);
    }
    Digest exact = shape;
    GElf_Shdr header;
    if (is_anonymous && gelf_getshdr(elf_getscn(symbols->elf, symbol.st_shndx), &header)) {
        digest_text(&exact, elf_section_name(symbols->elf, &header));
        digest_number(&exact, symbol.st_value - header.sh_addr + (uint64_t)entry->r_addend);
    }
    digest_number(&shape, 0);
    return shape << 32 | (uint32_t)exact;
}

static void read_relocations(Unit *unit, Elf *elf)
{
    ElfSymbols symbols;
    if (!elf_symbols_open(elf, SHT_SYMTAB, &symbols) || !symbols.in_object)
        return;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr target;
        if (!elf_relocation_target(elf, section, &target) || !(target.sh_flags & SHF_ALLOC))
            continue;
        Elf_Data *data = elf_getdata(section, NULL);
        GElf_Rela entry;
        for (size_t i = 0; elf_relocation_get(data, i, &entry); i++) {
            Span span = {.start = target.sh_addr + entry.r_offset,
                         .value = digest_relocation(&symbols, &entry)};
            arrput(unit->relocations, span);
        }
    }
    spans_sort(unit->relocations);
}

static void digest_relocations(Digest *digest, const Unit *unit, GuestAddr start, GuestAddr end,
                               bool shape_only)
{
    const Span *spans = unit->relocations;
    for (size_t i = spans_up_to(spans, start - 1); i < arrlenu(spans) && spans[i].start < end;
         i++) {
        digest_number(digest, spans[i].start - start);
        digest_number(digest, shape_only ? spans[i].value >> 32 : spans[i].value);
    }
}

static Digest digest_range(const Unit *unit, GuestAddr start, GuestAddr end, bool shape_only)
{
    Digest digest = end - start;
    Bytes bytes = symbol_table_bytes(unit->listing->symbols, start);
    digest_bytes(&digest, bytes.data, min_u64(bytes.size, end - start));
    digest_relocations(&digest, unit, start, end, shape_only);
    return digest;
}

/* Sums, so that the order of an archive's members makes no difference. */
static void read_sections(Build *build, const Unit *unit)
{
    const Listing *listing = unit->listing;
    for (size_t i = 0; i < arrlenu(listing->sections); i++)
        build->code +=
            digest_range(unit, listing->sections[i].start, listing->sections[i].end, false);

    Elf *elf = module_elf(listing->module);
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        if (!gelf_getshdr(section, &header) || header.sh_type == SHT_NOTE ||
            (header.sh_flags & (SHF_ALLOC | SHF_EXECINSTR)) != SHF_ALLOC)
            continue;
        const Elf_Data *data = elf_rawdata(section, NULL);
        Digest digest = header.sh_size;
        digest_bytes(&digest, data ? data->d_buf : NULL, data && data->d_buf ? data->d_size : 0);
        digest_relocations(&digest, unit, header.sh_addr, header.sh_addr + header.sh_size, false);
        build->data += digest;
    }

    elf = module_debug_elf(listing->module);
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        const char *name = gelf_getshdr(section, &header) ? elf_section_name(elf, &header) : "";
        if (strncmp(name, ".debug_", strlen(".debug_")) != 0)
            continue;
        Bytes bytes = elf_section_bytes(section);
        Digest digest = 0;
        digest_bytes(&digest, bytes.data, bytes.size);
        digest += shget(build->debug_sections, name);
        shput(build->debug_sections, name, digest);
    }
}

static void add_unit(Build *build, Elf *elf, const char *path)
{
    object_lay_out(elf);
    Unit unit = {.listing = listing_create(module_create(elf, path, NULL))};
    read_relocations(&unit, elf);
    read_sections(build, &unit);
    for (size_t i = 0; i < arrlenu(unit.listing->functions); i++) {
        const Function *function = &unit.listing->functions[i];
        if (!function->name)
            continue;
        arrput(unit.functions,
               ((Span){function->start, function->end, arrlenu(build->functions), 0}));
        FunctionDigest digest = {.name = function->name,
                                 .size = function->end - function->start,
                                 .bytes =
                                     digest_range(&unit, function->start, function->end, false),
                                 .unit = arrlenu(build->units),
                                 .range = *function};
        arrput(build->functions, digest);
    }
    arrput(build->units, unit);
}

static bool add_members(Build *build, const char *path, Failure *failure)
{
    size_t size;
    const char *archive = elf_rawfile(build->archive, &size);
    uint64_t end = SARMAG;
    Elf *member;
    for (Elf_Cmd next = ELF_C_READ_MMAP_PRIVATE; (member = elf_begin(-1, next, build->archive));) {
        const Elf_Arhdr *header = elf_getarhdr(member);
        bool is_index = !header || header->ar_name[0] == '/';
        /* libelf cuts a member's size to what is left of the file, so read the stated one. */
        const struct ar_hdr *raw = (const struct ar_hdr *)(archive + elf_getbase(member)) - 1;
        char digits[sizeof raw->ar_size + 1] = {0};
        end = (uint64_t)elf_getbase(member) +
              strtoull(memcpy(digits, raw->ar_size, sizeof raw->ar_size), NULL, 10);
        next = elf_next(member);
        if (elf_kind(member) == ELF_K_ELF) {
            add_unit(build, member, path);
            continue;
        }
        /* Such as LLVM bitcode, which cannot be told to be the same unless it is identical. */
        size_t length = 0;
        const char *bytes = is_index ? NULL : elf_rawfile(member, &length);
        Digest digest = 0;
        digest_bytes(&digest, bytes, length);
        *(length >= 2 && memcmp(bytes, "BC", 2) == 0 ? &build->code : &build->data) +=
            length ? digest : 0;
        elf_end(member);
    }
    if (align_up(end, 2) < size || end > size)
        return fail(failure, STATUS_CANNOT_LOAD, "%s: a truncated or damaged archive", path);
    return true;
}

bool build_open(Build *build, const char *path, Failure *failure)
{
    *build = (Build){0};
    Elf *elf = elf_open(path, NULL, failure);
    if (!elf)
        return false;
    if (elf_kind(elf) == ELF_K_ELF) {
        add_unit(build, elf, path);
        return true;
    }
    build->archive = elf;
    return add_members(build, path, failure);
}

static bool is_address(const Listing *listing, uint64_t value)
{
    /* In a position-independent file, small numbers are addresses as well. */
    const uint64_t smallest = 0x1000;
    return value >= smallest && spans_find(symbol_table_sections(listing->symbols), value);
}

static void digest_instruction(Digest *digest, const Walk *walk, bool *is_address_literal)
{
    const Listing *listing = walk->listing;
    const Effect *effect = &walk->effect;
    const Function *function = &walk->function;
    GuestAddr target = effect->target & ~(GuestAddr)1;
    const Value *result = &walk->registers[effect->rd];
    bool is_adrp =
        walk->instruction.isa == ISA_A64 && (walk->instruction.encoding & 0x9f000000) == 0x90000000;
    bool leaves = target && (target < function->start || target >= function->end);
    bool forms_address =
        walk->has_operand && is_address(listing, walk->operand) && !effect_loads_literal(effect);

    GuestAddr literal = forms_address                         ? walk->literal
                        : is_address(listing, result->number) ? result->literal
                                                              : 0;
    if (literal >= function->start && literal < function->end)
        is_address_literal[(literal - function->start) / 4] = true;
    if (!leaves && !forms_address && !is_adrp) {
        digest_number(digest, walk->instruction.encoding);
        return;
    }
    const uint8_t rest[] = {effect->control, effect->conditional, effect->operation, effect->rd,
                            effect->rn,      effect->rm,          effect->size};
    digest_bytes(digest, rest, sizeof rest);
    if (leaves)
        digest_text(digest, symbol_table_linker_name(listing->symbols, target));
}

static void digest_pool(Digest *digest, const Walk *walk, GuestAddr start, GuestAddr end,
                        const bool *is_address_literal)
{
    for (uint64_t offset = start - walk->function.start; offset < end - walk->function.start;
         offset++) {
        if (!is_address_literal[offset / 4])
            digest_number(digest, walk->bytes.data[offset]);
    }
}

void build_read_shape(const Build *build, FunctionDigest *function, Walk *walk)
{
    const Unit *unit = &build->units[function->unit];
    const Function *range = &function->range;
    bool by_instruction = unit->listing->decodable && !unit->relocations;
    function->shape = by_instruction ? 0 : digest_range(unit, range->start, range->end, true);
    if (!unit->listing->decodable)
        return;
    bool *is_address_literal = alloc_zeroed(function->size / 4 + 1, sizeof(bool));
    Span *pools = NULL;
    GuestAddr done = range->start;
    walk_start(walk, unit->listing, range);
    while (walk_next(walk)) {
        if (!by_instruction)
            continue;
        if (done < walk->instruction.address)
            arrput(pools, ((Span){.start = done, .end = walk->instruction.address}));
        done = walk->next;
        digest_instruction(&function->shape, walk, is_address_literal);
    }
    arrput(pools, ((Span){.start = done, .end = walk->function.end}));
    for (size_t i = 0; by_instruction && i < arrlenu(pools); i++)
        digest_pool(&function->shape, walk, pools[i].start, pools[i].end, is_address_literal);
    function->has_frame = true;
    function->frame = walk->frame;
    arrfree(pools);
    free(is_address_literal);
}
