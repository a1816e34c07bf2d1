/* The files of /proc that describe the process and its core. The others are the host's. */
#include "hle/linux/base/descriptors.h"
#include "hle/linux/base/ids.h"
#include "hle/linux/files/files.h"
#include "hle/linux/process/process.h"
#include "hle/linux/signals/signals.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>
#include <unistd.h>

enum {
    HOST_FILE_SIZE = 8192
};

typedef struct Source {
    Process *process;
    const Thread *thread;
    FILE *out;
} Source;

static void write_memory(const Source *source, GuestAddr start, GuestAddr end)
{
    char bytes[GUEST_PAGE_SIZE];
    for (size_t size; start < end; start += size) {
        size = min_u64(end - start, sizeof bytes);
        if (!mem_read(source->process->memory, start, bytes, size))
            return;
        fwrite(bytes, 1, size, source->out);
    }
}

static void write_arguments(const Source *source)
{
    write_memory(source, source->process->space.arguments, source->process->space.environment);
}

static void write_environment(const Source *source)
{
    write_memory(source, source->process->space.environment,
                 source->process->space.environment_end);
}

static void write_auxv(const Source *source)
{
    const AddressSpace *space = &source->process->space;
    write_memory(source, space->auxv, space->auxv + space->auxv_size);
}

static void write_name(const Source *source)
{
    fprintf(source->out, "%s\n", source->thread->name);
}

static void write_cpuinfo(const Source *source)
{
    cpu_write_info(source->process, source->out);
}

static void write_release(const Source *source)
{
    const struct utsname names = system_names(source->process);
    fprintf(source->out, "%s\n", names.release);
}

static void write_map_line(const Source *source, const Region *region)
{
    Process *process = source->process;
    char resolved[PATH_MAX];
    const char *name =
        region->kind == REGION_IMAGE && realpath(region->name, resolved) ? resolved : region->name;
    const bool is_file = name && name[0] == '/';
    const bool bracketed = region->kind == REGION_STACK || region->kind == REGION_HEAP ||
                           region->kind == REGION_SYSTEM;
    struct stat file = {0};
    if (is_file)
        HOST_CALL(process->host, SYS_newfstatat, AT_FDCWD, name, &file, 0);
    const int length = fprintf(
        source->out, "%08" PRIx64 "-%08" PRIx64 " %c%c%c%c %08" PRIx64 " %02x:%02x %" PRIu64 " ",
        region->start, region->end,
        region->permissions && !(region->tag & TAG_NOT_READABLE) ? 'r' : '-',
        region->permissions & ACCESS_WRITE ? 'w' : '-',
        region->permissions & ACCESS_FETCH ? 'x' : '-', region->shared ? 's' : 'p',
        is_file ? region->file_offset : 0, major(file.st_dev), minor(file.st_dev),
        inode_for_guest(process, file.st_ino));
    const int name_column = 25 + 6 * process->word_size;
    if (is_file || bracketed)
        fprintf(source->out, is_file ? "%*s%s" : "%*s[%s]",
                length < name_column ? name_column - length : 1, "", name);
    fputc('\n', source->out);
}

/* What the heap gains after a checkpoint is a region of its own, which Linux would not show. */
static const Region *last_piece(GuestMemory *memory, const Region *region)
{
    for (const Region *next; region->kind == REGION_HEAP &&
                             (next = mem_region_at(memory, region->end)) &&
                             next->kind == REGION_HEAP && next->permissions == region->permissions;)
        region = next;
    return region;
}

/* glibc takes the main stack to reach down to the line before it, so that ends at the limit. */
static void write_maps(const Source *source)
{
    const AddressSpace *space = &source->process->space;
    GuestMemory *memory = source->process->memory;
    const uint64_t page = page_size(source->process);
    for (const Region *next = mem_region_at_or_after(memory, 0); next;
         next = mem_region_at_or_after(memory, next->end)) {
        /* Where a file ends within a large page, the rest of that page is a region of its own. */
        Region region = *next;
        region.start = align_up(next->start, page);
        region.file_offset += region.start - next->start;
        next = last_piece(memory, next);
        region.end = align_up(next->end, page);
        if (region.start == region.end)
            continue;
        if (region.kind == REGION_STACK && region.start <= space->stack_limit) {
            region.start = min_u64(align_up(space->stack_limit, page), region.end - page);
            write_map_line(source,
                           &(Region){.start = min_u64(space->guard_start, region.start - page),
                                     .end = region.start});
        }
        if (region.kind != REGION_GUARD)
            write_map_line(source, &region);
    }
}

