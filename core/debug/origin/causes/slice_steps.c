/* Describes a slice's steps in the program's terms, and leaves out spills and the insides of
 * libraries.
 */
#include "core/debug/origin/causes/explanation.h"

#include "core/base/containers.h"
#include "core/base/reader.h"
#include "core/debug/origin/causes/summary.h"
#include "core/debug/origin/causes/unseen_steps.h"
#include "core/debug/origin/slice/pieces.h"

#include <inttypes.h>
#include <string.h>

enum {
    CALLERS_IN_OTHER_THREAD = 4,
    MOST_UPDATES = 3,
    BRIEF_STEPS = 5,
    LARGEST_ADDEND = 4096, /* more is part of an address */
};

static Phrase phrase_place_of(Explanation *explanation, const SliceStep *step)
{
    if (step->name.text[0])
        return step->name;
    const CallChain *chain = &step->site.chain;
    const bool is_on_stack = chain->count && step->address >= chain->frames[0].sp &&
                             step->address < chain->frames[chain->count - 1].sp;
    return step->is_slot || is_on_stack
               ? phrase("the stack")
               : phrase("%s", phrase_value(explanation->past, step->address, true).text);
}

static void describe_store(Explanation *explanation, const SliceStep *store, const SliceStep *load,
                           bool is_load_described)
{
    const Site *site = &store->site;
    const Phrase earlier = phrase_earlier(site, &load->site);
    const Phrase place = phrase_place_of(explanation, store->name.text[0] ? store : load);
    if (is_load_described && store->is_partial)
        explanation_add(explanation, site, "which %s changed in part at %s%s",
                        site_actor(site).text, site_line(site).text, earlier.text);
    else if (is_load_described)
        explanation_add(explanation, site, "which %s stored at %s%s", site_actor(site).text,
                        site_line(site).text, earlier.text);
    else if (!site->library_calls)
        explanation_add(explanation, site, "it was stored %s %s by %s%s",
                        strcmp(place.text, "the stack") == 0 ? "on" : "in", place.text,
                        site_place(site).text, earlier.text);
    if (site->thread == load->site.thread)
        return;
    explanation_add(explanation, site, "thread %" PRIu32 " was then in %s", site->thread,
                    site_place_and_callers(site, CALLERS_IN_OTHER_THREAD).text);
    if (!store->value && !explanation->headline.text[0] && !explanation->is_about_number &&
        (!site->library_calls || load->name.text[0]))
        explanation->headline = phrase("thread %" PRIu32 " cleared %s in %s, and %s then used it",
                                       site->thread, phrase_place_of(explanation, load).text,
                                       site_function(site).text, site_function(&load->site).text);
}

bool is_kept_between_calls(const SliceStep *load, const SliceStep *store)
{
    const Site *reader = &load->site;
    const Site *writer = &store->site;
    return reader->library_calls && writer->library_calls && !load->is_slot &&
           reader->chain.frames[reader->library_calls].pc !=
               writer->chain.frames[writer->library_calls].pc &&
           !library_arguments(site_library_function(reader).text);
}

static bool is_passed_on_stack(const SliceStep *load, const SliceStep *store)
{
    const Site *site = &load->site;
    return (load->is_parameter || (load->is_slot && !load->name.text[0])) && store->is_slot &&
           !store->is_partial && site_is_in_program(site) && site_is_in_program(&store->site) &&
           site_is_in_open_call(&store->site, site) &&
           store->site.chain.frames[0].sp <= load->address &&
           store->site.chain.count + 1 == site->chain.count;
}

