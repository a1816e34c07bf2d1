/* Keeps a campaign's best results in shared memory, and their inputs in its folder. */
#include "frontend/fuzz/result_store.h"

#include "core/base/containers.h"
#include "frontend/fuzz/folder.h"

#include <argz.h>
#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    NOTICEABLE_PART = 100
};

bool result_store_join(ResultStore *store, const char *folder, int fd, Failure *failure)
{
    const off_t size = lseek(fd, 0, SEEK_END);
    *store = (ResultStore){mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0), fd, folder};
    if (size >= (off_t)sizeof(SharedResults) && store->shared != MAP_FAILED)
        return true;
    return fail(failure, STATUS_OWN_FAILURE, "cannot share memory with the fuzzing processes");
}

bool result_store_create(ResultStore *store, const char *folder, char *const *environment,
                         Failure *failure)
{
    char *variables = NULL;
    size_t size = 0;
    const int fd = memfd_create("faultline-shared", 0); /* for the workers to inherit */
    if (argz_create(environment, &variables, &size) ||
        ftruncate(fd, (off_t)(sizeof(SharedResults) + size)))
        fatal("cannot share memory with the fuzzing processes: %s", strerror(errno));
    const bool joined = result_store_join(store, folder, fd, failure);
    if (joined && size) {
        memcpy(store->shared->environment, variables, size);
        store->shared->environment_size = size;
    }
    free(variables);
    return joined;
}

static FuzzRecord *find(SharedResults *shared, const char *name)
{
    for (unsigned i = 0, count = shared->record_count; i < count; i++) {
        if (strcmp(shared->records[i].best.name, name) == 0)
            return &shared->records[i];
    }
    return NULL;
}

const FuzzRecord *result_store_find(const ResultStore *store, const char *name)
{
    return find(store->shared, name);
}

static uint64_t rank(const FuzzRecord *record)
{
    return (uint64_t)record->best.outgrown << 63 | (record->best.peak - record->least) << 1 |
           (record->best.peak > 0);
}

const FuzzRecord *result_store_deepest(const ResultStore *store)
{
    const FuzzRecord *deepest = NULL;
    for (unsigned i = 0; i < store->shared->record_count; i++) {
        const FuzzRecord *record = &store->shared->records[i];
        if (record->best.is_stack && (!deepest || rank(record) > rank(deepest)))
            deepest = record;
    }
    return deepest;
}

static bool has_space(SharedResults *shared, bool for_stack)
{
    unsigned alike = 0;
    for (unsigned i = 0; i < shared->record_count; i++)
        alike += shared->records[i].best.is_stack == for_stack;
    if (alike < (for_stack ? MAX_STACK_RECORDS : MAX_RECORDS - MAX_STACK_RECORDS))
        return true;
    shared->is_full = true;
    return false;
}

static bool beats(const FuzzResult *result, size_t length, const FuzzRecord *record)
{
    return result->peak > record->best.peak ||
           (result->peak == record->best.peak && length < record->length);
}

/* The kernel lets go of it if its holder is killed. */
static void lock(const ResultStore *store, int command)
{
    while (lockf(store->fd, command, 0) != 0 && errno == EINTR)
        continue;
}

static bool enter(ResultStore *store, const FuzzResult *result, const uint8_t *input, size_t length)
{
    SharedResults *shared = store->shared;
    FuzzRecord *record = find(shared, result->name);
    if (record)
        record->least = min_u64(record->least, result->peak);
    if (record ? !beats(result, length, record) : !has_space(shared, result->is_stack))
        return false;
    folder_write(store->folder, result->name, input, length);
    if (record) {
        record->best = *result;
        record->length = length;
        if (result->peak > record->gained_peak + record->gained_peak / NOTICEABLE_PART) {
            record->gained_peak = result->peak;
            record->gained_at = shared->cost;
        }
    } else {
        shared->records[shared->record_count] =
            (FuzzRecord){*result, length, result->peak, result->peak, shared->cost};
        shared->record_count++;
    }
    return true;
}

bool result_store_offer(ResultStore *store, const FuzzResult *result, const uint8_t *input,
                        size_t length)
{
    const FuzzRecord *record = find(store->shared, result->name);
    if (record && result->peak >= record->least && !beats(result, length, record))
        return false;
    lock(store, F_LOCK);
    const bool entered = enter(store, result, input, length);
    if (result->is_stack)
        folder_copy(store->folder, result_store_deepest(store)->best.name, DEEPEST_NAME);
    lock(store, F_ULOCK);
    return entered;
}

uint8_t *result_store_load(const ResultStore *store, const FuzzRecord *record)
{
    char *path = alloc_printf("%s/%s", store->folder, record->best.name);
    uint8_t *input = load_input(path);
    free(path);
    return input;
}

bool recursion_has_no_limit(const RecursionResult *result)
{
    return result &&
           (result->limit == LIMIT_NONE || (result->limit == LIMIT_TIME && result->stack.outgrown));
}

static bool is_worse(const RecursionResult *result, const RecursionResult *other)
{
    if (!other || recursion_has_no_limit(result) != recursion_has_no_limit(other))
        return !other || recursion_has_no_limit(result);
    return result->stack.peak > other->stack.peak;
}

void result_store_offer_recursion(ResultStore *store, const RecursionResult *result)
{
    SharedResults *shared = store->shared;
    lock(store, F_LOCK);
    unsigned i = 0;
    while (i < shared->recursion_count && shared->recursions[i].function != result->function)
        i++;
    const bool is_new = i == shared->recursion_count;
    if (i < MAX_RECURSIONS && (is_new || is_worse(result, &shared->recursions[i]))) {
        shared->recursions[i] = *result;
        shared->recursion_count += is_new;
    }
    lock(store, F_ULOCK);
}

const RecursionResult *result_store_worst_recursion(const ResultStore *store,
                                                    const FuzzRecord *record)
{
    const RecursionResult *worst = NULL;
    for (unsigned i = 0; i < store->shared->recursion_count; i++) {
        const RecursionResult *result = &store->shared->recursions[i];
        if ((!record || strcmp(result->stack.name, record->best.name) == 0) &&
            is_worse(result, worst))
            worst = result;
    }
    return worst;
}
