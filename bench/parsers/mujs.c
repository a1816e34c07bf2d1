/* Compiles JavaScript with MuJS, and does not run it. */
#include "driver.h"

#include <mujs.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *source = strndup((const char *)data, size);
    js_State *state = js_newstate(NULL, NULL, 0);
    js_ploadstring(state, "input", source);
    js_freestate(state);
    free(source);
    return 0;
}
