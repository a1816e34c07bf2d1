/* Gives stdin to a driver. */
#include "driver.h"

#include <stdio.h>

int main(void)
{
    static uint8_t input[1 << 20];
    return LLVMFuzzerTestOneInput(input, fread(input, 1, sizeof input, stdin));
}
