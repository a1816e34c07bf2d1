/*
 * Names an address by the variables that lead to it. A pointer is followed only if the thread has
 * just read it, or holds it in a local variable, so the name is the one that the source line uses.
 */
#include "core/debug/origin/slice/named_values.h"

#include "core/debug/origin/slice/source_text.h"

#include <inttypes.h>
#include <string.h>

// NOLINTBEGIN(misc-no-recursion): types are finite, and MOST_POINTERS bounds the rest

enum {
    RECENT_INSTRUCTIONS = 48,
    MOST_POINTERS = 3, /* in one name, as in a->b->c->d */
};

typedef struct Naming {
    Scope *scope;
    GuestAddr address;
    unsigned size;           /* of the access */
    GuestAddr *recent_loads; /* an stb_ds array, latest first */
    GuestAddr *bases;        /* the same: what the address may have been computed from */
    GuestAddr *arrays;       /* those of them to which a variable was added */
    GuestAddr base_register; /* the value of the one that the access went through */
    const char *line;        /* only the locals that it names count; or NULL */
    bool is_slot;
    bool stops_at_array;
    bool needs_recent_load; /* of a pointer that is in memory */
    bool is_parameter;
    unsigned pointers; /* that may still be followed */
    Named found;
    Named outer; /* the variable or the pointer's target that it was found in */
    bool is_through_pointer;
} Naming;

static bool consider(Naming *naming, Named candidate, bool is_pointer);

static bool note_open_end(void *context, const char *name, const Value *member)
{
    (void)name;
    *(bool *)context = member->type->kind == TYPE_ARRAY && member->type->count <= 1;
    return true;
}

/* What lies past such a structure is more of its last member, and not a second structure. */
static bool ends_in_flexible_array(Scope *scope, const Value *value)
{
    bool found = false;
    value_visit_members(scope, value, note_open_end, &found);
    return found;
}

static bool consider_target(Naming *naming, Named pointer)
{
    Scope *scope = naming->scope;
    const Type *type = pointer.value.type;
    uint64_t start = 0;
    if (!naming->pointers || (type->kind != TYPE_POINTER && type->kind != TYPE_REFERENCE) ||
        !value_read(scope, &pointer.value, &start, scope_word_size(scope)) || !start)
        return false;
    /* A variable that is not yet set may hold the same address by chance. */
    if (naming->needs_recent_load && pointer.value.in_memory &&
        !is_among(naming->recent_loads, pointer.value.address))
        return false;
    Named target = {pointer.name, .value = value_at(type_target(scope, type), start)};
    const uint64_t size = target.value.type->size;
    if (target.value.type->kind == TYPE_VOID || target.value.type->kind == TYPE_FUNCTION || !size)
        return false;
    bool is_pointer = type->kind == TYPE_POINTER;
    /* A fixed offset past a structure is more often a member of a larger one that it begins. */
    if (is_pointer && naming->address >= start + size && size >= naming->size &&
        is_among(type_is_scalar(target.value.type) ? naming->bases : naming->arrays, start) &&
        naming->address - start < UINT32_MAX / 2 && !ends_in_flexible_array(scope, &target.value)) {
        const uint64_t index = (naming->address - start) / size;
        target.name =
            scope_printf(scope, "%s[%" PRIu64 "]", name_as_operand(scope, pointer.name), index);
        target.value.address += index * size;
        is_pointer = false;
    }
    naming->pointers--;
    const bool found = consider(naming, target, is_pointer);
    naming->pointers++;
    naming->is_parameter &= !found;
    return found;
}

/* With `is_pointer`, the candidate's name is that of a pointer to its value. */
static bool consider(Naming *naming, Named candidate, bool is_pointer)
{
    Scope *scope = naming->scope;
    if (value_holds(&candidate.value, naming->address)) {
        naming->found = named_part_at(scope, candidate, is_pointer, naming->address, naming->size,
                                      naming->stops_at_array, naming->line);
        naming->outer = candidate;
        naming->is_through_pointer = is_pointer;
        return true;
    }
    if (!is_pointer && type_is_scalar(candidate.value.type))
        return consider_target(naming, candidate);
    for (size_t i = 0; naming->pointers && i < arrlenu(naming->recent_loads); i++) {
        const GuestAddr loaded = naming->recent_loads[i];
        if (value_holds(&candidate.value, loaded) &&
            consider_target(naming, named_part_at(scope, candidate, is_pointer, loaded,
                                                  scope_word_size(scope), false, naming->line)))
            return true;
    }
    return false;
}

