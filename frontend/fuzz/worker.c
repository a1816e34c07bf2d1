/*
 * Serves runs to AFL++ by its fork server protocol, as in its include/types.h and
 * src/afl-forkserver.c. We judge crashes and hangs ourselves, so to AFL++ every run ends well, and
 * it has no cause to kill us.
 */
#include "frontend/fuzz/worker.h"

#include "core/base/containers.h"
#include "core/base/random.h"
#include "core/tools/call_depths/call_depths.h"
#include "core/tools/fuzz_feedback/fuzz_feedback.h"
#include "frontend/fuzz/folder.h"
#include "frontend/process/console.h"

#include <argz.h>
#include <errno.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/shm.h>
#include <unistd.h>

#define OPTIONS_ENABLED 0x80000001U
#define OPTION_MAP_SIZE 0x40000000U
#define OPTION_SHARED_INPUT 0x01000000U

enum {
    CONTROL_FD = 198,
    STATUS_FD,
    STEPS_PER_DOUBLING = 4,
    REPEATS_WHEN_KEPT = 2,
};

typedef struct SharedInput {
    uint32_t length;
    uint8_t bytes[MAX_INPUT_LENGTH];
} SharedInput;

typedef struct Worker {
    ResultStore store;
    FuzzTarget target;
    Searches searches;
    uint8_t *map;
    const SharedInput *input;
    uint64_t deepest[MAX_RECORDS]; /* by record: of the inputs that AFL++ has made */
    size_t last_hash;
    unsigned repeats; /* of the input with that hash */
} Worker;

static Worker worker;

/* AFL++ discards our stderr. */
static void leave_failure(const Failure *failure)
{
    worker.store.shared->failure = *failure;
    _exit(failure->status);
}

static void *attach(const char *variable, size_t size)
{
    const char *text = getenv(variable);
    const int id = text ? (int)strtol(text, NULL, 10) : -1;
    struct shmid_ds segment;
    void *memory = shmat(id, NULL, 0);
    if ((intptr_t)memory == -1 || shmctl(id, IPC_STAT, &segment) != 0 || segment.shm_segsz < size)
        fatal("this AFL++ does not share its memory as version 4 does");
    (void)shmctl(id, IPC_RMID, NULL); /* so that it goes with us, even if both are killed */
    return memory;
}

/* False once AFL++ has gone. */
static bool receive(void)
{
    uint32_t word;
    ssize_t size;
    do
        size = read(CONTROL_FD, &word, sizeof word);
    while (size < 0 && errno == EINTR);
    return size == sizeof word;
}

static void mark(uint64_t key)
{
    /* AFL++ tells eight classes of count apart in each byte. */
    static const uint8_t counts[] = {1, 2, 3, 4, 8, 16, 32, 128};
    const uint64_t hash = random_next(&key);
    worker.map[EDGE_MAP_SIZE + hash % DEPTH_MAP_SIZE] = counts[(hash >> 32) % COUNT_OF(counts)];
}

/*
 * AFL++'s own counts tell few depths apart. So each run marks its rough depth, and one that is as
 * deep as any before marks its exact depth. Past the stack's size, AFL++ has better things to do.
 */
static void mark_depths(void)
{
    for (size_t i = 0; i < arrlenu(worker.target.results); i++) {
        const FuzzResult *result = &worker.target.results[i];
        const FuzzRecord *record = result_store_find(&worker.store, result->name);
        if (!record || !result->peak || record->best.outgrown)
            continue;
        const uint64_t index = record - worker.store.shared->records, peak = result->peak;
        const uint64_t step =
            max_u64((1ULL << (63 - __builtin_clzll(peak))) / STEPS_PER_DOUBLING, 1);
        mark(index << 56 | 1ULL << 55 | align_down(peak, step));
        if (peak >= worker.deepest[index]) {
            worker.deepest[index] = peak;
            mark(index << 56 | peak);
        }
    }
}

