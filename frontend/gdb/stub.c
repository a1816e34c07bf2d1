/* The table of requests, and those about registers, memory and threads. */
#include "frontend/gdb/stub.h"

#include "core/base/containers.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>

Stub stub_create(Shell *shell, PacketSender *send, void *context)
{
    const GuestThread *first = debugger_current_thread(shell->debugger);
    shell->is_monitor = true;
    const Target *target = &shell->machine->target;
    Stub stub = {
        .shell = shell,
        .debugger = shell->debugger,
        .machine = shell->machine,
        .send = send,
        .context = context,
        .registers = registers_of(target->arch, target->cpu),
        .stop_reply = phrase("T05thread:%" PRIx32 ";", first ? first->id : 1),
    };
    stub.distinct_registers = arrlenu(stub.registers);
    /* GDB should make these out of the d registers, but version 13 does not. */
    RegisterInfo quad;
    while (target->arch == ARCH_ARM && cpu_model_has(target->cpu, FEATURE_NEON) &&
           register_named(ARCH_ARM,
                          phrase("q%zu", arrlenu(stub.registers) - stub.distinct_registers).text,
                          &quad))
        arrput(stub.registers, quad);
    return stub;
}

void stub_finish(Stub *stub)
{
    if (stub->state == STUB_DETACHED)
        debugger_go_to(stub->debugger, UINT64_MAX);
    arrfree(stub->registers);
    arrfree(stub->reply);
    arrfree(stub->bytes);
}

bool request_is_whole(Reader *request)
{
    request->overrun |= reader_left(request) > 0;
    return !request->overrun;
}

void reply_status(Stub *stub, bool ok)
{
    packet_put(&stub->reply, "%s", ok ? "OK" : "E01");
}

const GuestThread *stub_thread(const Stub *stub)
{
    if (stub->thread && stub->thread == stub->exited_thread.id)
        return &stub->exited_thread;
    return stub->thread ? debugger_thread(stub->debugger, stub->thread)
                        : debugger_current_thread(stub->debugger);
}

void stub_print(Stub *stub, const char *text)
{
    const size_t most = 1024;
    for (size_t length; (length = strnlen(text, most)); text += length) {
        uint8_t *packet = NULL;
        arrput(packet, 'O');
        packet_put_hex(&packet, text, length);
        stub->send(stub->context, packet, arrlenu(packet));
        arrfree(packet);
    }
}

/* There is one process, and it is always number 1, so that a replay looks the same as its run. */
Phrase stub_thread_id(const Stub *stub, uint32_t id)
{
    return phrase("%s%" PRIx32, stub->names_process ? "p1." : "", id);
}

static void serve_supported(Stub *stub, Reader *request)
{
    stub->takes_stop_reasons =
        memmem(request->at, reader_left(request), "swbreak+", strlen("swbreak+")) != NULL;
    stub->names_process =
        stub->machine->target.platform->has_processes &&
        memmem(request->at, reader_left(request), "multiprocess+", strlen("multiprocess+"));
    const GuestThread *thread = stub_thread(stub);
    stub->stop_reply = phrase("T05thread:%s;", stub_thread_id(stub, thread ? thread->id : 1).text);
    packet_put(&stub->reply,
               "PacketSize=%x;QStartNoAckMode+;vContSupported+;swbreak+;hwbreak+;"
               "ReverseContinue+;ReverseStep+;qXfer:features:read+;qXfer:threads:read+;"
               "qXfer:exec-file:read+;QCatchSyscalls+%s%s",
               LARGEST_PACKET, stub->names_process ? ";multiprocess+" : "",
               stub->machine->target.platform->has_dynamic_loader ? ";qXfer:auxv:read+" : "");
}

static void serve_no_acks(Stub *stub, Reader *request)
{
    stub->skips_acks = request_is_whole(request);
    reply_status(stub, true);
}

static void serve_stop_reason(Stub *stub, Reader *request)
{
    (void)request;
    packet_put(&stub->reply, "%s", stub->stop_reply.text);
}

static void end_session(Stub *stub, Reader *request, StubState state)
{
    if (packet_accept(request, ";"))
        packet_number(request); /* the process */
    if (request_is_whole(request))
        stub->state = state;
    reply_status(stub, true);
}

static void serve_detach(Stub *stub, Reader *request)
{
    end_session(stub, request, STUB_DETACHED);
}

static void serve_kill(Stub *stub, Reader *request)
{
    end_session(stub, request, STUB_OVER);
}

