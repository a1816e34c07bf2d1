/* The tracefile format of geninfo(1), in the form that lcov 1 and lcov 2 both read. */
#include "core/tools/coverage/lcov.h"

#include "core/base/containers.h"

#include <inttypes.h>
#include <string.h>

/* Of a line, or of a branch. */
typedef struct Counts {
    uint64_t key; /* the line in the upper half, and a branch's index in the lower */
    uint64_t count, taken;
} Counts;

typedef struct FunctionCounts {
    char *key;
    unsigned line;
    uint64_t count;
} FunctionCounts;

struct SourceCounts {
    char *key; /* the path */
    Counts *lines, *branches;
    FunctionCounts *functions;
};

static SourceCounts *source_named(SourceCounts **all, const char *path)
{
    if (!*all)
        sh_new_arena(*all);
    if (shgeti(*all, path) < 0) {
        SourceCounts source = {.key = (char *)path};
        sh_new_arena(source.functions);
        shputs(*all, source);
    }
    return shgetp(*all, path);
}

static void add_counts(Counts **map, unsigned line, unsigned index, uint64_t count, uint64_t taken)
{
    uint64_t key = (uint64_t)line << 32 | index;
    Counts before = hmgets(*map, key);
    hmputs(*map, ((Counts){key, before.count + count, before.taken + taken}));
}

void lcov_add_line(SourceCounts **all, const char *path, unsigned line, uint64_t count)
{
    add_counts(&source_named(all, path)->lines, line, 0, count, 0);
}

void lcov_add_branch(SourceCounts **all, const char *path, unsigned line, unsigned index,
                     uint64_t passed, uint64_t taken)
{
    add_counts(&source_named(all, path)->branches, line, index, passed, taken);
}

/* A name comes from the guest's file, and must not be able to end its field or its line. */
static char *safe_name(const char *name, const char *separators)
{
    char *safe = alloc_string(name);
    for (char *at = safe; *at; at++) {
        if ((unsigned char)*at < ' ' || strchr(separators, *at))
            *at = '_';
    }
    return safe;
}

/* The key is the name as it will be written, so that it matches what another process has sent. */
void lcov_add_function(SourceCounts **all, const char *path, unsigned line, const char *name,
                       uint64_t count)
{
    SourceCounts *source = source_named(all, path);
    char *key = safe_name(name, ",");
    if (shgeti(source->functions, key) < 0)
        shputs(source->functions, ((FunctionCounts){key, .line = line}));
    shgetp(source->functions, key)->count += count;
    free(key);
}

/* A map cannot be sorted in place. The caller frees the result. */
static void *sorted_copy(const void *items, size_t count, size_t size,
                         int (*compare)(const void *, const void *))
{
    void *copy = alloc_zeroed(count + 1, size);
    if (count)
        qsort(memcpy(copy, items, count * size), count, size, compare);
    return copy;
}

#define SORTED(map, compare) sorted_copy(map, hmlenu(map), sizeof *(map), compare)

static int compare_counts(const void *a, const void *b)
{
    return compare_u64(((const Counts *)a)->key, ((const Counts *)b)->key);
}

static int compare_functions(const void *a, const void *b)
{
    const FunctionCounts *left = a, *right = b;
    return compare_u64(left->line, right->line) ?: strcmp(left->key, right->key);
}

static int compare_sources(const void *a, const void *b)
{
    return strcmp(((const SourceCounts *)a)->key, ((const SourceCounts *)b)->key);
}

static void write_functions(FILE *stream, const SourceCounts *source)
{
    FunctionCounts *functions = SORTED(source->functions, compare_functions);
    size_t count = shlenu(source->functions), hit = 0;
    for (size_t i = 0; i < count; i++) {
        (void)fprintf(stream, "FN:%u,%s\n", functions[i].line, functions[i].key);
        (void)fprintf(stream, "FNDA:%" PRIu64 ",%s\n", functions[i].count, functions[i].key);
        hit += functions[i].count > 0;
    }
    (void)fprintf(stream, "FNF:%zu\nFNH:%zu\n", count, hit);
    free(functions);
}