/* AFL++ runs an input several times over when it keeps it, to time it. */
static bool is_repeat(size_t length)
{
    const uint8_t *bytes = worker.input->bytes;
    const size_t hash =
        stbds_hash_bytes((void *)bytes, min_u64(length, LONGEST_CORPUS_INPUT), length);
    worker.repeats = hash == worker.last_hash ? worker.repeats + 1 : 0;
    worker.last_hash = hash;
    return worker.repeats > 0;
}

static void serve_one(void)
{
    SharedResults *shared = worker.store.shared;
    const size_t length = min_u64(worker.input->length, worker.searches.corpus.max_length);
    if (!is_repeat(length) && searches_take_turns(&worker.searches))
        memset(worker.map, 0, MAP_SIZE);
    if (!target_may_run(&worker.target))
        shared->stop = true;
    while (shared->stop) /* until we are killed */
        pause();
    const bool is_kept = worker.repeats == REPEATS_WHEN_KEPT;
    (is_kept ? target_run : target_run_quickly)(&worker.target, worker.input->bytes, length);
    searches_add_time(&worker.searches);
    if (is_kept)
        searches_learn(&worker.searches, (Bytes){worker.input->bytes, length});
    if (worker.target.cut_short)
        memset(worker.map, 0, MAP_SIZE); /* so that AFL++ breeds no more of them */
    else
        mark_depths();
    worker.map[EDGE_MAP_SIZE] |= 1; /* it takes an empty map for a broken target */
}

static void start(Settings *settings)
{
    const FuzzOptions *options = &settings->fuzz;
    const SharedResults *shared = worker.store.shared;
    arrsetlen(settings->environment, argz_count(shared->environment, shared->environment_size) + 1);
    argz_extract(shared->environment, shared->environment_size, settings->environment);
    settings->run.linux_options.environment = settings->environment;

    machine_options_add_tool(&settings->run.machine, &call_depths_tool, NULL);

    Failure failure;
    char *path = alloc_printf("%s/" FIRST_INPUT_NAME, options->output);
    uint8_t *first = load_input(path);
    if (!target_start(&worker.target, settings, first, arrlenu(first), &failure))
        leave_failure(&failure);
    free(path);
    /* After the guest has its addresses. */
    worker.map = attach("__AFL_SHM_ID", MAP_SIZE);
    worker.input = attach("__AFL_SHM_FUZZ_ID", sizeof(SharedInput));
    worker.target.store = &worker.store;
    machine_attach(worker.target.run->machine, &fuzz_feedback_tool,
                   &(FeedbackMap){worker.map, EDGE_MAP_SIZE});

    uint8_t **seeds = NULL;
    if (!options->input || load_inputs(options->input, &seeds) != 0 || !seeds)
        arrput(seeds, first);
    else
        arrfree(first);
    searches_start(&worker.searches, &worker.target, worker.map, getenv(OWN_QUEUE_VARIABLE),
                   options->max_length);
    searches_take_first_turn(&worker.searches, seeds);
    free_inputs(seeds);
    memset(worker.map, 0, MAP_SIZE);
}

int serve_afl(Settings *settings)
{
    const FuzzOptions *options = &settings->fuzz;
    Failure failure;
    if (!result_store_join(&worker.store, options->output, (int)options->worker.value, &failure))
        return console_failure(&failure);
    fatal_set_handler(leave_failure);
    (void)prctl(PR_SET_PDEATHSIG, SIGKILL);
    start(settings);

    const uint32_t hello =
        OPTIONS_ENABLED | OPTION_SHARED_INPUT | OPTION_MAP_SIZE | (MAP_SIZE - 1) << 1;
    if (write(STATUS_FD, &hello, sizeof hello) != sizeof hello || !receive())
        fatal("AFL++ did not answer");
    /* The child's id and its status, in one write, as AFL++ then wakes only once. */
    const int32_t reply[] = {getpid(), 0};
    while (receive()) {
        serve_one();
        if (write(STATUS_FD, reply, sizeof reply) != sizeof reply)
            break;
    }
    return 0;
}
