/* Matches the functions of two builds, and finds what differs between each pair. */
#include "core/explain/diff/diff.h"

#include "core/base/containers.h"
#include "core/program/symbols/demangle.h"

#include <pthread.h>

const char *const change_names[CHANGE_COUNT] = {
    "added",     "removed",        "code",      "addresses", "frame",
    "variables", "variable-order", "locations", "lines",     "debug-info",
};

#define UNPAIRED SIZE_MAX

/* Something with a name, on one side. */
typedef struct Item {
    Digest key;
    size_t index;
} Item;

static int by_key(const void *left, const void *right)
{
    const Item *a = left;
    const Item *b = right;
    return a->key != b->key ? compare_u64(a->key, b->key) : compare_u64(a->index, b->index);
}

/* Pairs items with equal keys, in their order, and frees them. */
static void pair_up(Item *items[2], size_t *partners[2])
{
    for (int side = 0; side < 2 && items[side]; side++)
        qsort(items[side], arrlenu(items[side]), sizeof(Item), by_key);
    for (size_t i = 0, j = 0; i < arrlenu(items[0]) && j < arrlenu(items[1]);) {
        const Item *a = &items[0][i];
        const Item *b = &items[1][j];
        if (a->key == b->key) {
            partners[0][a->index] = b->index;
            partners[1][b->index] = a->index;
        }
        i += a->key <= b->key;
        j += a->key >= b->key;
    }
    arrfree(items[0]);
    arrfree(items[1]);
}

static size_t *no_partners(size_t count)
{
    size_t *partners = alloc_zeroed(count + 1, sizeof *partners);
    return memset(partners, 0xff, count * sizeof *partners);
}

static void note_variable(FunctionChange *change, const char *name, Change kind)
{
    arrput(change->variables, ((VariableChange){name, kind}));
    change->changes |= 1U << (kind <= CHANGE_REMOVED ? CHANGE_VARIABLES : kind);
}

static void compare_variables(FunctionChange *change)
{
    const Variable *sides[2] = {change->before->variables, change->after->variables};
    size_t *partners[2] = {no_partners(arrlenu(sides[0])), no_partners(arrlenu(sides[1]))};
    /* Inlining repeats names, so those that are the same in every way are paired first. */
    for (int round = 0; round < 2; round++) {
        Item *items[2] = {0};
        for (int side = 0; side < 2; side++) {
            for (size_t i = 0; i < arrlenu(sides[side]); i++) {
                Item item = {round ? 0 : sides[side][i].location, i};
                digest_text(&item.key, sides[side][i].name);
                if (partners[side][i] == UNPAIRED)
                    arrput(items[side], item);
            }
        }
        pair_up(items, partners);
    }
    size_t rank = 0; /* runs over the new variables that the old build has too */
    for (size_t i = 0; i < arrlenu(sides[0]); i++) {
        const Variable *variable = &sides[0][i];
        if (partners[0][i] == UNPAIRED) {
            note_variable(change, variable->name, CHANGE_REMOVED);
            continue;
        }
        while (partners[1][rank] == UNPAIRED)
            rank++;
        if (rank++ != partners[0][i])
            note_variable(change, variable->name, CHANGE_VARIABLE_ORDER);
        if (variable->location != sides[1][partners[0][i]].location)
            note_variable(change, variable->name, CHANGE_LOCATIONS);
    }
    for (size_t i = 0; i < arrlenu(sides[1]); i++) {
        if (partners[1][i] == UNPAIRED)
            note_variable(change, sides[1][i].name, CHANGE_ADDED);
    }
    free(partners[0]);
    free(partners[1]);
}

static bool same_variables(const Variable *a, const Variable *b)
{
    for (size_t i = 0; arrlenu(a) == arrlenu(b) && i < arrlenu(a); i++) {
        if (a[i].location != b[i].location || strcmp(a[i].name, b[i].name) != 0)
            return false;
    }
    return arrlenu(a) == arrlenu(b);
}

static void compare_debug_info(FunctionChange *change)
{
    const FunctionDigest *before = change->before;
    const FunctionDigest *after = change->after;
    if (before->has_debug_info != after->has_debug_info) {
        change->changes |= 1U << CHANGE_DEBUG_INFO;
        return;
    }
    if (!same_variables(before->variables, after->variables))
        compare_variables(change);
    if (before->lines != after->lines)
        change->changes |= 1U << CHANGE_LINES;
    if (before->entries != after->entries &&
        !(change->changes & (1U << CHANGE_VARIABLES | 1U << CHANGE_LINES)))
        change->changes |= 1U << CHANGE_DEBUG_INFO;
}