static void write_branches(FILE *stream, const SourceCounts *source)
{
    Counts *branches = SORTED(source->branches, compare_counts);
    size_t count = hmlenu(source->branches), hit = 0;
    for (size_t i = 0; i < count; i++) {
        const uint64_t ways[] = {branches[i].count, branches[i].taken};
        for (size_t way = 0; way < COUNT_OF(ways); way++) {
            (void)fprintf(stream, "BRDA:%" PRIu64 ",%" PRIu32 ",%zu,", branches[i].key >> 32,
                          (uint32_t)branches[i].key, way);
            if (ways[0] || ways[1])
                (void)fprintf(stream, "%" PRIu64 "\n", ways[way]);
            else
                (void)fputs("-\n", stream);
            hit += ways[way] > 0;
        }
    }
    (void)fprintf(stream, "BRF:%zu\nBRH:%zu\n", 2 * count, hit);
    free(branches);
}

static void write_lines(FILE *stream, const SourceCounts *source)
{
    Counts *lines = SORTED(source->lines, compare_counts);
    size_t count = hmlenu(source->lines), hit = 0;
    for (size_t i = 0; i < count; i++) {
        (void)fprintf(stream, "DA:%" PRIu64 ",%" PRIu64 "\n", lines[i].key >> 32, lines[i].count);
        hit += lines[i].count > 0;
    }
    (void)fprintf(stream, "LF:%zu\nLH:%zu\n", count, hit);
    free(lines);
}

void lcov_write(FILE *stream, SourceCounts *all)
{
    SourceCounts *sources = SORTED(all, compare_sources);
    for (size_t i = 0; i < shlenu(all); i++) {
        char *path = safe_name(sources[i].key, "");
        (void)fprintf(stream, "TN:\nSF:%s\n", path);
        free(path);
        write_functions(stream, &sources[i]);
        write_branches(stream, &sources[i]);
        write_lines(stream, &sources[i]);
        (void)fputs("end_of_record\n", stream);
    }
    free(sources);
}

/* Takes one field off the front of `*fields`. A dash reads as 0. */
static uint64_t read_number(char **fields)
{
    return *fields ? strtoull(strsep(fields, ","), NULL, 10) : 0;
}

void lcov_read(SourceCounts **all, char *text)
{
    const char *path = "";
    for (char *fields; (fields = strsep(&text, "\n"));) {
        const char *tag = strsep(&fields, ":");
        if (fields && strcmp(tag, "SF") == 0) {
            path = fields;
            continue;
        }
        uint64_t first = read_number(&fields);
        if (!fields)
            continue;
        if (strcmp(tag, "FN") == 0) {
            lcov_add_function(all, path, (unsigned)first, fields, 0);
        } else if (strcmp(tag, "FNDA") == 0) {
            lcov_add_function(all, path, 0, fields, first);
        } else if (strcmp(tag, "DA") == 0) {
            lcov_add_line(all, path, (unsigned)first, read_number(&fields));
        } else if (strcmp(tag, "BRDA") == 0) {
            unsigned index = (unsigned)read_number(&fields);
            bool is_taken = read_number(&fields);
            uint64_t count = read_number(&fields);
            lcov_add_branch(all, path, (unsigned)first, index, is_taken ? 0 : count,
                            is_taken ? count : 0);
        }
    }
}

SourceCounts *lcov_copy(SourceCounts *all)
{
    char *text = NULL;
    size_t size = 0;
    FILE *stream = alloc_stream(&text, &size);
    lcov_write(stream, all);
    alloc_stream_end(stream);
    SourceCounts *copy = NULL;
    lcov_read(&copy, text);
    free(text);
    return copy;
}

void lcov_free(SourceCounts *all)
{
    for (size_t i = 0; i < shlenu(all); i++) {
        hmfree(all[i].lines);
        hmfree(all[i].branches);
        shfree(all[i].functions);
    }
    shfree(all);
}
