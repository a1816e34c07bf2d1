/* The memory that generated code lies in, with all that describes it. */
#include "core/engine/x86/runtime.h"

#include "core/base/containers.h"
#include "core/base/populate.h"
#include "core/engine/shared/counters.h"

#include <string.h>
#include <sys/mman.h>

enum {
    /* No node needs this much of any section. */
    MOST_BYTES_PER_NODE = 256,
    POPULATED_AT_ONCE = 32 << 10,
};

/* Far from where Linux puts anything by itself, and from a guest's range. */
#define USUAL_PLACE ((void *)0x180000000000)

static const size_t section_sizes[SECTION_COUNT] = {
    [SECTION_HOT] = 128 << 20,      [SECTION_THUNKS] = GUEST_PAGE_SIZE,
    [SECTION_COLD] = 128 << 20,     [SECTION_SIDE] = 32 << 20,
    [SECTION_CONSTANTS] = 16 << 20, [SECTION_SAFEPOINTS] = 128 << 20,
    [SECTION_BLOCKS] = 256 << 20,
};

CodeBuffer buffer;

static struct {
    VectorConstant key;
    const uint8_t *value;
} * constants;

static uint8_t *starts[SECTION_COUNT + 1];
/* How many bytes of each have their pages. */
static size_t populated[SECTION_COUNT];

bool buffer_create(void)
{
    size_t size = 0;
    for (Section section = 0; section < SECTION_COUNT; section++)
        size += section_sizes[section];
    starts[0] = mmap(USUAL_PLACE, size, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (starts[0] == MAP_FAILED)
        return false;
    for (Section section = 0; section < SECTION_COUNT; section++)
        starts[section + 1] = starts[section] + section_sizes[section];
    if (mprotect(starts[0], (size_t)(starts[SECTION_CONSTANTS] - starts[0]),
                 PROT_READ | PROT_WRITE | PROT_EXEC) != 0) {
        buffer_destroy();
        return false;
    }
    /* Field by field, since clearing the jump cache would touch all of its pages. */
    buffer.start = starts[0];
    buffer.safepoints = (Safepoint *)starts[SECTION_SAFEPOINTS];
    buffer.has_floats = false;
    block_arena =
        (BlockArena){starts[SECTION_BLOCKS], starts[SECTION_BLOCKS], starts[SECTION_COUNT]};
    return true;
}

void buffer_destroy(void)
{
    hmfree(constants);
    munmap(starts[0], (size_t)(starts[SECTION_COUNT] - starts[0]));
}

bool buffer_is_in_usual_place(void)
{
    return buffer.start == USUAL_PLACE;
}

uint8_t *section_start(Section section)
{
    return starts[section];
}

size_t section_used(Section section)
{
    const uint8_t *const ends[SECTION_COUNT] = {
        buffer.hot,       starts[SECTION_THUNKS],
        buffer.cold,      buffer.side,
        buffer.constants, (const uint8_t *)(buffer.safepoints + buffer.safepoint_count),
        block_arena.next,
    };
    return (size_t)(ends[section] - starts[section]);
}

void section_set_used(Section section, size_t size)
{
    uint8_t **const ends[SECTION_COUNT] = {[SECTION_HOT] = &buffer.hot,
                                           [SECTION_COLD] = &buffer.cold,
                                           [SECTION_SIDE] = &buffer.side,
                                           [SECTION_CONSTANTS] = &buffer.constants,
                                           [SECTION_BLOCKS] = &block_arena.next};
    if (ends[section])
        *ends[section] = starts[section] + size;
    if (section == SECTION_SAFEPOINTS)
        buffer.safepoint_count = size / sizeof(Safepoint);
    /* Little may be added to what is there already. */
    populated[section] = size ? size + POPULATED_AT_ONCE / 2 : 0;
}

void buffer_reset(void)
{
    for (Section section = 0; section < SECTION_COUNT; section++)
        section_set_used(section, 0);
    /* Safepoint 0 stands for code that belongs to no instruction. */
    buffer.safepoints[buffer.safepoint_count++] = (Safepoint){0};
    buffer.last_jump = NULL;
    buffer.saveable_blocks = buffer.saveable_traces = 0;
    hmfree(constants);
}

static void populate_ahead(Section section)
{
    const size_t used = section_used(section);
    if (used + POPULATED_AT_ONCE / 16 < populated[section])
        return;
    populate(starts[section] + used, POPULATED_AT_ONCE);
    populated[section] = used + POPULATED_AT_ONCE;
}

void buffer_populate(void)
{
    populate_ahead(SECTION_HOT);
    populate_ahead(SECTION_COLD);
    populate_ahead(SECTION_SAFEPOINTS);
    populate_ahead(SECTION_BLOCKS);
}

static bool is_full(Section section)
{
    return section_used(section) + (size_t)MAX_NODES * MOST_BYTES_PER_NODE > section_sizes[section];
}

bool buffer_is_full(void)
{
    return counters_are_full() || is_full(SECTION_HOT) || is_full(SECTION_COLD) ||
           is_full(SECTION_SIDE) || is_full(SECTION_CONSTANTS) || is_full(SECTION_SAFEPOINTS) ||
           is_full(SECTION_BLOCKS);
}

Operand buffer_constant(VectorConstant constant)
{
    const uint8_t *address = hmget(constants, constant);
    if (!address) {
        address = memcpy(buffer.constants, &constant, sizeof constant);
        buffer.constants += sizeof constant;
        hmput(constants, constant, address);
    }
    return (Operand){NEAR_CODE, NO_REGISTER, NO_REGISTER, .value = (intptr_t)address};
}

void buffer_add_block(Block *block, bool findable)
{
    block->can_be_saved = ir.can_be_saved;
    *(block->trace ? &buffer.saveable_traces : &buffer.saveable_blocks) += ir.can_be_saved;
    blocks_add(block, findable);
}
