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

void device_update(Horizon *h, uint32_t address, const void *data, size_t size)
{
    const uint8_t *new = data;
    uint8_t old[GUEST_PAGE_SIZE];
    device_read(h, address, old, size);
    if (memcmp(old, new, size) == 0)
        return;
    size_t first = 0, end = size;
    while (old[first] == new[first])
        first++;
    while (old[end - 1] == new[end - 1])
        end--;
    device_write(h, address + (uint32_t)first, new + first, end - first);
}

uint32_t device_word(Horizon *h, uint32_t address)
{
    uint32_t word;
    device_read(h, address, &word, sizeof word);
    return word;
}
