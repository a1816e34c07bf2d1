/* Recognises a load of memory that nothing had written since its object was created. */
#include "core/debug/origin/causes/misuse.h"

#include "core/base/containers.h"
#include "core/debug/origin/causes/access_check.h"
#include "core/debug/origin/causes/arithmetic.h"
#include "core/debug/origin/causes/dropped_blocks.h"
#include "core/debug/origin/causes/enclosing_loops.h"
#include "core/debug/origin/causes/output_arguments.h"
#include "core/debug/origin/causes/set_up.h"
#include "core/debug/origin/causes/skipped_stores.h"
#include "core/debug/origin/causes/unseen_steps.h"

/* For a frame with no caller. False if that came before `floor`. */
static bool find_jump_to_main(Past *past, const SliceStep *load, uint64_t floor, uint64_t *jump)
{
    Symbol function;
    return symbols_find(past->machine->symbols, "main", &function) &&
           find_last_run(past, function.address, load->site.thread, 0, load->site.moment, jump) &&
           (*jump)-- > floor;
}

static bool is_in_same_call(Past *past, const Object *variable, uint64_t moment)
{
    const Object then = variable_at(past, variable->start, moment);
    return then.outward == variable->outward && then.call.pc == variable->call.pc;
}

/* `written` is the moment of the last write to the address, or 0 if there was none. */
static bool is_unwritten(Past *past, const SliceStep *load, uint64_t written, Object *object,
                         Site *made)
{
    uint64_t call;
    if (object->kind == OBJECT_LOCAL || object->kind == OBJECT_FRAME) {
        /* The variable may be on the stack of another thread, which last ran some time before. */
        const uint64_t moment =
            object->thread == load->site.thread
                ? load->site.moment
                : history_last_ran(past->debugger, object->thread, load->site.moment) - 1;
        if (moment > load->site.moment ||
            (moment < load->site.moment && !is_in_same_call(past, object, moment)) ||
            !(object->call.pc ? find_call(past, moment, object->outward, written, &call)
                              : object->thread == load->site.thread &&
                                    find_jump_to_main(past, load, written, &call)))
            return false;
        *made = site_at(past, call, 0);
        return true;
    }
    /* What realloc keeps in place was written for the block before. */
    while (object->kind == OBJECT_BLOCK && object->block.made.block == object->start) {
        const Object before = object_at(past, object->start, object->block.made.entered - 1);
        if (before.kind != OBJECT_BLOCK)
            return false;
        if (!object_holds(&before, load->address, 1))
            break;
        *object = before;
    }
    const HeapCall *allocation = &object->block.made;
    if (object->kind != OBJECT_BLOCK || written >= allocation->returned ||
        (object->block.is_freed && object->block.freed.returned < load->site.moment &&
         object->block.freed.result != object->start))
        return false;
    if (!allocation->block || allocation->block == object->start)
        return true;
    const Object moved = object_at(past, allocation->block, allocation->entered - 1);
    return moved.kind == OBJECT_BLOCK && load->address - object->start >= moved.size;
}

/* A frame may grow, as by `alloca`, over the place where one of its calls had its own. */
static bool is_left_on_stack(Past *past, const Object *object, const SliceStep *store)
{
    if ((object->kind != OBJECT_LOCAL && object->kind != OBJECT_FRAME) || store->kind != STEP_STORE)
        return false;
    const Object then = variable_at(past, store->address, store->site.moment);
    return then.call.pc && then.thread == object->thread && then.call.sp < object->call.sp;
}

/* A pointer into the middle of a block may have been moved to a part that is not in use. */
static void describe_inner_pointer(Explanation *explanation, const Object *object,
                                   const SliceStep *load)
{
    const AccessCheck check = check_access(explanation->past, load);
    const Slice *pointer = &check.pointer;
    for (const SliceStep *step = pointer->steps;
         step < pointer->steps + arrlenu(pointer->steps) && step->kind != STEP_INDUCTION; step++) {
        const Site site =
            step->kind == STEP_ARGUMENT ? site_outward(&step->site, step->calls) : step->site;
        const GuestAddr value =
            step->kind == STEP_INDEX ? step->address + step->value : step->value;
        if ((step->kind != STEP_ARGUMENT && step->kind != STEP_INDEX) ||
            (value == object->start && !(step->kind == STEP_ARGUMENT && load->address == value)) ||
            !site_is_in_program(&step->site))
            continue;
        if (!explanation_mentions(explanation, site_line(&site).text))
            explanation_add(
                explanation, &site, "the read's pointer%s was %s %s",
                value == object->start
                    ? ""
                    : phrase(", %s into that block,", phrase_bytes(value - object->start).text)
                          .text,
                step->kind == STEP_INDEX ? "computed in" : "passed by", site_place(&site).text);
        return;
    }
}

/* A function that was inlined has no call of its own. */
static Phrase phrase_callee(Past *past, const Site *call, const SliceStep *load)
{
    const BacktraceFrame *rows = load->site.backtrace.frames;
    const Site entry =
        rows && rows[load->site.row].place.inlined ? site_at(past, call->moment + 1, 0) : (Site){0};
    const BacktraceFrame *real = backtrace_real_frame(&entry.backtrace);
    return real && real->place.function ? phrase_function(real) : phrase("its function");
}

static const char *phrase_never(bool was_updated)
{
    return was_updated ? "was never given a first value" : "was never written";
}

