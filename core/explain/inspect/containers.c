/*
 * Reads the contents of C++'s and Rust's containers. A container that has yet to be constructed is
 * not recognised, and so is shown as it is.
 */
#include "core/explain/inspect/containers.h"

#include "core/base/containers.h"

#include <dwarf.h>
#include <string.h>

// NOLINTBEGIN(misc-no-recursion): scope_enter bounds it

enum {
    DEEPEST_TREE = 128
};

static bool is_named(const Value *value, const char *prefix)
{
    Dwarf_Die die = value->type->die;
    const char *name = value->type->kind == TYPE_STRUCTURE && die.addr ? dwarf_diename(&die) : NULL;
    return name && strncmp(name, prefix, strlen(prefix)) == 0;
}

typedef struct DeepSearch {
    Scope *scope;
    const char *name; /* or NULL for the first pointer */
    Value *found;
    bool is_found;
} DeepSearch;

static bool search_member(void *context, const char *name, const Value *member)
{
    DeepSearch *search = context;
    if (search->name ? name && strcmp(name, search->name) == 0
                     : member->type->kind == TYPE_POINTER) {
        *search->found = *member;
        search->is_found = true;
    } else {
        value_visit_members(search->scope, member, search_member, search);
    }
    return !search->is_found;
}

// NOLINTEND(misc-no-recursion)

/* At any depth, since each release of a library wraps its members in other structures. */
static bool find_word(Scope *scope, const Value *whole, const char *name, Value *member,
                      uint64_t *word)
{
    DeepSearch search = {scope, name, .found = member};
    value_visit_members(scope, whole, search_member, &search);
    *word = 0;
    return search.is_found && value_read(scope, member, word, scope_word_size(scope));
}

static const Type *type_parameter(Scope *scope, const Type *type, unsigned index)
{
    Dwarf_Die parent = type->die;
    FOR_EACH_CHILD (die, &parent) {
        if (dwarf_tag(&die) == DW_TAG_template_type_parameter && index-- == 0)
            return type_of_die(scope, &die);
    }
    return NULL;
}

bool container_array(Scope *scope, const Value *whole, Value *array)
{
    Value first;
    Value other;
    uint64_t start;
    uint64_t count;
    const Type *element = NULL;
    const bool is_string = is_named(whole, "basic_string<");
    if ((is_string || is_named(whole, "&[") || is_named(whole, "&mut [")) &&
        find_word(scope, whole, is_string ? "_M_p" : "data_ptr", &first, &start) &&
        find_word(scope, whole, is_string ? "_M_string_length" : "length", &other, &count)) {
        element = type_target(scope, first.type);
    } else if (is_named(whole, "vector<") && find_word(scope, whole, "_M_start", &first, &start) &&
               first.type->kind == TYPE_POINTER &&
               find_word(scope, whole, "_M_finish", &other, &count)) {
        element = type_target(scope, first.type);
        count = element->size && (count - start) % element->size == 0
                    ? (count - start) / element->size
                    : UINT64_MAX;
    } else if ((is_named(whole, "Vec<") || is_named(whole, "String")) &&
               (value_member(scope, whole, "buf", &other) ||
                value_member(scope, whole, "vec", &other)) &&
               find_word(scope, whole, "pointer", &first, &start) &&
               find_word(scope, whole, "len", &other, &count)) {
        element = is_named(whole, "String") ? &type_char : type_parameter(scope, whole->type, 0);
    }
    uint8_t byte;
    GuestMemory *memory = scope->machine->memory;
    if (!element || !element->size || count > UINT32_MAX / element->size ||
        (count && (!mem_peek(memory, start, &byte, 1) ||
                   !mem_peek(memory, start + count * element->size - 1, &byte, 1))))
        return false;
    *array = value_at(type_array_of(scope, element, count), start);
    if (!count && element == &type_char)
        *array = (Value){array->type, .bytes = (const uint8_t *)""};
    return true;
}

static bool widen_alignment(void *context, const char *name, const Value *member);

