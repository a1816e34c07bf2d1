/* What a guest system tells --check heap of the devices that read its memory. */
#pragma once

#include "core/machine/machine.h"

/*
 * A device, such as "the GPU", starts to read memory. If the check is on and the memory has been
 * freed, that is reported. The range may be more than the device needs, so its end is not judged.
 */
void heap_note_device_read(Machine *machine, const char *device, GuestAddr start, uint64_t size);
