/*
 * Why an allocator crashed or complained: it was given a bad pointer, or its records were damaged.
 */
#include "core/debug/origin/causes/causes.h"

#include "core/base/containers.h"
#include "core/debug/origin/causes/access_check.h"
#include "core/debug/origin/causes/missing_returns.h"
#include "core/debug/origin/causes/misuse.h"
#include "core/debug/origin/causes/owners.h"
#include "core/debug/origin/causes/releases.h"

#include <string.h>

enum {
    MOST_READ_INSTRUCTIONS = 1 << 13, /* of the fatal call, whose loads are looked at */
    MOST_WORDS = 48,
    MOST_SUSPECTS = 6,
    MOST_HEADERS = 2048, /* of the latest blocks */
};

/* "fclose in ", where it was a library function that called the allocator; or else empty. */
static Phrase phrase_library_caller(const Site *site)
{
    const Phrase name = site_library_function(site);
    const char *letters = library_arguments(name.text);
    return letters && strpbrk(letters, "FD") ? phrase("%s in ", name.text) : (Phrase){""};
}

static void describe_wrong_pointer(Explanation *explanation, const HeapCall *call, const Site *site,
                                   Object found)
{
    Past *past = explanation->past;

    const Slice slice =
        slice_from_location(past, heap_call_argument(past, call, 'p'), FOLLOW_BAD_VALUE);
    const char *name = call->function->name;
    if (describe_missing_result(explanation, &slice) ||
        describe_misuse_on_slice(explanation, &slice, NULL))
        return;
    /* A pointer that has left its block still belongs to the one that it was derived from. */
    if (found.kind == OBJECT_NONE && slice.end == END_ALLOCATOR && slice.value < call->block)
        found = object_at(past, slice.value, slice.site.moment);
    const Object *object = &found;
    const uint64_t offset = call->block - object->start;
    const Phrase what =
        object->kind == OBJECT_NONE
            ? phrase("%s, which no allocator had given", phrase_hex(call->block).text)
        : object->kind == OBJECT_FRAME ? phrase("an address in %s", phrase_object(object).text)
        : offset                       ? phrase("a pointer %s %s %s", phrase_bytes(offset).text,
                          offset < object->size ? "into" : "from the start of",
                                                phrase_object(object).text)
                                       : phrase("the address of %s", phrase_object(object).text);
    explanation_add(explanation, site, "it was passed to %s by %s", name,
                    phrase_heap_callers(site).text);
    if (offset && slice.addend == offset && slice.addition.line == LINE_EXACT &&
        object->kind != OBJECT_FRAME)
        explanation_add(explanation, &slice.addition, "%s added in %s",
                        offset == 1 ? "that byte was"
                                    : phrase("those %s were", phrase_bytes(offset).text).text,
                        site_place(&slice.addition).text);
    if (object->kind == OBJECT_BLOCK)
        describe_way_from_allocator(explanation, &slice);
    else
        describe_slice(explanation, &slice);
    describe_creation(explanation, object, site, "that block was");
    if (object->kind == OBJECT_NONE || object->kind == OBJECT_GLOBAL)
        describe_guard_of_release(explanation, call);
    explanation->has_misuse = true;
    explanation->headline = phrase("%s passed %s %s", site_function(site).text, name, what.text);
}

