/* Tells, from the code that took a lock, whether it is one and whether that code would wait. */
#include "core/tools/races/internal.h"

#include "core/base/containers.h"
#include "core/memory/fetch.h"

#include <string.h>

enum {
    MOST_UNNAMED_HELPERS = 3
};

/* `pthread_cond_clockwait`, `block_signals` and `flush_locked` contain "lock", but take none. */
static bool is_named_for_locking(const char *name)
{
    for (const char *at = name; (at = strcasestr(at, "lock")); at++) {
        const bool is_other_word = at > name && *at == 'l' && strchr("bBcC", at[-1]);
        if (!is_other_word && strncasecmp(at, "locked", strlen("locked")) != 0)
            return true;
    }
    return false;
}

/* Whether this frame may lie between an atomic instruction and the function of a lock. */
static bool may_serve_lock(const SourcePlace *place, size_t depth)
{
    static const char *const helpers[] = {"*[aA]tomic*", "__aarch64_*", "__sync_*",
                                          "__kuser_*",   "a_*",         NULL};
    return place->function ? place->inlined || name_matches_any(helpers, place->function)
                           : depth < MOST_UNNAMED_HELPERS;
}

static AcquireKind acquire_kind_by_name(const Races *races, SiteId site)
{
    if (op_at(races, site)->kind == MEMORY_OP_SYSTEM_CALL)
        return ACQUIRE_BLOCKING; /* the kernel has said so */
    Backtrace backtrace = sites_backtrace(races, site);
    AcquireKind kind = ACQUIRE_UNKNOWN;
    /* The outermost of the library's functions is the one that the program called. */
    for (size_t i = 0; i < arrlenu(backtrace.frames); i++) {
        const BacktraceFrame *frame = &backtrace.frames[i];
        const bool is_own = !frame_is_in_library(frame) && frame->place.line;
        char *name = alloc_string(frame->place.function ?: "");
        name[strcspn(name, "(")] = '\0';
        const char *last = strrchr(name, ':') ?: name;
        const bool locks = is_named_for_locking(last);
        const bool tries = locks && strcasestr(last, "try");
        /* A C library's `lock` may call its own `trylock`, but C++ and Rust mean what they say. */
        const bool is_settled = kind == ACQUIRE_TRY && (is_own || strchr(name, ':'));
        if (locks && !is_settled && (!is_own || kind == ACQUIRE_UNKNOWN))
            kind = tries ? ACQUIRE_TRY : ACQUIRE_BLOCKING;
        free(name);
        /* A name further out says nothing of a count that some other function keeps. */
        if (is_own || is_settled || !(locks || may_serve_lock(&frame->place, i)))
            break;
    }
    backtrace_free(&backtrace);
    return kind;
}

/* How many calls lie between a lock's own code and its atomic instruction, if a helper has that. */
static unsigned helper_depth(const Races *races, const MemoryOp *op)
{
    const Instruction *instruction = &op->instruction;
    if (op->ordering & IS_FENCED && op->instruction.address >> 16 == 0xffff)
        return 1;
    /* libgcc's outline atomics may use only x15 to x17, and test w16 just before an LSE one. */
    const uint32_t cbz_w16 = 0x34000010, status = instruction->encoding >> 16 & 31;
    Instruction before;
    if (instruction->isa != ISA_A64)
        return 0;
    if (op->ordering & IS_EXCLUSIVE)
        return status == 15 || status == 17;
    return instruction_fetch(races->machine->memory, ISA_A64, instruction->address - 4, &before) &&
           (before.encoding & 0xff00001f) == cbz_w16;
}

static bool is_same_code(const Races *races, SiteId first, SiteId second)
{
    const Site *a = site_at(races, first), *b = site_at(races, second);
    const size_t depth = min_u64(helper_depth(races, a->op), a->call_count);
    bool is_same = a->op == b->op && b->call_count >= depth;
    for (size_t i = 0; is_same && i < depth; i++)
        is_same =
            races->sites.calls[a->first_call + i].pc == races->sites.calls[b->first_call + i].pc;
    return is_same;
}

static AcquireKind acquire_kind_at(Races *races, SiteId id)
{
    Site *site = &races->sites.all[id];
    site->acquire_kind = site->acquire_kind ?: acquire_kind_by_name(races, id);
    return site->acquire_kind;
}

/*
 * Without names, a count that goes from 0 to 1 and back looks like a lock, and a `trylock` like a
 * `lock`. But then the two are taken by different code.
 */
bool lock_edge_can_block(Races *races, const LockEdge *edge)
{
    const AcquireKind taken = acquire_kind_at(races, edge->taken.site);
    if (taken == ACQUIRE_TRY || (edge->is_attempt && taken != ACQUIRE_BLOCKING))
        return false;
    return (taken == ACQUIRE_BLOCKING &&
            acquire_kind_at(races, edge->held.site) != ACQUIRE_UNKNOWN) ||
           is_same_code(races, edge->held.site, edge->taken.site);
}
