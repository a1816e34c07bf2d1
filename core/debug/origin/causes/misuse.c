/*
 * Walks a slice, and checks each of its loads and stores until one is found that broke the rules.
 */
#include "core/debug/origin/causes/misuse.h"

#include "core/base/containers.h"
#include "core/base/reader.h"
#include "core/debug/origin/causes/enclosing_loops.h"
#include "core/debug/origin/causes/null_checks.h"
#include "core/debug/origin/causes/overruns.h"
#include "core/debug/origin/causes/pointer_types.h"
#include "core/debug/origin/causes/violations.h"
#include "core/memory/fetch.h"
#include "core/program/code/effect.h"

#include <inttypes.h>
#include <string.h>

enum {
    MOST_CHECKED = 10,
    MOST_ADDRESSES = 3,
    LONGEST_STEP = 512, /* from where a loop advances an index to where it uses it */
    /* For looking further where the slice has given a plain answer. */
    SPARE_BUDGET = 1 << 27,
};

bool describe_if_bad_store(Explanation *explanation, const SliceStep *store, const SliceStep *load,
                           const char *victim)
{
    const AccessCheck check = check_store(explanation->past, store, load, true);
    if (check.violation == VIOLATION_NONE)
        return false;
    explanation_add(explanation, &load->site, "%s read %s at %s", site_actor(&load->site).text,
                    victim, site_line(&load->site).text);
    describe_bad_store(explanation, store, load, victim, &check);
    return true;
}

static Phrase phrase_victim(Past *past, const SliceStep *load, const char *use)
{
    if (heap_call_at(past, &load->site))
        return phrase("the allocator's own records");
    if (load->name.text[0])
        return load->name;
    const Site own = site_outward(&load->site, 0);
    if (load->is_slot)
        return use ? phrase("the %s of %s", use, site_function(&own).text)
                   : phrase("a value that %s kept on the stack", site_function(&own).text);
    const Object object = object_at(past, load->address, load->site.moment);
    if (object.kind == OBJECT_NONE ||
        (object.block.is_freed && object.block.freed.entered < load->site.moment))
        return phrase("the memory at %s", phrase_hex(load->address).text);
    return phrase("part of %s", phrase_object(&object).text);
}

static bool is_advanced_by_loop(const Slice *slice, const SliceStep *access)
{
    for (size_t i = 0; i < arrlenu(slice->steps); i++) {
        if (slice->steps[i].kind == STEP_INDUCTION)
            return slice->steps[i].site.moment + LONGEST_STEP >= access->site.moment ||
                   (slice->steps[i].site.chain.count == access->site.chain.count &&
                    site_is_in_open_call(&slice->steps[i].site, &access->site));
    }
    return false;
}

static bool is_in_loop(Past *past, const SliceStep *access)
{
    const SliceStep *update = address_update(past, access);
    return !update || site_is_in_open_call(&update->site, &access->site);
}

/* No variable lies among the registers that a function saves along with its return address. */
static bool describe_if_reads_saved_register(Explanation *explanation, const Slice *slice,
                                             const SliceStep *load, const Slice *pointer)
{
    Past *past = explanation->past;
    const SliceStep *store = load < &arrlast(slice->steps) ? load + 1 : NULL;
    Instruction instruction;
    if (!store || store->kind != STEP_STORE || !store->is_slot ||
        !site_is_in_program(&load->site) || !pointer->steps ||
        !site_is_in_open_call(&store->site, &load->site) || !past_go(past, store->site.moment) ||
        !instruction_fetch(past->machine->memory,
                           registers_isa(&past_thread(past)->regs, past->machine->target.arch),
                           past_thread(past)->regs.pc, &instruction) ||
        !instruction_effect(&instruction).saves_link)
        return false;
    const Phrase where =
        phrase("among the registers that %s had saved", site_function(&store->site).text);
    describe_read(explanation, slice, load, phrase_read_place(load).text);
    explanation_add(explanation, &store->site, "which lies %s", where.text);
    describe_source_of_address(explanation, pointer);
    explanation->has_misuse = true;
    explanation->headline = phrase("%s read %s, which lies %s", site_actor(&load->site).text,
                                   phrase_read_place(load).text, where.text);
    return true;
}

