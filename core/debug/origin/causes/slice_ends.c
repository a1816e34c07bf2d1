/* Describes where a slice ends: in a call that failed, in a constant, or in memory that nobody
 * wrote.
 */
#include "core/debug/origin/causes/explanation.h"

#include "core/base/containers.h"
#include "core/base/reader.h"
#include "core/debug/origin/causes/decisions.h"
#include "core/debug/origin/causes/folded_nulls.h"
#include "core/debug/origin/causes/missing_returns.h"
#include "core/debug/origin/causes/misuse.h"
#include "core/debug/origin/causes/null_checks.h"
#include "core/debug/origin/causes/skipped_stores.h"
#include "core/debug/origin/causes/truncations.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <string.h>

// NOLINTBEGIN(misc-no-recursion): a size leads to no further size, and side searches are counted

enum {
    MOST_HOLDERS = 3,
    /* A request this large is wrong in itself, whoever holds the memory. */
    ABSURD_SIZE = 1 << 30,
    LARGEST_ERRNO = 4095,
};

const SliceStep *step_into_final_library_call(const Slice *slice)
{
    if (!slice->site.library_calls && slice->end != END_UNWRITTEN)
        return NULL;
    const SliceStep *first = NULL;
    for (size_t i = arrlenu(slice->steps); i-- > 0 && slice->steps[i].site.library_calls;) {
        const SliceStep *step = &slice->steps[i];
        const bool is_returned =
            step->kind == STEP_RETURN && step->calls >= step->site.library_calls;
        const bool is_read_outside = step->kind == STEP_STORE && !step[-1].site.library_calls;
        if (step->kind == STEP_ARGUMENT && step->calls >= step->site.library_calls)
            break;
        if (step->kind == STEP_STORE && is_kept_between_calls(step - 1, step))
            return step;
        if (is_returned || is_read_outside)
            first = step;
    }
    return first;
}

static bool is_failure_value(const Past *past, uint64_t value)
{
    const int64_t number = sign_extend(value, value >> 32 ? 64 : 32);
    return (number <= 0 && number >= -LARGEST_ERRNO) ||
           (!past->machine->target.platform->has_processes && value >> 28 >= 0xc);
}

bool ends_in_failed_call(const Past *past, const Slice *slice)
{
    const SliceStep *step = step_into_final_library_call(slice);
    return step && step->kind == STEP_RETURN && is_failure_value(past, step->value);
}

bool is_counted(const Slice *slice)
{
    for (size_t i = 0; i < arrlenu(slice->steps); i++) {
        if (slice->steps[i].kind == STEP_INDUCTION)
            return true;
    }
    return false;
}

/* Whether the constant that the slice ends in was changed before the value was next seen. */
static bool is_changed_constant(const Slice *slice)
{
    const SliceStep *last = slice->steps ? &arrlast(slice->steps) : NULL;
    return slice->is_computed || (last && last->kind <= STEP_RETURN && !last->is_partial &&
                                  (uint32_t)last->value != (uint32_t)slice->value);
}

/* Whether the function that made the slice's constant returned it, or tested it itself. */
static bool is_result(const Explanation *explanation, const Slice *slice)
{
    size_t count = arrlenu(slice->steps);
    while (count && slice->steps[count - 1].is_slot)
        count--;
    const SliceStep *last = count ? &slice->steps[count - 1] : NULL;
    /* A result may also be stored in a variable of the caller's. */
    const bool is_output = last && last->kind == STEP_STORE && last[-1].is_slot &&
                           last[-1].name.text[0] && !strpbrk(last[-1].name.text, ".[") &&
                           !last->site.library_calls;
    return !slice->is_computed &&
           (last ? last->kind == STEP_RETURN || is_output : explanation->is_about_test);
}

static void describe_request(Explanation *explanation, const PastCall *call,
                             const PastFailure *request)
{
    const Site site = site_at(explanation->past, request->moment - 1, 0);
    explanation->has_failure = true;
    explanation_add(explanation, site.thread ? &site : &call->site, "beneath it, %s failed: %s",
                    request->text.text, request->reason.text);
}

