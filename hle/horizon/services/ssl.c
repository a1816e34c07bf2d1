/* ssl:C. Most programs come here only for random numbers, and its TLS is not implemented. */
#include "hle/horizon/services/services.h"

static const Command commands[] = {
    NO_EFFECT(0x01, Initialize, IN(PID), "there is one client"),
    COMMAND(0x11, GenerateRandomData, generate_random_bytes, IN(U32, BUFFER_W), OUT()),
};

const Service ssl_service = {"ssl:C", COMMANDS(commands)};
