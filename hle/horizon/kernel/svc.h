/* The supervisor calls that the kernel serves. system/svc.def gives their numbers. */
#pragma once

#include "hle/horizon/kernel/thread.h"

enum {
    SVC_REGISTERS = 6
};

/* `r` holds r0 to r5, in and out. The result goes to r0. */
typedef Result SvcHandler(Horizon *h, Thread *caller, uint32_t *r);

/* memory.c */
SvcHandler svc_control_memory, svc_control_process_memory, svc_query_memory,
    svc_query_process_memory, svc_maintain_cache, svc_create_block, svc_map_block, svc_unmap_block;
SvcHandler svc_control_process, svc_map_process_memory, svc_unmap_process_memory;
/* exceptions.c */
SvcHandler svc_backdoor, svc_custom_backdoor;
/* thread.c */
SvcHandler svc_create_thread, svc_exit_thread, svc_sleep_thread, svc_get_priority, svc_set_priority,
    svc_get_ideal_core, svc_get_affinity, svc_get_core, svc_get_thread_id, svc_get_thread_info,
    svc_open_thread, svc_get_thread_list;
/* sync.c */
SvcHandler svc_create_event, svc_signal_event, svc_clear_event, svc_create_timer, svc_set_timer,
    svc_cancel_timer, svc_clear_timer, svc_create_mutex, svc_release_mutex, svc_create_semaphore,
    svc_release_semaphore;
/* wait.c */
SvcHandler svc_wait, svc_wait_many, svc_create_arbiter, svc_arbitrate;
/* ipc.c */
SvcHandler svc_send_request;
/* process.c */
SvcHandler svc_close_handle, svc_duplicate_handle, svc_get_handle_info, svc_get_tick,
    svc_get_system_info, svc_get_process_info, svc_get_process_id, svc_open_process,
    svc_get_process_list, svc_get_resource_limit, svc_get_limit_values, svc_get_current_values;
