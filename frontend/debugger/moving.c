/* The commands that move the guest, and what they say when it stops. */
#include "frontend/debugger/commands.h"

#include "core/base/containers.h"
#include "core/program/symbols/module.h"
#include "frontend/debugger/interrupts.h"

#include <dwarf.h>
#include <gelf.h>
#include <inttypes.h>
#include <string.h>

static const char *ending(const Machine *machine)
{
    static const char *const endings[] = {
        [OUTCOME_CRASH] = "crashed",
        [OUTCOME_LIMIT] = "reached its limit",
        [OUTCOME_DEADLOCK] = "deadlocked",
    };
    return endings[machine->outcome.kind];
}

static void show_end(Shell *shell)
{
    const Machine *machine = shell->machine;
    bool is_new = !shell->has_seen_end;
    const char *report = shell_report(shell);
    if (is_new && *report)
        (void)fprintf(shell->out.stream, "%s\n", report);
    Phrase count = grouped(machine->instructions);
    if (machine->outcome.kind == OUTCOME_EXIT)
        shell_say(shell, STYLE_STRONG, "The program exited with status %d after %s instructions.",
                  machine->outcome.code, count.text);
    else
        shell_say(shell, STYLE_STRONG, "The program %s after %s instructions.", ending(machine),
                  count.text);
}

static void show_new_findings(Shell *shell)
{
    Finding *const *list = findings_list(shell->machine->findings);
    size_t count = arrlenu(list);
    if (count > shell->findings_told)
        shell_say(shell, STYLE_WARNING, "On the way: %s%s. `why` explains.",
                  list[shell->findings_told]->message,
                  count > shell->findings_told + 1 ? ", and more" : "");
    shell->findings_told = max_u64(shell->findings_told, count);
}

/* A function or a line may begin with inlined calls, which its breakpoint is not about. */
static size_t unentered_at(Shell *shell, const DebugStop *stop)
{
    if (stop->kind != DEBUG_BREAKPOINT || stop->breakpoint->spec.kind == BREAKPOINT_ADDRESS)
        return stop->skipped_inlined;
    const Breakpoint *breakpoint = stop->breakpoint;
    SourcePlace places[DEEPEST_NESTING];
    size_t count = symbols_locate(shell->machine->symbols, shell_thread(shell)->regs.pc, places,
                                  COUNT_OF(places));
    for (size_t i = count; i-- > 0;) {
        if (breakpoint->spec.kind == BREAKPOINT_LINE
                ? places[i].line == breakpoint->found_line
                : places[i].function && strcmp(places[i].function, breakpoint->spec.name) == 0)
            return i;
    }
    return 0;
}

static void show_stop(Shell *shell, const DebugStop *stop, bool with_heading, bool with_instruction)
{
    if (stop->kind == DEBUG_CHILD_ENDED) {
        shell->is_done = true;
        return;
    }
    if (stop->kind == DEBUG_INTERRUPTED && shell->is_interactive)
        text_end_line(&shell->out); /* after the terminal's ^C */
    if (stop->thread && stop->thread != (shell->thread ? shell->thread : 1))
        shell_say(shell, STYLE_FAINT, "[thread %" PRIu32 "]", stop->thread);
    shell->thread = stop->thread;
    shell->frame = shell->skipped_inlined = unentered_at(shell, stop);
    if (stop->kind == DEBUG_ENDED)
        show_end(shell);
    show_new_findings(shell);
    if (stop->breakpoint)
        show_breakpoint_hit(shell, stop);
    else if (stop->kind == DEBUG_INTERRUPTED)
        shell_say(shell, STYLE_STRONG, "Interrupted.");
    else if (stop->kind == DEBUG_HISTORY_START && debugger_history_start(shell->debugger))
        shell_say(shell, STYLE_STRONG, "History starts here; a recording keeps what came before.");
    else if (stop->kind == DEBUG_HISTORY_START)
        shell_say(shell, STYLE_STRONG, "This is the start of the program.");
    else if (stop->kind == DEBUG_HISTORY_END)
        shell_say(shell, STYLE_STRONG, "No further: %s.", stop->message);
    else if (stop->kind == DEBUG_FAILED)
        shell_error(shell, "%s", stop->message);
    if (shell_thread(shell) && shell->machine->outcome.kind != OUTCOME_EXIT) {
        show_frame(shell, with_heading || stop->kind != DEBUG_STEPPED, with_instruction);
        show_displays(shell);
    }
}

