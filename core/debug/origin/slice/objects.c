/* Finds the variable, the frame or the heap block that lies at an address. */
#include "core/debug/origin/slice/named_values.h"

#include <dwarf.h>
#include <string.h>

typedef struct LocalSearch {
    GuestAddr address; /* or an offset in Registers */
    Named found;
} LocalSearch;

static Object variable_of(Scope *scope, ObjectKind kind, Named named, GuestAddr address)
{
    Object object = object_of_named(scope, kind, named);
    const Named part = named_part_at(scope, named, false, address, 0, false, NULL);
    object.place = typed_place_of(scope, &named, &part);
    return object;
}

static Phrase local_declaration(Scope *scope, const Named *local)
{
    Blocks *blocks = scope_alloc(scope, sizeof *blocks);
    blocks_of_frame(scope->machine, &scope->frame, blocks);
    for (size_t i = blocks->count; i-- > 0;) {
        FOR_EACH_CHILD (die, &blocks->dies[i]) {
            /* A function that was inlined may have a variable of the same name. */
            if (dwarf_diename(&die) && strcmp(dwarf_diename(&die), local->name) == 0 &&
                (type_of_die(scope, &die)->size == local->value.type->size ||
                 type_of_die(scope, &die)->kind == local->value.type->kind))
                return declaration_of(&die);
        }
    }
    return (Phrase){""};
}

static bool find_whole_local(void *context, const char *name, const Value *value)
{
    LocalSearch *search = context;
    if (value_holds(value, search->address))
        search->found = (Named){name, .value = *value};
    return !search->found.name;
}

/* A 3DS program jumps to main, which so has no caller. */
static bool is_in_main(const Past *past, GuestAddr pc)
{
    Symbol function;
    return symbols_at(past->machine->symbols, pc, &function) && strcmp(function.name, "main") == 0;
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
    if (walk.chain.count && address - calls[owner].sp < calls[owner].bytes &&
        (owner + 1 < walk.chain.count || is_in_main(past, calls[owner].pc))) {
        do {
            if (walk.frame.call != owner)
                continue;
            Scope scope = scope_open(past->machine, past->debugger->names, thread, &walk.frame);
            LocalSearch search = {.address = address};
            for (int parameters = 0; parameters < 2 && !search.found.name; parameters++)
                names_visit_locals(&scope, parameters, find_whole_local, &search);
            const BacktraceFrame frame = {frame_address(&walk.frame), .place = walk.frame.place};
            object =
                (Object){OBJECT_FRAME, calls[owner].sp, calls[owner].bytes,
                         .name = frame.place.function ? phrase_function(&frame) : (Phrase){""}};
            if (search.found.name) {
                object = variable_of(&scope, OBJECT_LOCAL, search.found, address);
                object.declared = local_declaration(&scope, &search.found);
            }
            scope_close(&scope);
        } while (object.kind != OBJECT_LOCAL && walk.frame.call <= owner && frames_next(&walk));
        object.thread = thread->id;
        object.outward = owner;
        object.call = owner + 1 < walk.chain.count ? calls[owner + 1] : (CallFrame){0};
    }
    frames_end(&walk);
    return object;
}

static bool find_register_local(void *context, const char *name, const Value *value)
{
    LocalSearch *search = context;
    if (value->home && value->home->offset == search->address)
        search->found = (Named){name, .value = *value};
    return !search->found.name;
}

Object variable_in_register(Past *past, const Site *site, uint64_t place)
{
    Object object = {.kind = OBJECT_NONE};
    if (!site_has_lines(site) || !past_go(past, site->moment))
        return object;
    const GuestThread *thread = past_thread(past);
    FrameWalk walk = frames_begin_innermost(past->machine, thread, MOST_FRAMES);
    do {
        Scope scope = scope_open(past->machine, past->debugger->names, thread, &walk.frame);
        LocalSearch search = {.address = place};
        names_visit_locals(&scope, false, find_register_local, &search);
        if (search.found.name) {
            object = object_of_named(&scope, OBJECT_LOCAL, search.found);
            object.declared = local_declaration(&scope, &search.found);
        }
        scope_close(&scope);
    } while (object.kind == OBJECT_NONE && frames_next(&walk) && !walk.frame.call);
    frames_end(&walk);
    return object;
}

// NOLINTNEXTLINE(misc-no-recursion): `depth` bounds it
static void find_largest(Scope *scope, Dwarf_Die *block, unsigned depth, Object *largest)
{
    FOR_EACH_CHILD (die, block) {
        const int tag = dwarf_tag(&die);
        Dwarf_Attribute attribute;
        Dwarf_Op *place;
        size_t length;
        if ((tag == DW_TAG_lexical_block || tag == DW_TAG_inlined_subroutine) &&
            depth < DEEPEST_NESTING)
            find_largest(scope, &die, depth + 1, largest);
        if (tag != DW_TAG_variable || !dwarf_diename(&die) ||
            !dwarf_attr(&die, DW_AT_location, &attribute) ||
            (dwarf_getlocation(&attribute, &place, &length) == 0 && length &&
             place->atom != DW_OP_fbreg &&
             (place->atom < DW_OP_breg0 || place->atom > DW_OP_breg31)))
            continue;
        const Type *type = type_of_die(scope, &die);
        if (!scope->failed && type->size > largest->size)
            *largest = (Object){OBJECT_LOCAL, 0, type->size, phrase("%s", dwarf_diename(&die)),
                                .declared = declaration_of(&die)};
        scope->failed = false;
    }
}

Object largest_local(Past *past)
{
    Object largest = {.kind = OBJECT_NONE};
    Scope scope = scope_open(past->machine, past->debugger->names, past_thread(past), NULL);
    Blocks *blocks = scope_alloc(&scope, sizeof *blocks);
    blocks_of_frame(past->machine, &scope.frame, blocks);
    if (blocks->count)
        find_largest(&scope, &blocks->dies[0], 0, &largest);
    scope_close(&scope);
    return largest;
}

static Object global_object(Scope *scope, GuestAddr address)
{
    Named global;
    Entry entry;
    if (!named_global_at(scope, address, &global))
        return (Object){.kind = OBJECT_NONE};
    Object object = variable_of(scope, OBJECT_GLOBAL, global, address);
    if (global_is_typed(&global.value) &&
        (names_find_static_at(scope, object.start, &entry) ||
         names_find_global(scope, NAME_OBJECT, global.name, &entry)))
        object.declared = declaration_of(&entry.die);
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
    object = global_object(&scope, address);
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
    if (object->kind == OBJECT_CUT)
        return phrase("a piece of %s", phrase_bytes(object->size).text);
    const AllocatorFunction *maker = object->block.made.function;
    if (object->kind == OBJECT_BLOCK && maker->family == FAMILY_POOL)
        return object->size
                   ? phrase("a block of %s from %s", phrase_bytes(object->size).text, maker->name)
                   : phrase("a block from %s", maker->name);
    if (object->kind == OBJECT_BLOCK)
        return phrase("a heap block of %s", phrase_bytes(object->size).text);
    return phrase("`%s` (%s)", object->name.text, phrase_bytes(object->size).text);
}
