/* An access belongs to the object that its pointer was derived from, wherever it has landed. */
#include "core/debug/origin/misuse.h"

#include "core/base/containers.h"
#include "core/base/reader.h"

#include <inttypes.h>
#include <string.h>

enum {
    MOST_JUDGED = 10,
    MOST_ADDRESSES = 3,
    LONGEST_STEP = 512, /* from where a loop advances an index to where it uses it */
    /* For looking further where the trail has given a plain answer. */
    SPARE_ALLOWANCE = 1 << 27,
    NEAR_BASE = 16, /* an index such as i - 1 is folded into the base by the compiler */
};

typedef enum Verdict {
    VERDICT_NONE,
    VERDICT_OUTSIDE,
    VERDICT_FREED,
    VERDICT_RETURNED, /* a local variable of a call that has returned */
    VERDICT_LEAVES_FRAME,
} Verdict;

typedef struct Judgement {
    Verdict verdict;
    Object object;
    Trail pointer;
    PastCall call; /* of the library function that made the access, if it is a well-known one */
    bool has_index;
    Trail index;
} Judgement;

static bool holds(const Object *object, GuestAddr address, uint64_t size)
{
    return object->kind != OBJECT_NONE && address - object->start < object->size &&
           size <= object->start + object->size - address;
}

/* A library's loops compute one pointer from another, so its own argument is the better start. */
static bool find_pointer(Past *past, const Hop *access, Judgement *judgement)
{
    const bool is_store = access->kind == HOP_STORE;
    const PastCall *call = &judgement->call;
    if (library_arguments(site_library_function(&access->site).text))
        judgement->call = library_call_around(past, &access->site);
    int nearest = -1;
    for (int i = 0; call->letters && call->letters[i] && i < 4; i++) {
        if (strchr(is_store ? "p" : "ps", call->letters[i]) &&
            call->arguments[i] <= access->address &&
            (nearest < 0 || (!is_store && call->arguments[i] > call->arguments[nearest])))
            nearest = i;
    }
    /* These write only where they are told to; others have buffers of their own as well. */
    const char *name = call->name.text;
    if (nearest >= 0 && (strncmp(name, "mem", 3) == 0 || strncmp(name, "st", 2) == 0)) {
        judgement->pointer = trail_of_location(
            past, argument_location(past, nearest, access->site.thread, call->site.moment),
            FOLLOW_POINTER);
        judgement->pointer.latest_base = call->arguments[nearest];
        judgement->pointer.is_passed_base |= judgement->pointer.base == call->arguments[nearest];
        return true;
    }
    const DataNode *node =
        past_go(past, access->site.moment) ? address_node(past, access->address, is_store) : NULL;
    if (node)
        judgement->pointer = trail_of_node(past, node, FOLLOW_POINTER);
    return node != NULL;
}

static bool is_still_open(Past *past, const Object *object, uint64_t moment)
{
    const GuestThread *thread =
        past_go(past, moment) ? machine_thread_with_id(past->machine, object->thread) : NULL;
    CallChain chain = thread ? machine_call_chain(past->machine, thread) : (CallChain){0};
    bool is_open = chain.inexact || past->machine->instructions != moment;
    for (size_t i = 1; i < chain.count; i++)
        is_open |= chain.frames[i].pc == object->call.pc && chain.frames[i].sp == object->call.sp;
    free(chain.frames);
    return is_open;
}

static void follow_index(Past *past, Judgement *judgement)
{
    const Hop *largest = NULL;
    for (size_t i = 0; i < arrlenu(judgement->pointer.hops); i++) {
        const Hop *hop = &judgement->pointer.hops[i];
        if (hop->kind == HOP_INDEX &&
            (!largest || llabs((int64_t)hop->value) > llabs((int64_t)largest->value)))
            largest = hop;
    }
    if (!largest || !largest->value || largest->node >= MOST_DATA_NODES ||
        !past_go(past, largest->site.moment))
        return;
    judgement->index =
        trail_of_node(past, &past_flow(past)->nodes[largest->node], FOLLOW_BAD_VALUE);
    judgement->has_index = !largest->site.library_calls;
    arrins(judgement->index.hops, 0, *largest);
}

/* Optimised code reaches one array from another's address, by adding the distance between them. */
static bool is_rebased(Past *past, const Hop *access, Judgement *judgement)
{
    follow_index(past, judgement);
    const GuestAddr minuend = judgement->index.minuend;
    if (!minuend)
        return false;
    const Object other = object_at(past, minuend, access->site.moment);
    return other.kind == OBJECT_NONE || holds(&other, access->address, 1);
}