static DebugStop move(Shell *shell, MoveKind kind, Direction direction, size_t call)
{
    const GuestThread *thread = shell_thread(shell);
    uint32_t id = thread ? thread->id : 0;
    shell->has_moved = true;
    DebugStop stop =
        interrupts_begin_move()
            ? debugger_move(shell->debugger, (Move){kind, direction, id, .frame = call})
            : (DebugStop){.kind = DEBUG_INTERRUPTED, .thread = id};
    interrupts_end_move();
    shell->skipped_inlined = stop.skipped_inlined;
    return stop;
}

static DebugStop step(Shell *shell, MoveKind kind, Direction direction)
{
    /* To step into an inlined call that `next` has stopped in takes no instruction. */
    if (kind == MOVE_LINE && direction == FORWARD && shell->skipped_inlined)
        return (DebugStop){DEBUG_STEPPED, shell->thread,
                           .skipped_inlined = --shell->skipped_inlined};
    return move(shell, kind, direction, shell->skipped_inlined);
}

static DebugStop go_to(Shell *shell, uint64_t instructions)
{
    interrupts_begin_move();
    DebugStop stop = debugger_go_to(shell->debugger, instructions);
    interrupts_end_move();
    return stop;
}

static Direction direction_of(const ShellCommand *command)
{
    return command->traits & GOES_BACK ? BACKWARD : FORWARD;
}

/* Tells one call from another well enough to decide whether a step needs a heading. */
typedef struct CallMark {
    const char *function;
    GuestAddr cfa;
} CallMark;

static CallMark mark_call(Shell *shell)
{
    const GuestThread *thread = shell_thread(shell);
    CallMark mark = {0};
    if (thread) {
        Frame frame = frame_of_thread(thread);
        SourcePlace places[DEEPEST_NESTING];
        size_t count =
            symbols_locate(shell->machine->symbols, frame.regs.pc, places, COUNT_OF(places));
        mark.function = places[min_u64(shell->skipped_inlined, count - 1)].function;
        (void)frame_cfa(shell->machine, &frame, &mark.cfa);
    }
    return mark;
}

void do_move(Shell *shell, const ShellCommand *command, const char *arguments)
{
    MoveKind kind = command->variant;
    uint64_t count = 1;
    if (!shell_number(shell, arguments, &count))
        return;
    CallMark before = mark_call(shell);
    DebugStop stop;
    do
        stop = step(shell, kind, direction_of(command));
    while (count-- > 1 &&
           (kind == MOVE_CONTINUE ? stop.breakpoint != NULL : stop.kind == DEBUG_STEPPED));
    CallMark after = mark_call(shell);
    show_stop(shell, &stop, after.function != before.function || after.cfa != before.cfa,
              kind == MOVE_INSTRUCTION || kind == MOVE_OVER_INSTRUCTION);
}

static size_t open_calls(Shell *shell)
{
    CallChain chain = machine_call_chain(shell->machine, shell_thread(shell));
    free(chain.frames);
    return chain.count - 1;
}

/* Like `next`, but a jump back does not count. */
static DebugStop leave_loop(Shell *shell)
{
    const GuestAddr start = shell_thread(shell)->regs.pc;
    const size_t calls = open_calls(shell);
    DebugStop stop;
    do
        stop = step(shell, MOVE_OVER_LINE, FORWARD);
    while (stop.kind == DEBUG_STEPPED && shell_thread(shell) &&
           shell_thread(shell)->regs.pc <= start && open_calls(shell) == calls);
    return stop;
}

/* Runs to the breakpoint, or until the frame at index `call` returns. */
static DebugStop advance(Shell *shell, const Breakpoint *breakpoint, size_t call, bool passes_calls)
{
    const size_t calls = open_calls(shell) - call;
    DebugStop stop;
    do
        stop = move(shell, calls ? MOVE_OUT : MOVE_CONTINUE, FORWARD, open_calls(shell) - calls);
    while (stop.breakpoint == breakpoint && passes_calls && open_calls(shell) > calls);
    return stop.breakpoint == breakpoint ? (DebugStop){DEBUG_STEPPED, .thread = stop.thread} : stop;
}

