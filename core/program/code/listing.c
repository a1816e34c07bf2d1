/* Reads instructions from a file's code without running it. */
#include "core/program/code/listing.h"

#include "core/base/containers.h"

static void read_marks(Listing *listing, const Span *section)
{
    GuestAddr end;
    for (GuestAddr at = section->start; at < section->end; at = end) {
        Content content = symbol_table_content(listing->symbols, at, &end);
        end = max_u64(end, at + 1);
        if (content != CONTENT_UNKNOWN && content != CONTENT_DATA)
            arrput(listing->code,
                   ((Span){.start = at, .end = end, .value = content - CONTENT_ARM}));
    }
}

static void add_function(Listing *listing, GuestAddr start, GuestAddr end, const char *name)
{
    arrput(listing->functions, ((Function){start, end, name}));
    arrput(listing->function_spans, ((Span){.start = start, .end = end}));
}

/* What lies between symbols is cut wherever `starts` knows of a function. */
static void add_nameless(Listing *listing, GuestAddr start, GuestAddr end, const Span *starts)
{
    for (size_t i = spans_up_to(starts, start); start < end; i++) {
        GuestAddr next = i < arrlenu(starts) ? min_u64(starts[i].start, end) : end;
        if (start < next)
            add_function(listing, start, next, NULL);
        start = next;
    }
}

static void cut_section(Listing *listing, const Span *section, const Span *starts)
{
    GuestAddr at = section->start;
    if (listing->functions)
        at = max_u64(at, arrlast(listing->functions).end);
    Symbol symbol;
    while (symbol_table_next_function(listing->symbols, at, &symbol) &&
           symbol.address < section->end) {
        add_nameless(listing, at, symbol.address, starts);
        at = symbol.address + min_u64(max_u64(symbol.size, 1), section->end - symbol.address);
        add_function(listing, symbol.address, at, symbol.name);
    }
    add_nameless(listing, at, section->end, starts);
}

/* Only as much of each as the file holds. */
static Span *code_sections(const Listing *listing)
{
    Span *found = NULL;
    const Span *sections = symbol_table_sections(listing->symbols);
    for (size_t i = 0; i < arrlenu(sections); i++) {
        Span section = sections[i];
        size_t size = symbol_table_bytes(listing->symbols, section.start).size;
        section.end = min_u64(section.end, section.start + size);
        if (section.value & 1 && section.start < section.end &&
            (!found || section.start >= arrlast(found).end))
            arrput(found, section);
    }
    Elf *elf = module_elf(listing->module);
    GElf_Phdr segment;
    for (int i = 0; !sections && gelf_getphdr(elf, i, &segment); i++) {
        Span span = {.start = segment.p_vaddr};
        span.end = span.start + elf_bytes_at(elf, span.start).size;
        if (segment.p_type == PT_LOAD && segment.p_flags & PF_X && span.start < span.end &&
            (!found || span.start >= arrlast(found).end))
            arrput(found, span);
    }
    spans_sort(found);
    return found;
}

Listing *listing_create(Module *module)
{
    GElf_Ehdr header = {0};
    gelf_getehdr(module_elf(module), &header);
    Listing *listing = NEW(Listing);
    listing->module = module;
    listing->symbols = module_symbols(module);
    listing->arch = header.e_machine == EM_ARM ? ARCH_ARM : ARCH_AARCH64;
    listing->decodable = (header.e_machine == EM_ARM || header.e_machine == EM_AARCH64) &&
                         header.e_ident[EI_DATA] == ELFDATA2LSB;
    listing->sections = code_sections(listing);

    Span *starts = NULL;
    if (listing->decodable && symbol_table_marks_data(listing->symbols)) {
        for (size_t i = 0; i < arrlenu(listing->sections); i++)
            read_marks(listing, &listing->sections[i]);
    } else if (listing->decodable && listing->sections) {
        discover_code(listing, &starts);
    }
    spans_sort(starts);
    for (size_t i = 0; i < arrlenu(listing->sections); i++)
        cut_section(listing, &listing->sections[i], starts);
    arrfree(starts);
    return listing;
}

void listing_destroy(Listing *listing)
{
    if (!listing)
        return;
    arrfree(listing->sections);
    arrfree(listing->functions);
    arrfree(listing->function_spans);
    arrfree(listing->code);
    free(listing);
}

const Function *listing_function_at(const Listing *listing, GuestAddr address)
{
    const Span *span = spans_find(listing->function_spans, address);
    return span ? &listing->functions[span - listing->function_spans] : NULL;
}