static void compare_function(Diff *diff, FunctionDigest *before, FunctionDigest *after, Walk *walk)
{
    FunctionChange change = {before, after, 0, NULL};
    bool is_pair = before && after;
    if (is_pair)
        compare_debug_info(&change);
    if (is_pair && !change.changes && before->bytes == after->bytes)
        return;
    if (before)
        build_read_shape(&diff->before, before, walk);
    if (after)
        build_read_shape(&diff->after, after, walk);
    if (!is_pair) {
        change.changes = 1U << (after ? CHANGE_ADDED : CHANGE_REMOVED);
    } else if (before->bytes != after->bytes) {
        change.changes |= 1U << (before->shape == after->shape ? CHANGE_ADDRESSES : CHANGE_CODE);
        if (before->frame.bytes != after->frame.bytes ||
            before->frame.variable != after->frame.variable)
            change.changes |= 1U << CHANGE_FRAME;
    }
    arrput(diff->functions, change);
}

/* Static functions share names, and hashes and clone numbers in names change between builds. */
static Digest function_key(const FunctionDigest *function, int round)
{
    Digest key = round == 0 || round == 2 ? function->bytes : 0;
    char *plain = round >= 2 ? demangle(function->name) : NULL;
    digest_text(&key, plain ? plain : function->name);
    free(plain);
    return key;
}

static void compare_functions(Diff *diff)
{
    FunctionDigest *sides[2] = {diff->before.functions, diff->after.functions};
    size_t *partners[2] = {no_partners(arrlenu(sides[0])), no_partners(arrlenu(sides[1]))};
    for (int round = 0; round < 4; round++) {
        Item *items[2] = {0};
        for (int side = 0; side < 2; side++) {
            for (size_t i = 0; i < arrlenu(sides[side]); i++) {
                if (partners[side][i] == UNPAIRED)
                    arrput(items[side], ((Item){function_key(&sides[side][i], round), i}));
            }
        }
        pair_up(items, partners);
    }
    Walk walk = {0};
    for (size_t i = 0; i < arrlenu(sides[0]); i++)
        compare_function(diff, &sides[0][i],
                         partners[0][i] == UNPAIRED ? NULL : &sides[1][partners[0][i]], &walk);
    for (size_t i = 0; i < arrlenu(sides[1]); i++) {
        if (partners[1][i] == UNPAIRED)
            compare_function(diff, NULL, &sides[1][i], &walk);
    }
    walk_release(&walk);
    free(partners[0]);
    free(partners[1]);
}

static int64_t growth(const FunctionChange *change)
{
    return (int64_t)(change->after ? change->after->frame.bytes : 0) -
           (int64_t)(change->before ? change->before->frame.bytes : 0);
}

static int by_importance(const void *left, const void *right)
{
    const FunctionChange *a = left;
    const FunctionChange *b = right;
    if (!growth(a) != !growth(b))
        return growth(a) ? -1 : 1;
    if (growth(a) != growth(b))
        return growth(a) > growth(b) ? -1 : 1;
    int order = __builtin_ctz(a->changes) - __builtin_ctz(b->changes);
    return order ? order
                 : strcmp((a->after ? a->after : a->before)->name,
                          (b->after ? b->after : b->before)->name);
}

static void compare_debug_sections(Diff *diff)
{
    SectionDigest *before = diff->before.debug_sections;
    SectionDigest *after = diff->after.debug_sections;
    for (size_t i = 0; i < shlenu(before); i++) {
        if (!after || shget(after, before[i].key) != before[i].value)
            arrput(diff->debug_sections, before[i].key);
    }
    for (size_t i = 0; i < shlenu(after); i++) {
        if (!before || shgeti(before, after[i].key) < 0)
            arrput(diff->debug_sections, after[i].key);
    }
    diff->debug_identical = !diff->debug_sections;
}

static void *read_debug_info(void *build)
{
    build_read_debug_info(build);
    return NULL;
}

bool diff_open(Diff *diff, const char *old_path, const char *new_path, Failure *failure)
{
    *diff = (Diff){0};
    if (!build_open(&diff->before, old_path, failure) ||
        !build_open(&diff->after, new_path, failure))
        return false;
    diff->code_identical = diff->before.code == diff->after.code;
    diff->data_identical = diff->before.data == diff->after.data;
    compare_debug_sections(diff);
    if (!diff->debug_identical) {
        pthread_t thread;
        bool is_parallel = pthread_create(&thread, NULL, read_debug_info, &diff->before) == 0;
        build_read_debug_info(&diff->after);
        if (is_parallel)
            pthread_join(thread, NULL);
        else
            build_read_debug_info(&diff->before);
    }
    compare_functions(diff);
    if (diff->functions)
        qsort(diff->functions, arrlenu(diff->functions), sizeof *diff->functions, by_importance);
    return true;
}
