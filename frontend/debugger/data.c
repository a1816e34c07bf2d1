/* Values, memory and registers. */
#include "frontend/debugger/commands.h"

#include "core/base/containers.h"
#include "core/explain/inspect/expression.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

enum {
    MOST_EXAMINED = 1 << 20
};

/* What follows the slash in `x/8xw`. Parts that are not given stay 0. */
typedef struct Modifiers {
    uint64_t count;
    char letter;
    unsigned size;
} Modifiers;

static Modifiers take_modifiers(Scope *scope, const char **text, const char *letters)
{
    static const char sizes[] = "bhwg";
    Modifiers modifiers = {0};
    if (**text != '/')
        return modifiers;
    char *at;
    modifiers.count = strtoull(*text + 1, &at, 10);
    for (; isalpha((unsigned char)*at); at++) {
        if (strchr(sizes, *at))
            modifiers.size = 1U << (strchr(sizes, *at) - sizes);
        else if (strchr(letters, *at))
            modifiers.letter = *at;
        else
            scope_fail(scope, "'%c' is no format; `help print` lists them", *at);
    }
    *text = at + strspn(at, " \t");
    return modifiers;
}

/* `text` is [/FORMAT] EXPRESSION. */
static void print_value(Shell *shell, Scope *scope, const char *label, const char *text)
{
    Format format = {.letter = take_modifiers(scope, &text, FORMAT_LETTERS "i").letter};
    Value value = expression_value(scope, text);
    uint8_t first;
    if (format.letter == 'i') {
        GuestAddr address = value_integer(scope, value) & ~(GuestAddr)1;
        if (!scope->failed)
            show_instruction(shell, scope, address);
        return;
    }
    if (value.in_memory && value.type->size && !value_read(scope, &value, &first, 1))
        scope_fail(scope, "cannot read memory at %s", phrase_hex(value.address).text);
    const char *result = format_value(scope, &value, format);
    if (!scope->failed)
        shell_say(shell, STYLE_PLAIN, "%s%s = %s", label, text, result);
}

void do_print(Shell *shell, const ShellCommand *command, const char *arguments)
{
    (void)command;
    Scope scope = shell_scope(shell);
    print_value(shell, &scope, "", arguments);
    shell_close_scope(shell, &scope);
}

void show_displays(Shell *shell)
{
    for (size_t i = 0; i < arrlenu(shell->displays); i++) {
        if (!shell->displays[i])
            continue;
        Scope scope = shell_scope(shell);
        print_value(shell, &scope, phrase("%zu: ", i + 1).text, shell->displays[i]);
        scope_close(&scope);
    }
}

void do_display(Shell *shell, const ShellCommand *command, const char *arguments)
{
    (void)command;
    if (!*arguments) {
        show_displays(shell);
        return;
    }
    Scope scope = shell_scope(shell);
    const char *expression = arguments;
    take_modifiers(&scope, &expression, FORMAT_LETTERS "i");
    expression_type(&scope, expression);
    if (!scope.failed) {
        arrput(shell->displays, alloc_string(arguments));
        print_value(shell, &scope, phrase("%zu: ", arrlenu(shell->displays)).text, arguments);
    }
    shell_close_scope(shell, &scope);
}

void do_undisplay(Shell *shell, const ShellCommand *command, const char *arguments)
{
    (void)command;
    uint64_t number = 0;
    if (!shell_number(shell, arguments, &number))
        return;
    if (*arguments && (number - 1 >= arrlenu(shell->displays) || !shell->displays[number - 1]))
        shell_error(shell, "there is no display %s", arguments);
    for (size_t i = 0; i < arrlenu(shell->displays); i++) {
        if (!*arguments || i + 1 == number) {
            free(shell->displays[i]);
            shell->displays[i] = NULL;
        }
    }
}

typedef struct Layout {
    Shell *shell;
    Scope *scope;
} Layout;

