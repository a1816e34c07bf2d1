/* No data flows from a store that is missing, so the accesses around it are looked for instead. */
#include "core/debug/origin/causes/set_up.h"

#include "core/base/containers.h"
#include "core/debug/origin/causes/access_check.h"
#include "core/debug/origin/causes/dropped_blocks.h"
#include "core/debug/origin/causes/neighbours.h"
#include "core/debug/origin/slice/unused.h"
#include "core/debug/origin/source/actions.h"

#include <string.h>

enum {
    LONGEST_SET_UP = 1 << 18, /* instructions from making an object to first writing it */
    SPARE_BUDGET = 1 << 26,
};

/* The first such access from the moment `made` on, if it comes soon, and before the load. */
static bool find_early_access(Past *past, WatchedRange range, uint64_t made, const SliceStep *load,
                              Site *site)
{
    uint64_t moment;
    const bool is_found = find_first_access(
        past, range, made, min_u64(made + LONGEST_SET_UP, load->site.moment), &moment);
    if (is_found)
        *site = site_at(past, moment, 0);
    return is_found;
}

void describe_first_read(Explanation *explanation, uint64_t made, const SliceStep *load)
{
    Past *past = explanation->past;
    Site site;
    if (!find_early_access(past, (WatchedRange){load->address, load->address + 1, ACCESS_READ},
                           made, load, &site) ||
        explanation_mentions(explanation, site_line(&site).text))
        return;
    const PastCall call = library_call_around(past, &site);
    /* A copy whose arguments are the wrong way round reads the memory that it should have filled.
     */
    if (call.letters && strcmp(call.letters, "ppn") == 0 && !strstr(call.name.text, "cmp") &&
        load->address - call.arguments[1] < call.arguments[2]) {
        explanation_add(explanation, &site, "it had already been copied, unwritten, by %s in %s",
                        call.text.text, site_place(&site).text);
    } else if (site_is_in_program(&site)) {
        explanation_add(explanation, &site, "it had first been read, unwritten, in %s",
                        site_place(&site).text);
        if (load->size == past_word_size(past))
            describe_dropped_block(explanation, &site, false);
    }
}

/* As in `next = node->next`, where `node->next = next` was meant. */
static void describe_copy_of_member(Explanation *explanation, const Site *neighbour,
                                    const SliceStep *load)
{
    const NamePart part = last_part_of(load->name.text);
    const Statement own = statement_of_row(neighbour, neighbour->row);
    const Clause body = token_function_body(own.token);
    Statement copy = {0};
    FOR_EACH_TOKEN (token, body) {
        if (!part.is_member || !token_is(token, part.text) || !token_is_any(token - 1, ". ->"))
            continue;
        const Statement statement = statement_with_clause(&own, clause_around(token));
        if (find_pointless_copy(&statement).end != token + 1)
            return;
        copy = statement;
    }
    char *text = clause_text(copy.clause);
    if (copy.token)
        explanation_add(explanation, neighbour,
                        "%s has no store to that member, but has `%s` at %s",
                        site_function(neighbour).text, text, statement_line(&copy).text);
    free(text);
}

/* The first if it came soon after `made`, and otherwise the last. */
static bool find_store(Past *past, WatchedRange range, uint64_t made, const SliceStep *load,
                       Site *site)
{
    if (find_early_access(past, range, made, load, site))
        return true;
    const uint64_t budget = past->budget;
    past->budget = min_u64(budget, SPARE_BUDGET);
    const Writer writer = find_memory_writer(past,
                                             (Location){true, range.start, range.end - range.start,
                                                        load->site.thread, load->site.moment},
                                             NULL);
    past->budget = budget;
    *site = writer.kind == WRITER_INSTRUCTION && writer.moment > made
                ? site_at(past, writer.moment, 0)
                : (Site){0};
    return site->thread;
}

void describe_adjacent_members(Explanation *explanation, const Object *object, uint64_t made,
                               const SliceStep *load)
{
    Past *past = explanation->past;
    const unsigned size = min_u64(load->size, past_word_size(past));
    const GuestAddr sides[] = {load->address - size, load->address + size};
    Site stores[COUNT_OF(sides)];
    size_t count = 0;
    bool is_before = false;
    for (size_t i = 0;
         i < COUNT_OF(sides) && !strchr(load->name.text, '[') && load->name.text[0] != '*'; i++) {
        const WatchedRange side = {sides[i], sides[i] + size, ACCESS_WRITE};
        if (!object_holds(object, side.start, size) ||
            !find_store(past, side, made, load, &stores[count]) ||
            !site_is_in_program(&stores[count]) || (count && sites_share_line(stores, &stores[1])))
            continue;
        const Executed *store = past_executed(past, stores[count].moment);
        stores[count] = site_of_store(
            past,
            (SliceStep){STEP_STORE, stores[count], side.start, size,
                        .is_wide = store && store->stored.end - store->stored.start > size},
            (Phrase){""});
        is_before |= !i;
        count++;
    }
    if (count)
        explanation_add(explanation, stores, "the %s %s it was set in %s%s%s",
                        load->name.text[0] ? "member" : "word", is_before ? "before" : "after",
                        site_place(stores).text, count > 1 ? ", and the one after it in " : "",
                        count > 1 ? site_place(&stores[1]).text : "");
    if (count)
        describe_copy_of_member(explanation, stores, load);
}

void describe_first_store(Explanation *explanation, const Object *object, uint64_t made,
                          const SliceStep *load)
{
    Past *past = explanation->past;
    const WatchedRange whole = {object->start, object->start + object->size, ACCESS_WRITE};
    Site site;
    describe_first_read(explanation, made, load);
    const size_t count = arrlenu(explanation->steps);
    if (!describe_filling_of_neighbours(explanation, load, made))
        describe_adjacent_members(explanation, object, made, load);
    if (!find_early_access(past, whole, made, load, &site) ||
        (arrlenu(explanation->steps) > count &&
         explanation_mentions(explanation, site_line(&site).text)))
        return;
    const PastCall call = library_call_around(past, &site);
    explanation_add(explanation, &site, "the first store to %s was made by %s%s%s",
                    object->kind == OBJECT_BLOCK ? "that block" : object->name.text,
                    call.letters ? call.text.text : "", call.letters ? " in " : "",
                    site_place_and_callers(&site, 1).text);
}
