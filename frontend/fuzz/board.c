#include "frontend/fuzz/board.h"

#include "core/base/containers.h"
#include "frontend/fuzz/folder.h"

#include <argz.h>
#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

bool ledger_join(Ledger *ledger, const char *folder, int fd, Failure *failure)
{
    const off_t size = lseek(fd, 0, SEEK_END);
    *ledger = (Ledger){mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0), fd, folder};
    if (size >= (off_t)sizeof(Board) && ledger->board != MAP_FAILED)
        return true;
    return fail(failure, STATUS_OWN_FAILURE, "cannot share memory with the fuzzing processes");
}

bool ledger_create(Ledger *ledger, const char *folder, char *const *environment, Failure *failure)
{
    char *variables = NULL;
    size_t size = 0;
    const int fd = memfd_create("faultline-board", 0); /* for the workers to inherit */
    if (argz_create(environment, &variables, &size) || ftruncate(fd, (off_t)(sizeof(Board) + size)))
        fatal("cannot share memory with the fuzzing processes: %s", strerror(errno));
    const bool joined = ledger_join(ledger, folder, fd, failure);
    if (joined && size) {
        memcpy(ledger->board->environment, variables, size);
        ledger->board->environment_size = size;
    }
    free(variables);
    return joined;
}

static FuzzRecord *find(Board *board, const char *name)
{
    for (unsigned i = 0, count = board->record_count; i < count; i++) {
        if (strcmp(board->records[i].best.name, name) == 0)
            return &board->records[i];
    }
    return NULL;
}

const FuzzRecord *ledger_find(const Ledger *ledger, const char *name)
{
    return find(ledger->board, name);
}

static uint64_t rank(const FuzzRecord *record)
{
    return (uint64_t)record->best.outgrown << 63 | (record->best.peak - record->least) << 1 |
           (record->best.peak > 0);
}

const FuzzRecord *ledger_deepest(const Ledger *ledger)
{
    const FuzzRecord *deepest = NULL;
    for (unsigned i = 0; i < ledger->board->record_count; i++) {
        const FuzzRecord *record = &ledger->board->records[i];
        if (record->best.is_stack && (!deepest || rank(record) > rank(deepest)))
            deepest = record;
    }
    return deepest;
}

static bool has_room(Board *board, bool for_stack)
{
    unsigned alike = 0;
    for (unsigned i = 0; i < board->record_count; i++)
        alike += board->records[i].best.is_stack == for_stack;
    if (alike < (for_stack ? MAX_STACK_RECORDS : MAX_RECORDS - MAX_STACK_RECORDS))
        return true;
    board->crowded = true;
    return false;
}

static bool beats(const FuzzResult *result, size_t length, const FuzzRecord *record)
{
    return result->peak > record->best.peak ||
           (result->peak == record->best.peak && length < record->length);
}

/* The kernel lets go of it if its holder is killed. */
static void lock(const Ledger *ledger, int command)
{
    while (lockf(ledger->fd, command, 0) != 0 && errno == EINTR)
        continue;
}

static bool enter(Ledger *ledger, const FuzzResult *result, const uint8_t *input, size_t length)
{
    Board *board = ledger->board;
    FuzzRecord *record = find(board, result->name);
    if (record)
        record->least = min_u64(record->least, result->peak);
    if (record ? !beats(result, length, record) : !has_room(board, result->is_stack))
        return false;
    folder_write(ledger->folder, result->name, input, length);
    if (record) {
        record->best = *result;
        record->length = length;
    } else {
        board->records[board->record_count] = (FuzzRecord){*result, length, result->peak};
        board->record_count++;
    }
    return true;
}

bool ledger_offer(Ledger *ledger, const FuzzResult *result, const uint8_t *input, size_t length)
{
    const FuzzRecord *record = find(ledger->board, result->name);
    if (record && result->peak >= record->least && !beats(result, length, record))
        return false;
    lock(ledger, F_LOCK);
    const bool entered = enter(ledger, result, input, length);
    if (result->is_stack)
        folder_copy(ledger->folder, ledger_deepest(ledger)->best.name, DEEPEST_NAME);
    lock(ledger, F_ULOCK);
    return entered;
}

uint8_t *ledger_load(const Ledger *ledger, const FuzzRecord *record)
{
    char *path = alloc_printf("%s/%s", ledger->folder, record->best.name);
    uint8_t *input = load_input(path);
    free(path);
    return input;
}