static void serve_select_thread(Stub *stub, Reader *request)
{
    bool for_steps = packet_accept(request, "c");
    if (!for_steps)
        packet_expect(request, 'g');
    uint32_t id = packet_thread(request);
    bool exists = !id || debugger_thread(stub->debugger, id);
    if (request_is_whole(request) && exists)
        *(for_steps ? &stub->stepping_thread : &stub->thread) = id;
    reply_status(stub, exists);
}

static void serve_is_alive(Stub *stub, Reader *request)
{
    reply_status(stub, debugger_thread(stub->debugger, packet_thread(request)) != NULL);
}

static void serve_current_thread(Stub *stub, Reader *request)
{
    (void)request;
    const GuestThread *thread = stub_thread(stub);
    packet_put(&stub->reply, "QC%s", stub_thread_id(stub, thread ? thread->id : 1).text);
}

static void serve_thread_ids(Stub *stub, Reader *request)
{
    (void)request;
    GuestThread **threads = stub->machine->threads;
    for (size_t i = 0; i < arrlenu(threads); i++)
        packet_put(&stub->reply, "%c%s", i ? ',' : 'm', stub_thread_id(stub, threads[i]->id).text);
    packet_put(&stub->reply, "%s", arrlenu(threads) ? "" : "l");
}

static void read_registers(Stub *stub, uint64_t first, size_t count)
{
    const GuestThread *thread = stub_thread(stub);
    if (!thread || first >= arrlenu(stub->registers)) {
        reply_status(stub, false);
        return;
    }
    for (const RegisterInfo *info = stub->registers + first; count--; info++) {
        uint8_t bytes[LARGEST_REGISTER];
        register_read(&thread->regs, info, bytes);
        packet_put_hex(&stub->reply, bytes, info->size);
    }
}

bool stub_set_registers(Stub *stub, const GuestThread *thread, Registers regs)
{
    /* GDB sets the Thumb bit in the CPSR, and may leave it in the PC as well. */
    if (stub->machine->target.arch == ARCH_ARM)
        regs.pc &= ~(GuestAddr)1;
    bool ok = debugger_set_registers(stub->debugger, thread->id, &regs);
    if (!ok)
        packet_put(&stub->reply, "E.only the present of a running program can be changed");
    return ok;
}

static void write_registers(Stub *stub, Reader *request, uint64_t first, size_t count)
{
    const GuestThread *thread = stub_thread(stub);
    if (!thread || first >= arrlenu(stub->registers)) {
        reply_status(stub, false);
        return;
    }
    packet_hex_bytes(request, &stub->bytes);
    Reader values = reader_of(stub->bytes, arrlenu(stub->bytes));
    Registers regs = thread->regs;
    for (const RegisterInfo *info = stub->registers + first; count--; info++) {
        Reader value = read_part(&values, info->size);
        if (!value.overrun)
            register_write(&regs, info, value.at);
    }
    request->overrun |= !request_is_whole(&values);
    if (request_is_whole(request) && stub_set_registers(stub, thread, regs))
        reply_status(stub, true);
}

static void serve_read_registers(Stub *stub, Reader *request)
{
    if (request_is_whole(request))
        read_registers(stub, 0, stub->distinct_registers);
}

static void serve_read_register(Stub *stub, Reader *request)
{
    uint64_t number = packet_number(request);
    if (request_is_whole(request))
        read_registers(stub, number, 1);
}

static void serve_write_registers(Stub *stub, Reader *request)
{
    write_registers(stub, request, 0, stub->distinct_registers);
}

static void serve_write_register(Stub *stub, Reader *request)
{
    uint64_t number = packet_number(request);
    packet_expect(request, '=');
    write_registers(stub, request, number, 1);
}

/* A reply may be short, so it holds what comes before the first unmapped page. */
static void serve_read_memory(Stub *stub, Reader *request)
{
    GuestAddr address = packet_number(request);
    packet_expect(request, ',');
    uint64_t left = min_u64(packet_number(request), LARGEST_PACKET / 2);
    if (!request_is_whole(request))
        return;
    for (size_t size; left; address += size, left -= size) {
        uint8_t page[GUEST_PAGE_SIZE];
        size = min_u64(left, sizeof page - address % sizeof page);
        if (!mem_peek(stub->machine->memory, address, page, size))
            break;
        packet_put_hex(&stub->reply, page, size);
    }
    if (!arrlenu(stub->reply))
        reply_status(stub, false);
}

static void write_memory(Stub *stub, Reader *request, void (*decode)(Reader *, uint8_t **))
{
    GuestAddr address = packet_number(request);
    packet_expect(request, ',');
    uint64_t size = packet_number(request);
    packet_expect(request, ':');
    decode(request, &stub->bytes);
    request->overrun |= size != arrlenu(stub->bytes);
    if (request_is_whole(request))
        reply_status(stub,
                     !size || debugger_write_memory(stub->debugger, address, stub->bytes, size));
}

