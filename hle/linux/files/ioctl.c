/* The ioctls of terminals, files, block devices and network interfaces. Only those listed reach the
 * host. */
#include "hle/linux/base/descriptors.h"
#include "hle/linux/base/ids.h"
#include "hle/linux/files/files.h"
#include "hle/linux/signals/signals.h"

#include <asm/termbits.h>
#include <linux/blkzoned.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <linux/hdreg.h>
#include <linux/loop.h>
#include <linux/magic.h>
#include <linux/nsfs.h>
#include <linux/random.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/statfs.h>

enum {
    /* What both widths have of a struct ifreq: a name and an address. */
    INTERFACE_SIZE = 32,
    MAX_INTERFACES = 1024,
    IN = 1,
    OUT = 2,
    /* The terminal lets a background process do it only if that blocks SIGTTOU. */
    JOB_CONTROL = 4,
    PROCESS_ID = 8,
    /* The argument is a descriptor, or a structure that starts with one. */
    DESCRIPTOR = 16,
    /* Its number holds the size of a long, whatever it carries. */
    LONG_SIZED = 32,
    /* It ends in an unsigned long, of which a 32-bit guest has the lower half. */
    ENDS_IN_LONG = 64,
    /* The only one that 32-bit ARM numbers differently from the other ports. */
    ARM_FIOQSIZE = 0x545e,
    MAX_EXTENTS = 1 << 20,
    MAX_DUPLICATES = GUEST_PAGE_SIZE / sizeof(struct file_dedupe_range_info),
};

/* With no size, the argument is a number. */
typedef struct Ioctl {
    uint32_t number;
    uint16_t size;
    uint8_t traits;
} Ioctl;

#define TERMIOS sizeof(struct termios)
#define TERMIOS2 sizeof(struct termios2)
#define SHORT sizeof(short)
#define INT sizeof(int)
#define INT64 sizeof(int64_t)

