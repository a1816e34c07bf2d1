/*
 * Which guest registers are in host registers. Plain blocks share one map. A hot region may have
 * its own, and then it changes maps wherever control enters or leaves it. `native.map` always names
 * the map in force, so a request or a fault finds every register from any place.
 */
#pragma once

#include "core/engine/ir/ir.h"
#include "core/engine/x86/assembler.h"

enum {
    PINNED_REGISTERS = 10,
    /* The first ones are in registers that C functions preserve. */
    PRESERVED_PINNED = 4,
    /* Where there is an upper window, this one holds its offset, and every map has NO_GUEST. */
    OFFSET_PIN = PINNED_REGISTERS - 1,
    USUAL_MAP = 0,
    FIRST_REGISTER_PIN = 0, /* where that map has r0 or x0 */
    /* In a pinned register that the region uses as one more scratch register. */
    NO_GUEST = GUEST_REGISTERS,
};

typedef uint16_t MapId;

/* The guest register in each pinned register. SP has the same pinned register in every map. */
typedef struct RegisterMap {
    uint8_t guest[PINNED_REGISTERS];
} RegisterMap;

HostRegister pin_register(size_t pin);
/* How many pinned registers a map can use. They are the first ones. */
size_t mapped_pins(void);

/* Leaves only the usual map. */
void maps_reset(void);
const RegisterMap *map_of(MapId id);
/* For each guest register, its host register or NO_REGISTER. Good until the next call. */
const HostRegister *map_hosts(MapId id);
/* A bit for each host register that is scratch under the map. */
uint32_t map_scratch(MapId id);
/* How many maps there are. Their numbers start at 0. */
size_t map_count(void);
/* The usual map if there is no room for another. */
MapId map_intern(const RegisterMap *map);
/* The same, for a map that is known to be new. */
MapId map_add(const RegisterMap *map);
unsigned maps_difference(const RegisterMap *a, const RegisterMap *b);

/* Leaves the host's flags and the scratch registers as they are. */
void emit_change_of_map(MapId from, MapId to);

/* Where each guest register is while C serves a request that was made under the usual map. */
extern uint64_t *usual_places[GUEST_REGISTERS];

/* From `native.pins` to `native.registers`, and back, by the map in force. */
void pins_store(void);
void pins_load(void);
