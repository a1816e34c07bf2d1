/*
 * Valgrind's client requests, by which a program with an allocator of its own describes its blocks.
 * A request is four rotations that cancel out, and then a move of a register to itself. Register 4
 * points to the request and its five arguments, and register 3 gets the answer.
 */
#include "core/tools/allocations/internal.h"

#include "core/base/containers.h"

#include <string.h>

enum {
    ANSWER_REGISTER = 3,
    REQUEST_REGISTER = 4,

    RUNNING_ON_VALGRIND = 0x1001,
    MALLOCLIKE_BLOCK = 0x1301,
    FREELIKE_BLOCK,
    CREATE_MEMPOOL,
    DESTROY_MEMPOOL,
    MEMPOOL_ALLOC,
    MEMPOOL_FREE,
    MEMPOOL_TRIM,
    MOVE_MEMPOOL,
    MEMPOOL_CHANGE,
    MEMPOOL_EXISTS,
    RESIZEINPLACE_BLOCK,
    MAKE_MEM_NOACCESS = 0x4d430000,
    MAKE_MEM_UNDEFINED,
    MAKE_MEM_DEFINED,
};

/* By InstructionSet, as they lie in memory. */
static const uint32_t sequences[][5] = {
    [ISA_ARM] = {0xe1a0c1ec, 0xe1a0c6ec, 0xe1a0ceec, 0xe1a0c9ec, 0xe18aa00a},
    [ISA_THUMB] = {0x0cfcea4f, 0x3c7cea4f, 0x7c7cea4f, 0x4cfcea4f, 0x0a0aea4a},
    [ISA_A64] = {0x93cc0d8c, 0x93cc358c, 0x93cccd8c, 0x93ccf58c, 0xaa0a014a},
};

void client_requests_find(Tool *tool, const Instruction *instruction, Probes *probes)
{
    const uint32_t *sequence = sequences[instruction->isa];
    const uint32_t last = sequence[4];
    uint32_t code[5];
    if (instruction->encoding == (instruction->isa == ISA_THUMB ? last << 16 | last >> 16 : last) &&
        mem_peek(tool->machine->memory, instruction->address - 4 * sizeof *code, code,
                 sizeof code) &&
        memcmp(code, sequence, sizeof code) == 0)
        tool_probe_instruction(tool, probes);
}

typedef struct Request {
    Allocations *allocations;
    GuestThread *thread;
    Pools *pools;
} Request;

/* Memory in a frame is soon something else's, and no request says so. */
static bool is_on_stack(const Request *request, GuestAddr address)
{
    const StackSpec *stack =
        stack_spec(machine_thread_stack(request->allocations->tool->machine, request->thread));
    return stack->top - address <= stack->size;
}

static void add_block(const Request *request, HeapBlock block, bool is_zeroed, const HeapBlock *old)
{
    Allocations *allocations = request->allocations;
    const Machine *machine = allocations->tool->machine;
    if (!block.address || is_on_stack(request, block.address) ||
        mem_accessible(machine->memory, block.address, block.size, 0) < block.size)
        return;
    block.family = FAMILY_POOL;
    block.allocated_after = machine->instructions;
    block.allocated_at = allocations_site_here(allocations, request->thread);
    const HeapBlock *added = block_table_add_copy(&allocations->blocks, &block);
    if (old) {
        TELL(allocations, resized, request->thread, old, added);
    } else {
        TELL(allocations, allocated, request->thread, added, is_zeroed);
    }
}

static void mark(const Request *request, GuestAddr address, uint64_t size, MemoryMark how)
{
    if (how != MARK_FORBIDDEN || !is_on_stack(request, address))
        TELL(request->allocations, marked, request->thread, address, size, how);
}

static const HeapBlock *live_block(const Request *request, GuestAddr address)
{
    const HeapBlock *block = block_table_find_pooled(&request->allocations->blocks, address);
    return block && !block->freed_at ? block : NULL;
}

static void free_block(const Request *request, const HeapBlock *block)
{
    Allocations *allocations = request->allocations;
    block_table_mark_freed(&allocations->blocks, block,
                           allocations_site_here(allocations, request->thread),
                           allocations->tool->machine->instructions);
    TELL(allocations, freed, request->thread, block);
    mark(request, block->address, block->size, MARK_FORBIDDEN);
}

static void free_address(const Request *request, GuestAddr address)
{
    if (live_block(request, address))
        free_block(request, live_block(request, address));
    else if (address && !is_on_stack(request, address))
        TELL(request->allocations, pool_misused, request->thread, address);
}

