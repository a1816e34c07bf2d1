/* Every command, as one table that serves dispatch, help and completion. */
#pragma once

#include "core/debug/parse.h"
#include "frontend/debugger/shell.h"

typedef struct ShellCommand ShellCommand;

/* `arguments` has no space around it. */
typedef void CommandFunction(Shell *shell, const ShellCommand *command, const char *arguments);

typedef enum CommandTrait {
    REPEATS = 1 << 0,    /* at an empty line */
    CARRIES_ON = 1 << 1, /* the same, without its arguments */
    IN_MONITOR = 1 << 2,
    GOES_BACK = 1 << 3,
} CommandTrait;

struct ShellCommand {
    const char *name;    /* NULL in a heading, which has only `help` */
    const char *aliases; /* with a space after each */
    const char *usage;   /* empty if it takes nothing */
    CommandFunction *function;
    int variant; /* tells apart the commands of one function */
    unsigned traits;
    const char *help; /* a summary, and then any further lines */
};

extern const ShellCommand shell_commands[];
extern const size_t shell_command_count;

/* Finds the command that `*line` starts with, and moves past it. NULL after printing an error. */
const ShellCommand *shell_find_command(Shell *shell, const char **line);

/* moving.c */
CommandFunction do_run, do_move, do_finish, do_until, do_last_write, do_origin, do_when, do_goto;

/* breakpoints.c */
CommandFunction do_break, do_catch, do_watch, do_condition, do_delete, do_enable,
    do_info_breakpoints;

/* What the guest did to the watched bytes. */
void show_access(Shell *shell, Scope *scope, const Value *watched, const DebugStop *stop);
/* Says which breakpoint it was, and deletes a temporary one. */
void show_breakpoint_hit(Shell *shell, const DebugStop *stop);

/* frames.c */
CommandFunction do_backtrace, do_frame, do_thread, do_info_threads, do_info_frame, do_info_locals;

/* The selected frame with its source line, or without a line its instruction. */
void show_frame(Shell *shell, bool with_heading, bool with_instruction);

/* data.c */
CommandFunction do_print, do_display, do_undisplay, do_whatis, do_set, do_examine,
    do_info_registers;

/* Those that have a value here. */
void show_displays(Shell *shell);

/* code.c */
CommandFunction do_list, do_directory, do_disassemble;

/* False if the source cannot be read. */
bool show_source_line(Shell *shell, const SourcePlace *place, bool is_current);
/* Returns its size, or 0 after failing the scope. */
unsigned show_instruction(Shell *shell, Scope *scope, GuestAddr address);

/* overview.c */
CommandFunction do_stack, do_map, do_tls, do_why;

/* help.c */
CommandFunction do_help;