static Verdict judge_bounds(Past *past, const Hop *access, Judgement *judgement)
{
    const Trail *pointer = &judgement->pointer;
    const Object *object = &judgement->object;
    const uint64_t moment = access->site.moment;
    if (holds(object, access->address, access->size))
        return VERDICT_NONE;
    const bool is_sure = pointer->is_passed_base || object->kind == OBJECT_BLOCK;
    if ((pointer->end == END_LOST && pointer->base != object->start) ||
        (object->is_scalar && !is_sure))
        return VERDICT_NONE;
    /* A pointer to the end of one object is also a pointer to the start of the next. */
    if (object->kind != OBJECT_BLOCK) {
        const Object landed = variable_at(past, access->address, moment);
        if (landed.kind != OBJECT_NONE && landed.kind != OBJECT_FRAME &&
            (pointer->base == landed.start + landed.size ||
             (!is_sure && pointer->base != object->start &&
              landed.start - pointer->base <= NEAR_BASE)))
            return VERDICT_NONE;
    }
    if (is_rebased(past, access, judgement))
        return VERDICT_NONE;
    return object->kind == OBJECT_FRAME ? VERDICT_NONE : VERDICT_OUTSIDE;
}

/* A frame pointer is set before the frame has room for variables, so later moments are tried too.
 */
static Object object_when_made(Past *past, const Trail *pointer, uint64_t used)
{
    const bool is_dated =
        pointer->site.thread && (pointer->end == END_STACK || pointer->end == END_ALLOCATOR);
    Object object = object_at(past, pointer->base, is_dated ? pointer->site.moment : used);
    if (pointer->end != END_STACK || object.kind == OBJECT_LOCAL)
        return object;
    const Hop *first_use = pointer->hops ? &arrlast(pointer->hops) : NULL;
    const Object later =
        variable_at(past, pointer->base, first_use ? first_use->site.moment : used);
    const bool is_same_call = pointer->site.chain.count > 1 &&
                              later.call.sp == pointer->site.chain.frames[1].sp &&
                              later.call.pc == pointer->site.chain.frames[1].pc;
    return is_same_call ? later : object;
}

static Judgement judge(Past *past, const Hop *access)
{
    Judgement judgement = {VERDICT_NONE};
    if (!find_pointer(past, access, &judgement))
        return judgement;
    const Trail *pointer = &judgement.pointer;
    const uint64_t moment = access->site.moment;
    /* The block is the one that lay there when the pointer was made, not whatever is there now. */

    Object *object = &judgement.object;
    *object = object_when_made(past, pointer, moment);
    if (object->kind == OBJECT_LOCAL || object->kind == OBJECT_FRAME) {
        if (pointer->end == END_STACK && !is_still_open(past, object, moment)) {
            judgement.verdict = VERDICT_RETURNED;
            return judgement;
        }
        /* Where the address is taken, the variable may not be in scope yet. */
        const Object now = variable_at(past, pointer->base, moment);
        *object = now.kind == OBJECT_LOCAL || object->kind == OBJECT_FRAME ? now : *object;
    }
    if (object->kind == OBJECT_BLOCK && object->block.is_freed &&
        object->block.freed.entered < moment) {
        const HeapCall *freed = &object->block.freed;
        /* A block that realloc has resized in place lives on. */
        if (freed->result != object->start) {
            judgement.verdict = VERDICT_FREED;
            return judgement;
        }
        *object = object_at(past, object->start, moment);
        if (object->block.is_freed && object->block.freed.entered < moment) {
            judgement.verdict = VERDICT_FREED;
            return judgement;
        }
    }
    if (object->kind != OBJECT_NONE)
        judgement.verdict = judge_bounds(past, access, &judgement);
    return judgement;
}

/* "8 bytes past the end of". */
static Phrase phrase_outside(const Object *object, GuestAddr address)
{
    /* A 32-bit address wraps around. */
    const bool is_narrow = (address | object->start) >> 32 == 0;
    const int64_t offset = sign_extend(address - object->start, is_narrow ? 32 : 64);
    if (offset < 0)
        return phrase("%s before the start of", phrase_bytes(-(uint64_t)offset).text);
    return (uint64_t)offset <= object->size
               ? phrase("just past the end of")
               : phrase("%s past the end of", phrase_bytes(offset - object->size).text);
}

