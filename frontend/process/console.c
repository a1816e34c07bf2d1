/* Writes faultline's own messages to its hidden copy of stderr. */
#include "frontend/process/console.h"

#include "core/base/alloc.h"
#include "core/base/printable.h"
#include "frontend/process/descriptor.h"
#include "hle/host/host.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int console = STDERR_FILENO;
static FILE *output_stream;
static int output_error;

void console_open(void)
{
    console = hidden_copy(STDERR_FILENO);
}

void console_adopt(int fd)
{
    console = fd;
}

void console_release_pipe(void)
{
    struct stat status;
    if (console > STDERR_FILENO && fstat(console, &status) == 0 &&
        (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode))) {
        host_close_hidden(console);
        console = STDERR_FILENO;
    }
}

int console_descriptor(void)
{
    return console;
}

bool descriptor_has_colour(int fd)
{
    const char *refusal = getenv("NO_COLOR");
    const char *terminal = getenv("TERM");
    return !(refusal && refusal[0]) && !(terminal && strcmp(terminal, "dumb") == 0) && isatty(fd);
}

bool console_has_colour(void)
{
    return descriptor_has_colour(console);
}

void console_write(const char *text, size_t size)
{
    /* If this fails, there is nowhere left to say so. */
    (void)write_whole(console, text, size);
}

static void write_line(const char *prefix, const char *text)
{
    char *safe = printable(text);
    char *line = alloc_printf("%s%s\n", prefix, safe);
    console_write(line, strlen(line));
    free(line);
    free(safe);
}

void console_guest_text(const char *text, size_t size)
{
    char *copy = alloc_printf("%.*s", (int)min_u64(size, INT32_MAX), text);
    for (char *rest = copy; rest && *rest;)
        write_line("", strsep(&rest, "\n"));
    free(copy);
}

void console_output(const void *data, size_t size)
{
    if (!output_error)
        output_error = write_whole(STDOUT_FILENO, data, size);
}

static ssize_t write_output(void *cookie, const char *data, size_t size)
{
    (void)cookie;
    console_output(data, size);
    return (ssize_t)size;
}

FILE *console_output_stream(void)
{
    if (!output_stream)
        output_stream =
            alloc_checked(fopencookie(NULL, "w", (cookie_io_functions_t){.write = write_output}));
    return output_stream;
}

bool console_output_arrived(Failure *failure)
{
    if (output_stream)
        (void)fflush(output_stream);
    return !output_error || output_error == EPIPE ||
           fail(failure, STATUS_OWN_FAILURE, "cannot write to stdout: %s", strerror(output_error));
}

int console_failure(const Failure *failure)
{
    write_line("faultline: ", failure->message);
    return failure->status;
}
