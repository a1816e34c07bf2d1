/* Goes back from the call that freed a block to what decided on it. */
#include "core/debug/origin/causes/releases.h"

#include "core/base/containers.h"
#include "core/debug/origin/causes/enclosing_loops.h"
#include "core/debug/origin/history/branches.h"
#include "core/debug/origin/history/statements.h"
#include "core/debug/origin/slice/guards.h"

#include <inttypes.h>
#include <string.h>

enum {
    LONGEST_GUARD = 16,  /* instructions from a test to the call that it guards */
    LONGEST_HEADER = 32, /* bytes at the start of a block, where its count is looked for */
    LONGEST_UPDATE = 64, /* instructions from a `realloc` to the stores that follow it up */
    MOST_CHANGES = 4,
    LARGEST_COUNT = 1 << 16,
    SPARE_BUDGET = 1 << 24,
};

typedef struct CountChange {
    SliceStep store;
    int32_t before, after;
} CountChange;

static bool read_count(Past *past, GuestAddr address, uint64_t moment, int32_t *count)
{
    return past_go(past, moment) && mem_peek(past->machine->memory, address, count, sizeof *count);
}

/* False unless the last store before `moment` raised or lowered the count by one. */
static bool find_change(Past *past, const Object *block, GuestAddr address, uint64_t moment,
                        CountChange *change)
{
    const Location place = {true, address, sizeof(int32_t), block->block.freed.thread, moment};
    const Writer writer = find_memory_writer(past, place, NULL);
    if (writer.kind != WRITER_INSTRUCTION || writer.moment < block->block.made.returned ||
        !read_count(past, address, writer.moment + 1, &change->after) ||
        !read_count(past, address, writer.moment, &change->before) ||
        llabs((int64_t)change->after - change->before) != 1 || llabs(change->after) > LARGEST_COUNT)
        return false;
    change->store = (SliceStep){STEP_STORE, site_here(past, 0), address, .size = sizeof(int32_t)};
    const DataNode *node = address_node(past, address, true);
    if (node)
        name_access(past, &change->store, node);
    return true;
}

/* A flag that is cleared goes from 1 to 0 as well, but from no earlier value of its own. */
static bool is_computed_from_itself(Past *past, const CountChange *change)
{
    const Site *site = &change->store.site;
    const Slice slice = slice_from_location(
        past,
        (Location){true, change->store.address, sizeof(int32_t), site->thread, site->moment + 1},
        FOLLOW_POINTER);
    return arrlenu(slice.steps) > 1 &&
           (slice.steps[1].kind == STEP_INDUCTION ||
            (arrlenu(slice.steps) > 2 && slice.steps[2].kind == STEP_LOAD &&
             slice.steps[2].address == change->store.address));
}

/* A call that lowers a count again and again is emptying a container. */
static bool counts_down(Past *past, const Object *block, const CountChange *last)
{
    const Site *site = &last->store.site;
    CountChange before;
    uint64_t call;
    return find_change(past, block, last->store.address, site->moment, &before) &&
           !find_call(past, site->moment, site->library_calls, before.store.site.moment, &call);
}

static bool find_last_release(Past *past, const Object *block, CountChange *change)
{
    const Site freeing = heap_call_site(past, &block->block.freed);
    const uint64_t moment = block->block.freed.entered;
    for (uint64_t offset = 0; offset + sizeof(int32_t) <= min_u64(block->size, LONGEST_HEADER);
         offset += sizeof(int32_t)) {
        int32_t count;
        if (read_count(past, block->start + offset, moment, &count) && count >= -1 && count <= 1 &&
            find_change(past, block, block->start + offset, moment, change) &&
            change->after < change->before && site_is_in_open_call(&change->store.site, &freeing) &&
            is_computed_from_itself(past, change) && !counts_down(past, block, change))
            return true;
    }
    return false;
}

/* A store that neither raises nor lowers a count loses the references that it stood for. */
static void describe_reset_of_count(Explanation *explanation, const Object *block,
                                    GuestAddr address, const Site *later)
{
    Past *past = explanation->past;
    const Writer writer = find_memory_writer(
        past, (Location){true, address, sizeof(int32_t), later->thread, later->moment}, NULL);
    int32_t count;
    if (writer.kind != WRITER_INSTRUCTION || writer.moment < block->block.made.returned ||
        !read_count(past, address, later->moment, &count))
        return;
    const SliceStep store = {STEP_STORE, site_at(past, writer.moment, 0), address, sizeof(int32_t),
                             .is_wide = true};
    const Site site = site_of_store(past, store, name_of_access(past, store));
    if (site_is_in_program(&site))
        explanation_add(explanation, &site, "before that, it had been set to %" PRId32 " in %s",
                        count, site_place_and_callers(&site, 1).text);
}

