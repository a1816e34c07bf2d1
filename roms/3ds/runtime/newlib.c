/* What newlib asks of a system. As in devkitARM, each stream goes to a device from a table. */
#include "roms/3ds/runtime/internal.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct Device {
    const char *name;
    size_t state_size;
    void *open, *close;
    ssize_t (*write)(struct _reent *context, void *file, const char *text, size_t length);
} Device;

_Noreturn void __ctru_exit(int status);

static char console_text[2048];
static size_t console_length;

typedef struct Console {
    const void *font;
    u16 first_character, character_count;
    void *pixels;
    int column, row;
} Console;

static Console default_console = {.character_count = 256, .column = 1, .row = 1};
Console *currentConsole = &default_console;

static ssize_t null_write(struct _reent *context, void *file, const char *text, size_t length)
{
    (void)context, (void)file, (void)text;
    return length;
}

static ssize_t con_write(struct _reent *context, void *file, const char *text, size_t length)
{
    (void)context, (void)file;
    for (size_t i = 0; i < length; i++)
        ((volatile char *)console_text)[console_length++ % sizeof console_text] = text[i];
    currentConsole->column += (int)length;
    return length;
}

static ssize_t debug_write(struct _reent *context, void *file, const char *text, size_t length)
{
    (void)context, (void)file;
    svcOutputDebugString(text, length);
    return length;
}

static const Device no_device = {.name = "stdnull", .write = null_write};
static const Device console_device = {.name = "con", .write = con_write};
static const Device debug_device = {.name = "svc", .write = debug_write};

const Device *devoptab_list[] = {&no_device, &no_device, &no_device};

void consoleInit(void)
{
    devoptab_list[STDOUT_FILENO] = devoptab_list[STDERR_FILENO] = &console_device;
    setvbuf(stdout, NULL, _IONBF, 0);
}

void consoleClear(void)
{
    currentConsole->column = 1;
}

void consoleDebugInit(void)
{
    devoptab_list[STDERR_FILENO] = &debug_device;
}

_ssize_t _write_r(struct _reent *context, int fd, const void *data, size_t length)
{
    if (fd < 0 || fd > STDERR_FILENO) {
        errno = EBADF;
        return -1;
    }
    return devoptab_list[fd]->write(context, NULL, data, length);
}

void *_sbrk(ptrdiff_t growth)
{
    if (growth > heap_end - heap_next) {
        errno = ENOMEM;
        return (void *)-1;
    }
    heap_next += growth;
    return heap_next - growth;
}

void _exit(int status)
{
    __ctru_exit(status);
}

int _fstat(int fd, struct stat *status)
{
    (void)fd;
    *status = (struct stat){.st_mode = S_IFCHR};
    return 0;
}

static int succeed(void)
{
    return 1;
}

static int refuse(void)
{
    errno = ENOSYS;
    return -1;
}

#define SAME_AS(target, name) int name(void) __attribute__((alias(#target)))
SAME_AS(succeed, _init);
SAME_AS(succeed, _fini);
SAME_AS(succeed, _isatty);
SAME_AS(succeed, _getpid);
SAME_AS(refuse, _open);
SAME_AS(refuse, _close);
SAME_AS(refuse, _read);
SAME_AS(refuse, _lseek);
SAME_AS(refuse, _kill);
