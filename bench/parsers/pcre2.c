/* Compiles a regular expression with PCRE2. */
#include "driver.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int error;
    PCRE2_SIZE offset;
    pcre2_code_free(pcre2_compile(data, size, 0, &error, &offset, NULL));
    return 0;
}
