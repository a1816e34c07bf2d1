/* The ioctls of terminals, files and network interfaces. Only those listed reach the host. */
#include "hle/linux/base/descriptors.h"
#include "hle/linux/base/ids.h"
#include "hle/linux/files/files.h"
#include "hle/linux/signals/signals.h"

#include <asm/termbits.h>
#include <linux/fs.h>
#include <linux/random.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <string.h>
#include <sys/ioctl.h>

enum {
    /* What both widths have of a struct ifreq: a name and an address. */
    INTERFACE_SIZE = 32,
    MAX_INTERFACES = 1024,
    IN = 1,
    OUT = 2,
    /* The terminal lets a background process do it only if that blocks SIGTTOU. */
    JOB_CONTROL = 4,
    PROCESS_ID = 8,
    DESCRIPTOR = 16,
    /* Its number holds the size of a long, whatever it carries. */
    LONG_SIZED = 32,
};

/* With no size, the argument is a number. */
typedef struct Ioctl {
    uint32_t number;
    uint16_t size;
    uint8_t traits;
} Ioctl;

#define TERMIOS sizeof(struct termios)
#define TERMIOS2 sizeof(struct termios2)
#define INT sizeof(int)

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
    {FIOQSIZE, sizeof(int64_t), OUT},
    {FIGETBSZ, INT, OUT},
    {FICLONE, 0, DESCRIPTOR},
    {FS_IOC_GETFLAGS, INT, OUT | LONG_SIZED},
    {FS_IOC_SETFLAGS, INT, IN | LONG_SIZED},
    {FS_IOC_FSGETXATTR, sizeof(struct fsxattr), OUT},
    {BLKGETSIZE64, sizeof(uint64_t), OUT | LONG_SIZED},
    {BLKSSZGET, INT, OUT},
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
    const size_t room = min_u64((uint32_t)given[0] / size, MAX_INTERFACES) * sizeof(struct ifreq);
    struct ifconf list = {.ifc_len = room, .ifc_req = given[1] ? call_scratch(call, room) : NULL};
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
    if (!request) {
        const Descriptor *descriptor = descriptor_get(process, call->host[0]);
        if (!descriptor)
            return -EBADF;
        /* Programs try requests on files and pipes to learn what they have. */
        if (descriptor->kind != DESCRIPTOR_DEVICE && descriptor->kind != DESCRIPTOR_SOCKET)
            return -ENOTTY;
        return CALL_UNIMPLEMENTED(call, ENOTTY, "the ioctl request %#x", number);
    }
    if ((request->traits & DESCRIPTOR) && host_descriptor_is_hidden(call->arg[2]))
        return -EBADF;
    if (!request->size)
        return make_request(call, request, call->arg[2]);

    int data[MAX_LAYOUT_SIZE / sizeof(int)] = {0};
    if ((request->traits & IN) && copy_in(process, call->arg[2], data, request->size) != 0)
        return -EFAULT;
    if (request->traits & PROCESS_ID)
        data[0] = pid_to_host(process, data[0]);
    const int64_t result = make_request(call, request, (long)data);
    if (request->traits & PROCESS_ID)
        data[0] = pid_from_host(process, data[0]);
    if (result >= 0 && (request->traits & OUT) &&
        copy_out(process, call->arg[2], data, request->size) != 0)
        return -EFAULT;
    return result;
}
