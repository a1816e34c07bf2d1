/*
 * Names an address by the variables that lead to it. A pointer is followed only if the thread has
 * just read it, or holds it in a local variable, so the name is the one that the source line uses.
 */
#include "core/debug/origin/slice/objects.h"

#include "core/base/containers.h"
#include "core/debug/origin/slice/source_text.h"
#include "core/explain/inspect/location.h"
#include "core/explain/inspect/names.h"

#include <dwarf.h>
#include <inttypes.h>
#include <string.h>

// NOLINTBEGIN(misc-no-recursion): types are finite, and MOST_POINTERS bounds the rest

enum {
    RECENT_INSTRUCTIONS = 48,
    MOST_POINTERS = 3, /* in one name, as in a->b->c->d */
    MOST_FRAMES = 256,
};

typedef struct Named {
    const char *name;
    Value value;
    bool may_be_punned; /* it lies in a union, or in an array of numbers */
} Named;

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

static bool holds(const Value *value, GuestAddr address)
{
    return value->in_memory && address - value->address < value->type->size;
}

typedef struct MemberSearch {
    GuestAddr address;
    unsigned size; /* of the access */
    Named member;
    unsigned found; /* more than one in a union */
    bool is_exact;  /* only members that are the access's very bytes are counted */
} MemberSearch;

static bool find_member(void *context, const char *name, const Value *member)
{
    MemberSearch *search = context;
    if (holds(member, search->address) && (!search->is_exact || !type_is_scalar(member->type) ||
                                           member->type->size == search->size)) {
        search->member = search->found ? search->member : (Named){name, .value = *member};
        search->found++;
    }
    return true;
}

static bool is_union(const Type *type)
{
    Dwarf_Die die = type->die;
    return die.addr && dwarf_tag(&die) == DW_TAG_union_type;
}

/* Which member of a union the program meant is known only if the size of the access tells. */
static MemberSearch member_at(Scope *scope, const Value *whole, GuestAddr address, unsigned size)
{
    MemberSearch search = {address, size, .is_exact = is_union(whole->type)};
    value_visit_members(scope, whole, find_member, &search);
    search.found = search.is_exact ? search.found == 1 : search.found;
    return search;
}

/* `->` and `[]` bind more tightly than `*`. */
static const char *as_operand(Scope *scope, const char *name)
{
    return name[0] == '*' ? scope_printf(scope, "(%s)", name) : name;
}

/* Goes down from a structure or an array to its part at the address. */
static Named narrow(Scope *scope, Named whole, bool is_pointer, GuestAddr address, unsigned size,
                    bool stops_at_array)
{
    for (unsigned depth = 0; depth < DEEPEST_NESTING; depth++) {
        const Type *type = whole.value.type;
        const MemberSearch search = member_at(scope, &whole.value, address, size);
        whole.may_be_punned |=
            is_union(type) || (type->kind == TYPE_ARRAY && type_is_integral(type->target));
        /* A library's private members mean nothing to the programmer. */
        if (search.found && search.member.name && strncmp(search.member.name, "_M_", 3) == 0)
            break;
        if (search.found && search.member.name) {
            whole.name = scope_printf(scope, "%s%s%s", as_operand(scope, whole.name),
                                      is_pointer ? "->" : ".", search.member.name);
            is_pointer = false;
        }
        if (search.found) {
            whole.value = search.member.value;
            continue;
        }
        if (type->kind != TYPE_ARRAY || !type->target->size ||
            (stops_at_array && type_is_scalar(type->target)))
            break;
        const uint64_t index = (address - whole.value.address) / type->target->size;
        whole.name = scope_printf(scope, is_pointer ? "(*%s)[%" PRIu64 "]" : "%s[%" PRIu64 "]",
                                  whole.name, index);
        whole.value = value_part(scope, &whole.value, type->target, index * type->target->size);
        is_pointer = false;
    }
    if (is_pointer)
        whole.name = scope_printf(scope, "*%s", whole.name);
    return whole;
}

