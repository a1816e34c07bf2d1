/* Says why we cannot go on when a file shrinks under one of faultline's own mappings. */
#include "core/memory/internal.h"

#include "core/base/failure.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* It takes no heap and no lock, as the fault may have come at any moment. */
static bool read_line(int fd, char *line, size_t capacity)
{
    size_t length = 0;
    char byte = 0;
    while (read(fd, &byte, 1) == 1 && byte != '\n') {
        if (length + 1 < capacity)
            line[length++] = byte;
    }
    line[length] = '\0';
    return byte == '\n';
}

void fail_if_in_mapped_file(const void *address)
{
    const int fd = open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
    for (char line[1024], *rest; read_line(fd, line, sizeof line);) {
        const uintptr_t start = strtoul(line, &rest, 16), end = strtoul(rest + 1, NULL, 16);
        const char *path = strchr(line, '/');
        if (path && (uintptr_t)address - start < end - start)
            fatal("%s was overwritten or cut short while it was in use", path);
    }
    close(fd);
}
