/* Sets libcurl up to behave as the console's client does, and to reach only what it may. */
#include "hle/horizon/net/http_transfer.h"

#include "core/base/containers.h"
#include "hle/horizon/net/policy.h"

#include <arpa/inet.h>
#include <curl/curl.h>
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>

/* The header hides these two behind macros. */
#undef curl_easy_getinfo
#undef curl_easy_setopt

/* clang-format off */
#define CURL_FUNCTIONS(X)                                                                          \
    X(easy_cleanup) X(easy_escape) X(easy_header) X(easy_init) X(free) X(mime_addpart)             \
    X(mime_data) X(mime_free) X(mime_init) X(mime_name) X(multi_add_handle) X(multi_cleanup)       \
    X(multi_info_read) X(multi_init) X(multi_perform) X(multi_remove_handle) X(slist_append)       \
    X(slist_free_all) X(url) X(url_cleanup) X(url_get) X(url_set) X(easy_getinfo) X(easy_setopt)
/* clang-format on */

#define AS_MEMBER(name) __typeof__(curl_##name) *name;
#define AS_LOOKUP(name) &&(*(void **)&curl.name = dlsym(library, "curl_" #name))

static struct {
    CURL_FUNCTIONS(AS_MEMBER)
} curl;

enum {
    /* No more is asked of the server while the program has this much left to read. */
    READ_AHEAD = 256 << 10
};

struct HttpTransfer {
    Horizon *horizon;
    CURLM *multi;
    CURL *easy;
    CURLU *url;
    struct curl_slist *headers;
    curl_mime *form;
    char *encoded_form, *body; /* stb_ds arrays */
    int fd;
    HttpState state;
};

static bool load_curl(Horizon *h)
{
    static bool loaded;
    void *library = loaded ? NULL : dlopen("libcurl.so.4", RTLD_LAZY);
    if (loaded || (loaded = library CURL_FUNCTIONS(AS_LOOKUP)))
        return true;
    findings_unimplemented(h->machine, scheduler_current(h->run->scheduler)->thread,
                           "HTTP needs libcurl 7.85 or later: %s", dlerror());
    return false;
}

/* Every connection passes through here, whatever libcurl has made of the URL. */
static curl_socket_t open_socket(void *context, curlsocktype purpose, struct curl_sockaddr *address)
{
    (void)purpose;
    HttpTransfer *transfer = context;
    struct sockaddr_in peer;
    memcpy(&peer, &address->addr, sizeof peer);
    if (address->family != AF_INET || !network_allows(transfer->horizon, peer.sin_addr.s_addr))
        return CURL_SOCKET_BAD;
    long fd =
        HOST_CALL(transfer->horizon->run->host, SYS_socket, AF_INET, SOCK_STREAM | SOCK_CLOEXEC);
    return transfer->fd = fd < 0 ? CURL_SOCKET_BAD : (int)fd;
}

static size_t take_body(char *data, size_t one, size_t size, void *context)
{
    (void)one;
    HttpTransfer *transfer = context;
    if (size)
        memcpy(arraddnptr(transfer->body, size), data, size);
    return size;
}

/* An empty line ends the head, but one with a status below 200 has another after it. */
static size_t take_header(char *line, size_t one, size_t size, void *context)
{
    (void)one;
    HttpTransfer *transfer = context;
    if (size && (line[0] == '\r' || line[0] == '\n') && http_status(transfer) >= 200)
        transfer->state = HTTP_RECEIVING;
    return size;
}

/* Checked before libcurl sees the URL, since looking a name up would already send a packet. */
static bool may_look_up_host(Horizon *h, CURLU *url)
{
    char *name;
    uint32_t address;
    if (network_policy(h) == NETWORK_HOST)
        return true;
    if (curl.url_get(url, CURLUPART_HOST, &name, 0) != CURLUE_OK)
        return false;
    bool allowed = network_resolve(h, name, &address, 1) && network_allows(h, address);
    if (!allowed)
        network_note_refusal(h, name);
    curl.free(name);
    return allowed;
}

static void append_escaped(HttpTransfer *transfer, const char *before, const char *text,
                           size_t size)
{
    char *escaped = alloc_checked(curl.easy_escape(transfer->easy, text, (int)size));
    char *piece = alloc_printf("%s%s", before, escaped);
    for (const char *c = piece; *c; c++)
        arrput(transfer->encoded_form, *c);
    free(piece);
    curl.free(escaped);
}

static void set_body(HttpTransfer *transfer, const HttpRequest *request)
{
    const HttpField *end = request->form + request->form_count;
    if (request->form_is_binary) {
        transfer->form = alloc_checked(curl.mime_init(transfer->easy));
        for (const HttpField *field = request->form; field != end; field++) {
            curl_mimepart *part = curl.mime_addpart(transfer->form);
            curl.mime_name(part, field->name);
            curl.mime_data(part, field->value, field->size);
        }
        curl.easy_setopt(transfer->easy, CURLOPT_MIMEPOST, transfer->form);
        return;
    }
    for (const HttpField *field = request->form; field != end; field++) {
        append_escaped(transfer, field == request->form ? "" : "&", field->name,
                       strlen(field->name));
        append_escaped(transfer, "=", field->value, strlen(field->value));
    }
    const char *body = request->body ? request->body : transfer->encoded_form;
    size_t size = request->body ? request->body_size : arrlenu(transfer->encoded_form);
    curl.easy_setopt(transfer->easy, CURLOPT_POSTFIELDSIZE, (long)size);
    curl.easy_setopt(transfer->easy, CURLOPT_POSTFIELDS, body ? body : "");
}