static void set_headline(Explanation *explanation, const SliceStep *load, const Object *object,
                         const char *never)
{
    const Phrase name = load->name.text[0]             ? load->name
                        : object->kind == OBJECT_LOCAL ? phrase("part of %s", object->name.text)
                        : object->kind == OBJECT_BLOCK
                            ? phrase("part of %s", phrase_object(object).text)
                            : phrase("a local variable");
    explanation->headline =
        phrase("%s used %s, which %s", site_actor(&load->site).text, name.text, never);
}

bool describe_unwritten_read(Explanation *explanation, const Slice *slice, const SliceStep *load,
                             const SliceStep *store)
{
    Past *past = explanation->past;
    if (!store && slice->end != END_UNWRITTEN && slice->end != END_SYSTEM)
        return false;
    Object object = object_at(past, load->address, load->site.moment);
    Site made = {0};
    const bool is_left_over = store && is_left_on_stack(past, &object, store);
    if (!is_unwritten(past, load, store ? store->site.moment : slice->site.moment, &object,
                      &made) &&
        !is_left_over)
        return false;
    /* Optimised code reads such a variable from any slot, and the debug info does not name it. */
    const bool is_nameless = (object.kind == OBJECT_FRAME || load->is_parameter) && load->is_slot;
    UnassignedUse unset =
        is_nameless ? find_unassigned_use(past, &load->site, true) : (UnassignedUse){0};
    if (is_nameless && !unset.name.text[0])
        unset = variable_in_slot(past, slice, load);
    if (unset.name.text[0]) {
        describe_steps(explanation, slice, (size_t)(load - slice->steps));
        describe_unset_variable(
            explanation, &(Slice){.end = END_UNKNOWN, .unset = unset, .unset_site = load->site});
        return true;
    }
    /* Programs rely on the zeroes of calloc, to count from or to test. */
    const bool is_zeroed = object.kind == OBJECT_BLOCK && object.block.made.function->zeroes;
    const bool was_updated = load < &arrlast(slice->steps) && load[1].kind == STEP_INDUCTION;
    if (is_zeroed && (was_updated || load->value || slice->steps[0].value))
        return false;
    const char *never = phrase_never(was_updated);
    const Phrase name = object.kind == OBJECT_LOCAL && !load->name.text[0]
                            ? phrase("part of %s", object.name.text)
                            : phrase_read_place(load);
    describe_read(explanation, slice, load, name.text);
    if (object.kind == OBJECT_BLOCK)
        explanation_add(explanation, &load->site, "which %s after its block was allocated%s", never,
                        is_zeroed ? " and zeroed" : "");
    else if (!made.thread)
        explanation_add(explanation, &load->site, "which %s after its function had grown its frame",
                        never);
    else if (!site_has_own_frame(&made))
        explanation_add(explanation, &made, "which %s after its function was called", never);
    else
        explanation_add(explanation, &made, "which %s after %s was called by %s", never,
                        phrase_callee(past, &made, load).text, site_place(&made).text);
    explanation->has_misuse = explanation->has_unset_value = !is_zeroed;
    describe_creation(explanation, &object, &load->site, "that block was");
    made.moment = made.thread || !store ? made.moment : store->site.moment;
    if (object.kind == OBJECT_LOCAL && object.is_scalar)
        describe_unused_output(explanation, &object, made.moment, load);
    if (object.kind == OBJECT_BLOCK && explanation->has_misuse)
        describe_first_store(explanation, &object, object.block.made.returned, load);
    else if (object.kind == OBJECT_BLOCK)
        describe_first_read(explanation, object.block.made.returned, load);
    else if (object.kind == OBJECT_LOCAL && !object.is_scalar)
        describe_first_store(explanation, &object, made.moment + 1, load);
    else if (object.kind == OBJECT_FRAME && !load->is_slot && load->name.text[0])
        describe_adjacent_members(explanation, &object, made.moment + 1, load);
    else if (object.kind == OBJECT_LOCAL && !was_updated)
        describe_first_read(explanation, made.moment + 1, load);
    if (!describe_skipped_store(explanation, &(Slice){0}, load, past->end) &&
        load->size == past_word_size(past))
        describe_dropped_block(explanation, &load->site, load->is_slot);
    /* A loop that goes too far reads unused elements long before it leaves the array. */
    const SliceStep *update = address_update(past, load);
    const bool is_in_loop = update && site_is_in_open_call(&update->site, &load->site) &&
                            describe_enclosing_loops(explanation, load, "that read");
    if (!is_in_loop && object.kind == OBJECT_BLOCK) {
        describe_inner_pointer(explanation, &object, load);
        describe_index_of_read(explanation, load);
    }
    if (is_zeroed && explanation->is_about_test)
        return true;
    /* The program has used what realloc only copied. */
    const bool is_copy =
        heap_call_at(past, &load->site) && load - slice->steps >= 2 && load[-2].kind == STEP_LOAD;
    set_headline(explanation, is_copy ? load - 2 : load, &object, never);
    return true;
}

void describe_unset_variable(Explanation *explanation, const Slice *slice)
{
    const Site *use = &slice->unset_site;
    const char *name = slice->unset.name.text;
    const char *never = phrase_never(slice->steps && arrlast(slice->steps).kind == STEP_INDUCTION);
    explanation_add(explanation, use, "%s took it from %s at %s, which %s",
                    slice->unset.function.text, name, slice->unset.line.text, never);
    explanation_add(explanation, use, "%s is declared at %s", name, slice->unset.declared.text);
    if (!describe_skipped_assignment(explanation, slice))
        describe_dropped_block(explanation, use, true);
    explanation->has_misuse = explanation->has_unset_value = true;
    explanation->headline = phrase("%s used %s, which %s", slice->unset.function.text, name, never);
}
