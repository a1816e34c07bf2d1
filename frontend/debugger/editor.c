/* Reads the console's input lines, with editing, history and completion. */
#include "frontend/debugger/editor.h"

#include "core/base/containers.h"
#include "frontend/debugger/interrupts.h"

#include <dlfcn.h>
#include <editline/readline.h>
#include <locale.h>
#include <string.h>

#define LIBEDIT_NAMES(X)                                                                           \
    X(readline)                                                                                    \
    X(add_history)                                                                                 \
    X(rl_instream)                                                                                 \
    X(rl_outstream)                                                                                \
    X(rl_readline_name)                                                                            \
    X(rl_line_buffer)                                                                              \
    X(rl_point)                                                                                    \
    X(rl_basic_word_break_characters)                                                              \
    X(rl_attempted_completion_function)                                                            \
    X(rl_completion_entry_function)

static struct {
#define DECLARE(name) __typeof__(name) *name;
    LIBEDIT_NAMES(DECLARE)
} edit;

static Shell *edited;

/* libedit asks for one at a time, and frees them. */
static char *next_completion(const char *word, int turn)
{
    static char **found;
    if (turn == 0) {
        arrfree(found);
        int start = *edit.rl_point - (int)strlen(word);
        char *before = alloc_printf("%.*s", start > 0 ? start : 0, *edit.rl_line_buffer);
        found = shell_completions(edited, before, word);
        free(before);
    }
    return arrlenu(found) ? arrpop(found) : NULL;
}

/* Newer libedit puts a space after a completed word only if it has this hook, which may decline. */
static char **decline(const char *word, int start, int end)
{
    (void)word, (void)start, (void)end;
    return NULL;
}

bool editor_open(Shell *shell, FILE *input, FILE *output, Failure *failure)
{
    void *library = dlopen(EDIT_LIBRARY, RTLD_NOW);
#define FIND(name) &&(*(void **)&edit.name = dlsym(library, #name))
    if (!(library LIBEDIT_NAMES(FIND)))
        return fail(failure, STATUS_OWN_FAILURE, "the console needs libedit: %s", dlerror());
    (void)setlocale(LC_CTYPE, "");
    edited = shell;
    *edit.rl_instream = input;
    *edit.rl_outstream = output;
    *edit.rl_readline_name = "faultline";
    *edit.rl_basic_word_break_characters = " \t*&([!=<>+,|";
    *edit.rl_attempted_completion_function = decline;
    *edit.rl_completion_entry_function = next_completion;
    return true;
}

char *editor_read(void)
{
    for (;;) {
        (void)interrupts_take();
        char *line = edit.readline("(faultline) ");
        if (line && *line)
            edit.add_history(line);
        if (line)
            return line;
        text_end_line(&edited->out);
        if (!interrupts_take())
            return NULL;
    }
}
