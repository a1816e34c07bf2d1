/* The commands that GDB has no match for. */
#include "frontend/debugger/commands.h"

#include "core/base/containers.h"
#include "core/explain/diagnose/thread_locals.h"
#include "core/explain/inspect/names.h"
#include "core/explain/inspect/thread_block.h"
#include "core/program/symbols/module.h"

#include <inttypes.h>

enum {
    STACK_ROWS = 40
};

void do_why(Shell *shell, const ShellCommand *command, const char *arguments)
{
    (void)command;
    (void)arguments;
    const char *report = shell_report(shell);
    (void)fputs(*report ? report : "Nothing has gone wrong so far.\n", shell->out.stream);
}

void do_stack(Shell *shell, const ShellCommand *command, const char *arguments)
{
    (void)command;
    (void)arguments;
    const GuestThread *thread = shell_need_thread(shell);
    if (!thread)
        return;
    const Stack *stack = machine_thread_stack(shell->machine, thread);
    if (stack) {
        const StackSpec *spec = stack_spec(stack);
        shell_say(shell, STYLE_STRONG, "%s, from %s down: %s%s bytes in use, %s at its peak",
                  phrase_stack(spec).text, phrase_hex(spec->top).text,
                  grouped(spec->top - min_u64(thread->regs.sp, spec->top)).text,
                  spec->size ? phrase(" of %s", grouped(spec->size).text).text : "",
                  grouped(stack_peak(stack)).text);
    }
    CallChain chain = machine_call_chain(shell->machine, thread);
    Backtrace backtrace = backtrace_from_chain(shell->machine->symbols, &chain);
    text_backtrace(&shell->out, &backtrace, true, STACK_ROWS);
    backtrace_free(&backtrace);
    free(chain.frames);
}

static void show_region(Shell *shell, const Region *region)
{
    int digits = shell->machine->target.arch == ARCH_ARM ? 8 : 10;
    shell_say(shell, STYLE_PLAIN, "0x%0*" PRIx64 "-0x%0*" PRIx64 " %c%c%c %10s KiB  %s", digits,
              region->start, digits, region->end, region->permissions & ACCESS_READ ? 'r' : '-',
              region->permissions & ACCESS_WRITE ? 'w' : '-',
              region->permissions & ACCESS_FETCH ? 'x' : '-',
              grouped((region->end - region->start) / 1024).text, region->name ? region->name : "");
}

void do_map(Shell *shell, const ShellCommand *command, const char *arguments)
{
    (void)command;
    Machine *machine = shell->machine;
    GuestAddr address = 0;
    if (!*arguments) {
        for (const Region *region; (region = mem_region_at_or_after(machine->memory, address));) {
            show_region(shell, region);
            address = region->end;
        }
        return;
    }
    const GuestThread *thread = shell_need_thread(shell);
    if (!thread || !shell_number(shell, arguments, &address))
        return;
    address &= machine->target.arch == ARCH_ARM ? UINT32_MAX : UINT64_MAX;
    const Region *region = mem_region_at(machine->memory, address);
    Phrase near;
    if (region && region->kind != REGION_GUARD)
        shell_say(shell, STYLE_STRONG, "%s is in %s", phrase_hex(address).text,
                  phrase_mapped(machine, address).text);
    else
        shell_say(shell, STYLE_STRONG, "%s is not mapped%s", phrase_hex(address).text,
                  phrase_unmapped(machine, thread, address, &near) ? phrase(": %s", near.text).text
                                                                   : "");
    if (region)
        show_region(shell, region);
}

static void show_thread_local(Shell *shell, const TlsLayout *layout, GuestAddr block,
                              const Symbol *variable)
{
    Scope scope = shell_scope(shell);
    GuestAddr address = block + variable->address;
    Value value;
    if (!names_find_value(&scope, variable->name, &value) || !value.in_memory ||
        value.address != address)
        value = value_at(type_of_size(&scope, variable->size), address);
    Value initial = value_at(value.type, layout->image + variable->address);
    text_print(&shell->out, STYLE_PLAIN, "  %s  tp%-+6" PRId64 " ", phrase_hex(address).text,
               (int64_t)(address - thread_pointer(shell->machine, scope.thread)));
    text_print(&shell->out, STYLE_STRONG, "%s", phrase_name(variable->name).text);
    text_print(&shell->out, STYLE_PLAIN, " = %s", format_value(&scope, &value, (Format){0}));
    if (variable->address < layout->image_size)
        text_print(&shell->out, STYLE_FAINT, "  (starts as %s)",
                   format_value(&scope, &initial, (Format){0}));
    text_end_line(&shell->out);
    scope_close(&scope);
}

void do_tls(Shell *shell, const ShellCommand *command, const char *arguments)
{
    (void)command;
    (void)arguments;
    Machine *machine = shell->machine;
    const GuestThread *thread = shell_need_thread(shell);
    if (!thread)
        return;
    GuestAddr pointer = thread_pointer(machine, thread);
    shell_say(shell, STYLE_STRONG, "The thread pointer (tp) of thread %" PRIu32 " is %s",
              thread->id, pointer ? phrase_hex(pointer).text : "not set yet");
    ThreadBlock *blocks = thread_blocks(machine, thread);
    for (size_t i = 0; i < arrlenu(blocks); i++) {
        GuestAddr bias;
        TlsLayout layout;
        if (!symbols_tls_layout(machine->symbols, blocks[i].module, &layout))
            continue;
        shell_say(shell, STYLE_PLAIN, "%s: %s, aligned to %" PRIu64,
                  module_name(symbols_module_at(machine->symbols, blocks[i].module, &bias)),
                  phrase_bytes(layout.size).text, layout.alignment);
        for (size_t j = 0; j < arrlenu(layout.variables); j++)
            show_thread_local(shell, &layout, blocks[i].address, &layout.variables[j]);
        arrfree(layout.variables);
    }
    arrfree(blocks);
}
