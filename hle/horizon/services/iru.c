/* ir:u, the infrared port, with nothing in front of it. */
#include "hle/horizon/services/services.h"

#define UNSEEN "nothing is there to see it"

static const Command commands[] = {
    NO_EFFECT(0x01, Initialize, IN(), UNSEEN),
    NO_EFFECT(0x02, Shutdown, IN(), UNSEEN),
    NO_EFFECT(0x03, StartSendTransfer, IN(U32, BUFFER_R), UNSEEN),
    NO_EFFECT(0x04, WaitSendTransfer, IN(), UNSEEN),
    NO_EFFECT(0x0b, SetIRLEDState, IN(U32), UNSEEN),
    ANSWER(0x0c, GetIRLEDRecvState, IN(), OUT(U32), false),
};

const Service iru_service = {"ir:u", COMMANDS(commands)};
