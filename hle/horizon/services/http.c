/*
 * http:C. A program puts a request together in a context, begins it, and then reads the response.
 */
#include "hle/horizon/kernel/limits.h"
#include "hle/horizon/net/http_transfer.h"
#include "hle/horizon/progress.h"
#include "hle/horizon/services/services.h"

#include <stdio.h>
#include <string.h>

#define RESULT_WRONG_STATE 0xd8a0a016U
#define RESULT_TOO_MANY_CONTEXTS 0xd8a0a01aU
#define RESULT_BAD_METHOD 0xd8a0a020U
#define RESULT_NO_SUCH_HEADER 0xd8a0a028U
#define RESULT_MORE_TO_COME 0xd840a02bU
#define RESULT_UNTRUSTED 0xd8a0a03cU
#define RESULT_NO_NETWORK 0xd8a0a046U
#define RESULT_NO_SUCH_CONTEXT 0xd8a0a066U
#define RESULT_HTTP_TIMEOUT 0xd820a069U

enum {
    MAX_CONTEXTS = 8,
    MAX_FIELDS_IN_REQUEST = 256,
    MAX_REQUEST_SIZE = 32 << 20,
    SKIP_VERIFICATION = 1 << 9,
    /* libcurl may be waiting for something other than its socket, so it is asked this often. */
    RETRY_NS = 2 * NS_PER_MS,
};

typedef struct HttpContext {
    uint32_t id; /* 0 while it is free */
    HttpRequest request;
    size_t request_size;
    HttpTransfer *transfer; /* or NULL */
    bool cancelled;
    uint32_t delivered; /* bytes of the response's body */
} HttpContext;

typedef struct Http {
    HttpContext contexts[MAX_CONTEXTS];
    uint32_t last_id;
} Http;

/* The one that the first argument names, or NULL. */
static HttpContext *context_of(Horizon *h, const IpcRequest *request)
{
    for (size_t i = 0; i < MAX_CONTEXTS && request->in[0].number; i++) {
        if (STATE(h, http)->contexts[i].id == request->in[0].number)
            return &h->http->contexts[i];
    }
    return NULL;
}

/* Putting a request together. */

static char *copy_buffer(Horizon *h, HttpContext *context, const Value *buffer)
{
    char *copy = arena_alloc(h->arena, (size_t)buffer->size + 1);
    buffer_read(h, buffer, copy, buffer->size);
    context->request_size += buffer->size;
    return copy;
}

static Result create_context(Horizon *h, IpcRequest *request)
{
    static const char *const methods[] = {"GET", "POST", "HEAD", "PUT", "DELETE", "POST", "PUT"};
    uint8_t method = (uint8_t)(request->in[1].number - 1);
    if (method >= COUNT_OF(methods) || request->in[2].size > MAX_REQUEST_SIZE)
        return RESULT_BAD_METHOD;
    Http *http = STATE(h, http);
    for (HttpContext *context = http->contexts; context != http->contexts + MAX_CONTEXTS;
         context++) {
        if (context->id)
            continue;
        request->out[0].number = context->id = ++http->last_id;
        context->request.method = methods[method];
        context->request.url = copy_buffer(h, context, &request->in[2]);
        (void)snprintf(request->detail, sizeof request->detail, "%s", context->request.url);
        return RESULT_OK;
    }
    console_refuses(request->caller, "close each with httpcCloseContext",
                    "the call fails, as a console allows a program only %d HTTP contexts",
                    MAX_CONTEXTS);
    return RESULT_TOO_MANY_CONTEXTS;
}

static void free_fields(Horizon *h, HttpField *fields, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        arena_free(h->arena, fields[i].name);
        arena_free(h->arena, fields[i].value);
    }
    arena_free(h->arena, fields);
}

static Result close_context(Horizon *h, IpcRequest *request)
{
    HttpContext *context = context_of(h, request);
    if (!context)
        return RESULT_NO_SUCH_CONTEXT;
    http_end(context->transfer);
    free_fields(h, context->request.headers, context->request.header_count);
    free_fields(h, context->request.form, context->request.form_count);
    arena_free(h->arena, context->request.url);
    arena_free(h->arena, context->request.body);
    *context = (HttpContext){0};
    return RESULT_OK;
}