static bool consider_local(void *context, const char *name, const Value *value)
{
    Naming *naming = context;
    /* The debug info may place a variable in the member that it is a copy of. */
    if (!naming->is_slot && value_holds(value, naming->address) && type_is_scalar(value->type) &&
        !thread_with_stack_at(naming->scope->machine, naming->address))
        return true;
    /* A pointer that the line only assigns has yet to get its value. C++ need not write `this`. */
    const bool is_base = type_is_scalar(value->type) && !value_holds(value, naming->address);
    return (naming->line && strcmp(name, "this") != 0 &&
            !line_has(naming->line, name, is_base ? MENTION_READS : MENTION_ANY)) ||
           !consider(naming, (Named){name, .value = *value}, false);
}

static bool consider_locals(Naming *naming)
{
    for (int parameters = 0; parameters < 2 && !naming->found.name; parameters++) {
        naming->is_parameter = parameters;
        names_visit_locals(naming->scope, parameters, consider_local, naming);
    }
    naming->is_parameter &= naming->found.name != NULL;
    return naming->found.name != NULL;
}

static bool consider_global(Naming *naming, GuestAddr address)
{
    Named global;
    return named_global_at(naming->scope, address, &global) && consider(naming, global, false);
}

static bool is_hidden(Scope *scope, const Named *global)
{
    Value meant;
    const bool is_named = names_find_value(scope, global->name, &meant);
    scope->failed = false;
    return is_named && meant.address != global->value.address;
}

/* The shortest name wins. */
static bool find_name(Naming *naming)
{
    /* A local of the same name may well point to the global. */
    Named global;
    const bool is_global = named_global_at(naming->scope, naming->address, &global);
    /* An array of bytes that is read by words is the memory of a pool. */
    const bool is_storage = is_global && global.value.type->kind == TYPE_ARRAY &&
                            global.value.type->target->size == 1 && naming->size > 1;
    if (is_global && !is_hidden(naming->scope, &global) && global_is_typed(&global.value) &&
        !is_storage && consider(naming, global, false))
        return true;
    for (naming->pointers = 0; naming->pointers <= MOST_POINTERS; naming->pointers++) {
        if (consider_locals(naming))
            return true;
        for (size_t i = 0; naming->pointers && i < arrlenu(naming->recent_loads); i++) {
            if (consider_global(naming, naming->recent_loads[i]))
                return true;
        }
    }
    naming->pointers = 0;
    return is_global && !naming->line && consider(naming, global, false);
}

static void add_bases(Naming *naming, const DataNode *node)
{
    if (node->op != DATA_ADD)
        return;
    for (int i = 0; i < 2; i++) {
        const DataNode *base = i ? node->b : node->a;
        arrput(naming->bases, base->value);
        if (node->a->op != DATA_CONSTANT && node->b->op != DATA_CONSTANT)
            arrput(naming->arrays, base->value);
        add_bases(naming, base);
    }
}

// NOLINTEND(misc-no-recursion)

static bool add_recent_loads(Past *past, const Site *site, Naming *naming)
{
    if (!past_go(past, site->moment))
        return false;
    const size_t calls =
        call_depth_of(past->debugger, past_thread(past)).calls - site->library_calls;
    for (uint64_t back = 1; back <= min_u64(RECENT_INSTRUCTIONS, site->moment); back++) {
        const Executed *executed = past_executed(past, site->moment - back);
        /* An earlier call may have had a variable of its own in the same slot. */
        if (!executed || executed->thread != site->thread || executed->depth.calls < calls)
            break;
        for (GuestAddr at = executed->loaded.start; at < executed->loaded.end;
             at += past_word_size(past))
            arrput(naming->recent_loads, at);
    }
    /* Unoptimised code adds the index in an instruction of its own. */
    if (naming->base_register && site->moment && past_go(past, site->moment - 1)) {
        const DataFlow *flow = past_flow(past);
        for (size_t i = 0; i < flow->write_count; i++) {
            if (flow->writes[i].value->value == naming->base_register)
                add_bases(naming, flow->writes[i].value);
        }
    }
    return past_go(past, site->moment);
}

