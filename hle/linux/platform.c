/* What core needs to know about Linux. */
#include "hle/linux/system.h"

/* glibc's, from its sysdeps/unix/sysv/linux/{arm,aarch64}/setcontext.S. */
static const ContextLayout context_layouts[] = {
    [ARCH_ARM] = {ARM_LR, 32, 8, 16, 84},
    [ARCH_AARCH64] = {0, 0, 16, 32, 432},
};

static CacheFlush cache_flush_of_call(GuestMemory *memory, const Registers *regs,
                                      uint32_t svc_number)
{
    (void)memory, (void)svc_number;
    const uint32_t cacheflush = 0xf0002;
    if (regs->r[7] != cacheflush || regs->r[2])
        return (CacheFlush){0};
    return (CacheFlush){{regs->r[0], regs->r[1]}, true, true};
}

const Platform linux_platform = {
    .name = "linux",
    .title = "Linux",
    .number = 0,
    .has_processes = true,
    .has_signals = true,
    .has_dynamic_loader = true,
    .fixes_unaligned_multiples = true,
    .unaligned_consequence = "Linux answers with SIGBUS",
    .cache_flush_of_call = cache_flush_of_call,
    .how_to_flush_code = "__builtin___clear_cache(start, end)",
    .flushes_new_code_pages = true,
    .context_layouts = context_layouts,
    /* Between the heap and other mappings. */
    .spare_addresses =
        {[ARCH_ARM] = {0x20000000, 0x90000000}, [ARCH_AARCH64] = {0x100000000, 0x5000000000}},
    .gdb_osabi = "GNU/Linux",
};
