/* Memory that is handed out in pieces, and given back all at once when nothing holds it. */
#pragma once

#include "core/base/arena.h"

typedef struct Pool Pool;

/* Its caller holds it. */
Pool *pool_create(Arena *arena);
Pool *pool_retain(Pool *pool);
/* Takes NULL too. */
void pool_release(Pool *pool);

/* Not zeroed. */
void *pool_allocate(Pool *pool, size_t size);
/* How much it has taken from the arena. */
size_t pool_bytes(const Pool *pool);