static const Ioctl ioctls[] = {
    {TCGETS, TERMIOS, OUT},
    {TCSETS, TERMIOS, IN | JOB_CONTROL},
    {TCSETSW, TERMIOS, IN | JOB_CONTROL},
    {TCSETSF, TERMIOS, IN | JOB_CONTROL},
    {TCGETS2, TERMIOS2, OUT},
    {TCSETS2, TERMIOS2, IN | JOB_CONTROL},
    {TCSETSW2, TERMIOS2, IN | JOB_CONTROL},
    {TCSETSF2, TERMIOS2, IN | JOB_CONTROL},
    {TCSBRK, 0, JOB_CONTROL},
    {TCSBRKP, 0, JOB_CONTROL},
    {TCXONC, 0, JOB_CONTROL},
    {TCFLSH, 0, JOB_CONTROL},
    {TIOCSBRK, 0, JOB_CONTROL},
    {TIOCCBRK, 0, JOB_CONTROL},
    {TIOCEXCL, 0, 0},
    {TIOCNXCL, 0, 0},
    {TIOCGEXCL, INT, OUT},
    {TIOCSCTTY, 0, 0},
    {TIOCNOTTY, 0, 0},
    {TIOCGPGRP, INT, OUT | PROCESS_ID},
    {TIOCSPGRP, INT, IN | PROCESS_ID | JOB_CONTROL},
    {TIOCGSID, INT, OUT | PROCESS_ID},
    {TIOCOUTQ, INT, OUT},
    {TIOCSTI, 1, IN},
    {TIOCGWINSZ, sizeof(struct winsize), OUT},
    {TIOCSWINSZ, sizeof(struct winsize), IN},
    {TIOCMGET, INT, OUT},
    {TIOCMSET, INT, IN},
    {TIOCMBIS, INT, IN},
    {TIOCMBIC, INT, IN},
    {TIOCPKT, INT, IN},
    {TIOCGETD, INT, OUT},
    {TIOCSETD, INT, IN},
    {TIOCGPTN, INT, OUT},
    {TIOCSPTLCK, INT, IN},
    {TIOCGPTLCK, INT, OUT},
    {TIOCGPTPEER, 0, 0},
    {TIOCGDEV, INT, OUT},
    {TIOCSIG, 0, 0},
    {FIONREAD, INT, OUT},
    {FIONBIO, INT, IN},
    {FIOASYNC, INT, IN},
    {FIOCLEX, 0, 0},
    {FIONCLEX, 0, 0},
    {FIOQSIZE, INT64, OUT},
    {FIGETBSZ, INT, OUT},
    {FIBMAP, INT, IN | OUT},
    {FICLONE, 0, DESCRIPTOR},
    {FICLONERANGE, sizeof(struct file_clone_range), IN | DESCRIPTOR},
    {FITRIM, sizeof(struct fstrim_range), IN | OUT},
    {FIFREEZE, 0, 0},
    {FITHAW, 0, 0},
    {FS_IOC_GETFLAGS, INT, OUT | LONG_SIZED},
    {FS_IOC_SETFLAGS, INT, IN | LONG_SIZED},
    {FS_IOC_GETVERSION, INT, OUT | LONG_SIZED},
    {FS_IOC_SETVERSION, INT, IN | LONG_SIZED},
    {FS_IOC_FSGETXATTR, sizeof(struct fsxattr), OUT},
    {FS_IOC_FSSETXATTR, sizeof(struct fsxattr), IN},
    {FS_IOC_GETFSLABEL, FSLABEL_MAX, OUT},
    {FS_IOC_SETFSLABEL, FSLABEL_MAX, IN},
    /* FS_IOC_GETFSUUID and FS_IOC_GETFSSYSFSPATH, which older headers lack. */
    {_IOR(0x15, 0, char[17]), 17, OUT},
    {_IOR(0x15, 1, char[129]), 129, OUT},
    {BLKROGET, INT, OUT},
    {BLKROSET, INT, IN},
    {BLKRRPART, 0, 0},
    {BLKFLSBUF, 0, 0},
    {BLKGETSIZE, INT64, OUT | ENDS_IN_LONG},
    {BLKGETSIZE64, INT64, OUT | LONG_SIZED},
    {BLKRAGET, INT64, OUT | ENDS_IN_LONG},
    {BLKRASET, 0, 0},
    {BLKFRAGET, INT64, OUT | ENDS_IN_LONG},
    {BLKFRASET, 0, 0},
    {BLKSECTGET, SHORT, OUT},
    {BLKSSZGET, INT, OUT},
    {BLKPBSZGET, INT, OUT},
    {BLKBSZGET, INT, OUT | LONG_SIZED},
    {BLKBSZSET, INT, IN | LONG_SIZED},
    {BLKIOMIN, INT, OUT},
    {BLKIOOPT, INT, OUT},
    {BLKALIGNOFF, INT, OUT},
    {BLKROTATIONAL, SHORT, OUT},
    {BLKDISCARDZEROES, INT, OUT},
    {BLKDISCARD, 2 * INT64, IN},
    {BLKSECDISCARD, 2 * INT64, IN},
    {BLKZEROOUT, 2 * INT64, IN},
    {BLKGETDISKSEQ, INT64, OUT},
    {BLKGETZONESZ, INT, OUT},
    {BLKGETNRZONES, INT, OUT},
    {HDIO_GETGEO, sizeof(struct hd_geometry), OUT | ENDS_IN_LONG},
    {LOOP_CTL_GET_FREE, 0, 0},
    {LOOP_CTL_ADD, 0, 0},
    {LOOP_CTL_REMOVE, 0, 0},
    {LOOP_CONFIGURE, sizeof(struct loop_config), IN | DESCRIPTOR},
    {LOOP_SET_FD, 0, DESCRIPTOR},
    {LOOP_CHANGE_FD, 0, DESCRIPTOR},
    {LOOP_CLR_FD, 0, 0},
    {LOOP_GET_STATUS64, sizeof(struct loop_info64), OUT},
    {LOOP_SET_STATUS64, sizeof(struct loop_info64), IN},
    {LOOP_SET_CAPACITY, 0, 0},
    {LOOP_SET_DIRECT_IO, 0, 0},
    {LOOP_SET_BLOCK_SIZE, 0, 0},
    {NS_GET_USERNS, 0, 0},
    {NS_GET_PARENT, 0, 0},
    {NS_GET_NSTYPE, 0, 0},
    {NS_GET_OWNER_UID, INT, OUT},
    {RNDGETENTCNT, INT, OUT},
    {SIOCATMARK, INT, OUT},
    {SIOCOUTQNSD, INT, OUT},
    {SIOCGIFNAME, INTERFACE_SIZE, IN | OUT},
    {SIOCGIFINDEX, INTERFACE_SIZE, IN | OUT},
    {SIOCGIFFLAGS, INTERFACE_SIZE, IN | OUT},
    {SIOCGIFADDR, INTERFACE_SIZE, IN | OUT},
    {SIOCGIFDSTADDR, INTERFACE_SIZE, IN | OUT},
    {SIOCGIFBRDADDR, INTERFACE_SIZE, IN | OUT},
    {SIOCGIFNETMASK, INTERFACE_SIZE, IN | OUT},
    {SIOCGIFMETRIC, INTERFACE_SIZE, IN | OUT},
    {SIOCGIFMTU, INTERFACE_SIZE, IN | OUT},
    {SIOCGIFHWADDR, INTERFACE_SIZE, IN | OUT},
    {SIOCGIFTXQLEN, INTERFACE_SIZE, IN | OUT},
};

