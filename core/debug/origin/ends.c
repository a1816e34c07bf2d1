/* Tells where a trail ends: in a call that failed, in a constant, or in memory that nobody wrote.
 */
#include "core/debug/origin/story.h"

#include "core/base/containers.h"
#include "core/base/reader.h"

#include <inttypes.h>
#include <string.h>

// NOLINTBEGIN(misc-no-recursion): a size leads to no further size, and MOST_TESTS bounds the rest

enum {
    MOST_HOLDERS = 3,
    /* A request this large is wrong in itself, whoever holds the memory. */
    ABSURD_SIZE = 1 << 30,
    LARGEST_ERRNO = 4095,
    MOST_TESTS = 64,
    MOST_TESTS_IN_CALL = 5,
    TEST_ALLOWANCE = 1 << 26,
};

const Hop *hop_into_final_library_call(const Trail *trail)
{
    if (!trail->site.library_calls && trail->end != END_UNWRITTEN)
        return NULL;
    const Hop *first = NULL;
    for (size_t i = arrlenu(trail->hops); i-- > 0 && trail->hops[i].site.library_calls;) {
        const Hop *hop = &trail->hops[i];
        const bool is_result = hop->kind == HOP_RETURN && hop->calls >= hop->site.library_calls;
        const bool is_read_outside = hop->kind == HOP_STORE && !hop[-1].site.library_calls;
        if (hop->kind == HOP_ARGUMENT && hop->calls >= hop->site.library_calls)
            break;
        if (is_result || is_read_outside)
            first = hop;
    }
    return first;
}

static bool is_failure_value(const Past *past, uint64_t value)
{
    const int64_t number = sign_extend(value, value >> 32 ? 64 : 32);
    return (number <= 0 && number >= -LARGEST_ERRNO) ||
           (!past->machine->target.platform->has_processes && value >> 28 >= 0xc);
}

bool ends_in_failed_call(const Past *past, const Trail *trail)
{
    const Hop *hop = hop_into_final_library_call(trail);
    return hop && hop->kind == HOP_RETURN && is_failure_value(past, hop->value);
}

static void tell_request(Story *story, const PastCall *call, const PastFailure *request)
{
    const Site site = site_at(story->past, request->moment - 1, 0);
    story->has_failure = true;
    story_add(story, site.thread ? &site : &call->site, "beneath it, %s failed: %s",
              request->text.text, request->reason.text);
}

static void tell_holders(Story *story, const HeapCall *failed)
{
    Past *past = story->past;
    const bool is_whole = heap_log_reach(past, 0);
    HeapHolder *holders = heap_holders(past, failed->entered);
    for (size_t i = 0; i < min_u64(arrlenu(holders), MOST_HOLDERS); i++) {
        /* What is small beside the request or the largest holder did not use the memory up. */
        if (holders[i].bytes < max_u64(failed->size, holders[0].bytes) / 8)
            break;
        const Site site = site_at(past, holders[i].example, 1);
        story_add(story, &site, "%s%s in %" PRIu64 " block%s were still held, allocated by %s",
                  is_whole ? "" : "at least ", phrase_bytes(holders[i].bytes).text,
                  holders[i].blocks, holders[i].blocks == 1 ? "" : "s",
                  site_place_and_callers(&site, 1).text);
    }
    arrfree(holders);
}

void tell_lack_of_memory(Story *story, const HeapCall *failed)
{
    Past *past = story->past;
    const char *size = strchr(failed->function->arguments, 's');
    const char *count = strchr(failed->function->arguments, 'n');
    if (failed->size < ABSURD_SIZE) {
        tell_holders(story, failed);
        return;
    }
    if (story->is_about_number || !past_go(past, failed->entered))
        return;
    const uint64_t *arguments = past_thread(past)->regs.r;
    size_t index = (size_t)(size - failed->function->arguments);
    if (count && arguments[count - failed->function->arguments] > arguments[index])
        index = (size_t)(count - failed->function->arguments);
    const Trail trail = trail_of_location(
        past, argument_location(past, index, failed->thread, failed->entered), FOLLOW_BAD_VALUE);
    const Site site = heap_call_site(past, failed);
    story_add(story, &site, "the size that was asked for is %" PRIu64, failed->size);
    story->is_about_number = true;
    tell_trail(story, &trail);
}

/* `lead` starts the sentence, as in "it came from". */
static void tell_call(Story *story, const Trail *trail, const Hop *hop, const char *lead)
{
    Past *past = story->past;
    PastCall call = library_call_around(past, &hop->site);
    if (!call.is_known) {
        story_add(story, &hop->site, "%s %s at %s", lead, site_actor(&hop->site).text,
                  site_line(&hop->site).text);
        return;
    }
    const bool may_have_failed = is_failure_value(past, hop->value);
    const PastFailure request = may_have_failed ? failed_request_in(past, &call) : (PastFailure){0};
    const HeapCall *open = trail->end == END_ALLOCATOR ? heap_call_at(past, &trail->site) : NULL;
    const HeapCall allocation = open ? *open : (HeapCall){0};
    const Phrase outcome =
        request.is_known ? phrase(", which failed: %s", request.reason.text)
        : hop->kind == HOP_RETURN
            ? phrase(", which returned %s",
                     phrase_value(past, hop->value, !story->is_about_number).text)
            : (Phrase){""};
    story_add(story, &call.site, "%s %s in %s%s", lead, call.text.text, site_place(&call.site).text,
              outcome.text);
    if (request.is_known)
        tell_request(story, &call, &request);
    if (hop->kind == HOP_RETURN && may_have_failed)
        story->has_failure = true;
    if (allocation.allocates && !allocation.result && allocation.returned != UINT64_MAX)
        tell_lack_of_memory(story, &allocation);
}

