/*
 * The state that the files of this folder share.
 *
 * Each thread has a vector clock, and the shadow memory holds the latest accesses to every 8 bytes.
 * Two accesses conflict if one writes and neither is ordered before the other. A relaxed atomic is
 * a plain load or store, so a conflict need not be a race. classify.c decides that when the run
 * ends.
 *
 * All that a run changes is in `State` and in two sparse arrays, so a snapshot costs what changed.
 */
#pragma once

#include "core/base/sparse.h"
#include "core/machine/findings/finding.h"
#include "core/memory/direct.h"
#include "core/tools/allocations/allocations.h"
#include "core/tools/races/operation.h"

#include <string.h>

enum {
    MAX_SLOTS = 256, /* further living threads share one, and then pass for the same thread */
    CLOCK_STEP = 8,  /* a clock grows by so many entries */

    GRANULE = 8,
    CELLS_PER_GRANULE = 4,
    CHUNK_SIZE = 16 << 10, /* of guest memory */
    MAX_CHUNKS = 1 << 14,
    CHUNK_TABLE_BITS = 15,
    RECENT_CHUNKS = 1 << 11,

    MAX_MEMORY_OPS = 1 << 22,
    MAX_SITES = 1 << 20,
    MAX_SYNCS = 1 << 20,
    CLOCK_POOL_ENTRIES = 32 << 20,
    MAX_CONFLICTS = 1 << 13,
    MAX_LOCK_EDGES = 1 << 16,
    MAX_HELD = 16,
    REMEMBERED_THREADS = 1 << 14,
};

/* Guest addresses lose their tag. Above them is the shadow of things that have no address. */
#define KERNEL_OBJECTS (UINT64_C(1) << 48)
#define DESCRIPTORS (UINT64_C(2) << 48)   /* a granule for each */
#define OUTSIDE_WORLD (UINT64_C(3) << 48) /* see SyncVar.is_shared_outside */

/*
 * One access to a granule: a bit for each byte, then the fields below. A shadow cell with CELL_SYNC
 * says instead that the bytes are an atomic variable, and has a SyncId in place of the site.
 */
typedef uint64_t ShadowCell;
#define CELL_BYTES UINT64_C(0xff)
#define CELL_WRITE (UINT64_C(1) << 8)
#define CELL_FIRST (UINT64_C(1) << 9) /* the access started in this granule */
#define CELL_SYNC (UINT64_C(1) << 10)
#define CELL_TIME (((UINT64_C(1) << SITE_SHIFT) - 1) >> SLOT_SHIFT << SLOT_SHIFT)
enum {
    SLOT_SHIFT = 11,
    EPOCH_SHIFT = 19,
    SITE_SHIFT = 44,
    LAST_EPOCH = (1 << (SITE_SHIFT - EPOCH_SHIFT)) - 1,
};

/* Each is an index, and 0 stands for none. */
typedef uint32_t SiteId, SyncId, Epoch;

static inline unsigned cell_slot(ShadowCell cell)
{
    return cell >> SLOT_SHIFT & (MAX_SLOTS - 1);
}

static inline Epoch cell_epoch(ShadowCell cell)
{
    return cell >> EPOCH_SHIFT & LAST_EPOCH;
}

static inline uint32_t cell_id(ShadowCell cell)
{
    return (uint32_t)(cell >> SITE_SHIFT);
}

typedef struct Races Races;
typedef struct SourceCache SourceCache;

typedef enum MemoryOpKind {
    MEMORY_OP_INSTRUCTION,
    MEMORY_OP_FREE,
    MEMORY_OP_BUFFER,     /* all that a string function or a system call reads or writes */
    MEMORY_OP_DESCRIPTOR, /* a use counts as a read, and closing it as a write */
    MEMORY_OP_LOCK_CALL,  /* a call of a lock's function that is known by name */
    MEMORY_OP_SYSTEM_CALL,
    MEMORY_OP_BARRIER,
    MEMORY_OP_KIND_COUNT,
} MemoryOpKind;

/*
 * An instruction that may access memory, or a call that stands for many. Snapshots leave it alone.
 */
