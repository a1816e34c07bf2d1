/* http:C on a console with no connection: a request can be put together, and then fails. */
#include "hle/horizon/services/services.h"

#define RESULT_NO_NETWORK 0xd8a0a046U
#define UNSENT "no request is sent"

static const Command commands[] = {
    NO_EFFECT(0x01, Initialize, IN(U32, PID, HANDLE), UNSENT),
    ANSWER(0x02, CreateContext, IN(U32, U32, BUFFER_R), OUT(U32), 1),
    NO_EFFECT(0x03, CloseContext, IN(U32), UNSENT),
    NO_EFFECT(0x04, CancelConnection, IN(U32), UNSENT),
    REFUSE(0x05, GetRequestState, IN(U32), RESULT_NO_NETWORK),
    ANSWER(0x06, GetDownloadSizeState, IN(U32), OUT(U32, U32), 0, 0),
    NO_EFFECT(0x08, InitializeConnectionSession, IN(U32, PID), UNSENT),
    REFUSE(0x09, BeginRequest, IN(U32), RESULT_NO_NETWORK),
    REFUSE(0x0b, ReceiveData, IN(U32, U32, BUFFER_W), RESULT_NO_NETWORK),
    REFUSE(0x0c, ReceiveDataTimeout, IN(U32, U32, U64, BUFFER_W), RESULT_NO_NETWORK),
    NO_EFFECT(0x0e, SetProxyDefault, IN(U32), UNSENT),
    NO_EFFECT(0x11, AddRequestHeaderField, IN(U32, U32, U32, STATIC, BUFFER_R), UNSENT),
    NO_EFFECT(0x12, AddPostDataAscii, IN(U32, U32, U32, STATIC, BUFFER_R), UNSENT),
    NO_EFFECT(0x13, AddPostDataBinary, IN(U32, U32, U32, STATIC, BUFFER_R), UNSENT),
    NO_EFFECT(0x14, AddPostDataRaw, IN(U32, U32, BUFFER_R), UNSENT),
    REFUSE(0x1e, GetResponseHeader, IN(U32, U32, U32, STATIC, BUFFER_W), RESULT_NO_NETWORK),
    REFUSE(0x22, GetResponseStatusCode, IN(U32), RESULT_NO_NETWORK),
    REFUSE(0x23, GetResponseStatusCodeTimeout, IN(U32, U64), RESULT_NO_NETWORK),
    NO_EFFECT(0x24, AddTrustedRootCA, IN(U32, U32, BUFFER_R), UNSENT),
    NO_EFFECT(0x25, AddDefaultCert, IN(U32, U32), UNSENT),
    NO_EFFECT(0x26, SelectRootCertChain, IN(U32, U32), UNSENT),
    NO_EFFECT(0x27, SetClientCert, IN(U32, U32, U32, BUFFER_R, BUFFER_R), UNSENT),
    NO_EFFECT(0x28, SetClientCertDefault, IN(U32, U32), UNSENT),
    NO_EFFECT(0x29, SetClientCertContext, IN(U32, U32), UNSENT),
    NO_EFFECT(0x2b, SetSSLOpt, IN(U32, U32), UNSENT),
    NO_EFFECT(0x2c, SetSSLClearOpt, IN(U32, U32), UNSENT),
    ANSWER(0x2d, CreateRootCertChain, IN(), OUT(U32), 1),
    NO_EFFECT(0x2e, DestroyRootCertChain, IN(U32), UNSENT),
    ANSWER(0x2f, RootCertChainAddCert, IN(U32, U32, BUFFER_R), OUT(U32), 1),
    ANSWER(0x30, RootCertChainAddDefaultCert, IN(U32, U32), OUT(U32), 1),
    NO_EFFECT(0x31, RootCertChainRemoveCert, IN(U32, U32), UNSENT),
    ANSWER(0x32, OpenClientCertContext, IN(U32, U32, BUFFER_R, BUFFER_R), OUT(U32), 1),
    ANSWER(0x33, OpenDefaultClientCertContext, IN(U32), OUT(U32), 1),
    NO_EFFECT(0x34, CloseClientCertContext, IN(U32), UNSENT),
    NO_EFFECT(0x37, SetKeepAlive, IN(U32, U32), UNSENT),
    NO_EFFECT(0x39, Finalize, IN(), UNSENT),
};

const Service http_service = {"http:C", COMMANDS(commands)};