typedef struct Alignment {
    Scope *scope;
    uint64_t bytes;
} Alignment;

// NOLINTBEGIN(misc-no-recursion): scope_enter bounds it

static uint64_t type_alignment(Scope *scope, const Type *type)
{
    while (type->kind == TYPE_ARRAY)
        type = type->target;
    Alignment alignment = {scope, type_is_scalar(type) && type->size ? type->size : 1};
    value_visit_members(scope, &(Value){.type = type}, widen_alignment, &alignment);
    return alignment.bytes;
}

static bool widen_alignment(void *context, const char *name, const Value *member)
{
    (void)name;
    Alignment *alignment = context;
    alignment->bytes = max_u64(alignment->bytes, type_alignment(alignment->scope, member->type));
    return true;
}

// NOLINTEND(misc-no-recursion)

/* A node's links come first, and then its element. */
static GuestAddr element_address(Scope *scope, GuestAddr node, unsigned links, const Type *element)
{
    const unsigned word = scope_word_size(scope);
    return node + align_up((uint64_t)links * word, type_alignment(scope, element));
}

/* A tree's node has a colour, a parent, and a left and a right child. */
static GuestAddr next_in_tree(Machine *machine, GuestAddr node, unsigned word)
{
    GuestAddr next = machine_word_at(machine, node + 3UL * word);
    for (unsigned depth = 0; depth < DEEPEST_TREE; depth++) {
        const GuestAddr other = machine_word_at(machine, next ? next + 2UL * word : node + word);
        if (next && !other)
            return next;
        if (!next && machine_word_at(machine, other + 3UL * word) != node)
            return other;
        *(next ? &next : &node) = other;
    }
    return 0;
}

bool container_nodes(Scope *scope, const Value *whole, size_t most, Value **elements, bool *is_map)
{
    static const struct {
        const char *first, *count, *holder;
        unsigned links;
    } shapes[] = {
        {"_M_left", "_M_node_count", "_M_t", 4},
        {"_M_nxt", "_M_element_count", "_M_h", 1},
        {"_M_next", "_M_size", NULL, 2},
    };
    *is_map = is_named(whole, "map<") || is_named(whole, "multimap<") ||
              is_named(whole, "unordered_map<");
    const bool is_set = is_named(whole, "set<") || is_named(whole, "multiset<") ||
                        is_named(whole, "unordered_set<");
    const size_t kind = is_named(whole, "list<") ? 2 : is_named(whole, "unordered_");
    Value member;
    uint64_t node;
    uint64_t count;
    Value holder = *whole;
    if ((!*is_map && !is_set && kind != 2) ||
        (shapes[kind].holder && !value_member(scope, whole, shapes[kind].holder, &holder)) ||
        !find_word(scope, &holder, shapes[kind].count, &member, &count) || count > UINT32_MAX ||
        !find_word(scope, &holder, shapes[kind].first, &member, &node))
        return false;
    const Type *element =
        *is_map ? type_parameter(scope, holder.type, 1) : type_parameter(scope, whole->type, 0);
    *elements = NULL;
    for (; element && node && arrlenu(*elements) < min_u64(count, most);
         node = kind ? machine_word_at(scope->machine, node)
                     : next_in_tree(scope->machine, node, scope_word_size(scope)))
        arrput(*elements,
               value_at(element, element_address(scope, node, shapes[kind].links, element)));
    if (element && arrlenu(*elements) == min_u64(count, most))
        return true;
    arrfree(*elements);
    return false;
}

bool container_pointer(Scope *scope, const Value *whole, Value *pointer)
{
    uint64_t word;
    if (is_named(whole, "shared_ptr<") || is_named(whole, "weak_ptr<"))
        return find_word(scope, whole, "_M_ptr", pointer, &word);
    /* A deleter that is a function comes before the pointer. */
    return is_named(whole, "unique_ptr<") && whole->type->size == scope_word_size(scope) &&
           find_word(scope, whole, NULL, pointer, &word);
}
