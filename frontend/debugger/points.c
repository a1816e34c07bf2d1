/* Breakpoints and watchpoints. */
#include "frontend/debugger/commands.h"

#include "core/base/containers.h"
#include "core/explain/inspect/expression.h"

#include <inttypes.h>
#include <string.h>

/* The console's side of a point: its spec's context. */
typedef struct PointNotes {
    char *text; /* as it was typed */
    bool is_temporary;
    Scope scope; /* keeps the type of `watched` */
    Value watched;
} PointNotes;

static bool set_condition(Shell *shell, Point *point, const char *condition)
{
    Scope scope = shell_scope(shell);
    debugger_set_condition(point, condition, &scope);
    return shell_close_scope(shell, &scope);
}

static void delete_point(Shell *shell, Point *point)
{
    PointNotes *notes = point->spec.context;
    debugger_delete_point(shell->debugger, point);
    scope_close(&notes->scope);
    free(notes->text);
    free(notes);
}

static const char *kind_name(const Point *point)
{
    const PointNotes *notes = point->spec.context;
    if (point->spec.kind != POINT_WATCH)
        return notes->is_temporary ? "Temporary breakpoint" : "Breakpoint";
    return point->spec.accesses == ACCESS_WRITE  ? "Watchpoint"
           : point->spec.accesses == ACCESS_READ ? "Read watchpoint"
                                                 : "Access watchpoint";
}

static Phrase whereabouts(Shell *shell, const Point *point)
{
    const PointNotes *notes = point->spec.context;
    size_t count = arrlenu(point->addresses);
    if (point->spec.kind == POINT_WATCH)
        return phrase("on %s: %s at %s", notes->text, phrase_bytes(point->spec.size).text,
                      phrase_hex(point->spec.address).text);
    if (!count)
        return phrase("waits for a library that has %s", notes->text);
    return phrase("at %s in %s%s", phrase_hex(point->addresses[0]).text,
                  phrase_code(shell->machine->symbols, point->addresses[0]).text,
                  count > 1 ? phrase(" and %zu more", count - 1).text : "");
}

