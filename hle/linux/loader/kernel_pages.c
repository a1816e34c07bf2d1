/* The code that the kernel maps into every process. */
#include "hle/linux/loader/loader.h"
#include "hle/linux/memory/memory.h"

#define HELPER_PAGE 0xffff0000U

static const uint32_t compare_exchange_64[] = {
    0xe92d00f0, /*    push   {r4-r7} */
    0xe8900030, /*    ldm    r0, {r4, r5} */
    0xe89100c0, /*    ldm    r1, {r6, r7} */
    0xe1b20f9f, /* 1: ldrexd r0, r1, [r2] */
    0xe0200004, /*    eor    r0, r0, r4 */
    0xe0211005, /*    eor    r1, r1, r5 */
    0xe1903001, /*    orrs   r3, r0, r1 */
    0x1a000002, /*    bne    2f */
    0xe1a23f96, /*    strexd r3, r6, r7, [r2] */
    0xe3530000, /*    cmp    r3, #0 */
    0x1afffff7, /*    bne    1b */
    0xe2730000, /* 2: rsbs   r0, r3, #0 */
    0xe8bd00f0, /*    pop    {r4-r7} */
    0xe12fff1e, /*    bx     lr */
};
static const uint32_t memory_barrier[] = {
    0xee070fba, /* mcr p15, 0, r0, c7, c10, 5 */
    0xe12fff1e, /* bx  lr */
};
static const uint32_t compare_exchange[] = {
    0xe1923f9f, /* 1: ldrex r3, [r2] */
    0xe0333000, /*    eors  r3, r3, r0 */
    0x1a000002, /*    bne   2f */
    0xe1823f91, /*    strex r3, r1, [r2] */
    0xe3530000, /*    cmp   r3, #0 */
    0x1afffff9, /*    bne   1b */
    0xe2730000, /* 2: rsbs  r0, r3, #0 */
    0xe12fff1e, /*    bx    lr */
};
static const uint32_t get_tls[] = {
    0xee1d0f70, /* mrc p15, 0, r0, c13, c0, 3 */
    0xe12fff1e, /* bx  lr */
};
static const uint32_t helper_version[] = {5};

static const struct {
    uint32_t address;
    const uint32_t *code;
    size_t size;
} helpers[] = {
    {0xffff0f60, compare_exchange_64, sizeof compare_exchange_64},
    {0xffff0fa0, memory_barrier, sizeof memory_barrier},
    {0xffff0fc0, compare_exchange, sizeof compare_exchange},
    {0xffff0fe0, get_tls, sizeof get_tls},
    {0xffff0ffc, helper_version, sizeof helper_version},
};

/* Unwinders know a signal frame by these very instructions. */
enum {
    FIRST_RETURN = 16
};
static const uint32_t signal_returns[][4] = {
    /* mov r7, #119; svc 0; mov r7, #173; svc 0 */
    [ARCH_ARM] = {0xe3a07077, 0xef000000, 0xe3a070ad, 0xef000000},
    /* nop; nop; mov x8, #139; svc 0 */
    [ARCH_AARCH64] = {0xd503201f, 0xd503201f, 0xd2801168, 0xd4000001},
};

static bool map_page(Process *process, GuestAddr address, const char *name)
{
    const Region page = {.start = address,
                         .end = address + page_size(process),
                         .permissions = PERM_RX,
                         .kind = REGION_SYSTEM,
                         .name = name};
    return address && mem_map(process->memory, &page, -1) == 0;
}

bool kernel_pages_map(Process *process)
{
    const GuestAddr page = mapping_find_free(process, page_size(process));
    process->space.signal_return = page + FIRST_RETURN;
    process->space.rt_signal_return = page + FIRST_RETURN + sizeof signal_returns[0] / 2;
    bool mapped = map_page(process, page, "sigpage") &&
                  mem_poke(process->memory, page + FIRST_RETURN, signal_returns[process->arch],
                           sizeof signal_returns[0]);
    if (!mapped || is_aarch64(process))
        return mapped;
    mapped = map_page(process, HELPER_PAGE, "vectors");
    for (size_t i = 0; mapped && i < COUNT_OF(helpers); i++)
        mapped = mem_poke(process->memory, helpers[i].address, helpers[i].code, helpers[i].size);
    return mapped;
}
