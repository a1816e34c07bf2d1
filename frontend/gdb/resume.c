/* Requests that move the guest, their stop replies, and the breakpoints that stop it. */
#include "frontend/gdb/stub.h"

#include "core/base/containers.h"
#include "frontend/debugger/interrupts.h"

#include <inttypes.h>
#include <signal.h>

/* The protocol has GDB's own numbers, which differ from Linux's in these. */
static int gdb_signal(int signal)
{
    enum {
        UNKNOWN = 143,
        REALTIME_32 = 77,
        REALTIME_33 = 45,
        REALTIME_64 = 78
    };
    static const uint8_t different[] = {
        [SIGBUS] = 10,  [SIGUSR1] = 30, [SIGUSR2] = 31,     [SIGSTKFLT] = UNKNOWN, [SIGCHLD] = 20,
        [SIGCONT] = 19, [SIGSTOP] = 17, [SIGTSTP] = 18,     [SIGURG] = 16,         [SIGIO] = 23,
        [SIGPWR] = 32,  [SIGSYS] = 12,  [32] = REALTIME_32,
    };
    if (signal >= (int)COUNT_OF(different))
        return signal == 64 ? REALTIME_64 : signal - 33 + REALTIME_33;
    return signal > 0 && different[signal] ? different[signal] : signal;
}

static int signal_of_outcome(Outcome outcome)
{
    return gdb_signal(outcome.kind == OUTCOME_CRASH   ? outcome.code
                      : outcome.kind == OUTCOME_LIMIT ? SIGXCPU
                                                      : SIGSTOP);
}

static Phrase stopped(const Stub *stub, int signal, uint32_t thread, const char *reason)
{
    return thread ? phrase("T%02xthread:%s;%s", signal, stub_thread_id(stub, thread).text, reason)
                  : phrase("T%02x%s", signal, reason);
}

/* As with a real process, a crash first stops it, and going on from there ends it. */
static Phrase reply_to_end(Stub *stub, uint32_t thread, bool was_at_end)
{
    Outcome outcome = stub->machine->outcome;
    if (!was_at_end)
        stub_print(stub, shell_report(stub->shell));
    if (outcome.kind != OUTCOME_EXIT && !was_at_end && thread)
        return stopped(stub, signal_of_outcome(outcome), thread, "");
    stub->state = STUB_OVER;
    return outcome.kind == OUTCOME_EXIT ? phrase("W%02x", outcome.code & 0xff)
                                        : phrase("X%02x", signal_of_outcome(outcome));
}

static Phrase reply_to_stop(Stub *stub, const DebugStop *stop, bool was_at_end)
{
    static const char *const watches[] = {[ACCESS_WRITE] = "watch",
                                          [ACCESS_READ] = "rwatch",
                                          [ACCESS_READ | ACCESS_WRITE] = "awatch"};
    Phrase caught;
    switch (stop->kind) {
    case DEBUG_BREAKPOINT:
        caught = catch_reason(stub, stop);
        if (caught.text[0])
            return stopped(stub, SIGTRAP, stop->thread, caught.text);
        return stopped(stub, SIGTRAP, stop->thread,
                       !stub->takes_stop_reasons        ? ""
                       : stop->breakpoint->spec.context ? "hwbreak:;"
                                                        : "swbreak:;");
    case DEBUG_WATCHPOINT:
        return stopped(
            stub, SIGTRAP, stop->thread,
            phrase("%s:%" PRIx64 ";", watches[stop->breakpoint->spec.accesses], stop->address)
                .text);
    case DEBUG_INTERRUPTED:
        return stopped(stub, SIGINT, stop->thread, "");
    case DEBUG_ENDED:
        return reply_to_end(stub, stop->thread, was_at_end);
    case DEBUG_HISTORY_START:
        return stopped(stub, SIGTRAP, stop->thread, "replaylog:begin;");
    case DEBUG_HISTORY_END:
    case DEBUG_FAILED:
        stub_print(stub, phrase("faultline: %s\n", stop->message).text);
        return stopped(stub, SIGTRAP, stop->thread,
                       stub->direction == FORWARD ? "replaylog:end;" : "replaylog:begin;");
    default:
        return stopped(stub, SIGTRAP, stop->thread, "");
    }
}

static bool stays_in_range(const Stub *stub, const DebugStop *stop)
{
    const GuestThread *thread = debugger_thread(stub->debugger, stop->thread);
    return stop->kind == DEBUG_STEPPED && thread &&
           thread->regs.pc - stub->range_start < stub->range_size;
}

static Breakpoint *breakpoint_at(const Stub *stub, const GuestThread *thread)
{
    Breakpoint *const *breakpoints = debugger_breakpoints(stub->debugger);
    for (size_t i = 0; i < arrlenu(breakpoints); i++) {
        const BreakpointSpec *spec = &breakpoints[i]->spec;
        if (spec->kind == BREAKPOINT_ADDRESS && breakpoints[i]->addresses[0] == thread->regs.pc &&
            (!spec->thread || spec->thread == thread->id))
            return breakpoints[i];
    }
    return catches_entry(stub, thread) ? stub->catches.entry : NULL;
}

