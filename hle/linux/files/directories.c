/* Reading directories. */
#include "hle/linux/base/descriptors.h"
#include "hle/linux/files/files.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    /* A 32-bit guest gets smaller offsets as they are, and this plus an index for the others. */
    FIRST_MAPPED_OFFSET = 1 << 30,
    NAME_OFFSET = offsetof(struct dirent64, d_name),
    OLD_NAME_OFFSET = 10,
};

uint64_t inode_for_guest(const Process *process, uint64_t inode)
{
    const uint32_t folded = inode ^ (inode >> 32) * 0x9e3779b1U;
    return is_aarch64(process) || inode <= UINT32_MAX ? inode : max_u64(folded, 1);
}

/* ext4's offsets are 63-bit hashes, for which readdir on a 32-bit system fails. */
static int64_t offset_for_guest(Process *process, Descriptor *directory, int64_t offset)
{
    const size_t count = directory->offset_count;
    if (is_aarch64(process) || (uint64_t)offset < FIRST_MAPPED_OFFSET)
        return offset;
    if ((count & (count - 1)) == 0)
        directory->offsets =
            arena_resize(process->arena, directory->offsets, max_u64(2 * count, 1) * sizeof offset);
    directory->offsets[directory->offset_count++] = offset;
    return FIRST_MAPPED_OFFSET + count;
}

int64_t directory_offset_to_host(Process *process, int fd, int64_t offset)
{
    if ((size_t)fd >= process->descriptor_capacity)
        return offset;
    Descriptor *directory = &process->descriptors[fd];
    const uint64_t index = (uint64_t)offset - FIRST_MAPPED_OFFSET;
    if (offset == 0)
        directory->offset_count = 0; /* rewinddir ends what telldir gave */
    return index < directory->offset_count ? directory->offsets[index] : offset;
}

/* The host descriptor's offset counts the entries that have been listed. */
static int64_t list_threads(Call *call)
{
    static const char *const dots[] = {".", ".."};
    const int64_t listed = CALL_HOST(call, lseek, call->host[0], 0, SEEK_CUR);
    const size_t size = align_up(NAME_OFFSET + sizeof "4294967295", 8);
    int64_t used = 0, index = 0;
    const Thread *thread = TAILQ_FIRST(&call->process->threads);
    while (thread && used + size <= (size_t)call->host[2]) {
        if (thread->tracing.is_tracer) {
            thread = TAILQ_NEXT(thread, link);
            continue;
        }
        struct dirent64 entry = {thread->tid, index + 1, size, DT_DIR, ""};
        if (index < (int64_t)COUNT_OF(dots)) {
            snprintf(entry.d_name, sizeof entry.d_name, "%s", dots[index]);
        } else {
            snprintf(entry.d_name, sizeof entry.d_name, "%d", thread->tid);
            thread = TAILQ_NEXT(thread, link);
        }
        if (index++ < listed)
            continue;
        memcpy((char *)call->data[1] + used, &entry, size);
        used += size;
    }
    if (used)
        CALL_HOST(call, lseek, call->host[0], index, SEEK_SET);
    return thread && !used ? -EINVAL : used;
}

static size_t write_old_entry(char *out, const struct dirent64 *entry)
{
    const size_t length = strlen(entry->d_name);
    const uint16_t size = align_up(OLD_NAME_OFFSET + length + 2, 4);
    const uint32_t numbers[] = {entry->d_ino, entry->d_off};
    memset(out, 0, size);
    memcpy(out, numbers, sizeof numbers);
    memcpy(out + sizeof numbers, &size, sizeof size);
    memcpy(out + OLD_NAME_OFFSET, entry->d_name, length);
    out[size - 1] = entry->d_type;
    return size;
}

/* Converts in place, as no entry grows. */
static int64_t read_entries(Call *call, bool old_form)
{
    Process *process = call->process;
    Descriptor *directory = descriptor_get(process, call->host[0]);
    char *entries = call->data[1];
    if (!directory)
        return -EBADF;
    if (call->host[2] && !mem_accessible(process->memory, call->arg[1], 1, ACCESS_WRITE))
        return -EFAULT;
    int64_t kept = 0;
    while (kept == 0) {
        const int64_t size = directory->kind == DESCRIPTOR_THREAD_LIST
                                 ? list_threads(call)
                                 : host_call(process->host, SYS_getdents64, call->host);
        if (size <= 0)
            return size;
        struct dirent64 entry;
        for (int64_t at = 0; at < size; at += entry.d_reclen) {
            memcpy(&entry, entries + at, NAME_OFFSET);
            if (entry.d_reclen > sizeof entry)
                return -ENAMETOOLONG;
            memcpy(&entry, entries + at, entry.d_reclen);
            if (directory->kind == DESCRIPTOR_DESCRIPTOR_LIST && entry.d_name[0] != '.' &&
                host_descriptor_is_hidden(strtol(entry.d_name, NULL, 10)))
                continue;
            entry.d_ino = inode_for_guest(process, entry.d_ino);
            entry.d_off = offset_for_guest(process, directory, entry.d_off);
            if (old_form) {
                kept += write_old_entry(entries + kept, &entry);
            } else {
                memcpy(entries + kept, &entry, entry.d_reclen);
                kept += entry.d_reclen;
            }
        }
    }
    return kept;
}

int64_t sys_getdents64(Call *call)
{
    return read_entries(call, false);
}

int64_t sys_getdents(Call *call)
{
    return read_entries(call, true);
}
