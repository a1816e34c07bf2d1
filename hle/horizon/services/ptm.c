/* ptm, power and time: the console lies open on its charger, and has never been carried. */
#include "hle/horizon/services/services.h"

static Result get_step_history(Horizon *h, IpcRequest *request)
{
    const Value *steps = &request->in[2];
    return mem_fill(h->memory, steps->address, 0, steps->size) ? RESULT_OK : RESULT_BAD_POINTER;
}

static Result get_time(Horizon *h, IpcRequest *request)
{
    request->out[0].number = host_realtime_ns(h->run->host) / NS_PER_MS - MS_FROM_1970_TO_2000;
    return RESULT_OK;
}

/* The other bit is for the L2 cache. */
static Result configure_cpu(Horizon *h, IpcRequest *request)
{
    set_fast_clock(h, request->in[0].number & 1);
    return RESULT_OK;
}

static const Command commands[] = {
    ANSWER(0x005, GetAdapterState, IN(), OUT(U32), true),
    ANSWER(0x006, GetShellState, IN(), OUT(U32), true),
    ANSWER(0x007, GetBatteryLevel, IN(), OUT(U32), 5),
    ANSWER(0x008, GetBatteryChargeState, IN(), OUT(U32), false),
    ANSWER(0x009, GetPedometerState, IN(), OUT(U32), false),
    COMMAND(0x00b, GetStepHistory, get_step_history, IN(U32, U64, BUFFER_W), OUT()),
    ANSWER(0x00c, GetTotalStepCount, IN(), OUT(U32), 0),
    COMMAND(0x401, GetSystemTime, get_time, IN(), OUT(U64)),
    COMMAND(0x407, ShutdownAsync, order_to_close, IN(U32, U64), OUT()),
    COMMAND(0x409, RebootAsync, order_to_close, IN(U64), OUT()),
    COMMAND(0x40a, CheckNew3DS, check_new_3ds, IN(), OUT(U32)),
    COMMAND(0x816, GetRtcTime, get_time, IN(), OUT(U64)),
    COMMAND(0x818, ConfigureNew3DSCPU, configure_cpu, IN(U32), OUT()),
};

const Service ptm_service = {"ptm", COMMANDS(commands)};