typedef struct MemoryOp {
    Races *races;
    uint64_t latest_chain; /* with `latest_site`, this saves most searches for a site */
    SiteId latest_site;
    uint32_t index;
    unsigned ordering; /* see operation.h */
    unsigned size;     /* of an instruction's access, once it is in a shadow cell; otherwise 0 */
    MemoryOpKind kind;
    enum {
        LINE_NOT_LOOKED_UP,
        LINE_UNKNOWN,
        LINE_IN_LIBRARY,
        LINE_IN_PROGRAM,
    } line;
    Instruction instruction;
} MemoryOp;

/* What a run has shown of an instruction. In 32-bit code, that is how atomics are known. */
enum {
    PRECEDES_BARRIER = 1,
    FOLLOWS_BARRIER = 2,
};

/* Whether the call that took a lock would have waited for it. */
typedef enum AcquireKind {
    ACQUIRE_UNKNOWN = 1,
    ACQUIRE_BLOCKING,
    ACQUIRE_TRY, /* it gives up instead of waiting */
} AcquireKind;

/* A memory operation, and the innermost calls that led there. */
typedef struct Site {
    MemoryOp *op;
    uint64_t chain;      /* a hash of the calls */
    uint32_t first_call; /* in Sites.calls */
    uint16_t call_count;
    bool is_libc_known, is_in_libc; /* for a barrier */
    AcquireKind acquire_kind : 8;   /* or 0, until it is looked up */
} Site;

typedef struct SiteCall {
    GuestAddr pc;
    uint32_t frame_bytes, callee_bytes;
} SiteCall;

typedef struct Sites {
    struct {
        GuestAddr key;
        MemoryOp *value;
    } * by_address; /* an stb_ds map, of the latest one at each */
    MemoryOp **ops; /* these three are stb_ds arrays */
    Site *all;
    SiteCall *calls;
    SiteId *table; /* a hash table with open addressing */
    size_t table_mask;
} Sites;

/* An atomic variable, or an object of the kernel's. */
typedef struct SyncVar {
    uint32_t clock; /* its offset in the pool; in a spare one, the next spare */
    uint16_t width; /* of the clock, or 0 if nothing has been released */
    uint8_t writer; /* the slot that wrote it last */
    bool is_released_by_kernel : 1;
    bool has_rmw : 1;
    bool is_count : 1; /* it has been used as no lock is */
    bool is_lock : 1;  /* a thread has taken it and freed it again */
    bool is_global : 1;
    /* Another process or a device sees it, and may pass its order on to any other such variable. */
    bool is_shared_outside : 1;
    bool is_write_locked : 1; /* of a read-write lock */
    Epoch written_at;
    Epoch ordered_at; /* a thread that knows of this epoch of the writer's comes after the write */
    SiteId written_by;
    ShadowCell first_store; /* the plain one that came before all atomic instructions, or 0 */
    uint32_t value;         /* its low bytes, when last seen */
    uint32_t lock;          /* its number as a lock, or 0 */
    uint16_t holder;        /* the slot that holds it as a lock, plus one */
} SyncVar;

/* A thread's latest sight of another's store: the means by which data may have been handed over. */
typedef struct Publication {
    GuestAddr address; /* 0 if there is none */
    SiteId store, load;
    Epoch stored_at;
    Epoch released; /* the latest of the writer's epochs that the store passed on */
    uint8_t slot;   /* of the writer */
    bool is_atomic; /* the variable is known to be */
    bool is_acquired;
} Publication;

typedef struct HeldLock {
    uint32_t lock;
    SiteId site;
    GuestAddr address;
    Epoch since;
} HeldLock;

/* A thread's part. A later thread may take it over, and carries on with its epochs. */
typedef struct ThreadSlot {
    uint32_t threads; /* that use it now */
    bool has_pending, has_program_pending;
    Epoch first_fence; /* the epoch that its first release barrier ended, or 0 */
    SiteId last_stores[2];
    Epoch ending_since;     /* when it took a lock that only its end releases, or 0 */
    const MemoryOp *latest; /* load, atomic or release barrier; NULL after a store */
    Publication publication;
    Publication earlier_flag; /* stored after the latest one, which may only be its data */
    uint32_t held_count;
    HeldLock held[MAX_HELD];
    Epoch clock[MAX_SLOTS];
    Epoch fenced[MAX_SLOTS];  /* `clock` at the latest release barrier; each store passes it on */
    Epoch pending[MAX_SLOTS]; /* what relaxed loads have seen; an acquire barrier takes it in */
    Epoch program_pending[MAX_SLOTS]; /* the same for the program's own loads: see atomics.c */
} ThreadSlot;

