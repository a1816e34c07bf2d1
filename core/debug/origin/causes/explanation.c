/* Describes a slice's steps in the program's terms, and leaves out spills and the insides of
 * libraries.
 */
#include "core/debug/origin/causes/explanation.h"

#include "core/base/containers.h"
#include "core/base/reader.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

enum {
    /* A longer explanation loses steps from its middle. */
    FIRST_STEPS = 5,
    LAST_STEPS = 9,
    CALLERS_IN_OTHER_THREAD = 4,
    MOST_OLDER_BLOCKS = 2,
    MOST_UPDATES = 3,
    BRIEF_STEPS = 5,
};

void explanation_add(Explanation *explanation, const Site *site, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = alloc_vprintf(format, arguments);
    va_end(arguments);
    for (size_t i = 0; i < arrlenu(explanation->steps); i++) {
        if (strcmp(explanation->steps[i].text, text) == 0) {
            free(text);
            return;
        }
    }
    arrput(explanation->steps, ((OriginStep){text, site->thread, site->moment, site->backtrace}));
}

bool explanation_mentions(const Explanation *explanation, const char *text)
{
    for (size_t i = 0; i < arrlenu(explanation->steps); i++) {
        const char *found = strstr(explanation->steps[i].text, text);
        if (found && !isdigit((unsigned char)found[strlen(text)]))
            return true;
    }
    return false;
}

Explanation explanation_fork(const Explanation *explanation)
{
    Explanation copy = *explanation;
    copy.steps = NULL;
    for (size_t i = 0; i < arrlenu(explanation->steps); i++)
        arrput(copy.steps, explanation->steps[i]);
    return copy;
}

OriginStep *explanation_finish(Explanation *explanation)
{
    const size_t count = arrlenu(explanation->steps);
    if (count > FIRST_STEPS + LAST_STEPS + 1) {
        const size_t omitted = count - FIRST_STEPS - LAST_STEPS;
        arrdeln(explanation->steps, FIRST_STEPS + 1, omitted - 1);
        explanation->steps[FIRST_STEPS].text = alloc_printf("%zu steps are left out here", omitted);
    }
    return explanation->steps;
}

Phrase phrase_earlier(const Site *site, const Site *later)
{
    const uint64_t count = later->moment - min_u64(site->moment, later->moment);
    const Phrase thread = site->thread && site->thread != later->thread
                              ? phrase(" in thread %" PRIu32, site->thread)
                              : (Phrase){""};
    return count ? phrase(", %" PRIu64 " instruction%s earlier%s", count, count == 1 ? "" : "s",
                          thread.text)
                 : thread;
}

static Phrase phrase_place_of(Explanation *explanation, const SliceStep *step)
{
    if (step->name.text[0])
        return step->name;
    return step->is_slot ? phrase("the stack")
                         : phrase("%s", phrase_value(explanation->past, step->address, true).text);
}