static void describe_holders(Explanation *explanation, const HeapCall *failed)
{
    Past *past = explanation->past;
    bool is_whole;
    HeapHolder *holders = heap_holders(past, failed->entered, &is_whole);
    for (size_t i = 0; i < min_u64(arrlenu(holders), MOST_HOLDERS); i++) {
        /* What is small beside the request or the largest holder did not use the memory up. */
        if (holders[i].bytes < max_u64(failed->size, holders[0].bytes) / 8)
            break;
        const Site site = site_at(past, holders[i].example, 1);
        explanation_add(
            explanation, &site, "%s%s in %" PRIu64 " block%s were still held, allocated by %s",
            is_whole ? "" : "at least ", phrase_bytes(holders[i].bytes).text, holders[i].blocks,
            holders[i].blocks == 1 ? "" : "s", site_place_and_callers(&site, 1).text);
    }
    arrfree(holders);
}

void describe_lack_of_memory(Explanation *explanation, const HeapCall *failed)
{
    Past *past = explanation->past;
    const char *size = strchr(failed->function->arguments, 's');
    const char *count = strchr(failed->function->arguments, 'n');
    if (failed->size < ABSURD_SIZE) {
        describe_holders(explanation, failed);
        return;
    }
    if (explanation->is_about_number || !past_go(past, failed->entered))
        return;
    const uint64_t *arguments = past_thread(past)->regs.r;
    size_t index = (size_t)(size - failed->function->arguments);
    if (count && arguments[count - failed->function->arguments] > arguments[index])
        index = (size_t)(count - failed->function->arguments);
    const Slice slice = slice_from_location(
        past, argument_location(past, index, failed->thread, failed->entered), FOLLOW_NUMBER);
    const Site site = heap_call_site(past, failed);
    explanation_add(explanation, &site, "the size that was asked for is %" PRIu64, failed->size);
    explanation->is_about_number = true;
    describe_slice(explanation, &slice);
}

/* A call may have failed only because it was given the null or the -1 of an earlier one. */
static void describe_bad_arguments(Explanation *explanation, const PastCall *call,
                                   const PastFailure *request)
{
    Past *past = explanation->past;
    for (size_t i = 0; call->letters && call->letters[i]; i++) {
        const bool is_null = strchr("spFD", call->letters[i]) && !call->arguments[i];
        if ((!is_null && (call->letters[i] != 'd' || (uint32_t)call->arguments[i] != UINT32_MAX)) ||
            past->side_searches++ >= MOST_SIDE_SEARCHES)
            continue;
        const Slice slice =
            slice_from_location(past, call_argument_location(past, call, i), FOLLOW_BAD_VALUE);
        Explanation trial = explanation_fork(explanation);
        trial.has_failure = false;
        trial.is_about_number = !is_null;
        trial.is_about_test = false;
        explanation_add(&trial, &call->site, "argument %zu of %s was %s", i + 1, call->name.text,
                        is_null ? "null" : "-1");
        describe_value(&trial, &slice);
        if (slice.steps && (trial.has_failure || (request->is_known && call->letters[i] == 's'))) {
            explanation->steps = trial.steps;
            return;
        }
    }
}

static void describe_call(Explanation *explanation, const Slice *slice, const SliceStep *step)
{
    Past *past = explanation->past;
    PastCall call = library_call_around(past, &step->site);
    if (!call.is_known) {
        explanation_add(explanation, &step->site, "it came from %s at %s",
                        site_actor(&step->site).text, site_line(&step->site).text);
        return;
    }
    /* An object such as a C++ stream notes a failure in a member, and any value may mean one. */
    const bool is_member = step->kind == STEP_STORE && !call.letters;
    const bool has_failure_value = is_failure_value(past, step->value);
    const PastFailure request =
        has_failure_value || is_member ? failed_request_in(past, &call) : (PastFailure){0};
    if (is_member && !request.is_known && slice->end == END_CONSTANT &&
        slice->value == step->value) {
        explanation_add(explanation, &step->site, "it began as the constant %s in that call to %s",
                        phrase_value(past, slice->value,
                                     !slice->value && !explanation->is_about_number &&
                                         !explanation->is_about_test)
                            .text,
                        call.name.text[0] ? call.name.text : "the library");
        return;
    }
    const HeapCall *open = slice->end == END_ALLOCATOR ? heap_call_at(past, &slice->site) : NULL;
    const HeapCall allocation = open ? *open : (HeapCall){0};
    /* Many functions give 0 for success, or for a match. */
    const bool gave_null = step->kind == STEP_RETURN && !step->value &&
                           (library_fails_with_null(call.name.text) ||
                            (!explanation->is_about_number && !explanation->is_about_test));
    const Phrase reason = request.is_known            ? request.reason
                          : gave_null && call.letters ? error_set_by(past, &call)
                                                      : (Phrase){""};
    const Phrase outcome =
        reason.text[0] && (gave_null || (has_failure_value && step->value))
            ? phrase(", which failed: %s", reason.text)
        : step->kind == STEP_RETURN && !slice->is_pieced
            ? phrase(", which returned %s", phrase_value(past, step->value, gave_null).text)
            : (Phrase){""};
    explanation_add(explanation, &call.site, "it came from %s in %s%s", call.text.text,
                    site_place(&call.site).text, outcome.text);
    if (request.is_known)
        describe_request(explanation, &call, &request);
    explanation->has_failure |= gave_null;
    if (allocation.allocates && !allocation.result && allocation.returned != UINT64_MAX)
        describe_lack_of_memory(explanation, &allocation);
    else if (gave_null || request.is_known)
        describe_bad_arguments(explanation, &call, &request);
}