static bool consider(Naming *naming, Named candidate, bool is_pointer);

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
        naming->address - start < UINT32_MAX / 2) {
        const uint64_t index = (naming->address - start) / size;
        target.name =
            scope_printf(scope, "%s[%" PRIu64 "]", as_operand(scope, pointer.name), index);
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
    if (holds(&candidate.value, naming->address)) {
        naming->found = narrow(scope, candidate, is_pointer, naming->address, naming->size,
                               naming->stops_at_array);
        naming->outer = candidate;
        naming->is_through_pointer = is_pointer;
        return true;
    }
    if (!is_pointer && type_is_scalar(candidate.value.type))
        return consider_target(naming, candidate);
    for (size_t i = 0; naming->pointers && i < arrlenu(naming->recent_loads); i++) {
        const GuestAddr loaded = naming->recent_loads[i];
        if (holds(&candidate.value, loaded) &&
            consider_target(naming, narrow(scope, candidate, is_pointer, loaded,
                                           scope_word_size(scope), false)))
            return true;
    }
    return false;
}

static const GuestThread *thread_with_stack_at(Machine *machine, GuestAddr address)
{
    for (size_t i = 0; i < arrlenu(machine->threads); i++) {
        const Stack *stack = machine_thread_stack(machine, machine->threads[i]);
        if (stack && stack_spec(stack)->top - address - 1 < stack_high_water(stack))
            return machine->threads[i];
    }
    return NULL;
}

