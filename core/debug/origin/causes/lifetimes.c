/* Describes where an object was made, and where a block was freed. */
#include "core/debug/origin/causes/explanation.h"

#include "core/base/containers.h"
#include "core/debug/origin/causes/owners.h"

#include <string.h>

enum {
    MOST_OLDER_BLOCKS = 2,
    MOST_WRAPPERS = 4,
};

Phrase phrase_heap_call(const HeapCall *call)
{
    return call->allocates && call->function->arguments[0]
               ? phrase("%s of %s", call->function->name, phrase_bytes(call->size).text)
               : phrase("%s", call->function->name);
}

bool is_named_as_heap_wrapper(const char *function)
{
    static const char *const verbs[] = {"alloc", "free", "dup", "new", "delete"};
    for (size_t i = 0; function && i < COUNT_OF(verbs); i++) {
        if (strcasestr(function, verbs[i]))
            return true;
    }
    return false;
}

/* The callers reach past the program's own wrappers. */
Phrase phrase_heap_callers(const Site *site)
{
    size_t wrappers = 0;
    while (wrappers < MOST_WRAPPERS && site->row + wrappers < arrlenu(site->backtrace.frames) &&
           is_named_as_heap_wrapper(site->backtrace.frames[site->row + wrappers].place.function))
        wrappers++;
    return site_place_and_callers(site, max_u64(wrappers, 2));
}

/* " within std::vector<...>::push_back(...)", where another library function did it; or else empty.
 */
static Phrase phrase_container(const Site *site)
{
    const Phrase name = site_library_function(site);
    const bool is_allocator =
        !strstr(name.text, "::") && (strstr(name.text, "alloc") || strstr(name.text, "Alloc") ||
                                     strcasestr(name.text, "free") ||
                                     strstr(name.text, "operator") || strstr(name.text, "lign"));
    return name.text[0] && !is_allocator && !strstr(name.text, "__rust_")
               ? phrase(" within %s", name.text)
               : (Phrase){""};
}

void describe_creation(Explanation *explanation, const Object *object, const Site *later,
                       const char *subject)
{
    if (object->kind == OBJECT_BLOCK) {
        const Site site = heap_call_site(explanation->past, &object->block.made);
        explanation_add(explanation, &site, "%s allocated by %s%s in %s%s", subject,
                        phrase_heap_call(&object->block.made).text,
                        strstr(phrase_container(&site).text, "::") ? ""
                                                                   : phrase_container(&site).text,
                        phrase_heap_callers(&site).text, phrase_earlier(&site, later).text);
    } else if (object->kind == OBJECT_CUT) {
        const Site site = site_at(explanation->past, object->block.made.entered, 0);
        explanation_add(explanation, &site, "that piece was cut by advancing %s in %s%s",
                        object->name.text[0] ? object->name.text : "a cursor",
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
    explanation_add(explanation, &site, "%s %s by %s%s in %s%s", subject,
                    freed->allocates && freed->result ? "moved" : "freed", freed->function->name,
                    phrase_container(&site).text, phrase_heap_callers(&site).text,
                    phrase_earlier(&site, later).text);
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
        if (!described)
            describe_stale_pointer(explanation, freed, &pointer);
        release = *freed;
    }
    return described;
}