/* A function that gives up when a call fails sets its result only after it has tested that call's.
 */
static bool tell_failed_test(Story *story, const Site *site);

static bool tell_if_failure_tested(Story *story, uint64_t moment)
{
    Past *past = story->past;
    if (!past_go(past, moment))
        return false;
    const Site tested = site_here(past, 0);
    const Trail trail = trail_of_node(past, past_flow(past)->condition, FOLLOW_BAD_VALUE);
    const Hop *hop = hop_into_final_library_call(&trail);
    const Phrase lead = phrase("before that, at %s, %s tested", site_line(&tested).text,
                               site_function(&tested).text);
    if (trail.has_index || trail.minuend)
        return false;
    if (hop) {
        /* Many functions give 0 for success, or for a match. */
        const Phrase name = site_library_function(&hop->site);
        const PastCall call = library_call_around(past, &hop->site);
        if (!ends_in_failed_call(past, &trail) ||
            (!library_fails_with_null(name.text) && !failed_request_in(past, &call).is_known))
            return false;
        tell_call(story, &trail, hop, phrase("%s what came from", lead.text).text);
        return true;
    }
    /* The value may itself be one with which a function of the program's has given up. */
    bool was_returned = false;
    for (size_t i = 0; i < arrlenu(trail.hops); i++)
        was_returned |= trail.hops[i].kind == HOP_RETURN;
    if (trail.end != END_CONSTANT || !was_returned || !is_failure_value(past, trail.value))
        return false;
    const size_t steps = arrlenu(story->steps);
    story_add(story, &tested, "%s the %s that %s gave at %s", lead.text,
              phrase_value(past, trail.value, false).text, site_function(&trail.site).text,
              site_line(&trail.site).text);
    if (tell_failed_test(story, &trail.site))
        return true;
    arrsetlen(story->steps, steps);
    return false;
}

static bool tell_failed_test(Story *story, const Site *site)
{
    Past *past = story->past;
    uint64_t moment = site->moment;
    const Executed *own = past_executed(past, moment);
    moment += own && own->tests;
    const uint64_t allowance = past->allowance;
    past->allowance = min_u64(allowance, TEST_ALLOWANCE);
    bool is_told = false;
    /* A function may tidy up, with tests of its own, between the failure and its return. */
    for (unsigned i = 0; !is_told && i < MOST_TESTS_IN_CALL &&
                         story->tests_followed++ < MOST_TESTS && find_test(past, moment, &moment);
         i++)
        is_told = tell_if_failure_tested(story, moment);
    past->allowance = allowance;
    return is_told;
}

/* The outermost of the calls that returned the value after it was made, if a request failed in it.
 */
static bool tell_failure_beneath(Story *story, const Trail *trail)
{
    const Hop *outermost = NULL;
    for (size_t i = arrlenu(trail->hops); i-- > 0;) {
        const Hop *hop = &trail->hops[i];
        if (hop->kind == HOP_RETURN)
            outermost = hop;
        else if (outermost && !hop->is_slot)
            break;
    }
    if (!outermost)
        return false;
    const PastCall call = call_around(story->past, &outermost->site, outermost->calls - 1);
    const PastFailure request = failed_request_in(story->past, &call);
    if (request.is_known || (call.is_known && !call.name.text[0]))
        story_add(story, &call.site, "it is the result of a call to %s, in %s", call.text.text,
                  site_place(&call.site).text);
    if (request.is_known)
        tell_request(story, &call, &request);
    return request.is_known;
}

void tell_last_failed_path(Story *story, uint64_t from, uint64_t to)
{
    Past *past = story->past;
    const PastFailure request = failed_request_between(past, 0, from, to);
    if (!request.has_subject)
        return;
    const Site site = site_at(past, request.moment - 1, 0);
    const char *module = site.backtrace.frames ? site.backtrace.frames[0].place.module : NULL;
    /* The dynamic loader and the locale routines try many paths as a matter of course. */
    if (!site.thread || (module && strncmp(module, "ld-", 3) == 0) ||
        strstr(request.text.text, "locale"))
        return;
    story_add(story, &site, "the last request for a file to fail was %s, in %s: %s",
              request.text.text, site_place(&site).text, request.reason.text);
}

