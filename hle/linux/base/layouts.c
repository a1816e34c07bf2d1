/* The fields of each structure, and the code that converts by them. */
#include "hle/linux/base/layouts.h"

#include "hle/linux/base/state.h"

#include <fcntl.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/sysinfo.h>
#include <time.h>

/* The usual sizes without a call. */
static inline void copy_slot(void *to, const void *from, size_t size)
{
    if (size == sizeof(uint64_t))
        memcpy(to, from, sizeof(uint64_t));
    else if (size == sizeof(uint32_t))
        memcpy(to, from, sizeof(uint32_t));
    else
        memcpy(to, from, size);
}

static inline int64_t load_number(const uint8_t *from, unsigned size, bool is_signed)
{
    uint64_t value = 0;
    copy_slot(&value, from, size);
    const unsigned spare = 64 - 8 * size;
    return is_signed ? (int64_t)(value << spare) >> spare : (int64_t)value;
}

static inline __attribute__((always_inline)) bool convert(const Field *field, const uint8_t *from,
                                                          Slot source, uint8_t *to, Slot target)
{
    from += source.offset;
    to += target.offset;
    if (source.size == target.size) {
        copy_slot(to, from, source.size * (field->repeats + 1UL));
        return true;
    }
    bool fits = true;
    for (unsigned i = 0; i <= field->repeats; i++, from += source.size, to += target.size) {
        const int64_t value = load_number(from, source.size, field->is_signed);
        copy_slot(to, &value, target.size);
        fits &= !field->exact || load_number(to, target.size, field->is_signed) == value;
    }
    return fits;
}

/* Each layout gets its own copy of this, which the compiler turns into plain moves. */
static inline __attribute__((always_inline)) bool encode_fields(const Field *fields, size_t count,
                                                                Arch arch, size_t size,
                                                                const void *host, void *guest)
{
    bool fits = true;
    memset(guest, 0, size);
#pragma GCC unroll 16
    for (size_t i = 0; i < count; i++)
        fits &= convert(&fields[i], host, fields[i].host, guest, fields[i].guest[arch]);
    return fits;
}

#define MEMBER(Type, member) (((Type *)0)->member)
#define HOST_SLOT(Type, member) .host = {offsetof(Type, member), sizeof MEMBER(Type, member)}
/* The offset and size on ARM, then on AArch64. */
#define GUEST_SLOTS(arm_offset, arm_size, a64_offset, a64_size)                                    \
    .guest = {[ARCH_ARM] = {arm_offset, arm_size}, [ARCH_AARCH64] = {a64_offset, a64_size}}
#define FIELD(Type, member, arm_offset, arm_size, a64_offset, a64_size, ...)                       \
    {                                                                                              \
        HOST_SLOT(Type, member), GUEST_SLOTS(arm_offset, arm_size, a64_offset, a64_size),          \
            __VA_ARGS__                                                                            \
    }
#define SHOWN(Type, member, ...) FIELD(Type, member, __VA_ARGS__, .name = #member)
/* A member that AArch64 has where the host does. */
#define ARM_FIELD(Type, member, offset, size, ...)                                                 \
    FIELD(Type, member, offset, size, offsetof(Type, member), sizeof MEMBER(Type, member),         \
          __VA_ARGS__)
#define SIGNED .is_signed = true
#define EXACT .exact = true

