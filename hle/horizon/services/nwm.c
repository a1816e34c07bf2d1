/* nwm::EXT, the wireless switch. */
#include "hle/horizon/services/services.h"

static const Command commands[] = {
    NO_EFFECT(0x08, ControlWirelessEnabled, IN(U32), "the connection is as --network says"),
};

const Service nwm_service = {"nwm::EXT", COMMANDS(commands)};
