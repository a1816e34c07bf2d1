/* The table of the debugger's commands. */
#include "frontend/debugger/commands.h"

static void do_quit(Shell *shell, const ShellCommand *command, const char *arguments)
{
    (void)command;
    (void)arguments;
    shell->is_done = true;
}

#define BACK (REPEATS | GOES_BACK)
#define WATCH_USAGE "EXPRESSION [BYTES] [if CONDITION]"
#define BREAK_USAGE "[PLACE] [thread N] [if CONDITION]"

/* clang-format off */
const ShellCommand shell_commands[] = {
    {.help = "Running"},
    {"run", "r ", "[< FILE]", do_run, false, 0, "run from the start\n"
     "FILE becomes the program's stdin. A second `run` repeats the first exactly."},
    {"start", "", "[< FILE]", do_run, true, 0, "run from the start to main"},
    {"continue", "c cont ", "[N]", do_move, MOVE_CONTINUE, REPEATS,
     "run to a breakpoint, a watchpoint or the end\nCtrl-C stops it sooner."},
    {"step", "s ", "[N]", do_move, MOVE_LINE, REPEATS, "to the next line, into calls"},
    {"next", "n ", "[N]", do_move, MOVE_OVER_LINE, REPEATS, "to the next line, over calls"},
    {"stepi", "si ", "[N]", do_move, MOVE_INSTRUCTION, REPEATS, "one instruction"},
    {"nexti", "ni ", "[N]", do_move, MOVE_OVER_INSTRUCTION, REPEATS, "one instruction or call"},
    {"finish", "fin ", "", do_finish, 0, REPEATS, "until the selected frame returns"},
    {"until", "u ", "[PLACE]", do_until, true, REPEATS, "like `next`, but out of a loop\n"
     "With a place, like `advance`, but not in the frame's calls."},
    {"advance", "", "PLACE", do_until, false, 0, "to a place, or until the selected frame returns"},

    {.help = "Going back"},
    {"reverse-continue", "rc ", "[N]", do_move, MOVE_CONTINUE, BACK,
     "back to a breakpoint, a watchpoint or the start"},
    {"reverse-step", "rs ", "[N]", do_move, MOVE_LINE, BACK, "back a line, into calls"},
    {"reverse-next", "rn ", "[N]", do_move, MOVE_OVER_LINE, BACK, "back a line, over calls"},
    {"reverse-stepi", "rsi ", "[N]", do_move, MOVE_INSTRUCTION, BACK, "back one instruction"},
    {"reverse-nexti", "rni ", "[N]", do_move, MOVE_OVER_INSTRUCTION, BACK,
     "back one instruction or call"},
    {"reverse-finish", "", "", do_finish, 0, BACK, "back to the selected frame's call"},
    {"last-write", "lw ", "EXPRESSION [BYTES]", do_last_write, 0, REPEATS | IN_MONITOR,
     "back to what last wrote a variable or an address\n"
     "As in `last-write list->head` or `last-write 0x2001c 4`. From GDB, it only says where."},
    {"origin", "", "EXPRESSION", do_origin, 0, IN_MONITOR,
     "where a value came from, step by step\n"
     "As in `origin list->head` or `origin $r0`. The program stays where it is."},
    {"when", "", "", do_when, 0, IN_MONITOR, "how many instructions have run"},
    {"goto", "", "COUNT", do_goto, 0, 0, "to the moment that `when` gave"},

    {.help = "Stopping"},
    {"break", "b br ", BREAK_USAGE, do_break, false, 0, "stop at FUNCTION, LINE or *ADDRESS\n"
     "As in `break parse.c:41 if depth > 8`, `break parse.c:next` or `break +2`.\n"
     "Without a place, here."},
    {"tbreak", "tb ", BREAK_USAGE, do_break, true, 0, "the same, once"},
    {"catch", "", "throw | catch", do_catch, 0, 0, "stop at a C++ exception"},
    {"watch", "", WATCH_USAGE, do_watch, ACCESS_WRITE, 0,
     "stop when a variable or an address is written\n"
     "As in `watch list->head` or `watch 0x2001c 4`. It watches the bytes that the\n"
     "expression names now, until it is deleted."},
    {"rwatch", "", WATCH_USAGE, do_watch, ACCESS_READ, 0, "or when it is read"},
    {"awatch", "", WATCH_USAGE, do_watch, ACCESS_READ | ACCESS_WRITE, 0, "or either"},
    {"condition", "", "N [CONDITION]", do_condition, 0, 0, "change or remove a breakpoint's condition"},
    {"delete", "d ", "[N...]", do_delete, 0, 0, "delete those breakpoints, or all"},
    {"disable", "dis ", "[N...]", do_enable, false, 0, "turn them off"},
    {"enable", "", "[N...]", do_enable, true, 0, "turn them on"},
    {"info breakpoints", "info watchpoints ", "", do_info_breakpoints, 0, 0, "list them"},

    {.help = "Looking"},
    {"backtrace", "bt where ", "[full] [N]", do_backtrace, 0, IN_MONITOR,
     "the open calls, innermost first\nWith `full`, their locals too. With -N, the outermost N."},
    {"frame", "f ", "[N]", do_frame, 0, 0, "select one"},
    {"up", "", "[N]", do_frame, 1, REPEATS, "select its caller"},
    {"down", "", "[N]", do_frame, -1, REPEATS, "select what it called"},
    {"thread", "t ", "[N]", do_thread, 0, 0, "select a thread"},
    {"info threads", "", "", do_info_threads, 0, 0, "list the threads"},
    {"info frame", "", "", do_info_frame, 0, 0, "where the frame lies, and its caller"},
    {"info registers", "", "[all | NAME...]", do_info_registers, 0, 0, "the frame's registers"},
    {"info locals", "", "", do_info_locals, false, 0, "its variables"},
    {"info args", "", "", do_info_locals, true, 0, "its arguments"},
    {"print", "p ", "[/FORMAT] EXPRESSION", do_print, 0, REPEATS, "the value of a C expression\n"
     "As in `print *node->next`, `print/x $r0` or `print ((short *)buffer)[0]@4`.\n"
     "FORMAT: x hex, z padded hex, d signed, u unsigned, o octal, t binary, c character,\n"
     "a address, f float."},
    {"display", "disp ", "[[/FORMAT] EXPRESSION]", do_display, 0, 0, "print it at every stop\n"
     "`display/i $pc` shows the next instruction."},
    {"undisplay", "", "[N]", do_undisplay, 0, 0, "no longer print that one, or any"},
    {"whatis", "ptype ", "EXPRESSION | TYPE", do_whatis, 0, 0, "its type, size and members"},
    {"set", "", "[var] PLACE = EXPRESSION", do_set, 0, 0, "change a variable or a register\n"
     "The past cannot be changed, nor can a recording."},
    {"x", "", "[/COUNT FORMAT SIZE] ADDRESS", do_examine, 0, CARRIES_ON, "examine memory\n"
     "As in `x/8xw $sp`. FORMAT is as for `print`, or s string, or i instruction.\n"
     "SIZE: b, h, w or g for 1, 2, 4 or 8 bytes."},
    {"list", "l ", "[PLACE[, LAST] | -]", do_list, 0, CARRIES_ON, "source lines"},
    {"directory", "dir ", "FOLDER", do_directory, 0, 0, "look there for sources that have moved"},
    {"disassemble", "disas ", "[/s] [ADDRESS[, END | , +BYTES]]", do_disassemble, 0, 0,
     "a function's instructions\nWith /s, among their source lines."},

    {.help = "Explaining"},
    {"why", "", "", do_why, 0, IN_MONITOR, "the report: what went wrong"},
    {"stack", "", "", do_stack, 0, IN_MONITOR, "the stack's bytes, by frame"},
    {"map", "", "[ADDRESS]", do_map, 0, IN_MONITOR, "the memory map, or what an address is in"},
    {"tls", "", "", do_tls, 0, IN_MONITOR, "the thread's thread-local variables"},
    {"help", "h ", "[COMMAND]", do_help, 0, IN_MONITOR, "this list, or more about one command"},
    {"quit", "q exit ", "", do_quit, 0, 0, "end the program and the debugger"},
};
/* clang-format on */

const size_t shell_command_count = COUNT_OF(shell_commands);
