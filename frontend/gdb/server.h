/* Serves one GDB on the loopback interface. */
#pragma once

#include "frontend/debugger/shell.h"

/* Port 0 takes any that is free. False if the connection fails before GDB is done. */
bool gdb_serve(Shell *shell, uint16_t port, Failure *failure);
