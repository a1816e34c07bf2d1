/* Why an allocator crashed or complained: it was given a bad pointer, or its records were damaged.
 */
#include "core/debug/origin/causes.h"

#include "core/base/containers.h"
#include "core/debug/origin/misuse.h"

#include <string.h>

enum {
    MOST_READ_INSTRUCTIONS = 1 << 13, /* of the fatal call, whose loads are looked at */
    MOST_WORDS = 48,
    MOST_SUSPECTS = 6,
};

static void tell_wrong_pointer(Story *story, const HeapCall *call, const Site *site,
                               const Object *object)
{
    Past *past = story->past;

    const Trail trail =
        trail_of_location(past, heap_call_argument(past, call, 'p'), FOLLOW_BAD_VALUE);
    const char *name = call->function->name;
    if (tell_misuse_on_trail(story, &trail, NULL))
        return;
    const uint64_t offset = call->block - object->start;
    const Phrase what =
        object->kind == OBJECT_NONE
            ? phrase("%s, which no allocator had given", phrase_hex(call->block).text)
        : object->kind == OBJECT_FRAME ? phrase("an address in %s", phrase_object(object).text)
        : offset
            ? phrase("a pointer %s into %s", phrase_bytes(offset).text, phrase_object(object).text)
            : phrase("the address of %s", phrase_object(object).text);
    story_add(story, site, "%s was given %s by %s", name, what.text,
              site_place_and_callers(site, 1).text);
    if (object->kind == OBJECT_BLOCK) {
        const Hop *into_library = hop_into_final_library_call(&trail);
        tell_hops(story, &trail,
                  into_library ? (size_t)(into_library - trail.hops) : arrlenu(trail.hops));
    } else {
        tell_trail(story, &trail);
    }
    tell_making(story, object, site, "that block was");
    story->headline = phrase("%s passed %s %s", site_function(site).text, name, what.text);
}

bool tell_bad_release(Story *story, const Site *site)
{
    Past *past = story->past;
    const HeapCall *open = heap_call_at(past, site);
    if (!open || !open->block)
        return false;
    const HeapCall call = *open;
    const char *name = call.function->name;
    const Object object = object_at(past, call.block, call.entered - 1);
    const BlockLife *block = &object.block;
    const Site caller = heap_call_site(past, &call);
    const bool was_freed = block->is_freed && block->freed.entered < call.entered;
    if (object.kind == OBJECT_BLOCK && object.start == call.block && was_freed) {
        story_add(story, &caller, "the block was passed to %s by %s", name,
                  site_place_and_callers(&caller, 2).text);
        tell_freeing(story, &block->freed, &caller, "it had already been");
        tell_making(story, &object, &caller, "it was");
        if (!tell_if_stale(story, &call))
            tell_if_stale(story, &block->freed);
        story->headline = phrase("double free: %s passed %s %s that had already been freed",
                                 site_function(&caller).text, name, phrase_object(&object).text);
        return true;
    }
    if (object.kind == OBJECT_BLOCK && !was_freed &&
        block->made.function->family != call.function->family &&
        (object.start != call.block ||
         max_u64(block->made.function->family, call.function->family) >= FAMILY_LINEAR)) {
        story_add(story, &caller, "the block was passed to %s by %s", name,
                  site_place_and_callers(&caller, 2).text);
        tell_making(story, &object, &caller, "it was");
        story->headline = phrase("wrong allocator: %s passed %s a block from %s, which needs %s",
                                 site_function(&caller).text, name, block->made.function->name,
                                 allocator_family_releaser(block->made.function->family));
        return true;
    }
    if (object.kind == OBJECT_BLOCK && object.start == call.block)
        return false;
    /* The block may be older than the part of the run that is kept. */
    if (object.kind == OBJECT_NONE && !heap_log_reach(past, 0) && past_go(past, call.entered) &&
        mem_region_at(past->machine->memory, call.block) &&
        mem_region_at(past->machine->memory, call.block)->kind != REGION_IMAGE)
        return false;
    tell_wrong_pointer(story, &call, &caller, &object);
    return true;
}

/* A word of the heap that the allocator read, and the last store to it before that. */
typedef struct ReadWord {
    GuestAddr address;
    uint64_t read_at;
    uint64_t written_at; /* plus one; 0 while none is known */
    uint32_t writer;
    bool is_settled;
} ReadWord;

typedef struct DamageSearch {
    Past *past;
    ReadWord *words;
} DamageSearch;

static bool is_heap(Past *past, GuestAddr address, const Site *site)
{
    const Region *region = mem_region_at(past->machine->memory, address);
    const GuestAddr sp = site->chain.frames[0].sp;
    const Stack *stack = machine_thread_stack(past->machine, past_thread(past));
    return region && region->kind != REGION_IMAGE && region->permissions & ACCESS_WRITE &&
           !(address >= sp - GUEST_PAGE_SIZE && address < stack_spec(stack)->top);
}

