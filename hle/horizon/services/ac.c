/* ac, the wireless connection, of which this console has none. */
#include "hle/horizon/kernel/sync.h"
#include "hle/horizon/progress.h"
#include "hle/horizon/services/services.h"

#define RESULT_NOT_CONNECTED 0xe0a09d2eU

enum {
    CONFIG_SIZE = 0x200,
    STATUS_DISCONNECTED = 1
};

/* Programs ask in a tight loop until there is a connection. */
static Result get_wifi_status(Horizon *h, IpcRequest *request)
{
    progress_note_polling(h, AWAITED_NETWORK);
    request->delay_ns = NS_PER_MS;
    return RESULT_OK;
}

static Result get_status(Horizon *h, IpcRequest *request)
{
    request->out[0].number = STATUS_DISCONNECTED;
    return get_wifi_status(h, request);
}

/* Its contents are the service's secret, and no setting leads to a connection. */
static Result make_config(Horizon *h, IpcRequest *request)
{
    (void)h;
    request->out[0].size = CONFIG_SIZE;
    return RESULT_OK;
}

static Result end_at_once(Horizon *h, IpcRequest *request)
{
    event_signal(h, object_as(request->in[1].object, &event_type));
    return RESULT_OK;
}

static const Command commands[] = {
    COMMAND(0x01, CreateDefaultConfig, make_config, IN(), OUT(STATIC)),
    COMMAND(0x04, ConnectAsync, end_at_once, IN(PID, HANDLE, STATIC), OUT()),
    REFUSE(0x05, GetConnectResult, IN(PID), RESULT_NOT_CONNECTED),
    COMMAND(0x08, CloseAsync, end_at_once, IN(PID, HANDLE), OUT()),
    NO_EFFECT(0x09, GetCloseResult, IN(PID), "nothing was open"),
    ANSWER(0x0a, GetLastErrorCode, IN(), OUT(U32), 0),
    ANSWER(0x0b, GetLastDetailErrorCode, IN(), OUT(U32), 0),
    COMMAND(0x0c, GetStatus, get_status, IN(), OUT(U32)),
    COMMAND(0x0d, GetWifiStatus, get_wifi_status, IN(), OUT(U32)),
    COMMAND(0x22, SetAllowApType, make_config, IN(U32, STATIC), OUT(STATIC)),
    COMMAND(0x25, SetNetworkArea, make_config, IN(U32, STATIC), OUT(STATIC)),
    COMMAND(0x2d, SetRequestEulaVersion, make_config, IN(U32, U32, STATIC), OUT(STATIC)),
    REFUSE(0x33, GetSecurityMode, IN(), RESULT_NOT_CONNECTED),
    REFUSE(0x34, GetSSID, IN(), RESULT_NOT_CONNECTED),
    REFUSE(0x35, GetSSIDLength, IN(), RESULT_NOT_CONNECTED),
    ANSWER(0x36, GetProxyEnable, IN(), OUT(U32), false),
    REFUSE(0x38, GetProxyPort, IN(), RESULT_NOT_CONNECTED),
    REFUSE(0x39, GetProxyHost, IN(), RESULT_NOT_CONNECTED),
    REFUSE(0x3a, GetProxyUserName, IN(), RESULT_NOT_CONNECTED),
    REFUSE(0x3b, GetProxyPassword, IN(), RESULT_NOT_CONNECTED),
    ANSWER(0x3e, IsConnected, IN(U32, PID), OUT(U32), false),
    NO_EFFECT(0x40, SetClientVersion, IN(U32, PID), "every version is served alike"),
};

const Service ac_service = {"ac", COMMANDS(commands)};
