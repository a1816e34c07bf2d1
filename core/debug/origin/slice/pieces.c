/*
 * Finds the call of a pool's allocator on a pointer's slice. The words of state that the call read
 * are then watched: a piece is given back when its address is stored in the head of a free list,
 * or when the cursor is moved back over it.
 */
#include "core/debug/origin/slice/pieces.h"

#include "core/base/containers.h"
#include "core/debug/origin/history/pool_calls.h"

#include <string.h>

enum {
    MOST_RETURNS = 4,
    LONGEST_CALL = 1 << 12,
    LONGEST_PUSH = 16, /* instructions from writing a node's link to storing the list's head */
    WATCHED_PAST = 1 << 26,
};

/* A word of the allocator's state, and the store to it that is being looked at. */
typedef struct Watched {
    StateWord word;
    bool is_cursor;
    uint64_t moment;
    bool is_own;    /* the allocator made the store */
    uint64_t value; /* before it */
} Watched;

typedef struct PieceSearch {
    Past *past;
    const PoolCall *call;
    Piece *piece;
    GuestAddr node; /* the piece, or its header */
    unsigned link;
    uint64_t offset; /* of the access */
    Watched *watched;
    uint64_t listed; /* when the node was put on its list, while it is there; or 0 */
    uint64_t reset;
    bool has_grown;
} PieceSearch;

static void follow_list(PieceSearch *search, const Watched *head, uint64_t stored)
{
    Piece *piece = search->piece;
    const uint64_t next = machine_word_at(search->past->machine, head->value + search->link);
    const bool takes = head->is_own || (stored == next && stored != head->value);
    if (takes && head->value == search->node)
        search->listed = 0;
    if (takes || stored != search->node)
        return;
    if (search->listed && !piece->twice[0]) {
        piece->twice[0] = search->listed;
        piece->twice[1] = head->moment;
    }
    search->listed = head->moment;
    if (head->moment > search->call->entered && !piece->given_back)
        piece->given_back = head->moment;
}

static void follow_cursor(PieceSearch *search, const Watched *cursor, uint64_t stored)
{
    const StateWord *word = &cursor->word;
    const uint64_t place = word->before + search->offset;
    if (cursor->moment < search->call->returned || search->piece->reused)
        return;
    if (!cursor->is_own) {
        search->has_grown |= cursor->value == word->after && stored > cursor->value;
        search->reset = stored <= word->before ? cursor->moment : search->reset;
    } else if (search->reset && cursor->value <= place && place < stored) {
        search->piece->reused = cursor->moment;
    }
}

static bool on_store(Query *query, GuestThread *thread, AddressRange range)
{
    PieceSearch *search = query->context;
    const Symbol *allocator = &search->call->function;
    for (size_t i = 0; i < arrlenu(search->watched); i++) {
        Watched *watched = &search->watched[i];
        if (watched->word.address - range.start >= range.end - range.start)
            continue;
        const uint64_t stored = state_word_now(search->past, &watched->word);
        watched->moment = search->past->machine->instructions;
        watched->is_own = thread->regs.pc - allocator->address < allocator->size;
        (watched->is_cursor ? follow_cursor : follow_list)(search, watched, stored);
        watched->value = stored;
    }
    return false;
}

static void watch_state(PieceSearch *search, uint64_t used)
{
    Past *past = search->past;
    WatchedRange *ranges = NULL;
    for (size_t i = 0; i < arrlenu(search->watched); i++) {
        const StateWord *word = &search->watched[i].word;
        arrput(ranges, ((WatchedRange){word->address, word->address + word->size, ACCESS_WRITE}));
    }
    const uint64_t entered = search->call->entered;
    const uint64_t from =
        max_u64(min_u64(entered, used - min_u64(used, WATCHED_PAST)), past_first(past));
    const uint64_t budget = past->budget;
    past->budget = min_u64(budget, 4 * WATCHED_PAST);
    Query query = {search, ranges, .stored = on_store};
    if (ranges && !past_scan(past, from, used, &query))
        search->has_grown = true; /* for all that is known */
    past->budget = budget;
    arrfree(ranges);
}

static bool has_word(const char *name, const char *const *words)
{
    while (*words && !strcasestr(name, *words))
        words++;
    return *words;
}

static bool is_within(const Site *site, const PoolCall *call, const char *name)
{
    bool found = backtrace_has_function(&site->backtrace, name);
    for (size_t i = 0; i < site->chain.count; i++)
        found |= site->chain.frames[i].pc - call->function.address < call->function.size;
    return found;
}

/* An arena's cursor also goes back when it moves to another block, so the reuse is checked. */
static void check_reuse(PieceSearch *search, const PoolSizing *sizing, GuestAddr address)
{
    Piece *piece = search->piece;
    uint64_t made;
    PoolCall later = {0};
    const bool is_reused = piece->reused && find_call(search->past, piece->reused, 0, 0, &made) &&
                           pool_call_at(search->past, made + 1, &later) &&
                           address - later.result < pool_call_size(&later, sizing->way);
    piece->reused = is_reused ? later.entered : 0;
    if (is_reused && !piece->given_back)
        piece->given_back = search->reset;
    arrfree(later.words);
}

/*
 * Without sizes to go by, a free list looks just like a queue of work, whose items stay in use.
 * Only the names of its functions tell them apart.
 */
static bool is_given_to_pool(Past *past, const PoolCall *call, const PoolSizing *sizing,
                             uint64_t moment)
{
    static const char *const verbs[] = {"free", "release", "recycle", "dealloc", NULL};
    const Site site = site_at(past, moment, 0);
    return site.thread && !is_within(&site, call, sizing->function->name) &&
           (sizing->is_known || has_word(site_function(&site).text, verbs));
}

