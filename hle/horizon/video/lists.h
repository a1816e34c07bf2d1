/* Command lists in flight: they take time, and what they read must stay as it is until they end. */
#pragma once

#include "hle/horizon/horizon.h"

typedef struct CommandList CommandList;

/* Reads a list that the GPU reaches, and queues what it draws. */
CommandList *list_start(Horizon *h, uint32_t address, uint32_t size);
/* About what a console needs for its commands and vertices. Pixels are not counted. */
uint64_t list_duration_ns(const CommandList *list);
/* Reports what has changed meanwhile, and frees it. */
void list_finish(Horizon *h, CommandList *list);

/* Reports it if the list reads the buffer that starts there, which `thread` is freeing. */
void list_check_free(Horizon *h, CommandList *list, const GuestThread *thread, uint32_t address);
