/*
 * The history that every ordinary run keeps, so that a crash can be followed back. A checkpoint
 * costs a fault and a copy for each page that is written after it. So the run earns pages as it
 * executes, takes a checkpoint only when it can afford one, and drops one that outgrows its memory.
 * The checkpoint at the start is nearly free, since it ignores all memory that is mapped later.
 *
 * A run that keeps rewriting many pages would earn none for seconds, and a search could then
 * neither start near the crash nor share its work among cores. So a checkpoint is also due whenever
 * the run has grown by a fixed part, which costs ever less as it goes on.
 */
#include "core/debug/internal.h"

#include "core/base/containers.h"
#include "core/tools/recorder/recorder.h"

enum {
    /* Saving a page takes as long as about 8,000 instructions, so this spends under 2% on it. */
    INSTRUCTIONS_PER_PAGE = 1 << 19,
    FEWEST_PAGES = 64,
    /* Stopping at an exact count is slow, and a search replays this much in a tenth of a second. */
    REVIEW_INTERVAL = 1 << 28,
    /* One is due after a gap that takes a tenth of a second or two, or after a part of the run. */
    FIRST_GAP = 1 << 28,
    USUAL_GAP = 1 << 29,
    SCATTERED_GAP = 1 << 27,
    RUN_PER_GAP = 5,
    USUAL_GAP_PER_PAGE = 3 << 15,
    /*
     * A program that changes so many pages in so few instructions misses the host's caches, and is
     * several times slower. A clock would tell that too, but then reports would vary.
     */
    SCATTERED_PAGES = (16 << 20) / GUEST_PAGE_SIZE,
    SCATTER_WINDOW = 1 << 21,
    MOST_PAGES = (128 << 20) / GUEST_PAGE_SIZE, /* of the latest checkpoint */
    MOST_EARLIER_PAGES = (200 << 20) / GUEST_PAGE_SIZE,
    MOST_CHECKPOINTS = 32,
    /* When the journal has grown by this much, what came before the last time is forgotten. */
    JOURNAL_STRIDE = 48 << 20,
};

static void ask_for_review(void *context)
{
    Debugger *debugger = context;
    debugger->next_checkpoint = 0;
    history_pause(debugger);
}

static bool journal_needs_checkpoint(const Debugger *debugger)
{
    return recorder_is_incomplete(debugger->recorder) ||
           journal_bytes_in_memory(debugger->journal) >= debugger->budget.journal_limit;
}

void auto_checkpoints_note_change(Debugger *debugger)
{
    if (debugger->next_checkpoint && journal_needs_checkpoint(debugger))
        ask_for_review(debugger);
}

static size_t latest_pages(const Debugger *debugger)
{
    const size_t count = arrlenu(debugger->checkpoints);
    return count && debugger->checkpoints[count - 1].instructions
               ? checkpoint_pages(&debugger->checkpoints[count - 1])
               : 0;
}

static size_t affordable_pages(const Debugger *debugger)
{
    const uint64_t earned = debugger->machine->instructions / INSTRUCTIONS_PER_PAGE;
    return min_u64(earned - min_u64(earned, debugger->budget.spent_pages), MOST_PAGES);
}

/* Forgets all that came before one checkpoint, or with the count of them, the whole past. */
static void forget_before(Debugger *debugger, size_t index)
{
    while (index-- > 0)
        history_drop_checkpoint(debugger, 0);
    journal_forget_before(debugger->journal, arrlenu(debugger->checkpoints)
                                                 ? debugger->checkpoints[0].position.cursor
                                                 : journal_end(debugger->journal));
}

static void take_checkpoint(Debugger *debugger)
{
    HistoryBudget *budget = &debugger->budget;
    budget->spent_pages += latest_pages(debugger) + machine_tool_pages_to_save(debugger->machine);
    budget->usual_pages = latest_pages(debugger);
    /* This comes first, so that the new one can use the memory that it frees. */
    const bool fits = history_thin_out(debugger, MOST_CHECKPOINTS - 1, MOST_EARLIER_PAGES);
    const bool may_be_scattered = !budget->usual_pages || budget->usual_pages >= SCATTERED_PAGES;
    history_take_checkpoint(debugger);
    budget->is_scattered = false;
    budget->next_measurement =
        may_be_scattered ? debugger->machine->instructions + SCATTER_WINDOW : UINT64_MAX;
    mem_snapshot_set_alarm(arrlast(debugger->checkpoints).memory, MOST_PAGES, ask_for_review,
                           debugger);
    if (!fits)
        forget_before(debugger, arrlenu(debugger->checkpoints) - 1);
}

