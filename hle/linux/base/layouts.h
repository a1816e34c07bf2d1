/* The kernel's structures in each guest ABI, and their conversion to and from the host's. */
#pragma once

#include "core/arch/registers.h"

#include <sys/time.h>

typedef struct Slot {
    uint16_t offset, size;
} Slot;

/* Up to 8 bytes are a number; more are copied as they are. */
typedef struct Field {
    const char *name; /* if traces show it */
    Slot host, guest[2];
    uint8_t repeats; /* further ones that follow it */
    bool is_signed;
    bool exact; /* a value that the guest's slot cannot hold is EOVERFLOW */
} Field;

/* Without fields, it is the same everywhere. */
typedef struct Layout {
    uint16_t host_size, guest_size[2];
    const Field *fields;
    size_t field_count;
    bool (*encode)(Arch arch, const void *host, void *guest); /* see layout_encode */
} Layout;

enum {
    MAX_LAYOUT_SIZE = 512
};

/* The 64-bit kernel's msghdr, with guest addresses. */
typedef struct MessageHeader {
    GuestAddr name;
    int32_t name_size;
    GuestAddr vectors;
    uint64_t vector_count;
    GuestAddr control;
    uint64_t control_size;
    int32_t flags;
} MessageHeader;

typedef struct TimerEvent {
    uint64_t value;
    int32_t signal, notify, tid;
} TimerEvent;

/*
 * Each is named after the kernel's structure; a 64 marks the wider form that 32-bit ARM also has.
 */
extern const Layout layout_int, layout_int_pair, layout_int64, layout_word, layout_word_pair,
    layout_timespec, layout_timespec64, layout_timeval, layout_timespec_pair,
    layout_timespec64_pair, layout_rlimit, layout_rlimit64, layout_rusage, layout_tms,
    layout_sysinfo, layout_stat, layout_stat64, layout_statx, layout_statfs, layout_statfs64,
    layout_flock, layout_flock64, layout_epoll_event, layout_msghdr, layout_sigaction,
    layout_old_sigaction, layout_stack, layout_sigevent, layout_mq_attr, layout_shmid_ds,
    layout_semid_ds, layout_msqid_ds, layout_siginfo_sender, layout_siginfo_child,
    layout_siginfo_fault, layout_siginfo_poll;

void layout_decode(const Layout *layout, Arch arch, const void *guest, void *host);
/* False if an exact field does not fit. */
bool layout_encode(const Layout *layout, Arch arch, const void *host, void *guest);
int64_t layout_field_value(const Field *field, const void *host);

struct Process;
/* 0 or a negative errno. */
MUST_CHECK int layout_read(struct Process *process, const Layout *layout, GuestAddr address,
                           void *host);
MUST_CHECK int layout_write(struct Process *process, const Layout *layout, GuestAddr address,
                            const void *host);

/* The open flags that ARM numbers differently from other ports. */
enum {
    ARM_O_DIRECTORY = 040000,
    ARM_O_NOFOLLOW = 0100000,
    ARM_O_DIRECT = 0200000,
    ARM_O_LARGEFILE = 0400000,
};

int open_flags_to_host(int guest);
int open_flags_from_host(int host);
