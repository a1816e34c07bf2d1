/* What the processes of one campaign share: its counts, and the best input found for each thing. */
#pragma once

#include "core/base/failure.h"

#include <stdatomic.h>

#define HANG_NAME "hang" /* the result of a run that was cut short */

enum {
    MAX_STACK_RECORDS = 32,
    MAX_RECORDS = 256,
    MAX_RECURSIONS = 64,
    RECORD_NAME_SIZE = 64,
};

/* What one run showed about one stack, or one crash. */
typedef struct FuzzResult {
    char name[RECORD_NAME_SIZE]; /* of the file that keeps the best such input: "stacks/main" */
    uint64_t peak, size;         /* both are 0 for a crash */
    bool is_stack, outgrown;
    bool overflowed_enlarged, cut_short; /* so that the peak is only where the run had to stop */
} FuzzResult;

typedef struct FuzzRecord {
    FuzzResult best;
    uint64_t length; /* of that input */
    uint64_t least;  /* the lowest peak of any run */
    /* The peak when it last rose by a noticeable part, and the campaign's `cost` at that moment. */
    uint64_t gained_peak, gained_at;
} FuzzRecord;

/* What stopped a nesting from going deeper. */
typedef enum DepthLimit {
    LIMIT_PROGRAM,
    LIMIT_LENGTH, /* --max-length */
    LIMIT_TIME,   /* runs were cut short */
    LIMIT_NONE,   /* it went on through the enlarged stack, or the longest input that is tried */
} DepthLimit;

/* How far one recursion was taken, perhaps by an input that is longer than --max-length. */
typedef struct RecursionResult {
    GuestAddr function; /* 0 where the stack grows without a recursion */
    char name[128];     /* of that function */
    FuzzResult stack;
    uint64_t levels, length;
    DepthLimit limit;
} RecursionResult;

typedef struct SharedResults {
    atomic_uint_fast64_t runs, cut_short;
    atomic_uint_fast64_t cost;        /* of all runs, in instructions */
    atomic_uint_fast64_t new_code_at; /* that cost, when a worker last reached a new function */
    atomic_uint_fast64_t seed;        /* each worker takes one for its random choices */
    uint64_t run_limit;
    atomic_bool stop, is_full; /* the second: some result had no room here */
    atomic_uint record_count;
    FuzzRecord records[MAX_RECORDS];
    atomic_uint recursion_count;
    RecursionResult recursions[MAX_RECURSIONS];
    Failure failure; /* a worker's; the status is 0 if there is none */
    size_t environment_size;
    char environment[]; /* the guest's, as AFL++ changes that of the workers */
} SharedResults;

typedef struct ResultStore {
    SharedResults *shared;
    int fd;
    const char *folder;
} ResultStore;

bool result_store_create(ResultStore *store, const char *folder, char *const *environment,
                         Failure *failure);
bool result_store_join(ResultStore *store, const char *folder, int fd, Failure *failure);

/* NULL if there is none yet. */
const FuzzRecord *result_store_find(const ResultStore *store, const char *name);
/* That of the stack which is worst off, or else which inputs deepen most. NULL if there is none. */
const FuzzRecord *result_store_deepest(const ResultStore *store);

/* Saves the input if it goes deeper than the record, or as deep and is shorter. True if it did. */
bool result_store_offer(ResultStore *store, const FuzzResult *result, const uint8_t *input,
                        size_t length);
/* A record's input, as an stb_ds array. */
uint8_t *result_store_load(const ResultStore *store, const FuzzRecord *record);

/* Keeps it unless that function has been taken further. */
void result_store_offer_recursion(ResultStore *store, const RecursionResult *result);
/* The recursion that tells most about a stack, or about any stack with NULL. NULL if none does. */
const RecursionResult *result_store_worst_recursion(const ResultStore *store,
                                                    const FuzzRecord *record);
/* A recursion that overflows its stack, and goes on until runs are cut short, counts too. */
bool recursion_has_no_limit(const RecursionResult *result);
