/* Names the call stacks that the engine's counters stand for, and keeps their tree in bounds. */
#include "core/tools/profile/profile.h"

#include "core/base/containers.h"
#include "core/explain/diagnose/phrase.h"
#include "core/explain/report/report.h"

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
    MAX_NODES_WITH_CALLERS = MAX_PROFILE_COUNTERS / 2,
};

/* An index of Profile.names. */
typedef uint32_t NameId;

enum {
    /* Stands in until the next jump says what runs: a signal handler, or a new stack's code. */
    NOT_YET_KNOWN,
    LOST_CALLERS,
};

typedef struct Profile {
    Symbols *symbols;
    CallNode *tree;  /* by CounterId */
    NameId *name_of; /* likewise */
    uint64_t weight;
    struct {
        char *key;
        bool value; /* it is the address of code that has no symbol */
    } * names;
    struct {
        const char *key; /* a symbol's own pointer, which is quicker to hash than its text */
        NameId value;
    } * by_symbol;
    struct {
        uint64_t key; /* child_key */
        CounterId value;
    } * children;
} Profile;

static NameId intern(Profile *profile, const char *name, bool is_address)
{
    if (shgeti(profile->names, name) < 0)
        shput(profile->names, name, is_address);
    return (NameId)shgeti(profile->names, name);
}

static CounterId add_node(Profile *profile, CounterId parent, NameId name)
{
    arrput(profile->name_of, name);
    return call_tree_add(&profile->tree, parent, profile->names[name].key);
}

static void start(Tool *tool)
{
    Profile *profile = tool->data;
    profile->symbols = tool->machine->symbols;
    sh_new_arena(profile->names);
    intern(profile, "[unknown]", false);
    intern(profile, "[other callers]", false);
    add_node(profile, 0, NOT_YET_KNOWN);
}

static void stop(Tool *tool)
{
    Profile *profile = tool->data;
    arrfree(profile->tree);
    arrfree(profile->name_of);
    shfree(profile->names);
    hmfree(profile->by_symbol);
    hmfree(profile->children);
}

static CodeRange function_at(void *context, GuestAddr pc)
{
    const Profile *profile = ((Tool *)context)->data;
    Symbol symbol;
    return symbols_at(profile->symbols, pc, &symbol) ? (CodeRange){symbol.address, symbol.size}
                                                     : (CodeRange){0};
}

static NameId name_by_symbol(Profile *profile, const char *text)
{
    NameId name = hmget(profile->by_symbol, text);
    if (!name) {
        name = intern(profile, text, false);
        hmput(profile->by_symbol, text, name);
    }
    return name;
}

static NameId name_by_address(Profile *profile, GuestAddr pc)
{
    BacktraceFrame frame = {.pc = pc};
    symbols_locate(profile->symbols, pc, &frame.place, 1);
    frame.place.function = NULL;
    return intern(profile, phrase_function(&frame).text, true);
}

static CounterId open_call_of(const Profile *profile, CounterId node, NameId name)
{
    while (node && profile->name_of[node] != name)
        node = profile->tree[node].parent;
    return node;
}

static uint64_t child_key(CounterId parent, NameId name)
{
    return (uint64_t)parent << 32 | name;
}

static CounterId plain_child(Profile *profile, CounterId parent, NameId name)
{
    uint64_t key = child_key(parent, name);
    CounterId child = hmget(profile->children, key);
    if (child || arrlenu(profile->tree) == MAX_PROFILE_COUNTERS)
        return child ? child : parent;
    child = add_node(profile, parent, name);
    profile->weight += profile->tree[child].depth;
    hmput(profile->children, key, child);
    return child;
}

static CounterId child_of(Profile *profile, CounterId parent, NameId name)
{
    bool folds = profile->tree[parent].depth >= FOLDING_DEPTH || profile->weight > FOLDING_WEIGHT;
    if (!folds)
        return plain_child(profile, parent, name);
    uint64_t key = child_key(parent, name);
    CounterId child = hmget(profile->children, key);
    if (child || (child = open_call_of(profile, parent, name)))
        return child;
    if (profile->weight > MAX_WEIGHT || arrlenu(profile->tree) > MAX_NODES_WITH_CALLERS)
        parent = plain_child(profile, 0, LOST_CALLERS);
    return plain_child(profile, parent, name);
}

/* A jump takes the place of the function that made it, as it does on the guest's stack. */
static CounterId next(void *context, CounterId from, GuestAddr target, Transfer transfer)
{
    Profile *profile = ((Tool *)context)->data;
    NameId present = profile->name_of[from];
    NameId name = NOT_YET_KNOWN;
    Symbol symbol;
    if (target && symbols_at(profile->symbols, target, &symbol))
        name = name_by_symbol(profile, symbol.name);
    else if (transfer == TRANSFER_JUMP && profile->names[present].value)
        name = present;
    else if (target)
        name = name_by_address(profile, target);

    if (transfer == TRANSFER_CALL)
        return child_of(profile, from, name);
    return name == present ? from : child_of(profile, profile->tree[from].parent, name);
}

const CallNode *profile_call_stacks(const Machine *machine)
{
    return ((const Profile *)machine_tool(machine, &profile_tool)->data)->tree;
}

static void add_to_report(Tool *tool, Report *report)
{
    Profile *profile = tool->data;
    for (size_t i = 0; i < arrlenu(profile->tree); i++)
        profile->tree[i].own = profile_counters()[i];
    call_tree_add_up(profile->tree);
    report->profile = profile->tree;
}

const ToolType profile_tool = {
    "profile",
    .data_size = sizeof(Profile),
    .events = {.start = start, .stop = stop, .add_to_report = add_to_report},
    .counts_by_stack = &(const ProfileHooks){NULL, function_at, next},
};