static bool show_member(void *context, const char *name, const Value *member)
{
    const Layout *layout = context;
    shell_say(layout->shell, STYLE_PLAIN, "  %6s  %s: %s",
              member->is_bit_field ? "bits" : phrase("+%" PRIu64, member->address).text,
              name ? name : "(part)", type_name(layout->scope, member->type));
    return true;
}

void do_whatis(Shell *shell, const ShellCommand *command, const char *arguments)
{
    (void)command;
    Scope scope = shell_scope(shell);
    scope.unevaluated++;
    const Type *type = expression_type(&scope, arguments);
    if (!scope.failed)
        shell_say(shell, STYLE_PLAIN, "%s, %s", type_name(&scope, type),
                  phrase_bytes(type->size).text);
    bool breakpoints = type->kind == TYPE_POINTER || type->kind == TYPE_REFERENCE;
    Value at_zero = value_at(breakpoints ? type_target(&scope, type) : type, 0);
    value_visit_members(&scope, &at_zero, show_member, &(Layout){shell, &scope});
    shell_close_scope(shell, &scope);
}

static bool store(Shell *shell, const Scope *scope, const Value *target, const uint8_t *bytes)
{
    if (target->in_memory)
        return debugger_write_memory(shell->debugger, target->address, bytes, target->type->size);
    Registers regs = scope->thread->regs;
    register_write(&regs, target->home, bytes);
    return debugger_set_registers(shell->debugger, scope->thread->id, &regs);
}

void do_set(Shell *shell, const ShellCommand *command, const char *arguments)
{
    (void)command;
    Scope scope = shell_scope(shell);
    if (strncmp(arguments, "var ", strlen("var ")) == 0 ||
        strncmp(arguments, "variable ", strlen("variable ")) == 0)
        arguments = strchr(arguments, ' ');
    Value target = expression_prefix(&scope, &arguments);
    if (*arguments != '=')
        scope_fail(&scope, "usage: set PLACE = EXPRESSION");
    Value value = expression_value(&scope, arguments + (*arguments == '='));
    value = value_convert(&scope, value, target.type);
    if (!debugger_can_change(shell->debugger))
        scope_fail(&scope, "only the present of a live run can be changed");
    if (shell->machine->outcome.kind != OUTCOME_RUNNING)
        scope_fail(&scope, "the program has ended, so it cannot be changed");
    if ((!target.in_memory && !target.home) || target.type->size > sizeof(uint64_t))
        scope_fail(&scope, "that is not in a place where it can be changed");
    /* A register gets a narrow integer extended, as compiled code expects. */
    uint64_t words[LARGEST_REGISTER / sizeof(uint64_t)] = {value_integer(&scope, value)};
    if (!scope.failed && value.type->kind == TYPE_FLOAT)
        memcpy(words, value.bytes, sizeof words);
    if (!scope.failed && !store(shell, &scope, &target, (const uint8_t *)words))
        scope_fail(&scope, "cannot write memory at %s", phrase_hex(target.address).text);
    shell_close_scope(shell, &scope);
}

/* Prints one line of at most `count` items, and returns how many it had. */
static uint64_t examine_line(Shell *shell, Scope *scope, uint64_t count)
{
    char letter = shell->examine_letter;
    GuestAddr *address = &shell->examine_next;
    if (letter == 'i') {
        *address += show_instruction(shell, scope, *address);
        return 1;
    }
    unsigned size = letter == 'a'          ? scope_word_size(scope)
                    : strchr("cs", letter) ? 1
                                           : shell->examine_size;
    const Type *type = letter != 'f'            ? type_integer(size, false)
                       : size == sizeof(double) ? &type_double
                                                : &type_float;
    const char *line = scope_printf(scope, "%s:", format_address(scope, *address));
    uint64_t per_line = letter == 's' ? 1 : min_u64(16 / type->size, 8);
    uint64_t done = 0;
    for (; done < min_u64(count, per_line); done++) {
        Value item = value_at(type, *address);
        uint64_t length = type->size;
        value_integer(scope, item);
        if (scope->failed)
            break;
        line = scope_printf(
            scope, "%s  %s", line,
            letter == 's'
                ? format_string(scope, *address, &length)
                : format_value(scope, &item, (Format){.letter = letter == 'x' ? 'z' : letter}));
        *address += length;
    }
    if (done)
        shell_say(shell, STYLE_PLAIN, "%s", line);
    return done;
}

