/* The shadow memory. It is handed out in chunks, which a hash table finds by their address. */
#include "core/tools/races/internal.h"

#include <string.h>

enum {
    SPARE_CHUNKS = 64,
    GUEST_BYTES_PER_PAGE = SPARSE_PAGE_SIZE / sizeof(ShadowCell) / CELLS_PER_GRANULE * GRANULE,
};

/* An entry of the chunk table is the chunk's number plus one, times MAX_CHUNKS, plus its index. */
static const ShadowCell *shadow_in_chunk(const Races *races, uint64_t entry, GuestAddr address)
{
    const uint64_t offset = entry % MAX_CHUNKS * CHUNK_SIZE + address % CHUNK_SIZE;
    return (const ShadowCell *)races->shadow.bytes + offset / GRANULE * CELLS_PER_GRANULE;
}

/* Where the chunk is in the table, or else where it would go. */
static size_t table_position(const Races *races, GuestAddr address)
{
    const uint64_t *table = races->tables->chunk_table;
    size_t index = spread_bits(address / CHUNK_SIZE) >> (64 - CHUNK_TABLE_BITS);
    while (table[index] && table[index] / MAX_CHUNKS != address / CHUNK_SIZE + 1)
        index = (index + 1) % COUNT_OF(races->tables->chunk_table);
    return index;
}

const ShadowCell *shadow_find_granule(Races *races, GuestAddr address)
{
    History *history = &races->state->history;
    size_t position = table_position(races, address);
    if (!races->tables->chunk_table[position]) {
        const uint64_t number = address / CHUNK_SIZE;
        *WRITABLE(races, chunk_numbers[history->chunks]) = number;
        *WRITABLE(races, chunk_table[position]) = (number + 1) * MAX_CHUNKS + history->chunks;
        history->is_nearly_full |= ++history->chunks > MAX_CHUNKS - SPARE_CHUNKS;
    }
    if (address < KERNEL_OBJECTS && !races->segments[address / SEGMENT_SIZE].is_known) {
        DirectSegment *segment = &races->segments[address / SEGMENT_SIZE];
        segment->is_known = mem_direct_offset(races->machine->memory, address, &segment->offset);
    }
    const uint64_t entry = races->tables->chunk_table[position];
    races->recent_chunks[address / CHUNK_SIZE % RECENT_CHUNKS] =
        (RecentChunk){~(address / CHUNK_SIZE), shadow_in_chunk(races, entry, 0)};
    return shadow_in_chunk(races, entry, address);
}

void shadow_forget_recent_chunks(Races *races)
{
    memset(races->recent_chunks, 0, sizeof races->recent_chunks);
}

int shadow_cell_to_replace(const Races *races, const ShadowCell *cells, ShadowCell own)
{
    int best = -1;
    unsigned least = own & (CELL_WRITE | CELL_SYNC) ? 5 : 3;
    for (int i = 0; i < CELLS_PER_GRANULE; i++) {
        const ShadowCell cell = cells[i];
        if (!cell)
            return i;
        const unsigned worth =
            cell & CELL_SYNC ? 5 : (cell & CELL_WRITE ? 3 : 1) + !is_ordered(races, cell);
        if (worth < least) {
            least = worth;
            best = i;
        }
    }
    return best;
}

typedef struct Visit {
    GuestAddr start, end;
    GranuleVisitor *visit;
    void *context;
} Visit;

static void visit_chunk(Races *races, uint64_t number, const Visit *visit)
{
    const GuestAddr start = max_u64(visit->start, number * CHUNK_SIZE);
    const GuestAddr end = min_u64(visit->end, (number + 1) * CHUNK_SIZE);
    const uint64_t entry =
        start < end ? races->tables->chunk_table[table_position(races, start)] : 0;
    for (GuestAddr at = align_down(start, GRANULE); entry && at < end;) {
        const ShadowCell *granule = shadow_in_chunk(races, entry, at);
        const GuestAddr page_end = min_u64(end, align_up(at + 1, GUEST_BYTES_PER_PAGE));
        const uint64_t offset = (uint64_t)((const uint8_t *)granule - races->shadow.bytes);
        if (!sparse_was_written(&races->shadow, offset))
            at = page_end;
        for (; at < page_end; at += GRANULE, granule += CELLS_PER_GRANULE) {
            if (!(granule[0] | granule[1] | granule[2] | granule[3]))
                continue;
            const unsigned from = at < start ? start - at : 0, to = min_u64(GRANULE, end - at);
            visit->visit(races, granule, at, (1U << to) - (1U << from), visit->context);
        }
    }
}

void shadow_visit(Races *races, GuestAddr start, uint64_t size, GranuleVisitor *visitor,
                  void *context)
{
    const Visit visit = {start, start + size, visitor, context};
    const uint32_t chunks = races->state->history.chunks;
    if (size / CHUNK_SIZE > chunks) {
        for (uint32_t i = 0; i < chunks; i++)
            visit_chunk(races, races->tables->chunk_numbers[i], &visit);
        return;
    }
    for (uint64_t number = start / CHUNK_SIZE; number * CHUNK_SIZE < visit.end; number++)
        visit_chunk(races, number, &visit);
}

static void clear_granule(Races *races, const ShadowCell *granule, GuestAddr address,
                          unsigned bytes, void *context)
{
    (void)address, (void)context;
    ShadowCell *cells = shadow_for_writing(races, granule);
    for (unsigned i = 0; i < CELLS_PER_GRANULE; i++) {
        cells[i] &= ~(ShadowCell)bytes;
        if (cells[i] & CELL_BYTES)
            continue;
        if (cells[i] & CELL_SYNC)
            sync_destroy(races, cell_id(cells[i]));
        cells[i] = 0;
    }
}

void shadow_clear(Races *races, GuestAddr start, uint64_t size)
{
    shadow_visit(races, start, size, clear_granule, NULL);
}
