/* Chooses a region's register map. */
#pragma once

#include "core/engine/shared/blocks.h"
#include "core/engine/x86/register_map.h"

/* What each map is weighed against. All are counts along the recorded path. */
typedef struct Usage {
    unsigned accesses[GUEST_REGISTERS];
    unsigned fresh_reads[GUEST_REGISTERS]; /* of a value that the region has written */
    unsigned crossings;                    /* between the new code and code with the usual map */
    MapId neighbour;       /* the map of earlier traces that it is joined to, if it is another */
    unsigned to_neighbour; /* crossings */
} Usage;

/* For `visits` to a block, in a region that writes the registers `written`. */
void usage_add(Usage *usage, const RegisterUse *use, uint32_t written, unsigned visits);
MapId map_choose(const Usage *usage);