bool describe_failure_beneath(Explanation *explanation, const Slice *slice)
{
    const SliceStep *outermost = NULL;
    for (size_t i = arrlenu(slice->steps); i-- > 0;) {
        const SliceStep *step = &slice->steps[i];
        if (step->kind == STEP_RETURN)
            outermost = step;
        else if (outermost && !step->is_slot)
            break;
    }
    if (!outermost)
        return false;
    const PastCall call = call_around(explanation->past, &outermost->site, outermost->calls - 1);
    const PastFailure request = failed_request_in(explanation->past, &call);
    if (request.is_known || (call.is_known && !call.name.text[0]))
        explanation_add(explanation, &call.site, "it is the result of a call to %s, in %s",
                        call.text.text, site_place(&call.site).text);
    if (request.is_known)
        describe_request(explanation, &call, &request);
    return request.is_known;
}

void describe_last_failed_path(Explanation *explanation, uint64_t from, uint64_t to)
{
    Past *past = explanation->past;
    const PastFailure request = failed_request_between(past, 0, from, to);
    if (!request.has_path)
        return;
    const Site site = site_at(past, request.moment - 1, 0);
    const char *module = site.backtrace.frames ? site.backtrace.frames[0].place.module : NULL;
    /* The dynamic loader and other runtimes try many paths as a matter of course. */
    static const char *const routine[] = {"locale", "/usr/lib", "\"/proc/", "\"/sys/", "\"/etc/"};
    bool is_routine = module && strncmp(module, "ld-", 3) == 0;
    for (size_t i = 0; i < COUNT_OF(routine); i++)
        is_routine |= strstr(request.text.text, routine[i]) != NULL;
    /* To ask whether a file exists is to expect that it may not. */
    const Phrase call = phrase("%.*s", (int)strcspn(request.text.text, "("), request.text.text);
    is_routine |= strstr(call.text, "stat") || strstr(call.text, "access");
    /* A hidden file holds settings, which a program can do without. */
    if (!site.thread || is_routine || fnmatch("*[/\"].[!./]*", request.text.text, 0) == 0)
        return;
    explanation_add(explanation, &site, "the last request for a file to fail was %s, in %s: %s",
                    request.text.text, site_place(&site).text, request.reason.text);
}

static Slice slice_of_address(Past *past, const SliceStep *load)
{
    const DataNode *node =
        past->side_searches++ < MOST_SIDE_SEARCHES && past_go(past, load->site.moment)
            ? address_node(past, load->address, false)
            : NULL;
    return node ? slice_from_node(past, node, FOLLOW_BAD_VALUE) : (Slice){0};
}

/* Says where a load's address came from, if that is known, and returns its slice. */
static Slice describe_load_address(Explanation *explanation, const SliceStep *load,
                                   const char *subject)
{
    const Slice address = slice_of_address(explanation->past, load);
    if (address.steps) {
        explanation_add(explanation, &load->site, "%s was %s", subject,
                        phrase_hex(load->address).text);
        describe_slice(explanation, &address);
    }
    return address;
}

/* A destructor leaves a base's table in its object. The mistake is the pointer that outlived it. */
static void describe_destroyed_object(Explanation *explanation, const Slice *table)
{
    const SliceStep *load = table->steps;
    if (arrlenu(table->steps) < 2 || load[1].kind != STEP_STORE ||
        !strstr(load->name.text, "_vptr") || !strstr(site_function(&load[1].site).text, "::~") ||
        site_is_in_open_call(&load[1].site, &load->site))
        return;
    describe_load_address(explanation, load, "the pointer to that object");
}