/* The engine stops at every system call. GDB wants only some, and only on the way forward. */
static bool is_unwanted_call(const Stub *stub, const DebugStop *stop, Direction direction)
{
    if (!stop->breakpoint)
        return false;
    if (stop->breakpoint == stub->catches.entry)
        return direction == BACKWARD ||
               !catches_entry(stub, debugger_thread(stub->debugger, stop->thread));
    return stop->breakpoint->spec.context == &stub->catches && direction == BACKWARD;
}

/* `alone` says that GDB believes the other threads stand still, so they must cause no stop. */
static DebugStop run_guest(Stub *stub, Move move, bool alone)
{
    /* GDB takes out a breakpoint that it wants to pass. One that is left, as by `jump`, is hit. */
    const GuestThread *next = debugger_current_thread(stub->debugger);
    DebugStop stop = {DEBUG_BREAKPOINT, .thread = next ? next->id : 0,
                      .breakpoint = next ? breakpoint_at(stub, next) : NULL};
    if (stop.breakpoint && move.direction == FORWARD && (!alone || stop.thread == move.thread) &&
        stub->machine->outcome.kind == OUTCOME_RUNNING)
        return stop;
    move.stops_at_switch = alone;
    (void)interrupts_take();
    do {
        stop = interrupts_begin_move() && !stub->is_interrupted
                   ? debugger_move(stub->debugger, move)
                   : (DebugStop){.kind = DEBUG_INTERRUPTED, .thread = move.thread};
        interrupts_end_move();
    } while (stays_in_range(stub, &stop) || is_unwanted_call(stub, &stop, move.direction) ||
             (alone && stop.breakpoint && stop.thread != move.thread));
    stub->is_interrupted = false;
    stub->told_interrupt = stop.kind == DEBUG_INTERRUPTED;
    return stop;
}

/*
 * GDB 13 cannot take a thread's exit while it steps that thread over a breakpoint: it fails an
 * assertion at another thread's stop, and hangs after `N`. So the thread is shown once more, just
 * past its system call.
 */
static DebugStop run_or_depart(Stub *stub, Move move, bool alone)
{
    const GuestThread *thread = debugger_thread(stub->debugger, move.thread);
    const GuestThread before = thread ? *thread : (GuestThread){0};
    DebugStop stop = run_guest(stub, move, alone);
    if (alone && stop.kind == DEBUG_STEPPED && !debugger_thread(stub->debugger, before.id)) {
        stub->exited_thread = before;
        stub->exited_thread.regs.pc +=
            registers_isa(&before.regs, stub->machine->target.arch) == ISA_THUMB ? 2 : 4;
        stop.thread = before.id;
    }
    return stop;
}

/*
 * ARM hardware reports a watchpoint before the access, so GDB steps once more before it looks at
 * the value. We stop with the access made, or undone, so that one step has nothing left to do.
 */
static void resume(Stub *stub, Move move, bool alone)
{
    stub->exited_thread.id = 0;
    const GuestThread *selected = stub_thread(stub);
    if (!debugger_thread(stub->debugger, move.thread))
        move.thread = selected ? selected->id : 0;
    bool was_at_end = stub->machine->outcome.kind != OUTCOME_RUNNING;
    bool is_owed =
        stub->owes_step && move.kind == MOVE_INSTRUCTION && move.direction == stub->direction;
    DebugStop stop = is_owed ? (DebugStop){.kind = DEBUG_STEPPED, .thread = move.thread}
                             : run_or_depart(stub, move, alone);
    if (stop.kind == DEBUG_CHILD_ENDED) {
        stub->state = STUB_IN_CHILD;
        return;
    }
    stub->owes_step = stop.kind == DEBUG_WATCHPOINT;
    stub->direction = move.direction;
    stub->thread = stop.thread;
    stub->stop_reply = reply_to_stop(stub, &stop, was_at_end);
    packet_put(&stub->reply, "%s", stub->stop_reply.text);
}

/* The guest system delivers its own signals, and GDB passes back the one of a crash. */
static void take_signal(Stub *stub, Reader *request)
{
    if (packet_number(request) && stub->machine->outcome.kind == OUTCOME_RUNNING)
        stub_print(stub, "faultline: GDB cannot send the program a signal; use `shell kill`\n");
}

