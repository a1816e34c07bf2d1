/* Source lines and instructions. */
#include "frontend/debugger/commands.h"

#include "core/arch/disassemble.h"
#include "core/base/containers.h"
#include "core/explain/inspect/copies.h"
#include "core/explain/inspect/expression.h"
#include "core/memory/fetch.h"
#include "core/program/symbols/source.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

enum {
    LISTED_LINES = 10,
    TAB_WIDTH = 8,
    LARGEST_WHOLE_FUNCTION = 1024, /* of a larger one, only the bytes around the place */
    BYTES_AROUND = 48,
    MOST_DISASSEMBLED = 1 << 20,
};

/* A program from another machine has that one's paths, so ever shorter ends of them are tried. */
static char *find_source_line(const Shell *shell, const SourcePlace *place)
{
    if (!place->path || !*place->path || access(place->path, F_OK) == 0)
        return source_line(place);
    char *line = NULL;
    for (const char *end = place->path; end && !line; end = strchr(end + 1, '/')) {
        for (size_t i = arrlenu(shell->source_folders); !line && i-- > 0;) {
            char *path = alloc_printf("%s/%s", shell->source_folders[i], end);
            line = source_line(&(SourcePlace){.path = path, .line = place->line});
            free(path);
        }
    }
    return line;
}

void do_directory(Shell *shell, const ShellCommand *command, const char *arguments)
{
    (void)command;
    char *folder = realpath(arguments, NULL);
    if (folder)
        arrput(shell->source_folders, folder);
    else
        shell_error(shell, "%s: %s", arguments, strerror(errno));
}

bool show_source_line(Shell *shell, const SourcePlace *place, bool is_current)
{
    char *line = find_source_line(shell, place);
    if (!line)
        return false;
    text_print(&shell->out, STYLE_FRAME, "%s%4u | ", is_current ? "=>" : "  ", place->line);
    for (char *rest = line; rest;) {
        const char *part = strsep(&rest, "\t");
        text_print(&shell->out, STYLE_PLAIN, "%s%*s", part,
                   rest ? TAB_WIDTH - (int)(strlen(part) % TAB_WIDTH) : 0, "");
    }
    text_end_line(&shell->out);
    free(line);
    return true;
}

static SourcePlace place_named(Scope *scope, const char *text)
{
    Symbols *symbols = scope->machine->symbols;
    BreakpointSpec spec = parse_place(scope, text);
    SourcePlace place = {0};
    Symbol symbol;
    if (spec.kind == BREAKPOINT_FUNCTION && symbols_find(symbols, spec.name, &symbol))
        spec.address = symbol.address;
    FunctionCopy *copies = spec.kind == BREAKPOINT_FUNCTION && !spec.address
                               ? function_copies(symbols, spec.name)
                               : NULL;
    if (copies)
        spec.address = copies->entry;
    arrfree(copies);
    if (spec.kind != BREAKPOINT_LINE) {
        symbols_locate(symbols, spec.address, &place, 1);
        return place;
    }
    /* Some instruction of the file leads to its path; not each, as files share addresses. */
    for (unsigned line = 1; !scope->failed; line++) {
        GuestAddr *addresses = symbols_line_addresses(symbols, spec.name, &line);
        SourcePlace places[2] = {0};
        if (!addresses)
            break;
        symbols_locate(symbols, addresses[0], places, COUNT_OF(places));
        arrfree(addresses);
        if (places->path && strcmp(basename(places->path), basename(spec.name)) == 0)
            return (SourcePlace){.file = places->file, .path = places->path, .line = spec.line};
    }
    return place;
}

void do_list(Shell *shell, const ShellCommand *command, const char *arguments)
{
    (void)command;
    Scope scope = shell_scope(shell);
    const SourcePlace *here = &scope.frame.place;
    SourcePlace *next = &shell->list_next;
    const char *comma = strchr(arguments, '(') ? NULL : strchr(arguments, ',');
    const bool goes_back = strcmp(arguments, "-") == 0;
    arguments = scope_printf(&scope, "%.*s",
                             comma       ? (int)(comma - arguments)
                             : goes_back ? 0
                                         : -1,
                             arguments);
    if (*arguments || !next->path) {
        *next = *arguments                     ? place_named(&scope, arguments)
                : shell->machine->instructions ? *here
                                               : place_named(&scope, "main");
        next->line -= comma ? 0 : min_u64(next->line, LISTED_LINES / 2);
        shell->list_first = next->line;
    }
    if (goes_back)
        next->line = shell->list_first - min_u64(shell->list_first, LISTED_LINES);
    next->line += !next->line;
    shell->list_first = next->line;
    uint64_t last =
        comma && comma[1] ? strtoull(comma + 1, NULL, 10) : next->line + LISTED_LINES - 1;
    if (last < next->line)
        scope_fail(&scope, "after the comma comes the number of a later line");
    if (!next->path)
        scope_fail(&scope, "no source is known for %s", *arguments ? arguments : "this code");
    for (unsigned shown = 0; next->path && !scope.failed && next->line <= last;
         shown++, next->line++) {
        bool is_current =
            here->path && next->line == here->line && strcmp(here->path, next->path) == 0;
        if (show_source_line(shell, next, is_current))
            continue;
        if (!shown)
            scope_fail(&scope, "cannot read line %u of %s; `directory` adds a place to look",
                       next->line, next->path);
        break;
    }
    shell_close_scope(shell, &scope);
}