bool describe_bad_release(Explanation *explanation, const Site *site)
{
    Past *past = explanation->past;
    const HeapCall *open = heap_call_at(past, site);
    if (!open || !open->block)
        return false;
    const HeapCall call = *open;
    const char *name = call.function->name;
    const Object object = object_at(past, call.block, call.entered - 1);
    const BlockLifetime *block = &object.block;
    const Site caller = heap_call_site(past, &call);
    const bool was_freed = block->is_freed && block->freed.entered < call.entered;
    if (object.kind == OBJECT_BLOCK && object.start == call.block && was_freed) {
        const Slice slice =
            slice_from_location(past, heap_call_argument(past, &call, 'p'), FOLLOW_BAD_VALUE);
        explanation_add(explanation, &caller, "the block was passed to %s by %s%s", name,
                        phrase_library_caller(&caller).text, phrase_heap_callers(&caller).text);
        describe_release(explanation, &block->freed, &caller, "it had already been");
        describe_creation(explanation, &object, &caller, "it was");
        const bool is_stale =
            describe_if_stale(explanation, &call) || describe_if_stale(explanation, &block->freed);
        describe_reference_count(explanation, &object);
        Explanation trial = explanation_fork(explanation);
        explanation_add(&trial, &caller,
                        "the pointer that %s was given the second time was itself bad:", name);
        if (describe_if_misused(&trial, &slice))
            *explanation = trial;
        else if (!is_stale)
            describe_stale_pointer(explanation, &block->freed, &slice);
        explanation->has_misuse = true;
        explanation->headline =
            phrase("double free: %s%s passed %s %s that had already been freed",
                   phrase_library_caller(&caller).text, site_function(&caller).text, name,
                   phrase_object(&object).text);
        return true;
    }
    if (object.kind == OBJECT_BLOCK && !was_freed &&
        block->made.function->family != call.function->family &&
        (object.start != call.block ||
         max_u64(block->made.function->family, call.function->family) >= FAMILY_LINEAR)) {
        explanation_add(explanation, &caller, "the block was passed to %s by %s", name,
                        phrase_heap_callers(&caller).text);
        describe_creation(explanation, &object, &caller, "it was");
        explanation->has_misuse = true;
        explanation->headline =
            phrase("wrong allocator: %s passed %s a block from %s, which needs %s",
                   site_function(&caller).text, name, block->made.function->name,
                   allocator_family_releaser(block->made.function->family));
        return true;
    }
    if (object.kind == OBJECT_BLOCK && object.start == call.block)
        return false;
    /* The block may be older than the part of the run that is kept. */
    if (object.kind == OBJECT_NONE &&
        !heap_block_at(past, call.block, call.entered - 1).never_was &&
        past_go(past, call.entered) && mem_region_at(past->machine->memory, call.block) &&
        mem_region_at(past->machine->memory, call.block)->kind != REGION_IMAGE)
        return false;
    describe_wrong_pointer(explanation, &call, &caller, object);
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

static AddressRange range_written_by(const MemoryChange *change)
{
    return change->kind == CHANGE_WRITE ? (AddressRange){change->region.start, change->region.end}
                                        : (AddressRange){0};
}

static bool on_input(Query *query, const MemoryChange *change)
{
    const DamageSearch *search = query->context;
    return on_store(query, past_thread(search->past), range_written_by(change));
}

/* Whether the program, and not the allocator, wrote the word, and did so outside any live block. */
static bool is_suspect(Past *past, const ReadWord *word)
{
    const uint64_t moment = word->written_at - 1;
    if (!heap_log_cover(past, moment) || heap_logged_call_at(past, moment, word->writer))
        return false;
    const GuestAddr last_byte = word->address + past_word_size(past) - 1;
    const BlockLifetime block = heap_block_at(past, last_byte, moment);
    return !block.is_known || (block.is_freed && block.freed.entered < moment);
}

static bool describe_damaged_word(Explanation *explanation, const ReadWord *word, uint32_t thread)
{
    Past *past = explanation->past;
    Location place = {true, word->address, past_word_size(past), thread, word->read_at};
    Slice slice = slice_from_location(past, place, FOLLOW_ONE_STORE);
    /* A store of the bytes that were there already has done no damage. */
    for (unsigned i = 0; i < MOST_SUSPECTS && arrlenu(slice.steps) == 2; i++) {
        place.moment = slice.steps[1].site.moment;
        place.thread = slice.steps[1].site.thread;
        const Slice before = slice_from_location(past, place, FOLLOW_ONE_STORE);
        if (arrlenu(before.steps) != 2 || before.first_value != slice.first_value ||
            check_access(past, &before.steps[1]).violation == VIOLATION_NONE ||
            heap_call_at(past, &before.steps[1].site))
            break;
        slice.steps[1] = before.steps[1];
    }
    const SliceStep store =
        arrlenu(slice.steps) == 2 ? slice.steps[1] : store_by_system(&slice, word->address);
    return store.site.thread && !heap_call_at(past, &store.site) &&
           describe_if_bad_store(explanation, &store, slice.steps, "the allocator's own records");
}

typedef struct HeaderSearch {
    Past *past;
    HeapCall *allocations;
    const HeapCall *found;
} HeaderSearch;

static AddressRange header_of(const Past *past, const HeapCall *allocation)
{
    return (AddressRange){allocation->result - past_word_size(past), allocation->result};
}

static bool on_header_store(Query *query, GuestThread *thread, AddressRange range)
{
    HeaderSearch *search = query->context;
    const uint64_t now = search->past->machine->instructions;
    if (heap_logged_call_at(search->past, now, thread->id))
        return false;
    for (size_t i = arrlenu(search->allocations); i-- > 0;) {
        const HeapCall *call = &search->allocations[i];
        if (call->entered > now && ranges_overlap(range, header_of(search->past, call))) {
            search->found = call;
            return true;
        }
    }
    return false;
}

static bool on_header_input(Query *query, const MemoryChange *change)
{
    const HeaderSearch *search = query->context;
    return on_header_store(query, past_thread(search->past), range_written_by(change));
}

/*
 * Each allocation from the free space at the end of the heap reads that space's size and stores it
 * further on, so damage to it travels. It was first read where a later block has its header.
 */
static bool describe_earlier_damage(Explanation *explanation, const HeapCall *fatal)
{
    Past *past = explanation->past;
    HeaderSearch search = {
        past, .allocations = heap_latest_allocations(past, 0, fatal->entered, MOST_HEADERS)};
    WatchedRange *ranges = NULL;
    for (size_t i = 0; i < arrlenu(search.allocations); i++) {
        const AddressRange header = header_of(past, &search.allocations[i]);
        arrput(ranges, ((WatchedRange){header.start, header.end, ACCESS_WRITE}));
    }
    Query query = {&search,
                   ranges,
                   on_header_store,
                   on_header_input,
                   .may_hit = may_have_written_ranges,
                   .moment = fatal->entered};
    bool is_described = false;
    for (unsigned i = 0;
         ranges && !is_described && i < MOST_SUSPECTS &&
         past_search(past, arrlast(search.allocations).entered, query.moment, &query);
         i++) {
        const HeapCall *reader = search.found;
        const AddressRange header = header_of(past, reader);
        ReadWord word = {header.start, .read_at = reader->entered};
        const uint64_t end = min_u64(reader->returned, reader->entered + MOST_READ_INSTRUCTIONS);
        for (const Executed *executed; word.read_at < end &&
                                       (executed = past_executed(past, word.read_at)) &&
                                       !ranges_overlap(executed->loaded, header);)
            word.read_at++;
        is_described =
            word.read_at < end && describe_damaged_word(explanation, &word, reader->thread);
    }
    arrfree(ranges);
    arrfree(search.allocations);
    return is_described;
}

bool describe_heap_damage(Explanation *explanation, const Site *site)
{
    Past *past = explanation->past;
    const HeapCall *open = heap_call_at(past, site);
    if (!open)
        return false;
    const HeapCall call = *open;
    DamageSearch search = {past, words_read(past, &call, site)};
    const size_t count = arrlenu(search.words);
    bool is_described = false;
    uint64_t before = call.entered;
    for (unsigned suspects = 0; !is_described && suspects < MOST_SUSPECTS;) {
        WatchedRange *ranges = NULL;
        for (size_t i = 0; i < count; i++) {
            const GuestAddr address = search.words[i].address;
            if (!search.words[i].is_settled)
                arrput(ranges,
                       ((WatchedRange){address, address + past_word_size(past), ACCESS_WRITE}));
        }
        Query query = {&search, ranges, on_store, on_input, .may_hit = may_have_written_ranges};
        const bool found = ranges && past_search(past, 0, before, &query);
        arrfree(ranges);
        if (!found)
            break;
        before = query.searched_from;
        for (size_t i = count; i-- > 0 && !is_described;) {
            ReadWord *word = &search.words[i];
            if (word->is_settled || word->written_at <= before)
                continue;
            word->is_settled = true;
            if (is_suspect(past, word)) {
                suspects++;
                is_described = describe_damaged_word(explanation, word, call.thread);
            }
        }
    }
    arrfree(search.words);
    return is_described || describe_earlier_damage(explanation, &call);
}
