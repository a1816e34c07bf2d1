/* cfg:nor, the flash memory that holds the DS mode's settings. Some libraries open it unasked. */
#include "hle/horizon/services/services.h"

static const Command commands[] = {
    NO_EFFECT(0x01, Initialize, IN(U32), "it only readies the chip for other commands"),
    NO_EFFECT(0x02, Shutdown, IN(), "it only readies the chip for other commands"),
};

const Service nor_service = {"cfg:nor", COMMANDS(commands)};