static Phrase phrase_accessor(const Hop *access, const Judgement *judgement)
{
    if (!judgement->call.is_known)
        return access->site.library_calls && site_library_function(&access->site).text[0]
                   ? phrase("%s in %s", site_library_function(&access->site).text,
                            site_place_and_callers(&access->site, 1).text)
                   : site_place_and_callers(&access->site, 1);
    return phrase("%s in %s", judgement->call.text.text,
                  site_place_and_callers(&access->site, 1).text);
}

/* Where the number came from that made an access go too far. */
static void tell_excess(Story *story, const Hop *access, const Judgement *judgement)
{
    Past *past = story->past;
    const PastCall *call = &judgement->call;
    const int length = call_argument_with(call, "n");
    if (story->is_about_number)
        return;
    if (length >= 0 && call->arguments[length] > judgement->object.size) {
        const Trail trail = trail_of_location(
            past, argument_location(past, length, call->site.thread, call->site.moment),
            FOLLOW_BAD_VALUE);
        if (!trail.hops && trail.end == END_CONSTANT)
            return;
        story_add(story, &call->site, "the length is %" PRIu64, call->arguments[length]);
        story->is_about_number = true;
        tell_trail(story, &trail);
    } else if (!tell_enclosing_loop(story, &access->site, "it") && judgement->has_index &&
               arrlenu(judgement->index.hops) > 1) {
        tell_trail(story, &judgement->index);
    }
}

static void tell_judgement(Story *story, const Hop *access, const Judgement *judgement)
{
    const Object *object = &judgement->object;
    const Site *site = &access->site;
    if (judgement->verdict == VERDICT_FREED)
        tell_freeing(story, &object->block.freed, site, "that block was");
    if (judgement->verdict == VERDICT_RETURNED) {
        const Site *taken = &judgement->pointer.site;
        story_add(story, taken, "that address was taken in %s%s, and the call has since returned",
                  site_place(taken).text, phrase_earlier(taken, site).text);
    }
    tell_making(story, object, site, "that block was");
    if (judgement->verdict == VERDICT_FREED)
        tell_if_stale(story, &object->block.freed);
    if (judgement->verdict == VERDICT_OUTSIDE)
        tell_excess(story, access, judgement);
}

/* "just past the end of `table` (64 bytes)". */
static Phrase phrase_verdict(const Hop *access, const Judgement *judgement)
{
    const Object *object = &judgement->object;
    if (judgement->verdict == VERDICT_FREED)
        return phrase("in %s that had been freed", phrase_object(object).text);
    if (judgement->verdict == VERDICT_RETURNED)
        return phrase("in %s, after its function had returned", phrase_object(object).text);
    return phrase("%s %s", phrase_outside(object, access->address).text,
                  phrase_object(object).text);
}

/* Only a string function or a loop is sure to mean the first member, and not the whole structure.
 */
static void judge_member(Past *past, const Hop *store, const Hop *load, Judgement *judgement)
{
    const Trail *pointer = &judgement->pointer;
    if (!load->name.text[0] || pointer->latest_base >= store->address)
        return;
    const Object member = member_array_at(past, load, pointer->latest_base);
    const Phrase function = site_library_function(&store->site);
    const bool is_for_text = strncmp(function.text, "st", 2) == 0 ||
                             strstr(function.text, "printf") || strstr(function.text, "gets") ||
                             strstr(function.text, "scanf");
    if (member.kind == OBJECT_NONE || holds(&member, store->address, 1) ||
        (member.is_first_member && !is_for_text &&
         !(store->is_partial && !store->site.library_calls)) ||
        (!is_for_text && pointer->latest_base != member.start))
        return;
    judgement->object = member;
    judgement->verdict = VERDICT_OUTSIDE;
}

/* With no variables to go by, a store can still be seen to have run into what a call had saved. */
static void judge_frame(const Hop *store, const Hop *load, Judgement *judgement)
{
    if (load->is_slot && !load->name.text[0] && judgement->pointer.end == END_STACK &&
        judgement->pointer.base < store->address)
        judgement->verdict = VERDICT_LEAVES_FRAME;
}

static Judgement judge_store(Past *past, const Hop *store, const Hop *load, bool is_private)
{
    Judgement judgement = judge(past, store);
    if (judgement.verdict == VERDICT_NONE)
        judge_member(past, store, load, &judgement);
    if (judgement.verdict == VERDICT_NONE && is_private && judgement.object.kind != OBJECT_LOCAL)
        judge_frame(store, load, &judgement);
    return judgement;
}