typedef struct ConflictAccess {
    SiteId site;
    uint32_t thread; /* 0 if it is no longer known */
    bool writes;
} ConflictAccess;

/* The first conflict between two sites. */
typedef struct Conflict {
    ConflictAccess earlier, later;
    GuestAddr address;
    bool is_on_sync_var;    /* atomic instructions use these bytes too */
    bool is_before_acquire; /* the later access's own acquire may yet have ordered the two */
    bool follows_fence;     /* the earlier thread had passed a release barrier */
    bool start_together;    /* both accesses begin at `address` */
    uint64_t count, instructions;
    bool is_beside_rmw; /* it lies just after a variable with read-modify-writes, such as a lock */
    Publication publications[2]; /* the latest first; those that came after the earlier access */
    Epoch earlier_epoch;
    bool is_in_allocator; /* the later one is, in a part that no hook announces */
    bool announced_end;   /* the earlier access was part of its thread's end */
    HeapBlock block;      /* that holds the address, if it `exists` */
    uint32_t stack_owner; /* or else the thread on whose stack it lies, or 0 */
} Conflict;

/* A thread took one lock while it held another. */
typedef struct LockEdge {
    HeldLock held, taken;
    uint32_t thread;
    uint32_t gates[4]; /* other locks that were held every time */
    uint64_t instructions;
    bool is_attempt; /* so far it has only found the second lock held */
} LockEdge;

typedef struct ThreadStart {
    uint32_t thread, slot;
    Epoch epoch;
} ThreadStart;

/* What clocks_forget_all leaves in place comes last. */
typedef struct Tables {
    uint64_t chunk_table[1 << CHUNK_TABLE_BITS]; /* see shadow.c */
    uint64_t chunk_numbers[MAX_CHUNKS];
    SyncVar syncs[MAX_SYNCS];
    Epoch clock_pool[CLOCK_POOL_ENTRIES];
    ThreadStart starts[REMEMBERED_THREADS];

    ThreadSlot slots[MAX_SLOTS];
    uint8_t barrier_facts[MAX_MEMORY_OPS];
    uint16_t conflict_table[2 * MAX_CONFLICTS];
    Conflict conflicts[MAX_CONFLICTS];
    uint32_t edge_table[2 * MAX_LOCK_EDGES];
    LockEdge edges[MAX_LOCK_EDGES];
} Tables;

typedef struct History {
    uint32_t chunks, syncs, pool_used, starts;
    SyncId spare_sync;
    uint32_t spare_clocks[MAX_SLOTS / CLOCK_STEP + 1]; /* by width, the first of a chain */
    bool is_nearly_full;
} History;

typedef struct State {
    bool has_threads;
    uint32_t slots_used, width;
    History history;
    uint32_t conflicts, conflicts_classified, edges, edges_searched, locks;
    bool has_stopped_pruning; /* the last pruning of the edges freed too little */
    bool has_lost_conflicts, was_replayed;
} State;

/* Parts of a library whose own locks must not order the program's accesses. */
typedef enum LibraryCall {
    CALL_NONE,
    CALL_OUTPUT,    /* only its reads count, which may be of the program's strings */
    CALL_CREATION,  /* of a thread: only its releases count */
    CALL_UNWATCHED, /* an allocator, a call whose effect is known, or a program with one thread */
} LibraryCall;

/* The part of a thread's stack that no other thread can know of: see private_stack.c. */
typedef struct PrivateStack {
    AccessWindow extent;
    AccessWindow unchecked; /* the part of that whose accesses are skipped */
    uint32_t accesses;      /* that were compared in full */
    bool is_set_up;
} PrivateStack;

typedef struct ThreadState {
    unsigned slot;
    PrivateStack private_stack;
    LibraryCall library_call;
    GuestAddr library_call_sp;
    GuestAddr string_call_sp; /* or 0 outside a string function */
    SiteId lock_site;         /* of its latest call of a read-write lock */
    bool is_in_allocator;
} ThreadState;

