/* Numbers each instruction together with the calls that led to it, so that a shadow cell stays
 * small. */
#include "core/tools/races/internal.h"

#include "core/base/containers.h"
#include "core/machine/stack/tracking.h"

enum {
    KEPT_CALLS = 12,
    FIRST_TABLE_SIZE = 1 << 14,
    /* A recursive program has endless chains. Past so many sites, new ones keep fewer calls. */
    MOST_LONG_CHAINS = MAX_SITES / 2,
    MOST_SHORT_CHAINS = MAX_SITES / 4 * 3,
    FEW_CALLS = 2,
};

static MemoryOp *find_memory_op(Races *races, const Instruction *instruction, unsigned ordering,
                                MemoryOpKind kind)
{
    Sites *sites = &races->sites;
    const GuestAddr key = instruction->address * MEMORY_OP_KIND_COUNT + kind;
    MemoryOp *op = hmget(sites->by_address, key);
    if (op && op->instruction.encoding == instruction->encoding &&
        op->instruction.isa == instruction->isa)
        return op;
    if (arrlenu(sites->ops) == MAX_MEMORY_OPS)
        fatal("--check races can follow at most %d instructions", MAX_MEMORY_OPS);
    op = NEW(MemoryOp);
    *op = (MemoryOp){races, .index = (uint32_t)arrlenu(sites->ops), .ordering = ordering,
                     .kind = kind, .instruction = *instruction};
    arrput(sites->ops, op);
    hmput(sites->by_address, key, op);
    return op;
}

MemoryOp *sites_memory_op(Races *races, const Instruction *instruction, unsigned ordering)
{
    return find_memory_op(races, instruction, ordering, MEMORY_OP_INSTRUCTION);
}

MemoryOp *sites_memory_op_here(Races *races, MemoryOpKind kind)
{
    return find_memory_op(races, &(Instruction){.address = races->thread->regs.pc}, 0, kind);
}

bool memory_op_has_line(const Races *races, MemoryOp *op)
{
    if (op->line == LINE_NOT_LOOKED_UP) {
        BacktraceFrame frame = {.pc = op->instruction.address};
        symbols_locate(races->machine->symbols, frame.pc, &frame.place, 1);
        op->line = !frame.place.line             ? LINE_UNKNOWN
                   : frame_is_in_library(&frame) ? LINE_IN_LIBRARY
                                                 : LINE_IN_PROGRAM;
    }
    return op->line != LINE_UNKNOWN;
}

bool memory_op_is_in_program(const Races *races, MemoryOp *op)
{
    return memory_op_has_line(races, op) && op->line == LINE_IN_PROGRAM;
}

static SiteId *table_entry(const Sites *sites, const MemoryOp *op, uint64_t chain)
{
    size_t index = spread_bits(chain ^ op->index) >> 32 & sites->table_mask;
    for (SiteId id; (id = sites->table[index]); index = (index + 1) & sites->table_mask) {
        if (sites->all[id].op == op && sites->all[id].chain == chain)
            break;
    }
    return &sites->table[index];
}

static void grow_table(Sites *sites)
{
    const size_t count = sites->table ? 2 * (sites->table_mask + 1) : FIRST_TABLE_SIZE;
    if (!sites->table)
        arrput(sites->all, (Site){0});
    free(sites->table);
    sites->table = alloc_zeroed(count, sizeof *sites->table);
    sites->table_mask = count - 1;
    for (SiteId id = 1; id < arrlenu(sites->all); id++)
        *table_entry(sites, sites->all[id].op, sites->all[id].chain) = id;
}

static SiteId find_site(Races *races, MemoryOp *op, const Stack *stack, size_t calls, size_t limit)
{
    Sites *sites = &races->sites;
    if (!sites->table || 2 * arrlenu(sites->all) >= sites->table_mask)
        grow_table(sites);
    const uint64_t hash = stack_hash_calls(stack, 0, calls, calls + 1);
    SiteId *entry = table_entry(sites, op, hash);
    if (*entry || arrlenu(sites->all) >= limit)
        return *entry;
    CallChain chain = stack_chain(stack, 0, running_sp(races), calls + 1);
    arrput(sites->all, ((Site){op, hash, arrlenu(sites->calls), .call_count = chain.count - 1}));
    for (size_t i = 1; i < chain.count; i++)
        arrput(sites->calls,
               ((SiteCall){chain.frames[i].pc, chain.frames[i].bytes, chain.frames[i - 1].bytes}));
    free(chain.frames);
    return *entry = (SiteId)arrlenu(sites->all) - 1;
}

SiteId sites_here(Races *races, MemoryOp *op)
{
    const Stack *stack = machine_thread_stack(races->machine, races->thread);
    const uint64_t hash = stack_hash_calls(stack, 0, KEPT_CALLS, KEPT_CALLS + 1);
    if (hash == op->latest_chain && op->latest_site)
        return op->latest_site;
    const SiteId known = races->sites.table ? *table_entry(&races->sites, op, hash) : 0;
    const SiteId site = known ?: find_site(races, op, stack, KEPT_CALLS, MOST_LONG_CHAINS)
                            ?: find_site(races, op, stack, FEW_CALLS, MOST_SHORT_CHAINS)
                            ?: find_site(races, op, stack, 0, MAX_SITES);
    if (!site)
        fatal("--check races can follow at most %d places that access memory", MAX_SITES);
    op->latest_chain = hash;
    return op->latest_site = site;
}

bool site_is_in_caller(const Races *races, SiteId outer_id, SiteId inner_id)
{
    const Site *outer = site_at(races, outer_id), *inner = site_at(races, inner_id);
    const SiteCall *calls = races->sites.calls;
    const uint32_t deeper = inner->call_count - outer->call_count;
    for (uint32_t i = 0; deeper <= 1 && i < outer->call_count; i++) {
        if (calls[outer->first_call + i].pc != calls[inner->first_call + deeper + i].pc)
            return false;
    }
    return deeper <= 1;
}

Backtrace sites_backtrace(const Races *races, SiteId id)
{
    const Site *site = site_at(races, id);
    CallFrame frames[KEPT_CALLS + 1] = {{.pc = site->op->instruction.address}};
    for (size_t i = 0; i < site->call_count; i++) {
        const SiteCall *call = &races->sites.calls[site->first_call + i];
        frames[i].bytes = call->callee_bytes;
        frames[i + 1] =
            (CallFrame){call->pc, frames[i].sp + call->callee_bytes, .bytes = call->frame_bytes};
    }
    return backtrace_from_chain(races->machine->symbols,
                                &(CallChain){frames, site->call_count + 1, false});
}

void sites_destroy(Sites *sites)
{
    for (size_t i = 0; i < arrlenu(sites->ops); i++)
        free(sites->ops[i]);
    arrfree(sites->ops);
    hmfree(sites->by_address);
    arrfree(sites->all);
    arrfree(sites->calls);
    free(sites->table);
}
