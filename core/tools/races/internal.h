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
#include "core/tools/allocations/allocations.h"
#include "core/tools/races/operation.h"

enum {
    MAX_SLOTS = 256, /* further living threads share one, and then pass for the same thread */
    CLOCK_STEP = 8,  /* a clock grows by so many entries */

    GRANULE = 8,
    CELLS_PER_GRANULE = 4,
    CHUNK_SIZE = 16 << 10, /* of guest memory */
    MAX_CHUNKS = 1 << 14,
    CHUNK_TABLE_BITS = 15,

    MAX_MEMORY_OPS = 1 << 22,
    MAX_SITES = 1 << 20,
    MAX_SYNCS = 1 << 20,
    CLOCK_POOL_ENTRIES = 32 << 20,
    MAX_CONFLICTS = 1 << 13,
    MAX_LOCK_EDGES = 1 << 16,
    MAX_HELD = 16,
    REMEMBERED_THREADS = 1 << 14,
};

/* Guest addresses lose their tag. The kernel's objects have shadow above them. */
#define KERNEL_OBJECTS (UINT64_C(1) << 48)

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
typedef struct EvidenceCache EvidenceCache;

/* An instruction that may access memory, or a barrier. Snapshots leave these alone. */
typedef struct MemoryOp {
    Races *races;
    uint64_t latest_chain; /* with `latest_site`, this saves most searches for a site */
    SiteId latest_site;
    uint32_t index;
    unsigned ordering; /* see operation.h */
    unsigned size;     /* of its access; 0 for a call of `free` */
    bool is_load;
    Instruction instruction;
} MemoryOp;

/* What a run has shown of a memory operation. 32-bit code has no other sign of an acquire or a
 * release. */
enum {
    PRECEDES_BARRIER = 1,
    FOLLOWS_BARRIER = 2,
};

/* A memory operation, and the innermost calls that led there. */
typedef struct Site {
    MemoryOp *op;
    uint64_t chain;      /* a hash of the calls */
    uint32_t first_call; /* in Sites.calls */
    uint32_t call_count;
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
    Epoch written_at;
    SiteId written_by;
    uint32_t value;  /* its low bytes, when last seen */
    uint32_t lock;   /* its number as a lock, or 0 */
    uint16_t holder; /* the slot that holds it as a lock, plus one */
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
    bool has_pending;
    Epoch first_fence; /* the epoch that its first release barrier ended, or 0 */
    SiteId last_stores[2];
    Epoch ending_since;     /* when it took a lock that only its end releases, or 0 */
    const MemoryOp *latest; /* access or release barrier */
    Publication publication;
    Publication covering; /* an earlier one whose store came later: it may explain the latest */
    uint32_t held_count;
    HeldLock held[MAX_HELD];
    Epoch clock[MAX_SLOTS];
    Epoch fenced[MAX_SLOTS];  /* `clock` at the latest release barrier; each store passes it on */
    Epoch pending[MAX_SLOTS]; /* what relaxed loads have seen; an acquire barrier takes it in */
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
    bool start_together; /* both accesses begin at `address` */
    uint64_t count, instructions;
    bool is_beside_rmw; /* it lies just after a variable with read-modify-writes, such as a lock */
    Publication publications[2]; /* the latest first; those that came after the earlier access */
    Epoch earlier_epoch;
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
} LockEdge;

typedef struct ThreadStart {
    uint32_t thread, slot;
    Epoch epoch;
} ThreadStart;

/* What clocks_forget_all leaves in place comes last. */
typedef struct Tables {
    uint64_t chunk_table[1 << CHUNK_TABLE_BITS]; /* see shadow_granule */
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
    bool has_lost_conflicts, was_replayed;
} State;

/* Parts of a library whose own locks must not order the program's accesses. */
typedef enum LibraryCall {
    CALL_NONE,
    CALL_OUTPUT,    /* only its reads count, which may be of the program's strings */
    CALL_CREATION,  /* of a thread: only its releases count */
    CALL_UNWATCHED, /* an allocator, or any code before the second thread starts */
} LibraryCall;

typedef struct ThreadState {
    unsigned slot;
    LibraryCall library_call;
    GuestAddr library_call_sp;
    bool is_in_allocator;
} ThreadState;

struct Races {
    /* These describe the running thread. */
    ShadowCell now; /* its slot and epoch */
    ThreadSlot *slot;
    LibraryCall library_call;
    GuestThread *thread;