static void tell_constant(Story *story, const Trail *trail)
{
    Past *past = story->past;
    const Site *site = &trail->site;
    const Hop *last = trail->hops ? &arrlast(trail->hops) : NULL;
    if (!past_go(past, site->moment))
        return;
    const bool is_address = !story->is_about_number && past_is_pointer(past, trail->base);
    const bool is_null = !trail->value && !story->is_about_number && !story->is_about_test;
    if (last && last->kind == HOP_LOAD && last->site.moment == site->moment)
        story_add(story, site, "which is read-only, and holds %s",
                  phrase_value(past, trail->value, !story->is_about_number).text);
    else if (is_address)
        story_add(story, site, "it is the address of %s, taken in %s",
                  phrase_mapped(past->machine, trail->base).text, site_place(site).text);
    else
        story_add(story, site, "it began as the constant %s in %s",
                  phrase_value(past, trail->value, is_null).text, site_place(site).text);
    if (is_failure_value(past, trail->value) && !tell_failed_test(story, site) &&
        !tell_failure_beneath(story, trail) && !trail->value && !story->is_about_number &&
        !trail->hops)
        tell_last_failed_path(story, 0, site->moment);
}

static void tell_unwritten(Story *story, const Trail *trail)
{
    Past *past = story->past;
    const Hop *load =
        trail->hops && arrlast(trail->hops).kind == HOP_LOAD ? &arrlast(trail->hops) : NULL;
    if (!load) {
        story_add(story, &trail->site, "it was in a register when its thread started");
        return;
    }
    const Object object = variable_at(past, load->address, load->site.moment);
    const Region *found = mem_region_at(past->machine->memory, load->address);
    const RegionKind kind = found ? found->kind : REGION_IMAGE;
    const Phrase name = load->name.text[0] ? load->name : phrase_hex(load->address);
    if (trail->site.thread && object.kind != OBJECT_GLOBAL && kind != REGION_IMAGE)
        story_add(story, &trail->site, "nothing had written %s since it was mapped by %s at %s",
                  name.text, site_actor(&trail->site).text, site_line(&trail->site).text);
    else
        story_add(story, &load->site, "nothing had written %s since the program %s", name.text,
                  trail->site.thread ? "loaded it" : "started");
    tell_making(story, &object, &load->site, "it was");
    if (!story->headline.text[0] && !trail->value && !story->is_about_number &&
        object.kind == OBJECT_GLOBAL && load->name.text[0] && !load->site.library_calls)
        story->unset_variable = load->name;
    if (!trail->value && !tell_failure_beneath(story, trail) && kind != REGION_STACK)
        tell_last_failed_path(story, 0, load->site.moment);
}

static void tell_cut(Story *story, const Trail *trail)
{
    const Site *site = &trail->site;
    Past *past = story->past;
    if (!past_go(past, site->moment))
        return;
    const Registers *regs = &past_thread(past)->regs;
    const unsigned bits = 4 * past_word_size(past);
    story_add(
        story, site, "the pointer %s, into %s, was cut to %u bits by `%s` in %s",
        phrase_hex(trail->whole).text, phrase_mapped(past->machine, trail->whole).text, bits,
        phrase_instruction(past->machine, registers_isa(regs, past->machine->target.arch), regs->pc)
            .text,
        site_place(site).text);
    story->headline = phrase("a pointer lost its upper half in %s: it was cut to %u bits",
                             site_function(site).text, bits);
}

void tell_end(Story *story, const Trail *trail)
{
    const Site *site = &trail->site;
    const Hop *into_library = hop_into_final_library_call(trail);
    if (trail->end == END_CUT) {
        tell_cut(story, trail);
    } else if (into_library) {
        if (ends_in_failed_call(story->past, trail) && !story->is_about_number && !trail->has_index)
            story->failed_call = site_library_function(&into_library->site);
        tell_call(story, trail, into_library, "it came from");
    } else if (trail->end == END_CONSTANT) {
        tell_constant(story, trail);
    } else if (trail->end == END_UNWRITTEN) {
        tell_unwritten(story, trail);
    } else if (trail->end == END_ALLOCATOR) {
        /* Only the log knows an allocator that has no name. */
        const HeapCall *open = heap_call_at(story->past, site);
        const HeapCall call = open ? *open : (HeapCall){0};
        const Site caller = open ? heap_call_site(story->past, &call) : *site;
        story_add(story, &caller, "it came from %s in %s%s",
                  open ? call.function->name : "the allocator", site_place(&caller).text,
                  call.allocates && !call.result
                      ? phrase(", which could not give %s", phrase_bytes(call.size).text).text
                      : "");
        if (call.allocates && !call.result)
            tell_lack_of_memory(story, &call);
    } else if (trail->end == END_SYSTEM) {
        const PastCall call = library_call_around(story->past, site);
        story_add(story, site, "the system wrote it%s%s, in %s", call.is_known ? " during " : "",
                  call.text.text, site_place(site).text);
        if (is_failure_value(story->past, trail->value))
            tell_failure_beneath(story, trail);
    } else if (trail->end == END_STACK && trail->hops) {
        story_add(story, site, "it is an address on the stack, taken in %s", site_place(site).text);
    } else if (trail->end == END_LOST) {
        tell_horizon(story, site, trail->horizon);
    }
}

// NOLINTEND(misc-no-recursion)