static const Ioctl *request_numbered(const Process *process, uint32_t number)
{
    if (!is_aarch64(process) && (number == ARM_FIOQSIZE || number == FIOQSIZE))
        number ^= ARM_FIOQSIZE ^ FIOQSIZE;
    for (const Ioctl *request = ioctls; request < ioctls + COUNT_OF(ioctls); request++) {
        const uint32_t for_guest = request->traits & LONG_SIZED
                                       ? (request->number & ~IOCSIZE_MASK) | process->word_size
                                                                                 << IOCSIZE_SHIFT
                                       : request->number;
        if (for_guest == number)
            return request;
    }
    return NULL;
}

/* The argument is a length and a pointer, each in a word. */
static int64_t list_interfaces(Call *call)
{
    Process *process = call->process;
    const size_t size = is_aarch64(process) ? sizeof(struct ifreq) : INTERFACE_SIZE;
    uint64_t given[2];
    if (layout_read(process, &layout_word_pair, call->arg[2], given) != 0)
        return -EFAULT;
    const size_t capacity =
        min_u64((uint32_t)given[0] / size, MAX_INTERFACES) * sizeof(struct ifreq);
    struct ifconf list = {.ifc_len = capacity,
                          .ifc_req = given[1] ? call_scratch(call, capacity) : NULL};
    const int64_t result = CALL_HOST(call, ioctl, call->host[0], SIOCGIFCONF, &list);
    if (result < 0)
        return result;
    const size_t count = list.ifc_len / sizeof(struct ifreq);
    for (size_t i = 0; given[1] && i < count; i++) {
        if (copy_out(process, given[1] + i * size, &list.ifc_req[i], size) != 0)
            return -EFAULT;
    }
    return copy_out(process, call->arg[2], &(int32_t){count * size}, sizeof(int32_t));
}

/* The argument is a header, and then as many entries as the header says. */
static int64_t map_extents(Call *call)
{
    struct fiemap header;
    if (copy_in(call->process, call->arg[2], &header, sizeof header) != 0)
        return -EFAULT;
    /* A caller asks again from where an answer ends, so it may get fewer than it has room for. */
    const uint32_t asked = header.fm_extent_count;
    header.fm_extent_count = min_u64(asked, MAX_EXTENTS);
    struct fiemap *map =
        call_scratch(call, sizeof header + header.fm_extent_count * sizeof map->fm_extents[0]);
    *map = header;
    const int64_t result = CALL_HOST(call, ioctl, call->host[0], FS_IOC_FIEMAP, map);
    const size_t count = min_u64(map->fm_mapped_extents, header.fm_extent_count);
    map->fm_extent_count = asked;
    return copy_out(call->process, call->arg[2], map,
                    sizeof header + count * sizeof map->fm_extents[0])
               ? -EFAULT
               : result;
}

