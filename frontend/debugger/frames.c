/* Threads, their frames, and the variables in those. */
#include "frontend/debugger/commands.h"

#include "core/base/containers.h"
#include "core/explain/inspect/names.h"

#include <inttypes.h>
#include <string.h>

enum {
    USUAL_FRAMES = 50
};

typedef struct Listing {
    Shell *shell;
    Scope *scope;
    const char *margin;
    size_t count;
} Listing;

static bool print_argument(void *context, const char *name, const Value *value)
{
    Listing *listing = context;
    text_print(&listing->shell->out, STYLE_PLAIN, "%s%s=%s", listing->count++ ? ", " : "", name,
               format_value(listing->scope, value, (Format){.omit_members = true}));
    return true;
}

static bool print_variable(void *context, const char *name, const Value *value)
{
    Listing *listing = context;
    Scope *scope = listing->scope;
    const char *text = format_value(scope, value, (Format){0});
    shell_say(listing->shell, STYLE_PLAIN, "%s%s = %s", listing->margin, name,
              scope->failed ? scope_printf(scope, "<%s>", scope->error) : text);
    scope->failed = false;
    listing->count++;
    return true;
}

/* "parse_group (depth=3) at parse.c:41". */
static void print_call(Shell *shell, Scope *scope)
{
    const TextOutput *out = &shell->out;
    const BacktraceFrame row = {.pc = scope->frame.regs.pc, .place = scope->frame.place};
    if (scope->frame.ends_handler) {
        shell_say(shell, STYLE_FAINT, "<signal handler called>");
        return;
    }
    if (!row.place.line && row.place.function)
        text_print(out, STYLE_PLAIN, "%s in ", phrase_hex(row.pc).text);
    text_print(out, STYLE_STRONG, "%s", phrase_function(&row).text);
    if (row.place.line) {
        text_print(out, STYLE_PLAIN, " (");
        names_visit_locals(scope, true, print_argument, &(Listing){shell, scope, "", 0});
        text_print(out, STYLE_PLAIN, ") at %s", phrase_line(&row).text);
    } else if (row.place.function && row.place.module) {
        text_print(out, STYLE_PLAIN, " from %s", row.place.module);
    }
    text_print(out, STYLE_FAINT, "%s", row.place.inlined ? "  inlined" : "");
    text_end_line(out);
}

void show_frame(Shell *shell, bool with_heading, bool with_instruction)
{
    Scope scope = shell_scope(shell);
    const SourcePlace *place = &scope.frame.place;
    if (with_heading) {
        text_print(&shell->out, STYLE_FRAME, "#%-2zu ", shell->frame);
        print_call(shell, &scope);
    }
    bool has_source = show_source_line(shell, place, false);
    if (!has_source && !with_heading && place->line)
        shell_say(shell, STYLE_PLAIN, "  %4u | in %s", place->line, basename(place->file));
    if (with_instruction || !place->line)
        show_instruction(shell, &scope, scope.frame.regs.pc);
    shell->list_next = (SourcePlace){0};
    scope_close(&scope);
}

void do_backtrace(Shell *shell, const ShellCommand *command, const char *arguments)
{
    (void)command;
    bool is_full = strncmp(arguments, "full", strlen("full")) == 0;
    uint64_t most = USUAL_FRAMES;
    const GuestThread *thread = shell_need_thread(shell);
    if (!thread || !shell_number(shell, arguments + (is_full ? strlen("full") : 0), &most))
        return;
    FrameWalk walk = frames_begin(shell->machine, thread);
    if ((int64_t)most < 0) {
        FrameWalk ahead = walk;
        while (frames_next(&ahead)) {
            if (ahead.number >= -most)
                frames_next(&walk);
        }
    }
    bool has_more = true;
    for (; has_more && walk.number < most; has_more = frames_next(&walk)) {
        Scope scope = scope_open(shell->machine, shell->names, thread, &walk.frame);
        text_print(&shell->out, STYLE_FRAME, "#%-2zu ", walk.number);
        print_call(shell, &scope);
        if (is_full)
            names_visit_locals(&scope, false, print_variable,
                               &(Listing){shell, &scope, "        ", 0});
        scope_close(&scope);
    }
    if (has_more)
        shell_say(shell, STYLE_FAINT, "... %s more; `backtrace N` shows N, and `stack` folds them",
                  grouped(walk.chain.count - walk.frame.call).text);
    if (walk.chain.inexact)
        shell_say(shell, STYLE_FAINT, "(this chain is inexact: calls may be missing or wrong)");
    frames_end(&walk);
}

