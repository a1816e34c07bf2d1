/* Events, timers, mutexes and semaphores. */
#pragma once

#include "hle/horizon/kernel/thread.h"

typedef enum ResetType {
    RESET_ONE_SHOT, /* cleared by the thread that it wakes */
    RESET_STICKY,
    RESET_PULSE, /* wakes those that wait now */
} ResetType;

typedef struct KernelEvent {
    Object object;
    ResetType reset;
    bool signalled;
} KernelEvent;

extern const ObjectType event_type, timer_type;

KernelEvent *event_create(Horizon *h, ResetType reset, const char *purpose);
/* Accepts NULL. */
void event_signal(Horizon *h, KernelEvent *event);
/* Makes `slot` hold the program's event, which a device is to signal, or nothing. */
void event_register(Horizon *h, KernelEvent **slot, Object *event, const char *purpose);

bool timer_is_running(Object *object);

Object *mutex_create(Horizon *h);
Object *semaphore_create(Horizon *h, int32_t count, int32_t maximum);

/* These two take any object, and pass over those that are no mutex. */
const Thread *mutex_holder(Object *object);
void mutex_inherit_priority(Object *object, const Thread *waiter);

void mutexes_abandon(Horizon *h, Thread *thread);