void http_destroy(Horizon *h)
{
    for (size_t i = 0; h->http && i < MAX_CONTEXTS; i++)
        http_end(h->http->contexts[i].transfer);
}

static Result check_addition(const HttpContext *context, size_t size)
{
    if (!context || context->transfer)
        return context ? RESULT_WRONG_STATE : RESULT_NO_SUCH_CONTEXT;
    bool fits = context->request_size + size <= MAX_REQUEST_SIZE &&
                context->request.header_count + context->request.form_count < MAX_FIELDS_IN_REQUEST;
    return fits ? RESULT_OK : RESULT_OUT_OF_MEMORY;
}

typedef enum FieldKind {
    FIELD_HEADER,
    FIELD_TEXT,
    FIELD_BINARY
} FieldKind;

static Result add_field(Horizon *h, IpcRequest *request, FieldKind kind)
{
    HttpContext *context = context_of(h, request);
    Result result = check_addition(context, (size_t)request->in[3].size + request->in[4].size);
    if (failed(result))
        return result;
    HttpRequest *built = &context->request;
    HttpField *field = kind == FIELD_HEADER
                           ? ARENA_APPEND(h->arena, built->headers, built->header_count)
                           : ARENA_APPEND(h->arena, built->form, built->form_count);
    field->name = copy_buffer(h, context, &request->in[3]);
    field->value = copy_buffer(h, context, &request->in[4]);
    field->size = kind == FIELD_BINARY ? request->in[4].size : strlen(field->value);
    built->form_is_binary |= kind == FIELD_BINARY;
    return RESULT_OK;
}

static Result add_header(Horizon *h, IpcRequest *request)
{
    return add_field(h, request, FIELD_HEADER);
}

static Result add_text(Horizon *h, IpcRequest *request)
{
    return add_field(h, request, FIELD_TEXT);
}

static Result add_binary(Horizon *h, IpcRequest *request)
{
    return add_field(h, request, FIELD_BINARY);
}

static Result add_body(Horizon *h, IpcRequest *request)
{
    HttpContext *context = context_of(h, request);
    Result result = check_addition(context, request->in[2].size);
    if (failed(result) || context->request.body)
        return failed(result) ? result : RESULT_WRONG_STATE;
    context->request.body = copy_buffer(h, context, &request->in[2]);
    context->request.body_size = request->in[2].size;
    return RESULT_OK;
}

static Result change_verification(Horizon *h, IpcRequest *request, bool skip)
{
    HttpContext *context = context_of(h, request);
    if (context && request->in[1].number & SKIP_VERIFICATION)
        context->request.trusts_any_server = skip;
    return context ? RESULT_OK : RESULT_NO_SUCH_CONTEXT;
}

static Result set_tls_options(Horizon *h, IpcRequest *request)
{
    return change_verification(h, request, true);
}

static Result clear_tls_options(Horizon *h, IpcRequest *request)
{
    return change_verification(h, request, false);
}

/* The response. */

static Result begin_in_background(Horizon *h, IpcRequest *request)
{
    HttpContext *context = context_of(h, request);
    if (!context)
        return RESULT_NO_SUCH_CONTEXT;
    if (!context->transfer && !context->cancelled)
        context->transfer = http_begin(h, &context->request);
    if (!context->transfer)
        return RESULT_NO_NETWORK;
    http_advance(context->transfer);
    return RESULT_OK;
}

static Result cancel(Horizon *h, IpcRequest *request)
{
    HttpContext *context = context_of(h, request);
    if (!context)
        return RESULT_NO_SUCH_CONTEXT;
    http_end(context->transfer);
    context->transfer = NULL;
    context->cancelled = true;
    return RESULT_OK;
}

static Result wait_for_server(Horizon *h, IpcRequest *request, const HttpContext *context,
                              int64_t timeout_ns)
{
    progress_note_polling(h, AWAITED_NETWORK);
    const struct pollfd readable = {.fd = http_descriptor(context->transfer), .events = POLLIN};
    if (!request_wait(request, &readable, 1, timeout_ns))
        return RESULT_HTTP_TIMEOUT;
    if (request->delay_ns < 0 || request->delay_ns > RETRY_NS)
        request->delay_ns = RETRY_NS;
    return RESULT_OK;
}