void do_frame(Shell *shell, const ShellCommand *command, const char *arguments)
{
    const GuestThread *thread = shell_need_thread(shell);
    uint64_t number = command->variant ? 1 : shell->frame;
    if (!thread || !shell_number(shell, arguments, &number))
        return;
    if (command->variant)
        number = command->variant > 0 ? shell->frame + number
                                      : shell->frame - min_u64(number, shell->frame);
    FrameWalk walk = frames_begin(shell->machine, thread);
    frames_skip_to(&walk, number);
    frames_end(&walk);
    if (command->variant ? walk.number == shell->frame : walk.number != number) {
        shell_error(shell, "frame %zu is the %s", walk.number,
                    command->variant < 0 ? "innermost" : "outermost");
        return;
    }
    shell->frame = walk.number;
    show_frame(shell, true, false);
}

void do_info_frame(Shell *shell, const ShellCommand *command, const char *arguments)
{
    (void)command;
    (void)arguments;
    if (!shell_need_thread(shell))
        return;
    Scope scope = shell_scope(shell);
    const Frame *frame = &scope.frame;
    GuestAddr top;
    text_print(&shell->out, STYLE_FRAME, "#%-2zu ", shell->frame);
    print_call(shell, &scope);
    shell_say(shell, STYLE_PLAIN, "  pc %s", format_address(&scope, frame->regs.pc));
    if (frame_cfa(shell->machine, frame, &top))
        shell_say(shell, STYLE_PLAIN, "  sp %s, %s below where it was at the call, %s",
                  phrase_hex(frame->regs.sp).text, phrase_bytes(top - frame->regs.sp).text,
                  phrase_hex(top).text);
    CallChain chain = machine_call_chain(shell->machine, scope.thread);
    if (frame->call + 1 < chain.count)
        shell_say(shell, STYLE_PLAIN, "  called at %s in %s",
                  phrase_hex(chain.frames[frame->call + 1].pc).text,
                  phrase_code(shell->machine->symbols, chain.frames[frame->call + 1].pc).text);
    free(chain.frames);
    scope_close(&scope);
}

void do_thread(Shell *shell, const ShellCommand *command, const char *arguments)
{
    (void)command;
    const GuestThread *thread = shell_need_thread(shell);
    uint64_t id = thread ? thread->id : 0;
    if (!thread || !shell_number(shell, arguments, &id))
        return;
    if (!machine_thread_with_id(shell->machine, id)) {
        shell_error(shell, "there is no thread %" PRIu64 " now; `info threads` lists them", id);
        return;
    }
    shell->thread = id;
    shell->frame = shell->skipped_inlined = 0;
    shell_say(shell, STYLE_FAINT, "[thread %" PRIu64 "]", id);
    show_frame(shell, true, false);
}

void do_info_threads(Shell *shell, const ShellCommand *command, const char *arguments)
{
    (void)command;
    (void)arguments;
    const GuestThread *selected = shell_need_thread(shell);
    for (size_t i = 0; i < arrlenu(shell->machine->threads); i++) {
        const GuestThread *thread = shell->machine->threads[i];
        FrameWalk walk = frames_begin(shell->machine, thread);
        Scope scope = scope_open(shell->machine, shell->names, thread, &walk.frame);
        text_print(&shell->out, STYLE_FRAME, "%c %-3" PRIu32, thread == selected ? '*' : ' ',
                   thread->id);
        text_print(&shell->out, STYLE_PLAIN, thread->name[0] ? " \"%s\"  " : " %s", thread->name);
        print_call(shell, &scope);
        scope_close(&scope);
        frames_end(&walk);
    }
}

void do_info_locals(Shell *shell, const ShellCommand *command, const char *arguments)
{
    (void)arguments;
    Scope scope = shell_scope(shell);
    Listing listing = {shell, &scope, "", 0};
    names_visit_locals(&scope, command->variant, print_variable, &listing);
    if (!listing.count)
        shell_say(shell, STYLE_PLAIN, "%s",
                  scope.frame.place.line ? "There are none." : "There is no debug info here.");
    shell_close_scope(shell, &scope);
}
