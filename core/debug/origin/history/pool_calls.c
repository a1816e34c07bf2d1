/* Compares the memory that a call read, before and after it, with its arguments and its result. */
#include "core/debug/origin/history/pool_calls.h"

#include "core/base/containers.h"

#include <string.h>

enum {
    LONGEST_CALL = 1 << 12,
    MOST_READS = 64,
    LARGEST_PIECE = 1 << 24,
    LARGEST_OVERHEAD = 64, /* of a header and padding */
    LARGEST_GRANULE = 16,
    LINK_WORDS = 8,
    SAMPLED_CALLS = 24,
    SAMPLED_PAST = 1 << 24, /* at the start of the run, and around a call */
    FEWEST_PAIRS = 2,
    ARM_REGISTER_ARGUMENTS = 4,
};

uint64_t state_word_now(const Past *past, const StateWord *word)
{
    uint64_t value = 0;
    return mem_peek(past->machine->memory, word->address, &value, word->size) ? value : 0;
}

static bool read_words(Past *past, uint64_t moment, PoolCall *call, bool is_after)
{
    if (!past_go(past, moment))
        return false;
    for (StateWord *word = call->words; word < call->words + arrlenu(call->words); word++)
        *(is_after ? &word->after : &word->before) = state_word_now(past, word);
    return true;
}

static void add_words(Past *past, PoolCall *call, AddressRange read)
{
    const unsigned size = min_u64(read.end - read.start, past_word_size(past));
    for (GuestAddr at = read.start; at < read.end && arrlenu(call->words) < MOST_READS;
         at += size) {
        bool is_new = true;
        for (size_t i = 0; i < arrlenu(call->words); i++)
            is_new &= call->words[i].address != at;
        if (is_new)
            arrput(call->words, ((StateWord){at, .size = size}));
    }
}

bool pool_call_at(Past *past, uint64_t entered, PoolCall *call)
{
    *call = (PoolCall){.entered = entered};
    if (!past_go(past, entered))
        return false;
    const GuestThread *thread = past_thread(past);
    const CallDepth depth = call_depth_of(past->debugger, thread);
    const GuestAddr sp = thread->regs.sp;
    call->thread = thread->id;
    memcpy(call->arguments, thread->regs.r, sizeof call->arguments);
    for (size_t i = ARM_REGISTER_ARGUMENTS;
         past->machine->target.arch == ARCH_ARM && i < POOL_ARGUMENTS; i++)
        call->arguments[i] =
            machine_word_at(past->machine, sp + (i - ARM_REGISTER_ARGUMENTS) * sizeof(uint32_t));
    if (!symbols_at(past->machine->symbols, thread->regs.pc, &call->function) ||
        call->function.address != thread->regs.pc)
        return false;
    for (call->returned = entered;; call->returned++) {
        const Executed *executed =
            call->returned - entered < LONGEST_CALL ? past_executed(past, call->returned) : NULL;
        if (!executed || executed->thread != call->thread)
            return false;
        if (executed->depth.calls < depth.calls)
            break;
        if (executed->depth.calls == depth.calls && sp - executed->loaded.start > GUEST_PAGE_SIZE)
            add_words(past, call, executed->loaded);
    }
    if (!read_words(past, entered, call, false) || !read_words(past, call->returned, call, true))
        return false;
    call->result = past_thread(past)->regs.r[0];
    return past_is_pointer(past, call->result);
}

static uint64_t advance_of(const StateWord *word)
{
    return max_u64(word->before, word->after) - min_u64(word->before, word->after);
}

uint64_t pool_call_size(const PoolCall *call, size_t way)
{
    const uint64_t *factors = &call->arguments[way % POOL_ARGUMENTS];
    const uint64_t size = min_u64(factors[0], LARGEST_PIECE) *
                          (way < POOL_ARGUMENTS ? 1 : min_u64(factors[1], LARGEST_PIECE));
    return size < LARGEST_PIECE ? size : 0;
}

const StateWord *pool_call_cursor(const PoolCall *call, size_t way)
{
    const uint64_t size = pool_call_size(call, way);
    const StateWord *found = NULL;
    for (const StateWord *word = call->words; word < call->words + arrlenu(call->words); word++) {
        /* A count of the bytes that are left moves by as much, but away from the result. */
        if (size && advance_of(word) - size < LARGEST_OVERHEAD &&
            (!found || word->after > found->after || found->after < found->before))
            found = word;
    }
    return found;
}

const StateWord *pool_call_list(Past *past, const PoolCall *call, unsigned *link)
{
    const unsigned size = past_word_size(past);
    for (const StateWord *head = call->words; head < call->words + arrlenu(call->words); head++) {
        if (head->size != size || call->result - head->before > LARGEST_OVERHEAD)
            continue;
        for (const StateWord *next = call->words; next < call->words + arrlenu(call->words);
             next++) {
            *link = (unsigned)(next->address - head->before);
            if (next->address - head->before < (uint64_t)LINK_WORDS * size && next->size == size &&
                next->before == head->after)
                return head;
        }
    }
    return NULL;
}

typedef struct EntrySearch {
    Past *past;
    uint64_t *moments;
} EntrySearch;

static bool note_entry(Query *query, GuestThread *thread)
{
    (void)thread;
    EntrySearch *search = query->context;
    arrput(search->moments, search->past->machine->instructions);
    return arrlenu(search->moments) == SAMPLED_CALLS;
}