static void tell_store_judgement(Story *story, const Hop *store, const Hop *load,
                                 const char *victim, const Judgement *judgement)
{
    const Site *site = &store->site;
    const Object *object = &judgement->object;
    const Phrase actor = site_actor(site);
    const Phrase where = judgement->verdict == VERDICT_LEAVES_FRAME
                             ? phrase("%s past the address on the stack that it had started from",
                                      phrase_bytes(store->address - judgement->pointer.base).text)
                             : phrase_verdict(store, judgement);
    story_add(story, site, "which was overwritten by %s%s", phrase_accessor(store, judgement).text,
              phrase_earlier(site, &load->site).text);
    story_add(story, site, "that store landed %s", where.text);
    if (judgement->verdict == VERDICT_LEAVES_FRAME)
        story->headline =
            phrase("%s overran a buffer on the stack, and overwrote %s", actor.text, victim);
    else if (judgement->verdict == VERDICT_OUTSIDE)
        story->headline = phrase("%s %s %s, and overwrote %s", actor.text,
                                 store->address < object->start ? "wrote before" : "overran",
                                 phrase_object(object).text, victim);
    else
        story->headline = phrase("%s wrote %s, and overwrote %s", actor.text, where.text, victim);
    tell_judgement(story, store, judgement);
}

bool tell_stray_store(Story *story, const Hop *store, const Hop *load, const char *victim)
{
    const Judgement judgement = judge_store(story->past, store, load, true);
    if (judgement.verdict == VERDICT_NONE)
        return false;
    story_add(story, &load->site, "%s read %s at %s", site_actor(&load->site).text, victim,
              site_line(&load->site).text);
    tell_store_judgement(story, store, load, victim, &judgement);
    return true;
}

static Phrase phrase_victim(Past *past, const Hop *load, const char *use)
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

static void tell_read(Story *story, const Trail *trail, const Hop *load, const char *what)
{
    tell_hops(story, trail, (size_t)(load - trail->hops));
    story_add(story, &load->site, "%s read it from %s at %s", site_actor(&load->site).text, what,
              site_line(&load->site).text);
}

static Phrase phrase_read_place(const Hop *load)
{
    return load->name.text[0] ? load->name : phrase_hex(load->address);
}

static bool is_stepping(const Trail *trail, const Hop *access)
{
    for (size_t i = 0; i < arrlenu(trail->hops); i++) {
        if (trail->hops[i].kind == HOP_ADVANCE)
            return trail->hops[i].site.moment + LONGEST_STEP >= access->site.moment;
    }
    return false;
}

static bool tell_stray_load(Story *story, const Trail *trail, const Hop *load)
{
    const Judgement judgement = judge(story->past, load);
    if (!story->stepping_read.thread && !load->site.library_calls &&
        (is_stepping(&judgement.pointer, load) || strchr(load->name.text, '[')))
        story->stepping_read = load->site;
    if (judgement.verdict == VERDICT_NONE)
        return false;
    const Phrase where = phrase_verdict(load, &judgement);
    tell_read(story, trail, load, phrase_read_place(load).text);
    story_add(story, &load->site, "which lies %s", where.text);
    story->headline = phrase("%s read %s%s%s", site_actor(&load->site).text, load->name.text,
                             load->name.text[0] ? ", which lies " : "a value ", where.text);
    tell_judgement(story, load, &judgement);
    return true;
}

/* `written` is the moment of the last write to the address, or 0 if there was none. */
static bool is_unwritten(Past *past, const Hop *load, uint64_t written, Object *object, Site *made)
{
    uint64_t call;
    if (object->kind == OBJECT_LOCAL || object->kind == OBJECT_FRAME) {
        if (object->thread != load->site.thread ||
            !find_call(past, load->site.moment, object->outward, written, &call))
            return false;
        *made = site_at(past, call, 0);
        return true;
    }
    /* What realloc keeps in place was written for the block before. */
    while (object->kind == OBJECT_BLOCK && object->block.made.block == object->start) {
        const Object before = object_at(past, object->start, object->block.made.entered - 1);
        if (before.kind != OBJECT_BLOCK)
            return false;
        if (!holds(&before, load->address, 1))
            break;
        *object = before;
    }
    const HeapCall *allocation = &object->block.made;
    if (object->kind != OBJECT_BLOCK || written >= allocation->returned ||
        (object->block.is_freed && object->block.freed.entered < load->site.moment &&
         object->block.freed.result != object->start))
        return false;
    if (!allocation->block || allocation->block == object->start)
        return true;
    const Object moved = object_at(past, allocation->block, allocation->entered - 1);
    return moved.kind == OBJECT_BLOCK && load->address - object->start >= moved.size;
}