static int64_t share_duplicates(Call *call)
{
    struct file_dedupe_range header;
    if (copy_in(call->process, call->arg[2], &header, sizeof header) != 0)
        return -EFAULT;
    if (header.dest_count > MAX_DUPLICATES)
        return -ENOMEM;
    const size_t list_size = header.dest_count * sizeof(struct file_dedupe_range_info);
    struct file_dedupe_range *range = call_scratch(call, sizeof header + list_size);
    *range = header;
    if (copy_in(call->process, call->arg[2] + sizeof header, range->info, list_size) != 0)
        return -EFAULT;
    for (size_t i = 0; i < header.dest_count; i++) {
        if (host_descriptor_is_hidden(range->info[i].dest_fd))
            return -EBADF;
    }
    const int64_t result = CALL_HOST(call, ioctl, call->host[0], FIDEDUPERANGE, range);
    return result ? result
                  : copy_out(call->process, call->arg[2], range, sizeof header + list_size);
}

/*
 * Whether Linux might answer a request that we do not know. Programs try terminal requests on files
 * and pipes, and one file system's requests on another's files, to learn what they have.
 */
static bool might_be_answered(Call *call, DescriptorKind kind, uint32_t number)
{
    struct stat status;
    struct statfs mounted;
    if (kind == DESCRIPTOR_DEVICE || kind == DESCRIPTOR_SOCKET)
        return true;
    if (_IOC_TYPE(number) == _IOC_TYPE(TCGETS) ||
        CALL_HOST(call, fstat, call->host[0], &status) != 0 ||
        CALL_HOST(call, fstatfs, call->host[0], &mounted) != 0)
        return false;
    if (S_ISBLK(status.st_mode))
        return true;
    switch (_IOC_TYPE(number)) {
    case 'f': /* encryption, verity and ext4 */
    case 'X': /* preallocation and XFS */
        return kind == DESCRIPTOR_FILE && !S_ISCHR(status.st_mode);
    case _IOC_TYPE(FICLONE):
        return mounted.f_type == BTRFS_SUPER_MAGIC;
    case _IOC_TYPE(RNDGETENTCNT):
        return S_ISCHR(status.st_mode);
    default:
        return false;
    }
}

static int64_t make_request(Call *call, const Ioctl *request, long argument)
{
    const SignalSet blocked =
        request->traits & JOB_CONTROL ? call->thread->blocked & SIGNAL_BIT(SIGTTOU) : 0;
    if (blocked)
        host_signals_set_mask(blocked);
    const int64_t result = CALL_HOST(call, ioctl, call->host[0], request->number, argument);
    if (blocked)
        host_signals_set_mask(0);
    return result == -EINTR ? call_try_again(call, RESULT_RESTARTABLE) : result;
}

int64_t sys_ioctl(Call *call)
{
    Process *process = call->process;
    const uint32_t number = call->arg[1];
    const Ioctl *request = request_numbered(process, number);
    if (number == SIOCGIFCONF)
        return list_interfaces(call);
    if (number == FS_IOC_FIEMAP)
        return map_extents(call);
    if (number == FIDEDUPERANGE)
        return share_duplicates(call);
    if (!request) {
        const Descriptor *descriptor = descriptor_get(process, call->host[0]);
        if (!descriptor)
            return -EBADF;
        if (!might_be_answered(call, descriptor->kind, number))
            return -ENOTTY;
        return CALL_UNIMPLEMENTED(call, ENOTTY, "the ioctl request %#x", number);
    }
    int data[MAX_LAYOUT_SIZE / sizeof(int)] = {0};
    if ((request->traits & IN) && copy_in(process, call->arg[2], data, request->size) != 0)
        return -EFAULT;
    if ((request->traits & DESCRIPTOR) &&
        host_descriptor_is_hidden(request->size ? data[0] : call->arg[2]))
        return -EBADF;
    if (!request->size)
        return make_request(call, request, call->arg[2]);
    if (request->traits & PROCESS_ID)
        data[0] = pid_to_host(process, data[0]);
    const int64_t result = make_request(call, request, (long)data);
    if (request->traits & PROCESS_ID)
        data[0] = pid_from_host(process, data[0]);
    if (result < 0 || !(request->traits & OUT))
        return result;
    size_t size = request->size;
    if ((request->traits & ENDS_IN_LONG) && !is_aarch64(process)) {
        const size_t last = size / INT - 2;
        if (data[last + 1])
            return -EFBIG;
        /* A 32-bit long is aligned to 4 bytes, so the padding before it goes too. */
        size = last ? last * INT : INT;
        data[size / INT - 1] = data[last];
    }
    return copy_out(process, call->arg[2], data, size) ? -EFAULT : result;
}
