/* The applet manager's mailbox, through which the system and applets talk to the program. */
#pragma once

#include "hle/horizon/kernel/object.h"

enum {
    MAX_PARAMETER_SIZE = 0x1000
};

typedef enum AptMessage {
    APT_WAKE_UP = 1,
    APT_REQUEST,
    APT_RESPONSE,
    APT_MESSAGE = 5,
    APT_WAKE_UP_AFTER_EXIT = 10,
    APT_WAKE_UP_AFTER_PAUSE,
    APT_SYSTEM_REQUEST = 16,
} AptMessage;

/* Replaces any that is unread, and takes over the reference to `object`, which may be NULL. */
void apt_post(Horizon *h, uint32_t sender, AptMessage message, const void *data, uint32_t size,
              void *object);
