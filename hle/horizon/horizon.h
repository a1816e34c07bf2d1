/*
 * Horizon, the 3DS operating system: the state of its one process, shared by all of its parts.
 * Each part uses only those that are listed after it, and all use the files beside this one.
 *
 *   system/    joins the parts to the scheduler: supervisor calls, frames and the watchdog
 *   script/    plays --script and --press
 *   load/      makes a process of a program file
 *   services/  what a program reaches by IPC, one file for each service
 *   libctru/   what the program's runtime library does without telling the kernel
 *   audio/     the two sound devices, and their sum
 *   video/     gives the GPU its work and its memory, and shows the screens
 *   gpu/       the PICA200 itself, which knows nothing of the rest
 *   net/       the host's sockets and HTTP, as far as --network allows
 *   files/     the SD card, save data and the RomFS
 *   formats/   reads program files
 *   output/    the program's text
 *   kernel/    memory, threads, synchronisation, handles and IPC
 */
#pragma once

#include "core/explain/diagnose/diagnose.h"
#include "hle/horizon/result.h"
#include "hle/run/run.h"

#include "hle/horizon/rights.h"
#include <sys/queue.h>

/* The address space. */
enum {
    IMAGE_START = 0x00100000,
    HEAP_START = 0x08000000,
    HEAP_END = 0x10000000,
    SHARED_END = 0x14000000,
    VRAM_START = 0x1f000000,
    VRAM_SIZE = 0x600000,
    DSP_RAM_START = 0x1ff00000,
    DSP_RAM_SIZE = 0x80000,
    CONFIG_PAGE = 0x1ff80000,
    STATUS_PAGE = 0x1ff81000,
    THREAD_BLOCKS_START = 0x1ff82000,
    /* Physical memory from 0x20000000 on: the program's linear heap, and then the system's part. */
    LINEAR_START = 0x30000000,
    LINEAR_END = 0x37c00000,
    SHARED_FONT_ADDRESS = LINEAR_END,
    LINEAR_PHYSICAL = 0x20000000,
    VRAM_PHYSICAL = 0x18000000,
};

enum {
    TICKS_PER_SECOND = 268111856,
    TICKS_PER_FRAME = 4481136,
    NS_PER_MS = 1000000,
    PROCESS_ID = 40,
};

/* What a 3DSX or ELF file runs as. */
#define HOMEBREW_PROGRAM_ID UINT64_C(0x000400000ff3ff00)

typedef struct Thread Thread;

typedef struct Horizon {
    Run *run;
    Arena *arena;
    Machine *machine;
    GuestMemory *memory;
    const HorizonOptions *options;

    uint64_t program_id;
    Rights rights;
    TAILQ_HEAD(, Thread) threads; /* the living ones, oldest first */
    uint32_t committed;           /* bytes of the program's memory in use */
    uint32_t core_1_percent;      /* its share of that core's time */
    bool everything_executes;     /* the program has had Luma3DS lift all memory protection */
    bool is_fast;                 /* a New 3DS runs at three times the usual clock */
    uint64_t frame;               /* vertical blanks so far */
    uint64_t closing_frame;       /* when the system will stop the program, or 0 */
    bool lacked_a_service;        /* the program has used one that is not emulated at all */
    bool exiting;                 /* the program has called exit, and is cleaning up */
    int exit_status;

    /* Each part's own state, which STATE creates when it is first needed. */
    struct Handles *handles;
    struct Cores *cores;
    struct Exceptions *exceptions;
    struct RuntimeHooks *hooks;
    struct Frames *frames;
    struct Progress *progress;
    struct Watchdog *watchdog;
    struct Spinners *spinners;
    struct Output *output;
    struct Script *script;
    struct Reference *reference;
    struct DrawnText *drawn_text;
    struct SavedScript *saved_script;
    struct GpuCalls *gpu_calls;
    struct Screens *screens;
    struct Pages *pages;
    struct Jobs *jobs;
    struct JobQueue *job_queue;
    struct Textures *textures;
    struct Lists *lists;
    struct Misuse *misuse;
    struct Storage *storage;
    struct Archives *archives;
    struct RomFs *romfs;
    struct Volumes *volumes;
    struct DebuggerFiles *debugger_files;
    struct Apt *apt;
    struct Applet *applet;
    struct HomeMenu *home_menu;
    struct Gsp *gsp;
    struct Hid *hid;
    struct Dsp *dsp;
    struct Csnd *csnd;
    struct Speakers *speakers;
    struct Network *network;
    struct Sockets *sockets;
    struct Names *names;
    struct Http *http;
    struct Ndm *ndm;
    struct Mic *mic;
} Horizon;

#define STATE(h, part)                                                                             \
    ((h)->part ? (h)->part : ((h)->part = arena_alloc((h)->arena, sizeof *(h)->part)))

static inline uint64_t ticks_to_ns(uint64_t ticks)
{
    return (uint64_t)((unsigned __int128)ticks * SECOND_NS / TICKS_PER_SECOND);
}

static inline uint64_t now_ns(const Horizon *h)
{
    return host_monotonic_ns(h->run->host);
}

static inline uint64_t now_ticks(const Horizon *h)
{
    return (uint64_t)((unsigned __int128)now_ns(h) * TICKS_PER_SECOND / SECOND_NS);
}

static inline uint64_t clock_rate(const Horizon *h)
{
    return (h->is_fast ? 3 : 1) * (uint64_t)TICKS_PER_SECOND;
}

static inline void set_fast_clock(Horizon *h, bool fast)
{
    h->is_fast = fast && h->options->model == MODEL_NEW;
    host_set_clock_rate(h->run->host, clock_rate(h));
}

static inline uint64_t join_words(uint32_t low, uint32_t high)
{
    return (uint64_t)high << 32 | low;
}

/* Where the program sees an address that a device is given, or 0 if it is in no memory. */
uint32_t virtual_address(uint32_t physical);

/*
 * For devices and services, whose memory the program may have unmapped. As on a bus with nothing
 * behind it, reads then give zeros and writes are lost.
 */
void device_read(Horizon *h, uint32_t address, void *out, size_t size);
void device_write(Horizon *h, uint32_t address, const void *data, size_t size);
/* Writes only the part that differs, as a recording keeps every byte. At most a page. */
void device_update(Horizon *h, uint32_t address, const void *data, size_t size);
uint32_t device_word(Horizon *h, uint32_t address);

/* Makes room for one more element in an array that lives in the arena, and yields it. */
#define ARENA_APPEND(arena, array, count)                                                          \
    ((array) = arena_grow(arena, array, count, sizeof *(array)), &(array)[(count)++])

static inline void *arena_grow(Arena *arena, void *array, size_t count, size_t element_size)
{
    if (!array)
        return arena_alloc(arena, element_size);
    bool full = count != 0 && (count & (count - 1)) == 0;
    return full ? arena_resize(arena, array, 2 * count * element_size) : array;
}
