/*
 * Compares what a load took some bytes for with what they are. A variable has its declared type,
 * and a heap block the type that it was written as. Casts are normal, so only the bytes that were
 * read count: a pointer where there is a number, or the other way round, or no such member at all.
 */
#include "core/debug/origin/causes/pointer_types.h"

#include "core/base/containers.h"

/* A `uintptr_t` is meant to hold a pointer. */
static bool is_other_kind(const TypedPlace *used, const TypedPlace *real)
{
    return real->is_known && used->is_pointer != real->is_pointer &&
           !strstr((used->is_pointer ? real : used)->type.text, "intptr_t");
}

/* As when `&p` is passed for `p`. The head of a list may well pose as the link of a first node. */
static bool is_other_variable(const TypedPlace *used, const Object *variable, GuestAddr address)
{
    const TypedPlace *real = &variable->place;
    if (!object_holds(variable, address, 1))
        return variable->is_scalar && real->is_known && variable->start == used->start;
    return is_other_kind(used, real) ||
           (real->is_known && real->is_pointer && !strchr(real->name.text, '.') &&
            strstr(used->name.text, "->") && !used->is_void && !real->is_void &&
            strcmp(used->type.text, real->type.text) != 0);
}

/* The calls that passed the pointer on, or else the store that did. */
static void describe_hand_over(Explanation *explanation, const SliceStep *load,
                               const Slice *pointer)
{
    const size_t before = arrlenu(explanation->steps);
    size_t count = 0;
    bool is_passed = false;
    for (const SliceStep *step = pointer->steps; count < arrlenu(pointer->steps); step++) {
        if (step->kind == STEP_RETURN || (is_passed && step->kind == STEP_LOAD && !step->is_slot))
            break;
        is_passed |= step->kind == STEP_ARGUMENT;
        count++;
        if (step->kind == STEP_STORE && !step->is_slot)
            break;
    }
    describe_steps(explanation, pointer, count);
    /* A call that was inlined passes nothing that a slice could see. */
    const Site *site = &load->site;
    if (arrlenu(explanation->steps) == before && site->backtrace.frames[site->row].place.inlined)
        explanation_add(explanation, site, "it was used in %s",
                        site_place_and_callers(site, 2).text);
    const Site *taken = pointer->end == END_STACK ? &pointer->taken : &pointer->site;
    if ((pointer->end == END_STACK || pointer->end == END_CONSTANT) &&
        count == arrlenu(pointer->steps) &&
        !explanation_mentions(explanation, site_line(taken).text))
        explanation_add(explanation, taken, "it is an address that was taken in %s",
                        site_place(taken).text);
}

/* A pointer that was read through another one to the stack may be the effect of such a mistake. */
static bool is_read_from_stack(const Slice *pointer)
{
    for (size_t i = 0; i + 1 < arrlenu(pointer->steps); i++) {
        const SliceStep *load = &pointer->steps[i];
        if (load->kind == STEP_LOAD && !load->is_slot && load[1].kind == STEP_STORE &&
            load[1].is_slot && site_is_in_program(&load->site) && !load->name.text[0])
            return true;
    }
    return false;
}

bool describe_if_wrong_type(Explanation *explanation, const Slice *slice, const SliceStep *load,
                            const AccessCheck *check)
{
    Past *past = explanation->past;
    const Object *object = &check->object;
    const SliceStep *store =
        load < &arrlast(slice->steps) && load[1].kind == STEP_STORE ? load + 1 : NULL;
    if ((check->violation != VIOLATION_NONE && check->violation != VIOLATION_OUTSIDE) ||
        object->kind == OBJECT_NONE || object->kind == OBJECT_FRAME ||
        !strpbrk(load->name.text, ">*") || is_read_from_stack(&check->pointer))
        return false;
    const TypedPlace used = place_through_pointer(past, load);
    if (!used.is_known || !object_holds(object, used.start, 1))
        return false;
    TypedPlace real;
    Phrase what;
    if (object->kind == OBJECT_BLOCK) {
        real = store && store->site.moment > object->block.made.entered
                   ? place_through_pointer(past, store)
                   : (TypedPlace){0};
        if (!is_other_kind(&used, &real) || real.start != object->start ||
            used.start != real.start || real.size != object->size || real.size <= load->size)
            return false;
        what = phrase("a heap block that holds a `%s`", real.whole_type.text);
    } else {
        const bool is_inside = object_holds(object, load->address, 1);
        const Object variable =
            variable_at(past, is_inside ? load->address : used.start, load->site.moment);
        if (variable.start != object->start || !is_other_variable(&used, &variable, load->address))
            return false;
        real = variable.place;
        what = phrase("`%s`, whose type is `%s`", variable.name.text, real.whole_type.text);
    }
    describe_read(explanation, slice, load, load->name.text);
    if (object->kind == OBJECT_BLOCK)
        explanation_add(explanation, &store->site, "which %s had stored at %s as %s, of type `%s`",
                        site_function(&store->site).text, site_line(&store->site).text,
                        real.name.text, real.type.text);
    explanation_add(explanation, &load->site,
                    "the read's pointer was taken for a `%s *`, but it points %s %s",
                    used.whole_type.text, used.start == real.start ? "to" : "into", what.text);
    describe_hand_over(explanation, load, &check->pointer);
    describe_creation(explanation, object, &load->site, "that block was");
    explanation->has_misuse = true;
    explanation->headline =
        phrase("%s used a pointer to %s as a pointer to `%s`", site_function(&load->site).text,
               object->kind == OBJECT_BLOCK ? phrase("`%s`", real.whole_type.text).text
                                            : phrase("%s,", what.text).text,
               used.whole_type.text);
    return true;
}

void describe_place_of_bytes(Explanation *explanation, const Slice *slice)
{
    const SliceStep *load = slice->steps;
    const SliceStep *end = load + arrlenu(slice->steps);
    while (load < end && (load->kind != STEP_LOAD || load->is_slot))
        load++;
    if (load == end || load->name.text[0] != '*' || !site_is_in_program(&load->site) ||
        slice->has_index || explanation->has_failure || slice->end == END_TRUNCATED ||
        slice->end == END_ALLOCATOR || slice->end == END_STACK)
        return;
    const Slice pointer = check_access(explanation->past, load).pointer;
    const SliceStep *step = pointer.steps;
    end = step + arrlenu(pointer.steps);
    while (step < end && step->is_slot)
        step++;
    const Site caller =
        step < end && step->kind == STEP_ARGUMENT ? site_outward(&step->site, 1) : (Site){0};
    if (caller.row && !explanation_mentions(explanation, site_line(&caller).text))
        explanation_add(
            explanation, &caller, "the pointer that %s read through at %s was passed by %s",
            site_function(&load->site).text, site_line(&load->site).text, site_place(&caller).text);
}
