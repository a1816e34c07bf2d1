/*
 * The allocators of glibc and musl in a stripped static program. glibc's functions give themselves
 * away by the messages of their checks and assertions. musl has no messages, so its functions are
 * known by one constant and by how they call each other.
 */
#include "core/program/allocators/stripped.h"

#include "core/base/containers.h"
#include "core/program/code/walk.h"

#include <string.h>

typedef enum Clue {
    CLUE_MALLOC,
    CLUE_CALLOC,
    CLUE_REALLOC,
    CLUE_MEMALIGN,
    CLUE_FREES_CHUNK,
    CLUE_UNMAPS_CHUNK,
    CLUE_MUSL_THRESHOLD,
} Clue;

#define BIT(clue) (1U << (clue))

static const struct {
    const char *text;
    const char *symbol; /* of the function that uses it, if that is one to watch */
} glibc_clues[] = {
    [CLUE_MALLOC] = {"__libc_malloc", "malloc"},
    [CLUE_CALLOC] = {"__libc_calloc", "calloc"},
    [CLUE_REALLOC] = {"realloc(): invalid pointer", "realloc"},
    [CLUE_MEMALIGN] = {"_mid_memalign", "memalign"},
    [CLUE_FREES_CHUNK] = {"free(): invalid size", NULL},
    [CLUE_UNMAPS_CHUNK] = {"munmap_chunk(): invalid pointer", NULL},
};

enum {
    MUSL_LARGEST_SMALL_BLOCK = 131051, /* a larger one gets a mapping of its own */
    MUSL_ALLOCATOR_BYTES = 16 << 10,   /* the linker keeps its functions together */
};

typedef struct Outline {
    GuestAddr start;
    unsigned clues;
    GuestAddr first_clue;
    size_t *callees; /* indexes; an stb_ds array, as is the next */
    size_t *jumped_to;
} Outline;

static unsigned clues_of_constant(const Listing *listing, uint64_t constant)
{
    if (constant == MUSL_LARGEST_SMALL_BLOCK)
        return BIT(CLUE_MUSL_THRESHOLD);
    Bytes bytes = symbol_table_bytes(listing->symbols, constant);
    for (size_t i = 0; i < COUNT_OF(glibc_clues); i++) {
        const char *text = glibc_clues[i].text;
        if (bytes.size > strlen(text) && memcmp(bytes.data, text, strlen(text) + 1) == 0)
            return BIT(i);
    }
    return 0;
}

/* Adds to `entries` the places within other functions that this one jumps to. */
static Outline outline_of(const Listing *listing, const Function *function, Walk *walk,
                          GuestAddr **entries)
{
    Outline outline = {.start = function->start};
    for (walk_start(walk, listing, function); walk_next(walk);) {
        const Effect *effect = &walk->effect;
        const Value *result = &walk->registers[effect->rd];
        if (effect->rd != REG_NONE && result->kind == VALUE_CONSTANT)
            outline.clues |= clues_of_constant(listing, result->number);
        if (outline.clues && !outline.first_clue)
            outline.first_clue = walk->instruction.address;
        GuestAddr target = align_down(effect->target, 2);
        const Function *callee = target ? listing_function_at(listing, target) : NULL;
        if (callee && callee->start == target && effect->control == CONTROL_CALL)
            arrput(outline.callees, (size_t)(callee - listing->functions));
        else if (callee && callee != function)
            arrput(outline.jumped_to, (size_t)(callee - listing->functions));
        if (callee && callee != function && callee->start != target)
            arrput(*entries, target);
    }
    return outline;
}

/* A function that is only ever jumped to has been listed as part of the one before it. */
static GuestAddr real_start(const Outline *function, const GuestAddr *entries)
{
    GuestAddr start = function->start;
    for (size_t i = 0; i < arrlenu(entries); i++) {
        if (entries[i] > start && entries[i] <= function->first_clue)
            start = entries[i];
    }
    return start;
}

