/* Breakpoints and watchpoints. */
#include "frontend/debugger/commands.h"

#include "core/base/containers.h"
#include "core/explain/inspect/expression.h"

#include <inttypes.h>
#include <string.h>

/* The console's side of a breakpoint: its spec's context. */
typedef struct BreakpointNotes {
    char *text; /* as it was typed */
    bool is_temporary;
    Scope scope; /* keeps the type of `watched` */
    Value watched;
} BreakpointNotes;

static bool set_condition(Shell *shell, Breakpoint *breakpoint, const char *condition)
{
    Scope scope = shell_scope(shell);
    debugger_set_condition(breakpoint, condition, &scope);
    return shell_close_scope(shell, &scope);
}

static void delete_breakpoint(Shell *shell, Breakpoint *breakpoint)
{
    BreakpointNotes *notes = breakpoint->spec.context;
    debugger_delete_breakpoint(shell->debugger, breakpoint);
    scope_close(&notes->scope);
    free(notes->text);
    free(notes);
}

static const char *kind_name(const Breakpoint *breakpoint)
{
    const BreakpointNotes *notes = breakpoint->spec.context;
    if (breakpoint->spec.kind != BREAKPOINT_WATCH)
        return notes->is_temporary ? "Temporary breakpoint" : "Breakpoint";
    return breakpoint->spec.accesses == ACCESS_WRITE  ? "Watchpoint"
           : breakpoint->spec.accesses == ACCESS_READ ? "Read watchpoint"
                                                      : "Access watchpoint";
}

static Phrase whereabouts(Shell *shell, const Breakpoint *breakpoint)
{
    const BreakpointNotes *notes = breakpoint->spec.context;
    size_t count = arrlenu(breakpoint->addresses);
    if (breakpoint->spec.kind == BREAKPOINT_WATCH)
        return phrase("on %s: %s at %s", notes->text, phrase_bytes(breakpoint->spec.size).text,
                      phrase_hex(breakpoint->spec.address).text);
    if (!count)
        return phrase("waits for a library that has %s", notes->text);
    return phrase("at %s in %s%s", phrase_hex(breakpoint->addresses[0]).text,
                  phrase_code(shell->machine->symbols, breakpoint->addresses[0]).text,
                  count > 1 ? phrase(" and %zu more", count - 1).text : "");
}

static void show_breakpoint(Shell *shell, const Breakpoint *breakpoint)
{
    shell_say(
        shell, breakpoint->enabled ? STYLE_PLAIN : STYLE_FAINT, "%s %u %s%s%s%s%s%s",
        kind_name(breakpoint), breakpoint->id, whereabouts(shell, breakpoint).text,
        breakpoint->spec.thread ? phrase(", thread %" PRIu32, breakpoint->spec.thread).text : "",
        breakpoint->condition ? ", if " : "", breakpoint->condition ? breakpoint->condition : "",
        breakpoint->hits ? phrase(", hits: %" PRIu64, breakpoint->hits).text : "",
        breakpoint->enabled ? "" : ", disabled");
}

/* Cuts `text` at a keyword, and returns what follows that; or an empty string. */
static const char *split_at(char *text, const char *keyword)
{
    size_t length = strlen(keyword);
    for (char *at = text; (at = strstr(at, keyword)); at++) {
        if ((at > text && at[-1] != ' ') || (at[length] != ' ' && at[length] != '('))
            continue;
        const char *rest = at + length + strspn(at + length, " ");
        while (at > text && at[-1] == ' ')
            at--;
        *at = '\0';
        return rest;
    }
    return "";
}

static bool can_load_libraries(const Machine *machine)
{
    GuestAddr loader;
    return machine->target.platform->has_dynamic_loader &&
           symbols_module_address(machine->symbols, 1, &loader);
}

typedef BreakpointSpec SpecReader(BreakpointNotes *notes, const ShellCommand *command);

static void add_breakpoint(Shell *shell, const ShellCommand *command, const char *arguments,
                           SpecReader *read_spec)
{
    BreakpointNotes notes = {alloc_string(arguments), .scope = shell_scope(shell)};
    Scope *scope = &notes.scope;
    const char *condition = split_at(notes.text, "if");
    const char *thread = split_at(notes.text, "thread");
    BreakpointSpec spec = read_spec(&notes, command);
    if (*thread)
        spec.thread = value_integer(scope, expression_value(scope, thread));
    if (scope->failed) {
        shell_close_scope(shell, scope);
        free(notes.text);
        return;
    }
    scope->thread = NULL;
    spec.context = memcpy(NEW(BreakpointNotes), &notes, sizeof notes);
    Breakpoint *breakpoint = debugger_add_breakpoint(shell->debugger, &spec);
    bool is_lost = (spec.kind == BREAKPOINT_FUNCTION || spec.kind == BREAKPOINT_LINE) &&
                   !arrlenu(breakpoint->addresses) && !can_load_libraries(shell->machine);
    if (is_lost)
        shell_error(shell, "the program has no %s %s",
                    spec.kind == BREAKPOINT_LINE ? "code at" : "function", notes.text);
    if (is_lost || !set_condition(shell, breakpoint, condition))
        delete_breakpoint(shell, breakpoint);
    else
        show_breakpoint(shell, breakpoint);
}

static BreakpointSpec read_breakpoint(BreakpointNotes *notes, const ShellCommand *command)
{
    notes->is_temporary = command->variant;
    return parse_place(&notes->scope, notes->text);
}

void do_break(Shell *shell, const ShellCommand *command, const char *arguments)
{
    add_breakpoint(shell, command, arguments, read_breakpoint);
}