static bool consider_local(void *context, const char *name, const Value *value)
{
    Naming *naming = context;
    /* The debug info may place a variable in the member that it is a copy of. */
    if (!naming->is_slot && holds(value, naming->address) && type_is_scalar(value->type) &&
        !thread_with_stack_at(naming->scope->machine, naming->address))
        return true;
    return (naming->line && !line_has(naming->line, name, MENTION_ANY)) ||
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

/* Without debug info it is an array of bytes. A function's static has a suffix, as in "count.1". */
static bool global_at(Scope *scope, GuestAddr address, Named *global)
{
    Symbol symbol;
    if (!symbols_at(scope->machine->symbols, address, &symbol) || symbol.is_function ||
        !symbol.size)
        return false;
    global->name = scope_printf(scope, "%.*s", (int)strcspn(symbol.name, ".@"), symbol.name);
    const bool is_named = global->name[0] && names_find_value(scope, global->name, &global->value);
    const bool is_other = !is_named || global->value.address != symbol.address;
    scope->failed = false;
    Entry entry;
    if (is_other && names_find_static_at(scope, symbol.address, &entry) &&
        dwarf_diename(&entry.die)) {
        global->name = dwarf_diename(&entry.die);
        global->value = location_value(scope, &entry);
    } else if (is_other) {
        global->value = (Value){0};
    }
    if (!global->value.in_memory || global->value.type->size != symbol.size)
        global->value = value_at(type_of_size(scope, symbol.size), symbol.address);
    scope->failed = false;
    return global->name[0];
}

static bool consider_global(Naming *naming, GuestAddr address)
{
    Named global;
    return global_at(naming->scope, address, &global) && consider(naming, global, false);
}

static bool is_typed(const Value *global)
{
    return global->type->die.addr || global->type->target != type_integer(1, false);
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
    const bool is_global = global_at(naming->scope, naming->address, &global);
    if (is_global && !is_hidden(naming->scope, &global) && is_typed(&global.value) &&
        consider(naming, global, false))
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
    for (uint64_t back = 1; back <= min_u64(RECENT_INSTRUCTIONS, site->moment); back++) {
        const Executed *executed = past_executed(past, site->moment - back);
        if (!executed || executed->thread != site->thread)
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

static bool has_lines(const Site *site)
{
    return site->row < arrlenu(site->backtrace.frames) &&
           site->backtrace.frames[site->row].place.line;
}

static TypedPlace typed_place(Scope *scope, const Named *whole, const Named *part)
{
    const Type *type = part->value.type;
    if (part->may_be_punned || !type_is_scalar(type) || type->size == 1 || !type->die.addr)
        return (TypedPlace){0};
    const bool is_pointer = type->kind == TYPE_POINTER || type->kind == TYPE_REFERENCE;
    return (TypedPlace){true,
                        phrase("%s", part->name),
                        phrase_name(type_name(scope, type)),
                        is_pointer,
                        is_pointer && type_target(scope, type)->kind == TYPE_VOID,
                        phrase_name(type_name(scope, whole->value.type)),
                        whole->value.address,
                        whole->value.type->size};
}

/* `place` may be NULL. */
static void describe_access(Past *past, SliceStep *step, const DataNode *address, TypedPlace *place)
{
    Naming naming = {.address = step->address,
                     .size = step->size,
                     .is_slot = step->is_slot,
                     .base_register = address->op == DATA_ADD ? address->a->value : address->value};
    add_bases(&naming, address);
    if (step->is_slot || !has_lines(&step->site) || add_recent_loads(past, &step->site, &naming)) {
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
                *place = typed_place(&scope, &naming.outer, &naming.found);
        }
        scope_close(&scope);
    }
    arrfree(naming.recent_loads);
    arrfree(naming.bases);
    arrfree(naming.arrays);
}

void name_access(Past *past, SliceStep *step, const DataNode *address)
{
    describe_access(past, step, address, NULL);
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

static Phrase declaration_of(Dwarf_Die *die)
{
    int line;
    const char *file = dwarf_decl_file(die);
    return file && dwarf_decl_line(die, &line) == 0 ? phrase("%s:%d", basename(file), line)
                                                    : (Phrase){""};
}

static Phrase phrase_last_array(Scope *scope, const Type *structure)
{
    Phrase text = {""};
    Dwarf_Die whole = structure->die;
    if (structure->kind != TYPE_STRUCTURE || !whole.addr)
        return text;
    FOR_EACH_CHILD (die, &whole) {
        if (dwarf_tag(&die) != DW_TAG_member || !dwarf_diename(&die) ||
            dwarf_diename(&die)[0] == '_')
            continue;
        const Type *type = type_of_die(scope, &die);
        if (type->kind == TYPE_ARRAY && declaration_of(&die).text[0])
            text = phrase("`%s` (%s), is declared at %s", dwarf_diename(&die),
                          phrase_bytes(type->size).text, declaration_of(&die).text);
    }
    return text;
}

static Object object_of(Scope *scope, ObjectKind kind, Named named)
{
    return (Object){kind,
                    named.value.address,
                    named.value.type->size,
                    phrase("%s", named.name),
                    .last_array = phrase_last_array(scope, named.value.type),
                    .element_size =
                        named.value.type->kind == TYPE_ARRAY ? named.value.type->target->size : 0,
                    .is_scalar = type_is_scalar(named.value.type),
                    .is_pointer = named.value.type->kind == TYPE_POINTER};
}

static Object variable_of(Scope *scope, ObjectKind kind, Named named, GuestAddr address)
{
    Object object = object_of(scope, kind, named);
    const Named part = narrow(scope, named, false, address, 0, false);
    object.place = typed_place(scope, &named, &part);
    return object;
}

Object member_array_at(Past *past, const SliceStep *step, GuestAddr address)
{
    Object object = {.kind = OBJECT_NONE};
    Naming naming = {.address = address, .stops_at_array = true};
    if (has_lines(&step->site) && add_recent_loads(past, &step->site, &naming)) {
        Scope scope = scope_of_site(past, &step->site);
        naming.scope = &scope;
        /* Only DWARF's own structures have members, so an array made up of bytes has no dot. */
        if (find_name(&naming) && naming.found.value.type->kind == TYPE_ARRAY &&
            strpbrk(naming.found.name, ".>") && naming.found.value.type->count > 1) {
            object = object_of(&scope, OBJECT_MEMBER, naming.found);
            object.is_first_member = naming.outer.value.address == object.start;
        }
        scope_close(&scope);
    }
    arrfree(naming.recent_loads);
    return object;
}

static Phrase local_declaration(Scope *scope, const char *name)
{
    Blocks *blocks = scope_alloc(scope, sizeof *blocks);
    blocks_of_frame(scope->machine, &scope->frame, blocks);
    for (size_t i = blocks->count; i-- > 0;) {
        FOR_EACH_CHILD (die, &blocks->dies[i]) {
            if (dwarf_diename(&die) && strcmp(dwarf_diename(&die), name) == 0)
                return declaration_of(&die);
        }
    }
    return (Phrase){""};
}

static bool find_whole_local(void *context, const char *name, const Value *value)
{
    Naming *naming = context;
    if (holds(value, naming->address))
        naming->found = (Named){name, .value = *value};
    return !naming->found.name;
}

static Object object_on_stack(Past *past, const GuestThread *thread, GuestAddr address)
{
    Object object = {.kind = OBJECT_NONE};
    FrameWalk walk = frames_begin_innermost(past->machine, thread, MOST_FRAMES);
    const CallFrame *calls = walk.chain.frames;
    size_t owner = 0;
    while (owner + 1 < min_u64(walk.chain.count, MOST_FRAMES) &&
           address - calls[owner].sp >= calls[owner].bytes)
        owner++;
    if (owner + 1 < min_u64(walk.chain.count, MOST_FRAMES)) {
        do {
            if (walk.frame.call != owner)
                continue;
            Scope scope = scope_open(past->machine, past->debugger->names, thread, &walk.frame);
            Naming naming = {&scope, .address = address};
            for (int parameters = 0; parameters < 2 && !naming.found.name; parameters++)
                names_visit_locals(&scope, parameters, find_whole_local, &naming);
            const BacktraceFrame frame = {frame_address(&walk.frame), .place = walk.frame.place};
            object =
                (Object){OBJECT_FRAME, calls[owner].sp, calls[owner].bytes,
                         .name = frame.place.function ? phrase_function(&frame) : (Phrase){""}};
            if (naming.found.name) {
                object = variable_of(&scope, OBJECT_LOCAL, naming.found, address);
                object.declared = local_declaration(&scope, naming.found.name);
            }
            scope_close(&scope);
        } while (object.kind != OBJECT_LOCAL && walk.frame.call <= owner && frames_next(&walk));
        object.thread = thread->id;
        object.outward = owner;
        object.call = calls[owner + 1];
    }
    frames_end(&walk);
    return object;
}

static bool find_register_local(void *context, const char *name, const Value *value)
{
    Naming *naming = context;
    if (value->home && value->home->offset == naming->address)
        naming->found = (Named){name, .value = *value};
    return !naming->found.name;
}

Object variable_in_register(Past *past, const Site *site, uint64_t place)
{
    Object object = {.kind = OBJECT_NONE};
    if (!has_lines(site) || !past_go(past, site->moment))
        return object;
    const GuestThread *thread = past_thread(past);
    FrameWalk walk = frames_begin_innermost(past->machine, thread, MOST_FRAMES);
    do {
        Scope scope = scope_open(past->machine, past->debugger->names, thread, &walk.frame);
        Naming naming = {&scope, .address = place};
        names_visit_locals(&scope, false, find_register_local, &naming);
        if (naming.found.name) {
            object = object_of(&scope, OBJECT_LOCAL, naming.found);
            object.declared = local_declaration(&scope, naming.found.name);
        }
        scope_close(&scope);
    } while (object.kind == OBJECT_NONE && frames_next(&walk) && !walk.frame.call);
    frames_end(&walk);
    return object;
}

Object variable_at(Past *past, GuestAddr address, uint64_t moment)
{
    Object object = {.kind = OBJECT_NONE};
    if (!past_go(past, moment))
        return object;
    const GuestThread *thread = thread_with_stack_at(past->machine, address);
    if (thread)
        return object_on_stack(past, thread, address);
    Scope scope = scope_open(past->machine, past->debugger->names, past_thread(past), NULL);
    Named global;
    Entry entry;
    if (global_at(&scope, address, &global)) {
        object = variable_of(&scope, OBJECT_GLOBAL, global, address);
        if (is_typed(&global.value))
            object.declared = names_find_static_at(&scope, object.start, &entry) ||
                                      names_find_global(&scope, NAME_OBJECT, global.name, &entry)
                                  ? declaration_of(&entry.die)
                                  : (Phrase){""};
    }
    scope_close(&scope);
    return object;
}

Object object_at(Past *past, GuestAddr address, uint64_t moment)
{
    Object object = variable_at(past, address, moment);
    const Region *region = mem_region_at(past->machine->memory, address);
    if (object.kind != OBJECT_NONE || address_is_near_null(past->machine->target.arch, address) ||
        (region && (region->kind == REGION_IMAGE || region->kind == REGION_FILE)) ||
        thread_with_stack_at(past->machine, address))
        return object;
    const BlockLifetime block = heap_block_at(past, address, moment);
    return block.is_known
               ? (Object){OBJECT_BLOCK, block.made.result, block.made.size, .block = block}
               : object;
}

Phrase phrase_object(const Object *object)
{
    if (object->kind == OBJECT_FRAME)
        return object->name.text[0] ? phrase("the frame of %s", object->name.text)
                                    : phrase("a stack frame");
    const AllocatorFunction *maker = object->block.made.function;
    if (object->kind == OBJECT_BLOCK && maker->family == FAMILY_POOL)
        return object->size
                   ? phrase("a block of %s from %s", phrase_bytes(object->size).text, maker->name)
                   : phrase("a block from %s", maker->name);
    if (object->kind == OBJECT_BLOCK)
        return phrase("a heap block of %s", phrase_bytes(object->size).text);
    return phrase("`%s` (%s)", object->name.text, phrase_bytes(object->size).text);
}