bool describe_reference_count(Explanation *explanation, const Object *block)
{
    Past *past = explanation->past;
    const uint64_t budget = past->budget;
    past->budget = min_u64(budget, SPARE_BUDGET);
    CountChange change;
    const bool is_counted = find_last_release(past, block, &change);
    for (unsigned i = 0; is_counted && i < MOST_CHANGES; i++) {
        const Site site = change.store.site;
        explanation_add(explanation, &site, "%s had gone from %" PRId32 " to %" PRId32 " in %s",
                        i ? "before that, it"
                          : phrase("before its freeing, %s", change.store.name.text[0]
                                                                 ? change.store.name.text
                                                                 : "a count in it")
                                .text,
                        change.before, change.after, site_place_and_callers(&site, 2).text);
        if (!i)
            describe_last_iteration(explanation, &site, "that");
        const GuestAddr address = change.store.address;
        const bool is_change = find_change(past, block, address, site.moment, &change);
        if (!is_change)
            describe_reset_of_count(explanation, block, address, &site);
        if (!is_change || (!change.before && change.after == 1))
            break;
    }
    past->budget = budget;
    return is_counted;
}

static void describe_size_of_zero(Explanation *explanation, const HeapCall *freed)
{
    Past *past = explanation->past;
    const Slice slice =
        slice_from_location(past, heap_call_argument(past, freed, 's'), FOLLOW_NUMBER);
    explanation_add(explanation, (Site[]){heap_call_site(past, freed)},
                    "%s freed it because it was given a size of 0", freed->function->name);
    explanation->is_about_number = true;
    describe_slice_briefly(explanation, &slice);
}

/* The compiler may copy a call into both branches of a test, which then only seems to decide it. */
static bool can_avoid(Past *past, uint64_t branch, uint64_t call)
{
    const Site test = site_at(past, branch, 0);
    const Site caller = site_at(past, call, 0);
    const Statement condition = statement_of_row(&test, test.row);
    const Token *keyword = condition.clause.first;
    if (statement_is_known(&condition) && token_is(keyword->parent, "("))
        keyword = keyword->parent - 1;
    if (!statement_is_known(&condition) || !token_is_any(keyword, "if for while") ||
        token_controls_jump(keyword, false))
        return !condition.token || statement_is_known(&condition);
    /* As in `if (hooks->free)`, which only chooses among allocators. */
    FOR_EACH_TOKEN (token, condition.clause) {
        if (token_is(keyword, "if") && token_has_else(keyword) && strcasestr(token->text, "free"))
            return false;
    }
    for (size_t row = caller.row; row < arrlenu(caller.backtrace.frames); row++) {
        const Token *token = statement_of_row(&caller, row).token;
        while (token && token != keyword)
            token = token_controller(token);
        if (token)
            return true;
    }
    return false;
}

static bool find_adjacent_test(Past *past, const Site *release, size_t wrappers, uint64_t *branch)
{
    uint64_t call = release->tail_moment;
    /* A function that jumped to `free` has left no frame to count. */
    const size_t calls = release->library_calls + wrappers - (release->tail_pc != 0);
    return ((release->tail_pc && !wrappers) ||
            (calls && find_call(past, release->moment, calls - 1, 0, &call))) &&
           find_deciding_branch(past, call, TARGET_ORDINARY, branch) &&
           call - *branch <= LONGEST_GUARD && can_avoid(past, *branch, call);
}

void describe_guard_of_release(Explanation *explanation, const HeapCall *freed)
{
    Past *past = explanation->past;
    const Site release = heap_call_site(past, freed);
    const size_t wrappers = is_named_as_heap_wrapper(site_function(&release).text) &&
                            !release.backtrace.frames[release.row].place.inlined;
    /* A function that both allocates and frees only tests which it is to do. */
    for (size_t i = strstr(site_function(&release).text, "alloc") != NULL; i <= wrappers; i++) {
        uint64_t branch;
        if (!find_adjacent_test(past, &release, i, &branch) ||
            branch_tested(past, branch, freed->block))
            continue;
        const Site test = site_at(past, branch, 0);
        if (!explanation_mentions(explanation, site_line(&test).text))
            explanation_add(explanation, &test, "that call to %s was decided by a test in %s",
                            freed->function->name, site_place(&test).text);
        return;
    }
}

static void describe_choice_of_release(Explanation *explanation, const HeapCall *freed)
{
    const Site site = heap_call_site(explanation->past, freed);
    describe_last_iteration(explanation, &site, "its freeing");
    describe_guard_of_release(explanation, freed);
}

void describe_reason_for_release(Explanation *explanation, const Object *block)
{
    const HeapCall *freed = &block->block.freed;
    if (freed->allocates && !freed->size)
        describe_size_of_zero(explanation, freed);
    else if (!freed->allocates && !describe_reference_count(explanation, block))
        describe_choice_of_release(explanation, freed);
}

void describe_store_after_release(Explanation *explanation, const Slice *pointer,
                                  const HeapCall *freed)
{
    const SliceStep *first = NULL;
    for (size_t i = 0; i < arrlenu(pointer->steps); i++) {
        const SliceStep *step = &pointer->steps[i];
        if (step->kind == STEP_STORE && !step->is_slot && step->site.moment > freed->entered)
            first = step;
    }
    if (first && site_is_in_program(&first->site) &&
        first->site.moment - freed->returned <= LONGEST_UPDATE &&
        !explanation_mentions(explanation, site_line(&first->site).text))
        explanation_add(
            explanation, &first->site, "after its freeing, a pointer into it was stored by %s",
            site_place((Site[]){site_of_store(explanation->past, *first, (Phrase){""})}).text);
}
