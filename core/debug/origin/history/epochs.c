/*
 * Builds the index. Each interval between two of the run's own checkpoints is one job. The sets
 * lie in a file in memory that all workers map, and that has holes where nothing happened.
 */
#include "core/debug/origin/history/epochs.h"

#include "core/base/containers.h"
#include "core/debug/origin/history/address_set.h"
#include "core/debug/origin/history/allocator_calls.h"
#include "core/debug/origin/history/time_limit.h"
#include "core/debug/workers.h"

#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    /* Epochs are shorter towards both ends of the run, where most answers lie. */
    SHORTEST_EPOCH = 1 << 18,
    FIRST_EPOCH = 1 << 15,
    EPOCHS_PER_RUN = 96, /* at their longest */
    FEW_EPOCHS_PER_RUN = 32,
    LARGE_HEAP_PAGES = (48 << 20) / GUEST_PAGE_SIZE,
    MOST_INTERVALS = 32,
    EPOCH_GROWTH = 3,
    APPROACH_RATIO = 4,
    UNINDEXED_GROWTH = 8,
    MOST_JOBS = 128,
    BATCH_SIZE = 32,
};

/* Questions with a budget may use the index of so many of the latest instructions for nothing. */
static const uint64_t FREE_PAST = UINT64_C(1) << 33;

typedef enum JobState {
    JOB_PENDING,
    JOB_DONE,
    JOB_FAILED,
} JobState;

typedef struct SharedIndex {
    _Atomic JobState jobs[MOST_JOBS];
    AddressSet sets[][EPOCH_EVENTS]; /* for each epoch */
} SharedIndex;

typedef struct Epoch {
    uint64_t start;
    size_t job; /* counted from the end of the run */
    bool is_paid_for;
} Epoch;

typedef struct Epochs {
    Past *past;
    Epoch *all; /* in order, and then one that starts at the end */
    int file;
    SharedIndex *index;
    WorkerQueue *workers;           /* or NULL */
    uint8_t *marks;                 /* see engine_mark_writes; NULL on the portable engine */
    AddressRange batch[BATCH_SIZE]; /* of heap calls in the current epoch */
    size_t batch_size;
    size_t current; /* the epoch that is being indexed */
} Epochs;

/* Indexing. */

static size_t epoch_at(const Epochs *epochs, uint64_t moment)
{
    size_t epoch = arrlenu(epochs->all) - 2;
    while (epoch && epochs->all[epoch].start > moment)
        epoch--;
    return epoch;
}

static AddressRange range_of(GuestAddr start, uint64_t size)
{
    return (AddressRange){start, start + min_u64(max_u64(size, 1), UINT32_MAX)};
}

static void note_write(Epochs *epochs, GuestAddr start, uint64_t size)
{
    address_set_add(&epochs->index->sets[epochs->current][EPOCH_WRITE], range_of(start, size));
}

static bool note_change(Query *query, const MemoryChange *change)
{
    Epochs *epochs = query->context;
    const Region *region = &change->region;
    const uint64_t size = region->end - region->start;
    const bool is_remap = change->kind == CHANGE_REMAP;
    /* A heap grows in place, which leaves all that it held as it was. */
    const uint64_t kept =
        is_remap && change->source == region->start ? min_u64(size, change->source_size) : 0;
    /* The marks in memory that has stopped being writable are never collected. */
    if (size > kept && (change->kind != CHANGE_PROTECT || !(region->permissions & ACCESS_WRITE)))
        note_write(epochs, region->start + kept, size - kept);
    if (is_remap && change->source_size > kept)
        note_write(epochs, change->source + kept, change->source_size - kept);
    return false;
}

/* Each block misses the host's cache, so it is fetched while the batch fills. */
static void finish_batch(Epochs *epochs)
{
    for (size_t i = 0; i < epochs->batch_size; i++)
        address_set_add(&epochs->index->sets[epochs->current][EPOCH_HEAP_CALL], epochs->batch[i]);
    epochs->batch_size = 0;
}

static inline void note_block(Epochs *epochs, uint64_t moment, GuestAddr start, uint64_t size)
{
    const AddressRange block = range_of(start, size);
    if (moment < epochs->all[epochs->current].start) {
        address_set_add(&epochs->index->sets[epoch_at(epochs, moment)][EPOCH_HEAP_CALL], block);
        return;
    }
    address_set_prefetch(&epochs->index->sets[epochs->current][EPOCH_HEAP_CALL], start);
    epochs->batch[epochs->batch_size++] = block;
    if (epochs->batch_size == BATCH_SIZE)
        finish_batch(epochs);
}

