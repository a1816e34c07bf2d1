/* am, the installed titles, of which there are none. */
#include "hle/horizon/services/services.h"

#define RESULT_NO_SUCH_TITLE 0xd8a083faU

static const Command commands[] = {
    ANSWER(0x01, GetTitleCount, IN(U32), OUT(U32), 0),
    ANSWER(0x02, GetTitleList, IN(U32, U32, BUFFER_W), OUT(U32), 0),
    REFUSE(0x03, GetTitleInfo, IN(U32, U32, BUFFER_R, BUFFER_W), RESULT_NO_SUCH_TITLE),
    REFUSE(0x04, DeleteAppTitle, IN(U32, U64), RESULT_NO_SUCH_TITLE),
    REFUSE(0x05, GetTitleProductCode, IN(U32, U64), RESULT_NO_SUCH_TITLE),
    REFUSE(0x06, GetTitleExtDataId, IN(U32, U64), RESULT_NO_SUCH_TITLE),
    ANSWER(0x08, GetTicketCount, IN(), OUT(U32), 0),
    ANSWER(0x09, GetTicketList, IN(U32, U32, BUFFER_W), OUT(U32), 0),
    ANSWER(0x0a, GetDeviceId, IN(), OUT(U32, U32), 0, DEVICE_ID),
    ANSWER(0x0b, GetNumPendingTitles, IN(U32), OUT(U32), 0),
    ANSWER(0x0c, GetPendingTitleList, IN(U32, U32, BUFFER_W), OUT(U32), 0),
    NO_EFFECT(0x18, InitializeExternalTitleDatabase, IN(U32, U32), "it is there, and empty"),
    ANSWER(0x19, QueryAvailableExternalTitleDatabase, IN(U32), OUT(U32), true),
    ANSWER(0x23, GetNumImportTitleContexts, IN(U32, U32), OUT(U32), 0),
    ANSWER(0x24, GetImportTitleContextList, IN(U32, U32, U32, BUFFER_W), OUT(U32), 0),
};

const Service am_service = {"am", COMMANDS(commands)};
