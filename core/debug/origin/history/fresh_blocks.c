/* Replays a statement, and notes each store of a pointer to a block that it has allocated. */
#include "core/debug/origin/history/fresh_blocks.h"

#include "core/base/containers.h"

enum {
    MOST_OWN_INSTRUCTIONS = 512,
    LONGEST_STATEMENT = 1 << 20,
    MOST_BLOCKS = 256,
};

static bool has_left(const Statement *statement, GuestAddr pc)
{
    const Clause body = token_function_body(statement->token);
    Statement *here = statements_at(statement->symbols, pc);
    bool found = false;
    for (size_t i = 0; i < arrlenu(here); i++) {
        const Token *token = here[i].token;
        found = clause_holds(body, token) ? !clause_holds(statement->clause, token) : found;
    }
    arrfree(here);
    return found;
}

/* The moment at which its function has gone on to another statement, or has returned; or 0. */
static uint64_t end_of_statement(Past *past, const Statement *statement, uint64_t moment)
{
    const Executed *executed = past_executed(past, moment);
    const Executed first = executed ? *executed : (Executed){0};
    for (unsigned i = 0; i < MOST_OWN_INSTRUCTIONS && (executed = past_executed(past, moment));
         i++) {
        if (executed->thread != first.thread)
            return 0;
        const bool calls = executed->calls;
        if (executed->depth.calls < first.depth.calls || has_left(statement, executed->pc))
            return moment;
        if (!calls)
            moment++;
        else if (!find_return(past, moment, &moment))
            return 0;
    }
    return moment == past->end ? moment : 0;
}

typedef struct Reference {
    GuestAddr place;
    size_t block;
} Reference;

typedef struct BlockSearch {
    Past *past;
    HeapCall *blocks; /* latest first */
    Reference *references;
} BlockSearch;

static size_t block_at(const BlockSearch *search, GuestAddr address)
{
    size_t i = 0;
    while (i < arrlenu(search->blocks) &&
           address - search->blocks[i].result >= max_u64(search->blocks[i].size, 1))
        i++;
    return i;
}

static bool note_store(Query *query, GuestThread *thread, AddressRange range)
{
    (void)thread;
    BlockSearch *search = query->context;
    Machine *machine = search->past->machine;
    const unsigned word = past_word_size(search->past);
    for (GuestAddr at = align_down(range.start, word); at < range.end; at += word) {
        const size_t block = block_at(search, machine_word_at(machine, at));
        if (block < arrlenu(search->blocks) &&
            machine->instructions >= search->blocks[block].returned)
            arrput(search->references, ((Reference){at, block}));
    }
    return false;
}

/* The machine is at the end of the statement. */
static void mark_kept(const BlockSearch *search, bool *is_kept)
{
    Machine *machine = search->past->machine;
    const GuestThread *thread = past_thread(search->past);
    const Stack *stack = machine_thread_stack(machine, thread);
    const GuestAddr deepest = stack ? stack_spec(stack)->top - stack_high_water(stack) : 0;
    for (bool has_changed = true; has_changed;) {
        has_changed = false;
        for (const Reference *at = search->references;
             at < search->references + arrlenu(search->references); at++) {
            const bool is_dead = stack && at->place >= deepest && at->place < thread->regs.sp;
            if (!is_kept[at->block] && !is_dead && is_kept[block_at(search, at->place)] &&
                block_at(search, machine_word_at(machine, at->place)) == at->block)
                has_changed = is_kept[at->block] = true;
        }
    }
}

static HeapCall find_lost(BlockSearch *search, uint64_t start, uint64_t end)
{
    Past *past = search->past;
    const size_t count = arrlenu(search->blocks);
    WatchedRange *ranges = NULL;
    arrput(ranges, ((WatchedRange){0, UINT64_MAX, ACCESS_WRITE}));
    Query query = {search, ranges, .stored = note_store};
    const bool is_scanned = past_scan(past, start, end, &query) && past_go(past, end);
    arrfree(ranges);
    if (!is_scanned)
        return (HeapCall){0};
    bool is_kept[MOST_BLOCKS + 1] = {false};
    is_kept[count] = true; /* stands for all other memory */
    mark_kept(search, is_kept);
    for (size_t i = count; i-- > 0;) {
        const HeapCall *made = &search->blocks[i];
        const BlockLifetime life =
            is_kept[i] ? (BlockLifetime){0} : heap_block_at(past, made->result, made->returned);
        if (life.is_known && !(life.is_freed && life.freed.entered < end))
            return *made;
    }
    return (HeapCall){0};
}

/* Clang does not mark where the next statement of a line begins. */
static bool was_made_by(Past *past, const HeapCall *made, const Statement *statement)
{
    const Site site = heap_call_site(past, made);
    for (size_t row = site.row; row < arrlenu(site.backtrace.frames); row++) {
        if (clause_holds(statement->clause, statement_of_row(&site, row).token))
            return true;
    }
    return false;
}

FreshBlocks fresh_blocks_of(Past *past, const Statement *statement, uint64_t moment)
{
    const uint64_t end = end_of_statement(past, statement, moment);
    if (!end || end - moment > LONGEST_STATEMENT)
        return (FreshBlocks){0};
    BlockSearch search = {
        past,
        .blocks = end > moment ? heap_latest_allocations(past, moment, end, MOST_BLOCKS) : NULL};
    for (size_t i = arrlenu(search.blocks); i-- > 0;) {
        if (search.blocks[i].entered < moment || search.blocks[i].returned > end ||
            !search.blocks[i].result)
            arrdel(search.blocks, i);
    }
    FreshBlocks fresh = {arrlenu(search.blocks) < MOST_BLOCKS, .count = arrlenu(search.blocks)};
    if (fresh.is_known && fresh.count)
        fresh.lost = find_lost(&search, moment, end);
    if (fresh.lost.result && !was_made_by(past, &fresh.lost, statement))
        fresh.lost = (HeapCall){0};
    arrfree(search.blocks);
    arrfree(search.references);
    return fresh;
}
