/* Parses JSON with Jansson, and dumps it. */
#include "driver.h"

#include <jansson.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    json_t *document = json_loadb((const char *)data, size, 0, NULL);
    if (document)
        free(json_dumps(document, JSON_COMPACT));
    json_decref(document);
    return 0;
}