static char *read_host_version(const Source *source, const char *path, char text[HOST_FILE_SIZE])
{
    Host *host = source->process->host;
    const long fd = HOST_CALL(host, SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    const long size = HOST_CALL(host, SYS_pread64, fd, text, HOST_FILE_SIZE - 1, 0);
    HOST_CALL(host, SYS_close, fd);
    text[size > 0 ? size : 0] = '\0';
    return text;
}

/* In bytes. The host's figures would count the whole range that we reserve for the guest. */
typedef struct MemorySizes {
    uint64_t all, data, stack, code;
} MemorySizes;

static MemorySizes measure_memory(const Process *process)
{
    /* Linux maps this much of the main stack at first, and the rest as it is used. */
    const uint64_t first_stack = (128 << 10) + page_size(process);
    const Stack *main_stack = stacks_main(process->machine->stacks);
    MemorySizes sizes = {0};
    sizes.all = sizes.stack = max_u64(
        main_stack ? align_up(stack_high_water(main_stack), page_size(process)) : 0, first_stack);
    for (const Region *region = mem_region_at_or_after(process->memory, 0); region;
         region = mem_region_at_or_after(process->memory, region->end)) {
        const uint64_t size = region->end - region->start;
        if (region->kind == REGION_GUARD || region->kind == REGION_STACK)
            continue;
        sizes.all += size;
        if (region->permissions & ACCESS_WRITE)
            sizes.data += region->shared ? 0 : size;
        else if (region->permissions & ACCESS_FETCH)
            sizes.code += size;
    }
    return sizes;
}

/*
 * The pages in all, resident, shared, of code, of libraries (unused), of data and dirty (unused).
 */
static void write_statm(const Source *source)
{
    char text[HOST_FILE_SIZE];
    char *rest = read_host_version(source, "/proc/self/statm", text);
    const MemorySizes sizes = measure_memory(source->process);
    const uint64_t page = page_size(source->process), all = sizes.all / page;
    strtoull(rest, &rest, 10);
    const uint64_t resident = min_u64(strtoull(rest, &rest, 10) * getpagesize() / page, all);
    const uint64_t shared = min_u64(strtoull(rest, &rest, 10) * getpagesize() / page, resident);
    fprintf(source->out, "%" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " 0 %" PRIu64 " 0\n", all,
            resident, shared, sizes.code / page, (sizes.data + sizes.stack) / page);
}

static void write_stat(const Source *source)
{
    enum {
        STATE = 3,
        THREAD_COUNT = 20,
        MEMORY_SIZE = 23,
        RESIDENT_PAGES = 24,
        STACK_START = 28
    };
    char text[HOST_FILE_SIZE];
    char *rest = strrchr(read_host_version(source, "/proc/self/stat", text), ')');
    fprintf(source->out, "%d (%s)", source->thread->tid, source->thread->name);
    rest = rest && rest[1] ? rest + 2 : NULL;
    for (unsigned field = STATE; rest; field++) {
        const char *value = strsep(&rest, " ");
        if (field == STATE)
            fputs(task_is_waiting(source->thread->task) ? " S" : " R", source->out);
        else if (field == THREAD_COUNT)
            fprintf(source->out, " %zu", source->process->thread_count);
        else if (field == MEMORY_SIZE)
            fprintf(source->out, " %" PRIu64, measure_memory(source->process).all);
        else if (field == RESIDENT_PAGES)
            fprintf(source->out, " %" PRIu64,
                    (uint64_t)strtoull(value, NULL, 10) * getpagesize() /
                        page_size(source->process));
        else if (field == STACK_START)
            fprintf(source->out, " %" PRIu64, source->process->space.stack_top);
        else
            fprintf(source->out, " %s", value);
    }
}

static void write_status(const Source *source)
{
    const Process *process = source->process;
    char text[HOST_FILE_SIZE];
    char *rest = read_host_version(source, "/proc/self/status", text);
    SignalSet caught = 0, ignored = 0;
    for (int signal = 1; signal <= SIGNAL_COUNT; signal++) {
        caught |= signal_is_handled(process, signal) ? SIGNAL_BIT(signal) : 0;
        ignored |= process->actions[signal].handler == HANDLER_IGNORE ? SIGNAL_BIT(signal) : 0;
    }
    const MemorySizes sizes = measure_memory(process);
    const struct {
        const char *key;
        uint64_t value;
    } ours[] = {
        {"Tgid:", process_id(process)},
        {"Pid:", source->thread->tid},
        {"Threads:", process->thread_count},
        {"VmPeak:", sizes.all >> 10},
        {"VmSize:", sizes.all >> 10},
        {"VmData:", sizes.data >> 10},
        {"VmStk:", sizes.stack >> 10},
        {"SigPnd:", source->thread->pending.set},
        {"ShdPnd:", process->pending.set},
        {"SigBlk:", source->thread->blocked},
        {"SigIgn:", ignored},
        {"SigCgt:", caught},
    };
    for (const char *line; (line = strsep(&rest, "\n")) && *line;) {
        size_t i = 0;
        while (i < COUNT_OF(ours) && strncmp(line, ours[i].key, strlen(ours[i].key)) != 0)
            i++;
        if (i < COUNT_OF(ours))
            fprintf(source->out,
                    line[0] == 'S'   ? "%s\t%016" PRIx64 "\n"
                    : line[0] == 'V' ? "%s\t%8" PRIu64 " kB\n"
                                     : "%s\t%" PRIu64 "\n",
                    ours[i].key, ours[i].value);
        else if (strncmp(line, "State:", strlen("State:")) == 0 &&
                 task_is_waiting(source->thread->task))
            fputs("State:\tS (sleeping)\n", source->out);
        else
            fprintf(source->out, "%s\n", line);
    }
}

typedef struct ProcFile {
    const char *name; /* in the process's own folder, unless it starts with a slash */
    void (*write)(const Source *source);
    DescriptorKind kind;
} ProcFile;

static const ProcFile files[] = {
    {"/proc/cpuinfo", write_cpuinfo, DESCRIPTOR_FILE},
    {"/proc/sys/kernel/osrelease", write_release, DESCRIPTOR_FILE},
    {"maps", write_maps, DESCRIPTOR_LIVE_TEXT},
    {"smaps", write_maps, DESCRIPTOR_LIVE_TEXT},
    {"auxv", write_auxv, DESCRIPTOR_FILE},
    {"cmdline", write_arguments, DESCRIPTOR_FILE},
    {"environ", write_environment, DESCRIPTOR_FILE},
    {"stat", write_stat, DESCRIPTOR_LIVE_TEXT},
    {"statm", write_statm, DESCRIPTOR_LIVE_TEXT},
    {"status", write_status, DESCRIPTOR_LIVE_TEXT},
    {"comm", write_name, DESCRIPTOR_THREAD_NAME},
    {"mem", NULL, DESCRIPTOR_MEMORY},
    {"fd", NULL, DESCRIPTOR_DESCRIPTOR_LIST},
    {"fdinfo", NULL, DESCRIPTOR_DESCRIPTOR_LIST},
    {"task", NULL, DESCRIPTOR_THREAD_LIST},
};

/* Gives a file in memory the text as it is now. */
static int fill(Call *call, int fd, const ProcFile *file, int tid)
{
    const Thread *thread = thread_with_id(call->process, tid);
    char *text = NULL;
    size_t size = 0;
    const Source source = {call->process, thread ? thread : call->thread,
                           open_memstream(&text, &size)};
    if (!source.out)
        return -ENOMEM;
    if (file->write)
        file->write(&source);
    fclose(source.out);
    const int64_t written = CALL_HOST(call, pwrite64, fd, text, size, 0);
    free(text);
    return written < 0 ? written : CALL_HOST(call, ftruncate, fd, size);
}

/* Puts such a file in the place of the descriptor. */
static int replace(Call *call, int fd, const ProcFile *file, int tid)
{
    const int copy = CALL_HOST(call, memfd_create, file->name, MFD_CLOEXEC);
    if (copy < 0)
        return copy;
    const int result = CALL_HOST(call, dup3, copy, fd, call->host[2] & O_CLOEXEC);
    CALL_HOST(call, close, copy);
    return result < 0 ? result : fill(call, fd, file, tid);
}

int procfs_refresh(Call *call, const Transfer *request)
{
    Descriptor *descriptor = descriptor_get(call->process, request->fd);
    const uint64_t value = descriptor->value;
    const bool was_read = descriptor->was_read;
    descriptor->was_read = true;
    if (!was_read ||
        (request->positioned ? request->offset : CALL_HOST(call, lseek, request->fd, 0, SEEK_CUR)))
        return 0;
    return fill(call, request->fd, &files[value >> 32], (int32_t)value);
}

int64_t procfs_opened(Call *call, int fd, int tid)
{
    Process *process = call->process;
    char path[PATH_MAX];
    int host_tid, error = 0;
    descriptor_path(process, fd, path);
    const char *name = path_in_own_proc(process, path, &host_tid);
    const ProcFile *file = files;
    while (file < files + COUNT_OF(files) && strcmp(file->name, name ? name : path) != 0)
        file++;
    const Thread *thread = thread_with_id(process, tid ? tid : process_id(process));
    tid = thread ? thread->tid : call->thread->tid;

    if (file == files + COUNT_OF(files)) {
        /* Another process's memory may be another faultline's, and a helper thread's is ours. */
        if (!*path || strcmp(basename(path), "mem") == 0)
            error = -EACCES;
    } else {
        if (file->write || file->kind == DESCRIPTOR_MEMORY)
            error = replace(call, fd, file, tid);
        if (!error)
            descriptor_set(
                process, fd, file->kind,
                (file->kind == DESCRIPTOR_LIVE_TEXT ? (uint64_t)(file - files) << 32 : 0) | tid);
    }
    if (!error)
        return fd;
    descriptor_set(process, fd, DESCRIPTOR_UNKNOWN, 0);
    CALL_HOST(call, close, fd);
    return error;
}
