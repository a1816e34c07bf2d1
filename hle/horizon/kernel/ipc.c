/* Decodes a request by its command's row, runs the handler and encodes the reply. */
#include "hle/horizon/kernel/ipc.h"

#include "hle/horizon/kernel/svc.h"
#include "hle/horizon/text.h"

#include "hle/horizon/kernel/limits.h"
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
    MESSAGE_OFFSET = 0x80,
    MESSAGE_WORDS = 64,
    RECEIVING_BUFFERS_OFFSET = 0x180,
    /* A request takes time, in which less urgent threads get to run. */
    REPLY_NS = 20000,
};

enum {
    DESCRIPTOR_TYPE = 0xf,
    DESCRIPTOR_STATIC = 0x2,
    DESCRIPTOR_MAPPED = 0x8,
    DESCRIPTOR_MOVE = 0x10,
    DESCRIPTOR_PID = 0x20,
    STATIC_SIZE_SHIFT = 14,
    MAPPED_SIZE_SHIFT = 4,
    HANDLE_COUNT_SHIFT = 26,
};

typedef struct Message {
    uint32_t words[MESSAGE_WORDS];
    uint32_t length;
} Message;

static void session_destroy(Horizon *h, Object *object)
{
    Session *session = (Session *)object;
    if (session->service->close)
        session->service->close(h, session);
}

static const ObjectType session_type = {
    .name = "a session", .size = sizeof(Session), .destroy = session_destroy};

Session *session_create(Horizon *h, const Service *service, void *state)
{
    Session *session = object_create(h, &session_type);
    session->object.purpose = service->name;
    session->service = service;
    session->state = state;
    return session;
}

size_t buffer_read(Horizon *h, const Value *buffer, void *out, size_t capacity)
{
    size_t size = min_u64(buffer->size, capacity);
    return mem_read(h->memory, buffer->address, out, size) ? size : 0;
}

size_t buffer_write(Horizon *h, const Value *buffer, const void *data, size_t size)
{
    size = min_u64(buffer->size, size);
    return mem_write(h->memory, buffer->address, data, size) ? size : 0;
}

bool request_wait(IpcRequest *request, const struct pollfd *descriptors, size_t count,
                  int64_t timeout_ns)
{
    Horizon *h = request->caller->horizon;
    Retry *retry = &request->caller->retry;
    if (!retry->deadline)
        retry->deadline = timeout_ns < 0 ? NO_DEADLINE : now_ns(h) + (uint64_t)timeout_ns;
    if (now_ns(h) >= retry->deadline)
        return false;
    request->waits = true;
    request->delay_ns = timeout_ns < 0 ? FOREVER : (int64_t)(retry->deadline - now_ns(h));
    request->descriptor_count = count;
    if (count)
        request->descriptors = memcpy(arena_alloc(h->arena, count * sizeof *descriptors),
                                      descriptors, count * sizeof *descriptors);
    return true;
}

static uint32_t plain_words(unsigned field)
{
    return field >= FIELD_WORDS ? field - FIELD_WORDS : field == U64 ? 2 : field == U32;
}

static uint32_t make_header(uint32_t id, uint32_t plain, uint32_t translated)
{
    return id << 16 | plain << 6 | translated;
}

static uint32_t expected_header(const Command *command)
{
    uint32_t plain = 0;
    uint32_t translated = 0;
    for (const uint8_t *field = command->in; *field; field++) {
        plain += plain_words(*field);
        translated += plain_words(*field) ? 0 : 2;
    }
    return make_header(command->id, plain, translated);
}