static void note_heap_call(void *context, const HeapCall *call)
{
    if (call->block)
        note_block(context, call->entered, call->block, 1);
    if (call->result)
        note_block(context, call->entered, call->result, call->size);
}

static size_t index_size(const Epochs *epochs)
{
    return sizeof *epochs->index + arrlenu(epochs->all) * sizeof epochs->index->sets[0];
}

/* Each process does this for itself, as a new worker makes all that it shares its own. */
static bool map_index(Epochs *epochs)
{
    if (epochs->index)
        return epochs->marks != MAP_FAILED;
    const int rights = PROT_READ | PROT_WRITE;
    void *index = mmap(NULL, index_size(epochs), rights, MAP_SHARED, epochs->file, 0);
    if (index == MAP_FAILED)
        return false;
    epochs->index = index;
    if (!engine_is_native())
        return true;
    void *marks =
        mmap(NULL, WRITE_MARKS_SIZE, rights, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    epochs->marks = marks;
    return marks != MAP_FAILED;
}

static void run_job(Epochs *epochs, size_t job)
{
    Past *past = epochs->past;
    const Epoch *all = epochs->all;
    size_t first = 0;
    while (all[first].job != job)
        first++;
    size_t end = first;
    while (all[end].job == job)
        end++;
    past->pass_length =
        all[end].start - history_checkpoint_at(past->debugger, all[first].start)->instructions;
    bool is_whole = past_go_directly(past, all[first].start);
    if (is_whole) {
        engine_mark_writes(epochs->marks);
        allocator_calls_listen(past, all[end].start, HEAR_BLOCKS, note_heap_call, epochs);
        uint64_t approach = job == 0 ? (past->end - past_first(past)) / APPROACH_RATIO : 0;
        for (size_t i = first; is_whole && i < end; i++) {
            epochs->current = i;
            /* Most questions are about the last instructions. */
            if (past->end - all[i].start < approach) {
                history_approach(past->debugger, past->end - all[i].start);
                approach = (past->end - all[i].start) / APPROACH_RATIO;
            }
            is_whole = past_scan(past, all[i].start, all[i + 1].start,
                                 &(Query){epochs, .changed = note_change});
            finish_batch(epochs);
            if (epochs->marks)
                address_set_take_marks(&epochs->index->sets[i][EPOCH_WRITE], epochs->marks,
                                       past->machine->memory);
        }
        is_whole = allocator_calls_stop(past) && is_whole;
        finish_batch(epochs);
    }
    past->pass_length = 0;
    epochs->index->jobs[job] = is_whole ? JOB_DONE : JOB_FAILED;
}

/* Each worker must take its jobs from the end backwards, as it keeps no future. */
static void run_job_in_worker(void *context, size_t index)
{
    Epochs *epochs = context;
    epochs->past->debugger->is_worker = true;
    if (map_index(epochs))
        run_job(epochs, index + 1);
}

static uint64_t epoch_length(const Past *past, uint64_t start)
{
    const uint64_t first = past_first(past), before = start - first;
    /* Each epoch of such a run has the marks of a large heap to collect and to keep. */
    const HistoryBudget *budget = &past->debugger->budget;
    const bool has_few = budget->is_scattered || budget->usual_pages >= LARGE_HEAP_PAGES;
    const uint64_t longest =
        min_u64((past->end - first) / (has_few ? FEW_EPOCHS_PER_RUN : EPOCHS_PER_RUN),
                (past->end - start) * EPOCH_GROWTH / (EPOCH_GROWTH + 1));
    return min_u64(max_u64(longest, SHORTEST_EPOCH),
                   max_u64(has_few ? before * EPOCH_GROWTH : before / 2, FIRST_EPOCH));
}

/* The moments of the checkpoints, without those that lie very close, and then the end. */
static uint64_t *interval_starts(const Past *past)
{
    const Checkpoint *checkpoints = past->debugger->checkpoints;
    const uint64_t shortest = (past->end - past_first(past)) / MOST_INTERVALS;
    uint64_t *starts = NULL;
    for (size_t i = 0; i < arrlenu(checkpoints) && checkpoints[i].instructions < past->end; i++) {
        if (!i || checkpoints[i].instructions >= arrlast(starts) + shortest)
            arrput(starts, checkpoints[i].instructions);
    }
    arrput(starts, past->end);
    return starts;
}

/*
 * An interval is one job, unless it is most of the run. Indexing is slower than a plain replay, so
 * a second core can then pass the larger part and index the rest in the same time.
 */
static void plan(Epochs *epochs)
{
    const Past *past = epochs->past;
    uint64_t *starts = interval_starts(past);
    size_t jobs = 0;
    for (size_t i = 0; i + 1 < arrlenu(starts); i++, jobs++) {
        const uint64_t end = starts[i + 1], length = end - starts[i];
        const bool is_shared = length > (past->end - past_first(past)) / 2 && workers_most() > 1;
        uint64_t split = is_shared ? end - length / 3 : end;
        for (uint64_t at = starts[i]; at < end; at += epoch_length(past, at)) {
            if (at >= split) {
                split = end;
                jobs++;
            }
            arrput(epochs->all,
                   ((Epoch){at, jobs,
                            .is_paid_for = end == past->end || past->end - at <= FREE_PAST}));
        }
    }
    for (size_t i = 0; i < arrlenu(epochs->all); i++)
        epochs->all[i].job = jobs - 1 - epochs->all[i].job;
    arrput(epochs->all, ((Epoch){past->end, .job = SIZE_MAX}));
    arrfree(starts);
}

void epochs_start(Past *past)
{
    allocator_calls_exist(past);
    if (past_is_short(past))
        return;
    Epochs *epochs = NEW(Epochs);
    *epochs = (Epochs){past, .file = memfd_create("faultline", MFD_CLOEXEC)};
    plan(epochs);
    if (ftruncate(epochs->file, (off_t)index_size(epochs)) != 0)
        return;
    const uint64_t budget = past->budget;
    past->budget = UINT64_MAX;
    epochs->workers = worker_queue_start(epochs->all[0].job, run_job_in_worker, epochs);
    if (map_index(epochs)) {
        run_job(epochs, 0);
        engine_mark_writes(NULL);
        past->epochs = epochs;
    }
    past->budget = budget;
}

void epochs_stop(Past *past)
{
    if (past->epochs)
        worker_queue_stop(past->epochs->workers);
}

/* Questions. */

/* With no index, they only keep a question about the end from replaying the whole run. */
static AddressRange unindexed_epoch_around(const Past *past, uint64_t moment)
{
    const uint64_t first = past_first(past);
    AddressRange epoch = {past->end, past->end};
    for (uint64_t length = SHORTEST_EPOCH; epoch.start > max_u64(moment, first);
         length *= UNINDEXED_GROWTH)
        epoch = (AddressRange){epoch.start - min_u64(length, epoch.start - first), epoch.start};
    return epoch;
}

AddressRange epoch_around(const Past *past, uint64_t moment)
{
    if (past_is_short(past))
        return (AddressRange){past_first(past), past->end};
    if (!past->epochs)
        return unindexed_epoch_around(past, moment);
    const Epoch *epoch = &past->epochs->all[epoch_at(past->epochs, moment)];
    return (AddressRange){epoch->start, epoch[1].start};
}

/* Whether a worker has finished already must make no difference, or reports would vary. */
static bool pay_for(Past *past, Epoch *epoch)
{
    epoch->is_paid_for = epoch->is_paid_for || past_spend(past, epoch[1].start - epoch->start);
    return epoch->is_paid_for;
}

bool epoch_may_have(Past *past, uint64_t moment, EpochEvent event, AddressRange range)
{
    Epochs *epochs = past->epochs;
    if (!epochs || (event == EPOCH_WRITE && !epochs->marks))
        return true;
    const size_t epoch = epoch_at(epochs, moment);
    if (!pay_for(past, &epochs->all[epoch]))
        return true;
    _Atomic JobState *state = &epochs->index->jobs[epochs->all[epoch].job];
    for (uint64_t spent; *state == JOB_PENDING && !past->debugger->is_out_of_time &&
                         worker_queue_wait(epochs->workers, &spent);)
        time_limit_spend(spent);
    return *state != JOB_DONE || address_set_overlaps(&epochs->index->sets[epoch][event], range);
}
