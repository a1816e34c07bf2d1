/* From a path to the program that runs: scripts, host programs and dynamic loaders. */
#include "hle/linux/files/files.h"
#include "hle/linux/loader/loader.h"

#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    HEAD_SIZE = 256,
    MAX_SCRIPT_DEPTH = 5
};

/* Where Debian's cross toolchains keep each port's libraries. */
static const char *const cross_sysroots[] = {
    "/usr/arm-linux-gnueabi",
    "/usr/arm-linux-gnueabihf",
    "/usr/aarch64-linux-gnu",
};

static void insert_argument(Process *process, Program *program, size_t index, const char *argument)
{
    /* Room doubles whenever the count, with the NULL, reaches a power of two. */
    const size_t used = program->argc + 1;
    if ((used & (used - 1)) == 0)
        program->argv = arena_resize(process->arena, program->argv, 2 * used * sizeof(char *));
    memmove(program->argv + index + 1, program->argv + index, (used - index) * sizeof(char *));
    program->argv[index] = arena_string(process->arena, argument);
    program->argc++;
}

void program_add_argument(Process *process, Program *program, const char *argument)
{
    insert_argument(process, program, program->argc, argument);
}

void program_free(Process *process, Program *program)
{
    for (size_t i = 0; i < program->argc; i++)
        arena_free(process->arena, program->argv[i]);
    arena_free(process->arena, program->argv);
    arena_free(process->arena, program->path);
    arena_free(process->arena, program->name);
}

/* How many bytes it read, or a negative errno. */
static int read_head(Process *process, const char *path, char head[HEAD_SIZE])
{
    const long fd =
        HOST_CALL(process->host, SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return fd;
    const long size = HOST_CALL(process->host, SYS_pread64, fd, head, HEAD_SIZE - 1, 0);
    HOST_CALL(process->host, SYS_close, fd);
    return size < 0 ? -EACCES : size;
}

static bool is_arm_elf(const char head[HEAD_SIZE])
{
    Elf32_Ehdr header;
    memcpy(&header, head, sizeof header);
    return memcmp(head, ELFMAG, SELFMAG) == 0 &&
           (header.e_machine == EM_ARM || header.e_machine == EM_AARCH64);
}

/* As the kernel reads it: an interpreter, and the rest of the line as one argument. */
static int follow_script(Process *process, Program *program, char *line, const char *script)
{
    static const char blanks[] = " \t";
    char *end = line + strcspn(line, "\n");
    while (end > line && strchr(blanks, end[-1]))
        end--;
    *end = '\0';
    char *interpreter = line + strspn(line, blanks);
    char *option = interpreter + strcspn(interpreter, blanks);
    if (!*interpreter)
        return -ENOEXEC;
    if (*option)
        *option++ = '\0';
    option += strspn(option, blanks);

    char *replaced = program->argv[0];
    program->argv[0] = arena_string(process->arena, script ? script : replaced);
    arena_free(process->arena, replaced);
    if (*option)
        insert_argument(process, program, 0, option);
    insert_argument(process, program, 0, interpreter);

    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s", interpreter);
    path_to_host(process, path, PATH_FOLLOW);
    arena_free(process->arena, program->path);
    program->path = arena_string(process->arena, path);
    return 0;
}

int program_resolve(Process *process, Program *program)
{
    for (unsigned depth = 0; depth < MAX_SCRIPT_DEPTH; depth++) {
        char head[HEAD_SIZE] = {0};
        const int size = read_head(process, program->path, head);
        if (size < 0)
            return size == -EACCES ? 0 : size; /* the host may still be able to run it */
        if (memcmp(head, "#!", 2) != 0) {
            program->is_guest = is_arm_elf(head);
            /* Shells try text first. We could not undo all that an attempt on the host takes. */
            return memchr(head, '\0', size) ? 0 : -ENOEXEC;
        }
        const int error = follow_script(process, program, head + 2, depth ? NULL : program->name);
        if (error)
            return error;
    }
    return -ELOOP;
}

static bool locate_loader(Process *process, const ElfFile *elf, char *path)
{
    snprintf(path, PATH_MAX, "%s", elf->interpreter);
    path_to_host(process, path, PATH_FOLLOW);
    return HOST_CALL(process->host, SYS_faccessat, AT_FDCWD, path, F_OK) == 0;
}

bool program_find_loader(Process *process, const ElfFile *elf, char *path, Failure *failure)
{
    if (locate_loader(process, elf, path))
        return true;
    const char *given = process->run->options->linux_options.sysroot;
    for (size_t i = 0; !given && i < COUNT_OF(cross_sysroots); i++) {
        process->sysroot = cross_sysroots[i];
        process->sysroot_only_has_libraries = true;
        if (locate_loader(process, elf, path))
            return true;
    }
    if (given)
        return fail(failure, STATUS_CANNOT_LOAD, "%s: its loader, %s, is not in the sysroot %s",
                    elf->path, elf->interpreter, given);
    return fail(failure, STATUS_CANNOT_LOAD,
                "%s: cannot find its loader, %s; give --sysroot the folder that holds it",
                elf->path, elf->interpreter);
}