typedef struct RecentChunk {
    uint64_t key; /* the complement of its number, so that zero matches no address */
    const ShadowCell *cells;
} RecentChunk;

/* Where the host has a segment of guest memory, once a chunk in it has been looked up. */
typedef struct DirectSegment {
    bool is_known;
    uintptr_t offset;
} DirectSegment;

struct Races {
    /* These describe the running thread. */
    ShadowCell now; /* its slot and epoch */
    ThreadSlot *slot;
    LibraryCall library_call;
    GuestThread *thread;
    ThreadState *thread_state;
    AccessWindow unchecked; /* a copy of its private stack's, for generated code */

    unsigned word_size;
    const Tables *tables; /* changed only through WRITABLE */
    SparseArray table_space, shadow;
    State *state;
    Machine *machine;
    Tool *tool;
    Allocations *allocations;
    Sites sites;
    FunctionIndex library_calls, string_functions;
    SourceCache *source_cache; /* classify.c's, or NULL */
    bool is_probing;
    MemoryOp barrier; /* stands for any in ThreadSlot.latest */
    RecentChunk recent_chunks[RECENT_CHUNKS];
    DirectSegment segments[KERNEL_OBJECTS / SEGMENT_SIZE];
};

static inline void *table_for_writing(Races *races, const void *entry, size_t size)
{
    return sparse_for_writing(&races->table_space,
                              (uint64_t)((const uint8_t *)entry - races->table_space.bytes), size);
}

/* A pointer through which one member of the Tables may be changed. */
#define WRITABLE(races, member)                                                                    \
    ((__typeof__(&((Tables *)NULL)->member))table_for_writing(races, &(races)->tables->member,     \
                                                              sizeof((races)->tables->member)))

static inline uint64_t spread_bits(uint64_t value)
{
    return value * UINT64_C(0x9e3779b97f4a7c15);
}

static inline const Site *site_at(const Races *races, SiteId site)
{
    return &races->sites.all[site];
}

static inline const MemoryOp *op_at(const Races *races, SiteId site)
{
    return site_at(races, site)->op;
}

static inline ThreadState *state_of(const Races *races, const GuestThread *thread)
{
    return tool_thread_state(races->tool, thread);
}

/* Outside a run, the thread need not be the one that the machine ran last. */
static inline GuestAddr running_sp(const Races *races)
{
    machine_current_thread(races->machine);
    return races->thread->regs.sp;
}

static inline bool is_ordered(const Races *races, ShadowCell cell)
{
    return cell_epoch(cell) <= races->slot->clock[cell_slot(cell)];
}

static inline ShadowCell bytes_in_granule(GuestAddr address, uint64_t size)
{
    return ((UINT64_C(1) << min_u64(size, GRANULE)) - 1) << address % GRANULE & CELL_BYTES;
}

static inline GuestAddr first_byte(GuestAddr granule, ShadowCell bytes)
{
    return granule + (unsigned)__builtin_ctzll(bytes);
}

static inline void remove_bytes(ShadowCell *cell, ShadowCell bytes)
{
    *cell = *cell & ~bytes & CELL_BYTES ? *cell & ~bytes : 0;
}

/* The low bytes of what the running instruction has just loaded or stored there. */
static inline uint64_t accessed_value(const Races *races, GuestAddr address, unsigned size)
{
    uint64_t value = 0;
    const DirectSegment *segment = &races->segments[address / SEGMENT_SIZE];
    if (segment->is_known)
        memcpy(&value, (const void *)(segment->offset + address), size);
    else if (!mem_peek(races->machine->memory, address, &value, size))
        return 0;
    return value;
}

/* private_stack.c */

static inline bool is_in_window(const AccessWindow *window, GuestAddr address)
{
    return address - window->start < window->count;
}

/* Call it each time that the running thread is about to run. */
void private_stack_resume(Races *races);
/* From now on, other threads may know of any frame that the running thread has open. */
void private_stack_share(Races *races);
/* For each store of the running thread, which may be of a pointer into its private stack. */
void private_stack_note_store(Races *races, GuestAddr address, unsigned size);

/* shadow.c */

