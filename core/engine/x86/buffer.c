/* The memory that generated code lies in. */
#include "core/engine/x86/runtime.h"

#include "core/base/containers.h"
#include "core/base/populate.h"
#include "core/engine/shared/counters.h"

#include <string.h>
#include <sys/mman.h>

enum {
    HOT_SIZE = 128 << 20,
    COLD_SIZE = 128 << 20,
    /* No node needs this much code of either kind. */
    MOST_BYTES_PER_NODE = 256,
    /* So large that malloc maps them, and then grows them without a copy. */
    FIRST_SITES = 1 << 16,
    FIRST_EXITS = 1 << 16,
    POPULATED_AT_ONCE = 32 << 10,
};

CodeBuffer buffer;

static struct {
    VectorConstant key;
    const uint8_t *value;
} * constants;

static uint8_t *after_thunks;

/* How many bytes of each have their pages. */
static struct {
    size_t hot, cold, sites;
} populated;

bool buffer_create(void)
{
    uint8_t *start = mmap(NULL, HOT_SIZE + COLD_SIZE, PROT_READ | PROT_WRITE | PROT_EXEC,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED)
        return false;
    /* Field by field, since clearing the jump cache would touch all of its pages. */
    buffer.start = buffer.hot = start;
    buffer.hot_end = buffer.cold = start + HOT_SIZE;
    buffer.cold_end = start + HOT_SIZE + COLD_SIZE;
    buffer.has_floats = false;
    after_thunks = NULL;
    return true;
}

void buffer_reset(void)
{
    if (!after_thunks)
        after_thunks = buffer.cold;
    buffer.hot = buffer.start;
    buffer.cold = after_thunks;
    buffer.cold_end = buffer.start + HOT_SIZE + COLD_SIZE;
    buffer.last_jump = NULL;
    arrfree(buffer.sites);
    arrfree(buffer.exits);
    arrsetcap(buffer.sites, FIRST_SITES);
    arrsetcap(buffer.exits, FIRST_EXITS);
    hmfree(constants);
    memset(&populated, 0, sizeof populated);
}

static void populate_ahead(const void *start, size_t used, size_t size, size_t *done)
{
    if (used + POPULATED_AT_ONCE / 16 < *done || used + POPULATED_AT_ONCE > size)
        return;
    populate((const uint8_t *)start + used, POPULATED_AT_ONCE);
    *done = used + POPULATED_AT_ONCE;
}

void buffer_populate(void)
{
    const uint8_t *cold = buffer.hot_end;
    populate_ahead(buffer.start, (size_t)(buffer.hot - buffer.start), HOT_SIZE, &populated.hot);
    populate_ahead(cold, (size_t)(buffer.cold - cold), COLD_SIZE, &populated.cold);
    populate_ahead(buffer.sites, arrlenu(buffer.sites) * sizeof(Site),
                   arrcap(buffer.sites) * sizeof(Site), &populated.sites);
}

void buffer_destroy(void)
{
    arrfree(buffer.sites);
    arrfree(buffer.exits);
    hmfree(constants);
    munmap(buffer.start, HOT_SIZE + COLD_SIZE);
}

bool buffer_is_full(void)
{
    const ptrdiff_t largest_block = (ptrdiff_t)MAX_NODES * MOST_BYTES_PER_NODE;
    return counters_are_full() || buffer.hot_end - buffer.hot < largest_block ||
           buffer.cold_end - buffer.cold < largest_block;
}

/* Constants are taken from the end of the cold part. */
Operand buffer_constant(VectorConstant constant)
{
    const uint8_t *address = hmget(constants, constant);
    if (!address) {
        buffer.cold_end -= sizeof constant;
        address = memcpy(buffer.cold_end, &constant, sizeof constant);
        hmput(constants, constant, address);
    }
    return (Operand){NEAR_CODE, NO_REGISTER, NO_REGISTER, .value = (intptr_t)address};
}