static bool describe_if_bad_load(Explanation *explanation, const Slice *slice,
                                 const SliceStep *load)
{
    const AccessCheck check = check_access(explanation->past, load);
    if (!explanation->loop_read.site.thread && !load->site.library_calls &&
        (is_advanced_by_loop(&check.pointer, load) ||
         ((strchr(load->name.text, '[') || check.pointer.has_index) &&
          is_in_loop(explanation->past, load))))
        explanation->loop_read = *load;
    if (describe_if_wrong_type(explanation, slice, load, &check))
        return true;
    if (check.violation == VIOLATION_NONE)
        return check.pointer.end == END_STACK &&
               describe_if_reads_saved_register(explanation, slice, load, &check.pointer);
    const Phrase where = phrase_violation(load, &check);
    describe_read(explanation, slice, load, phrase_read_place(load).text);
    explanation_add(explanation, &load->site, "which lies %s", where.text);
    explanation->headline = phrase("%s read %s%s%s", site_actor(&load->site).text, load->name.text,
                                   load->name.text[0] ? ", which lies " : "a value ", where.text);
    describe_violation(explanation, load, &check);
    return true;
}

static bool is_saved_register(const SliceStep *load, const SliceStep *store)
{
    return load->is_slot && store && store->is_slot && !load->name.text[0] && !store->is_partial &&
           load->site.chain.count == store->site.chain.count && load->site.chain.count > 1 &&
           load->site.chain.frames[1].pc == store->site.chain.frames[1].pc;
}

// NOLINTBEGIN(misc-no-recursion): `depth` bounds it, and side searches are counted

static bool describe_if_bad_pointer(Explanation *explanation, const Slice *slice,
                                    const SliceStep *load, unsigned depth);

static bool describe_misuse_of_value(Explanation *explanation, const Slice *slice, const char *use)
{
    Past *past = explanation->past;
    const SliceStep *end = slice->steps + arrlenu(slice->steps);
    unsigned checked = 0;
    for (const SliceStep *load = slice->steps; load < end && checked < MOST_CHECKED; load++) {
        const SliceStep *store = load + 1 < end && load[1].kind == STEP_STORE ? load + 1 : NULL;
        if (load->kind != STEP_LOAD || is_saved_register(load, store))
            continue;
        checked += !load->is_slot;
        const SliceStep *first_write = load + 1;
        while (first_write < end && first_write->kind == STEP_INDUCTION)
            first_write++;
        const HeapCall *call = heap_call_at(past, &load->site);
        const bool is_allocator_load = call != NULL;
        const bool is_moved = call && call->allocates && call->block &&
                              load->address - call->block < call->size && load > slice->steps;
        Explanation trial = explanation_fork(explanation);

        if ((!is_allocator_load || is_moved) &&
            ((!load->is_slot && !is_moved && describe_if_bad_load(&trial, slice, load)) ||
             describe_unwritten_read(&trial, slice, load,
                                     first_write < end ? first_write : NULL))) {
            /* Where a bad pointer happens to lead says nothing about the object that lies there. */
            if (is_moved || past->side_searches++ >= MOST_SIDE_SEARCHES ||
                !describe_if_bad_pointer(explanation, slice, load, 0))
                *explanation = trial;
            return true;
        }
        explanation->loop_read = trial.loop_read;
        /* A counter may go on from whatever has overwritten it. */
        if (!store && first_write < end && first_write->kind == STEP_STORE)
            store = first_write;
        const SliceStep input = store_by_system(slice, load->address);
        if (load + 1 == end && input.site.thread)
            store = &input;
        if (store && !store->is_slot && !heap_call_at(past, &store->site)) {
            const AccessCheck check =
                check_store(past, store, load, use != NULL || store->is_partial);
            if (check.violation != VIOLATION_NONE) {
                const Phrase victim = phrase_victim(past, load, use);
                describe_read(explanation, slice, load, victim.text);
                describe_bad_store(explanation, store, load, victim.text, &check);
                return true;
            }
            if ((store->is_partial ||
                 (checked == 1 && load->value && !past_is_pointer(past, load->value) &&
                  !explanation->is_about_number)) &&
                store != &input && past->side_searches++ < MOST_SIDE_SEARCHES &&
                describe_if_bad_pointer(explanation, slice, store, 0))
                return true;
            /* Bytes that are stored one by one over a pointer were meant for somewhere else. */
            if (store->is_partial && !store->site.library_calls &&
                load->size == past_word_size(past) && !explanation->is_about_number &&
                explanation->loop_read.kind != STEP_STORE)
                explanation->loop_read = *store;
        }
        use = NULL;
    }
    if (slice->end == END_UNSET)
        describe_slice(explanation, slice);
    return slice->end == END_UNSET;
}

