/* What our 3DS ROMs can call besides the C library. Where libctru has a function, it lends the
 * name. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef uint8_t u8;
typedef uint16_t u16;
typedef uint32_t u32;
typedef uint64_t u64;
typedef int32_t Result;
typedef u32 Handle;

#define FOREVER UINT64_MAX
#define MILLISECOND 1000000ULL
#define TICKS_PER_SECOND 268111856
#define THIS_THREAD 0xffff8000
#define THIS_PROCESS 0xffff8001
#define TIMED_OUT 0x09401bfe

/* The kernel. */

typedef struct SvcRegisters {
    u32 r[6];
} SvcRegisters;

/* Takes r0 to r5, as many as are given, and yields them as the kernel left them. */
#define SVC(number, ...)                                                                           \
    ({                                                                                             \
        const SvcRegisters in_ = {{__VA_ARGS__}};                                                  \
        register u32 r0_ __asm__("r0") = in_.r[0], r1_ __asm__("r1") = in_.r[1];                   \
        register u32 r2_ __asm__("r2") = in_.r[2], r3_ __asm__("r3") = in_.r[3];                   \
        register u32 r4_ __asm__("r4") = in_.r[4], r5_ __asm__("r5") = in_.r[5];                   \
        __asm__ volatile("svc %6"                                                                  \
                         : "+r"(r0_), "+r"(r1_), "+r"(r2_), "+r"(r3_), "+r"(r4_), "+r"(r5_)        \
                         : "i"(number)                                                             \
                         : "r12", "memory");                                                       \
        (SvcRegisters){{r0_, r1_, r2_, r3_, r4_, r5_}};                                            \
    })
#define SVC_RESULT(...) ((Result)SVC(__VA_ARGS__).r[0])
#define SVC_VALUE(...) (SVC(__VA_ARGS__).r[1])

enum {
    SVC_CONTROL_MEMORY = 0x01,
    SVC_QUERY_MEMORY,
    SVC_EXIT_PROCESS,
    SVC_CREATE_THREAD = 0x08,
    SVC_EXIT_THREAD,
    SVC_SLEEP_THREAD,
    SVC_GET_THREAD_PRIORITY,
    SVC_SET_THREAD_PRIORITY,
    SVC_CREATE_MUTEX = 0x13,
    SVC_RELEASE_MUTEX,
    SVC_CREATE_SEMAPHORE,
    SVC_RELEASE_SEMAPHORE,
    SVC_CREATE_EVENT,
    SVC_SIGNAL_EVENT,
    SVC_CLEAR_EVENT,
    SVC_CREATE_TIMER,
    SVC_SET_TIMER,
    SVC_CANCEL_TIMER,
    SVC_CLEAR_TIMER,
    SVC_CREATE_MEMORY_BLOCK,
    SVC_MAP_MEMORY_BLOCK,
    SVC_UNMAP_MEMORY_BLOCK,
    SVC_CREATE_ARBITER,
    SVC_ARBITRATE,
    SVC_CLOSE_HANDLE,
    SVC_WAIT,
    SVC_WAIT_MANY,
    SVC_DUPLICATE_HANDLE = 0x27,
    SVC_GET_TICK,
    SVC_CONNECT_TO_PORT = 0x2d,
    SVC_SEND_REQUEST = 0x32,
    SVC_GET_THREAD_ID = 0x37,
    SVC_GET_RESOURCE_LIMIT,
    SVC_GET_LIMIT_VALUES,
    SVC_GET_CURRENT_VALUES,
    SVC_BREAK = 0x3c,
    SVC_DEBUG_STRING,
};

enum {
    MEMORY_FREE = 1,
    MEMORY_ALLOCATE = 3,
    MEMORY_MIRROR,
    MEMORY_UNMIRROR,
    MEMORY_PROTECT
};
enum {
    MEMORY_LINEAR = 0x10000,
    READ_WRITE = 3
};
enum {
    RESET_ONESHOT,
    RESET_STICKY,
    RESET_PULSE
};
enum {
    ARBITER_WAKE,
    ARBITER_WAIT_IF_LESS,
    ARBITER_WAIT_IF_LESS_TIMED = 3
};

Result svcWaitSynchronization(Handle handle, u64 nanoseconds);
void svcSleepThread(u64 nanoseconds);
u64 svcGetSystemTick(void);
void svcBreak(u32 reason);
void svcOutputDebugString(const char *text, size_t length);
u32 *getThreadLocalStorage(void);

/* Threads. */

extern u32 __stacksize__;

typedef struct ThreadRecord *Thread;

/* The main thread's priority is 0x30, and lower numbers run first. Core -2 is the default. */
Thread threadCreate(void (*entry)(void *), void *argument, size_t stack_size, int priority,
                    int core, bool detached);
Result threadJoin(Thread thread, u64 nanoseconds);
void threadFree(Thread thread);

/*
 * Sets up one thread's thread-local variables in `area` and returns its thread pointer. It is
 * weak, so that a ROM can show a runtime that gets this wrong.
 */
void *tls_install(u8 *area);

/* Services. */

#define WORDS(...) (const u32[]){0, ##__VA_ARGS__} + 1, sizeof((u32[]){0, ##__VA_ARGS__}) / 4 - 1
#define PROCESS_ID 0x20, 0
#define SHARED_HANDLE(handle) 0, (handle)
#define STATIC_BUFFER(data, size) (size) << 14 | 2, (u32)(data)
#define INPUT_BUFFER(data, size) (size) << 4 | 10, (u32)(data)
#define OUTPUT_BUFFER(data, size) (size) << 4 | 12, (u32)(data)

/* Called as request(session, command, WORDS(plain words), WORDS(descriptors)). */
Result request(Handle session, u32 command, const u32 *plain, size_t plain_count,
               const u32 *translated, size_t translated_count);
u32 reply_word(unsigned index);
/* Where the next reply's static buffer goes. */
void receive_into(void *data, size_t size);
/* 0 if there is no such service. */
Handle service_open(const char *name);
void *map_block(Handle block, size_t size);
void *linearAlloc(size_t size);

enum {
    APPLET_KEYBOARD = 0x401,
    APPLET_ERROR = 0x406
};
extern Handle apt_session;
/* `on_message` may be NULL. It answers a message from the applet by changing `state`. */
void applet_run(u32 applet, void *state, size_t size, Handle memory, void (*on_message)(void *));

/* Screens and input. */

enum {
    TOP_SCREEN,
    BOTTOM_SCREEN
};
enum {
    RGBA8,
    BGR8,
    RGB565,
    RGB5A1,
    RGBA4
};
enum {
    FILL_DONE,
    VBLANK = 2,
    TRANSFER_DONE = 4,
    LIST_DONE,
    DMA_DONE
};
enum {
    KEY_A = 1,
    KEY_B = 2,
    KEY_SELECT = 4,
    KEY_START = 8
};

typedef struct Pad {
    u32 held, pressed;
    int16_t circle_x, circle_y;
    u16 touch_x, touch_y;
    bool touched;
} Pad;

void gfxInitDefault(void);
void gfxExit(void);
void gspWaitForVBlank(void);
void gfx_present(int screen, const void *pixels, u32 format, u32 bytes_per_pixel);
/* Queues one GX command and waits for the interrupt that ends it. */
void gx_run(const u32 command[8], int interrupt);
Pad pad_scan(void);

/* Sends stdout and stderr to the console, which keeps text and draws nothing. */
void consoleInit(void);
void consoleClear(void);
/* Sends stderr to svcOutputDebugString. */
void consoleDebugInit(void);