static bool is_among(const size_t *indexes, size_t index)
{
    for (size_t i = 0; i < arrlenu(indexes); i++) {
        if (indexes[i] == index)
            return true;
    }
    return false;
}

static unsigned clues_of_callees(const Outline *all, const Outline *caller)
{
    unsigned clues = 0;
    for (size_t i = 0; i < arrlenu(caller->callees); i++)
        clues |= all[caller->callees[i]].clues;
    for (size_t i = 0; i < arrlenu(caller->jumped_to); i++)
        clues |= all[caller->jumped_to[i]].clues;
    return clues;
}

static const char *glibc_symbol(const Outline *all, const Outline *function)
{
    for (size_t i = 0; i < COUNT_OF(glibc_clues); i++) {
        if (function->clues & BIT(i))
            return glibc_clues[i].symbol;
    }
    const unsigned both = BIT(CLUE_FREES_CHUNK) | BIT(CLUE_UNMAPS_CHUNK);
    return (clues_of_callees(all, function) & both) == both ? "free" : NULL;
}

/* `free` hands its hard cases to a recursive function, and both look up a block's records. */
static bool shares_callee_with_recursive_callee(const Outline *all, const Outline *function)
{
    for (size_t i = 0; i < arrlenu(function->callees); i++) {
        const size_t index = function->callees[i];
        if (&all[index] == function || !is_among(all[index].callees, index))
            continue;
        for (size_t j = 0; j < arrlenu(function->callees); j++) {
            if (function->callees[j] != index && is_among(all[index].callees, function->callees[j]))
                return true;
        }
    }
    return false;
}

static const char *musl_symbol(const Outline *all, const Outline *function, size_t malloc_index)
{
    const Outline *allocator = &all[malloc_index];
    if (function == allocator)
        return "malloc";
    if (function->start - allocator->start + MUSL_ALLOCATOR_BYTES > 2UL * MUSL_ALLOCATOR_BYTES)
        return NULL;
    if (is_among(function->callees, malloc_index))
        return function->clues & BIT(CLUE_MUSL_THRESHOLD) ? "realloc" : "aligned_alloc";
    bool takes_same_lock = false;
    for (size_t i = 0; i < arrlenu(function->callees); i++)
        takes_same_lock |= is_among(allocator->callees, function->callees[i]);
    return takes_same_lock && shares_callee_with_recursive_callee(all, function) ? "free" : NULL;
}

static size_t find_musl_malloc(const Outline *all)
{
    size_t index = 0;
    while (index < arrlenu(all) && !(all[index].clues == BIT(CLUE_MUSL_THRESHOLD) &&
                                     shares_callee_with_recursive_callee(all, &all[index])))
        index++;
    return index;
}

RecognisedFunction *recognise_glibc_or_musl(Module *module)
{
    Listing *listing = listing_create(module);
    Outline *all = NULL;
    GuestAddr *entries = NULL;
    Walk walk = {0};
    for (size_t i = 0; listing->decodable && i < arrlenu(listing->functions); i++)
        arrput(all, outline_of(listing, &listing->functions[i], &walk, &entries));
    walk_release(&walk);
    listing_destroy(listing);

    RecognisedFunction *found = NULL;
    const size_t musl_malloc = find_musl_malloc(all);
    for (size_t i = 0; i < arrlenu(all); i++) {
        const char *symbol = musl_malloc < arrlenu(all) ? musl_symbol(all, &all[i], musl_malloc)
                                                        : glibc_symbol(all, &all[i]);
        if (symbol)
            arrput(found, ((RecognisedFunction){real_start(&all[i], entries), symbol}));
    }
    for (size_t i = 0; i < arrlenu(all); i++) {
        arrfree(all[i].callees);
        arrfree(all[i].jumped_to);
    }
    arrfree(all);
    arrfree(entries);
    return found;
}