static bool tell_unwritten_read(Story *story, const Trail *trail, const Hop *load, const Hop *store)
{
    Past *past = story->past;
    if (!store && trail->end != END_UNWRITTEN && trail->end != END_SYSTEM)
        return false;
    Object object = object_at(past, load->address, load->site.moment);
    Site made = {0};
    if (!is_unwritten(past, load, store ? store->site.moment : trail->site.moment, &object, &made))
        return false;
    const Phrase name = object.kind == OBJECT_LOCAL && !load->name.text[0]
                            ? phrase("part of %s", object.name.text)
                            : phrase_read_place(load);
    tell_read(story, trail, load, name.text);
    if (object.kind == OBJECT_BLOCK)
        story_add(story, &load->site, "which was never written after its block was allocated%s",
                  object.block.made.function->zeroes ? " and zeroed" : "");
    else
        story_add(story, &made, "which was never written after its function was called, by %s",
                  site_place(&made).text);
    tell_making(story, &object, &load->site, "that block was");
    story->headline = phrase("%s used %s, which was never written", site_actor(&load->site).text,
                             load->name.text[0] || object.kind == OBJECT_LOCAL ? name.text
                             : object.kind == OBJECT_BLOCK
                                 ? phrase("part of %s", phrase_object(&object).text).text
                                 : "a local variable");
    return true;
}

static bool is_saved_register(const Hop *load, const Hop *store)
{
    return load->is_slot && store && store->is_slot && !load->name.text[0] && !store->is_partial &&
           load->site.chain.count == store->site.chain.count && load->site.chain.count > 1 &&
           load->site.chain.frames[1].pc == store->site.chain.frames[1].pc;
}

static bool tell_misuse_of_value(Story *story, const Trail *trail, const char *use)
{
    Past *past = story->past;
    const Hop *end = trail->hops + arrlenu(trail->hops);
    unsigned judged = 0;
    for (const Hop *load = trail->hops; load < end && judged < MOST_JUDGED; load++) {
        const Hop *store = load + 1 < end && load[1].kind == HOP_STORE ? load + 1 : NULL;
        if (load->kind != HOP_LOAD || is_saved_register(load, store))
            continue;
        judged += !load->is_slot;
        const bool is_allocator_load = heap_call_at(past, &load->site) != NULL;
        if (!is_allocator_load && ((!load->is_slot && tell_stray_load(story, trail, load)) ||
                                   tell_unwritten_read(story, trail, load, store)))
            return true;
        if (store && !store->is_slot && !heap_call_at(past, &store->site)) {
            const Judgement judgement =
                judge_store(past, store, load, use != NULL || store->is_partial);
            if (judgement.verdict != VERDICT_NONE) {
                const Phrase victim = phrase_victim(past, load, use);
                tell_read(story, trail, load, victim.text);
                tell_store_judgement(story, store, load, victim.text, &judgement);
                return true;
            }
        }
        use = NULL;
    }
    return false;
}

/* A bad pointer that happens to be mapped gives a bad value, with nothing wrong where it was read.
 */
static bool tell_misuse_of_address(Story *story, const Trail *trail)
{
    Past *past = story->past;
    unsigned tried = 0;
    for (size_t i = 0; i < arrlenu(trail->hops) && tried < MOST_ADDRESSES; i++) {
        const Hop *load = &trail->hops[i];
        if (load->kind != HOP_LOAD || load->is_slot || load->site.library_calls ||
            !past_go(past, load->site.moment))
            continue;
        tried++;
        const DataNode *node = address_node(past, load->address, false);
        const Trail address = node ? trail_of_node(past, node, FOLLOW_BAD_VALUE) : (Trail){0};
        Story trial = {.past = past};
        tell_read(&trial, trail, load, phrase_read_place(load).text);
        story_add(&trial, &load->site, "that read went through a pointer that was itself bad:");
        trial.is_about_number = false;
        if (tell_misuse_of_value(&trial, &address, NULL)) {
            for (size_t j = 0; j < arrlenu(trial.steps); j++)
                arrput(story->steps, trial.steps[j]);
            story->headline = trial.headline;
            return true;
        }
    }
    return false;
}