void do_examine(Shell *shell, const ShellCommand *command, const char *arguments)
{
    (void)command;
    Scope scope = shell_scope(shell);
    bool carries_on = !*arguments;
    Modifiers modifiers = take_modifiers(&scope, &arguments, FORMAT_LETTERS "i");
    if (*arguments)
        shell->examine_next = value_integer(&scope, expression_value(&scope, arguments));
    if (modifiers.count > MOST_EXAMINED)
        scope_fail(&scope, "`x` shows from 1 to %d items", MOST_EXAMINED);
    shell->examine_letter = modifiers.letter ? modifiers.letter : shell->examine_letter;
    shell->examine_size = modifiers.size ? modifiers.size : shell->examine_size;
    if (!carries_on)
        shell->examine_count = modifiers.count;
    if (shell->examine_letter == 'i')
        shell->examine_next &= ~(GuestAddr)1;
    for (uint64_t left = max_u64(shell->examine_count, 1); left && !scope.failed;) {
        left -= examine_line(shell, &scope, left);
        scope_close(&scope);
    }
    shell_close_scope(shell, &scope);
}

static const char *flags_text(Scope *scope, uint32_t status)
{
    return scope_printf(scope, "%s%s%s%s%s", status >> 31 & 1 ? "N " : "",
                        status >> 30 & 1 ? "Z " : "", status >> 29 & 1 ? "C " : "",
                        status >> 28 & 1 ? "V " : "", status & CPSR_THUMB ? "Thumb" : "");
}

static void show_register(Shell *shell, Scope *scope, const RegisterInfo *info)
{
    Value value = value_of_register(scope, info);
    if (!value_is_kept(&value)) {
        shell_say(shell, STYLE_FAINT, "%-8s <not saved>", info->name);
        return;
    }
    uint64_t number = 0;
    memcpy(&number, value.bytes, min_u64(info->size, sizeof number));
    const char *meaning =
        info->offset == offsetof(Registers, status) ? flags_text(scope, number)
        : info->kind != REGISTER_FLOAT && mem_region_at(shell->machine->memory, number)
            ? scope_printf(scope, "%s", phrase_mapped(shell->machine, number).text)
            : format_value(scope, &value, (Format){0});
    if (info->kind == REGISTER_VECTOR)
        shell_say(shell, STYLE_PLAIN, "%-8s %s", info->name,
                  format_value(scope, &value, (Format){.letter = 'z'}));
    else
        shell_say(shell, STYLE_PLAIN, "%-8s 0x%0*" PRIx64 "  %s", info->name, 2 * (int)info->size,
                  number, meaning);
}

void do_info_registers(Shell *shell, const ShellCommand *command, const char *arguments)
{
    (void)command;
    if (!shell_need_thread(shell))
        return;
    Scope scope = shell_scope(shell);
    const Target *target = &shell->machine->target;
    bool wants_all = strcmp(arguments, "all") == 0;
    RegisterInfo *list = *arguments && !wants_all ? NULL : registers_of(target->arch, target->cpu);
    for (size_t i = 0; i < arrlenu(list); i++) {
        if (wants_all || list[i].group != REGISTERS_FLOAT)
            show_register(shell, &scope, &list[i]);
    }
    arrfree(list);
    while (!wants_all && *(arguments += strspn(arguments, " $"))) {
        int length = (int)strcspn(arguments, " ");
        const char *name = scope_printf(&scope, "%.*s", length, arguments);
        RegisterInfo info;
        if (register_named(target->arch, name, &info))
            show_register(shell, &scope, &info);
        else
            scope_fail(&scope, "there is no register %s", name);
        arguments += length;
    }
    shell_close_scope(shell, &scope);
}