static HeapCall allocation_of(const PoolCall *call, const PoolSizing *sizing)
{
    return (HeapCall){call->entered,
                      call->returned,
                      sizing->function,
                      .result = call->result,
                      .size = sizing->is_known ? pool_call_size(call, sizing->way) : 0,
                      .thread = call->thread,
                      .allocates = true};
}

static bool has_cursor(const PoolCall *call)
{
    bool found = false;
    for (size_t i = 0; i < POOL_SIZES; i++)
        found |= pool_call_cursor(call, i) != NULL;
    return found;
}

static bool follow_piece(Past *past, const PoolCall *call, const SliceStep *access, Piece *piece,
                         const Slice *pointer, const SliceStep *returned)
{
    static const char *const verbs[] = {"alloc", "new", "acquire", "create", "spawn", NULL};
    PieceSearch search = {past, call, piece, call->result,
                          .offset = access->address - call->result};
    const StateWord *list = pool_call_list(past, call, &search.link);
    const bool may_be_pool = list || has_word(call->function.name, verbs);
    if (!may_be_pool && !has_cursor(call))
        return false;
    const PoolSizing sizing = pool_sizing(past, call);
    if ((!sizing.is_known && !may_be_pool) || is_within(&access->site, call, sizing.function->name))
        return false;

    const HeapCall made = allocation_of(call, &sizing);
    const StateWord *cursor = sizing.is_known && !list ? pool_call_cursor(call, sizing.way) : NULL;
    search.node = list ? list->before : call->result;
    search.link = list ? search.link : 0;
    for (const StateWord *word = call->words; word < call->words + arrlenu(call->words); word++) {
        /* A list that the call found empty may be the one that its result will go to. */
        if ((list ? word == list
                  : !word->before && !word->after && word->size == past_word_size(past)) ||
            (word == cursor && word->after > word->before))
            arrput(search.watched, ((Watched){*word, .is_cursor = word == cursor}));
    }
    /* Where the allocator was inlined, the slice has passed through its list to an older piece. */
    bool is_older = false;
    for (const SliceStep *step = pointer->steps; step < returned; step++) {
        for (size_t i = 0; i < arrlenu(search.watched); i++)
            is_older |= step->kind <= STEP_STORE && step->address == search.watched[i].word.address;
    }
    *piece =
        (Piece){.object = {OBJECT_BLOCK, made.result, made.size, .block = {true, .made = made}}};
    if (!is_older)
        watch_state(&search, min_u64(access->site.moment + LONGEST_PUSH, past->end));
    arrfree(search.watched);
    if (cursor)
        check_reuse(&search, &sizing, access->address);
    /* A pointer that outlives its piece may well be given back again. That is only an effect. */
    if (piece->given_back && piece->given_back < piece->twice[0])
        piece->twice[0] = piece->twice[1] = 0;
    if (piece->given_back && (piece->given_back > access->site.moment ||
                              !is_given_to_pool(past, call, &sizing, piece->given_back)))
        piece->given_back = piece->reused = 0;
    if (piece->twice[0] && (!is_given_to_pool(past, call, &sizing, piece->twice[0]) ||
                            !is_given_to_pool(past, call, &sizing, piece->twice[1])))
        piece->twice[0] = piece->twice[1] = 0;
    piece->room = sizing.is_known && !search.has_grown ? align_up(made.size, sizing.granule) : 0;
    return !is_older && (sizing.is_known || piece->given_back || piece->twice[0]);
}

/* A function that only passes on what another has returned is no allocator. */
static bool may_have_made(const Slice *pointer, const SliceStep *returned)
{
    const SliceStep *end = pointer->steps + arrlenu(pointer->steps);
    const SliceStep *source = returned + 1;
    while (source < end && source->is_slot)
        source++;
    return returned->kind == STEP_RETURN && site_is_in_program(&returned->site) &&
           (source == end || source->kind != STEP_RETURN || source->site.library_calls);
}

/* The next call on the slice, from `*step` on, that may be an allocator's. */
static bool next_call(Past *past, const Slice *pointer, const SliceStep **step, unsigned *tried,
                      PoolCall *call)
{
    for (; *tried < MOST_RETURNS && *step < pointer->steps + arrlenu(pointer->steps); ++*step) {
        const uint64_t moment = (*step)->site.moment;
        uint64_t made;
        if (!may_have_made(pointer, *step))
            continue;
        ++*tried;
        arrfree(call->words);
        if (find_call(past, moment, 0, moment - min_u64(moment, LONGEST_CALL), &made) &&
            pool_call_at(past, made + 1, call) && call->result == (*step)->value)
            return true;
    }
    return false;
}

bool find_piece(Past *past, const Slice *pointer, const SliceStep *access, Piece *piece)
{
    unsigned tried = 0;
    bool is_found = false;
    PoolCall call = {0};
    for (const SliceStep *step = pointer->steps;
         !is_found && next_call(past, pointer, &step, &tried, &call); step++)
        is_found = follow_piece(past, &call, access, piece, pointer, step);
    arrfree(call.words);
    return is_found;
}

const SliceStep *step_from_pool(Past *past, const Slice *slice, HeapCall *made)
{
    unsigned tried = 0;
    PoolCall call = {0};
    const SliceStep *found = NULL;
    for (const SliceStep *step = slice->steps;
         !found && next_call(past, slice, &step, &tried, &call); step++) {
        unsigned link;
        const PoolSizing sizing = has_cursor(&call) || pool_call_list(past, &call, &link)
                                      ? pool_sizing(past, &call)
                                      : (PoolSizing){0};
        found = sizing.is_known ? step : NULL;
        if (found)
            *made = allocation_of(&call, &sizing);
    }
    arrfree(call.words);
    return found;
}
