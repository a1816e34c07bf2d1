/* What the socket calls share. Addresses have the same layout everywhere. */
#pragma once

#include "hle/linux/files/files.h"

/* Copies out as much of `value` as the int at `size_at` allows, and stores its real size there. */
MUST_CHECK int socket_return_value(Process *process, GuestAddr address, GuestAddr size_at,
                                   const void *value, socklen_t size);

/* System calls */

Handler sys_sendto, sys_recvfrom, sys_sendmsg, sys_recvmsg, sys_sendmmsg, sys_recvmmsg;
Handler sys_getsockname, sys_getpeername, sys_connect, sys_accept4, sys_setsockopt, sys_getsockopt;
