/*
 * String functions that have no name, and so no contract: all of them in a stripped static program,
 * and the dynamic loader's own copies. They read whole words and vectors, which may reach a little
 * beyond a block. Such a read is accepted only in code that has no source lines.
 */
#include "core/tools/heap/internal.h"

#include "core/base/containers.h"

enum {
    /* glibc's and newlib's functions read no further than this past the last byte that they need.
     */
    LOOK_AHEAD = 32,
    NEARBY_CODE = 256,
};

typedef struct Pattern {
    uint32_t mask, bits;
} Pattern;

/* Instructions that search many bytes at once for a zero or a match. */
static const Pattern a64_searches[] = {
    {0xbffffc00, 0x0e209800}, /* cmeq bytes, #0 */
    {0xbfe0fc00, 0x2e208c00}, /* cmeq bytes */
    {0xbfe0fc00, 0x2e20ac00}, /* uminp bytes */
    {0xffffffe0, 0xb200c3e0}, /* mov x, #0x0101010101010101 */
    {0xfffffc00, 0xb200d800}, /* orr x, x, #0x7f7f7f7f7f7f7f7f */
};
static const Pattern arm_searches[] = {
    {0x0ff00ff0, 0x06500f90}, /* uadd8 */
    {0x0ff00ff0, 0x06600ff0}, /* uqsub8 */
    {0xf0f0fff0, 0xf040fa80}, /* the same two in Thumb, as they lie in memory */
    {0xf0f0fff0, 0xf050fac0}, {0x0f10ffb0, 0x0810ff00}, /* vceq.i8 in Thumb */
    {0xffffffff, 0x01010101},
};

static bool searches_bytes(Machine *machine, GuestAddr pc)
{
    const bool is_64_bit = machine->target.arch == ARCH_AARCH64;
    const Pattern *patterns = is_64_bit ? a64_searches : arm_searches;
    const size_t count = is_64_bit ? COUNT_OF(a64_searches) : COUNT_OF(arm_searches);
    for (GuestAddr at = pc - NEARBY_CODE; at != pc + NEARBY_CODE; at += is_64_bit ? 4 : 2) {
        uint32_t word;
        for (size_t i = 0; i < count && (i || mem_peek(machine->memory, at, &word, sizeof word));
             i++) {
            if ((word & patterns[i].mask) == patterns[i].bits)
                return true;
        }
    }
    return false;
}

CodeFacts *facts_at(Heap *heap, GuestAddr pc)
{
    CodeFacts *known = hmgetp_null(heap->code, pc);
    if (known)
        return known;
    SourcePlace place;
    symbols_locate(heap->machine->symbols, pc, &place, 1);
    /* A separate debug file gives the C library's assembly lines too. */
    const char *suffix = place.line && place.file ? strrchr(place.file, '.') : NULL;
    const bool has_line = place.line && !(suffix && strcmp(suffix, ".S") == 0);
    hmputs(heap->code,
           ((CodeFacts){pc, CHECKING_INLINE, has_line,
                        !has_line && searches_bytes(heap->machine, pc), FINDING_KIND_COUNT}));
    return hmgetp(heap->code, pc);
}

static bool has_clear_byte(const Shadow *shadow, GuestAddr start, GuestAddr end)
{
    while (start < end && shadow_is_marked(shadow, start))
        start++;
    return start < end;
}

bool is_harmless_overread(const Heap *heap, const CodeFacts *facts, GuestAddr address,
                          unsigned size)
{
    const unsigned vector = 16;
    const GuestAddr end = address + size;
    if (size < 4)
        return false;
    /* An aligned read cannot fault if part of it is valid. Vectorising compilers know that too. */
    if (address % size == 0 && (size >= vector || !facts->has_line) &&
        has_clear_byte(&heap->shadow, address, end))
        return true;
    /* A search may also round its start down to a pair of vectors. */
    return facts->searches_bytes &&
           has_clear_byte(&heap->shadow, address - LOOK_AHEAD,
                          size >= vector ? align_up(end, LOOK_AHEAD) : end);
}
