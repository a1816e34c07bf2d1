/* One HTTP or HTTPS request, made by libcurl, which is loaded when the first one begins. */
#pragma once

#include "hle/horizon/horizon.h"

typedef struct HttpField {
    char *name;
    char *value; /* any bytes, and then a terminator */
    size_t size;
} HttpField;

typedef struct HttpRequest {
    const char *method;
    char *url;
    HttpField *headers, *form;
    size_t header_count, form_count;
    bool form_is_binary; /* it goes as multipart/form-data, and otherwise URL-encoded */
    char *body;          /* or NULL */
    size_t body_size;
    bool trusts_any_server;
} HttpRequest;

typedef enum HttpState {
    HTTP_WAITING, /* for the head of the response */
    HTTP_RECEIVING,
    HTTP_DONE,
    HTTP_UNREACHABLE,
    HTTP_UNTRUSTED,
    HTTP_BROKEN,
} HttpState;

typedef struct HttpTransfer HttpTransfer;

/* NULL if it cannot or may not begin. `request` must outlive it. */
HttpTransfer *http_begin(Horizon *h, const HttpRequest *request);
/* Accepts NULL. */
void http_end(HttpTransfer *transfer);

/* Does what can be done without waiting. */
HttpState http_advance(HttpTransfer *transfer);
/* Worth waiting on for a moment before the next try. It is -1 until there is a connection. */
int http_descriptor(const HttpTransfer *transfer);

/* These three are known once the state is past HTTP_WAITING. */
uint32_t http_status(const HttpTransfer *transfer);
uint32_t http_content_length(const HttpTransfer *transfer); /* 0 if the server does not say */
const char *http_header(HttpTransfer *transfer, const char *name); /* or NULL */

/* The part of the body that has arrived and has not been consumed. */
const void *http_body(const HttpTransfer *transfer, size_t *size);
void http_consume(HttpTransfer *transfer, size_t size);
