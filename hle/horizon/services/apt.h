/* The applet manager's mailbox, through which the system and applets talk to the program. */
#pragma once

#include "hle/horizon/kernel/object.h"

enum {
    MAX_PARAMETER_SIZE = 0x1000,
    APT_HOME_MENU = 0x101, /* as a sender */
};

typedef enum AptMessage {
    APT_WAKE_UP = 1,
    APT_REQUEST,
    APT_RESPONSE,
    APT_MESSAGE = 5,
    APT_WAKE_UP_AFTER_EXIT = 10,
    APT_WAKE_UP_AFTER_PAUSE,
    APT_WAKE_UP_TO_CLOSE,
    APT_SYSTEM_REQUEST = 16,
} AptMessage;

typedef enum AptNotification {
    APT_HOME_BUTTON = 1,
    APT_SLEEP_QUERY = 3,
    APT_SLEEP_ENTER = 5,
    APT_SLEEP_WAKE_UP,
    APT_ORDER_TO_CLOSE = 11,
} AptNotification;

/* Whether the program has started up, and has no applet open. */
bool apt_is_in_foreground(const Horizon *h);
void apt_notify(Horizon *h, AptNotification notification);

/* Replaces any that is unread, and takes over the reference to `object`, which may be NULL. */
void apt_post(Horizon *h, uint32_t sender, AptMessage message, const void *data, uint32_t size,
              void *object);
