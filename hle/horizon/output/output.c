/* Routes the program's text to the frontend, the recording and the script. */
#include "hle/horizon/output/output.h"

#include "core/base/alloc.h"
#include "core/tools/tests/lines.h"
#include "hle/horizon/output/console.h"
#include "hle/horizon/progress.h"

#include <stdlib.h>
#include <string.h>
#include <zlib.h>

enum {
    CHUNK_SIZE = 4096,
    KEPT_LINE_SIZE = 256
};

typedef struct Output {
    Console console;
    OutputListener *listener;
    bool wrote_to_terminal;
    struct {
        char text[KEPT_LINE_SIZE];
        size_t length;
    } lines[2]; /* the start of each stream's unfinished line */
    char panic_line[KEPT_LINE_SIZE];
    char failed_test_line[KEPT_LINE_SIZE]; /* the first */
    char buffered[CHUNK_SIZE];             /* for stdout */
    size_t buffered_size;
} Output;

void output_flush(Horizon *h)
{
    const HorizonFrontend *frontend = &h->options->frontend;
    if (!h->output || h->output->buffered_size == 0)
        return;
    frontend->write(frontend->context, GUEST_STDOUT, h->output->buffered, h->output->buffered_size);
    h->output->buffered_size = 0;
}

static void deliver(Horizon *h, GuestStream stream, const char *text, size_t size)
{
    const HorizonFrontend *frontend = &h->options->frontend;
    static const OutputStream recorded[] = {[GUEST_STDOUT] = STREAM_STDOUT,
                                            [GUEST_STDERR] = STREAM_STDERR,
                                            [GUEST_MESSAGE] = STREAM_MESSAGE};
    machine_note_output(h->machine, recorded[stream], text, size);
    if (size == 0 || !frontend->write)
        return;
    /* libctru's console is unbuffered, and games print hundreds of pieces in each frame. */
    Output *output = h->output;
    if (stream == GUEST_STDOUT && frontend->may_buffer_stdout && !h->machine->options.traces &&
        size <= sizeof output->buffered - output->buffered_size) {
        memcpy(output->buffered + output->buffered_size, text, size);
        output->buffered_size += size;
        return;
    }
    output_flush(h);
    frontend->write(frontend->context, stream, text, size);
}

static void end_line(Output *output, GuestStream stream)
{
    char line[KEPT_LINE_SIZE];
    *(char *)mempcpy(line, output->lines[stream].text, output->lines[stream].length) = '\0';
    const char *start = strstr(line, "thread '");
    if (!output->panic_line[0] && start && strstr(start, " panicked at "))
        memcpy(output->panic_line, start, strlen(start) + 1);
    TestLineKind kind = test_line_parse(line).kind;
    if (!output->failed_test_line[0] &&
        (kind == TEST_LINE_FAILED || kind == TEST_LINE_SUITE_FAILED))
        memcpy(output->failed_test_line, line, strlen(line) + 1);
    /* The harness has judged every panic so far, and some tests are meant to have one. */
    if (kind == TEST_LINE_SUITE_PASSED || kind == TEST_LINE_SUITE_FAILED)
        output->panic_line[0] = '\0';
}

static void observe(Horizon *h, GuestStream stream, const char *text, size_t size)
{
    Output *output = h->output;
    size_t *length = &output->lines[stream].length;
    for (size_t i = 0; i < size; i++) {
        if (text[i] == '\n') {
            end_line(output, stream);
            *length = 0;
        } else if (*length < KEPT_LINE_SIZE - 1) {
            output->lines[stream].text[(*length)++] = text[i];
        }
    }
    if (output->listener)
        output->listener(h, text, size);
    /* A line that grows by the same dot again and again is still progress. */
    if (size)
        progress_note_output(h, crc32_z(*length, (const Bytef *)text, size));
}

static void write_console(Horizon *h, const char *text, size_t size)
{
    bool terminal = h->options->frontend.stdout_is_terminal;
    char plain[CHUNK_SIZE];
    for (size_t done = 0; done < size; done += CHUNK_SIZE) {
        size_t length = console_flatten(&h->output->console, text + done,
                                        min_u64(size - done, CHUNK_SIZE), plain);
        observe(h, GUEST_STDOUT, plain, length);
        if (!terminal)
            deliver(h, GUEST_STDOUT, plain, length);
    }
    if (terminal)
        deliver(h, GUEST_STDOUT, text, size);
    h->output->wrote_to_terminal |= terminal;
}

static void end_stderr_line(Horizon *h)
{
    if (h->output->lines[GUEST_STDERR].length > 0)
        output_write(h, CHANNEL_STDERR, "\n", 1);
}

static void write_message(Horizon *h, const char *text, size_t size)
{
    /* Some programs count the terminator. */
    size = strnlen(text, size);
    end_stderr_line(h);
    observe(h, GUEST_STDERR, text, size);
    if (size && text[size - 1] != '\n')
        observe(h, GUEST_STDERR, "\n", 1);
    deliver(h, GUEST_MESSAGE, text, size);
}

void output_listen(Horizon *h, OutputListener *listener)
{
    STATE(h, output)->listener = listener;
}

void output_write(Horizon *h, Channel channel, const char *text, size_t size)
{
    GuestStream stream = channel == CHANNEL_STDOUT ? GUEST_STDOUT : GUEST_STDERR;
    STATE(h, output);
    if (channel == CHANNEL_CONSOLE) {
        write_console(h, text, size);
    } else if (channel == CHANNEL_DEBUG) {
        write_message(h, text, size);
    } else {
        observe(h, stream, text, size);
        deliver(h, stream, text, size);
    }
}

bool output_from_guest(Horizon *h, Channel channel, uint32_t address, uint32_t size)
{
    if (mem_accessible(h->memory, address, size, ACCESS_READ) < size)
        return false;
    char *text = alloc_resize(NULL, (size_t)size + 1);
    mem_note_use(h->memory, ACCESS_READ, address, size);
    device_read(h, address, text, size);
    output_write(h, channel, text, size);
    free(text);
    return true;
}

void output_change_console(Horizon *h)
{
    if (STATE(h, output)->console.line_open)
        write_console(h, "\n", 1);
}

/* A console has no exit status, so its test runners need not set one. */
static void report_failed_test(Horizon *h)
{
    Output *output = h->output;
    end_line(output, GUEST_STDOUT);
    end_line(output, GUEST_STDERR);
    if (!output->failed_test_line[0] || h->exit_status != 0)
        return;
    Finding *finding = finding_create(FINDING_FAILED_TEST);
    finding_message(finding, "the program says that a test failed: %s", output->failed_test_line);
    findings_add(h->machine, finding);
}

void output_finish(Horizon *h)
{
    static const char usual_colours[] = "\x1b[0m";
    Output *output = STATE(h, output);
    if (output->wrote_to_terminal)
        deliver(h, GUEST_STDOUT, usual_colours, strlen(usual_colours));
    output_change_console(h);
    if (h->machine->outcome.kind != OUTCOME_CRASH)
        report_failed_test(h);
    /* So that the report starts on a line of its own. */
    if (h->machine->outcome.kind != OUTCOME_EXIT)
        end_stderr_line(h);
    output_flush(h);
}

const char *output_panic_line(Horizon *h)
{
    Output *output = STATE(h, output);
    end_line(output, GUEST_STDOUT);
    end_line(output, GUEST_STDERR);
    return output->panic_line[0] ? output->panic_line : NULL;
}