/* The null of a constant table, such as a pure virtual function's, is not wrong in itself. */
static void describe_choice_of_entry(Explanation *explanation, const SliceStep *load)
{
    const Slice address = describe_load_address(explanation, load, "that read's address");
    describe_destroyed_object(explanation, &address);
}

/* What is smaller than a pointer is an index, which a null that was folded away leaves by itself.
 */
static bool has_narrow_load(const Past *past, const Slice *slice)
{
    return slice->steps && slice->steps[0].kind == STEP_LOAD &&
           slice->steps[0].size < past_word_size(past);
}

static void describe_constant(Explanation *explanation, const Slice *slice)
{
    Past *past = explanation->past;
    const Site *site = &slice->site;
    const SliceStep *last = slice->steps ? &arrlast(slice->steps) : NULL;
    if (!past_go(past, site->moment))
        return;
    /* Position-independent code makes an address from two constants. */
    const bool is_made_up =
        last && last->value == slice->base && slice->base != slice->value && !slice->is_computed;
    const bool is_address =
        (!explanation->is_about_number || is_made_up) && past_is_pointer(past, slice->base);
    const Phrase mapped = phrase_mapped(past->machine, slice->base);
    const bool is_null = !slice->value && !explanation->is_about_number &&
                         !explanation->is_about_test &&
                         !(slice->is_pieced || is_counted(slice) || has_narrow_load(past, slice));
    const bool is_entry = last && last->kind == STEP_LOAD && last->site.moment == site->moment;
    if (is_entry && last->site.library_calls)
        return;
    if (is_entry)
        explanation_add(explanation, site, "which is read-only, and holds %s",
                        phrase_value(past, slice->value, !explanation->is_about_number).text);
    else if (is_address)
        explanation_add(explanation, site, "it is %s %s, taken in %s",
                        mapped.text[0] == '`' ? "the address of" : "an address in", mapped.text,
                        site_place(site).text);
    else
        explanation_add(
            explanation, site, "it %s the constant %s in %s%s",
            is_changed_constant(slice) ? "was computed from" : "began as",
            phrase_value(past, slice->value, is_null && !is_changed_constant(slice)).text,
            slice->is_folded ? "the optimised code of " : "", site_place(site).text);
    if (is_entry && is_null)
        return describe_choice_of_entry(explanation, last);
    if (is_null && describe_returned_local(explanation, slice))
        return;
    const size_t count = arrlenu(explanation->steps);
    bool is_found = false;
    if (is_null && !is_changed_constant(slice))
        is_found = describe_folded_null(explanation, slice);
    else if (!slice->value && !explanation->is_about_test)
        is_found = describe_assignment_in_condition(explanation, slice->read.moment);
    if ((!is_found || arrlenu(explanation->steps) == count) && !explanation->is_about_number &&
        !explanation->is_about_test && !slice->is_pieced && !is_counted(slice) &&
        address_is_near_null(past->machine->target.arch, slice->value))
        describe_test_behind_constant(explanation, slice);
    if (!is_failure_value(past, slice->value))
        return;
    if (explanation->is_about_test && is_result(explanation, slice))
        return (void)describe_refusal(explanation, slice);
    if (describe_choice_of_constant(explanation, slice, EVIDENCE_FAILURE) ||
        describe_failure_beneath(explanation, slice))
        return;
    /* A variable's first -1 stands for no value. A register is too often reused to tell so. */
    const bool is_in_variable =
        last && last->kind == STEP_STORE && last->is_slot && last[-1].name.text[0];
    if (explanation->is_about_test && slice->value && is_in_variable &&
        !is_changed_constant(slice) && !is_counted(slice) &&
        describe_skipped_assignment(explanation, slice))
        return;
    /* A null or a -1 that a function returns is its way of refusing, and it had a reason. */
    if (is_result(explanation, slice) && (slice->value || !explanation->is_about_number)) {
        past->side_searches = 0;
        describe_choice_of_constant(explanation, slice, EVIDENCE_VALUE);
    } else if (!slice->value && !explanation->is_about_number && !slice->steps) {
        describe_last_failed_path(explanation, 0, site->moment);
    }
}

