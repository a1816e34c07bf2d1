/* Loads CBOR with libcbor, and copies it. */
#include "driver.h"

#include <cbor.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cbor_load_result result;
    cbor_item_t *item = cbor_load(data, size, &result);
    if (!item)
        return 0;
    cbor_item_t *copy = cbor_copy(item);
    if (copy)
        cbor_decref(&copy);
    cbor_decref(&item);
    return 0;
}