Scope scope_of_site(Past *past, const Site *site)
{
    FrameWalk walk = frames_begin_innermost(past->machine, past_thread(past), MOST_FRAMES);
    frames_skip_to(&walk, site->row);
    frames_end(&walk);
    return scope_open(past->machine, past->debugger->names, past_thread(past), &walk.frame);
}

/* `place` may be NULL. */
static void describe_access(Past *past, SliceStep *step, const DataNode *address, TypedPlace *place)
{
    Naming naming = {.address = step->address,
                     .size = step->size,
                     .is_slot = step->is_slot,
                     .base_register = address->op == DATA_ADD ? address->a->value : address->value};
    add_bases(&naming, address);
    if (step->is_slot || !site_has_lines(&step->site) ||
        add_recent_loads(past, &step->site, &naming)) {
        Scope scope = scope_of_site(past, &step->site);
        naming.scope = &scope;
        /* Two variables may point to the same object. */
        char *line = step->is_slot ? NULL : site_source_line(&step->site);
        naming.line = line;
        naming.needs_recent_load = true;
        const bool is_sure = !step->is_slot && find_name(&naming);
        naming.needs_recent_load = false;
        const bool is_on_line = is_sure || (line && find_name(&naming));
        naming.line = NULL;
        free(line);
        if (is_on_line || (step->is_slot ? consider_locals(&naming) : find_name(&naming))) {
            step->name = phrase("%s", naming.found.name);
            step->is_parameter = naming.is_parameter;
            if (place && is_sure && naming.is_through_pointer)
                *place = typed_place_of(&scope, &naming.outer, &naming.found);
        }
        scope_close(&scope);
    }
    arrfree(naming.recent_loads);
    arrfree(naming.bases);
    arrfree(naming.arrays);
}

void name_access(Past *past, SliceStep *step, const DataNode *address)
{
    /* An old core has moved an unaligned access, to a place that the source does not name. */
    if (!cpu_model_has(past->machine->target.cpu, FEATURE_V6) && step->address < address->value)
        return;
    describe_access(past, step, address, NULL);
}

Phrase name_of_access(Past *past, SliceStep access)
{
    const DataNode *node = past_go(past, access.site.moment)
                               ? address_node(past, access.address, access.kind == STEP_STORE)
                               : NULL;
    if (node)
        name_access(past, &access, node);
    return access.name;
}

TypedPlace place_through_pointer(Past *past, const SliceStep *access)
{
    SliceStep step = *access;
    TypedPlace place = {0};
    const DataNode *address =
        !step.is_slot && site_is_in_program(&step.site) && past_go(past, step.site.moment)
            ? address_node(past, step.address, step.kind == STEP_STORE)
            : NULL;
    if (address)
        describe_access(past, &step, address, &place);
    return place;
}

Object member_array_at(Past *past, const SliceStep *step, GuestAddr address)
{
    Object object = {.kind = OBJECT_NONE};
    Naming naming = {.address = address, .stops_at_array = true};
    if (site_has_lines(&step->site) && add_recent_loads(past, &step->site, &naming)) {
        Scope scope = scope_of_site(past, &step->site);
        naming.scope = &scope;
        /* Only DWARF's own structures have members, so an array made up of bytes has no dot. */
        if (find_name(&naming) && naming.found.value.type->kind == TYPE_ARRAY &&
            strpbrk(naming.found.name, ".>") && naming.found.value.type->count > 1) {
            object = object_of_named(&scope, OBJECT_MEMBER, naming.found);
            object.is_first_member = naming.outer.value.address == object.start;
        }
        scope_close(&scope);
    }
    arrfree(naming.recent_loads);
    return object;
}
