/* Tells the cache tool of flushes, and reports what a device would read stale. */
#include "hle/horizon/video/data_cache.h"

#include "core/tools/cache/cache.h"

#include <inttypes.h>

static const Mistake unflushed = {
    CONSOLE_READS_STALE_DATA, "flush it first, with GSPGPU_FlushDataCache or DSP_FlushDataCache"};

static Tool *tool_of(const Horizon *h)
{
    return machine_tool(h->machine, &cache_tool);
}

/* Devices reach only linear memory and VRAM, and the processor does not cache VRAM. */
void data_cache_attach(Horizon *h)
{
    if (tool_of(h))
        cache_follow(tool_of(h), LINEAR_START, LINEAR_END);
}

void data_cache_flush(Horizon *h, uint32_t address, uint64_t size)
{
    if (tool_of(h))
        cache_flush(tool_of(h), address, size);
}

Result data_cache_serve(Horizon *h, IpcRequest *request)
{
    data_cache_flush(h, (uint32_t)request->in[0].number, request->in[1].number);
    return RESULT_OK;
}

void data_cache_check(Horizon *h, const CommandOrigin *origin, const char *reading,
                      uint32_t address, uint32_t size)
{
    Unflushed found = tool_of(h) ? cache_find_unflushed(tool_of(h), address, size) : (Unflushed){0};
    if (found.bytes == 0)
        return;
    Diagnostic diagnostic = {0};
    note_mistake(&diagnostic, &unflushed,
                 "%s at 0x%08x with unflushed bytes: %" PRIu64 " of %u, the first at 0x%08" PRIx64,
                 reading, address, found.bytes, size, found.first);
    const CommandOrigin writer = {.count = 1, .calls = {{.pc = found.writer}}};
    misuse_report_with_cause(h, origin, &diagnostic, "the first was written in", &writer);
}

void data_cache_check_without_origin(Horizon *h, const char *reading, uint32_t address,
                                     uint32_t size)
{
    const Thread *first = TAILQ_FIRST(&h->threads);
    if (!tool_of(h) || !first)
        return;
    CommandOrigin origin = command_origin(h, first->task->thread);
    data_cache_check(h, &origin, reading, address, size);
}
