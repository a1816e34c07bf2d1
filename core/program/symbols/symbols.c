/* Tracks which file is loaded where, and passes each question to the right one. */
#include "core/program/symbols/symbols.h"

#include "core/base/containers.h"
#include "core/base/path.h"
#include "core/base/privilege.h"
#include "core/memory/memory.h"
#include "core/program/symbols/module.h"

#include <string.h>
#include <sys/stat.h>

/* A file as it was when the guest mapped it. */
typedef struct File {
    char *path; /* absolute */
    struct stat identity;
    bool opened;
    bool is_cut;   /* shorter than when the module mapped it, so that reading it could fault */
    bool provided; /* it is read from `fd`, never from its path */
    int fd;
    Module *module; /* NULL if it is no ELF, or has been replaced since */
} File;

typedef struct Mapping {
    GuestAddr start, end;
    uint64_t file_offset;
    File *file;
    bool has_bias;
    GuestAddr bias;
} Mapping;

struct Symbols {
    char *sysroot;
    File **files; /* oldest first */
    struct {
        char *key;
        File *value;
    } * newest_by_path;
    Mapping *mappings; /* in address order */
    SymbolsObserver observer;
};

struct SymbolsSnapshot {
    Mapping *mappings;
};

Symbols *symbols_create(void)
{
    return NEW(Symbols);
}

void symbols_destroy(Symbols *symbols)
{
    if (!symbols)
        return;
    for (size_t i = 0; i < arrlenu(symbols->files); i++) {
        module_destroy(symbols->files[i]->module);
        free(symbols->files[i]->path);
        free(symbols->files[i]);
    }
    arrfree(symbols->files);
    shfree(symbols->newest_by_path);
    arrfree(symbols->mappings);
    free(symbols->sysroot);
    free(symbols);
}

void symbols_set_sysroot(Symbols *symbols, const char *sysroot)
{
    free(symbols->sysroot);
    symbols->sysroot = sysroot ? realpath(sysroot, NULL) : NULL;
}

static struct stat identity_of(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? status : (struct stat){0};
}

static bool is_unchanged(const File *file)
{
    if (file->provided)
        return true;
    struct stat now = identity_of(file->path);
    const struct stat *then = &file->identity;
    return now.st_dev == then->st_dev && now.st_ino == then->st_ino &&
           now.st_size == then->st_size && now.st_mtim.tv_sec == then->st_mtim.tv_sec &&
           now.st_mtim.tv_nsec == then->st_mtim.tv_nsec;
}

static File *add_file(Symbols *symbols, File description)
{
    File *file = NEW(File);
    *file = description;
    arrput(symbols->files, file);
    shput(symbols->newest_by_path, file->path, file);
    return file;
}

void symbols_provide_file(Symbols *symbols, const char *path, int fd)
{
    const File *file = shget(symbols->newest_by_path, path);
    if (!file || !file->provided || file->fd != fd)
        add_file(symbols, (File){.path = alloc_string(path), .provided = true, .fd = fd});
}

static File *file_at_path(Symbols *symbols, const char *path)
{
    char *absolute = absolute_path(path);
    File *file = shget(symbols->newest_by_path, absolute);
    if (file && is_unchanged(file)) {
        free(absolute);
        return file;
    }
    return add_file(symbols, (File){.path = absolute, .identity = identity_of(absolute)});
}

static Module *module_of(const Symbols *symbols, File *file)
{
    if (!file->opened && !has_raised_rights()) {
        file->opened = true;
        Failure ignored;
        char *source =
            file->provided ? alloc_printf("/proc/self/fd/%d", file->fd) : alloc_string(file->path);
        Elf *elf = is_unchanged(file) ? elf_open(source, NULL, &ignored) : NULL;
        free(source);
        if (elf_kind(elf) == ELF_K_ELF)
            file->module = module_create(elf, file->path, symbols->sysroot);
        else
            elf_end(elf);
    }
    return file->is_cut ? NULL : file->module;
}

const char *symbols_overwritten_file(Symbols *symbols)
{
    const char *found = NULL;
    for (size_t i = 0; i < arrlenu(symbols->mappings); i++) {
        File *file = symbols->mappings[i].file;
        if (is_unchanged(file))
            continue;
        /* A file that was deleted, or replaced by a rename, lives on in its mappings. */
        const struct stat now = identity_of(file->path);
        if (now.st_dev != file->identity.st_dev || now.st_ino != file->identity.st_ino)
            continue;
        file->is_cut |= now.st_size < file->identity.st_size;
        found = file->path;
    }
    return found;
}