/* `store` is NULL if the slice ends at the load. */
static void describe_access(Explanation *explanation, const SliceStep *load, const SliceStep *store,
                            bool follows_copy, bool is_operand)
{
    const Site *site = &load->site;
    if (store && is_passed_on_stack(load, store)) {
        explanation_add(explanation, &store->site, "it was passed to %s%s%s by %s",
                        site_function(site).text, load->is_parameter ? " as " : "",
                        load->is_parameter ? load->name.text : "", site_place(&store->site).text);
        return;
    }
    if (load->is_slot && store && store->is_slot && !store->is_partial) {
        if (load->name.text[0] && !load->is_parameter && !store->site.library_calls &&
            store->site.line == LINE_EXACT)
            explanation_add(explanation, &store->site, "it was assigned to %s in %s",
                            load->name.text, site_place(&store->site).text);
        return;
    }
    const bool is_copy = site->library_calls && follows_copy && load->name.text[0];
    const bool is_described =
        !site->library_calls || is_copy || (store && is_kept_between_calls(load, store));
    const size_t count = arrlenu(explanation->steps);
    if (is_described)
        explanation_add(explanation, site, "it was %s from %s in %s",
                        is_operand ? "computed"
                        : is_copy  ? "copied"
                                   : "read",
                        phrase_place_of(explanation, load).text, site_place(site).text);
    /* A read that has been told before is left out, and its store then has to stand alone. */
    const bool is_repeat = is_described && arrlenu(explanation->steps) == count;
    if (is_repeat && store &&
        explanation_mentions(explanation,
                             phrase("stored at %s", site_line(&store->site).text).text))
        return;
    if (store)
        describe_store(explanation, store, load, is_described && !is_repeat);
}

static void describe_passing(Explanation *explanation, const SliceStep *step, size_t calls)
{
    const Site caller = site_outward(&step->site, calls);
    /* What a library passes to a callback is told where the library got it. */
    if (calls < step->site.library_calls || !caller.row || !site_has_own_frame(&caller) ||
        site_calls_own_part(&caller, caller.row))
        return;
    Phrase callee = site_library_function(&caller);
    /* The compiler calls these for a division or an atomic update, where the source has no call. */
    if (strncmp(callee.text, "__", 2) == 0 &&
        (strstr(callee.text, "div") || strstr(callee.text, "mod") ||
         strstr(callee.text, "aarch64")))
        return;
    /* A function that ends by jumping to another has left no frame, but it handed the value on. */
    const Site jump = calls == 1 && !step->site.library_calls
                          ? site_at(explanation->past, step->site.moment, 1)
                          : (Site){0};
    if (jump.tail_pc) {
        explanation_add(explanation, &jump, "it was passed to %s by %s", callee.text,
                        site_place(&jump).text);
        for (size_t row = jump.row;
             row < arrlenu(jump.backtrace.frames) && jump.backtrace.frames[row].pc == jump.tail_pc;
             row++)
            callee = phrase_function(&jump.backtrace.frames[row]);
    }
    /* The step before may have introduced the value as an argument of this very call. */
    if (arrlenu(explanation->steps) == 1 &&
        explanation->steps[0].origin.instructions <= step->site.moment &&
        explanation_mentions(explanation, phrase("by %s", site_place(&caller).text).text))
        return;
    const Site argument = site_of_argument(&caller, callee.text, step->address);
    const Phrase text =
        callee.text[0]
            ? phrase("it was passed to %s by %s", callee.text, site_place(&argument).text)
            : phrase("it was an argument of the call at %s", site_line(&caller).text);
    if (!explanation_mentions(explanation, text.text))
        explanation_add(explanation, &argument, "%s", text.text);
}

/* Optimised code may leave it in one register through several calls. */
static void describe_argument(Explanation *explanation, const SliceStep *step)
{
    for (size_t calls = 1; calls <= min_u64(step->calls, step->site.chain.count); calls++) {
        const size_t first = arrlenu(explanation->steps);
        describe_passing(explanation, step, calls);
        for (size_t i = first; i < arrlenu(explanation->steps); i++)
            explanation->steps[i].weight = WEIGHT_PLUMBING;
    }
}

