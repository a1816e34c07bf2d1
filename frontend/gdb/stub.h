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

typedef struct AwaitedReturn {
    Breakpoint *breakpoint;
    uint64_t number;
} AwaitedReturn;

typedef struct SystemCallCatches {
    Breakpoint *entry;      /* NULL while none is caught */
    uint64_t *numbers;      /* an stb_ds array; empty for all of them */
    AwaitedReturn *returns; /* an stb_ds array, with one for a thread at most */
    uint64_t told_until; /* one past the instruction count of the last entry that GDB was told of */
} SystemCallCatches;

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
    bool names_process; /* in thread ids, without which GDB has no `info proc` */
    SystemCallCatches catches;

    RegisterInfo *registers; /* in GDB's numbering; these four are stb_ds arrays */
    uint8_t *reply;
    uint8_t *bytes;                   /* that a request carries */
    uint8_t *maps;                    /* the text of /proc/1/maps as it was when GDB opened it */
    size_t distinct_registers;        /* the rest overlap these, and are left out of `g` */
    uint32_t thread, stepping_thread; /* 0 for the current one */
    GuestThread exited_thread;        /* see resume.c; its id is 0 if there is none */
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
/* A thread's id as the protocol writes it. */
Phrase stub_thread_id(const Stub *stub, uint32_t id);
/* Shows text on GDB's console. */
void stub_print(Stub *stub, const char *text);

/* resume.c */
Handler serve_continue, serve_step, serve_continue_with_signal, serve_step_with_signal,
    serve_actions, serve_continue_back, serve_step_back, serve_insert_breakpoint,
    serve_remove_breakpoint;

/* system_calls.c */
Handler serve_catch_system_calls;
/* Whether the thread is at a chosen system call that GDB has not been told of. */
bool catches_entry(const Stub *stub, const GuestThread *thread);
/* For a stop at a breakpoint; empty unless it is a caught call. It may delete the stop's
 * breakpoint. */
Phrase catch_reason(Stub *stub, const DebugStop *stop);

/* objects.c */
Handler serve_features, serve_thread_list, serve_auxv, serve_program_name, serve_offsets,
    serve_tls_address, serve_open, serve_read, serve_status, serve_close;
