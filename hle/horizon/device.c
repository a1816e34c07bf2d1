/* Guest memory as devices and services see it. */
#include "hle/horizon/horizon.h"

#include <string.h>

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
