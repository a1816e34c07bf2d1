/* Where the checks of memory keep their shadows, for generated code to read as static variables. */
#pragma once

#include "core/base/base.h"

typedef struct ShadowPlaces {
    /* A byte for each address: see definedness/shadow.h. */
    uint8_t *definedness;
    GuestAddr address_mask;
    /* A bit for each: see probes_on_poisoned_access. */
    const uint8_t *poison;
    uint64_t poison_byte_mask, poison_word_mask; /* for an address that is divided by 8 */
} ShadowPlaces;

extern ShadowPlaces shadow_places;
