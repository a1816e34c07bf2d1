/* ndm:u, which schedules background network tasks. None of them runs here. */
#include "hle/horizon/services/services.h"

enum {
    DAEMON_IDLE = 1,
    DEFAULT_DAEMONS = 0x9,
    INTERVAL_SECONDS = 30
};

typedef struct Ndm {
    uint32_t exclusive_state, scan_interval;
} Ndm;

static Result enter_exclusive_state(Horizon *h, IpcRequest *request)
{
    STATE(h, ndm)->exclusive_state = (uint8_t)request->in[0].number;
    return RESULT_OK;
}

static Result leave_exclusive_state(Horizon *h, IpcRequest *request)
{
    (void)request;
    STATE(h, ndm)->exclusive_state = 0;
    return RESULT_OK;
}

static Result get_exclusive_state(Horizon *h, IpcRequest *request)
{
    request->out[0].number = STATE(h, ndm)->exclusive_state;
    return RESULT_OK;
}

static Result set_scan_interval(Horizon *h, IpcRequest *request)
{
    STATE(h, ndm)->scan_interval = (uint32_t)request->in[0].number;
    return RESULT_OK;
}

static Result get_scan_interval(Horizon *h, IpcRequest *request)
{
    uint32_t interval = STATE(h, ndm)->scan_interval;
    request->out[0].number = interval ? interval : INTERVAL_SECONDS;
    return RESULT_OK;
}

#define IDLE "no background task runs"

static const Command commands[] = {
    COMMAND(0x01, EnterExclusiveState, enter_exclusive_state, IN(U32, PID), OUT()),
    COMMAND(0x02, LeaveExclusiveState, leave_exclusive_state, IN(PID), OUT()),
    COMMAND(0x03, GetExclusiveState, get_exclusive_state, IN(), OUT(U32)),
    NO_EFFECT(0x04, LockState, IN(PID), "no other program changes the state"),
    NO_EFFECT(0x05, UnlockState, IN(PID), "no other program changes the state"),
    NO_EFFECT(0x06, SuspendDaemons, IN(U32), IDLE),
    NO_EFFECT(0x07, ResumeDaemons, IN(U32), IDLE),
    NO_EFFECT(0x08, SuspendScheduler, IN(U32), IDLE),
    NO_EFFECT(0x09, ResumeScheduler, IN(), IDLE),
    ANSWER(0x0a, GetCurrentState, IN(), OUT(U32), 0),
    ANSWER(0x0d, QueryStatus, IN(U32), OUT(U32), DAEMON_IDLE),
    COMMAND(0x10, SetScanInterval, set_scan_interval, IN(U32), OUT()),
    COMMAND(0x11, GetScanInterval, get_scan_interval, IN(), OUT(U32)),
    ANSWER(0x13, GetRetryInterval, IN(), OUT(U32), INTERVAL_SECONDS),
    NO_EFFECT(0x14, OverrideDefaultDaemons, IN(U32), IDLE),
    NO_EFFECT(0x15, ResetDaemons, IN(), IDLE),
    ANSWER(0x16, GetDefaultDaemons, IN(), OUT(U32), DEFAULT_DAEMONS),
    NO_EFFECT(0x17, ClearMacFilter, IN(), IDLE),
};

const Service ndm_service = {"ndm:u", COMMANDS(commands)};
