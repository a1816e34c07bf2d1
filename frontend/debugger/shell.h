/* The debugger's commands, as the console and GDB's `monitor` give them. */
#pragma once

#include "core/debug/debugger.h"
#include "core/explain/inspect/format.h"
#include "frontend/output/text.h"

typedef struct Shell {
    Debugger *debugger;
    Machine *machine;
    NameIndex *names;
    TextOutput out;
    bool is_interactive, is_monitor;
    bool has_moved, has_seen_end, is_done;

    uint32_t thread; /* selected; 0 for the current one */
    size_t frame;
    size_t skipped_inlined; /* see DebugStop */
    char **displays;        /* an stb_ds array, with NULL for one that was removed */
    char *repeat;           /* what an empty line does, or NULL */
    char *report;           /* see shell_report */
    size_t findings_told;
    char **source_folders; /* an stb_ds array */

    /* Where `x` and `list` carry on. */
    GuestAddr examine_next;
    uint64_t examine_count;
    char examine_letter;
    unsigned examine_size;
    SourcePlace list_next;
    unsigned list_first;
} Shell;

void shell_init(Shell *shell, Debugger *debugger);
void shell_execute(Shell *shell, const char *line);

/* What `word` could become after the text `before`; an stb_ds array of strings, all to be freed. */
char **shell_completions(Shell *shell, const char *before, const char *word);

/* Each prints one line. The second is always false. */
void shell_say(Shell *shell, Style style, const char *format, ...) PRINTF_LIKE(3, 4);
bool shell_error(Shell *shell, const char *format, ...) PRINTF_LIKE(2, 3);

/* The selected thread. NULL if none is left, which the second also says. */
const GuestThread *shell_thread(const Shell *shell);
const GuestThread *shell_need_thread(Shell *shell);

/* Of the selected frame. Closing it prints its error, and is false if it had one. */
Scope shell_scope(Shell *shell);
bool shell_close_scope(Shell *shell, Scope *scope);

/* Evaluates `text`, unless it is empty. False after printing an error. */
bool shell_number(Shell *shell, const char *text, uint64_t *number);

/* Makes a file the guest's stdin. */
bool shell_redirect_input(const char *path, Failure *failure);

/* The report on the run so far, or on its end once that has been seen. Empty without findings. */
const char *shell_report(Shell *shell);
