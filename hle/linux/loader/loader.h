/* Finds a program and its dynamic loader, and lays them out in memory. */
#pragma once

#include "hle/linux/base/state.h"

/* program.c */

enum {
    MAX_ARGUMENT_BYTES = 6 << 20
};

/* What an exec comes to, once `#!` lines have been followed. The strings are in the arena. */
typedef struct Program {
    char *path; /* on the host */
    char *name; /* as the guest gave it */
    char **argv;
    size_t argc;
    bool is_guest; /* an ARM program, and not one for the host */
} Program;

void program_add_argument(Process *process, Program *program, const char *argument);
/* Replaces a script by its interpreter. 0 or a negative errno. */
int program_resolve(Process *process, Program *program);
void program_free(Process *process, Program *program);
/* Finds the file's dynamic loader, and with it the default sysroot if none is set. */
bool program_find_loader(Process *process, const ElfFile *elf, char *path, Failure *failure);

/* image.c */

/* Maps the program, its loader (or NULL) and its stack, and points the thread at its start. */
bool image_load(Thread *thread, const Program *program, const ElfFile *elf, const ElfFile *loader,
                Failure *failure);

/* kernel_pages.c */

MUST_CHECK bool kernel_pages_map(Process *process);