/* The one before it takes over, and soon holds every page that the run is writing. */
static void drop_dear_checkpoint(Debugger *debugger)
{
    HistoryBudget *budget = &debugger->budget;
    budget->spent_pages += latest_pages(debugger);
    budget->usual_pages = 2 * latest_pages(debugger);
    while (arrlenu(debugger->checkpoints) && arrlast(debugger->checkpoints).instructions)
        history_drop_checkpoint(debugger, arrlenu(debugger->checkpoints) - 1);
    forget_before(debugger, 0);
}

static void move_past_journal(Debugger *debugger)
{
    HistoryBudget *budget = &debugger->budget;
    const bool is_incomplete = recorder_is_incomplete(debugger->recorder);
    recorder_clear_incomplete(debugger->recorder);
    take_checkpoint(debugger);
    size_t oldest_kept = arrlenu(debugger->checkpoints) - 1;
    while (!is_incomplete && oldest_kept &&
           debugger->checkpoints[oldest_kept - 1].instructions >= budget->last_trimmed_at)
        oldest_kept--;
    forget_before(debugger, oldest_kept);
    budget->last_trimmed_at = debugger->machine->instructions;
    budget->journal_limit = journal_bytes_in_memory(debugger->journal) + JOURNAL_STRIDE;
}

/* How many pages must be affordable before a checkpoint is taken. */
static size_t price_of_checkpoint(const Debugger *debugger)
{
    const size_t pages = latest_pages(debugger);
    return pages + machine_tool_pages_to_save(debugger->machine) +
           2 * max_u64(max_u64(pages, debugger->budget.usual_pages), FEWEST_PAGES);
}

static bool has_earned_one(const Debugger *debugger)
{
    const size_t count = arrlenu(debugger->checkpoints);
    const uint64_t latest = count ? debugger->checkpoints[count - 1].instructions : 0;
    return debugger->machine->instructions - latest >= USUAL_GAP &&
           affordable_pages(debugger) >= price_of_checkpoint(debugger);
}

/* When the next is due whatever the run has earned. */
static uint64_t due_moment(const Debugger *debugger)
{
    if (debugger->budget.usual_pages > MOST_PAGES || !arrlenu(debugger->checkpoints))
        return UINT64_MAX;
    const uint64_t latest = arrlast(debugger->checkpoints).instructions;
    const uint64_t usual_gap = max_u64(USUAL_GAP, latest_pages(debugger) * USUAL_GAP_PER_PAGE);
    const uint64_t gap = !latest                         ? FIRST_GAP
                         : debugger->budget.is_scattered ? SCATTERED_GAP
                                                         : usual_gap;
    const uint64_t for_tools =
        machine_tool_pages_to_save(debugger->machine) * INSTRUCTIONS_PER_PAGE;
    return latest + max_u64(max_u64(latest / RUN_PER_GAP, gap), for_tools);
}

static void measure_scatter(Debugger *debugger)
{
    HistoryBudget *budget = &debugger->budget;
    if (debugger->machine->instructions < budget->next_measurement)
        return;
    budget->next_measurement = UINT64_MAX;
    budget->is_scattered = mem_estimate_changed_pages(debugger->machine->memory) >= SCATTERED_PAGES;
}

static void plan_review(Debugger *debugger)
{
    const uint64_t now = debugger->machine->instructions;
    const uint64_t next = min_u64(due_moment(debugger), debugger->budget.next_measurement);
    debugger->next_checkpoint = max_u64(min_u64(now + REVIEW_INTERVAL, next), now + 1);
}

void auto_checkpoints_review(Debugger *debugger)
{
    debugger->next_checkpoint = 0; /* so that nothing asks for another review meanwhile */
    measure_scatter(debugger);
    if (latest_pages(debugger) > MOST_PAGES)
        drop_dear_checkpoint(debugger);
    else if (journal_needs_checkpoint(debugger))
        move_past_journal(debugger);
    else if (debugger->machine->instructions >= due_moment(debugger) || has_earned_one(debugger))
        take_checkpoint(debugger);
    plan_review(debugger);
}

/* Many records come with no change to memory, such as those of failed calls. */
static void note_growth(void *context)
{
    Debugger *debugger = context;
    if (debugger->use == HISTORY_IN_BACKGROUND)
        auto_checkpoints_note_change(debugger);
}

void auto_checkpoints_start(Debugger *debugger)
{
    journal_on_growth(debugger->journal, note_growth, debugger);
    debugger->budget.journal_limit = JOURNAL_STRIDE;
    debugger->budget.next_measurement = UINT64_MAX;
    plan_review(debugger);
}