/* The shadow cells of the granule around an address, or NULL if its chunk is not in the cache. */
static inline const ShadowCell *shadow_recent_granule(const Races *races, GuestAddr address)
{
    const RecentChunk *chunk = &races->recent_chunks[address / CHUNK_SIZE % RECENT_CHUNKS];
    if (chunk->key != ~(address / CHUNK_SIZE))
        return NULL;
    const ShadowCell *granule = chunk->cells + address % CHUNK_SIZE / GRANULE * CELLS_PER_GRANULE;
    if (!granule)
        __builtin_unreachable();
    return granule;
}

const ShadowCell *shadow_find_granule(Races *races, GuestAddr address);

static inline const ShadowCell *shadow_granule(Races *races, GuestAddr address)
{
    return shadow_recent_granule(races, address) ?: shadow_find_granule(races, address);
}

/* Call it whenever the table of chunks goes back. */
void shadow_forget_recent_chunks(Races *races);
/* An empty cell, or else the one whose loss matters least. -1 if each matters more than `own`. */
int shadow_cell_to_replace(const Races *races, const ShadowCell *cells, ShadowCell own);

static inline ShadowCell *shadow_for_writing(Races *races, const ShadowCell *granule)
{
    return sparse_for_writing(&races->shadow,
                              (uint64_t)((const uint8_t *)granule - races->shadow.bytes), 1);
}

/* Visits the granules of a range that are in use. `bytes` has a bit for each byte in the range. */
typedef void GranuleVisitor(Races *races, const ShadowCell *granule, GuestAddr address,
                            unsigned bytes, void *context);
void shadow_visit(Races *races, GuestAddr start, uint64_t size, GranuleVisitor *visit,
                  void *context);
/* The memory has a new use, so its accesses and its atomic variables are forgotten. */
void shadow_clear(Races *races, GuestAddr start, uint64_t size);

/* clocks.c */

void clock_join(Epoch *restrict into, const Epoch *restrict from, unsigned width);
/* `creator` is NULL for the first thread. Returns the new one's slot. */
unsigned clocks_add_thread(Races *races, const GuestThread *creator, const GuestThread *thread);
/* Makes it the running thread, on whose behalf all else here works. */
void clocks_set_running(Races *races, GuestThread *thread);
void clocks_next_epoch(Races *races);
void clocks_barrier(Races *races, unsigned ordering);
/* Passes all that the running thread has done on to whoever acquires the variable. */
void clocks_release(Races *races, SyncVar *sync);
uint32_t clocks_thread_of(const Races *races, ShadowCell cell);
/* Adds to `clock` what the plain store in `cell` passes on. Returns the writer's own entry. */
Epoch clocks_join_fenced(const Races *races, Epoch *clock, ShadowCell cell);
/* Starts the history afresh. That can hide a race, but never makes one up. */
void clocks_forget_all(Races *races);

SyncId sync_create(Races *races);
void sync_destroy(Races *races, SyncId id);
/* Its clock, as wide as any thread's. */
Epoch *sync_clock_for_writing(Races *races, SyncVar *sync);
void sync_acquire(const Races *races, const SyncVar *sync, Epoch *into);

/* accesses.c. The context of each callback is a MemoryOp. */

AccessCallback on_plain_load, on_plain_store;
/* These are for calls that the running thread has reached. */
void access_buffer(Races *races, GuestAddr start, uint64_t size, Access access);
void access_free(Races *races, GuestAddr start, uint64_t size);
void access_descriptors(Races *races, uint64_t first, uint64_t count, bool closes);

/* atomics.c */

AccessCallback on_atomic_access;
void atomics_barrier(Races *races, unsigned ordering);
/* Where a relaxed load keeps what it has been passed, until a barrier takes that in. */
Epoch *atomics_pending_clock(Races *races, MemoryOp *load);
/* The atomic variable that covers these bytes, which lie in one granule. It is made if need be. */
SyncVar *atomics_variable(Races *races, GuestAddr address, unsigned size);
/* For an access to `bytes` of the granule at `base`. Returns those of its atomic variables. */
ShadowCell atomics_access(Races *races, const ShadowCell *granule, GuestAddr base, ShadowCell bytes,
                          bool writes, MemoryOp *op);