/* The first few calls from a moment on; an stb_ds array. */
static PoolCall *sample_calls(Past *past, GuestAddr function, uint64_t from)
{
    EntrySearch search = {.past = past};
    Query query = {&search, .pc = function, .visit = note_entry, .stops_at_hit = true};
    PoolCall *calls = NULL;
    const bool has_run = past_scan(past, from, min_u64(from + SAMPLED_PAST, past->end), &query);
    for (size_t i = 0; has_run && i < arrlenu(search.moments); i++) {
        PoolCall call;
        if (pool_call_at(past, search.moments[i], &call))
            arrput(calls, call);
    }
    arrfree(search.moments);
    return calls;
}

/* Whether the second's result lies as far from the first's as the cursor has moved. */
static bool are_neighbours(Past *past, const PoolCall *first, const PoolCall *second, size_t way)
{
    const StateWord *one = pool_call_cursor(first, way);
    const StateWord *two = pool_call_cursor(second, way);
    const bool rises = one->after > one->before;
    const uint64_t distance =
        rises ? second->result - first->result : first->result - second->result;
    const uint64_t size = pool_call_size(rises ? first : second, way);
    if (one->address != two->address || one->after != two->before ||
        distance - size >= LARGEST_OVERHEAD ||
        llabs((int64_t)(distance - advance_of(rises ? one : two))) >= LARGEST_GRANULE)
        return false;
    /* Blocks from malloc may be neighbours too. */
    const BlockLifetime block = heap_block_at(past, second->result, second->returned - 1);
    return !block.is_known || first->result - block.made.result < block.made.size;
}

/* A flag is a small number too. Only padding may differ between two pieces of the same size. */
static bool decides_advance(const PoolCall *calls, size_t way)
{
    for (const PoolCall *call = calls; call < calls + arrlenu(calls); call++) {
        const StateWord *one = pool_call_cursor(call, way);
        for (const PoolCall *other = calls; one && other < call; other++) {
            const StateWord *two = pool_call_cursor(other, way);
            if (two && one->address == two->address &&
                pool_call_size(call, way) == pool_call_size(other, way) &&
                llabs((int64_t)(advance_of(one) - advance_of(two))) >= LARGEST_GRANULE)
                return false;
        }
    }
    return true;
}

static PoolSizing sizing_from(Past *past, const PoolCall *calls)
{
    PoolSizing best = {0};
    uint64_t least_overhead = UINT64_MAX;
    for (size_t way = 0; way < POOL_SIZES; way++) {
        const PoolCall *previous = NULL;
        unsigned pairs = 0;
        uint64_t overhead = 0;
        uint64_t advances = LARGEST_GRANULE;
        bool varies = false;
        for (const PoolCall *call = calls; call < calls + arrlenu(calls); call++) {
            const StateWord *cursor = pool_call_cursor(call, way);
            if (!cursor)
                continue;
            pairs += previous && are_neighbours(past, previous, call, way);
            varies |= previous && advance_of(cursor) != advance_of(pool_call_cursor(previous, way));
            overhead += advance_of(cursor) - pool_call_size(call, way);
            advances |= advance_of(cursor);
            previous = call;
        }
        /* A pool of one size moves its cursor by that, whatever small number a register holds. */
        if (pairs >= FEWEST_PAIRS && overhead / pairs < least_overhead &&
            (varies || overhead / pairs <= LARGEST_GRANULE) && decides_advance(calls, way)) {
            least_overhead = overhead / pairs;
            best = (PoolSizing){true, .way = way, .granule = advances & -advances};
        }
    }
    return best;
}

typedef struct KnownPool {
    GuestAddr key;
    PoolSizing value;
} KnownPool;

PoolSizing pool_sizing(Past *past, const PoolCall *call)
{
    const GuestAddr address = call->function.address;
    if (hmgeti(past->known_pools, address) >= 0)
        return hmget(past->known_pools, address);
    /* Later on, a pool may only hand out pieces that it has had back. */
    const uint64_t starts[] = {past_first(past), call->entered};
    PoolSizing sizing = {0};
    for (size_t i = 0; i < COUNT_OF(starts) && !sizing.is_known; i++) {
        PoolCall *calls = sample_calls(past, address, starts[i]);
        sizing = sizing_from(past, calls);
        for (size_t j = 0; j < arrlenu(calls); j++)
            arrfree(calls[j].words);
        arrfree(calls);
    }
    static const char *const letters[POOL_SIZES] = {"s",  "-s",  "--s",  "---s",  "----s", "-----s",
                                                    "sn", "-sn", "--sn", "---sn", "----sn"};
    const char *name = call->function.name;
    sizing.function = NEW(AllocatorFunction);
    *sizing.function = (AllocatorFunction){
        name, alloc_string(phrase_name(phrase("%.*s", (int)strcspn(name, ".("), name).text).text),
        FAMILY_POOL, .arguments = sizing.is_known ? letters[sizing.way] : ""};
    /* Only a size that is passed in a register can be followed. */
    if (past->machine->target.arch == ARCH_ARM &&
        strlen(sizing.function->arguments) > ARM_REGISTER_ARGUMENTS)
        sizing.function->arguments = "-";
    hmput(past->known_pools, address, sizing);
    return sizing;
}
