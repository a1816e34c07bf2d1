/*
 * Requests to services. A service is a table of commands; from a command's row the kernel checks
 * and decodes the request, traces it and builds the reply, so handlers never see command words.
 */
#pragma once

#include "hle/horizon/kernel/thread.h"

/* What a request or a reply carries, in order. The plain words come first. */
typedef enum Field {
    FIELD_END,
    U32,
    U64,
    PID,      /* the kernel fills it in */
    HANDLE,   /* in a reply, neighbours share one descriptor */
    STATIC,   /* copied; in a reply, to the thread's next receiving buffer */
    BUFFER_R, /* mapped for the service to read; the reply repeats it */
    BUFFER_W,
    FIELD_WORDS = 0x40,
} Field;

#define WORDS(count) (FIELD_WORDS + (count))
/* clang-format off */
#define IN(...) {__VA_ARGS__}
#define OUT(...) {__VA_ARGS__}
/* clang-format on */

enum {
    MAX_FIELDS = 12,
    MAX_SCRATCH_WORDS = 16
};

typedef struct Value {
    uint64_t number;
    uint32_t address, size; /* of a request's buffer, which is known to be accessible */
    const void *data;       /* of WORDS, and with `size` of a reply's STATIC; NULL for zeros */
    void *object;           /* of a HANDLE, or NULL. A reply takes over one reference. */
} Value;

typedef struct Session Session;

typedef struct IpcRequest {
    Thread *caller;
    Session *session;
    Value in[MAX_FIELDS], out[MAX_FIELDS];
    int64_t delay_ns; /* until the reply arrives, or the next try; a handler may change it */
    bool waits;       /* set by request_wait, as are the next two */
    struct pollfd *descriptors;
    size_t descriptor_count;
    uint64_t sockets;                    /* for wake_service_waiters */
    char detail[128];                    /* for the trace, such as a path */
    uint32_t scratch[MAX_SCRATCH_WORDS]; /* for a reply's `data` */
} IpcRequest;

typedef Result CommandHandler(Horizon *h, IpcRequest *request);

typedef struct Command {
    uint16_t id;
    const char *name;
    uint8_t in[MAX_FIELDS], out[MAX_FIELDS];
    CommandHandler *handler;
    /* Without a handler, the reply: */
    Result result;
    uint32_t answers[4];
    const char *missing; /* what a stub leaves out; it is reported once */
} Command;

/* clang-format off */
#define COMMAND(id, name, function, in, out) {id, #name, in, out, .handler = function}
/* A fact about the console. */
#define ANSWER(id, name, in, out, ...) {id, #name, in, out, .answers = {__VA_ARGS__}}
/* Complete as it is, for the reason given: what it changes, no program can observe here. */
#define NO_EFFECT(id, name, in, reason) {id, #name, in, OUT(), .result = RESULT_OK}
/* Fails as it would on a console in this one's state. */
#define REFUSE(id, name, in, code) {id, #name, in, OUT(), .result = code}
/* Lets the program go on, with a warning. */
#define STUB(id, name, in, out, reason) {id, #name, in, out, .missing = reason}
/* clang-format on */

typedef struct Service {
    const char *name;
    const Command *commands;
    size_t command_count;
    void (*close)(Horizon *h, Session *session); /* optional */
} Service;

#define COMMANDS(table) .commands = (table), .command_count = COUNT_OF(table)

struct Session {
    Object object;
    const Service *service;
    void *state;       /* the service's own */
    uint32_t priority; /* fs lets a program set and get one, though requests never queue here */
};

Session *session_create(Horizon *h, const Service *service, void *state);

/*
 * For a handler that has to wait for the network. No reply is sent. The handler runs again when a
 * descriptor is ready, when one of the request's `sockets` is closed, or at the timeout, which is
 * counted from the first try and may be FOREVER. Once that has passed, this returns false.
 */
bool request_wait(IpcRequest *request, const struct pollfd *descriptors, size_t count,
                  int64_t timeout_ns);

/*
 * Tells the machine's tools that a request or a supervisor call has failed. `subject` may be empty.
 */
void note_failed_request(const Thread *caller, const char *name, const char *subject,
                         Result result);

/* Up to `capacity` bytes of a request's buffer. Returns how many it copied. */
size_t buffer_read(Horizon *h, const Value *buffer, void *out, size_t capacity);
size_t buffer_write(Horizon *h, const Value *buffer, const void *data, size_t size);
