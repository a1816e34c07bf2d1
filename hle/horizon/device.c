/* Guest memory as devices and services see it. */
#include "hle/horizon/horizon.h"

#include <string.h>

uint32_t virtual_address(uint32_t physical)
{
    const uint32_t linear_size = 256 << 20;
    if (physical - VRAM_PHYSICAL < VRAM_SIZE)
        return physical - VRAM_PHYSICAL + VRAM_START;
    return physical - LINEAR_PHYSICAL < linear_size ? physical - LINEAR_PHYSICAL + LINEAR_START : 0;
}

void device_read(Horizon *h, uint32_t address, void *out, size_t size)
{
    if (!mem_peek(h->memory, address, out, size))
        memset(out, 0, size);
}

void device_write(Horizon *h, uint32_t address, const void *data, size_t size)
{
    bool arrived = mem_poke(h->memory, address, data, size);
    (void)arrived;
}

uint32_t device_word(Horizon *h, uint32_t address)
{
    uint32_t word;
    device_read(h, address, &word, sizeof word);
    return word;
}
