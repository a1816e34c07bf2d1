/* The bytes of a volume's files, in memory or on the host. */
#include "hle/horizon/files/volume_internal.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>

#define MAX_FILE_SIZE UINT32_MAX /* as on FAT32 */

static void close_on_host(Node *file)
{
    if (file->fd < 0 || file->kind != NODE_FILE)
        return;
    CALL(file->volume, SYS_close, file->fd);
    LIST_REMOVE(file, open_link);
    file->fd = -1;
}

int node_open(Node *node, bool for_writing)
{
    if (is_on_host(node) && node->kind == NODE_FILE &&
        (node->fd < 0 || for_writing > node->writable)) {
        int fd = node_open_on_host(node, for_writing ? O_RDWR : O_RDONLY);
        if (fd < 0)
            return fd;
        close_on_host(node);
        node->fd = fd;
        node->writable = for_writing;
        LIST_INSERT_HEAD(&node->volume->horizon->volumes->open_files, node, open_link);
    }
    node->opens++;
    return 0;
}

void node_close(Node *node)
{
    if (--node->opens > 0)
        return;
    close_on_host(node);
    if (!node->parent && node != &node->volume->root)
        node_free(node);
}

int64_t node_read(Node *file, uint64_t offset, void *out, size_t size)
{
    if (offset >= file->size)
        return 0;
    size = min_u64(size, file->size - offset);
    if (is_on_host(file))
        return CALL(file->volume, SYS_pread64, file->fd, out, size, offset);
    memcpy(out, file->data + offset, size);
    return (int64_t)size;
}

int node_resize(Node *file, uint64_t size)
{
    if (size > MAX_FILE_SIZE)
        return -ENOSPC;
    if (is_on_host(file)) {
        int error = (int)CALL(file->volume, SYS_ftruncate, file->fd, size);
        if (error)
            return error;
    } else if (size > file->capacity) {
        uint64_t capacity = max_u64(size, file->capacity + file->capacity / 4);
        if (!volume_charge(file->volume, (int64_t)(capacity - file->capacity)))
            return -ENOSPC;
        file->data = arena_resize(file->volume->horizon->arena, file->data, capacity);
        file->capacity = capacity;
    } else if (size < file->size) {
        memset(file->data + size, 0, file->size - size);
    }
    file->size = size;
    node_touch(file);
    return 0;
}

int64_t node_write(Node *file, uint64_t offset, const void *data, size_t size)
{
    if (offset > MAX_FILE_SIZE || offset + size > MAX_FILE_SIZE)
        return -ENOSPC;
    if (size == 0)
        return 0;
    if (is_on_host(file)) {
        int64_t written = CALL(file->volume, SYS_pwrite64, file->fd, data, size, offset);
        if (written > 0)
            file->size = max_u64(file->size, offset + (uint64_t)written);
        node_touch(file);
        return written;
    }
    int error = node_resize(file, max_u64(file->size, offset + size));
    if (error)
        return error;
    memcpy(file->data + offset, data, size);
    return (int64_t)size;
}
