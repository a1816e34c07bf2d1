/*
 * Makes shared guest memory private, for a forked copy of faultline that is going to change guest
 * memory.
 */
#pragma once

#include "core/base/base.h"

/*
 * Gives this process its own copy of every shared mapping, so that neither a file nor another
 * process sees what it writes. Two views of one object remain so. False if there is too much.
 */
MUST_CHECK bool mem_stop_sharing(void);