static void describe_return(Explanation *explanation, const SliceStep *step)
{
    const Site *site = &step->site;
    const Site caller = site_past_own_part((Site[]){site_outward(site, step->calls)});
    const bool has_caller = step->calls < site->chain.count && site_has_own_frame(&caller) &&
                            !explanation_mentions(explanation, site_line(&caller).text);
    if (step->calls > site->library_calls)
        explanation_add(explanation, site, "it was returned by %s%s%s", site_place(site).text,
                        has_caller ? ", to " : "", has_caller ? site_place(&caller).text : "");
    else if (step->calls == site->library_calls &&
             library_arguments(site_library_function(site).text))
        explanation_add(explanation, site, "it was returned by %s to %s",
                        site_library_function(site).text, site_place(site).text);
}

static void describe_index(Explanation *explanation, const SliceStep *step)
{
    const Object object = variable_at(explanation->past, step->address, step->site.moment);
    explanation->is_about_number = true;
    explanation_add(explanation, &step->site,
                    "an offset of %" PRId64 " byte%s was added to %s by %s at %s",
                    (int64_t)step->value, llabs((int64_t)step->value) == 1 ? "" : "s",
                    (object.kind == OBJECT_GLOBAL || object.kind == OBJECT_LOCAL) &&
                            object.start == step->address
                        ? phrase("the address of %s", object.name.text).text
                        : "a pointer",
                    site_actor(&step->site).text, site_line(&step->site).text);
}

static bool is_on_last_line(const Explanation *explanation, const Site *site)
{
    return explanation->steps &&
           strstr(arrlast(explanation->steps).origin.text, site_line(site).text);
}

/* A counter may be advanced in dozens of places. The latest few are enough. */
static bool follows_many_updates(const Slice *slice, const SliceStep *step)
{
    unsigned updates = 0;
    for (const SliceStep *later = slice->steps; later < step; later++)
        updates += later->kind == STEP_INDUCTION && !later->site.library_calls;
    return step->kind == STEP_INDUCTION && updates >= MOST_UPDATES;
}

/* The load of a variable whose update is left out. */
static bool is_idle_load(const Slice *slice, const SliceStep *load)
{
    return load->is_slot && load < &arrlast(slice->steps) && follows_many_updates(slice, load + 1);
}

const Site *site_of_assignment(const Slice *slice)
{
    for (const SliceStep *step = slice->steps; step < slice->steps + arrlenu(slice->steps);
         step++) {
        const bool assigns = step->kind == STEP_STORE &&
                             (!step->is_slot || (step[-1].name.text[0] && !step[-1].is_parameter));
        if ((assigns || step->kind == STEP_INDUCTION) && site_is_in_program(&step->site))
            return &step->site;
    }
    const bool is_read_only = slice->steps && arrlast(slice->steps).kind == STEP_LOAD;
    return slice->end == END_CONSTANT && !is_read_only && site_is_in_program(&slice->site)
               ? &slice->site
               : NULL;
}

static Weight weight_of(const Slice *slice, const SliceStep *step)
{
    if (step->kind == STEP_ARGUMENT || step->kind == STEP_RETURN)
        return WEIGHT_PLUMBING;
    const SliceStep *end = slice->steps + arrlenu(slice->steps);
    if (step->kind != STEP_LOAD || !step->is_slot || step + 1 == end || !step[1].is_slot)
        return WEIGHT_FULL;
    const SliceStep *source = step + 2;
    if (source < end && source->kind == STEP_RETURN && !source->site.library_calls)
        return WEIGHT_PLUMBING;
    return sites_share_line(&step[1].site, source < end && source->kind != STEP_RETURN
                                               ? &source->site
                                               : &slice->site) &&
                   (source >= end || (!source->is_slot && source->kind != STEP_COMPUTE))
               ? WEIGHT_REPEAT
               : WEIGHT_ASSIGNMENT;
}

/* Optimised code keeps `n + 1` in a register, so no other step would name its line. */
static void describe_addition(Explanation *explanation, const Slice *slice)
{
    bool is_named = sites_share_line(&slice->addition, &slice->site) ||
                    explanation_mentions(explanation, site_line(&slice->addition).text);
    for (size_t i = 0; i < arrlenu(slice->steps); i++)
        is_named |= slice->steps[i].kind != STEP_LOAD &&
                    sites_share_line(&slice->addition, &slice->steps[i].site);
    const int32_t addend = (int32_t)slice->addend;
    if (!is_named && slice->addition.line == LINE_EXACT && explanation->is_about_number &&
        abs(addend) < LARGEST_ADDEND)
        explanation_add(explanation, &slice->addition, "%d was %s it in %s", abs(addend),
                        addend < 0 ? "subtracted from" : "added to",
                        site_place(&slice->addition).text);
}