static void describe_store(Explanation *explanation, const SliceStep *store, const SliceStep *load,
                           bool is_load_described)
{
    const Site *site = &store->site;
    const Phrase earlier = phrase_earlier(site, &load->site);
    if (is_load_described && store->is_partial)
        explanation_add(explanation, site, "which %s changed in part at %s%s",
                        site_actor(site).text, site_line(site).text, earlier.text);
    else if (is_load_described)
        explanation_add(explanation, site, "which %s stored at %s%s", site_actor(site).text,
                        site_line(site).text, earlier.text);
    else if (!site->library_calls)
        explanation_add(explanation, site, "it was stored in %s by %s%s",
                        phrase_place_of(explanation, store->name.text[0] ? store : load).text,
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

/* `store` is NULL if the slice ends at the load. */
static void describe_access(Explanation *explanation, const SliceStep *load, const SliceStep *store,
                            bool follows_copy)
{
    const Site *site = &load->site;
    if (load->is_slot && store && store->is_slot && !store->is_partial) {
        if (load->name.text[0] && !load->is_parameter && !store->site.library_calls)
            explanation_add(explanation, &store->site, "it was assigned to %s in %s",
                            load->name.text, site_place(&store->site).text);
        return;
    }
    const bool is_copy = site->library_calls && follows_copy && load->name.text[0];
    const bool is_described =
        !site->library_calls || is_copy || (store && is_kept_between_calls(load, store));
    if (is_described)
        explanation_add(explanation, site, "it was %s from %s in %s", is_copy ? "copied" : "read",
                        phrase_place_of(explanation, load).text, site_place(site).text);
    if (store)
        describe_store(explanation, store, load, is_described);
}

static void describe_argument(Explanation *explanation, const SliceStep *step)
{
    const Site caller = site_outward(&step->site, step->calls);
    if (step->calls < step->site.library_calls || !caller.row)
        return;
    const Phrase callee = site_library_function(&caller);
    /* The step before may have introduced the value as an argument of this very call. */
    if (arrlenu(explanation->steps) == 1 &&
        explanation->steps[0].instructions <= step->site.moment &&
        explanation_mentions(explanation, phrase("by %s", site_place(&caller).text).text))
        return;
    const Phrase text =
        phrase("it was passed to %s by %s", callee.text[0] ? callee.text : "another function",
               site_place(&caller).text);
    if (!explanation_mentions(explanation, text.text))
        explanation_add(explanation, &caller, "%s", text.text);
}

static void describe_return(Explanation *explanation, const SliceStep *step)
{
    const Site *site = &step->site;
    if (step->calls > site->library_calls)
        explanation_add(explanation, site, "it was returned by %s", site_place(site).text);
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
                    "an offset of %" PRId64 " bytes was added to %s by %s at %s",
                    (int64_t)step->value,
                    (object.kind == OBJECT_GLOBAL || object.kind == OBJECT_LOCAL) &&
                            object.start == step->address
                        ? phrase("the address of %s", object.name.text).text
                        : "a pointer",
                    site_actor(&step->site).text, site_line(&step->site).text);
}

static bool is_on_last_line(const Explanation *explanation, const Site *site)
{
    return explanation->steps && strstr(arrlast(explanation->steps).text, site_line(site).text);
}

/* A counter may be advanced in dozens of places. The latest few are enough. */
static bool follows_many_updates(const Slice *slice, const SliceStep *step)
{
    unsigned updates = 0;
    for (const SliceStep *later = slice->steps; later < step; later++)
        updates += later->kind == STEP_INDUCTION && !later->site.library_calls;
    return step->kind == STEP_INDUCTION && updates >= MOST_UPDATES;
}

void describe_steps(Explanation *explanation, const Slice *slice, size_t count)
{
    bool follows_copy = false;
    for (const SliceStep *step = slice->steps; step < slice->steps + count; step++) {
        const SliceStep *store =
            step + 1 < slice->steps + count && step[1].kind == STEP_STORE ? step + 1 : NULL;
        const bool is_own = !step->site.library_calls;
        if (step->kind == STEP_LOAD)
            describe_access(explanation, step, store, follows_copy);
        else if (step->kind == STEP_STORE)
            follows_copy = !is_own && !step->is_slot;
        else if (step->kind == STEP_ARGUMENT)
            describe_argument(explanation, step);
        else if (step->kind == STEP_RETURN)
            describe_return(explanation, step);
        else if (step->kind == STEP_INDEX)
            describe_index(explanation, step);
        else if (is_own && !follows_many_updates(slice, step) &&
                 (step->kind == STEP_INDUCTION || !is_on_last_line(explanation, &step->site)))
            explanation_add(explanation, &step->site, "it was %s in %s",
                            step->kind == STEP_INDUCTION ? "changed from its own earlier value"
                                                         : "computed",
                            site_place(&step->site).text);
    }
}

void describe_slice(Explanation *explanation, const Slice *slice)
{
    const SliceStep *into_library = step_into_final_library_call(slice);
    size_t count = arrlenu(slice->steps);
    if (into_library)
        count = (size_t)(into_library - slice->steps) + (into_library->kind == STEP_STORE);
    describe_steps(explanation, slice, count);
    describe_end(explanation, slice);
}

void describe_slice_briefly(Explanation *explanation, const Slice *slice)
{
    const size_t most = arrlenu(explanation->steps) + BRIEF_STEPS;
    describe_slice(explanation, slice);
    if (arrlenu(explanation->steps) > most && !explanation->has_failure)
        arrsetlen(explanation->steps, most);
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

void describe_search_limit(Explanation *explanation, const Site *site, SearchLimit limit)
{
    static const char *const reasons[] = {
        [SEARCH_LIMIT_NONE] =
            "the trail ends here: the value came through something that is not followed",
        [SEARCH_LIMIT_START] = "the trail leaves the part of the run that was kept",
        [SEARCH_LIMIT_BUDGET] = "the trail is too long to follow further",
        [SEARCH_LIMIT_TIME] = "the time for following the trail ran out",
        [SEARCH_LIMIT_DIVERGED] = "the trail ends here: a file or shared memory has changed since",
    };
    explanation_add(explanation, site, "%s", reasons[limit]);
}

static Phrase phrase_heap_call(const HeapCall *call)
{
    return call->allocates ? phrase("%s of %s", call->function->name, phrase_bytes(call->size).text)
                           : phrase("%s", call->function->name);
}

void describe_creation(Explanation *explanation, const Object *object, const Site *later,
                       const char *subject)
{
    if (object->kind == OBJECT_BLOCK) {
        const Site site = heap_call_site(explanation->past, &object->block.made);
        explanation_add(explanation, &site, "%s allocated by %s in %s%s", subject,
                        phrase_heap_call(&object->block.made).text,
                        site_place_and_callers(&site, 2).text, phrase_earlier(&site, later).text);
    } else if (object->declared.text[0]) {
        explanation_add(explanation, later, "%s is declared at %s", object->name.text,
                        object->declared.text);
    }
}

void describe_release(Explanation *explanation, const HeapCall *freed, const Site *later,
                      const char *subject)
{
    const Site site = heap_call_site(explanation->past, freed);
    explanation_add(explanation, &site, "%s %s by %s in %s%s", subject,
                    freed->allocates ? "moved" : "freed", freed->function->name,
                    site_place_and_callers(&site, 2).text, phrase_earlier(&site, later).text);
}

bool describe_if_stale(Explanation *explanation, const HeapCall *call)
{
    Past *past = explanation->past;
    HeapCall release = *call;
    unsigned described = 0;
    for (; described < MOST_OLDER_BLOCKS; described++) {
        const BlockLifetime newer = heap_block_at(past, release.block, release.entered - 1);
        const Slice pointer =
            slice_from_location(past, heap_call_argument(past, &release, 'p'), FOLLOW_POINTER);
        const Object older = pointer.end == END_ALLOCATOR && pointer.base == release.block
                                 ? object_at(past, pointer.base, pointer.site.moment)
                                 : (Object){.kind = OBJECT_NONE};
        const HeapCall *freed = &older.block.freed;
        if (older.kind != OBJECT_BLOCK || !older.block.is_freed || !newer.is_known ||
            freed->entered >= newer.made.entered || freed->result == older.start)
            break;
        const Site site = heap_call_site(past, &release);
        explanation_add(
            explanation, &site,
            "the pointer that %s was given at %s was meant for an older block at that address",
            release.function->name, site_line(&site).text);
        describe_release(explanation, freed, &site, "the older block had been");
        describe_creation(explanation, &older, &site, "the older block was");
        release = *freed;
    }
    return described;
}

void describe_read(Explanation *explanation, const Slice *slice, const SliceStep *load,
                   const char *what)
{
    describe_steps(explanation, slice, (size_t)(load - slice->steps));
    explanation_add(explanation, &load->site, "%s read it from %s at %s",
                    site_actor(&load->site).text, what, site_line(&load->site).text);
}

Phrase phrase_read_place(const SliceStep *load)
{
    return load->name.text[0] ? load->name : phrase_hex(load->address);
}
