#include "core/profile/profile.h"

#include "core/base/containers.h"
#include "core/report/phrase.h"

/*
 * Irregular recursion has a new stack for almost every call, so the tree needs bounds. Its weight
 * is the sum of its nodes' depths, which the size of a folded file follows.
 */
enum {
    /* Past either, a recursive call counts as the call of that function that is open already. */
    FOLDING_DEPTH = 128,
    FOLDING_WEIGHT = 1 << 21,
    /* Past either, new stacks lose their callers. */
    MAX_WEIGHT = 1 << 24,
    MAX_NODES_WITH_CALLERS = MAX_TALLIES / 2,
};

typedef struct ChildKey {
    const char *name;
    uint64_t parent;
} ChildKey;

struct Profile {
    Symbols *symbols;
    CallNode *tree; /* by TallyId */
    uint64_t weight;
    struct {
        char *key;
        bool value; /* it is a symbol, not the address of code without one */
    } * names;
    struct {
        ChildKey key;
        TallyId value;
    } * children;
};

/* Stands in until the next jump says what runs: a signal handler, or a new stack's first code. */
static const char not_yet_known[] = "[unknown]";
static const char lost_callers[] = "[other callers]";

Profile *profile_create(Symbols *symbols)
{
    Profile *profile = NEW(Profile);
    profile->symbols = symbols;
    sh_new_arena(profile->names);
    call_tree_add(&profile->tree, 0, not_yet_known);
    return profile;
}

void profile_destroy(Profile *profile)
{
    if (!profile)
        return;
    arrfree(profile->tree);
    shfree(profile->names);
    hmfree(profile->children);
    free(profile);
}

static CodeRange function_at(void *context, GuestAddr pc)
{
    const Profile *profile = context;
    Symbol symbol;
    return symbols_at(profile->symbols, pc, &symbol) ? (CodeRange){symbol.address, symbol.size}
                                                     : (CodeRange){0};
}

static const char *intern(Profile *profile, const char *name, bool is_symbol)
{
    if (shgeti(profile->names, name) < 0)
        shput(profile->names, name, is_symbol);
    return shgetp(profile->names, name)->key;
}

static const char *name_by_address(Profile *profile, GuestAddr pc)
{
    BacktraceFrame frame = {.pc = pc};
    symbols_locate(profile->symbols, pc, &frame.place, 1);
    frame.place.function = NULL;
    return intern(profile, phrase_function(&frame).text, false);
}

static TallyId open_call_of(const Profile *profile, TallyId node, const char *name)
{
    while (node && profile->tree[node].name != name)
        node = profile->tree[node].parent;
    return node;
}

static TallyId plain_child(Profile *profile, TallyId parent, const char *name)
{
    ChildKey key = {name, parent};
    TallyId child = hmget(profile->children, key);
    if (child || arrlenu(profile->tree) == MAX_TALLIES)
        return child ? child : parent;
    child = call_tree_add(&profile->tree, parent, name);
    profile->weight += profile->tree[child].depth;
    hmput(profile->children, key, child);
    return child;
}

static TallyId child_of(Profile *profile, TallyId parent, const char *name)
{
    ChildKey key = {name, parent};
    TallyId child = hmget(profile->children, key);
    if (!child &&
        (profile->tree[parent].depth >= FOLDING_DEPTH || profile->weight > FOLDING_WEIGHT))
        child = open_call_of(profile, parent, name);
    if (child)
        return child;
    if (profile->weight > MAX_WEIGHT || arrlenu(profile->tree) > MAX_NODES_WITH_CALLERS)
        parent = plain_child(profile, 0, lost_callers);
    return plain_child(profile, parent, name);
}

static bool is_named_by_address(Profile *profile, const char *name)
{
    return name != not_yet_known && !shget(profile->names, name);
}

/* A jump takes the place of the function that made it, as it does on the guest's stack. */
static TallyId next(void *context, TallyId from, GuestAddr target, Transfer transfer)
{
    Profile *profile = context;
    const char *present = profile->tree[from].name;
    Symbol symbol;
    const char *name = not_yet_known;
    if (target && symbols_at(profile->symbols, target, &symbol))
        name = intern(profile, symbol.name, true);
    else if (transfer == TRANSFER_JUMP && is_named_by_address(profile, present))
        name = present;
    else if (target)
        name = name_by_address(profile, target);

    if (transfer == TRANSFER_CALL)
        return child_of(profile, from, name);
    return name == present ? from : child_of(profile, profile->tree[from].parent, name);
}

TallyHooks profile_hooks(Profile *profile)
{
    return (TallyHooks){profile, function_at, next};
}

const CallNode *profile_tree(Profile *profile)
{
    for (size_t i = 0; i < arrlenu(profile->tree); i++)
        profile->tree[i].own = tally_counts()[i];
    call_tree_add_up(profile->tree);
    return profile->tree;
}
