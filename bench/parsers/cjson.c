/* Parses JSON with cJSON, and prints it. */
#include "driver.h"

#include <cjson/cJSON.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    cJSON *document = cJSON_ParseWithLength((const char *)data, size);
    if (document)
        free(cJSON_PrintUnformatted(document));
    cJSON_Delete(document);
    return 0;
}