/* Returns what is wrong with the descriptor and the word after it, or NULL. */
static const char *decode_descriptor(Thread *caller, unsigned field, const uint32_t *words,
                                     Value *value)
{
    uint32_t descriptor = words[0];
    if (field == PID)
        return descriptor == DESCRIPTOR_PID ? NULL : "should ask for the process id";
    if (field == HANDLE) {
        value->number = words[1];
        value->object = handle_object(caller, words[1], NULL);
        return descriptor & ~DESCRIPTOR_MOVE ? "should pass one handle" : NULL;
    }
    if (field == STATIC && (descriptor & DESCRIPTOR_TYPE) != DESCRIPTOR_STATIC)
        return "should be a static buffer";
    if (field != STATIC && !(descriptor & DESCRIPTOR_MAPPED))
        return "should be a mapped buffer";
    value->number = descriptor;
    value->address = words[1];
    value->size = descriptor >> (field == STATIC ? STATIC_SIZE_SHIFT : MAPPED_SIZE_SHIFT);
    Access access = field == BUFFER_W ? ACCESS_WRITE : ACCESS_READ;
    if (access == ACCESS_WRITE)
        mem_note_use(caller->horizon->memory, access, value->address, value->size);
    if (mem_accessible(caller->horizon->memory, value->address, value->size, access) == value->size)
        return NULL;
    return field == BUFFER_W ? "is a buffer that the program cannot write"
                             : "is a buffer that the program cannot read";
}

static Result decode(const Command *command, const Message *message, IpcRequest *request,
                     Line *problem)
{
    if (message->words[0] != expected_header(command)) {
        line_add(problem, "its header is 0x%08x, not 0x%08x", message->words[0],
                 expected_header(command));
        return RESULT_BAD_HEADER;
    }
    const uint32_t *words = message->words + 1;
    for (size_t i = 0; command->in[i]; i++) {
        unsigned field = command->in[i];
        Value *value = &request->in[i];
        if (plain_words(field)) {
            value->data = words;
            value->number = field == U64 ? join_words(words[0], words[1]) : words[0];
            words += plain_words(field);
            continue;
        }
        const char *fault = decode_descriptor(request->caller, field, words, value);
        if (fault) {
            line_add(problem, "word %td %s", words - message->words, fault);
            return RESULT_BAD_DESCRIPTOR;
        }
        words += 2;
    }
    return RESULT_OK;
}

static void put(Message *message, uint32_t word)
{
    message->words[message->length++] = word;
}

static void put_static(Thread *caller, Message *reply, uint32_t index, const Value *value)
{
    Horizon *h = caller->horizon;
    uint32_t receiving[2];
    device_read(h, caller->block + RECEIVING_BUFFERS_OFFSET + index * sizeof receiving, receiving,
                sizeof receiving);
    uint32_t size = min_u64(value->size, receiving[0] >> STATIC_SIZE_SHIFT);
    bool copied = value->data ? mem_write(h->memory, receiving[1], value->data, size)
                              : mem_fill(h->memory, receiving[1], 0, size);
    put(reply, (copied ? size : 0) << STATIC_SIZE_SHIFT | index << 10 | DESCRIPTOR_STATIC);
    put(reply, receiving[1]);
}

static void put_plain(Message *reply, unsigned field, const Value *value)
{
    const void *source = field >= FIELD_WORDS ? value->data : &value->number;
    if (source)
        memcpy(&reply->words[reply->length], source, plain_words(field) * sizeof *reply->words);
    reply->length += plain_words(field);
}

static void encode(const Command *command, const IpcRequest *request, Result result, Message *reply)
{
    uint32_t plain = 1;
    uint32_t statics = 0;
    uint32_t handle_descriptor = 0;
    for (size_t i = 0; command->out[i]; i++) {
        unsigned field = command->out[i];
        const Value *value = &request->out[i];
        plain += plain_words(field);
        if (field == STATIC) {
            put_static(request->caller, reply, statics++, value);
        } else if (field == HANDLE) {
            if (handle_descriptor)
                reply->words[handle_descriptor] += 1U << HANDLE_COUNT_SHIFT;
            else
                handle_descriptor = reply->length++;
            Handle handle = 0;
            if (value->object &&
                failed(handle_adopt(request->caller->horizon, value->object, &handle)))
                result = RESULT_OUT_OF_HANDLES;
            put(reply, handle);
        } else {
            put_plain(reply, field, value);
        }
    }
    for (size_t i = 0; command->in[i]; i++) {
        if (command->in[i] == BUFFER_R || command->in[i] == BUFFER_W) {
            put(reply, (uint32_t)request->in[i].number);
            put(reply, request->in[i].address);
        }
    }
    reply->words[0] = make_header(command->id, plain, reply->length - 1 - plain);
    reply->words[1] = result;
}

