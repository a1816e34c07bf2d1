/* The operations of "Semihosting for AArch32 and AArch64", release 2.0, and their trace. */
#include "hle/semihosting/calls.h"

#include "core/base/alloc.h"
#include "hle/semihosting/environment.h"
#include "hle/semihosting/files.h"
#include "hle/semihosting/request.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    SYS_EXIT_NUMBER = 0x18
};

static const Operation operations[] = {
    [0x01] = {"SYS_OPEN", "snn", semihost_open},
    [0x02] = {"SYS_CLOSE", "n", semihost_close},
    [0x03] = {"SYS_WRITEC", NULL, semihost_writec},
    [0x04] = {"SYS_WRITE0", NULL, semihost_write0},
    [0x05] = {"SYS_WRITE", "npn", semihost_write},
    [0x06] = {"SYS_READ", "npn", semihost_read},
    [0x07] = {"SYS_READC", "", semihost_readc},
    [0x08] = {"SYS_ISERROR", "n", semihost_iserror},
    [0x09] = {"SYS_ISTTY", "n", semihost_istty},
    [0x0a] = {"SYS_SEEK", "nn", semihost_seek},
    [0x0c] = {"SYS_FLEN", "n", semihost_flen},
    [0x0d] = {"SYS_TMPNAM", "pnn", semihost_tmpnam},
    [0x0e] = {"SYS_REMOVE", "sn", semihost_remove},
    [0x0f] = {"SYS_RENAME", "snsn", semihost_rename},
    [0x10] = {"SYS_CLOCK", "", semihost_clock},
    [0x11] = {"SYS_TIME", "", semihost_time},
    [0x12] = {"SYS_SYSTEM", "sn", semihost_system},
    [0x13] = {"SYS_ERRNO", "", semihost_errno},
    [0x15] = {"SYS_GET_CMDLINE", "pn", semihost_get_cmdline},
    [0x16] = {"SYS_HEAPINFO", "p", semihost_heapinfo},
    [SYS_EXIT_NUMBER] = {"SYS_EXIT", NULL, semihost_exit},
    [0x20] = {"SYS_EXIT_EXTENDED", "pn", semihost_exit_extended},
    [0x30] = {"SYS_ELAPSED", NULL, semihost_elapsed},
    [0x31] = {"SYS_TICKFREQ", "", semihost_tickfreq},
};

static const Operation a64_exit = {"SYS_EXIT", "pn", semihost_exit_extended};

static uint64_t as_word(const Semihost *semihost, uint64_t value)
{
    return semihost->word_size == sizeof(uint32_t) ? (uint32_t)value : value;
}

static void trace(Semihost *semihost, int64_t result)
{
    const Request *request = &semihost->request;
    const char *fields = request->operation->fields;
    char *text = NULL, string[PATH_MAX];
    size_t size = 0;
    FILE *out = alloc_stream(&text, &size);
    (void)fprintf(out, "%s(", request->operation->name);
    if (!fields)
        (void)fprintf(out, "0x%" PRIx64, request->parameter);
    for (size_t i = 0; fields && fields[i]; i++) {
        const uint64_t value = request->field[i];
        (void)fputs(i ? ", " : "", out);
        if (fields[i] == 's' &&
            mem_read_string(semihost->memory, value, string, sizeof string) >= 0)
            (void)fprintf(out, "\"%s\"", string);
        else
            (void)fprintf(out, fields[i] == 'n' ? "%" PRIu64 : "0x%" PRIx64, value);
    }
    (void)fputc(')', out);
    if (semihost->machine->outcome.kind == OUTCOME_RUNNING)
        (void)fprintf(out, " = %" PRId64, result);
    if (result == -1 && semihost->error)
        (void)fprintf(out, " %s", strerrorname_np(semihost->error));
    alloc_stream_end(out);
    machine_emit(semihost->machine, semihost->thread,
                 (Event){.kind = EVENT_SYSCALL, .pc = request->pc, .text = text});
    free(text);
}

static void conclude(Semihost *semihost, int64_t result)
{
    if (semihost->request.is_waiting)
        return;
    if (machine_traces(semihost->machine, EVENT_SYSCALL))
        trace(semihost, result);
    if (semihost->machine->outcome.kind == OUTCOME_RUNNING)
        semihost->thread->regs.r[0] = as_word(semihost, result);
}

static bool read_fields(Semihost *semihost)
{
    Request *request = &semihost->request;
    const char *fields = request->operation->fields;
    for (size_t i = 0; fields && fields[i]; i++) {
        if (!semihost_copy_in(semihost, request->parameter + i * semihost->word_size,
                              &request->field[i], semihost->word_size))
            return false;
    }
    return true;
}

void semihost_serve(Semihost *semihost, GuestAddr pc)
{
    Registers *regs = &semihost->thread->regs;
    const uint32_t number = (uint32_t)regs->r[0];
    if (number >= COUNT_OF(operations) || !operations[number].name) {
        findings_unimplemented(semihost->machine, semihost->thread,
                               "the semihosting operation 0x%" PRIx32, number);
        regs->r[0] = as_word(semihost, semihost_fail(semihost, ENOSYS));
        return;
    }
    const bool is_a64_exit =
        number == SYS_EXIT_NUMBER && semihost->machine->target.arch == ARCH_AARCH64;
    const Operation *operation = is_a64_exit ? &a64_exit : &operations[number];
    semihost->request = (Request){.operation = operation, .pc = pc, .parameter = regs->r[1]};
    conclude(semihost, read_fields(semihost) ? operation->handler(semihost) : -1);
}

void semihost_continue(Semihost *semihost)
{
    semihost->request.is_waiting = false;
    conclude(semihost, semihost->request.operation->handler(semihost));
}
