/* What threads and processes synchronise by: futexes, System V objects and message queues. */
#pragma once

#include "hle/linux/base/state.h"

/* futex.c */

void futex_cancel_wait(Thread *thread);
/* Marks the thread's robust mutexes as abandoned, and wakes their waiters. */
void futex_release_robust(Thread *thread);
void futex_wake_one(Process *process, GuestAddr address);
void futex_describe_wait(const Thread *thread, char *text, size_t capacity);

/* System calls */

Handler sys_futex, sys_futex_time64, sys_set_robust_list, sys_get_robust_list;
Handler sys_shmat, sys_shmdt, sys_shmctl, sys_msgctl, sys_semctl, sys_semtimedop, sys_msgsnd,
    sys_msgrcv, sys_mq_timedsend, sys_mq_timedreceive;
