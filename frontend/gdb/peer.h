/* Which user is at the other end of a TCP connection on this machine. */
#pragma once

#include <sys/types.h>

/* Returns 0 or an errno, which is ENOTCONN if the other end has closed its socket. */
int peer_user(int connection, uid_t *user);
