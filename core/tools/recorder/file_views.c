/* Keeps the list of where each file is mapped, which the address space itself does not know. */
#include "core/tools/recorder/file_views.h"

#include "core/base/containers.h"

#include <fcntl.h>
#include <string.h>

typedef struct View {
    GuestAddr start, end;
    uint64_t offset;
    uint64_t device, inode;
    uint64_t file_size; /* when it was last seen */
    bool shared;
} View;

typedef struct FileViews {
    View *views; /* an stb_ds array */
} FileViews;

/* The part of a view that shows these bytes of its file. It is empty if start is not below end. */
static View part_showing(View view, uint64_t from, uint64_t to)
{
    const uint64_t view_to = view.offset + (view.end - view.start);
    from = min_u64(max_u64(from, view.offset), view_to);
    to = max_u64(min_u64(to, view_to), from);
    view.start += from - view.offset;
    view.end = view.start + (to - from);
    view.offset = from;
    return view;
}

static void remove_range(FileViews *self, GuestAddr start, GuestAddr end)
{
    for (size_t i = arrlenu(self->views); i-- > 0;) {
        const View view = self->views[i];
        if (view.end <= start || end <= view.start)
            continue;
        arrdelswap(self->views, i);
        if (view.start < start)
            arrput(self->views, part_showing(view, 0, view.offset + (start - view.start)));
        if (end < view.end)
            arrput(self->views, part_showing(view, view.offset + (end - view.start), UINT64_MAX));
    }
}

/* A replay gives each mapping a file of its own, so those that overlap are joined afterwards. */
static void join_with_earlier(Tool *tool, const Region *region, const View *new)
{
    const FileViews *self = tool->data;
    const char *name = region->name ? region->name : "";
    for (size_t i = 0; i < arrlenu(self->views); i++) {
        const View old =
            part_showing(self->views[i], new->offset, new->offset + (new->end - new->start));
        if (!old.shared || old.inode != new->inode || old.device != new->device ||
            old.start == old.end)
            continue;
        const GuestAddr start = new->start + (old.offset - new->offset);
        memcpy(JOURNAL_ADD((Journal *)tool->argument, RECORD_ALIAS, strlen(name), start,
                           start + (old.end - old.start), region->permissions, region->kind,
                           old.offset, true, region->tag, old.start),
               name, strlen(name) + 1);
    }
}

/*
 * A private mapping shows later writes too. It is followed only if its descriptor can write, which
 * leaves out programs, libraries and locales.
 */
static void add_view(Tool *tool, const Region *region, int fd)
{
    FileViews *self = tool->data;
    struct stat file;
    if ((!region->shared && (fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDONLY) ||
        fstat(fd, &file) != 0 || !S_ISREG(file.st_mode))
        return;
    const View view = {region->start, region->end,  region->file_offset, file.st_dev,
                       file.st_ino,   file.st_size, region->shared};
    if (view.shared)
        join_with_earlier(tool, region, &view);
    arrput(self->views, view);
}

static void move_view(FileViews *self, const MemoryChange *change)
{
    View moved = {0};
    for (size_t i = 0; i < arrlenu(self->views); i++) {
        if (self->views[i].start <= change->source && change->source < self->views[i].end)
            moved = self->views[i];
    }
    const bool is_file = moved.end != 0;
    if (change->kind == CHANGE_REMAP)
        remove_range(self, change->source, change->source + change->source_size);
    remove_range(self, change->region.start, change->region.end);
    moved.offset += change->source - moved.start;
    moved.start = change->region.start;
    moved.end = change->region.end;
    if (is_file)
        arrput(self->views, moved);
}

static void memory_changed(Tool *tool, const MemoryChange *change)
{
    if (change->kind == CHANGE_MAP || change->kind == CHANGE_UNMAP)
        remove_range(tool->data, change->region.start, change->region.end);
    if (change->kind == CHANGE_MAP && change->fd != -1)
        add_view(tool, &change->region, change->fd);
    if (change->kind == CHANGE_REMAP || change->kind == CHANGE_ALIAS)
        move_view(tool->data, change);
}

static void stop(Tool *tool)
{
    arrfree(((FileViews *)tool->data)->views);
}

/* A journal follows the first process. */
static void forked(Tool *tool)
{
    stop(tool);
    tool_mute(tool, true);
}

static const ToolType file_views_tool = {
    "file views", sizeof(FileViews),
    .events = {.stop = stop, .memory_changed = memory_changed, .forked = forked}};

void file_views_attach(Machine *machine, Journal *journal)
{
    machine_attach(machine, &file_views_tool, journal);
}

bool file_views_exist(const Machine *machine)
{
    const Tool *tool = machine_tool(machine, &file_views_tool);
    return tool && arrlenu(((const FileViews *)tool->data)->views);
}

void file_views_note_change(Machine *machine, const struct stat *file, uint64_t start, uint64_t end)
{
    FileViews *self = machine_tool(machine, &file_views_tool)->data;
    const uint64_t size = file->st_size;
    for (size_t i = 0; i < arrlenu(self->views); i++) {
        View *view = &self->views[i];
        if (view->inode != file->st_ino || view->device != file->st_dev)
            continue;
        const View written = part_showing(*view, start, min_u64(end, size));
        mem_wrote(machine->memory, written.start, written.end - written.start);
        /* What was cut off is zero if the file grows again. Each missing page is recorded so. */
        const View cut = part_showing(*view, size, view->file_size);
        for (GuestAddr at = cut.start, next; at < cut.end; at = next) {
            next = align_up(at + 1, GUEST_PAGE_SIZE);
            mem_wrote(machine->memory, at, next - at);
        }
        view->file_size = size;
    }
}
