/* Dispatches and traces supervisor calls. */
#include "hle/horizon/system/svc.h"

#include "hle/horizon/kernel/ipc.h"
#include "hle/horizon/kernel/svc.h"
#include "hle/horizon/text.h"

#include "hle/horizon/kernel/memory.h"
#include "hle/horizon/libctru/debugger_files.h"
#include "hle/horizon/libctru/runtime.h"
#include "hle/horizon/output/output.h"
#include "hle/horizon/services/services.h"
#include "hle/horizon/system/gpu_calls.h"
#include "hle/horizon/video/data_cache.h"
#include "hle/horizon/video/pages.h"
#include "hle/horizon/video/screens.h"
#include <string.h>

/* The calls that concern more than the kernel. */

static Result exit_process(Horizon *h, Thread *caller, uint32_t *r)
{
    (void)caller, (void)r;
    runtime_check_hidden_crash(h, false);
    scheduler_end(h->run->scheduler, OUTCOME_EXIT, h->exit_status);
    return RESULT_OK;
}

static Result break_process(Horizon *h, Thread *caller, uint32_t *r)
{
    /* The two after these only tell a debugger that a module came or went. */
    static const char *const reasons[] = {"panic", "assertion", "user"};
    uint32_t reason = r[0] & 0xff;
    if (reason < COUNT_OF(reasons))
        runtime_abort(caller, "the program called svcBreak (%s)", reasons[reason]);
    else if (reason > COUNT_OF(reasons) + 1)
        runtime_abort(caller, "the program called svcBreak (reason %#x)", r[0]);
    if (reason == 0)
        gpu_calls_explain_break(h, caller);
    return RESULT_OK;
}

static Result debug_string(Horizon *h, Thread *caller, uint32_t *r)
{
    Channel channel = caller->writing_stream ? CHANNEL_STDERR : CHANNEL_DEBUG;
    caller->writing_stream = false;
    if (r[1] == 0)
        debugger_files_serve(h, caller, r[0]);
    else if (!output_from_guest(h, channel, r[0], r[1]))
        return RESULT_BAD_POINTER;
    return RESULT_OK;
}

static Result control_memory(Horizon *h, Thread *caller, uint32_t *r)
{
    if ((r[0] & OPERATION_MASK) == OPERATION_FREE) {
        screens_keep_picture(h);
        pages_discard(h, r[1], r[3]);
        data_cache_flush(h, r[1], r[3]);
    }
    /*
     * On its way out, libctru frees the heap with other threads' stacks in it. Whether one of those
     * wakes before the process ends is luck. The kernel reports the risk, and none of them runs.
     */
    if (r[0] == OPERATION_FREE && r[1] == HEAP_START && h->exiting) {
        caller->runs_alone = true;
        thread_update_priority(caller);
    }
    return svc_control_memory(h, caller, r);
}

static Result create_thread(Horizon *h, Thread *caller, uint32_t *r)
{
    Result result = svc_create_thread(h, caller, r);
    if (!failed(result))
        runtime_declare_thread_stack(h, handle_object(caller, r[1], &thread_type), caller);
    return result;
}

static Result flush_process_cache(Horizon *h, Thread *caller, uint32_t *r)
{
    (void)caller;
    data_cache_flush(h, r[1], r[2]);
    return RESULT_OK;
}

static Result flush_cache_range(Horizon *h, Thread *caller, uint32_t *r)
{
    (void)caller;
    data_cache_flush(h, r[0], r[1]);
    return RESULT_OK;
}

static Result flush_whole_cache(Horizon *h, Thread *caller, uint32_t *r)
{
    (void)caller, (void)r;
    data_cache_flush(h, 0, UINT32_MAX);
    return RESULT_OK;
}

/* Calls that show or change the layout of memory must find it as the program left it. */
static void hide_gpu_protections(Horizon *h, uint32_t number, const uint32_t *r)
{
    /* The registers that hold addresses, as bits. */
    static const uint8_t addresses[] = {[0x01] = 6, [0x02] = 4, [0x1e] = 2, [0x70] = 6, [0x7d] = 8};
    bool frees = number == 0x01 && (r[0] & OPERATION_MASK) == OPERATION_FREE;
    for (unsigned i = 0; number < COUNT_OF(addresses) && !frees && addresses[number] >> i; i++) {
        if (addresses[number] >> i & 1 && physical_address(r[i]))
            pages_give_back(h, 0, UINT32_MAX, ACCESS_WRITE);
    }
}

/* Dispatch. */

typedef struct Svc {
    const char *name;
    SvcHandler *handler;
    const char *inputs, *outputs;
} Svc;

static const Svc calls[] = {
#define SVC(number, name, handler, inputs, outputs) [number] = {#name, handler, inputs, outputs},
#define MISSING(number, name) [number] = {#name, NULL, "", ""},
#include "hle/horizon/system/svc.def"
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

static void note_inputs(Horizon *h, Thread *caller, const Svc *call)
{
    Line name = {0};
    line_add(&name, "svc%s", call->name);
    unsigned number = 0;
    for (const char *names = call->inputs; *names; number++) {
        if (*names != '-')
            machine_note_input(h->machine, caller->task->thread,
                               &(SystemInput){name.text, INPUT_REGISTER, number, sizeof(uint32_t)});
        names += strcspn(names, " ");
        names += *names == ' ';
    }
}

void svc_dispatch(Horizon *h, Thread *caller, const Stop *stop)
{
    Registers *regs = thread_registers(caller);
    uint32_t number = stop->svc & 0xff;
    caller->svc_count++;
    const Svc *call = number < COUNT_OF(calls) && calls[number].name ? &calls[number] : NULL;
    if (!call || !call->handler) {
        findings_unimplemented(h->machine, caller->task->thread,
                               "SVC 0x%02x (%s) is not implemented", number,
                               call ? call->name : "unknown");
        regs->r[0] = RESULT_NOT_IMPLEMENTED;
        return;
    }

    if (machine_wants_inputs(h->machine))
        note_inputs(h, caller, call);
    uint32_t in[SVC_REGISTERS];
    uint32_t r[SVC_REGISTERS];
    for (size_t i = 0; i < SVC_REGISTERS; i++)
        in[i] = r[i] = (uint32_t)regs->r[i];
    bool traced = machine_traces(h->machine, EVENT_SYSCALL);
    bool returns = call->handler != svc_exit_thread && call->handler != exit_process;
    if (traced && !returns)
        trace(caller, stop, call, in, NULL);
    hide_gpu_protections(h, number, r);
    r[0] = call->handler(h, caller, r);
    if (!returns)
        return;
    const uint32_t get_system_tick = 0x28; /* whose r0 is no result */
    if (failed(r[0]) && number != get_system_tick)
        note_failed_request(caller, call->name, "", r[0]);
    for (size_t i = 0; i < SVC_REGISTERS; i++)
        regs->r[i] = r[i];
    if (traced)
        trace(caller, stop, call, in, r);
}