static void describe_unwritten(Explanation *explanation, const Slice *slice)
{
    Past *past = explanation->past;
    size_t count = arrlenu(slice->steps);
    while (count && slice->steps[count - 1].kind == STEP_INDUCTION)
        count--;
    const SliceStep *load =
        count && slice->steps[count - 1].kind == STEP_LOAD ? &slice->steps[count - 1] : NULL;
    if (!slice->read.in_memory)
        return explanation_add(explanation, &slice->site,
                               "it was in a register when its thread started");
    if (!load || count < arrlenu(slice->steps))
        return explanation_add(explanation, &arrlast(slice->steps).site,
                               "nothing else had written %s",
                               load ? phrase_read_place(load).text : "it");
    const Object object = variable_at(past, load->address, load->site.moment);
    const Region *found = mem_region_at(past->machine->memory, load->address);
    const RegionKind kind = found ? found->kind : REGION_IMAGE;
    const Phrase name = load->name.text[0] ? load->name : phrase_hex(load->address);
    if (slice->value && (kind == REGION_IMAGE || object.kind == OBJECT_GLOBAL))
        explanation_add(explanation, &load->site, "%s had held it since the program was loaded",
                        name.text);
    else if (slice->value && !slice->site.thread)
        explanation_add(explanation, &load->site, "%s had held it since the program started",
                        name.text);
    else if (slice->site.thread && object.kind != OBJECT_GLOBAL && kind != REGION_IMAGE)
        explanation_add(explanation, &slice->site,
                        "nothing had written %s since it was mapped by %s at %s", name.text,
                        site_actor(&slice->site).text, site_line(&slice->site).text);
    else
        explanation_add(explanation, &load->site, "nothing had written %s since the program %s",
                        name.text, slice->site.thread ? "loaded it" : "started");
    describe_creation(explanation, &object, &load->site, "it was");
    if (!explanation->headline.text[0] && !slice->value && !explanation->is_about_number &&
        !explanation->is_about_test && object.kind == OBJECT_GLOBAL && load->name.text[0] &&
        !load->site.library_calls)
        explanation->unset_variable = load->name;
    if (!slice->value && !describe_failure_beneath(explanation, slice) && kind != REGION_STACK)
        describe_last_failed_path(explanation, 0, load->site.moment);
}

void describe_end(Explanation *explanation, const Slice *slice)
{
    const Site *site = &slice->site;
    const SliceStep *into_library = step_into_final_library_call(slice);
    if (slice->end == END_TRUNCATED) {
        describe_truncation(explanation, slice);
    } else if (into_library) {
        if (ends_in_failed_call(explanation->past, slice) && !explanation->is_about_number &&
            !explanation->is_about_test && !slice->has_index)
            explanation->failed_call = site_library_function(&into_library->site);
        describe_call(explanation, slice, into_library);
    } else if (slice->end == END_CONSTANT) {
        describe_constant(explanation, slice);
    } else if (slice->end == END_UNWRITTEN) {
        describe_unwritten(explanation, slice);
    } else if (slice->end == END_UNSET) {
        describe_unset_variable(explanation, slice);
    } else if (slice->end == END_ALLOCATOR) {
        /* Only the log knows an allocator that has no name. */
        const HeapCall *open = heap_call_at(explanation->past, site);
        const HeapCall call = open ? *open : (HeapCall){0};
        const Site caller = open ? heap_call_site(explanation->past, &call) : *site;
        explanation_add(explanation, &caller, "it came from %s in %s%s",
                        open ? call.function->name : "the allocator", site_place(&caller).text,
                        call.allocates && !call.result
                            ? phrase(", which could not give %s", phrase_bytes(call.size).text).text
                            : "");
        if (call.allocates && !call.result)
            describe_lack_of_memory(explanation, &call);
    } else if (slice->end == END_SYSTEM) {
        const PastCall call = library_call_around(explanation->past, site);
        explanation_add(explanation, site, "the system wrote it%s%s, in %s",
                        call.is_known ? " during " : "", call.text.text, site_place(site).text);
        if (is_failure_value(explanation->past, slice->value))
            describe_failure_beneath(explanation, slice);
    } else if (slice->end == END_MAIN) {
        explanation_add(explanation, site, "it came from an argument of main");
    } else if (slice->end == END_STACK && slice->steps) {
        explanation_add(explanation, &slice->taken, "it is an address on the stack, taken in %s",
                        site_place(&slice->taken).text);
    } else if (slice->end == END_UNKNOWN) {
        describe_search_limit(explanation, site, slice->limit);
    }
}

// NOLINTEND(misc-no-recursion)
