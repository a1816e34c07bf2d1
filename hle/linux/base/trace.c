/* --trace syscalls, in strace's form. */
#include "hle/linux/base/syscall.h"

#include <ctype.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    SHOWN_BYTES = 32,
    SHOWN_STRINGS = 16
};

static void write_pointer(FILE *out, GuestAddr address)
{
    fprintf(out, address ? "%#" PRIx64 : "NULL", address);
}

static void write_quoted(FILE *out, const char *text, size_t size, bool cut)
{
    static const char escaped[] = "\"\\\t\n\v\f\r", letters[] = "\"\\tnvfr";
    fputc('"', out);
    for (size_t i = 0; i < size; i++) {
        const unsigned char byte = text[i];
        const char *known = byte ? strchr(escaped, byte) : NULL;
        if (known)
            fprintf(out, "\\%c", letters[known - escaped]);
        else if (byte >= ' ' && byte <= '~')
            fputc(byte, out);
        else
            fprintf(out, i + 1 < size && isdigit((unsigned char)text[i + 1]) ? "\\%03o" : "\\%o",
                    byte);
    }
    fputs(cut ? "\"..." : "\"", out);
}

static void write_string(FILE *out, Process *process, GuestAddr address)
{
    char text[PATH_MAX];
    const ssize_t length = mem_read_string(process->memory, address, text, sizeof text);
    if (length < 0)
        write_pointer(out, address);
    else
        write_quoted(out, text, length, false);
}

static void write_bytes(FILE *out, Process *process, GuestAddr address, uint64_t size)
{
    char bytes[SHOWN_BYTES];
    const size_t shown = min_u64(size, sizeof bytes);
    if (address && mem_read_quietly(process->memory, address, bytes, shown))
        write_quoted(out, bytes, shown, shown < size);
    else
        write_pointer(out, address);
}

static void write_strings(FILE *out, Process *process, GuestAddr list)
{
    uint64_t string;
    fputc('[', out);
    for (unsigned i = 0; read_word(process, list + i * process->word_size, &string) && string;
         i++) {
        fputs(i ? ", " : "", out);
        if (i == SHOWN_STRINGS) {
            fputs("...", out);
            break;
        }
        write_string(out, process, string);
    }
    fputc(']', out);
}

/* False if it has nothing to show. */
static bool write_structure(FILE *out, const Layout *layout, const void *data)
{
    const int *numbers = data;
    if (layout == &layout_int)
        return fprintf(out, "[%d]", numbers[0]) > 0;
    if (layout == &layout_int_pair)
        return fprintf(out, "[%d, %d]", numbers[0], numbers[1]) > 0;
    if (layout == &layout_int64)
        return fprintf(out, "[%#" PRIx64 "]", *(const uint64_t *)data) > 0;
    size_t shown = 0;
    for (size_t i = 0; i < layout->field_count; i++) {
        const Field *field = &layout->fields[i];
        if (field->name)
            fprintf(out, "%s%s=%" PRId64, shown++ ? ", " : "{", field->name,
                    layout_field_value(field, data));
    }
    if (shown)
        fputs(shown < layout->field_count ? ", ...}" : "}", out);
    return shown > 0;
}

static void write_argument(FILE *out, Call *call, unsigned index, int64_t result)
{
    const Argument *argument = &call->row->arguments[index];
    const int64_t value = call->arg[index];
    const bool filled = argument->in || (argument->out && result >= 0);
    if (argument->names) {
        names_write(out, argument->names, value);
        return;
    }
    switch (argument->kind) {
    case ARG_MODE:
        fprintf(out, "%#03" PRIo64, value);
        return;
    case ARG_SIZE:
        fprintf(out, "%" PRIu64, value);
        return;
    case ARG_STRING:
    case ARG_PATH:
        write_string(out, call->process, value);
        return;
    case ARG_STRINGS:
        write_strings(out, call->process, value);
        return;
    case ARG_BYTES:
    case ARG_BUFFER:
        if (!filled)
            break;
        write_bytes(out, call->process, value, argument->in ? call->arg[index + 1] : result);
        return;
    case ARG_STRUCTURE:
        if (filled && call->data[index] &&
            write_structure(out, argument->layout, call->data[index]))
            return;
        break;
    case ARG_POINTER:
        break;
    default:
        fprintf(out, "%" PRId64, value);
        return;
    }
    write_pointer(out, value);
}

static void write_result(FILE *out, const Call *call, int64_t result)
{
    if (result == RESULT_PARKED)
        fputs(" <unfinished ...>", out);
    else if (result == RESULT_RESTARTABLE)
        fputs(") = ? ERESTARTSYS (To be restarted if SA_RESTART is set)", out);
    else if (result == RESULT_NONE || result == RESULT_REPEAT)
        fputs(") = ?", out);
    else if (result < 0 && strerrorname_np(-result))
        fprintf(out, ") = -1 %s (%s)", strerrorname_np(-result), strerrordesc_np(-result));
    else
        fprintf(out, call->row->returns_address ? ") = %#" PRIx64 : ") = %" PRId64, result);
}

static bool is_shown(const Call *call, unsigned index)
{
    const Argument *argument = &call->row->arguments[index];
    const int creating = O_CREAT | (O_TMPFILE & ~O_DIRECTORY);
    if (argument->kind == ARG_MODE && index > 0 && argument[-1].kind == ARG_OPEN_FLAGS)
        return call->arg[index - 1] & creating;
    return argument->kind != ARG_END && argument->kind != ARG_FIXED;
}

void trace_call(Call *call, int64_t result)
{
    Machine *machine = call->process->machine;
    char *text = NULL;
    size_t size;
    FILE *out = machine_traces(machine, EVENT_SYSCALL) ? open_memstream(&text, &size) : NULL;
    if (!out)
        return;
    fprintf(out, "%s(", call->row->name);
    for (unsigned i = 0, shown = 0; i < MAX_ARGUMENTS; i++) {
        if (!is_shown(call, i))
            continue;
        fputs(shown++ ? ", " : "", out);
        write_argument(out, call, i, result);
    }
    write_result(out, call, result);
    fclose(out);
    machine_emit(machine, call->thread->task->thread,
                 (Event){.kind = EVENT_SYSCALL, .pc = call->pc, .text = text});
    free(text);
}

void trace_signal(Thread *thread, const siginfo_t *info)
{
    Machine *machine = thread->process->machine;
    char text[64], number[24];
    if (!machine_traces(machine, EVENT_SYSCALL))
        return;
    snprintf(number, sizeof number, "SIGRT_%d", info->si_signo - SIGSYS - 1);
    snprintf(text, sizeof text, "--- %s {si_code=%d} ---",
             signal_name(info->si_signo) ? signal_name(info->si_signo) : number, info->si_code);
    machine_emit(machine, thread->task->thread, (Event){.kind = EVENT_SYSCALL, .text = text});
}
