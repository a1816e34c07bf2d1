/* ns:s, which starts titles and restarts the console. */
#include "hle/horizon/services/services.h"

static const Command commands[] = {
    COMMAND(0x10, RebootToTitle, order_to_close, IN(U32, U64, U32, U32, U32), OUT()),
    COMMAND(0x16, RebootSystem, order_to_close, IN(), OUT()),
};

const Service ns_service = {"ns:s", COMMANDS(commands)};
