/* Finds the system call that took away the memory that a faulting access was meant for. */
#include "core/debug/origin/causes/misuse.h"

#include "core/base/containers.h"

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
bool describe_unmapping(Explanation *explanation, const Slice *slice, const SliceStep *access)
{
    Past *past = explanation->past;
    LayoutSearch search = {.address = access->address};
    past_visit_records(past, 0, access->site.moment, consider_layout, &search);
    if (!search.changed || !search.mapped || slice->has_index ||
        slice->site.moment > search.changed || slice->site.moment + GUEST_PAGE_SIZE < search.mapped)
        return false;
    const Site changed = site_at(past, search.changed - 1, 0);
    const Site mapped = site_at(past, search.mapped - 1, 0);
    const char *what = search.change == RECORD_PROTECT ? "protected"
                       : search.change == RECORD_REMAP ? "moved"
                                                       : "unmapped";
    const SliceStep *into_library = step_into_final_library_call(slice);
    describe_steps(explanation, slice,
                   into_library ? (size_t)(into_library - slice->steps) : arrlenu(slice->steps));
    explanation_add(explanation, &changed, "that memory was %s by %s at %s%s", what,
                    site_actor(&changed).text, site_line(&changed).text,
                    phrase_earlier(&changed, &access->site).text);
    explanation_add(explanation, &mapped, "it was mapped by %s at %s", site_actor(&mapped).text,
                    site_line(&mapped).text);
    explanation->headline = phrase("%s %s memory that %s had %s", site_actor(&access->site).text,
                                   !access->size                ? "jumped to"
                                   : access->kind == STEP_STORE ? "wrote to"
                                                                : "read",
                                   site_function(&changed).text, what);
    return true;
}