static void describe_fields(Line *line, const uint8_t *fields, const Value *values,
                            const char *separator)
{
    for (size_t i = 0; fields[i]; i++, separator = ", ") {
        const Object *object = values[i].object;
        if (fields[i] == U32 || fields[i] == U64)
            line_add(line, "%s%#" PRIx64, separator, values[i].number);
        else if (fields[i] == PID)
            line_add(line, "%sprocess id", separator);
        else if (fields[i] == HANDLE)
            line_add(line, "%s%s", separator, object ? object->type->name : "no handle");
        else
            line_add(line, "%s%u bytes", separator,
                     fields[i] >= FIELD_WORDS ? 4 * plain_words(fields[i]) : values[i].size);
    }
}

static void trace(const IpcRequest *request, const Line *line)
{
    const Registers *regs = thread_registers(request->caller);
    GuestAddr svc = regs->pc - (regs->status & CPSR_THUMB ? 2 : 4);
    machine_emit(request->caller->horizon->machine, request->caller->task->thread,
                 (Event){.kind = EVENT_IPC, .pc = svc, .text = line->text});
}

static void trace_command(const Command *command, const IpcRequest *request, Result result)
{
    Line line = {0};
    line_add(&line, "%s %s(", request->session->service->name, command->name);
    describe_fields(&line, command->in, request->in, "");
    line_add(&line, ")%s%s = %#x", request->detail[0] ? " " : "", request->detail, result);
    if (!failed(result))
        describe_fields(&line, command->out, request->out, ", ");
    trace(request, &line);
}

void note_failed_request(const Thread *caller, const char *name, const char *subject, Result result)
{
    /* By the summary, which is bits 21 to 26 of a result. */
    static const char *const summaries[64] = {
        [3] = "out of resources", [4] = "not found",        [5] = "invalid state",
        [6] = "not supported",    [7] = "invalid argument", [8] = "wrong argument",
        [9] = "cancelled",        [11] = "internal error",
    };
    const Result no_such_file = 0xc8804478;
    const char *summary =
        result == no_such_file ? "No such file or directory" : summaries[result >> 21 & 63];
    Line reason = {0};
    line_add(&reason, "%s (result %#x)", summary ? summary : "refused", result);
    machine_note_failure(caller->horizon->machine, caller->task->thread,
                         &(FailedRequest){name, reason.text, subject});
}

static void refuse(const IpcRequest *request, const Line *why, Result result, Message *reply)
{
    if (machine_traces(request->caller->horizon->machine, EVENT_IPC))
        trace(request, why);
    reply->words[0] = make_header(0, 1, 0);
    reply->words[1] = result;
}

static const Command *find_command(const Service *service, uint32_t header)
{
    for (size_t i = 0; i < service->command_count; i++) {
        if (service->commands[i].id == header >> 16)
            return &service->commands[i];
    }
    return NULL;
}

static Result run_command(Horizon *h, const Command *command, IpcRequest *request)
{
    if (command->handler)
        return command->handler(h, request);
    for (size_t i = 0; i < COUNT_OF(command->answers); i++)
        request->out[i].number = command->answers[i];
    if (command->missing)
        findings_unimplemented(h->machine, request->caller->task->thread, "%s %s is a stub: %s",
                               request->session->service->name, command->name, command->missing);
    return command->result;
}

/*
 * libctru packs small numbers and structures into words and static buffers without clearing the
 * rest, so only the first byte of each is sure to matter.
 */
static void note_inputs(Horizon *h, const Command *command, const IpcRequest *request)
{
    GuestThread *thread = request->caller->task->thread;
    const GuestAddr message = request->caller->block + MESSAGE_OFFSET;
    Line name = {0};
    line_add(&name, "%s %s", request->session->service->name, command->name);
    GuestAddr word = message + sizeof(uint32_t);
    for (size_t i = 0; command->in[i]; i++) {
        const unsigned field = command->in[i];
        const Value *value = &request->in[i];
        SystemInput input = {name.text, INPUT_MEMORY, word, 0};
        if (field == U32 || field == U64) {
            input.size = 1;
        } else if (field == HANDLE) {
            input.size = 2 * sizeof(uint32_t);
        } else if (field == STATIC || field == BUFFER_R) {
            input.place = value->address;
            input.size = field == STATIC ? value->size != 0 : value->size;
        }
        machine_note_input(h->machine, thread, &input);
        word += (plain_words(field) ?: 2) * sizeof(uint32_t);
    }
    machine_note_input(h->machine, thread,
                       &(SystemInput){name.text, INPUT_CONSUMED, message, word - message});
}

