/* nwm::EXT, the wireless switch. */
#include "hle/horizon/services/services.h"

static const Command commands[] = {
    NO_EFFECT(0x08, ControlWirelessEnabled, IN(U32), "no network is in reach either way"),
};

const Service nwm_service = {"nwm::EXT", COMMANDS(commands)};
