/* Keeps the masks through which generated code finds poison. */
#include "core/engine/shared/shadow_places.h"

#include "core/engine/shared/state.h"

ShadowPlaces shadow_places;

/* With no mask, every test reads the bits of the lowest addresses, where no block lies. */
void engine_ignore_poison(bool ignores)
{
    const unsigned address_bits = engine_is_64_bit() ? SHADOW_ADDRESS_BITS : ADDRESS_BITS_ARM;
    const uint64_t mask = ignores ? 0 : ((uint64_t)1 << address_bits) / 8 - 1;
    shadow_places.poison_byte_mask = mask;
    shadow_places.poison_word_mask = align_down(mask, sizeof(uint64_t));
}
