/* err:f, the screen for fatal errors. A console never comes back from it. */
#include "hle/horizon/libctru/runtime.h"
#include "hle/horizon/output/output.h"
#include "hle/horizon/services/services.h"
#include "hle/horizon/text.h"

#include <string.h>

enum {
    ERROR_EXCEPTION = 3,
    ERROR_WITH_MESSAGE,
    ERROR_LOG_ONLY
};

typedef struct FatalError {
    uint8_t type, revision[3];
    uint32_t result, pc, process, titles[4];
    char message[0x60];
} FatalError;

static Result throw_error(Horizon *h, IpcRequest *request)
{
    FatalError error;
    memcpy(&error, request->in[0].data, sizeof error);
    Line line = {0};
    if (error.type == ERROR_EXCEPTION)
        line_add(&line, "an exception at 0x%08x", error.pc);
    else
        line_add(&line, "error 0x%08x", error.result);
    if (error.type == ERROR_WITH_MESSAGE)
        line_add(&line, ": %.*s", (int)sizeof error.message, error.message);
    if (error.type == ERROR_LOG_ONLY)
        output_write(h, CHANNEL_DEBUG, line.text, line.length);
    else
        runtime_abort(request->caller, "the program gave up with %s", line.text);
    return RESULT_OK;
}

static Result set_user_string(Horizon *h, IpcRequest *request)
{
    output_from_guest(h, CHANNEL_DEBUG, request->in[1].address, request->in[1].size);
    return RESULT_OK;
}

static const Command commands[] = {
    COMMAND(0x01, Throw, throw_error, IN(WORDS(sizeof(FatalError) / 4)), OUT()),
    COMMAND(0x02, SetUserString, set_user_string, IN(U32, STATIC), OUT()),
};

const Service errf_service = {"err:f", COMMANDS(commands)};
