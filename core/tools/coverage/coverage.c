/*
 * Has every instruction counted in each file that has debug info. The engine keeps one count for a
 * whole block, so that costs no more than counting lines, and the line tables can wait for the end.
 */
#include "core/tools/coverage/coverage.h"

#include "core/base/containers.h"
#include "core/explain/diagnose/diagnose.h"
#include "core/tools/coverage/sites.h"

typedef struct CoveredFile {
    Module *key;
    CountChunk *counts;
    Sites *sites; /* once they have been needed */
} CoveredFile;

typedef struct Coverage {
    CoveredFile *files;   /* an stb_ds map */
    SourceCounts *others; /* from other processes, and from programs before an execve */
} Coverage;

/* NULL where there is no file, or it has no debug info. */
static CoveredFile *file_at(const Tool *tool, GuestAddr address, GuestAddr *bias)
{
    Coverage *self = tool->data;
    Module *module = symbols_module_at(tool->machine->symbols, address, bias);
    if (!module || !module_sources(module))
        return NULL;
    if (hmgeti(self->files, module) < 0)
        hmputs(self->files, ((CoveredFile){.key = module}));
    return hmgetp(self->files, module);
}

static void translating(Tool *tool, const Instruction *instruction, Probes *probes)
{
    GuestAddr bias;
    CoveredFile *file = file_at(tool, instruction->address, &bias);
    size_t rows;
    if (!file || !source_map_rows(module_sources(file->key), instruction->address - bias, &rows))
        return;
    InstructionCounts *counts = counts_at(&file->counts, instruction->address - bias);
    probes_count(probes, &counts->executed);
    probes_count_taken(probes, &counts->taken);
}

/*
 * Libraries such as libctru and newlib carry lines from the machine that built them, and genhtml
 * refuses a file that it cannot open. But if none of the program's own source is here either, the
 * program was built elsewhere, and its user will want to rewrite the paths.
 */
static Sites *sites_of(Module *module, bool is_program)
{
    Sites *sites = sites_find(module, true);
    if (sites_have_lines(sites) || !is_program)
        return sites;
    sites_free(sites);
    return sites_find(module, false);
}

/* Also done before a fork, so that the children need not each do it again. */
static void find_sites(Tool *tool)
{
    Coverage *self = tool->data;
    const Module *program = NULL;
    GuestAddr address, bias;
    for (size_t i = 0; symbols_module_address(tool->machine->symbols, i, &address); i++) {
        const CoveredFile *file = file_at(tool, address, &bias);
        if (file && i == 0)
            program = file->key;
    }
    for (size_t i = 0; i < hmlenu(self->files); i++) {
        if (!self->files[i].sites)
            self->files[i].sites = sites_of(self->files[i].key, self->files[i].key == program);
    }
}

static void clear(Tool *tool)
{
    Coverage *self = tool->data;
    for (size_t i = 0; i < hmlenu(self->files); i++)
        counts_assign(&self->files[i].counts, NULL);
    lcov_free(self->others);
    self->others = NULL;
}

static void merge(Tool *tool, char *text)
{
    lcov_read(&((Coverage *)tool->data)->others, text);
}

static void write_counts(Tool *tool, FILE *stream)
{
    Coverage *self = tool->data;
    find_sites(tool);
    SourceCounts *all = lcov_copy(self->others);
    for (size_t i = 0; i < hmlenu(self->files); i++)
        sites_add_up(self->files[i].sites, self->files[i].counts, &all);
    lcov_write(stream, all);
    lcov_free(all);
}

/* An empty file would otherwise pass for a result. */
static void finished(Tool *tool)
{
    const Coverage *self = tool->data;
    const Machine *machine = tool->machine;
    if (machine->options.is_child || machine->has_forked || self->others)
        return;
    find_sites(tool);
    for (size_t i = 0; i < hmlenu(self->files); i++) {
        if (sites_have_lines(self->files[i].sites))
            return;
    }
    findings_unimplemented(tool->machine, NULL,
                           "--coverage of a program with no line information; build it with -g");
}

/* A snapshot has each file's counts, in the order of the files. */
static void *save(Tool *tool)
{
    const Coverage *self = tool->data;
    CountChunk **saved = NULL;
    for (size_t i = 0; i < hmlenu(self->files); i++) {
        arrput(saved, NULL);
        counts_assign(&saved[i], self->files[i].counts);
    }
    return saved;
}

static void restore(Tool *tool, const void *context)
{
    Coverage *self = tool->data;
    CountChunk *const *saved = context;
    for (size_t i = 0; i < hmlenu(self->files); i++)
        counts_assign(&self->files[i].counts, i < arrlenu(saved) ? saved[i] : NULL);
}

static void drop_saved(void *context)
{
    CountChunk **saved = context;
    for (size_t i = 0; i < arrlenu(saved); i++)
        counts_free(saved[i]);
    arrfree(saved);
}

static void stop(Tool *tool)
{
    Coverage *self = tool->data;
    clear(tool);
    for (size_t i = 0; i < hmlenu(self->files); i++) {
        counts_free(self->files[i].counts);
        sites_free(self->files[i].sites);
    }
    hmfree(self->files);
}

const ToolType coverage_tool = {
    "coverage",
    .data_size = sizeof(Coverage),
    .events = {.stop = stop,
               .translating = translating,
               .forking = find_sites,
               .save = save,
               .restore = restore,
               .drop_saved = drop_saved,
               .finished = finished},
    .output = {write_counts, merge, clear},
};
