/* Answers GDB's requests. It knows no socket. */
#pragma once

#include "frontend/debugger/shell.h"
#include "frontend/gdb/packet.h"

typedef enum StubState {
    STUB_SERVING,
    STUB_OVER, /* the program has ended, or GDB has killed it */
    STUB_DETACHED,
    STUB_IN_CHILD, /* of a guest's fork, which must leave the connection alone */
} StubState;

typedef void PacketSender(void *context, const uint8_t *data, size_t size);

typedef struct Stub {
    Shell *shell;
    Debugger *debugger;
    Machine *machine;
    PacketSender *send;
    void *context;
    StubState state;
    bool skips_acks;
    bool is_interrupted; /* Ctrl-C has come, and ends the next move */
    bool told_interrupt; /* in the last reply */
    bool takes_stop_reasons;

    RegisterInfo *registers; /* in GDB's numbering; these three are stb_ds arrays */
    uint8_t *reply;
    uint8_t *bytes;                   /* that a request carries */
    size_t distinct_registers;        /* the rest overlap these, and are left out of `g` */
    uint32_t thread, stepping_thread; /* 0 for the current one */
    GuestThread departed;             /* see resume.c; its id is 0 if there is none */
    Phrase stop_reply;
    bool owes_step; /* see resume.c */
    Direction direction;
    GuestAddr range_start, range_size; /* a step is repeated while the PC stays in there */
} Stub;

Stub stub_create(Shell *shell, PacketSender *send, void *context);

/* Sends the reply. False if the request is malformed, which the reply then says. */
bool stub_serve(Stub *stub, Reader request);

/* Lets a program that GDB has detached from run to its end. */
void stub_finish(Stub *stub);

/* For the files of this folder. */

/* It appends to `reply`. A malformed request is left with `overrun`, and must not be acted on. */
typedef void Handler(Stub *stub, Reader *request);

/* Whether the request was well formed, and has been read to its end. */
bool request_is_whole(Reader *request);
void reply_status(Stub *stub, bool ok);
/* The thread that GDB has selected, or NULL. */
const GuestThread *stub_thread(const Stub *stub);
/* False after replying with an error. */
bool stub_set_registers(Stub *stub, const GuestThread *thread, Registers regs);
/* Shows text on GDB's console. */
void stub_print(Stub *stub, const char *text);

/* resume.c */
Handler serve_continue, serve_step, serve_continue_with_signal, serve_step_with_signal,
    serve_actions, serve_continue_back, serve_step_back, serve_insert_point, serve_remove_point;

/* objects.c */
Handler serve_features, serve_thread_list, serve_auxv, serve_program_name, serve_offsets,
    serve_tls_address, serve_open, serve_read, serve_status, serve_close;
