/* What the socket calls share. Addresses have the same layout everywhere. */
#pragma once

#include "hle/linux/files/files.h"

/* Copies out as much of `value` as the int at `size_at` allows, and stores its real size there. */
MUST_CHECK int socket_return_value(Process *process, GuestAddr address, GuestAddr size_at,
                                   const void *value, socklen_t size);