static void serve_write_hex(Stub *stub, Reader *request)
{
    write_memory(stub, request, packet_hex_bytes);
}

static void serve_write_binary(Stub *stub, Reader *request)
{
    write_memory(stub, request, packet_binary);
}

static void serve_monitor(Stub *stub, Reader *request)
{
    packet_hex_bytes(request, &stub->bytes);
    arrput(stub->bytes, '\0');
    if (!request_is_whole(request))
        return;
    char *text = NULL;
    size_t size;
    Shell *shell = stub->shell;
    shell->out.stream = alloc_stream(&text, &size);
    shell->thread = stub->thread;
    shell_execute(shell, *stub->bytes ? (const char *)stub->bytes : "help");
    alloc_stream_end(shell->out.stream);
    stub_print(stub, text);
    free(text);
    reply_status(stub, true);
}

typedef struct PacketType {
    const char *start;
    Handler *handler;
    const char *reply; /* without a handler */
} PacketType;

/* Any other gets the empty reply, which means that it is not supported. */
static const PacketType packet_types[] = {
    {"?", serve_stop_reason, NULL},
    {"bc", serve_continue_back, NULL},
    {"bs", serve_step_back, NULL},
    {"c", serve_continue, NULL},
    {"C", serve_continue_with_signal, NULL},
    {"D", serve_detach, NULL},
    {"g", serve_read_registers, NULL},
    {"G", serve_write_registers, NULL},
    {"H", serve_select_thread, NULL},
    {"k", serve_kill, NULL},
    {"m", serve_read_memory, NULL},
    {"M", serve_write_hex, NULL},
    {"p", serve_read_register, NULL},
    {"P", serve_write_register, NULL},
    {"qAttached", NULL, "0"},
    {"qC", serve_current_thread, NULL},
    {"qfThreadInfo", serve_thread_ids, NULL},
    {"qGetTLSAddr:", serve_tls_address, NULL},
    {"qOffsets", serve_offsets, NULL},
    {"qRcmd,", serve_monitor, NULL},
    {"qsThreadInfo", NULL, "l"},
    {"qSupported", serve_supported, NULL},
    {"qXfer:auxv:read::", serve_auxv, NULL},
    {"qXfer:exec-file:read:", serve_program_name, NULL},
    {"qXfer:features:read:", serve_features, NULL},
    {"qXfer:threads:read::", serve_thread_list, NULL},
    {"QCatchSyscalls:", serve_catch_system_calls, NULL},
    {"QStartNoAckMode", serve_no_acks, NULL},
    {"s", serve_step, NULL},
    {"S", serve_step_with_signal, NULL},
    {"T", serve_is_alive, NULL},
    {"vCont?", NULL, "vCont;c;C;s;S;r"},
    {"vCont;", serve_actions, NULL},
    {"vFile:close:", serve_close, NULL},
    {"vFile:fstat:", serve_status, NULL},
    {"vFile:open:", serve_open, NULL},
    {"vFile:pread:", serve_read, NULL},
    {"vKill", serve_kill, NULL},
    {"X", serve_write_binary, NULL},
    {"z", serve_remove_breakpoint, NULL},
    {"Z", serve_insert_breakpoint, NULL},
};

/* One name of several letters may be the start of another, as qC is of qCRC. */
static bool accept_name(Reader *request, const char *name)
{
    Reader rest = *request;
    if (!packet_accept(&rest, name) || (strchr("qQv", *name) && isalpha(rest.at[-1]) &&
                                        reader_left(&rest) && !strchr(":;,", *rest.at)))
        return false;
    *request = rest;
    return true;
}

bool stub_serve(Stub *stub, Reader request)
{
    const PacketType *row = packet_types;
    while (row < packet_types + COUNT_OF(packet_types) && !accept_name(&request, row->start))
        row++;
    arrfree(stub->reply);
    arrfree(stub->bytes);
    stub->told_interrupt = false;
    if (row < packet_types + COUNT_OF(packet_types) && row->handler)
        row->handler(stub, &request);
    else if (row < packet_types + COUNT_OF(packet_types))
        packet_put(&stub->reply, "%s", row->reply);
    if (request.overrun) {
        arrfree(stub->reply);
        packet_put(&stub->reply, "E%02x", EINVAL);
    }
    bool is_kill = stub->state == STUB_OVER && row < packet_types + COUNT_OF(packet_types) &&
                   strcmp(row->start, "k") == 0;
    if (stub->state != STUB_IN_CHILD && !is_kill) /* which has no reply */
        stub->send(stub->context, stub->reply, arrlenu(stub->reply));
    return !request.overrun;
}
