/* The folder in which runs keep translated code for later ones. */
#pragma once

#include "frontend/cli/settings.h"

/* Once the program is loaded, and before it runs. No failure here or below is reported. */
void code_cache_open(const Settings *settings);
/* As the program ends or is replaced: keeps what this process has translated, if that will pay. */
void code_cache_close(void);