void do_catch(Shell *shell, const ShellCommand *command, const char *arguments)
{
    bool is_throw = strcmp(arguments, "throw") == 0;
    if (is_throw || strcmp(arguments, "catch") == 0)
        do_break(shell, command, is_throw ? "__cxa_throw" : "__cxa_begin_catch");
    else
        shell_error(shell, "usage: %s %s", command->name, command->usage);
}

static BreakpointSpec read_watchpoint(BreakpointNotes *notes, const ShellCommand *command)
{
    const char *rest = notes->text;
    /* GDB's option for what a watchpoint here always does. */
    if (strncmp(rest, "-l", 2) == 0)
        rest += strcspn(rest, " ");
    rest += strspn(rest, " ");
    notes->watched = parse_watched(&notes->scope, &rest);
    if (*rest)
        scope_fail(&notes->scope, "unexpected '%s'", rest);
    return (BreakpointSpec){.kind = BREAKPOINT_WATCH,
                            .address = notes->watched.address,
                            .size = notes->watched.type->size,
                            .accesses = command->variant};
}

void do_watch(Shell *shell, const ShellCommand *command, const char *arguments)
{
    add_breakpoint(shell, command, arguments, read_watchpoint);
}

void show_access(Shell *shell, Scope *scope, const Value *watched, const DebugStop *stop)
{
    const Type *type = watched->type;
    if (stop->by_system)
        shell_say(shell, STYLE_PLAIN, "  by the system, on the program's behalf");
    if (type->size > sizeof stop->before) {
        shell_say(shell, STYLE_PLAIN, "  %s at offset %" PRIu64 " (%s)",
                  stop->access == ACCESS_READ ? "read" : "written",
                  stop->address - watched->address, phrase_hex(stop->address).text);
        return;
    }
    const char *before = format_value(scope, &(Value){type, .bytes = stop->before}, (Format){0});
    const char *after = format_value(scope, &(Value){type, .bytes = stop->after}, (Format){0});
    if (stop->access == ACCESS_READ) {
        shell_say(shell, STYLE_PLAIN, "  read:   %s", after);
        return;
    }
    shell_say(shell, STYLE_PLAIN, "  before: %s", before);
    shell_say(shell, STYLE_PLAIN, "  after:  %s", after);
}

void show_breakpoint_hit(Shell *shell, const DebugStop *stop)
{
    Breakpoint *breakpoint = stop->breakpoint;
    BreakpointNotes *notes = breakpoint->spec.context;
    bool is_watch = breakpoint->spec.kind == BREAKPOINT_WATCH;
    shell_say(shell, STYLE_STRONG, "%s %u%s%s", kind_name(breakpoint), breakpoint->id,
              is_watch ? ": " : "", is_watch ? notes->text : "");
    if (is_watch) {
        Scope scope = shell_scope(shell);
        show_access(shell, &scope, &notes->watched, stop);
        scope_close(&scope);
    }
    if (breakpoint->condition && breakpoint->problem)
        shell_error(shell, "its condition cannot be tested: %s", breakpoint->problem);
    if (notes->is_temporary)
        delete_breakpoint(shell, breakpoint);
}

/* Takes a number off `*text`. NULL after printing an error. */
static Breakpoint *take_breakpoint(Shell *shell, const char **text)
{
    char *end;
    unsigned long id = strtoul(*text, &end, 10);
    Breakpoint *const *breakpoints = debugger_breakpoints(shell->debugger);
    for (size_t i = 0; (!*end || *end == ' ') && i < arrlenu(breakpoints); i++) {
        if (breakpoints[i]->id == id) {
            *text = end + strspn(end, " ");
            return breakpoints[i];
        }
    }
    shell_error(shell, "there is no breakpoint or watchpoint %.*s", (int)strcspn(*text, " "),
                *text);
    return NULL;
}

void do_condition(Shell *shell, const ShellCommand *command, const char *arguments)
{
    (void)command;
    Breakpoint *breakpoint = take_breakpoint(shell, &arguments);
    if (breakpoint && set_condition(shell, breakpoint, arguments))
        show_breakpoint(shell, breakpoint);
}

void do_delete(Shell *shell, const ShellCommand *command, const char *arguments)
{
    (void)command;
    for (Breakpoint *const *all;
         !*arguments && arrlenu(all = debugger_breakpoints(shell->debugger));)
        delete_breakpoint(shell, arrlast(all));
    for (Breakpoint *breakpoint; *arguments && (breakpoint = take_breakpoint(shell, &arguments));)
        delete_breakpoint(shell, breakpoint);
}

void do_enable(Shell *shell, const ShellCommand *command, const char *arguments)
{
    Breakpoint *const *all = debugger_breakpoints(shell->debugger);
    for (size_t i = 0; !*arguments && i < arrlenu(all); i++)
        debugger_enable_breakpoint(shell->debugger, all[i], command->variant);
    for (Breakpoint *breakpoint; *arguments && (breakpoint = take_breakpoint(shell, &arguments));)
        debugger_enable_breakpoint(shell->debugger, breakpoint, command->variant);
}

void do_info_breakpoints(Shell *shell, const ShellCommand *command, const char *arguments)
{
    (void)command;
    (void)arguments;
    Breakpoint *const *all = debugger_breakpoints(shell->debugger);
    for (size_t i = 0; i < arrlenu(all); i++)
        show_breakpoint(shell, all[i]);
    if (!arrlenu(all))
        shell_say(shell, STYLE_PLAIN, "There are no breakpoints or watchpoints.");
}
