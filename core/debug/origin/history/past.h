/*
 * Questions about a run's past. A moment is an instruction count, as in the debugger: the machine
 * is put where that many instructions are done and the next is about to run. Any question may leave
 * the machine at any moment, so go where you need to be before you read it.
 */
#pragma once

#include "core/debug/internal.h"
#include "core/debug/workers.h"
#include "core/engine/data_flow.h"

enum {
    /* For all questions with a budget together, in instructions or what takes as long. */
    MOST_OPTIONAL_WORK = 1 << 29,
};

/* What one instruction did, as far as a search needs to know. */
typedef struct Executed {
    uint32_t thread;
    CallDepth depth;
    GuestAddr pc;
    uint64_t registers; /* that it wrote, by register_bit */
    uint64_t vectors;   /* a bit for each word of Registers.vector that it wrote */
    AddressRange stored, loaded;
    bool tests; /* a condition */
    bool traps; /* so the system may have written anything */
    bool calls;
} Executed;

/* Why a question had no answer. */
typedef enum SearchLimit {
    SEARCH_LIMIT_NONE,
    SEARCH_LIMIT_START,  /* the answer lies before the earliest moment that is kept */
    SEARCH_LIMIT_BUDGET, /* it would take more instructions than were allowed */
    SEARCH_LIMIT_TIME,
    SEARCH_LIMIT_DIVERGED, /* the replay did not do what the run had done */
} SearchLimit;

typedef struct Query Query;

typedef struct Past {
    Debugger *debugger;
    Machine *machine;
    uint64_t end;          /* the moment that is being explained; nothing later is looked at */
    uint64_t budget;       /* instructions that searches may still replay */
    SearchLimit limit;     /* of the latest question that failed */
    struct Epochs *epochs; /* or NULL */
    struct AllocatorCalls *allocator_calls;
    struct HeapLog *heap;
    Worker checked_replay;             /* if it has a pid */
    struct KnownWriter *known_writers; /* an stb_ds map */
    struct KnownPool *known_pools;     /* the same */
    struct KnownStore *known_stores;   /* an stb_ds array */
    unsigned side_searches; /* of tests and arguments; each may lead to more, so they are counted */

    Tool *tool;
    Query *query;           /* in progress, or NULL */
    bool keeps_probes;      /* during a scan that is too short to gain by dropping any */
    uint64_t optional_work; /* that questions with a budget have done */
    /*
     * How many checks of a slice's accesses are in progress. They have no budget, as they find most
     * causes, but after a long run all their work together has a limit.
     */
    unsigned open_checks;
    uint64_t check_work;
    uint64_t page_work;   /* that has been counted, for that or for other questions */
    uint64_t pass_length; /* if it is not 0, the next moves are parts of one that is so long */
    DataFlow flow;
    struct {
        uint64_t key;
        Executed *value;
    } * traces; /* an stb_ds map from a first moment to what ran from there on */
} Past;

/* It takes the debugger over for good, so call it in a copy of the process. */
Past *past_open(Debugger *debugger);

MUST_CHECK bool past_go(Past *past, uint64_t moment);
/* The same for a moment from which the machine will only go forward. */
MUST_CHECK bool past_go_directly(Past *past, uint64_t moment);
/* The thread that is about to run, and the data flow of its instruction until the next call. */
GuestThread *past_thread(const Past *past);
const DataFlow *past_flow(Past *past);

/* NULL for a moment that cannot be reached. */
const Executed *past_executed(Past *past, uint64_t moment);

/* For an offset in Registers that lies before the vectors. */
static inline uint64_t register_bit(uint64_t place)
{
    return (uint64_t)1 << place / sizeof(uint64_t);
}

/* What to listen for while an interval of the past runs at full speed. Any part may be NULL. */
struct Query {
    void *context;
    /* An stb_ds array. If it is given, nothing outside these ranges may be a hit. */
    const WatchedRange *ranges;
    /* An instruction has stored in one of the ranges. Each callback gives true for a hit. */
    bool (*stored)(Query *query, GuestThread *thread, AddressRange range);
    /* The system has changed memory anywhere. */
    bool (*changed)(Query *query, const MemoryChange *change);

    GuestAddr pc;      /* an instruction to visit, or 0 */
    AddressRange code; /* if it is not empty, `wants` is asked only there, which is far quicker */
    bool (*wants)(Query *query, const Instruction *instruction);
    bool (*visit)(Query *query, GuestThread *thread);

    /* False if the interval that starts at this checkpoint is certain to have no hit. */
    bool (*may_hit)(Query *query, const Checkpoint *checkpoint);
    bool stops_at_hit;

    bool found;
    uint64_t moment;        /* of the latest hit */
    uint64_t searched_from; /* the start of the last interval that a search has run */
    uint64_t callbacks, most_callbacks;
};

/* For an instruction that a query no longer `wants`. It may still be visited. */
void past_drop_probe(Past *past, GuestAddr pc);

/* Runs from one moment to another. `query` may be NULL. */
MUST_CHECK bool past_scan(Past *past, uint64_t from, uint64_t to, Query *query);

/* Runs from the machine's moment to a later one, whatever the budget. */
MUST_CHECK bool past_run_on(Past *past, uint64_t to);
/* Takes so many instructions from the budget. False if it has fewer. */
bool past_spend(Past *past, uint64_t instructions);

/* Finds the last hit in [floor, before). If there is none, the limit is SEARCH_LIMIT_NONE. */
bool past_search(Past *past, uint64_t floor, uint64_t before, Query *query);

/* Reads what the system did in (from, to], without running anything. */
typedef void RecordVisitor(void *context, const Record *record, uint64_t moment);
void past_visit_records(Past *past, uint64_t from, uint64_t to, RecordVisitor *visit,
                        void *context);

static inline uint64_t past_first(const Past *past)
{
    return history_first(past->debugger);
}

/* Whether replaying all of it takes too little time to be worth avoiding. */
static inline bool past_is_short(const Past *past)
{
    return past->end - past_first(past) <= 1 << 26;
}

static inline unsigned past_word_size(const Past *past)
{
    return arch_word_size(past->machine->target.arch);
}

/* Whether a value points into mapped memory, or just past it, at the machine's moment. */
bool past_is_pointer(const Past *past, uint64_t value);

static inline bool ranges_overlap(AddressRange a, AddressRange b)
{
    return a.start < b.end && b.start < a.end;
}
