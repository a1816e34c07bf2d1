/* What the two files of soc:U share. */
#pragma once

#include "hle/horizon/kernel/ipc.h"

/* Replies with a value that is not negative, or with a negative errno of the host's. */
Result soc_answer(IpcRequest *request, int value);

/* The commands about names and about the console's own address. */
CommandHandler soc_get_host_by_name, soc_get_host_by_address, soc_get_address_info,
    soc_get_name_info, soc_get_own_address, soc_get_network_option;
