/* Keeps counts in chunks, so that only code that has been reached takes memory. */
#include "core/tools/coverage/counts.h"

#include "core/base/containers.h"

#include <string.h>

enum {
    CODE_PER_CHUNK = 256,
    SHORTEST_INSTRUCTION = 2,
    CHUNK_BYTES = CODE_PER_CHUNK / SHORTEST_INSTRUCTION * sizeof(InstructionCounts),
};

struct CountChunk {
    GuestAddr key; /* the address of its first instruction */
    InstructionCounts *value;
};

InstructionCounts *counts_at(CountChunk **counts, GuestAddr address)
{
    GuestAddr start = align_down(address, CODE_PER_CHUNK);
    InstructionCounts *chunk = hmget(*counts, start);
    if (!chunk) {
        chunk = alloc_zeroed(1, CHUNK_BYTES);
        hmput(*counts, start, chunk);
    }
    return &chunk[(address - start) / SHORTEST_INSTRUCTION];
}

InstructionCounts counts_read(CountChunk *counts, GuestAddr address)
{
    GuestAddr start = align_down(address, CODE_PER_CHUNK);
    const InstructionCounts *chunk = counts ? hmget(counts, start) : NULL;
    return chunk ? chunk[(address - start) / SHORTEST_INSTRUCTION] : (InstructionCounts){0};
}

void counts_assign(CountChunk **counts, CountChunk *from)
{
    for (size_t i = 0; i < hmlenu(*counts); i++)
        memset((*counts)[i].value, 0, CHUNK_BYTES);
    for (size_t i = 0; i < hmlenu(from); i++)
        memcpy(counts_at(counts, from[i].key), from[i].value, CHUNK_BYTES);
}

void counts_free(CountChunk *counts)
{
    for (size_t i = 0; i < hmlenu(counts); i++)
        free(counts[i].value);
    hmfree(counts);
}
