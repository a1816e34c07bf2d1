/* The input is a session with the GDB stub: a request on each line. */
#include "tests/fuzz/targets.h"

#include "core/base/containers.h"
#include "frontend/gdb/stub.h"

#include <string.h>

enum {
    MOST_REQUESTS = 64
};

/* Whatever a request says, GDB must be able to read the reply. */
static void check_reply(void *context, const uint8_t *data, size_t size)
{
    (void)context;
    uint8_t *framed = NULL;
    packet_frame(&framed, data, size);
    Packet packet = packet_parse(framed, arrlenu(framed));
    REQUIRE(packet.kind == PACKET_DATA || size > LARGEST_PACKET);
    arrfree(framed);
}

static void serve(Stub *stub, const char *line, size_t size)
{
    static const char monitor[] = "monitor ";
    const size_t skipped = strlen(monitor);
    uint8_t *request = NULL;
    /* The commands of the debugger's console are in hex, where a fuzzer would not find them. */
    if (size > skipped && memcmp(line, monitor, skipped) == 0) {
        packet_put(&request, "qRcmd,");
        packet_put_hex(&request, line + skipped, size - skipped);
    }
    stub_serve(stub, request ? reader_of(request, arrlenu(request))
                             : reader_of((const uint8_t *)line, size));
    arrfree(request);
}

void fuzz_gdb(const uint8_t *data, size_t size)
{
    static const char *const programs[] = {"../guests/armhf", "../guests/arm64"};
    for (size_t at = 0, step = 1; step && at < size; at += step) {
        step = packet_parse(data + at, size - at).length;
        REQUIRE(step <= size - at);
    }

    RunOptions options = throwaway_options(programs[size % COUNT_OF(programs)]);
    Run *run = start_guest(&options);
    REQUIRE(run);
    Debugger *debugger = debugger_for_live(run->machine, run_live_system(run));
    Shell shell;
    shell_init(&shell, debugger);
    Stub stub = stub_create(&shell, check_reply, NULL);
    const char *line = (const char *)data, *end = line + size;
    for (int i = 0; i < MOST_REQUESTS && line < end && stub.state == STUB_SERVING; i++) {
        const char *line_end = memchr(line, '\n', end - line);
        serve(&stub, line, (line_end ? line_end : end) - line);
        line = line_end ? line_end + 1 : end;
    }
    stub_finish(&stub);
    debugger_destroy(debugger);
    run_destroy(run);
}
