/* Sending and receiving, with addresses and control messages. */
#include "hle/linux/base/ids.h"
#include "hle/linux/files/files.h"
#include "hle/linux/net/sockets.h"

#include <string.h>

enum {
    MAX_CONTROL_SIZE = 1 << 16
};

/* A control message starts with its length in a word, then these. */
typedef struct ControlKind {
    int32_t level, type;
} ControlKind;

int64_t sys_sendto(Call *call)
{
    struct sockaddr_storage name;
    struct msghdr message = {0};
    if (call->arg[4]) {
        if ((uint64_t)call->arg[5] > sizeof name)
            return -EINVAL;
        message = (struct msghdr){.msg_name = &name, .msg_namelen = call->arg[5]};
        if (copy_in(call->process, call->arg[4], &name, message.msg_namelen) != 0)
            return -EFAULT;
    }
    const GuestVector buffer = {call->arg[1], call->arg[2]};
    return transfer(call, &(Transfer){call->host[0], true, &buffer, 1, .flags = call->arg[3],
                                      .message = &message});
}

int64_t sys_recvfrom(Call *call)
{
    struct sockaddr_storage name;
    struct msghdr message = {.msg_name = &name, .msg_namelen = sizeof name};
    const GuestVector buffer = {call->arg[1], call->arg[2]};
    const int64_t size = transfer(call, &(Transfer){call->host[0], false, &buffer, 1,
                                                    .flags = call->arg[3], .message = &message});
    if (size < 0 || !call->arg[4])
        return size;
    const int error =
        socket_return_value(call->process, call->arg[4], call->arg[5], &name, message.msg_namelen);
    return error ? error : size;
}

static int check_control_data(Process *process, struct cmsghdr *header, size_t size)
{
    int *numbers = (int *)(void *)CMSG_DATA(header);
    if (header->cmsg_level != SOL_SOCKET)
        return 0;
    if (header->cmsg_type == SCM_CREDENTIALS && size >= sizeof(struct ucred))
        numbers[0] = pid_to_host(process, numbers[0]);
    for (size_t i = 0; header->cmsg_type == SCM_RIGHTS && i < size / sizeof *numbers; i++) {
        if (host_descriptor_is_hidden(numbers[i]))
            return -EBADF;
    }
    return 0;
}

static int control_to_host(Process *process, const MessageHeader *guest, struct msghdr *message)
{
    const size_t head_size = process->word_size + sizeof(ControlKind);
    message->msg_controllen = 0;
    for (uint64_t at = 0, length; message->msg_control && at + head_size <= guest->control_size;
         at += align_up(length, process->word_size)) {
        struct cmsghdr *header =
            (void *)((uint8_t *)message->msg_control + message->msg_controllen);
        if (!read_word(process, guest->control + at, &length))
            return -EFAULT;
        if (length < head_size || length > guest->control_size - at)
            return -EINVAL;
        /* The kind and the data are side by side in both. */
        if (copy_in(process, guest->control + at + process->word_size, &header->cmsg_level,
                    length - process->word_size) != 0)
            return -EFAULT;
        header->cmsg_len = CMSG_LEN(length - head_size);
        message->msg_controllen += CMSG_SPACE(length - head_size);
        const int error = check_control_data(process, header, length - head_size);
        if (error)
            return error;
    }
    return 0;
}

/* The size of the data once the times in it are the guest's. */
static size_t narrow_times(const Process *process, struct cmsghdr *header, size_t size)
{
    const int type = header->cmsg_type;
    if (is_aarch64(process) || header->cmsg_level != SOL_SOCKET ||
        (type != SCM_TIMESTAMP && type != SCM_TIMESTAMPNS && type != SCM_TIMESTAMPING))
        return size;
    for (size_t i = 0; i < size / sizeof(int64_t); i++)
        memmove(CMSG_DATA(header) + i * sizeof(int32_t), CMSG_DATA(header) + i * sizeof(int64_t),
                sizeof(int32_t));
    return size / 2;
}