/* Names the target of a branch, or the literal that an instruction loads. */
static const char *remark_on(Scope *scope, const Instruction *instruction, const char *text)
{
    const char *number = strrchr(text, '#');
    if (!number)
        return "";
    char *end;
    uint64_t operand = (uint64_t)strtoll(number + 1, &end, 0);
    uint32_t literal;
    GuestAddr base = align_down(instruction->address + (instruction->isa == ISA_ARM ? 8 : 4), 4);
    if (strncmp(text, "ldr ", strlen("ldr ")) == 0 && strstr(text, "[pc, #") &&
        mem_peek(scope->machine->memory, base + operand, &literal, sizeof literal))
        return scope_printf(scope, "  ; %s", format_address(scope, literal));
    bool is_branch = (text[0] == 'b' && !strchr(text, ',')) || !strncmp(text, "cb", 2) ||
                     !strncmp(text, "tb", 2);
    const char *name = is_branch && !*end ? strchr(format_address(scope, operand), ' ') : NULL;
    return name ? name : "";
}

/* Returns 0 if nothing is mapped there. */
static unsigned decode(Scope *scope, GuestAddr address, const char **text)
{
    static const InstructionSet sets[] = {
        [CONTENT_ARM] = ISA_ARM, [CONTENT_THUMB] = ISA_THUMB, [CONTENT_A64] = ISA_A64};
    Machine *machine = scope->machine;
    Content content = symbols_content_at(machine->symbols, address);
    bool is_running = address == scope->frame.regs.pc && !scope->frame.is_caller;
    if (content == CONTENT_DATA && !is_running) {
        uint32_t word = 0;
        unsigned size = address % 4 ? 2 : 4;
        if (!mem_peek(machine->memory, address, &word, size))
            return 0;
        *text = scope_printf(scope, "%s %s", size == 4 ? ".word" : ".short",
                             format_address(scope, word));
        return size;
    }
    InstructionSet isa = content == CONTENT_UNKNOWN || is_running
                             ? registers_isa(&scope->frame.regs, machine->target.arch)
                             : sets[content];
    Instruction instruction;
    if (!instruction_fetch(machine->memory, isa, address, &instruction))
        return 0;
    Disassembly words = disassemble(&instruction);
    *text = scope_printf(scope, "%s%s", words.text, remark_on(scope, &instruction, words.text));
    return instruction.size;
}

unsigned show_instruction(Shell *shell, Scope *scope, GuestAddr address)
{
    const char *text = NULL;
    unsigned size = decode(scope, address, &text);
    if (!size) {
        scope_fail(scope, "cannot read memory at %s", phrase_hex(address).text);
        return 0;
    }
    text_print(&shell->out, STYLE_FRAME, "%s ", address == scope->frame.regs.pc ? "=>" : "  ");
    shell_say(shell, STYLE_PLAIN, "%s:  %s", format_address(scope, address), text);
    return size;
}

void do_disassemble(Shell *shell, const ShellCommand *command, const char *arguments)
{
    Scope scope = shell_scope(shell);
    const bool with_source = *arguments == '/';
    if (with_source && strspn(arguments + 1, "sm") != strcspn(arguments + 1, " "))
        scope_fail(&scope, "usage: %s %s", command->name, command->usage);
    arguments += with_source ? strcspn(arguments, " ") : 0;
    GuestAddr place = *arguments ? value_integer(&scope, expression_prefix(&scope, &arguments))
                                 : scope.frame.regs.pc;
    place &= ~(GuestAddr)1;
    GuestAddr start = place;
    GuestAddr first_shown = 0;
    GuestAddr end = place + BYTES_AROUND;
    Symbol function;
    if (*arguments == ',') {
        arguments += 1 + strspn(arguments + 1, " ");
        end = value_integer(&scope, expression_value(&scope, arguments)) +
              (*arguments == '+' ? place : 0);
    } else if (*arguments) {
        scope_fail(&scope, "unexpected '%s'", arguments);
    } else if (symbols_at(shell->machine->symbols, place, &function) && function.size &&
               function.size <= MOST_DISASSEMBLED) {
        /* Thumb instructions can be told apart only from a known start. */
        start = function.address;
        if (function.size <= LARGEST_WHOLE_FUNCTION || place == start)
            end = start + function.size;
        else
            first_shown = place - min_u64(place, BYTES_AROUND);
    }
    if (end - start > MOST_DISASSEMBLED)
        scope_fail(&scope, "the end must lie within %d bytes after the start", MOST_DISASSEMBLED);
    SourcePlace line = {0};
    for (GuestAddr at = start; at < end && !scope.failed; scope_close(&scope)) {
        const char *text;
        const unsigned before = line.line;
        SourcePlace places[2];
        if (with_source && at >= first_shown &&
            symbols_locate(shell->machine->symbols, at, places, COUNT_OF(places)))
            line = places[0];
        if (line.line != before)
            show_source_line(shell, &line, false);
        at += at < first_shown ? max_u64(decode(&scope, at, &text), 2)
                               : show_instruction(shell, &scope, at);
    }
    shell_close_scope(shell, &scope);
}