#define LAYOUT(name, host_size, arm_size, a64_size, ...)                                           \
    static const Field name##_fields[] = {__VA_ARGS__};                                            \
    static bool encode_##name(Arch arch, const void *host, void *guest)                            \
    {                                                                                              \
        const size_t count = COUNT_OF(name##_fields);                                              \
        return arch == ARCH_ARM                                                                    \
                   ? encode_fields(name##_fields, count, ARCH_ARM, arm_size, host, guest)          \
                   : encode_fields(name##_fields, count, ARCH_AARCH64, a64_size, host, guest);     \
    }                                                                                              \
    const Layout layout_##name = {                                                                 \
        host_size, {arm_size, a64_size}, name##_fields, COUNT_OF(name##_fields), encode_##name}
#define WORDS(name, count, ...)                                                                    \
    LAYOUT(name, 8 * count, 4 * count, 8 * count,                                                  \
           {.host = {0, 8}, GUEST_SLOTS(0, 4, 0, 8), .repeats = count - 1, __VA_ARGS__})
#define BYTES(name, size) const Layout layout_##name = {size, {size, size}, .fields = NULL}

BYTES(int, 4);
BYTES(int_pair, 8);
BYTES(int64, 8);
BYTES(rlimit64, 16);
BYTES(statx, 256);
WORDS(word, 1, SIGNED);
WORDS(word_pair, 2);
WORDS(rlimit, 2);
WORDS(timespec_pair, 4, SIGNED);
WORDS(tms, 4, SIGNED);
WORDS(mq_attr, 8, SIGNED);
WORDS(rusage, 18, SIGNED);

typedef struct timespec Timespec;
typedef struct timeval Timeval;
typedef struct itimerspec TimespecPair;
LAYOUT(timespec, 16, 8, 16, SHOWN(Timespec, tv_sec, 0, 4, 0, 8, SIGNED),
       SHOWN(Timespec, tv_nsec, 4, 4, 8, 8, SIGNED));
/* On ARM the upper half of tv_nsec is padding. */
LAYOUT(timespec64, 16, 16, 16, SHOWN(Timespec, tv_sec, 0, 8, 0, 8),
       SHOWN(Timespec, tv_nsec, 8, 4, 8, 8, SIGNED));
LAYOUT(timeval, 16, 8, 16, SHOWN(Timeval, tv_sec, 0, 4, 0, 8, SIGNED),
       SHOWN(Timeval, tv_usec, 4, 4, 8, 8, SIGNED));
LAYOUT(timespec64_pair, 32, 32, 32, ARM_FIELD(TimespecPair, it_interval.tv_sec, 0, 8),
       ARM_FIELD(TimespecPair, it_interval.tv_nsec, 8, 4, SIGNED),
       ARM_FIELD(TimespecPair, it_value.tv_sec, 16, 8),
       ARM_FIELD(TimespecPair, it_value.tv_nsec, 24, 4, SIGNED));

typedef struct sysinfo Sysinfo;
LAYOUT(sysinfo, sizeof(Sysinfo), 64, 112, ARM_FIELD(Sysinfo, uptime, 0, 4, .repeats = 9),
       ARM_FIELD(Sysinfo, procs, 40, 2), ARM_FIELD(Sysinfo, totalhigh, 44, 4, .repeats = 1),
       ARM_FIELD(Sysinfo, mem_unit, 52, 4));

typedef struct stat Stat;
LAYOUT(stat, sizeof(Stat), 64, 128, FIELD(Stat, st_dev, 0, 4, 0, 8),
       FIELD(Stat, st_ino, 4, 4, 8, 8), FIELD(Stat, st_mode, 8, 2, 16, 4),
       FIELD(Stat, st_nlink, 10, 2, 20, 4, EXACT), FIELD(Stat, st_uid, 12, 2, 24, 4),
       FIELD(Stat, st_gid, 14, 2, 28, 4), FIELD(Stat, st_rdev, 16, 4, 32, 8),
       SHOWN(Stat, st_size, 20, 4, 48, 8, SIGNED, EXACT), FIELD(Stat, st_blksize, 24, 4, 56, 4),
       FIELD(Stat, st_blocks, 28, 4, 64, 8),
       FIELD(Stat, st_atim.tv_sec, 32, 4, 72, 8, .repeats = 5));
LAYOUT(stat64, sizeof(Stat), 104, 128, FIELD(Stat, st_dev, 0, 8, 0, 8),
       FIELD(Stat, st_ino, 12, 4, 8, 8), FIELD(Stat, st_mode, 16, 4, 16, 4),
       FIELD(Stat, st_nlink, 20, 4, 20, 4), FIELD(Stat, st_uid, 24, 4, 24, 4),
       FIELD(Stat, st_gid, 28, 4, 28, 4), FIELD(Stat, st_rdev, 32, 8, 32, 8),
       SHOWN(Stat, st_size, 48, 8, 48, 8), FIELD(Stat, st_blksize, 56, 4, 56, 4),
       FIELD(Stat, st_blocks, 64, 8, 64, 8),
       FIELD(Stat, st_atim.tv_sec, 72, 4, 72, 8, .repeats = 5), FIELD(Stat, st_ino, 96, 8, 8, 8));

typedef struct statfs Statfs;
LAYOUT(statfs, sizeof(Statfs), 64, 120, ARM_FIELD(Statfs, f_type, 0, 4, .repeats = 1),
       ARM_FIELD(Statfs, f_blocks, 8, 4, .repeats = 4, EXACT), ARM_FIELD(Statfs, f_fsid, 28, 8),
       ARM_FIELD(Statfs, f_namelen, 36, 4, .repeats = 2));
LAYOUT(statfs64, sizeof(Statfs), 84, 120, ARM_FIELD(Statfs, f_type, 0, 4, .repeats = 1),
       ARM_FIELD(Statfs, f_blocks, 8, 8, .repeats = 5),
       ARM_FIELD(Statfs, f_namelen, 56, 4, .repeats = 2));

typedef struct flock Flock;
LAYOUT(flock, sizeof(Flock), 16, 32, ARM_FIELD(Flock, l_type, 0, 2, .repeats = 1),
       ARM_FIELD(Flock, l_start, 4, 4, .repeats = 1, SIGNED, EXACT),
       ARM_FIELD(Flock, l_pid, 12, 4));
BYTES(flock64, 32);

typedef struct epoll_event EpollEvent;
LAYOUT(epoll_event, sizeof(EpollEvent), 16, 16, SHOWN(EpollEvent, events, 0, 4, 0, 4),
       SHOWN(EpollEvent, data, 8, 8, 8, 8));

LAYOUT(msghdr, sizeof(MessageHeader), 28, 56, ARM_FIELD(MessageHeader, name, 0, 4),
       ARM_FIELD(MessageHeader, name_size, 4, 4),
       ARM_FIELD(MessageHeader, vectors, 8, 4, .repeats = 3),
       ARM_FIELD(MessageHeader, flags, 24, 4));

LAYOUT(sigaction, sizeof(SignalAction), 20, 32,
       ARM_FIELD(SignalAction, handler, 0, 4, .repeats = 2), ARM_FIELD(SignalAction, mask, 12, 8));
LAYOUT(old_sigaction, sizeof(SignalAction), 16, 32, ARM_FIELD(SignalAction, handler, 0, 4),
       ARM_FIELD(SignalAction, mask, 4, 4), ARM_FIELD(SignalAction, flags, 8, 4, .repeats = 1));
LAYOUT(stack, sizeof(SignalStack), 12, 24, ARM_FIELD(SignalStack, base, 0, 4),
       ARM_FIELD(SignalStack, flags, 4, 4), ARM_FIELD(SignalStack, size, 8, 4, .name = "ss_size"));
LAYOUT(sigevent, sizeof(TimerEvent), 64, 64, ARM_FIELD(TimerEvent, value, 0, 4),
       ARM_FIELD(TimerEvent, signal, 4, 4, .repeats = 2));

#define SIGINFO(name, ...)                                                                         \
    LAYOUT(siginfo_##name, sizeof(siginfo_t), 128, 128,                                            \
           ARM_FIELD(siginfo_t, si_signo, 0, 4, .repeats = 2), __VA_ARGS__)
SIGINFO(sender, ARM_FIELD(siginfo_t, si_pid, 12, 4, .repeats = 1),
        ARM_FIELD(siginfo_t, si_value, 20, 4));
SIGINFO(child, ARM_FIELD(siginfo_t, si_pid, 12, 4, .repeats = 2),
        ARM_FIELD(siginfo_t, si_utime, 24, 4, .repeats = 1));
SIGINFO(fault, ARM_FIELD(siginfo_t, si_addr, 12, 4));
SIGINFO(poll, ARM_FIELD(siginfo_t, si_band, 12, 4), ARM_FIELD(siginfo_t, si_fd, 16, 4));

/* Each starts with an ipc64_perm, whose first 28 bytes are the same everywhere. */
#define IPC_PERMISSIONS                                                                            \
    {                                                                                              \
        .host = {0, 28}, GUEST_SLOTS(0, 28, 0, 28)                                                 \
    }
typedef struct shmid_ds Shmid;
typedef struct semid_ds Semid;
typedef struct msqid_ds Msqid;
LAYOUT(shmid_ds, sizeof(Shmid), 84, 112, IPC_PERMISSIONS, ARM_FIELD(Shmid, shm_segsz, 36, 4),
       ARM_FIELD(Shmid, shm_atime, 40, 8, .repeats = 2),
       ARM_FIELD(Shmid, shm_cpid, 64, 4, .repeats = 1), ARM_FIELD(Shmid, shm_nattch, 72, 4));
LAYOUT(semid_ds, sizeof(Semid), 64, 88, IPC_PERMISSIONS, FIELD(Semid, sem_otime, 36, 8, 48, 8),
       FIELD(Semid, sem_ctime, 44, 8, 56, 8), FIELD(Semid, sem_nsems, 52, 4, 64, 8));
LAYOUT(msqid_ds, sizeof(Msqid), 88, 120, IPC_PERMISSIONS,
       ARM_FIELD(Msqid, msg_stime, 36, 8, .repeats = 2),
       ARM_FIELD(Msqid, msg_cbytes, 60, 4, .repeats = 2),
       ARM_FIELD(Msqid, msg_lspid, 72, 4, .repeats = 1));

void layout_decode(const Layout *layout, Arch arch, const void *guest, void *host)
{
    if (!layout->fields) {
        memcpy(host, guest, layout->host_size);
        return;
    }
    memset(host, 0, layout->host_size);
    for (const Field *field = layout->fields; field < layout->fields + layout->field_count; field++)
        convert(field, guest, field->guest[arch], host, field->host);
}

bool layout_encode(const Layout *layout, Arch arch, const void *host, void *guest)
{
    if (layout->fields)
        return layout->encode(arch, host, guest);
    memcpy(guest, host, layout->host_size);
    return true;
}

int64_t layout_field_value(const Field *field, const void *host)
{
    return load_number((const uint8_t *)host + field->host.offset, field->host.size, true);
}

int layout_read(Process *process, const Layout *layout, GuestAddr address, void *host)
{
    uint8_t guest[MAX_LAYOUT_SIZE];
    if (copy_in(process, address, guest, layout->guest_size[process->arch]) != 0)
        return -EFAULT;
    layout_decode(layout, process->arch, guest, host);
    return 0;
}

int layout_write(Process *process, const Layout *layout, GuestAddr address, const void *host)
{
    uint8_t guest[MAX_LAYOUT_SIZE];
    if (layout->fields && !layout->encode(process->arch, host, guest))
        return -EOVERFLOW;
    return copy_out(process, address, layout->fields ? guest : host,
                    layout->guest_size[process->arch]);
}

/* A 64-bit libc defines O_LARGEFILE as 0, though its kernel reports the bit. */
enum {
    HOST_O_LARGEFILE = O_DIRECTORY == ARM_O_DIRECTORY ? ARM_O_LARGEFILE : 0100000
};

static const int open_flag_pairs[][2] = {
    {ARM_O_DIRECTORY, O_DIRECTORY},
    {ARM_O_NOFOLLOW, O_NOFOLLOW},
    {ARM_O_DIRECT, O_DIRECT},
    {ARM_O_LARGEFILE, HOST_O_LARGEFILE},
};

/* The four bits are the same set on both sides, in another order. */
static int move_open_flags(int flags, int from)
{
    int moved = flags & ~(ARM_O_DIRECTORY | ARM_O_NOFOLLOW | ARM_O_DIRECT | ARM_O_LARGEFILE);
    for (size_t i = 0; i < COUNT_OF(open_flag_pairs); i++) {
        if (flags & open_flag_pairs[i][from])
            moved |= open_flag_pairs[i][!from];
    }
    return moved;
}

int open_flags_to_host(int guest)
{
    return move_open_flags(guest, 0);
}

int open_flags_from_host(int host)
{
    return move_open_flags(host, 1);
}