void do_until(Shell *shell, const ShellCommand *command, const char *arguments)
{
    if (!shell_need_thread(shell))
        return;
    Scope scope = shell_scope(shell);
    BreakpointSpec spec = parse_place(&scope, arguments);
    spec.thread = scope.thread->id;
    Breakpoint *breakpoint =
        *arguments && !scope.failed ? debugger_add_breakpoint(shell->debugger, &spec) : NULL;
    if (breakpoint && !arrlenu(breakpoint->addresses))
        scope_fail(&scope, "the program has no code at %s", arguments);
    DebugStop stop = {0};
    if (!scope.failed)
        stop = breakpoint ? advance(shell, breakpoint, scope.frame.call, command->variant)
                          : leave_loop(shell);
    if (breakpoint)
        debugger_delete_breakpoint(shell->debugger, breakpoint);
    if (shell_close_scope(shell, &scope))
        show_stop(shell, &stop, true, false);
}

void do_run(Shell *shell, const ShellCommand *command, const char *arguments)
{
    Failure failure;
    if (command->variant && !symbols_find(shell->machine->symbols, "main", &(Symbol){0})) {
        shell_error(shell, "the program has no symbol main; `break` and `run` need none");
        return;
    }
    if (*arguments && *arguments != '<') {
        shell_error(shell, "the program's arguments go on the command line: "
                           "faultline debug PROGRAM ARGS");
        return;
    }
    if (*arguments && (shell->has_moved || !debugger_can_change(shell->debugger))) {
        shell_error(shell, "this run has its input already, and `run` repeats it");
        return;
    }
    if (*arguments &&
        !shell_redirect_input(arguments + 1 + strspn(arguments + 1, " \t"), &failure)) {
        shell_error(shell, "%s", failure.message);
        return;
    }
    if (shell->machine->instructions) {
        shell_say(shell, STYLE_FAINT, "Repeating the same run from its start.");
        go_to(shell, 0);
    }
    if (command->variant)
        do_break(shell, command, "main");
    DebugStop stop = move(shell, MOVE_CONTINUE, FORWARD, 0);
    show_stop(shell, &stop, true, false);
}

/* The entry of the inlined call or the function that a frame stands for. */
static bool function_of(Machine *machine, const Frame *frame, Dwarf_Die *function)
{
    Blocks blocks;
    blocks_of_frame(machine, frame, &blocks);
    unsigned level = 0;
    for (size_t i = blocks.count; i-- > 0;) {
        *function = blocks.dies[i];
        if (dwarf_tag(function) != DW_TAG_lexical_block && level++ == frame->level)
            return true;
    }
    return false;
}

static bool is_within(Shell *shell, const Dwarf_Die *inlined)
{
    Frame frame = frame_of_thread(shell_thread(shell));
    Dwarf_Die function;
    for (; function_of(shell->machine, &frame, &function); frame.level++) {
        if (function.addr == inlined->addr)
            return true;
    }
    return false;
}

static DebugStop leave_inlined(Shell *shell, const Frame *frame, const Dwarf_Die *inlined,
                               Direction direction)
{
    DebugStop stop = frame->call ? move(shell, MOVE_OUT, direction, frame->call - 1)
                                 : move(shell, MOVE_OVER_INSTRUCTION, direction, 0);
    while (stop.kind == DEBUG_STEPPED && is_within(shell, inlined))
        stop = move(shell, MOVE_OVER_INSTRUCTION, direction, 0);
    return stop;
}

static bool returns_reals_apart(const Scope *scope)
{
    GuestAddr bias;
    const Module *module = symbols_module_at(scope->machine->symbols, scope->frame.regs.pc, &bias);
    GElf_Ehdr header;
    return scope_word_size(scope) == 8 || (module && gelf_getehdr(module_elf(module), &header) &&
                                           header.e_flags & EF_ARM_ABI_FLOAT_HARD);
}