bool tell_misuse_on_trail(Story *story, const Trail *trail, const char *use)
{
    Past *past = story->past;
    const uint64_t allowance = past->allowance;
    const bool is_plain = !trail->value && !use &&
                          (trail->end == END_CONSTANT || trail->end == END_UNWRITTEN) &&
                          !trail->site.library_calls;
    past->allowance = min_u64(allowance, is_plain ? SPARE_ALLOWANCE : UINT64_MAX);
    bool is_told = tell_misuse_of_value(story, trail, use);
    past->allowance = min_u64(past->allowance, SPARE_ALLOWANCE);
    is_told = is_told || tell_misuse_of_address(story, trail);
    past->allowance = allowance;
    return is_told;
}

typedef struct LayoutSearch {
    GuestAddr address;
    uint64_t mapped, changed; /* moments, or 0 */
    RecordKind change;
} LayoutSearch;

static void consider_layout(void *context, const Record *record, uint64_t moment)
{
    LayoutSearch *search = context;
    const uint64_t *n = record->numbers;
    const bool covers = search->address - n[0] < n[1] - n[0];
    if ((record->kind == RECORD_MAP || record->kind == RECORD_REMAP) && covers)
        *search = (LayoutSearch){search->address, .mapped = moment};
    else if (((record->kind == RECORD_UNMAP || record->kind == RECORD_PROTECT) && covers) ||
             (record->kind == RECORD_REMAP && search->address - n[7] < n[8]))
        *search = (LayoutSearch){search->address, search->mapped, moment, record->kind};
}

/* The pointer must be one that was made while the memory was there. */
static bool tell_unmapping(Story *story, const Trail *trail, const Hop *access)
{
    Past *past = story->past;
    LayoutSearch search = {.address = access->address};
    past_visit_records(past, 0, access->site.moment, consider_layout, &search);
    if (!search.changed || !search.mapped || trail->has_index ||
        trail->site.moment > search.changed || trail->site.moment + GUEST_PAGE_SIZE < search.mapped)
        return false;
    const Site changed = site_at(past, search.changed - 1, 0);
    const Site mapped = site_at(past, search.mapped - 1, 0);
    const char *what = search.change == RECORD_PROTECT ? "protected"
                       : search.change == RECORD_REMAP ? "moved"
                                                       : "unmapped";
    const Hop *into_library = hop_into_final_library_call(trail);
    tell_hops(story, trail,
              into_library ? (size_t)(into_library - trail->hops) : arrlenu(trail->hops));
    story_add(story, &changed, "that memory was %s by %s at %s%s", what, site_actor(&changed).text,
              site_line(&changed).text, phrase_earlier(&changed, &access->site).text);
    story_add(story, &mapped, "it was mapped by %s at %s", site_actor(&mapped).text,
              site_line(&mapped).text);
    story->headline =
        phrase("%s %s memory that %s had %s", site_actor(&access->site).text,
               access->kind == HOP_STORE ? "wrote to" : "read", site_function(&changed).text, what);
    return true;
}

bool tell_faulting_misuse(Story *story, const Trail *trail, const Hop *access)
{
    Past *past = story->past;
    if (address_is_near_null(past->machine->target.arch, access->address) && !trail->has_index)
        return false;
    const bool may_be_derived = trail->has_index || trail->end == END_ALLOCATOR ||
                                trail->end == END_STACK ||
                                (trail->site.thread && past_go(past, trail->site.moment) &&
                                 past_is_pointer(past, trail->base));
    Judgement judgement = may_be_derived && !heap_call_at(past, &access->site)
                              ? judge(past, access)
                              : (Judgement){VERDICT_NONE};
    if (judgement.verdict == VERDICT_NONE)
        return tell_unmapping(story, trail, access);
    const Phrase where = phrase_verdict(access, &judgement);
    const char *verb = access->kind == HOP_STORE ? "wrote" : "read";
    story_add(story, &access->site, "the %s was made by %s",
              access->kind == HOP_STORE ? "write" : "read",
              phrase_accessor(access, &judgement).text);
    if (judgement.verdict != VERDICT_OUTSIDE || !(trail->has_index || judgement.call.is_known))
        tell_hops(story, trail,
                  hop_into_final_library_call(trail)
                      ? (size_t)(hop_into_final_library_call(trail) - trail->hops)
                      : arrlenu(trail->hops));
    story->headline = phrase("%s %s %s", site_actor(&access->site).text, verb, where.text);
    tell_judgement(story, access, &judgement);
    return true;
}
