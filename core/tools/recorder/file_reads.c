/*
 * Journals large reads by reference to their file. Copying all that a program reads would cost as
 * much as reading it. So once a run has read a fair amount, its large reads of files that are not
 * being changed are journaled as references. A replay reads those files again, and stops if one has
 * changed.
 */
#include "core/tools/recorder/file_reads.h"

#include "core/base/clock.h"

#include <string.h>
#include <sys/sysmacros.h>
#include <unistd.h>

enum {
    /* Small inputs are always copied, so that it does not matter what becomes of their files. */
    BYTES_ALWAYS_COPIED = 2 << 20,
    SMALLEST_READ = 1 << 10,
    /* Larger than what files in /proc and /sys claim, whose contents change unseen. */
    SMALLEST_FILE = 64 << 10,
    /* Asking about a pipe at every read would cost more than the copy. */
    READS_BETWEEN_CHECKS = 64,
    SETTLED_NS = 50 * 1000 * 1000,
};

uint64_t file_read_sample(GuestMemory *memory, GuestAddr address, uint64_t size)
{
    uint64_t first = 0;
    uint64_t last = 0;
    const bool has_both = mem_peek(memory, address, &first, sizeof first) &&
                          mem_peek(memory, address + size - sizeof last, &last, sizeof last);
    return has_both ? (first * 0x9e3779b97f4a7c15 + last) * 0x9e3779b97f4a7c15 >> 36 : 0;
}

/* Whether a change from now on would give it another time. Some file systems count in seconds. */
static bool has_settled(const struct stat *status)
{
    const struct timespec changed = status->st_mtim;
    const uint64_t margin = changed.tv_nsec ? SETTLED_NS : 3ULL * SECOND_NS;
    return (uint64_t)changed.tv_sec * SECOND_NS + changed.tv_nsec + margin <
           clock_ns(CLOCK_REALTIME);
}

static bool can_be_read_again(const struct stat *status)
{
    const dev_t zero_device = makedev(1, 5);
    if (S_ISCHR(status->st_mode))
        return status->st_rdev == zero_device;
    return S_ISREG(status->st_mode) && status->st_size >= SMALLEST_FILE && has_settled(status);
}

static void identify(FileReads *reads, int fd)
{
    struct stat status;
    const struct stat *known = &reads->file.status;
    const bool is_fit = fstat(fd, &status) == 0 && can_be_read_again(&status);
    const bool is_known = is_fit && reads->is_usable && status.st_dev == known->st_dev &&
                          status.st_ino == known->st_ino && status.st_size == known->st_size &&
                          memcmp(&status.st_mtim, &known->st_mtim, sizeof status.st_mtim) == 0;
    reads->fd = fd;
    reads->unchecked_reads = 0;
    reads->is_usable = is_known || (is_fit && file_reference_take(&reads->file, fd, &status, NULL));
}

/*
 * Only another system call could have moved the position, or closed the descriptor. After one, a
 * position that is still as expected shows that neither happened.
 */
static uint64_t offset_of_read(FileReads *reads, const MemoryChange *change, uint64_t call)
{
    const uint64_t size = change->region.end - change->region.start;
    const bool is_same = change->fd == reads->fd && reads->call;
    const bool follows = is_same && call == reads->call + 1;
    uint64_t offset = change->region.file_offset;
    if (offset != UINT64_MAX) {
        if (!follows)
            identify(reads, change->fd);
        reads->position = UINT64_MAX;
        return offset;
    }
    offset = follows && reads->position != UINT64_MAX ? reads->position
                                                      : lseek(change->fd, 0, SEEK_CUR) - size;
    if (!is_same || offset != reads->position)
        identify(reads, change->fd);
    reads->position = offset + size;
    return S_ISCHR(reads->file.status.st_mode) ? 0 : offset;
}

bool file_reads_add(FileReads *reads, Journal *journal, GuestMemory *memory,
                    const MemoryChange *change, uint64_t call)
{
    const GuestAddr address = change->region.start;
    const uint64_t size = change->region.end - address;
    if (size < SMALLEST_READ || (reads->copied_bytes += size) <= BYTES_ALWAYS_COPIED)
        return false;
    if (change->fd == reads->fd && reads->call && !reads->is_usable) {
        if (++reads->unchecked_reads < READS_BETWEEN_CHECKS)
            return false;
        reads->call = 0;
    }
    const uint64_t offset = offset_of_read(reads, change, call);
    reads->call = call;
    if (!reads->is_usable)
        return false;
    file_reference_add(&reads->file, journal);
    JOURNAL_ADD(journal, RECORD_FILE_READ, 0, address, size, offset,
                file_read_sample(memory, address, size));
    return true;
}