/* A bad pointer that happens to be mapped gives a bad value, with nothing wrong where it was read.
 */
static bool describe_misuse_of_address(Explanation *explanation, const Slice *slice, unsigned depth)
{
    unsigned tried = 0;
    for (size_t i = 0; i < arrlenu(slice->steps) && tried < depth; i++) {
        const SliceStep *load = &slice->steps[i];
        if (load->kind == STEP_LOAD && !load->is_slot && !load->site.library_calls &&
            describe_if_bad_pointer(explanation, slice, load, tried++ ? 0 : depth - 1))
            return true;
    }
    return false;
}

static bool describe_if_bad_pointer(Explanation *explanation, const Slice *slice,
                                    const SliceStep *load, unsigned depth)
{
    Past *past = explanation->past;
    const DataNode *node = !load->is_slot && past_go(past, load->site.moment)
                               ? address_node(past, load->address, load->kind == STEP_STORE)
                               : NULL;
    if (!node)
        return false;
    const uint64_t budget = past->budget;
    past->budget = min_u64(budget, SPARE_BUDGET);
    const Slice address = slice_from_node(past, node, FOLLOW_BAD_VALUE);
    Explanation trial = explanation_fork(explanation);
    if (load->kind == STEP_STORE)
        describe_steps(&trial, slice, (size_t)(load + 1 - slice->steps));
    else
        describe_read(&trial, slice, load, phrase_read_place(load).text);
    explanation_add(&trial, &load->site, "the %s at %s went through a pointer that was itself bad:",
                    load->kind == STEP_STORE ? "store" : "read", site_line(&load->site).text);
    trial.is_about_number = trial.has_misuse = false;
    const bool is_bad = (describe_misuse_of_value(&trial, &address, NULL) ||
                         describe_misuse_of_address(&trial, &address, depth)) &&
                        trial.has_misuse;
    past->budget = budget == UINT64_MAX ? budget : min_u64(past->budget, budget);
    if (is_bad)
        *explanation = trial;
    return is_bad;
}

// NOLINTEND(misc-no-recursion)

bool describe_misuse_on_slice(Explanation *explanation, const Slice *slice, const char *use)
{
    Past *past = explanation->past;
    const uint64_t budget = past->budget;
    const bool is_plain = !slice->value && !use &&
                          (slice->end == END_CONSTANT || slice->end == END_UNWRITTEN) &&
                          !slice->site.library_calls;
    past->budget = min_u64(budget, is_plain ? SPARE_BUDGET : UINT64_MAX);
    past->open_checks++;
    bool is_described = describe_misuse_of_value(explanation, slice, use);
    past->open_checks--;
    past->budget = min_u64(past->budget, SPARE_BUDGET);
    is_described = is_described || describe_misuse_of_address(explanation, slice, MOST_ADDRESSES);
    past->budget = budget;
    return is_described;
}

bool describe_if_misused(Explanation *explanation, const Slice *slice)
{
    Past *past = explanation->past;
    if (past->side_searches++ >= MOST_SIDE_SEARCHES)
        return false;
    const uint64_t budget = past->budget;
    past->budget = min_u64(budget, SPARE_BUDGET / 2);
    Explanation trial = explanation_fork(explanation);
    trial.has_misuse = false;
    const bool is_misused = describe_misuse_on_slice(&trial, slice, NULL) && trial.has_misuse;
    if (is_misused)
        *explanation = trial;
    past->budget = budget;
    return is_misused;
}