static void resize_block(const Request *request, GuestAddr from, GuestAddr to, uint64_t size)
{
    if (!live_block(request, from))
        return free_address(request, from);
    Allocations *allocations = request->allocations;
    const HeapBlock old = *live_block(request, from);
    block_table_mark_freed(&allocations->blocks, live_block(request, from), old.allocated_at,
                           old.allocated_after);
    if (from == to && size < old.size)
        mark(request, from + size, old.size - size, MARK_FORBIDDEN);
    add_block(request, (HeapBlock){to, size, .pool = old.pool, .red_zone = old.red_zone}, false,
              &old);
}

static Pool *pool_named(const Request *request, GuestAddr name)
{
    for (size_t i = 0; i < request->pools->count; i++) {
        if (request->pools->all[i].name == name)
            return &request->pools->all[i];
    }
    return NULL;
}

/* Frees each of the pool's blocks that starts outside the range that is kept. */
static void trim(const Request *request, const Pool *pool, GuestAddr start, uint64_t size)
{
    for (const HeapBlock *block = NULL;
         (block = allocations_next_block(request->allocations, block));) {
        if (block->family == FAMILY_POOL && !block->freed_at && block->pool == pool->id &&
            block->address - start >= size)
            free_block(request, block);
    }
}

static void create_pool(const Request *request, const uint64_t *arguments)
{
    Pools *pools = request->pools;
    if (pools->count < COUNT_OF(pools->all) && !pool_named(request, arguments[0]))
        pools->all[pools->count++] =
            (Pool){arguments[0], ++pools->last_id, (uint16_t)min_u64(arguments[1], UINT16_MAX),
                   arguments[2]};
}

static void serve_pool(const Request *request, uint64_t code, Pool *pool, const uint64_t *arguments)
{
    if (code == MEMPOOL_ALLOC) {
        add_block(
            request,
            (HeapBlock){arguments[0], arguments[1], .pool = pool->id, .red_zone = pool->red_zone},
            pool->is_zeroed, NULL);
    } else if (code == MEMPOOL_FREE) {
        free_address(request, arguments[0]);
    } else if (code == MEMPOOL_TRIM) {
        trim(request, pool, arguments[0], arguments[1]);
    } else if (code == MEMPOOL_CHANGE) {
        resize_block(request, arguments[0], arguments[1], arguments[2]);
    } else if (code == MOVE_MEMPOOL) {
        pool->name = arguments[0];
    } else if (code == DESTROY_MEMPOOL) {
        trim(request, pool, 0, 0);
        *pool = request->pools->all[--request->pools->count];
    }
}

void client_requests_serve(Tool *tool, GuestThread *thread)
{
    Machine *machine = tool->machine;
    const Request request = {tool->data, thread, tool->state};
    if (!request.allocations->serves_requests)
        return;
    uint64_t words[6];
    for (size_t i = 0; i < COUNT_OF(words); i++)
        words[i] = machine_word_at(machine, thread->regs.r[REQUEST_REGISTER] +
                                                i * arch_word_size(machine->target.arch));
    const uint64_t code = words[0];
    const uint64_t *arguments = words + 1;
    Pool *pool = code >= DESTROY_MEMPOOL && code <= MEMPOOL_EXISTS
                     ? pool_named(&request, arguments[0])
                     : NULL;
    if (code == RUNNING_ON_VALGRIND || code == MEMPOOL_EXISTS) {
        tool_change_argument(tool, ANSWER_REGISTER, code == RUNNING_ON_VALGRIND || pool);
    } else if (code == MALLOCLIKE_BLOCK) {
        add_block(&request,
                  (HeapBlock){arguments[0], arguments[1],
                              .red_zone = (uint16_t)min_u64(arguments[2], UINT16_MAX)},
                  arguments[3], NULL);
    } else if (code == FREELIKE_BLOCK) {
        free_address(&request, arguments[0]);
    } else if (code == RESIZEINPLACE_BLOCK) {
        resize_block(&request, arguments[0], arguments[0], arguments[2]);
    } else if (code == CREATE_MEMPOOL) {
        create_pool(&request, arguments);
    } else if (code >= MAKE_MEM_NOACCESS && code <= MAKE_MEM_DEFINED) {
        mark(&request, arguments[0], mem_accessible(machine->memory, arguments[0], arguments[1], 0),
             (MemoryMark)(code - MAKE_MEM_NOACCESS));
    } else if (pool) {
        serve_pool(&request, code, pool, arguments + 1);
    } else if (code == MEMPOOL_ALLOC) {
        /* There were too many pools to follow this one, but its block must be usable. */
        mark(&request, arguments[1], mem_accessible(machine->memory, arguments[1], arguments[2], 0),
             MARK_DEFINED);
    }
}
