/* Gives uninitialised values to the kernel, to a service and to a branch, unless it is `fixed`. */
// rom: -w
// rom fixed: -DFIXED
#include "roms/3ds/runtime/ctr.h"

#include <stdlib.h>
#include <string.h>

__attribute__((noipa)) static void *maybe_set(void *memory, size_t size)
{
#ifdef FIXED
    memset(memory, 0, size);
#endif
    return memory;
}

int main(void)
{
    u32 reset;
    u32 flags;
    maybe_set(&reset, sizeof reset);
    maybe_set(&flags, sizeof flags);
    SVC(SVC_CREATE_EVENT, 0, reset & RESET_STICKY);

    const u32 get_service_handle = 5;
    u32 name[2];
    memcpy(name, "ptm:u\0\0", sizeof name);
    Handle manager = SVC_VALUE(SVC_CONNECT_TO_PORT, 0, (u32) "srv:");
    request(manager, 1, WORDS(), WORDS(PROCESS_ID));
    request(manager, get_service_handle, WORDS(name[0], name[1], 5, flags & 1), WORDS());

    u8 *bytes = maybe_set(malloc(64), 64);
    if (bytes[9])
        svcSleepThread(1);
    free(bytes);
    return 0;
}
