/* A 3DS guest that makes random supervisor calls, and well-framed requests with random contents. */
#include "tests/fuzz/caller.h"

#include "hle/horizon/services/services.h"

enum {
    SEND_REQUEST = 0x32,
    LAST_SVC = 0x94,
    MESSAGE_OFFSET = 0x80,
    MESSAGE_WORDS = 64,
    RECEIVING_BUFFERS = 3,
    PID_DESCRIPTOR = 0x20,
};

static const Service *const services[] = {
    &ac_service,  &am_service,   &apt_service,   &cfg_service, &csnd_service, &dsp_service,
    &fs_service,  &errf_service, &gsp_service,   &hid_service, &http_service, &iru_service,
    &lcd_service, &mcu_service,  &irrst_service, &mic_service, &ndm_service,  &nor_service,
    &nwm_service, &ps_service,   &ptm_service,   &soc_service, &ssl_service,  &ns_service,
};

static const char *const words[] = {"",        "/",     "/file", "/folder", "/folder/file",
                                    "/../a//", "err:f", "srv:",  "fs:USER", NULL};

/* clang-format off */
static const uint64_t numbers[] = {
    CURRENT_THREAD, CURRENT_PROCESS, IMAGE_START, HEAP_START, HEAP_END, LINEAR_START, LINEAR_END,
    VRAM_START, DSP_RAM_START, THREAD_BLOCKS_START,
    0x10003, /* allocates linear memory */
    0x30, /* a usual priority */
};
/* clang-format on */

static void call_kernel(Caller *caller, Task *task)
{
    Registers *regs = &task->thread->regs;
    uint8_t number = caller_byte(caller) % (LAST_SVC + 1);
    for (size_t r = 0; r < 6; r++)
        regs->r[r] = caller_value(caller);
    if (caller_call(caller, task, number) && regs->r[0] == RESULT_OK)
        caller_remember(caller, regs->r[1]);
}

static void compose(Caller *caller, const Command *command, uint32_t *message)
{
    uint32_t length = 1, translated = 0;
    for (const uint8_t *field = command->in; *field; field++) {
        unsigned plain = *field >= FIELD_WORDS ? *field - FIELD_WORDS
                         : *field == U64       ? 2
                                               : *field == U32;
        for (unsigned i = 0; i < plain; i++)
            message[length++] = caller_value(caller);
        if (plain)
            continue;
        uint32_t value = caller_value(caller), size = caller_value(caller);
        message[length++] = *field == PID      ? PID_DESCRIPTOR
                            : *field == HANDLE ? 0
                            : *field == STATIC ? size << 14 | 2
                                               : size << 4 | 0xe;
        message[length++] = value;
        translated += 2;
    }
    message[0] = (uint32_t)command->id << 16 | (length - 1 - translated) << 6 | translated;
}

/* To a new session, or to one that an earlier reply gave, such as a file. */
static void send_request(Caller *caller, Task *task, bool is_new)
{
    Thread *thread = task->owner;
    Horizon *h = thread->horizon;
    Handle handle =
        caller->results[(caller->result_count - 1 - caller_byte(caller) % 4) % REMEMBERED_RESULTS];
    const Service *wanted = services[caller_byte(caller) % COUNT_OF(services)];
    Session *session = session_create(h, wanted, NULL);
    const ObjectType *session_type = session->object.type;
    if (!is_new)
        object_release(h, session);
    else if (failed(handle_adopt(h, session, &handle)))
        return;
    session = handle_object(thread, handle, session_type);
    if (!session || !session->service->command_count)
        return;

    const Service *service = session->service;
    const uint32_t address = thread->block + MESSAGE_OFFSET;
    uint32_t message[MESSAGE_WORDS + 2 * RECEIVING_BUFFERS] = {0};
    compose(caller, &service->commands[caller_byte(caller) % service->command_count], message);
    for (size_t i = MESSAGE_WORDS; i < COUNT_OF(message); i += 2) {
        message[i] = GUEST_PAGE_SIZE << 14 | 2;
        message[i + 1] = caller->unused;
    }
    device_write(h, address, message, sizeof message);
    thread_registers(thread)->r[0] = handle;
    caller_call(caller, task, SEND_REQUEST);

    device_read(h, address, message, sizeof message);
    for (size_t i = 2; !failed(message[1]) && i <= (message[0] >> 6 & 7) + (message[0] & 7); i++) {
        if (message[i])
            caller_remember(caller, message[i]);
    }
}

void fuzz_3ds_calls(const uint8_t *data, size_t size)
{
    static Caller caller = {.words = words, .numbers = numbers, .number_count = COUNT_OF(numbers)};
    caller_begin(&caller, "../guests/3ds", data, size);
    Task *task;
    for (int i = 0; i < MOST_CALLS && (task = caller_next(&caller)); i++) {
        unsigned kind = caller_byte(&caller) % 4;
        if (kind == 0)
            call_kernel(&caller, task);
        else
            send_request(&caller, task, kind != 1);
    }
    caller_end(&caller);
}
