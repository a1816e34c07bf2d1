/* ir:rst, the C stick and the ZL and ZR buttons, which only a New 3DS has. */
#include "hle/horizon/services/hid.h"
#include "hle/horizon/services/services.h"

static Result get_handles(Horizon *h, IpcRequest *request)
{
    request->out[0].object = hid_stick_block(h);
    request->out[1].object = hid_stick_event(h);
    return RESULT_OK;
}

static const Command commands[] = {
    COMMAND(0x01, GetHandles, get_handles, IN(), OUT(HANDLE, HANDLE)),
    NO_EFFECT(0x02, Initialize, IN(U32, U32), "a sample comes with every frame"),
    NO_EFFECT(0x03, Shutdown, IN(), "a sample comes with every frame"),
};

const Service irrst_service = {"ir:rst", COMMANDS(commands)};