/* Notes a conflict if that access is not ordered after the latest write of the one in `cell`. */
void atomics_check(Races *races, ShadowCell cell, GuestAddr base, bool writes, MemoryOp *op);
void atomics_note_publication(ThreadSlot *slot, Publication publication);
/* Call it for each plain store, which is a release if it comes straight after a barrier. */
void atomics_note_store(Races *races, const MemoryOp *op);

/* library_calls.c. These are the tool's events. */

void library_calls_start(Races *races);
bool library_calls_want(Tool *tool, GuestAddr pc);
void library_call_entered(Tool *tool, GuestThread *thread, const FunctionCall *call);
void library_call_returned(Tool *tool, GuestThread *thread, const FunctionCall *call);

/* sites.c */

MemoryOp *sites_memory_op(Races *races, const Instruction *instruction, unsigned ordering);
/* For a call or a system call that the running thread has reached. Its registers are current. */
MemoryOp *sites_memory_op_here(Races *races, MemoryOpKind kind);
bool memory_op_has_line(const Races *races, MemoryOp *op);
/* Whether it has a source line, and that is not a library's. */
bool memory_op_is_in_program(const Races *races, MemoryOp *op);
SiteId sites_here(Races *races, MemoryOp *op);
/* Whether `outer` is in the same call as `inner`, or in the call that made that one. */
bool site_is_in_caller(const Races *races, SiteId outer, SiteId inner);
/* The caller frees the result. */
Backtrace sites_backtrace(const Races *races, SiteId id);
void sites_destroy(Sites *sites);

/* conflicts.c */

/*
 * The running thread's access, `later`, conflicts with `earlier` in the granule at `address`.
 * Returns the record if it is a new one, and otherwise NULL.
 */
Conflict *conflicts_add(Races *races, ShadowCell earlier, ShadowCell later, GuestAddr address);
/* The running thread is ending, and has been since it left this epoch. */
void conflicts_note_ending(Races *races, Epoch since);
const Conflict *conflicts_find(const Races *races, SiteId earlier, SiteId later);

/* destructors.c */

/*
 * Whether the store, which is the latest to `address`, rewrote an object's virtual table as it was.
 */
bool store_keeps_virtual_table(const Races *races, SiteId store, GuestAddr address);

/* libraries.c */

/* Go's collector and scheduler share memory in ways that no instruction shows to be safe. */
bool program_is_in_go(const Machine *machine);
/* glibc's loader binds symbols while other threads call through them, and has its own barriers. */
bool code_is_in_loader(const Machine *machine, GuestAddr pc);
/* The patterns end with NULL. A name that is NULL matches none. */
bool name_matches_any(const char *const *patterns, const char *name);
/* Whether it is the code of the C library, the loader, libctru or a language's runtime. */
bool frame_is_in_library(const BacktraceFrame *frame);
/* Whether a barrier with this call chain surely serves the C library's own locks and state. */
bool barrier_is_in_libc(const Backtrace *backtrace);
/* Whether it is in `std::cout` or the like, or in a table that such streams fill as they go. */
bool is_in_standard_stream(Machine *machine, GuestAddr address);
/* The innermost row that is the program's own, or else the first. */
size_t backtrace_own_row(const Backtrace *backtrace);

/* classify.c */

/* Reports the conflicts that are races. */
void classify_conflicts(Races *races);
void source_cache_destroy(SourceCache *source_cache);

/* report.c */

/* `publication` is NULL unless a missing barrier may be to blame. */
void report_race(Races *races, const Conflict *conflict, const Publication *publication);
void report_lock_cycle(Races *races, const LockEdge *const *cycle, size_t length);
void report_unchecked(Races *races, Severity severity, const char *format, ...) PRINTF_LIKE(3, 4);

/* lock_calls.c */

/* Whether its two variables are locks, and the thread would have waited for the second. */
bool lock_edge_can_block(Races *races, const LockEdge *edge);

/* lock_order.c */

/* The running thread has written the atomic variable, which may take or release it as a lock. */
void locks_note_write(Races *races, SyncVar *sync, GuestAddr address, uint32_t value, SiteId site);
void locks_take(Races *races, SyncVar *sync, GuestAddr address, SiteId site);
void locks_release(Races *races, SyncVar *sync);
/* When the running thread took the lock, or 0 if it does not hold it. */
Epoch locks_held_since(const Races *races, const SyncVar *sync);
void locks_find_cycles(Races *races);
