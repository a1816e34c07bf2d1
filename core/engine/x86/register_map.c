/* The table of register maps, and the moves from one to another. */
#include "core/engine/x86/runtime.h"

#include "core/engine/shared/windows.h"

#include <string.h>

enum {
    MAX_MAPS = 4096
};

/* By how often compiled code uses them. */
static const RegisterMap most_used[] = {
    [ARCH_ARM] = {{0, 13, 4, 5, 3, 2, 1, 6, 7, 12}},
    [ARCH_AARCH64] = {{0, 31, 19, 20, 1, 2, 3, 4, 21, 5}},
};

static struct {
    size_t count;
    HostRegister usual_hosts[NO_GUEST + 1], other_hosts[NO_GUEST + 1];
    RegisterMap all[MAX_MAPS];
} maps;

uint64_t *usual_places[GUEST_REGISTERS];

HostRegister pin_register(size_t pin)
{
    static const HostRegister registers[PINNED_REGISTERS] = {RBX, R12, R13, R14, RSI,
                                                             RDI, R8,  R9,  R10, R11};
    return registers[pin];
}

size_t mapped_pins(void)
{
    return windows.upper_bits ? OFFSET_PIN : PINNED_REGISTERS;
}

static const HostRegister *fill_hosts(HostRegister *hosts, MapId id)
{
    for (size_t i = 0; i < GUEST_REGISTERS; i++)
        hosts[i] = NO_REGISTER;
    for (size_t pin = 0; pin < PINNED_REGISTERS; pin++)
        hosts[maps.all[id].guest[pin]] = pin_register(pin);
    return hosts;
}

const HostRegister *map_hosts(MapId id)
{
    return id == USUAL_MAP ? maps.usual_hosts : fill_hosts(maps.other_hosts, id);
}

uint32_t map_scratch(MapId id)
{
    uint32_t scratch = 1U << RAX | 1U << RCX | 1U << RDX;
    for (size_t pin = 0; id != USUAL_MAP && pin < mapped_pins(); pin++)
        scratch |= (uint32_t)(maps.all[id].guest[pin] == NO_GUEST) << pin_register(pin);
    return scratch;
}

void maps_reset(void)
{
    maps.all[USUAL_MAP] = most_used[engine.config.arch];
    if (mapped_pins() == OFFSET_PIN)
        maps.all[USUAL_MAP].guest[OFFSET_PIN] = NO_GUEST;
    maps.count = 1;
    fill_hosts(maps.usual_hosts, USUAL_MAP);
    for (size_t i = 0; i < GUEST_REGISTERS; i++)
        usual_places[i] = &native.registers[i];
    for (size_t pin = 0; pin < mapped_pins(); pin++)
        usual_places[maps.all[USUAL_MAP].guest[pin]] = &native.pins[pin];
}

const RegisterMap *map_of(MapId id)
{
    return &maps.all[id];
}

size_t map_count(void)
{
    return maps.count;
}

MapId map_add(const RegisterMap *map)
{
    if (maps.count == MAX_MAPS)
        return USUAL_MAP;
    maps.all[maps.count] = *map;
    return (MapId)maps.count++;
}

MapId map_intern(const RegisterMap *map)
{
    for (size_t id = 0; id < maps.count; id++) {
        if (memcmp(&maps.all[id], map, sizeof *map) == 0)
            return (MapId)id;
    }
    return map_add(map);
}

unsigned maps_difference(const RegisterMap *a, const RegisterMap *b)
{
    unsigned count = 0;
    for (size_t pin = 0; pin < PINNED_REGISTERS; pin++)
        count += a->guest[pin] != b->guest[pin];
    return count;
}

/* All stores come first, since a guest register may be moving between two pinned ones. */
void emit_change_of_map(MapId from, MapId to)
{
    if (from == to)
        return;
    const uint8_t *old = map_of(from)->guest;
    const uint8_t *new = map_of(to)->guest;
    unsigned size = engine_is_64_bit() ? 8 : 4;
    for (size_t pin = 0; pin < PINNED_REGISTERS; pin++) {
        if (old[pin] != new[pin] && old[pin] != NO_GUEST)
            store_bytes(state_at(&native.registers[old[pin]]), in_register(pin_register(pin)),
                        size);
    }
    for (size_t pin = 0; pin < PINNED_REGISTERS; pin++) {
        if (old[pin] != new[pin] && new[pin] != NO_GUEST)
            load_bytes(pin_register(pin), state_at(&native.registers[new[pin]]), size);
    }
    store_bytes(state_at(&native.map), immediate(to), sizeof native.map);
}

void pins_store(void)
{
    const uint8_t *guest = map_of((MapId)native.map)->guest;
#pragma GCC unroll 10
    for (size_t pin = 0; pin < PINNED_REGISTERS; pin++) {
        if (guest[pin] != NO_GUEST)
            native.registers[guest[pin]] = native.pins[pin];
    }
}

void pins_load(void)
{
    const uint8_t *guest = map_of((MapId)native.map)->guest;
#pragma GCC unroll 10
    for (size_t pin = 0; pin < PINNED_REGISTERS; pin++) {
        if (guest[pin] != NO_GUEST)
            native.pins[pin] = native.registers[guest[pin]];
    }
}
