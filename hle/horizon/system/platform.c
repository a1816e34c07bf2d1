/* What core needs to know about the 3DS. */
#include "hle/horizon/system/system.h"

static CacheFlush cleaning(uint64_t start, uint64_t size)
{
    return (CacheFlush){{start, start + size}, .cleans_data = true};
}

/* FlushDataCache of gsp::Gpu, dsp::DSP and csnd:SND, by its header. */
static CacheFlush cache_flush_of_request(GuestMemory *memory, const Registers *regs)
{
    const unsigned message_offset = 0x80;
    uint32_t words[3] = {0};
    (void)!mem_peek(memory, regs->tls + message_offset, words, sizeof words);
    const bool flushes = words[0] == 0x80082 || words[0] == 0x130082 || words[0] == 0x90082;
    return cleaning(words[1], flushes ? words[2] : 0);
}

/* It goes by the registers and not by what the system does, so that it works on a replay too. */
static CacheFlush cache_flush_of_call(GuestMemory *memory, const Registers *regs,
                                      uint32_t svc_number)
{
    const uint64_t *r = regs->r;
    switch (svc_number) {
    case 0x32: /* SendSyncRequest */
        return cache_flush_of_request(memory, regs);
    case 0x53: /* StoreProcessDataCache */
    case 0x54: /* FlushProcessDataCache */
        return cleaning(r[1], r[2]);
    case 0x91: /* FlushDataCacheRange */
        return cleaning(r[0], r[1]);
    case 0x92: /* FlushEntireDataCache */
        return cleaning(0, UINT32_MAX);
    case 0x93: /* InvalidateInstructionCacheRange */
        return (CacheFlush){{r[0], r[0] + r[1]}, .invalidates_code = true};
    case 0x94: /* InvalidateEntireInstructionCache */
        return (CacheFlush){{0, UINT32_MAX}, .invalidates_code = true};
    default:
        return (CacheFlush){0};
    }
}

const Platform horizon_platform = {
    .name = "3ds",
    .title = "the 3DS's system",
    .number = 1,
    .starts_on_loader_stack = true,
    .has_fixed_heap = true,
    .is_always_seeded = true,
    .locks_may_lack_barriers = true,
    .unaligned_consequence = "a 3DS stops with a data abort",
    .thread_pointer_offset = 0x0c,                              /* in libctru's ThreadVars */
    .spare_addresses = {[ARCH_ARM] = {0x40000000, 0xf0000000}}, /* above all that the system maps */
    .cache_flush_of_call = cache_flush_of_call,
    .how_to_flush_code = "svcFlushProcessDataCache and then svcInvalidateInstructionCacheRange",
    .gdb_osabi = "none",
};
