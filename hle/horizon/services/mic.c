/* mic:u, the microphone. Its settings work, and it records nothing. */
#include "hle/horizon/kernel/sync.h"
#include "hle/horizon/services/services.h"

typedef struct Mic {
    uint8_t gain, power, clamp;
} Mic;

/* Defines the commands that set and get one. */
#define SETTING(name)                                                                              \
    static Result set_##name(Horizon *h, IpcRequest *request)                                      \
    {                                                                                              \
        STATE(h, mic)->name = (uint8_t)request->in[0].number;                                      \
        return RESULT_OK;                                                                          \
    }                                                                                              \
    static Result get_##name(Horizon *h, IpcRequest *request)                                      \
    {                                                                                              \
        request->out[0].number = STATE(h, mic)->name;                                              \
        return RESULT_OK;                                                                          \
    }

SETTING(gain)
SETTING(power)
SETTING(clamp)

static Result get_event(Horizon *h, IpcRequest *request)
{
    request->out[0].object = event_create(h, RESET_ONE_SHOT, "samples from the microphone");
    return RESULT_OK;
}

#define SILENT "no samples arrive"

static const Command commands[] = {
    NO_EFFECT(0x01, MapSharedMem, IN(U32, HANDLE), SILENT),
    NO_EFFECT(0x02, UnmapSharedMem, IN(), SILENT),
    STUB(0x03, StartSampling, IN(U32, U32, U32, U32, U32), OUT(), SILENT),
    NO_EFFECT(0x04, AdjustSampling, IN(U32), SILENT),
    NO_EFFECT(0x05, StopSampling, IN(), SILENT),
    ANSWER(0x06, IsSampling, IN(), OUT(U32), false),
    COMMAND(0x07, GetEventHandle, get_event, IN(), OUT(HANDLE)),
    COMMAND(0x08, SetGain, set_gain, IN(U32), OUT()),
    COMMAND(0x09, GetGain, get_gain, IN(), OUT(U32)),
    COMMAND(0x0a, SetPower, set_power, IN(U32), OUT()),
    COMMAND(0x0b, GetPower, get_power, IN(), OUT(U32)),
    COMMAND(0x0d, SetClamp, set_clamp, IN(U32), OUT()),
    COMMAND(0x0e, GetClamp, get_clamp, IN(), OUT(U32)),
    NO_EFFECT(0x0f, SetAllowShellClosed, IN(U32), "the console stays open"),
};

const Service mic_service = {"mic:u", COMMANDS(commands)};
