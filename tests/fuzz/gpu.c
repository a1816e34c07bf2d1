/* A GX command, and then a command list. The same bytes fill the memory that those can read. */
#include "tests/fuzz/caller.h"

#include "hle/horizon/kernel/memory.h"
#include "hle/horizon/kernel/thread.h"
#include "hle/horizon/video/gx.h"
#include "hle/horizon/video/pages.h"

#include <string.h>

enum {
    AREA = 128 << 10
};

static void run_command(Horizon *h, const uint32_t *words)
{
    GxCommand command = gx_start(h, words);
    if (command.list)
        list_finish(h, command.list);
}

void fuzz_gpu(const uint8_t *data, size_t size)
{
    static const char *const no_words[] = {NULL};
    static Caller caller = {.words = no_words};
    uint32_t words[GX_COMMAND_WORDS];
    if (size <= sizeof words || size > AREA)
        return;
    caller_begin(&caller, "../guests/3ds", data, size);
    Horizon *h = ((Thread *)caller_next(&caller)->owner)->horizon;
    memcpy(words, data, sizeof words);
    data += sizeof words;
    size -= sizeof words;
    REQUIRE(memory_map(h, LINEAR_START, 2 * AREA, PERM_RW,
                       &(Area){"linear heap", REGION_HEAP, MEMORY_CONTINUOUS}));
    for (size_t done = 0; done < AREA; done += size)
        device_write(h, LINEAR_START + done, data, size);
    /* gpu_random's vertices end where its buffers do, and its seeds end with them. */
    device_write(h, LINEAR_START + (96 << 10) - min_u64(size, 4096),
                 data + size - min_u64(size, 4096), min_u64(size, 4096));
    device_write(h, LINEAR_START + AREA, data, size);
    for (unsigned round = 0; round < 2; round++) {
        run_command(h, (uint32_t[GX_COMMAND_WORDS]){1, LINEAR_START + AREA, size});
        run_command(h, words);
    }
    pages_give_back(h, 0, UINT32_MAX, ACCESS_WRITE);
    caller_end(&caller);
}