/* The `end()` that a failed `find` gives looks like any element, and holds whatever lies there. */
static void describe_lookup(Explanation *explanation, const Slice *slice)
{
    Past *past = explanation->past;
    const SliceStep *load = slice->steps;
    while (load < slice->steps + arrlenu(slice->steps) &&
           (load->kind != STEP_LOAD || load->is_slot))
        load++;
    const DataNode *node = load < slice->steps + arrlenu(slice->steps) &&
                                   strstr(site_function(&load->site).text, "(") &&
                                   past_go(past, load->site.moment)
                               ? address_node(past, load->address, false)
                               : NULL;
    const uint64_t budget = past->budget;
    past->budget = min_u64(budget, SPARE_BUDGET);
    const Slice pointer = node ? slice_from_node(past, node, FOLLOW_POINTER) : (Slice){0};
    past->budget = budget;
    for (const SliceStep *step = pointer.steps; step < pointer.steps + arrlenu(pointer.steps);
         step++) {
        const Phrase function = site_library_function(&step->site);
        if (strcmp(site_function(&step->site).text, site_function(&load->site).text) == 0 &&
            strstr(function.text, "std::") &&
            (strstr(function.text, "::find(") || strstr(function.text, "_bound(")))
            return explanation_add(
                explanation, &step->site,
                "the iterator through which it was read at %s came from %s in %s",
                site_line(&load->site).text, function.text, site_place(&step->site).text);
    }
}

void describe_slice_and_loop(Explanation *explanation, const Slice *slice)
{
    const SliceStep read = explanation->loop_read;
    explanation->loop_read = (SliceStep){0};
    describe_slice(explanation, slice);
    if (explanation->has_failure || explanation->has_misuse)
        return;
    if (read.kind == STEP_STORE)
        describe_lending(
            explanation, (Slice[]){check_access(explanation->past, &read).pointer},
            phrase("the pointer for the store at %s", site_line(&read.site).text).text);
    if (!explanation->is_about_test)
        describe_lookup(explanation, slice);
    if (read.site.thread)
        describe_enclosing_loops(explanation, &read,
                                 phrase("the %s at %s", read.kind == STEP_STORE ? "store" : "read",
                                        site_line(&read.site).text)
                                     .text);
}

void describe_value(Explanation *explanation, const Slice *slice)
{
    if (explanation->seeks_only_failure || ends_in_failed_call(explanation->past, slice) ||
        !describe_misuse_on_slice(explanation, slice, NULL))
        describe_slice_and_loop(explanation, slice);
}

/* A negative length is a huge one, and the call runs on until the memory ends. */
bool describe_negative_length(Explanation *explanation, const Site *site)
{
    Past *past = explanation->past;
    const char *letters = library_arguments(site_library_function(site).text);
    if (!letters || !strchr(letters, 'n') || heap_call_at(past, site))
        return false;
    const PastCall call = library_call_around(past, site);
    const int index = call_argument_with(&call, "n");
    const int64_t length =
        index < 0 ? 0 : sign_extend(call.arguments[index], 8 * past_word_size(past));
    if (length >= 0)
        return false;
    const Slice slice =
        slice_from_location(past, call_argument_location(past, &call, index), FOLLOW_NUMBER);
    explanation_add(explanation, &call.site, "the call was %s in %s", call.text.text,
                    site_place_and_callers(&call.site, 1).text);
    explanation->headline = phrase("%s passed %s a length of %" PRId64,
                                   site_function(&call.site).text, call.name.text, length);
    explanation->is_about_number = true;
    describe_value(explanation, &slice);
    if (!slice.value && explanation->has_failure)
        describe_test_before_null_use(explanation, &slice, site);
    return true;
}

bool describe_faulting_misuse(Explanation *explanation, const Slice *slice, const SliceStep *access)
{
    Past *past = explanation->past;
    if (address_is_near_null(past->machine->target.arch, access->address) && !slice->has_index)
        return false;
    const bool may_be_derived = slice->has_index || slice->end == END_ALLOCATOR ||
                                slice->end == END_STACK ||
                                (slice->site.thread && past_go(past, slice->site.moment) &&
                                 past_is_pointer(past, slice->base));
    AccessCheck check = may_be_derived && !heap_call_at(past, &access->site)
                            ? check_access(past, access)
                            : (AccessCheck){.violation = VIOLATION_NONE};
    if (check.violation == VIOLATION_NONE)
        return describe_unmapping(explanation, slice, access);
    const Phrase where = phrase_violation(access, &check);
    const char *verb = access->kind == STEP_STORE ? "wrote" : "read";
    explanation_add(explanation, &access->site, "the %s was made by %s",
                    access->kind == STEP_STORE ? "write" : "read",
                    phrase_accessor(access, &check).text);
    if (check.violation != VIOLATION_OUTSIDE || !(slice->has_index || check.call.is_known))
        describe_way_from_allocator(explanation, slice);
    explanation->headline = phrase("%s %s %s", site_actor(&access->site).text, verb, where.text);
    describe_violation(explanation, access, &check);
    return true;
}