static int control_to_guest(Process *process, struct msghdr *message, MessageHeader *guest)
{
    const size_t head_size = process->word_size + sizeof(ControlKind);
    const uint64_t capacity = guest->control_size;
    uint64_t used = 0;
    for (struct cmsghdr *header = CMSG_FIRSTHDR(message); header;
         header = CMSG_NXTHDR(message, header)) {
        const size_t size = narrow_times(process, header, header->cmsg_len - CMSG_LEN(0));
        const bool rights = header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS;
        int *numbers = (int *)(void *)CMSG_DATA(header);
        if (header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_CREDENTIALS &&
            size >= sizeof *numbers)
            numbers[0] = pid_from_host(process, numbers[0]);
        const bool head_fits = capacity - used >= head_size;
        size_t kept = head_fits ? min_u64(size, capacity - used - head_size) : 0;
        if (rights)
            kept = align_down(kept, sizeof(int));
        for (size_t lost = kept; rights && lost < size; lost += sizeof(int))
            HOST_CALL(process->host, SYS_close, numbers[lost / sizeof(int)]);
        if (kept < size || !head_fits)
            guest->flags |= MSG_CTRUNC;
        if (!head_fits || (rights && !kept))
            continue;
        if (write_word(process, guest->control + used, head_size + kept) != 0 ||
            copy_out(process, guest->control + used + process->word_size, &header->cmsg_level,
                     sizeof(ControlKind) + kept) != 0)
            return -EFAULT;
        used = min_u64(used + align_up(head_size + kept, process->word_size), capacity);
    }
    guest->control_size = used;
    return 0;
}

static int64_t exchange_message(Call *call, GuestAddr address, bool sending, int flags)
{
    Process *process = call->process;
    MessageHeader guest;
    struct sockaddr_storage name;
    int error = layout_read(process, &layout_msghdr, address, &guest);
    if (error)
        return error;
    if (guest.name && guest.name_size < 0)
        return -EINVAL;
    if (guest.vector_count > MAX_VECTORS)
        return -EMSGSIZE;
    if (sending && guest.control_size > MAX_CONTROL_SIZE)
        return -ENOBUFS;
    const GuestVector *vectors = vectors_read(call, guest.vectors, guest.vector_count, &error);
    /* A 32-bit guest's control messages at most double in size on the host. */
    const size_t control_capacity = 2 * min_u64(guest.control_size, MAX_CONTROL_SIZE);
    struct msghdr message = {
        .msg_name = guest.name ? &name : NULL,
        .msg_namelen = !guest.name ? 0
                       : sending   ? min_u64(guest.name_size, sizeof name)
                                   : sizeof name,
        .msg_control = control_capacity ? call_scratch(call, control_capacity) : NULL,
        .msg_controllen = control_capacity,
    };
    if (!error && sending)
        error = copy_in(process, guest.name, &name, message.msg_namelen);
    if (!error && sending)
        error = control_to_host(process, &guest, &message);
    if (error)
        return error;

    const int64_t size =
        transfer(call, &(Transfer){call->host[0], sending, vectors, guest.vector_count,
                                   .flags = flags, .message = &message});
    if (size < 0 || sending)
        return size;
    if (guest.name &&
        copy_out(process, guest.name, &name, min_u64(guest.name_size, message.msg_namelen)))
        return -EFAULT;
    if (guest.name)
        guest.name_size = message.msg_namelen;
    guest.flags = message.msg_flags;
    if (control_to_guest(process, &message, &guest) ||
        layout_write(process, &layout_msghdr, address, &guest))
        return -EFAULT;
    return size;
}

int64_t sys_sendmsg(Call *call)
{
    return exchange_message(call, call->arg[1], true, call->arg[2]);
}

int64_t sys_recvmsg(Call *call)
{
    return exchange_message(call, call->arg[1], false, call->arg[2]);
}

/* Each entry is a msghdr and then the size that went through, padded to a word. */
static int64_t exchange_messages(Call *call, bool sending)
{
    Process *process = call->process;
    const size_t header_size = layout_msghdr.guest_size[process->arch];
    const int flags = call->arg[3];
    if (!call->state)
        call->state = call_scratch(call, sizeof(int64_t));
    for (int64_t *done = call->state;; ++*done, call->progress = 0) {
        if (*done == (int64_t)min_u64(call->arg[2], MAX_VECTORS))
            return *done;
        const GuestAddr entry = call->arg[1] + *done * (header_size + process->word_size);
        const int at_once = *done && (flags & MSG_WAITFORONE) ? MSG_DONTWAIT : 0;
        int64_t size = exchange_message(call, entry, sending, (flags & ~MSG_WAITFORONE) | at_once);
        if (size >= 0 &&
            copy_out(process, entry + header_size, &(uint32_t){size}, sizeof(uint32_t)))
            size = -EFAULT;
        if (size < 0)
            return size == RESULT_PARKED || !*done ? size : *done;
        if (call_timed_out(call))
            return *done + 1;
    }
}

int64_t sys_sendmmsg(Call *call)
{
    return exchange_messages(call, true);
}

int64_t sys_recvmmsg(Call *call)
{
    return call_set_timespec(call, call->data[4]) ? exchange_messages(call, false) : -EINVAL;
}
