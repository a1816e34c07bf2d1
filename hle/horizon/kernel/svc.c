#include "hle/horizon/kernel/svc.h"

#include "hle/horizon/text.h"

#include <string.h>

typedef struct Svc {
    const char *name;
    SvcHandler *handler;
    const char *inputs, *outputs;
} Svc;

static const Svc calls[] = {
#define SVC(number, name, handler, inputs, outputs) [number] = {#name, handler, inputs, outputs},
#define MISSING(number, name) [number] = {#name, NULL, "", ""},
#include "hle/horizon/kernel/svc.def"
};

static void describe_registers(Line *line, const char *names, const uint32_t *r, const char *first)
{
    for (const char *separator = first; *names; r++) {
        int length = (int)strcspn(names, " ");
        if (*names != '-') {
            line_add(line, "%s%.*s=%#x", separator, length, names, *r);
            separator = ", ";
        }
        names += length + (names[length] == ' ');
    }
}

static void trace(Thread *caller, const Stop *stop, const Svc *call, const uint32_t *in,
                  const uint32_t *out)
{
    Line line = {0};
    line_add(&line, "svc%s(", call->name);
    describe_registers(&line, call->inputs, in, "");
    line_add(&line, ")");
    if (out && caller->wait.kind != WAIT_NONE && caller->wait.kind != WAIT_SERVICE) {
        line_add(&line, " waits");
    } else if (out) {
        line_add(&line, " = %#x", out[0]);
        describe_registers(&line, failed(out[0]) ? "" : call->outputs, out + 1, ", ");
    }
    machine_emit(caller->horizon->machine, caller->task->thread,
                 (Event){.kind = EVENT_SYSCALL, .pc = stop->pc, .text = line.text});
}

void svc_dispatch(Horizon *h, Thread *caller, const Stop *stop)
{
    Registers *regs = thread_registers(caller);
    uint32_t number = stop->svc & 0xff;
    const Svc *call = number < COUNT_OF(calls) && calls[number].name ? &calls[number] : NULL;
    if (!call || !call->handler) {
        findings_unimplemented(h->machine, caller->task->thread,
                               "SVC 0x%02x (%s) is not implemented", number,
                               call ? call->name : "unknown");
        regs->r[0] = RESULT_NOT_IMPLEMENTED;
        return;
    }

    uint32_t in[SVC_REGISTERS];
    uint32_t r[SVC_REGISTERS];
    for (size_t i = 0; i < SVC_REGISTERS; i++)
        in[i] = r[i] = (uint32_t)regs->r[i];
    bool traced = machine_traces(h->machine, EVENT_SYSCALL);
    bool returns = call->handler != svc_exit_thread && call->handler != svc_exit_process;
    if (traced && !returns)
        trace(caller, stop, call, in, NULL);
    r[0] = call->handler(h, caller, r);
    if (!returns)
        return;
    for (size_t i = 0; i < SVC_REGISTERS; i++)
        regs->r[i] = r[i];
    if (traced)
        trace(caller, stop, call, in, r);
}