/* Leaves `found` NULL unless the head of the response has arrived. */
static Result wait_for_head(Horizon *h, IpcRequest *request, int64_t timeout_ns,
                            HttpContext **found)
{
    HttpContext *context = context_of(h, request);
    *found = NULL;
    if (!context || !context->transfer)
        return context ? RESULT_NO_NETWORK : RESULT_NO_SUCH_CONTEXT;
    HttpState state = http_advance(context->transfer);
    if (state == HTTP_WAITING)
        return wait_for_server(h, request, context, timeout_ns);
    if (state == HTTP_UNREACHABLE || state == HTTP_UNTRUSTED)
        return state == HTTP_UNTRUSTED ? RESULT_UNTRUSTED : RESULT_NO_NETWORK;
    *found = context;
    return RESULT_OK;
}

static Result get_state(Horizon *h, IpcRequest *request)
{
    enum {
        NOT_BEGUN = 1,
        IN_PROGRESS = 5,
        READY = 7
    };
    const HttpContext *context = context_of(h, request);
    if (!context)
        return RESULT_NO_SUCH_CONTEXT;
    bool waits = context->transfer && http_advance(context->transfer) == HTTP_WAITING;
    request->out[0].number = waits ? IN_PROGRESS : context->transfer ? READY : NOT_BEGUN;
    return RESULT_OK;
}

static Result get_sizes(Horizon *h, IpcRequest *request)
{
    const HttpContext *context = context_of(h, request);
    if (!context)
        return RESULT_NO_SUCH_CONTEXT;
    request->out[0].number = context->delivered;
    request->out[1].number = context->transfer ? http_content_length(context->transfer) : 0;
    return RESULT_OK;
}

static Result get_status_within(Horizon *h, IpcRequest *request, int64_t timeout_ns)
{
    HttpContext *context;
    Result result = wait_for_head(h, request, timeout_ns, &context);
    request->out[0].number = context ? http_status(context->transfer) : 0;
    return result;
}

static Result get_status(Horizon *h, IpcRequest *request)
{
    return get_status_within(h, request, FOREVER);
}

static Result get_status_timed(Horizon *h, IpcRequest *request)
{
    return get_status_within(h, request, (int64_t)request->in[1].number);
}

static Result get_header(Horizon *h, IpcRequest *request)
{
    HttpContext *context;
    Result result = wait_for_head(h, request, FOREVER, &context);
    if (!context)
        return result;
    buffer_read(h, &request->in[3], request->detail, sizeof request->detail - 1);
    const char *value = http_header(context->transfer, request->detail);
    const Value *out = &request->in[4];
    if (!value)
        return RESULT_NO_SUCH_HEADER;
    request->out[0].number = strlen(value);
    size_t written = buffer_write(h, out, value, strlen(value) + 1);
    if (written)
        device_write(h, out->address + (uint32_t)written - 1, "", 1);
    return RESULT_OK;
}

/* It returns once the buffer is full or the body has ended. */
static Result receive_within(Horizon *h, IpcRequest *request, const Value *buffer,
                             int64_t timeout_ns)
{
    HttpContext *context;
    Result result = wait_for_head(h, request, timeout_ns, &context);
    if (!context)
        return result;
    HttpState state = http_advance(context->transfer);
    size_t arrived;
    const void *body = http_body(context->transfer, &arrived);
    uint32_t *filled = &request->caller->retry.progress;
    uint32_t size = min_u64(arrived, buffer->size - min_u64(*filled, buffer->size));
    if (size)
        device_write(h, buffer->address + *filled, body, size);
    http_consume(context->transfer, size);
    *filled += size;
    context->delivered += size;
    if (size == arrived && state >= HTTP_DONE)
        return state == HTTP_DONE ? RESULT_OK : RESULT_NO_NETWORK;
    return *filled >= buffer->size ? RESULT_MORE_TO_COME
                                   : wait_for_server(h, request, context, timeout_ns);
}

static Result receive(Horizon *h, IpcRequest *request)
{
    return receive_within(h, request, &request->in[2], FOREVER);
}

static Result receive_timed(Horizon *h, IpcRequest *request)
{
    return receive_within(h, request, &request->in[3], (int64_t)request->in[2].number);
}

#define FORM_FIELD IN(U32, U32, U32, STATIC, BUFFER_R)
#define HOSTS_TRUST "the host's certificates are trusted in place of the program's"
#define ANONYMOUS "no client certificate is sent"