/* Numbers and pointers come back in the first registers under every ARM calling convention. */
static void show_result(Shell *shell, Dwarf_Die *function)
{
    Scope scope = shell_scope(shell);
    const Type *type = type_of_die(&scope, function);
    const uint64_t *r = scope.frame.regs.r;
    uint64_t bits = scope_word_size(&scope) == 8 ? r[0] : r[1] << 32 | (uint32_t)r[0];
    if (type->kind == TYPE_FLOAT && returns_reals_apart(&scope))
        memcpy(&bits, scope.frame.regs.vector, sizeof bits);
    if (type_is_scalar(type) && type->size <= sizeof bits) {
        Value value = {type, .bytes = (const uint8_t *)&bits};
        shell_say(shell, STYLE_PLAIN, "It returned %s.", format_value(&scope, &value, (Format){0}));
    }
    scope_close(&scope);
}

void do_finish(Shell *shell, const ShellCommand *command, const char *arguments)
{
    (void)arguments;
    if (!shell_need_thread(shell))
        return;
    Scope scope = shell_scope(shell);
    const Frame frame = scope.frame;
    scope_close(&scope);
    Direction direction = direction_of(command);
    Dwarf_Die function;
    bool is_known = function_of(shell->machine, &frame, &function);
    bool is_inlined = is_known && frame.place.inlined;
    DebugStop stop = is_inlined ? leave_inlined(shell, &frame, &function, direction)
                                : move(shell, MOVE_OUT, direction, frame.call);
    show_stop(shell, &stop, true, false);
    if (is_known && !is_inlined && stop.kind == DEBUG_STEPPED && direction == FORWARD)
        show_result(shell, &function);
}

/* GDB would not learn that the guest has moved, so its `monitor` goes there and back. */
static void return_to(Shell *shell, uint64_t instructions, bool had_ended)
{
    go_to(shell, instructions);
    if (had_ended && shell->machine->outcome.kind == OUTCOME_RUNNING)
        go_to(shell, UINT64_MAX);
}

void do_last_write(Shell *shell, const ShellCommand *command, const char *arguments)
{
    (void)command;
    Scope scope = shell_scope(shell);
    Value watched = parse_watched(&scope, &arguments);
    if (*arguments)
        scope_fail(&scope, "unexpected '%s'", arguments);
    if (!scope.failed) {
        uint64_t now = shell->machine->instructions;
        bool had_ended = shell->machine->outcome.kind != OUTCOME_RUNNING;
        interrupts_begin_move();
        DebugStop stop = debugger_last_write(shell->debugger, watched.address, watched.type->size);
        interrupts_end_move();
        scope.thread = NULL;
        Phrase bytes = phrase("%s at %s", phrase_bytes(watched.type->size).text,
                              phrase_hex(watched.address).text);
        if (stop.kind == DEBUG_WATCHPOINT) {
            shell_say(shell, STYLE_STRONG,
                      "The last write to the %s was %s instructions ago:", bytes.text,
                      grouped(now - shell->machine->instructions).text);
            show_access(shell, &scope, &watched, &stop);
        }
        const uint64_t start = debugger_history_start(shell->debugger);
        if (stop.kind == DEBUG_HISTORY_START && start)
            shell_say(shell, STYLE_PLAIN,
                      "Nothing has written the %s in the last %s instructions. "
                      "A recording keeps what came before.",
                      bytes.text, grouped(now - start).text);
        else if (stop.kind == DEBUG_HISTORY_START)
            shell_say(shell, STYLE_PLAIN, "Nothing has written the %s so far.", bytes.text);
        else
            show_stop(shell, &stop, true, true);
        if (shell->is_monitor)
            return_to(shell, now, had_ended);
    }
    shell_close_scope(shell, &scope);
}

void do_when(Shell *shell, const ShellCommand *command, const char *arguments)
{
    (void)command;
    (void)arguments;
    shell_say(shell, STYLE_PLAIN, "%" PRIu64 " instructions have run.",
              shell->machine->instructions);
}

void do_goto(Shell *shell, const ShellCommand *command, const char *arguments)
{
    (void)command;
    uint64_t count = 0;
    if (!shell_number(shell, arguments, &count))
        return;
    shell->has_moved = true;
    DebugStop stop = go_to(shell, count);
    show_stop(shell, &stop, true, false);
}