static void serve(Horizon *h, IpcRequest *request, const Message *message, Message *reply)
{
    const GuestThread *thread = request->caller->task->thread;
    const Service *service = request->session->service;
    const Command *command = find_command(service, message->words[0]);
    Line why;
    why.length = 0;
    if (!command) {
        line_add(&why, "%s command 0x%08x is not implemented", service->name, message->words[0]);
        findings_unimplemented(h->machine, thread, "%s", why.text);
        h->lacked_a_service |= service->command_count == 0;
        refuse(request, &why, RESULT_BAD_HEADER, reply);
        return;
    }
    Result result = decode(command, message, request, &why);
    if (failed(result)) {
        Line message_line = {0};
        line_add(&message_line, "%s %s was refused: %s", service->name, command->name, why.text);
        findings_add(h->machine, diagnose_here(h->machine, thread, FINDING_BAD_REQUEST, "%s",
                                               message_line.text));
        refuse(request, &message_line, result, reply);
        return;
    }
    if (machine_wants_inputs(h->machine))
        note_inputs(h, command, request);
    result = run_command(h, command, request);
    if (request->waits)
        return;
    if (machine_traces(h->machine, EVENT_IPC))
        trace_command(command, request, result);
    if (failed(result)) {
        line_add(&why, "%s %s", service->name, command->name);
        note_failed_request(request->caller, why.text, request->detail, result);
    }
    if (memchr(command->out, HANDLE, sizeof command->out)) {
        request->caller->failed_open[0] = '\0';
        if (failed(result))
            (void)snprintf(request->caller->failed_open, sizeof request->caller->failed_open,
                           "%.24s%s%s", command->name, request->detail[0] ? " of " : "",
                           request->detail);
    }
    encode(command, request, result, reply);
}

/* Leaves the thread before its supervisor call, which it makes again when it wakes. */
static void wait_to_retry(Horizon *h, const IpcRequest *request)
{
    Thread *caller = request->caller;
    Registers *regs = thread_registers(caller);
    regs->pc -= regs->status & CPSR_THUMB ? 2 : 4;
    caller->wait.sockets = request->sockets;
    thread_wait_for_host(caller, WAIT_NETWORK, request->delay_ns, request->descriptors,
                         request->descriptor_count);
    arena_free(h->arena, request->descriptors);
}

static void report_bad_session(Horizon *h, const Thread *caller, Handle handle)
{
    Line help = {0};
    line_add(&help, "call the Init or Open function first, and check its result");
    if (!handle && caller->failed_open[0])
        line_add(&help, "; the last one, %s, failed", caller->failed_open);
    console_refuses(caller, help.text, "request 0x%08x fails, as it goes to a service or file %s",
                    device_word(h, caller->block + MESSAGE_OFFSET),
                    handle ? "that has been closed" : "that is not open");
}

Result svc_send_request(Horizon *h, Thread *caller, uint32_t *r)
{
    IpcRequest request = {.caller = caller,
                          .session = handle_object(caller, r[0], &session_type),
                          .delay_ns = REPLY_NS};
    if (!request.session) {
        /* An Init function closes a service that fails, and on a console it would not have. */
        if (!h->lacked_a_service)
            report_bad_session(h, caller, r[0]);
        return RESULT_BAD_HANDLE;
    }
    object_order(caller, ORDER_RELEASE, h);
    Message message;
    Message reply = {.length = 2};
    device_read(h, caller->block + MESSAGE_OFFSET, message.words, sizeof message.words);
    serve(h, &request, &message, &reply);
    if (request.waits) {
        wait_to_retry(h, &request);
        return r[0];
    }
    caller->retry = (Retry){0};
    device_write(h, caller->block + MESSAGE_OFFSET, reply.words, reply.length * sizeof(uint32_t));
    if (h->machine->outcome.kind == OUTCOME_RUNNING && !caller->runs_alone)
        thread_wait(caller, WAIT_SERVICE, request.delay_ns);
    return RESULT_OK;
}