/* Whether arithmetic came between a load and the step that next had the number. */
static bool is_changed_after(const Slice *slice, const SliceStep *load)
{
    if (load == slice->steps || load->kind != STEP_LOAD || load[-1].is_partial ||
        load[-1].kind == STEP_INDEX || load[-1].kind == STEP_INDUCTION)
        return false;
    const unsigned size = min_u64(load->size, load[-1].size ?: sizeof(uint32_t));
    return sign_extend(load->value, 8 * size) != sign_extend(load[-1].value, 8 * size);
}

/* It stops early where the source gave a variable a constant, and gives the slice up to there. */
static Slice describe_until_constant(Explanation *explanation, const Slice *slice, size_t count)
{
    bool follows_copy = false;
    bool has_addition = slice->addend;
    bool is_operand = false; /* of arithmetic that no step has told */
    bool is_told = false;    /* the last step said that it was computed */
    for (const SliceStep *step = slice->steps; step < slice->steps + count; step++) {
        const size_t seen = arrlenu(explanation->steps);
        const Site constant =
            describe_unseen_steps(explanation, slice, (size_t)(step - slice->steps));
        if (constant.thread)
            return slice_ended_in_constant(slice, (size_t)(step - slice->steps), &constant);
        const size_t first = arrlenu(explanation->steps);
        if (has_addition && step->site.moment < slice->addition.moment &&
            step->kind != STEP_STORE) {
            describe_addition(explanation, slice);
            has_addition = false;
        }
        const size_t before = arrlenu(explanation->steps);
        const SliceStep *store =
            step + 1 < slice->steps + count && step[1].kind == STEP_STORE ? step + 1 : NULL;
        const bool is_own = !step->site.library_calls;
        is_operand |= (explanation->is_about_number || explanation->is_about_test) &&
                      before == first && !is_told && is_changed_after(slice, step);
        if (step->kind == STEP_LOAD && is_idle_load(slice, step))
            continue;
        if (step->kind == STEP_STORE && step[-1].kind == STEP_INDUCTION && !step->is_slot &&
            is_own && !(step == &arrlast(slice->steps) && slice->end == END_CONSTANT))
            explanation_add(explanation, &step->site, "before that, it was stored by %s",
                            site_place(&step->site).text);
        if (step->kind == STEP_LOAD)
            describe_access(explanation, step, store, follows_copy, is_operand);
        else if (step->kind == STEP_STORE)
            follows_copy = !is_own && !step->is_slot;
        else if (step->kind == STEP_ARGUMENT)
            describe_argument(explanation, step);
        else if (step->kind == STEP_RETURN)
            describe_return(explanation, step);
        else if (step->kind == STEP_INDEX)
            describe_index(explanation, step);
        else if (is_own && step->kind == STEP_COMPUTE && step->address)
            explanation_add(explanation, &step->site,
                            "it was computed in %s as the difference of two pointers, and the "
                            "steps follow the first",
                            site_place(&step->site).text);
        else if (is_own && !follows_many_updates(slice, step) &&
                 (step->kind == STEP_INDUCTION ||
                  (first == seen && !is_on_last_line(explanation, &step->site))))
            explanation_add(explanation, &step->site, "it was %s in %s",
                            step->kind == STEP_INDUCTION ? "changed from its own earlier value"
                                                         : "computed",
                            site_place(&step->site).text);
        if (arrlenu(explanation->steps) == before + 1)
            arrlast(explanation->steps).weight = weight_of(slice, step);
        is_told = step->kind == STEP_COMPUTE && arrlenu(explanation->steps) > before;
        is_operand &= arrlenu(explanation->steps) == before;
    }
    return *slice;
}

