/*
 * Replaces shared mappings with private copies. It works from the host's list of mappings, which
 * has those that snapshots keep aside as well.
 */
#include "core/memory/unshare.h"

#include "core/base/containers.h"
#include "core/memory/internal.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    MOST_COPIED_BYTES = 1 << 30
};

typedef struct SharedMapping {
    uint8_t *start;
    size_t size;
    off_t offset;
    int protection;
    uint64_t object; /* its device and inode */
} SharedMapping;

static bool list_shared(SharedMapping **mappings)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    char *line = NULL;
    for (size_t capacity = 0; maps && getline(&line, &capacity, maps) > 0;) {
        char *at = line;
        const uintptr_t start = strtoull(at, &at, 16);
        const uintptr_t end = strtoull(at + 1, &at, 16);
        const char *rights = at + 1;
        const off_t offset = (off_t)strtoull(rights + strlen("rwxs"), &at, 16);
        const uint64_t major = strtoull(at, &at, 16);
        const uint64_t minor = strtoull(at + 1, &at, 16);
        const int protection = (rights[0] == 'r' ? PROT_READ : 0) |
                               (rights[1] == 'w' ? PROT_WRITE : 0) |
                               (rights[2] == 'x' ? PROT_EXEC : 0);
        // NOLINTNEXTLINE(performance-no-int-to-ptr)
        const SharedMapping mapping = {(uint8_t *)start, end - start, offset, protection,
                                       (major << 52 | minor << 40) ^ strtoull(at, NULL, 10)};
        if (rights[3] == 's')
            arrput(*mappings, mapping);
    }
    free(line);
    return maps && fclose(maps) == 0;
}

/* One that can never be written is left as it is. A file may end before its mapping does. */
static bool replace(const SharedMapping *mapping, int fd, size_t *copied)
{
    if (mprotect(mapping->start, mapping->size, PROT_READ | PROT_WRITE) != 0)
        return errno == EACCES;
    const off_t end = mapping->offset + (off_t)mapping->size;
    *copied += mapping->size;
    return *copied <= MOST_COPIED_BYTES &&
           (lseek(fd, 0, SEEK_END) >= end || ftruncate(fd, end) == 0) &&
           (pwrite(fd, mapping->start, mapping->size, mapping->offset) >= 0 || errno == EFAULT) &&
           mmap(mapping->start, mapping->size, mapping->protection, MAP_SHARED | MAP_FIXED, fd,
                mapping->offset) != MAP_FAILED;
}

bool mem_stop_sharing(void)
{
    SharedMapping *mappings = NULL;
    /* A bare root has no /proc to ask. */
    bool whole = list_shared(&mappings) || !backing_was_ever_shared();
    size_t copied = 0;
    while (whole && arrlenu(mappings)) {
        const uint64_t object = mappings[0].object;
        const int fd = memfd_create("faultline", MFD_CLOEXEC);
        for (size_t i = arrlenu(mappings); i-- > 0;) {
            if (mappings[i].object == object) {
                whole = whole && replace(&mappings[i], fd, &copied);
                arrdelswap(mappings, i);
            }
        }
        close(fd);
    }
    arrfree(mappings);
    return whole;
}