/* The index of the first mapping that ends above `address`. */
static size_t first_above(const Symbols *symbols, GuestAddr address)
{
    size_t low = 0;
    for (size_t high = arrlenu(symbols->mappings); low < high;) {
        size_t middle = low + (high - low) / 2;
        if (symbols->mappings[middle].end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Makes `address` a boundary, and returns the index of the first mapping from there on. */
static size_t split_at(Symbols *symbols, GuestAddr address)
{
    size_t index = first_above(symbols, address);
    if (index == arrlenu(symbols->mappings) || symbols->mappings[index].start >= address)
        return index;
    Mapping upper = symbols->mappings[index];
    upper.file_offset += address - upper.start;
    upper.start = symbols->mappings[index++].end = address;
    arrins(symbols->mappings, index, upper);
    return index;
}

static void observe(const Symbols *symbols, SymbolsChange change)
{
    if (symbols->observer.changed)
        symbols->observer.changed(symbols->observer.context, &change);
}

static bool remove_range(Symbols *symbols, GuestAddr start, GuestAddr end)
{
    size_t first = split_at(symbols, start);
    size_t count = split_at(symbols, end) - first;
    if (count)
        arrdeln(symbols->mappings, first, count);
    return count > 0;
}

void symbols_remove_range(Symbols *symbols, GuestAddr start, GuestAddr end)
{
    if (start < end && remove_range(symbols, start, end))
        observe(symbols, (SymbolsChange){.start = start, .end = end});
}

static void add(Symbols *symbols, const char *path, Mapping mapping)
{
    if (mapping.start >= mapping.end)
        return;
    mapping.file = file_at_path(symbols, path);
    remove_range(symbols, mapping.start, mapping.end);
    size_t index = first_above(symbols, mapping.start);
    arrins(symbols->mappings, index, mapping);
    observe(symbols, (SymbolsChange){mapping.file->path, mapping.start, mapping.end,
                                     mapping.has_bias ? mapping.bias : mapping.file_offset,
                                     mapping.has_bias});
}

SymbolsObserver symbols_set_observer(Symbols *symbols, SymbolsObserver observer)
{
    SymbolsObserver before = symbols->observer;
    symbols->observer = observer;
    return before;
}

SymbolsSnapshot *symbols_snapshot(const Symbols *symbols)
{
    SymbolsSnapshot *snapshot = NEW(SymbolsSnapshot);
    ARRAY_ASSIGN(snapshot->mappings, symbols->mappings);
    return snapshot;
}

void symbols_restore(Symbols *symbols, const SymbolsSnapshot *snapshot)
{
    ARRAY_ASSIGN(symbols->mappings, snapshot->mappings);
}

void symbols_drop_snapshot(SymbolsSnapshot *snapshot)
{
    arrfree(snapshot->mappings);
    free(snapshot);
}

void symbols_add_mapping(Symbols *symbols, const char *path, GuestAddr start, GuestAddr end,
                         uint64_t file_offset)
{
    add(symbols, path, (Mapping){.start = start, .end = end, .file_offset = file_offset});
}

void symbols_add_image(Symbols *symbols, const char *path, GuestAddr start, GuestAddr end,
                       GuestAddr bias)
{
    add(symbols, path, (Mapping){.start = start, .end = end, .has_bias = true, .bias = bias});
}

/* Whether `address` is on a page that some segment covers. */
static bool is_in_image(Elf *elf, GuestAddr address)
{
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
        if (segment.p_type == PT_LOAD && address >= align_down(segment.p_vaddr, GUEST_PAGE_SIZE) &&
            address < segment.p_vaddr + segment.p_memsz)
            return true;
    }
    return false;
}

/*
 * One page of a file can belong to several segments, so an offset does not tell which of them a
 * mapping is. The mapping of the same file below it, `previous`, does.
 */
static void find_bias(Elf *elf, Mapping *mapping, const Mapping *previous)
{
    if (previous && is_in_image(elf, mapping->start - previous->bias)) {
        mapping->bias = previous->bias;
        mapping->has_bias = true;
        return;
    }
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
        uint64_t first_page = align_down(segment.p_offset, GUEST_PAGE_SIZE);
        if (segment.p_type != PT_LOAD || mapping->file_offset < first_page ||
            mapping->file_offset >= segment.p_offset + segment.p_filesz)
            continue;
        mapping->bias =
            mapping->start - mapping->file_offset - (segment.p_vaddr - segment.p_offset);
        mapping->has_bias = true;
        if (mapping->file_offset == first_page)
            return;
    }
}

/* NULL unless the mapping is part of an ELF image, in which case its bias is then known. */
static Module *resolve(Symbols *symbols, size_t index)
{
    const size_t most_pieces = 16;
    Mapping *mapping = &symbols->mappings[index];
    Module *module = module_of(symbols, mapping->file);
    const Mapping *previous = NULL;
    for (size_t i = index - min_u64(index, most_pieces); module && !mapping->has_bias && i <= index;
         i++) {
        Mapping *piece = &symbols->mappings[i];
        if (piece->file != mapping->file)
            continue;
        if (!piece->has_bias)
            find_bias(module_elf(module), piece, previous);
        if (piece->has_bias)
            previous = piece;
    }
    return mapping->has_bias ? module : NULL;
}

static bool covers(const Symbols *symbols, size_t index, GuestAddr address)
{
    return index < arrlenu(symbols->mappings) && symbols->mappings[index].start <= address;
}

Module *symbols_module_at(Symbols *symbols, GuestAddr address, GuestAddr *bias)
{
    size_t index = first_above(symbols, address);
    bool is_mapped = covers(symbols, index, address);
    /* Zeroed data is anonymous memory that follows the file's last mapping. */
    if (!is_mapped && index-- == 0)
        return NULL;
    Module *module = resolve(symbols, index);
    *bias = symbols->mappings[index].bias;
    if (is_mapped || !module)
        return module;
    Elf *elf = module_elf(module);
    return is_in_image(elf, address - *bias) && !elf_bytes_at(elf, address - *bias).size ? module
                                                                                         : NULL;
}

size_t symbols_locate(Symbols *symbols, GuestAddr pc, SourcePlace *places, size_t capacity)
{
    GuestAddr bias;
    Module *module = symbols_module_at(symbols, pc, &bias);
    if (module)
        return module_locate(module, pc - bias, places, capacity);
    *places = (SourcePlace){0};
    size_t index = first_above(symbols, pc);
    if (covers(symbols, index, pc)) {
        const Mapping *mapping = &symbols->mappings[index];
        places->module = basename(mapping->file->path);
        places->module_offset =
            mapping->has_bias ? pc - mapping->bias : pc - mapping->start + mapping->file_offset;
    }
    return 1;
}

bool symbols_at(Symbols *symbols, GuestAddr address, Symbol *symbol)
{
    GuestAddr bias;
    Module *module = symbols_module_at(symbols, address, &bias);
    if (!module || !symbol_table_at(module_symbols(module), address - bias, symbol))
        return false;
    symbol->address += bias;
    return true;
}

Content symbols_content_at(Symbols *symbols, GuestAddr address)
{
    GuestAddr bias;
    GuestAddr end;
    Module *module = symbols_module_at(symbols, address, &bias);
    return module ? symbol_table_content(module_symbols(module), address - bias, &end)
                  : CONTENT_UNKNOWN;
}

bool symbols_tls_at(Symbols *symbols, GuestAddr module_address, uint64_t offset, Symbol *symbol)
{
    GuestAddr bias;
    Module *module = symbols_module_at(symbols, module_address, &bias);
    return module && symbol_table_tls_at(module_symbols(module), offset, symbol);
}

static bool read_tls(Symbols *symbols, GuestAddr module_address, bool variables, TlsLayout *layout)
{
    GuestAddr bias;
    Module *module = symbols_module_at(symbols, module_address, &bias);
    if (!module || !(variables ? symbol_table_tls_layout(module_symbols(module), layout)
                               : tls_sections(module_elf(module), layout)))
        return false;
    layout->image += bias;
    return true;
}

bool symbols_tls_layout(Symbols *symbols, GuestAddr module_address, TlsLayout *layout)
{
    return read_tls(symbols, module_address, true, layout);
}

bool symbols_tls_sections(Symbols *symbols, GuestAddr module_address, TlsLayout *layout)
{
    return read_tls(symbols, module_address, false, layout);
}

bool symbols_module_address(const Symbols *symbols, size_t index, GuestAddr *address)
{
    if (index >= arrlenu(symbols->files))
        return false;
    *address = 0;
    for (size_t i = 0; !*address && i < arrlenu(symbols->mappings); i++) {
        if (symbols->mappings[i].file == symbols->files[index])
            *address = symbols->mappings[i].start;
    }
    return true;
}

/* One mapping for each loaded image, the program's first. An stb_ds array. */
static Mapping *list_images(Symbols *symbols)
{
    Mapping *images = NULL;
    const Mapping *last = NULL;
    for (size_t i = 0; i < arrlenu(symbols->mappings); i++) {
        const Mapping *mapping = &symbols->mappings[i];
        if (!resolve(symbols, i) ||
            (last && last->file == mapping->file && last->bias == mapping->bias))
            continue;
        last = mapping;
        size_t place = mapping->file == symbols->files[0] ? 0 : arrlenu(images);
        arrins(images, place, *mapping);
    }
    return images;
}

bool symbols_find(Symbols *symbols, const char *name, Symbol *symbol)
{
    Mapping *images = list_images(symbols);
    bool found = false;
    for (size_t i = 0; !found && i < arrlenu(images); i++) {
        SymbolTable *table = module_symbols(images[i].file->module);
        found = symbol_table_find(table, name, false, symbol) ||
                symbol_table_find(table, name, true, symbol);
        if (found)
            symbol->address += images[i].bias;
    }
    arrfree(images);
    return found;
}

GuestAddr *symbols_line_addresses(Symbols *symbols, const char *file, unsigned *line)
{
    Mapping *images = list_images(symbols);
    LineSearch search = {.file = file, .wanted = (unsigned)max_u64(*line, 1)};
    for (size_t i = 0; i < arrlenu(images); i++) {
        SourceMap *sources = module_sources(images[i].file->module);
        if (sources)
            source_map_search(sources, images[i].bias, &search);
    }
    arrfree(images);
    if (search.found)
        *line = search.found;
    return search.addresses;
}
