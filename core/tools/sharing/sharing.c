/*
 * Finds the instructions whose accesses conflict. Two accesses conflict if different threads make
 * them to one word, at least one is a write, and the second thread existed at the time of the
 * first. Locks are not taken into account: their own words are shared, and the order in which
 * threads take them matters as much as any race.
 */
#include "core/tools/sharing/sharing.h"

#include "core/base/containers.h"
#include "core/program/code/effect.h"

enum {
    WORD_BYTES = 4,
    /* Words that fall on one entry displace each other, which at worst puts a discovery off. */
    REMEMBERED_WORDS = 1 << 18,
};

typedef struct MemoryOp {
    Sharing *sharing;
    GuestAddr pc;
    bool is_shared;
} MemoryOp;

typedef struct Use {
    MemoryOp *op; /* NULL if there has been none */
    uint32_t thread;
    uint32_t newest_thread; /* at the time */
} Use;

typedef struct Word {
    uint32_t tag, run;
    Use read, write; /* the latest of each */
} Word;

typedef struct SharingTables {
    struct {
        GuestAddr key;
        MemoryOp *value;
    } * ops;
    uint32_t run, thread, newest_thread;
    Word words[REMEMBERED_WORDS];
} SharingTables;

static void mark_shared(MemoryOp *op)
{
    if (!op->is_shared)
        arrput(op->sharing->shared, op->pc);
    op->is_shared = true;
}

static void compare_uses(const Use *earlier, const Use *now)
{
    if (earlier->op && earlier->thread != now->thread && earlier->newest_thread >= now->thread) {
        mark_shared(earlier->op);
        mark_shared(now->op);
    }
}

static void note_use(SharingTables *tables, uint64_t number, MemoryOp *op, Access access)
{
    const uint32_t tag = (uint32_t)(number / REMEMBERED_WORDS);
    /* Threads' stacks lie a power of two apart, so the high bits must count. */
    Word *word = &tables->words[(number + (uint64_t)tag * 0x9e37) % REMEMBERED_WORDS];
    const Use use = {op, tables->thread, tables->newest_thread};
    if (word->tag != tag || word->run != tables->run)
        *word = (Word){.tag = tag, .run = tables->run};
    compare_uses(&word->write, &use);
    if (access == ACCESS_WRITE)
        compare_uses(&word->read, &use);
    *(access == ACCESS_WRITE ? &word->write : &word->read) = use;
}

static void on_access(void *context, GuestAddr address, unsigned size, Access access)
{
    MemoryOp *op = context;
    const Sharing *sharing = op->sharing;
    if (sharing->accessed && op->is_shared)
        sharing->accessed(sharing->context, &(SharedAccess){op->pc, address, access});
    if (!sharing->learns)
        return;
    for (uint64_t word = address / WORD_BYTES; word * WORD_BYTES < address + size; word++)
        note_use(sharing->tables, word, op, access);
}

static Sharing *sharing_of(const Tool *tool)
{
    return (Sharing *)tool->argument;
}

static void start(Tool *tool)
{
    Sharing *sharing = sharing_of(tool);
    if (!sharing->tables)
        sharing->tables = NEW(SharingTables);
    sharing->tables->run++;
}

static void translating(Tool *tool, const Instruction *instruction, Probes *probes)
{
    Sharing *sharing = sharing_of(tool);
    const Effect effect = instruction_effect(instruction);
    if (effect_loads_literal(&effect) || effect.saves_link)
        return;
    MemoryOp *op = hmget(sharing->tables->ops, instruction->address);
    if (!op) {
        op = NEW(MemoryOp);
        *op = (MemoryOp){.sharing = sharing, .pc = instruction->address};
        hmput(sharing->tables->ops, op->pc, op);
    }
    probes_on_access(probes, ACCESS_READ | ACCESS_WRITE, on_access, op);
}

static void before_run(Tool *tool, GuestThread *thread, uint64_t *budget)
{
    (void)budget;
    SharingTables *tables = sharing_of(tool)->tables;
    tables->thread = thread->id;
    tables->newest_thread = arrlast(tool->machine->threads)->id;
}

static void restore(Tool *tool, const void *saved)
{
    (void)saved;
    sharing_of(tool)->tables->run++;
}

const ToolType sharing_tool = {
    "sharing",
    .events = {.start = start,
               .translating = translating,
               .before_run = before_run,
               .restore = restore},
};