/* Forwards, these may name an address to go on from. */
static void resume_plainly(Stub *stub, Reader *request, MoveKind kind, Direction direction)
{
    const GuestThread *thread = stub->stepping_thread
                                    ? debugger_thread(stub->debugger, stub->stepping_thread)
                                    : stub_thread(stub);
    bool jumps = thread && direction == FORWARD && reader_left(request);
    Registers regs = jumps ? thread->regs : (Registers){0};
    regs.pc = jumps ? packet_number(request) : 0;
    if (request_is_whole(request) && (!jumps || stub_set_registers(stub, thread, regs)))
        resume(stub, (Move){kind, direction, .thread = stub->stepping_thread},
               kind == MOVE_INSTRUCTION && stub->stepping_thread);
}

void serve_continue(Stub *stub, Reader *request)
{
    resume_plainly(stub, request, MOVE_CONTINUE, FORWARD);
}

void serve_step(Stub *stub, Reader *request)
{
    resume_plainly(stub, request, MOVE_INSTRUCTION, FORWARD);
}

void serve_continue_with_signal(Stub *stub, Reader *request)
{
    take_signal(stub, request);
    packet_accept(request, ";");
    serve_continue(stub, request);
}

void serve_step_with_signal(Stub *stub, Reader *request)
{
    take_signal(stub, request);
    packet_accept(request, ";");
    serve_step(stub, request);
}

void serve_continue_back(Stub *stub, Reader *request)
{
    resume_plainly(stub, request, MOVE_CONTINUE, BACKWARD);
}

void serve_step_back(Stub *stub, Reader *request)
{
    resume_plainly(stub, request, MOVE_INSTRUCTION, BACKWARD);
}

/* Threads run as they are scheduled, so all that matters is which one steps or is waited for. */
void serve_actions(Stub *stub, Reader *request)
{
    Move move = {.kind = MOVE_CONTINUE, .direction = FORWARD};
    size_t actions = 0;
    do {
        int action = (int)read_unsigned(request, 1);
        request->overrun |= !action || !strchr("cCsSr", action);
        if (action == 'C' || action == 'S')
            take_signal(stub, request);
        if (action == 'r') {
            stub->range_start = packet_number(request);
            packet_expect(request, ',');
            stub->range_size =
                max_u64(packet_number(request), stub->range_start) - stub->range_start;
        }
        uint32_t thread = packet_accept(request, ":") ? packet_thread(request) : 0;
        bool steps = action != 'c' && action != 'C';
        if (!actions++ || (steps && move.kind == MOVE_CONTINUE))
            move = (Move){steps ? MOVE_INSTRUCTION : MOVE_CONTINUE, FORWARD, .thread = thread};
    } while (packet_accept(request, ";"));
    if (request_is_whole(request))
        resume(stub, move, actions == 1 && move.thread);
    stub->range_size = 0;
}

/* False for a type that the protocol may gain later. */
static bool read_breakpoint(Stub *stub, Reader *request, BreakpointSpec *spec)
{
    enum {
        HARDWARE_BREAKPOINT = 1
    };
    static const unsigned accesses[] = {0, 0, ACCESS_WRITE, ACCESS_READ,
                                        ACCESS_READ | ACCESS_WRITE};
    uint64_t type = packet_number(request);
    packet_expect(request, ',');
    GuestAddr address = packet_number(request);
    packet_expect(request, ',');
    uint64_t size = packet_number(request);
    if (!request_is_whole(request) || type >= COUNT_OF(accesses))
        return false;
    *spec = (BreakpointSpec){
        .kind = accesses[type] ? BREAKPOINT_WATCH : BREAKPOINT_ADDRESS,
        .address = address,
        .size = accesses[type] ? size : 0,
        .accesses = accesses[type],
        .context = type == HARDWARE_BREAKPOINT ? stub : NULL, /* only to tell the two apart */
    };
    request->overrun |= accesses[type] && address + size <= address;
    return !request->overrun;
}

static Breakpoint *find_breakpoint(const Stub *stub, const BreakpointSpec *spec)
{
    Breakpoint *const *breakpoints = debugger_breakpoints(stub->debugger);
    for (size_t i = 0; i < arrlenu(breakpoints); i++) {
        const BreakpointSpec *other = &breakpoints[i]->spec;
        if (other->kind == spec->kind && other->address == spec->address &&
            other->size == spec->size && other->accesses == spec->accesses &&
            other->context == spec->context)
            return breakpoints[i];
    }
    return NULL;
}

/* The protocol has both be idempotent. */
void serve_insert_breakpoint(Stub *stub, Reader *request)
{
    BreakpointSpec spec;
    if (read_breakpoint(stub, request, &spec))
        reply_status(stub, find_breakpoint(stub, &spec) ||
                               debugger_add_breakpoint(stub->debugger, &spec));
}

void serve_remove_breakpoint(Stub *stub, Reader *request)
{
    BreakpointSpec spec;
    if (!read_breakpoint(stub, request, &spec))
        return;
    Breakpoint *breakpoint = find_breakpoint(stub, &spec);
    if (breakpoint)
        debugger_delete_breakpoint(stub->debugger, breakpoint);
    reply_status(stub, true);
}
