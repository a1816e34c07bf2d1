/* ac, the wireless connection, which the console has unless --network is off. */
#include "hle/horizon/kernel/sync.h"
#include "hle/horizon/net/policy.h"
#include "hle/horizon/progress.h"
#include "hle/horizon/services/services.h"

#include <string.h>

#define RESULT_NOT_CONNECTED 0xe0a09d2eU

enum {
    CONFIG_SIZE = 0x200,
    STATUS_DISCONNECTED = 1,
    STATUS_CONNECTED = 3
};

static const char network_name[32] = "faultline";

/* Programs ask in a tight loop until there is a connection. */
static Result get_wifi_status(Horizon *h, IpcRequest *request)
{
    request->out[0].number = network_is_on(h);
    if (network_is_on(h))
        return RESULT_OK;
    progress_note_polling(h, AWAITED_NETWORK);
    request->delay_ns = NS_PER_MS;
    return RESULT_OK;
}

static Result get_status(Horizon *h, IpcRequest *request)
{
    Result result = get_wifi_status(h, request);
    request->out[0].number = network_is_on(h) ? STATUS_CONNECTED : STATUS_DISCONNECTED;
    return result;
}

static Result is_connected(Horizon *h, IpcRequest *request)
{
    request->out[0].number = network_is_on(h);
    return RESULT_OK;
}

/* For a command whose answer is 0 once there is a connection. */
static Result need_connection(Horizon *h, IpcRequest *request)
{
    (void)request;
    return network_is_on(h) ? RESULT_OK : RESULT_NOT_CONNECTED;
}

static Result get_network_name(Horizon *h, IpcRequest *request)
{
    request->out[0] = (Value){.data = network_name, .size = sizeof network_name};
    return need_connection(h, request);
}

static Result get_network_name_length(Horizon *h, IpcRequest *request)
{
    request->out[0].number = strlen(network_name);
    return need_connection(h, request);
}

/* Its contents are the service's secret, and no setting changes the connection. */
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
    COMMAND(0x05, GetConnectResult, need_connection, IN(PID), OUT()),
    COMMAND(0x08, CloseAsync, end_at_once, IN(PID, HANDLE), OUT()),
    NO_EFFECT(0x09, GetCloseResult, IN(PID), "the connection is as --network says"),
    ANSWER(0x0a, GetLastErrorCode, IN(), OUT(U32), 0),
    ANSWER(0x0b, GetLastDetailErrorCode, IN(), OUT(U32), 0),
    COMMAND(0x0c, GetStatus, get_status, IN(), OUT(U32)),
    COMMAND(0x0d, GetWifiStatus, get_wifi_status, IN(), OUT(U32)),
    COMMAND(0x22, SetAllowApType, make_config, IN(U32, STATIC), OUT(STATIC)),
    COMMAND(0x25, SetNetworkArea, make_config, IN(U32, STATIC), OUT(STATIC)),
    COMMAND(0x2d, SetRequestEulaVersion, make_config, IN(U32, U32, STATIC), OUT(STATIC)),
    COMMAND(0x33, GetSecurityMode, need_connection, IN(), OUT(U32)),
    COMMAND(0x34, GetSSID, get_network_name, IN(), OUT(STATIC)),
    COMMAND(0x35, GetSSIDLength, get_network_name_length, IN(), OUT(U32)),
    ANSWER(0x36, GetProxyEnable, IN(), OUT(U32), false),
    REFUSE(0x38, GetProxyPort, IN(), RESULT_NOT_CONNECTED),
    REFUSE(0x39, GetProxyHost, IN(), RESULT_NOT_CONNECTED),
    REFUSE(0x3a, GetProxyUserName, IN(), RESULT_NOT_CONNECTED),
    REFUSE(0x3b, GetProxyPassword, IN(), RESULT_NOT_CONNECTED),
    COMMAND(0x3e, IsConnected, is_connected, IN(U32, PID), OUT(U32)),
    NO_EFFECT(0x40, SetClientVersion, IN(U32, PID), "every version is served alike"),
};

const Service ac_service = {"ac", COMMANDS(commands)};