static const Command commands[] = {
    NO_EFFECT(0x01, Initialize, IN(U32, PID, HANDLE), "requests are kept in our own memory"),
    COMMAND(0x02, CreateContext, create_context, IN(U32, U32, BUFFER_R), OUT(U32)),
    COMMAND(0x03, CloseContext, close_context, IN(U32), OUT()),
    COMMAND(0x04, CancelConnection, cancel, IN(U32), OUT()),
    COMMAND(0x05, GetRequestState, get_state, IN(U32), OUT(U32)),
    COMMAND(0x06, GetDownloadSizeState, get_sizes, IN(U32), OUT(U32, U32)),
    NO_EFFECT(0x08, InitializeConnectionSession, IN(U32, PID), "any session serves any context"),
    COMMAND(0x09, BeginRequest, begin_in_background, IN(U32), OUT()),
    COMMAND(0x0a, BeginRequestAsync, begin_in_background, IN(U32), OUT()),
    COMMAND(0x0b, ReceiveData, receive, IN(U32, U32, BUFFER_W), OUT()),
    COMMAND(0x0c, ReceiveDataTimeout, receive_timed, IN(U32, U32, U64, BUFFER_W), OUT()),
    NO_EFFECT(0x0e, SetProxyDefault, IN(U32), "the console's settings name no proxy"),
    COMMAND(0x11, AddRequestHeaderField, add_header, FORM_FIELD, OUT()),
    COMMAND(0x12, AddPostDataAscii, add_text, FORM_FIELD, OUT()),
    COMMAND(0x13, AddPostDataBinary, add_binary, FORM_FIELD, OUT()),
    COMMAND(0x14, AddPostDataRaw, add_body, IN(U32, U32, BUFFER_R), OUT()),
    COMMAND(0x1e, GetResponseHeader, get_header, IN(U32, U32, U32, STATIC, BUFFER_W), OUT(U32)),
    COMMAND(0x22, GetResponseStatusCode, get_status, IN(U32), OUT(U32)),
    COMMAND(0x23, GetResponseStatusCodeTimeout, get_status_timed, IN(U32, U64), OUT(U32)),
    STUB(0x24, AddTrustedRootCA, IN(U32, U32, BUFFER_R), OUT(), HOSTS_TRUST),
    NO_EFFECT(0x25, AddDefaultCert, IN(U32, U32), HOSTS_TRUST),
    NO_EFFECT(0x26, SelectRootCertChain, IN(U32, U32), HOSTS_TRUST),
    STUB(0x27, SetClientCert, IN(U32, U32, U32, BUFFER_R, BUFFER_R), OUT(), ANONYMOUS),
    STUB(0x28, SetClientCertDefault, IN(U32, U32), OUT(), ANONYMOUS),
    STUB(0x29, SetClientCertContext, IN(U32, U32), OUT(), ANONYMOUS),
    COMMAND(0x2b, SetSSLOpt, set_tls_options, IN(U32, U32), OUT()),
    COMMAND(0x2c, SetSSLClearOpt, clear_tls_options, IN(U32, U32), OUT()),
    ANSWER(0x2d, CreateRootCertChain, IN(), OUT(U32), 1),
    NO_EFFECT(0x2e, DestroyRootCertChain, IN(U32), HOSTS_TRUST),
    STUB(0x2f, RootCertChainAddCert, IN(U32, U32, BUFFER_R), OUT(U32), HOSTS_TRUST),
    ANSWER(0x30, RootCertChainAddDefaultCert, IN(U32, U32), OUT(U32), 1),
    NO_EFFECT(0x31, RootCertChainRemoveCert, IN(U32, U32), HOSTS_TRUST),
    ANSWER(0x32, OpenClientCertContext, IN(U32, U32, BUFFER_R, BUFFER_R), OUT(U32), 1),
    ANSWER(0x33, OpenDefaultClientCertContext, IN(U32), OUT(U32), 1),
    NO_EFFECT(0x34, CloseClientCertContext, IN(U32), ANONYMOUS),
    NO_EFFECT(0x37, SetKeepAlive, IN(U32, U32), "each context has a connection of its own"),
    NO_EFFECT(0x39, Finalize, IN(), "contexts are closed one by one"),
};

const Service http_service = {"http:C", COMMANDS(commands)};
