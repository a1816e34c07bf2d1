/* What core needs to know about the 3DS. */
#include "hle/horizon/system/system.h"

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
    .gdb_osabi = "none",
};