/* The first that it read, since the last are those of printing its complaint. */
static ReadWord *words_read(Past *past, const HeapCall *call, const Site *site)
{
    ReadWord *words = NULL;
    const uint64_t first =
        max_u64(call->entered, site->moment - min_u64(site->moment, MOST_READ_INSTRUCTIONS));
    for (uint64_t moment = first; moment < site->moment; moment++) {
        const Executed *executed = past_executed(past, moment);
        if (!executed || executed->thread != call->thread)
            continue;
        for (GuestAddr at = align_down(executed->loaded.start, past_word_size(past));
             at < executed->loaded.end; at += past_word_size(past))
            arrput(words, ((ReadWord){at, .read_at = moment}));
    }
    size_t kept = 0;
    for (size_t i = 0; past_go(past, site->moment) && i < arrlenu(words); i++) {
        bool is_new = is_heap(past, words[i].address, site);
        for (size_t j = 0; j < kept; j++)
            is_new &= words[j].address != words[i].address;
        if (is_new)
            words[kept++] = words[i];
    }
    arrsetlen(words, kept);
    if (kept > MOST_WORDS)
        arrdeln(words, 0, kept - MOST_WORDS);
    return words;
}

static bool on_store(Query *query, GuestThread *thread, AddressRange range)
{
    const DamageSearch *search = query->context;
    const uint64_t now = search->past->machine->instructions;
    bool is_hit = false;
    for (ReadWord *word = search->words; word < search->words + arrlenu(search->words); word++) {
        if (word->is_settled || now + 1 < word->written_at ||
            !ranges_overlap(
                range, (AddressRange){word->address, word->address + past_word_size(search->past)}))
            continue;
        word->written_at = now + 1;
        word->writer = thread->id;
        is_hit = true;
    }
    return is_hit;
}

static bool may_have_written(Query *query, const Checkpoint *checkpoint)
{
    for (size_t i = 0; i < arrlenu(query->ranges); i++) {
        if (mem_snapshot_may_have_written(checkpoint->memory, query->ranges[i].start,
                                          query->ranges[i].end))
            return true;
    }
    return false;
}

/* Whether the program, and not the allocator, wrote the word, and did so outside any live block. */
static bool is_suspect(Past *past, const ReadWord *word)
{
    const uint64_t moment = word->written_at - 1;
    if (!heap_log_reach(past, moment) || heap_logged_call_at(past, moment, word->writer))
        return false;
    const GuestAddr last_byte = word->address + past_word_size(past) - 1;
    const BlockLife block = heap_block_at(past, last_byte, moment);
    return !block.is_known || (block.is_freed && block.freed.entered < moment);
}

static bool tell_damaged_word(Story *story, const ReadWord *word, uint32_t thread)
{
    Past *past = story->past;
    const Trail trail = trail_of_location(
        past, (Location){true, word->address, past_word_size(past), thread, word->read_at},
        FOLLOW_ONE_STORE);
    return arrlenu(trail.hops) == 2 &&
           tell_stray_store(story, &trail.hops[1], &trail.hops[0], "the allocator's own records");
}

bool tell_heap_damage(Story *story, const Site *site)
{
    Past *past = story->past;
    const HeapCall *open = heap_call_at(past, site);
    if (!open)
        return false;
    const HeapCall call = *open;
    DamageSearch search = {past, words_read(past, &call, site)};
    const size_t count = arrlenu(search.words);
    bool is_told = false;
    uint64_t before = call.entered;
    for (unsigned suspects = 0; !is_told && suspects < MOST_SUSPECTS;) {
        WatchedRange *ranges = NULL;
        for (size_t i = 0; i < count; i++) {
            const GuestAddr address = search.words[i].address;
            if (!search.words[i].is_settled)
                arrput(ranges,
                       ((WatchedRange){address, address + past_word_size(past), ACCESS_WRITE}));
        }
        Query query = {&search, ranges, on_store, .may_hit = may_have_written};
        const bool found = ranges && past_search(past, 0, before, &query);
        arrfree(ranges);
        if (!found)
            break;
        before = query.searched_from;
        for (size_t i = count; i-- > 0 && !is_told;) {
            ReadWord *word = &search.words[i];
            if (word->is_settled || word->written_at <= before)
                continue;
            word->is_settled = true;
            if (is_suspect(past, word)) {
                suspects++;
                is_told = tell_damaged_word(story, word, call.thread);
            }
        }
    }
    arrfree(search.words);
    return is_told;
}
