/* An element is most often left out by a loop that starts or ends one off, or by a wrong index. */
#include "core/debug/origin/causes/neighbours.h"

#include "core/base/containers.h"
#include "core/debug/origin/causes/access_check.h"
#include "core/debug/origin/slice/guards.h"
#include "core/debug/origin/slice/source_text.h"

#include <string.h>

enum {
    SPARE_BUDGET = 1 << 26,
};

static bool describe_neighbour(Explanation *explanation, const SliceStep *load, bool is_after,
                               uint64_t since)
{
    Past *past = explanation->past;
    const GuestAddr address = is_after ? load->address + load->size : load->address - load->size;
    const Writer writer = find_memory_writer(
        past, (Location){true, address, load->size, load->site.thread, load->site.moment}, NULL);
    if (writer.kind != WRITER_INSTRUCTION || writer.moment <= since)
        return false;
    const SliceStep store = {STEP_STORE, site_at(past, writer.moment, 0), address,
                             .size = load->size};
    /* The line that cleared this element may have gone on to clear the next. */
    const bool is_other =
        site_is_in_program(&store.site) &&
        (!since || !sites_share_line(&store.site, (Site[]){site_at(past, since, 0)}));
    char *line = is_other ? site_source_line(&store.site) : NULL;
    const bool is_element = line && strchr(line, '[');
    free(line);
    Site loop;
    const bool is_counted = is_element && find_loop_in_source(past, &store.site, &loop) &&
                            uses_loop_counter(&store.site);
    /* An entry of a table that is filled on demand says nothing about the next. */
    const bool is_same_call = site_is_in_open_call(&store.site, &load->site) &&
                              store.site.chain.count == load->site.chain.count;
    if (!is_element || (!is_counted && !is_same_call && index_of_access(past, &store).steps))
        return false;
    if (!explanation_mentions(explanation, site_line(is_counted ? &loop : &store.site).text))
        explanation_add(explanation, &store.site, "the memory just %s %s was set in %s%s%s",
                        is_after ? "after" : "before", phrase_read_place(load).text,
                        site_place(&store.site).text, is_counted ? ", in the loop at " : "",
                        is_counted ? site_line(&loop).text : "");
    return true;
}

bool describe_filling_of_neighbours(Explanation *explanation, const SliceStep *load, uint64_t since)
{
    Past *past = explanation->past;
    const size_t length = strlen(load->name.text);
    if (length && load->name.text[0] != '*' && load->name.text[length - 1] != ']')
        return false;
    const uint64_t budget = past->budget;
    past->budget = min_u64(budget, SPARE_BUDGET);
    const bool is_first =
        length > strlen("[0]") && strcmp(load->name.text + length - strlen("[0]"), "[0]") == 0;
    const bool has_previous = !is_first && describe_neighbour(explanation, load, false, since);
    const bool has_next = describe_neighbour(explanation, load, true, since);
    past->budget = budget;
    return has_previous || has_next;
}