static void show_point(Shell *shell, const Point *point)
{
    shell_say(shell, point->enabled ? STYLE_PLAIN : STYLE_FAINT, "%s %u %s%s%s%s%s%s",
              kind_name(point), point->id, whereabouts(shell, point).text,
              point->spec.thread ? phrase(", thread %" PRIu32, point->spec.thread).text : "",
              point->condition ? ", if " : "", point->condition ? point->condition : "",
              point->hits ? phrase(", hits: %" PRIu64, point->hits).text : "",
              point->enabled ? "" : ", disabled");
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

typedef PointSpec SpecReader(PointNotes *notes, const ShellCommand *command);

static void add_point(Shell *shell, const ShellCommand *command, const char *arguments,
                      SpecReader *read_spec)
{
    PointNotes notes = {alloc_string(arguments), .scope = shell_scope(shell)};
    Scope *scope = &notes.scope;
    const char *condition = split_at(notes.text, "if");
    const char *thread = split_at(notes.text, "thread");
    PointSpec spec = read_spec(&notes, command);
    if (*thread)
        spec.thread = value_integer(scope, expression_value(scope, thread));
    if (scope->failed) {
        shell_close_scope(shell, scope);
        free(notes.text);
        return;
    }
    scope->thread = NULL;
    spec.context = memcpy(NEW(PointNotes), &notes, sizeof notes);
    Point *point = debugger_add_point(shell->debugger, &spec);
    bool is_lost = (spec.kind == POINT_FUNCTION || spec.kind == POINT_LINE) &&
                   !arrlenu(point->addresses) && !can_load_libraries(shell->machine);
    if (is_lost)
        shell_error(shell, "the program has no %s %s",
                    spec.kind == POINT_LINE ? "code at" : "function", notes.text);
    if (is_lost || !set_condition(shell, point, condition))
        delete_point(shell, point);
    else
        show_point(shell, point);
}

static PointSpec read_breakpoint(PointNotes *notes, const ShellCommand *command)
{
    notes->is_temporary = command->variant;
    return parse_place(&notes->scope, notes->text);
}

void do_break(Shell *shell, const ShellCommand *command, const char *arguments)
{
    add_point(shell, command, arguments, read_breakpoint);
}

void do_catch(Shell *shell, const ShellCommand *command, const char *arguments)
{
    bool is_throw = strcmp(arguments, "throw") == 0;
    if (is_throw || strcmp(arguments, "catch") == 0)
        do_break(shell, command, is_throw ? "__cxa_throw" : "__cxa_begin_catch");
    else
        shell_error(shell, "usage: %s %s", command->name, command->usage);
}

static PointSpec read_watchpoint(PointNotes *notes, const ShellCommand *command)
{
    const char *rest = notes->text;
    /* GDB's option for what a watchpoint here always does. */
    if (strncmp(rest, "-l", 2) == 0)
        rest += strcspn(rest, " ");
    rest += strspn(rest, " ");
    notes->watched = parse_watched(&notes->scope, &rest);
    if (*rest)
        scope_fail(&notes->scope, "unexpected '%s'", rest);
    return (PointSpec){.kind = POINT_WATCH,
                       .address = notes->watched.address,
                       .size = notes->watched.type->size,
                       .accesses = command->variant};
}

void do_watch(Shell *shell, const ShellCommand *command, const char *arguments)
{
    add_point(shell, command, arguments, read_watchpoint);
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

void show_point_hit(Shell *shell, const DebugStop *stop)
{
    Point *point = stop->point;
    PointNotes *notes = point->spec.context;
    bool is_watch = point->spec.kind == POINT_WATCH;
    shell_say(shell, STYLE_STRONG, "%s %u%s%s", kind_name(point), point->id, is_watch ? ": " : "",
              is_watch ? notes->text : "");
    if (is_watch) {
        Scope scope = shell_scope(shell);
        show_access(shell, &scope, &notes->watched, stop);
        scope_close(&scope);
    }
    if (point->condition && point->problem)
        shell_error(shell, "its condition cannot be tested: %s", point->problem);
    if (notes->is_temporary)
        delete_point(shell, point);
}

/* Takes a number off `*text`. NULL after printing an error. */
static Point *take_point(Shell *shell, const char **text)
{
    char *end;
    unsigned long id = strtoul(*text, &end, 10);
    Point *const *points = debugger_points(shell->debugger);
    for (size_t i = 0; (!*end || *end == ' ') && i < arrlenu(points); i++) {
        if (points[i]->id == id) {
            *text = end + strspn(end, " ");
            return points[i];
        }
    }
    shell_error(shell, "there is no breakpoint or watchpoint %.*s", (int)strcspn(*text, " "),
                *text);
    return NULL;
}

void do_condition(Shell *shell, const ShellCommand *command, const char *arguments)
{
    (void)command;
    Point *point = take_point(shell, &arguments);
    if (point && set_condition(shell, point, arguments))
        show_point(shell, point);
}

void do_delete(Shell *shell, const ShellCommand *command, const char *arguments)
{
    (void)command;
    for (Point *const *all; !*arguments && arrlenu(all = debugger_points(shell->debugger));)
        delete_point(shell, arrlast(all));
    for (Point *point; *arguments && (point = take_point(shell, &arguments));)
        delete_point(shell, point);
}

void do_enable(Shell *shell, const ShellCommand *command, const char *arguments)
{
    Point *const *all = debugger_points(shell->debugger);
    for (size_t i = 0; !*arguments && i < arrlenu(all); i++)
        debugger_enable_point(shell->debugger, all[i], command->variant);
    for (Point *point; *arguments && (point = take_point(shell, &arguments));)
        debugger_enable_point(shell->debugger, point, command->variant);
}

void do_info_points(Shell *shell, const ShellCommand *command, const char *arguments)
{
    (void)command;
    (void)arguments;
    Point *const *all = debugger_points(shell->debugger);
    for (size_t i = 0; i < arrlenu(all); i++)
        show_point(shell, all[i]);
    if (!arrlenu(all))
        shell_say(shell, STYLE_PLAIN, "There are no breakpoints or watchpoints.");
}
