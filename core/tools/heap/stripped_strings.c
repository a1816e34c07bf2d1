/*
 * String functions that have no name, and so no contract: all of them in a stripped static program,
 * and the dynamic loader's own copies. They read whole words and vectors, which may reach a little
 * beyond a block. Such a read is accepted only in code that has no source lines.
 */
#include "core/tools/heap/internal.h"

#include "core/base/containers.h"
#include "core/program/strings/stripped.h"

enum {
    /* glibc and newlib read no further than this past the last byte that they need. */
    LOOK_AHEAD = 32,
    VECTOR_SIZE = 16,
};

InstructionInfo *instruction_info(Heap *heap, GuestAddr pc)
{
    InstructionInfo *known = hmgetp_null(heap->code, pc);
    if (known)
        return known;
    SourcePlace place;
    symbols_locate(heap->machine->symbols, pc, &place, 1);
    /* A separate debug file gives the C library's assembly lines too. */
    const char *suffix = place.line && place.file ? strrchr(place.file, '.') : NULL;
    const bool has_line = place.line && !(suffix && strcmp(suffix, ".S") == 0);
    address_filter_add(&heap->known_code, pc);
    hmputs(heap->code,
           ((InstructionInfo){pc, CHECK_INLINE, has_line,
                              !has_line && code_searches_bytes(heap->machine->memory,
                                                               heap->machine->target.arch, pc),
                              FINDING_KIND_COUNT}));
    return hmgetp(heap->code, pc);
}

static bool has_clear_byte(const Shadow *shadow, GuestAddr start, GuestAddr end)
{
    while (start < end && shadow_is_poisoned(shadow, start))
        start++;
    return start < end;
}

/* glibc's `strspn` and `strcspn` keep a table of 256 bytes, and read each word byte by byte. */
static bool is_span_of_set(const Heap *heap, const GuestThread *thread, GuestAddr address)
{
    const uint64_t table = 256;
    const uint64_t besides = 96;
    const GuestAddr word = align_down(address, 4);
    char bytes[4];
    OpenCall call;
    const uint64_t valid = shadow_clear_bytes(&heap->shadow, word, sizeof bytes);
    return stack_open_call(machine_thread_stack(heap->machine, thread), thread->regs.sp, 0,
                           &call) &&
           call.sp - thread->regs.sp - table <= besides && valid &&
           mem_peek(heap->machine->memory, word, bytes, valid) && memchr(bytes, 0, valid);
}

/* A search may also round its start down to a pair of vectors. */
bool is_within_look_ahead(const Shadow *shadow, GuestAddr address, unsigned size)
{
    const GuestAddr end = address + size;
    return size >= 4 && has_clear_byte(shadow, address - LOOK_AHEAD,
                                       size >= VECTOR_SIZE ? align_up(end, LOOK_AHEAD) : end);
}

bool is_harmless_overread(const Heap *heap, const GuestThread *thread, const InstructionInfo *info,
                          GuestAddr address, unsigned size)
{
    const GuestAddr end = address + size;
    if (size == 2 && info->searches_bytes && !shadow_is_poisoned(&heap->shadow, address))
        return true;
    if (size < 4)
        return !info->has_line && is_span_of_set(heap, thread, address);
    /* An aligned read cannot fault if part of it is valid. Vectorising compilers know that too. */
    if (address % size == 0 && (size >= VECTOR_SIZE || !info->has_line) &&
        has_clear_byte(&heap->shadow, address, end))
        return true;
    /* `memcpy` reads several aligned words at once from a source that is not aligned. */
    if (!info->has_line && address % 4 == 0 && size % 4 == 0 &&
        shadow_clear_bytes(&heap->shadow, address, size) > size - 4)
        return true;
    return info->searches_bytes && is_within_look_ahead(&heap->shadow, address, size);
}