static void configure(HttpTransfer *transfer, const HttpRequest *request)
{
    CURL *easy = transfer->easy;
    /* libcurl would add these two, and a console does not. */
    transfer->headers = curl.slist_append(curl.slist_append(NULL, "Expect:"), "Accept:");
    for (size_t i = 0; i < request->header_count; i++) {
        char *line = alloc_printf("%s: %s", request->headers[i].name, request->headers[i].value);
        transfer->headers = alloc_checked(curl.slist_append(transfer->headers, line));
        free(line);
    }
    curl.easy_setopt(easy, CURLOPT_HTTPHEADER, transfer->headers);
    curl.easy_setopt(easy, CURLOPT_CURLU, transfer->url);
    curl.easy_setopt(easy, CURLOPT_PROTOCOLS_STR, "http,https");
    curl.easy_setopt(easy, CURLOPT_PROXY, ""); /* not even the one in our environment */
    curl.easy_setopt(easy, CURLOPT_IPRESOLVE, (long)CURL_IPRESOLVE_V4);
    curl.easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl.easy_setopt(easy, CURLOPT_SSL_VERIFYPEER, (long)!request->trusts_any_server);
    curl.easy_setopt(easy, CURLOPT_SSL_VERIFYHOST, request->trusts_any_server ? 0L : 2L);
    curl.easy_setopt(easy, CURLOPT_OPENSOCKETFUNCTION, open_socket);
    curl.easy_setopt(easy, CURLOPT_OPENSOCKETDATA, transfer);
    curl.easy_setopt(easy, CURLOPT_HEADERFUNCTION, take_header);
    curl.easy_setopt(easy, CURLOPT_HEADERDATA, transfer);
    curl.easy_setopt(easy, CURLOPT_WRITEFUNCTION, take_body);
    curl.easy_setopt(easy, CURLOPT_WRITEDATA, transfer);
    curl.easy_setopt(easy, CURLOPT_NOBODY, (long)(strcmp(request->method, "HEAD") == 0));
    if (strcmp(request->method, "POST") == 0 || strcmp(request->method, "PUT") == 0)
        set_body(transfer, request);
    curl.easy_setopt(easy, CURLOPT_CUSTOMREQUEST, request->method);
}

HttpTransfer *http_begin(Horizon *h, const HttpRequest *request)
{
    if (!network_is_on(h) || !load_curl(h))
        return NULL;
    CURLU *url = alloc_checked(curl.url());
    if (curl.url_set(url, CURLUPART_URL, request->url, 0) != CURLUE_OK ||
        !may_look_up_host(h, url)) {
        curl.url_cleanup(url);
        return NULL;
    }
    HttpTransfer *transfer = NEW(HttpTransfer);
    *transfer =
        (HttpTransfer){.horizon = h, .easy = alloc_checked(curl.easy_init()), .url = url, .fd = -1};
    transfer->multi = alloc_checked(curl.multi_init());
    configure(transfer, request);
    curl.multi_add_handle(transfer->multi, transfer->easy);
    network_count_user(h, 1);
    return transfer;
}

void http_end(HttpTransfer *transfer)
{
    if (!transfer)
        return;
    network_count_user(transfer->horizon, -1);
    curl.multi_remove_handle(transfer->multi, transfer->easy);
    curl.easy_cleanup(transfer->easy);
    curl.multi_cleanup(transfer->multi);
    curl.mime_free(transfer->form);
    curl.slist_free_all(transfer->headers);
    curl.url_cleanup(transfer->url);
    arrfree(transfer->encoded_form);
    arrfree(transfer->body);
    free(transfer);
}

HttpState http_advance(HttpTransfer *transfer)
{
    int count;
    if (transfer->state >= HTTP_DONE || arrlenu(transfer->body) >= READ_AHEAD)
        return transfer->state;
    curl.multi_perform(transfer->multi, &count);
    const CURLMsg *message = curl.multi_info_read(transfer->multi, &count);
    if (!message)
        return transfer->state;
    transfer->fd = -1;
    if (message->data.result == CURLE_OK)
        return transfer->state = HTTP_DONE;
    if (message->data.result == CURLE_PEER_FAILED_VERIFICATION)
        return transfer->state = HTTP_UNTRUSTED;
    return transfer->state = transfer->state == HTTP_WAITING ? HTTP_UNREACHABLE : HTTP_BROKEN;
}

int http_descriptor(const HttpTransfer *transfer)
{
    return transfer->fd;
}

uint32_t http_status(const HttpTransfer *transfer)
{
    long status = 0;
    curl.easy_getinfo(transfer->easy, CURLINFO_RESPONSE_CODE, &status);
    return (uint32_t)status;
}

uint32_t http_content_length(const HttpTransfer *transfer)
{
    curl_off_t length = 0;
    curl.easy_getinfo(transfer->easy, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &length);
    return length < 0 ? 0 : (uint32_t)length;
}

const char *http_header(HttpTransfer *transfer, const char *name)
{
    struct curl_header *header;
    return curl.easy_header(transfer->easy, name, 0, CURLH_HEADER, -1, &header) == CURLHE_OK
               ? header->value
               : NULL;
}

const void *http_body(const HttpTransfer *transfer, size_t *size)
{
    *size = arrlenu(transfer->body);
    return transfer->body;
}

void http_consume(HttpTransfer *transfer, size_t size)
{
    if (size)
        arrdeln(transfer->body, 0, size);
}
