/* Tells a trail's hops in the program's terms, and leaves out spills and the insides of libraries.
 */
#include "core/debug/origin/story.h"

#include "core/base/containers.h"

#include <inttypes.h>
#include <string.h>

enum {
    CALLERS_IN_OTHER_THREAD = 4,
    MOST_OLDER_BLOCKS = 2,
};

void story_add(Story *story, const Site *site, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = alloc_vprintf(format, arguments);
    va_end(arguments);
    for (size_t i = 0; i < arrlenu(story->steps); i++) {
        if (strcmp(story->steps[i].text, text) == 0) {
            free(text);
            return;
        }
    }
    arrput(story->steps, ((OriginStep){text, site->thread, site->moment, site->backtrace}));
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

static Phrase phrase_place_of(Story *story, const Hop *hop)
{
    if (hop->name.text[0])
        return hop->name;
    return hop->is_slot ? phrase("the stack")
                        : phrase("%s", phrase_value(story->past, hop->address, true).text);
}

static void tell_store(Story *story, const Hop *store, const Hop *load, bool is_load_told)
{
    const Site *site = &store->site;
    const Phrase earlier = phrase_earlier(site, &load->site);
    if (is_load_told && store->is_partial)
        story_add(story, site, "which %s changed in part at %s%s", site_actor(site).text,
                  site_line(site).text, earlier.text);
    else if (is_load_told)
        story_add(story, site, "which %s stored at %s%s", site_actor(site).text,
                  site_line(site).text, earlier.text);
    else if (!site->library_calls)
        story_add(story, site, "it was stored in %s by %s%s",
                  phrase_place_of(story, store->name.text[0] ? store : load).text,
                  site_place(site).text, earlier.text);
    if (site->thread == load->site.thread)
        return;
    story_add(story, site, "thread %" PRIu32 " was then in %s", site->thread,
              site_place_and_callers(site, CALLERS_IN_OTHER_THREAD).text);
    if (!store->value && !story->headline.text[0] && !story->is_about_number &&
        !site->library_calls)
        story->headline = phrase("thread %" PRIu32 " cleared %s in %s, and %s then used it",
                                 site->thread, phrase_place_of(story, load).text,
                                 site_function(site).text, site_function(&load->site).text);
}

/* `store` is NULL if the trail ends at the load. */
static void tell_access(Story *story, const Hop *load, const Hop *store, bool follows_copy)
{
    const Site *site = &load->site;
    if (load->is_slot && store && store->is_slot && !store->is_partial) {
        if (load->name.text[0] && !load->is_parameter && !store->site.library_calls)
            story_add(story, &store->site, "it was assigned to %s in %s", load->name.text,
                      site_place(&store->site).text);
        return;
    }
    const bool is_told = !site->library_calls || (follows_copy && load->name.text[0]);
    if (is_told)
        story_add(story, site, "it was %s from %s in %s", site->library_calls ? "copied" : "read",
                  phrase_place_of(story, load).text, site_place(site).text);
    if (store)
        tell_store(story, store, load, is_told);
}

static void tell_argument(Story *story, const Hop *hop)
{
    const Site caller = site_outward(&hop->site, hop->calls);
    if (hop->calls < hop->site.library_calls || !caller.row)
        return;
    const Phrase callee = site_library_function(&caller);
    story_add(story, &caller, "it was passed to %s by %s",
              callee.text[0] ? callee.text : "another function", site_place(&caller).text);
}

static void tell_return(Story *story, const Hop *hop)
{
    const Site *site = &hop->site;
    if (hop->calls > site->library_calls)
        story_add(story, site, "it was returned by %s", site_place(site).text);
    else if (hop->calls == site->library_calls &&
             library_arguments(site_library_function(site).text))
        story_add(story, site, "it was returned by %s to %s", site_library_function(site).text,
                  site_place(site).text);
}

static void tell_index(Story *story, const Hop *hop)
{
    const Object object = variable_at(story->past, hop->address, hop->site.moment);
    story->is_about_number = true;
    story_add(story, &hop->site, "an offset of %" PRId64 " bytes was added to %s by %s at %s",
              (int64_t)hop->value,
              (object.kind == OBJECT_GLOBAL || object.kind == OBJECT_LOCAL) &&
                      object.start == hop->address
                  ? phrase("the address of %s", object.name.text).text
                  : "a pointer",
              site_actor(&hop->site).text, site_line(&hop->site).text);
}

static bool is_on_last_line(const Story *story, const Site *site)
{
    return story->steps && strstr(arrlast(story->steps).text, site_line(site).text);
}

void tell_hops(Story *story, const Trail *trail, size_t count)
{
    bool follows_copy = false;
    for (const Hop *hop = trail->hops; hop < trail->hops + count; hop++) {
        const Hop *store =
            hop + 1 < trail->hops + count && hop[1].kind == HOP_STORE ? hop + 1 : NULL;
        const bool is_own = !hop->site.library_calls;
        if (hop->kind == HOP_LOAD)
            tell_access(story, hop, store, follows_copy);
        else if (hop->kind == HOP_STORE)
            follows_copy = !is_own && !hop->is_slot;
        else if (hop->kind == HOP_ARGUMENT)
            tell_argument(story, hop);
        else if (hop->kind == HOP_RETURN)
            tell_return(story, hop);
        else if (hop->kind == HOP_INDEX)
            tell_index(story, hop);
        else if (is_own && !is_on_last_line(story, &hop->site))
            story_add(story, &hop->site, "it was %s in %s",
                      hop->kind == HOP_ADVANCE ? "changed from its own earlier value" : "computed",
                      site_place(&hop->site).text);
    }
}

void tell_trail(Story *story, const Trail *trail)
{
    const Hop *into_library = hop_into_final_library_call(trail);
    size_t count = arrlenu(trail->hops);
    if (into_library)
        count = (size_t)(into_library - trail->hops) + (into_library->kind == HOP_STORE);
    tell_hops(story, trail, count);
    tell_end(story, trail);
}

void tell_horizon(Story *story, const Site *site, Horizon horizon)
{
    static const char *const reasons[] = {
        [HORIZON_NONE] =
            "the trail ends here: the value came through something that is not followed",
        [HORIZON_START] = "the trail leaves the part of the run that was kept",
        [HORIZON_ALLOWANCE] = "the trail is too long to follow further",
        [HORIZON_TIME] = "the time for following the trail ran out",
        [HORIZON_DIVERGED] = "the trail ends here: a file or shared memory has changed since",
    };
    story_add(story, site, "%s", reasons[horizon]);
}

static Phrase phrase_heap_call(const HeapCall *call)
{
    return call->allocates ? phrase("%s of %s", call->function->name, phrase_bytes(call->size).text)
                           : phrase("%s", call->function->name);
}

void tell_making(Story *story, const Object *object, const Site *later, const char *subject)
{
    if (object->kind == OBJECT_BLOCK) {
        const Site site = heap_call_site(story->past, &object->block.made);
        story_add(story, &site, "%s allocated by %s in %s%s", subject,
                  phrase_heap_call(&object->block.made).text, site_place_and_callers(&site, 2).text,
                  phrase_earlier(&site, later).text);
    } else if (object->declared.text[0]) {
        story_add(story, later, "%s is declared at %s", object->name.text, object->declared.text);
    }
}

void tell_freeing(Story *story, const HeapCall *freed, const Site *later, const char *subject)
{
    const Site site = heap_call_site(story->past, freed);
    story_add(story, &site, "%s %s by %s in %s%s", subject, freed->allocates ? "moved" : "freed",
              freed->function->name, site_place_and_callers(&site, 2).text,
              phrase_earlier(&site, later).text);
}

bool tell_if_stale(Story *story, const HeapCall *call)
{
    Past *past = story->past;
    HeapCall release = *call;
    unsigned told = 0;
    for (; told < MOST_OLDER_BLOCKS; told++) {
        const BlockLife newer = heap_block_at(past, release.block, release.entered - 1);
        const Trail pointer =
            trail_of_location(past, heap_call_argument(past, &release, 'p'), FOLLOW_POINTER);
        const Object older = pointer.end == END_ALLOCATOR && pointer.base == release.block
                                 ? object_at(past, pointer.base, pointer.site.moment)
                                 : (Object){OBJECT_NONE};
        const HeapCall *freed = &older.block.freed;
        if (older.kind != OBJECT_BLOCK || !older.block.is_freed || !newer.is_known ||
            freed->entered >= newer.made.entered || freed->result == older.start)
            break;
        const Site site = heap_call_site(past, &release);
        story_add(
            story, &site,
            "the pointer that %s was given at %s was meant for an older block at that address",
            release.function->name, site_line(&site).text);
        tell_freeing(story, freed, &site, "the older block had been");
        tell_making(story, &older, &site, "the older block was");
        release = *freed;
    }
    return told;
}