    const Tables *tables; /* changed only through WRITABLE */
    SparseArray table_space, shadow;
    State *state;
    Machine *machine;
    Tool *tool;
    Allocations *allocations;
    Sites sites;
    FunctionIndex library_calls;
    EvidenceCache *evidence_cache; /* classify.c's, or NULL */
    bool is_probing;
    bool has_met_dmb;        /* before the second thread started */
    bool atomics_are_fenced; /* see Platform.locks_may_lack_barriers */
    MemoryOp barrier;        /* stands for any in ThreadSlot.latest */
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

/* shadow.c */

const ShadowCell *shadow_add_granule(Races *races, GuestAddr address);

/* An entry of the chunk table is the chunk's number plus one, times MAX_CHUNKS, plus its index. */
static inline const ShadowCell *shadow_in_chunk(const Races *races, uint64_t entry,
                                                GuestAddr address)
{
    const uint64_t offset = entry % MAX_CHUNKS * CHUNK_SIZE + address % CHUNK_SIZE;
    return (const ShadowCell *)races->shadow.bytes + offset / GRANULE * CELLS_PER_GRANULE;
}

static inline size_t shadow_table_index(GuestAddr address)
{
    return spread_bits(address / CHUNK_SIZE) >> (64 - CHUNK_TABLE_BITS);
}

/* The shadow cells of the granule around an address. */
static inline const ShadowCell *shadow_granule(Races *races, GuestAddr address)
{
    const uint64_t entry = races->tables->chunk_table[shadow_table_index(address)];
    return entry / MAX_CHUNKS == address / CHUNK_SIZE + 1 ? shadow_in_chunk(races, entry, address)
                                                          : shadow_add_granule(races, address);
}

static inline ShadowCell *shadow_for_writing(Races *races, const ShadowCell *granule)
{
    return sparse_for_writing(&races->shadow,
                              (uint64_t)((const uint8_t *)granule - races->shadow.bytes), 1);
}

/* Visits the granules of a range that have any shadow cell. `bytes` has a bit for each in the
 * range. */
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

AccessCallback on_plain_access, on_atomic_access;
void access_barrier(Races *races, unsigned ordering);
void access_free(Races *races, GuestAddr start, uint64_t size);
/* The atomic variable that covers these bytes, which lie in one granule. It is made if need be. */
SyncVar *access_sync(Races *races, GuestAddr address, unsigned size);

/* sites.c */

MemoryOp *sites_memory_op(Races *races, const Instruction *instruction, unsigned ordering);
/* For a call or a system call that the running thread has reached. Its registers are current. */
MemoryOp *sites_memory_op_here(Races *races);
SiteId sites_here(Races *races, MemoryOp *op);
/* Whether `outer` is in the same call as `inner`, or in the call that made that one. */
bool site_is_in_caller(const Races *races, SiteId outer, SiteId inner);
/* The caller frees the result. */
Backtrace sites_backtrace(const Races *races, SiteId id);
void sites_destroy(Sites *sites);

/* conflicts.c */

/* The running thread's access, `later`, conflicts with `earlier` in the granule at `address`. */
void conflicts_add(Races *races, ShadowCell earlier, ShadowCell later, GuestAddr address);
/* The running thread is ending, and has been since it left this epoch. */
void conflicts_note_ending(Races *races, Epoch since);
const Conflict *conflicts_find(const Races *races, SiteId earlier, SiteId later);

/* libraries.c */

/* For a FunctionIndex, whose rows each point to a LibraryCall. */
FunctionRows *library_calls_search(Module *module, bool is_program);
/* Go's collector and scheduler share memory in ways that no instruction shows to be safe. */
bool program_is_in_go(const Machine *machine);
/* glibc's loader binds symbols while other threads call through them, and has its own barriers. */
bool code_is_in_loader(const Machine *machine, GuestAddr pc);
/* Whether it is the code of the C library, the loader, libctru or a language's runtime. */
bool frame_is_in_library(const BacktraceFrame *frame);
/* The innermost row that is the program's own, or else the first. */
size_t backtrace_own_row(const Backtrace *backtrace);

/* classify.c */

/* Reports the conflicts that are races. */
void classify_conflicts(Races *races);
void evidence_cache_destroy(EvidenceCache *evidence_cache);

/* report.c */

/* `handover` is NULL unless a missing barrier may be to blame. */
void report_race(Races *races, const Conflict *conflict, const Publication *publication);
void report_lock_cycle(Races *races, const LockEdge *const *cycle, size_t length);
void report_unchecked(Races *races, const char *format, ...) PRINTF_LIKE(2, 3);

/* lock_order.c */

/* The running thread has written the atomic variable, which may take or release it as a lock. */
void locks_note_write(Races *races, SyncVar *sync, GuestAddr address, uint32_t value, SiteId site);
void locks_take(Races *races, SyncVar *sync, GuestAddr address, SiteId site);
void locks_release(Races *races, SyncVar *sync);
/* When the running thread took the lock, or 0 if it does not hold it. */
Epoch locks_held_since(const Races *races, const SyncVar *sync);
void locks_find_cycles(Races *races);