void describe_steps(Explanation *explanation, const Slice *slice, size_t count)
{
    describe_until_constant(explanation, slice, count);
}

/* All that came after one step, which the caller goes on to describe. */
static Slice describe_steps_after(Explanation *explanation, const Slice *slice, size_t index)
{
    const Slice told = describe_until_constant(explanation, slice, index);
    const Site constant =
        told.steps == slice->steps ? describe_unseen_steps(explanation, slice, index) : (Site){0};
    return constant.thread ? slice_ended_in_constant(slice, index, &constant) : told;
}

/* How a pool came by a piece is its own affair. */
static bool describe_if_from_pool(Explanation *explanation, const Slice *slice)
{
    HeapCall made;
    const SliceStep *returned = step_from_pool(explanation->past, slice, &made);
    if (!returned)
        return false;
    describe_steps(explanation, slice, (size_t)(returned - slice->steps));
    const Site site = heap_call_site(explanation->past, &made);
    explanation_add(explanation, &site, "it came from %s in %s", phrase_heap_call(&made).text,
                    site_place(&site).text);
    return true;
}

void describe_way_from_allocator(Explanation *explanation, const Slice *slice)
{
    const SliceStep *into_library = step_into_final_library_call(slice);
    if (!describe_if_from_pool(explanation, slice))
        describe_steps_after(explanation, slice,
                             into_library ? (size_t)(into_library - slice->steps)
                                          : arrlenu(slice->steps));
}

void describe_slice(Explanation *explanation, const Slice *slice)
{
    if (describe_if_from_pool(explanation, slice))
        return;
    const SliceStep *into_library = step_into_final_library_call(slice);
    size_t count = arrlenu(slice->steps);
    const size_t damaged = explanation->is_about_number ? 0 : steps_to_partial_store(slice);
    if (damaged)
        return describe_steps(explanation, slice, damaged);
    if (into_library)
        count = (size_t)(into_library - slice->steps) + (into_library->kind == STEP_STORE);
    const Slice told = describe_steps_after(explanation, slice, count);
    /* Once a result has been tested, the compiler may use a zero of its own in its place. */
    Assignment *unseen =
        told.is_folded ? unseen_assignments(explanation->past, &told, count) : NULL;
    const bool is_result = unseen && arrlast(unseen).is_result;
    arrfree(unseen);
    if (!is_result || !describe_failure_beneath(explanation, &told))
        describe_end(explanation, &told);
}

void describe_slice_briefly(Explanation *explanation, const Slice *slice)
{
    const size_t first = arrlenu(explanation->steps);
    describe_slice(explanation, slice);
    explanation_shorten(explanation, first, BRIEF_STEPS);
}

void describe_narrow_variable(Explanation *explanation, const Slice *slice)
{
    Past *past = explanation->past;
    for (const SliceStep *step = slice->steps; step < slice->steps + arrlenu(slice->steps);
         step++) {
        if (step->kind != STEP_LOAD || step->size > sizeof(int16_t) || !step->name.text[0] ||
            sign_extend(step->value, 8 * step->size) >= 0)
            continue;
        const Object variable = variable_at(past, step->address, step->site.moment);
        if (variable.is_scalar && variable.size == step->size && variable.declared.text[0])
            explanation_add(explanation, &step->site, "%s has only %u bits, as declared at %s",
                            variable.name.text, 8 * step->size, variable.declared.text);
        return;
    }
}

void describe_read(Explanation *explanation, const Slice *slice, const SliceStep *load,
                   const char *what)
{
    describe_steps_after(explanation, slice, (size_t)(load - slice->steps));
    /* The next step refers to this one, so it is told even if a loop has made it a repeat. */
    explanation_take(explanation, &load->site,
                     alloc_printf("%s read it from %s at %s", site_actor(&load->site).text, what,
                                  site_line(&load->site).text),
                     max_u64(arrlenu(explanation->steps), 1) - 1);
}

Phrase phrase_read_place(const SliceStep *load)
{
    return load->name.text[0] ? load->name : phrase_hex(load->address);
}
