/* libc's formatting, parsing, searching and copying. */
// rom dynamic: native dynamic
#include "bench.h"

#include <stdlib.h>
#include <string.h>

enum {
    LINES = 200,
    ROUNDS = 1800
};

int main(void)
{
    static char text[LINES * 64], copy[sizeof text];
    uint32_t checksum = 0;
    for (int round = 0; round < ROUNDS; round++) {
        size_t length = 0;
        for (int line = 0; line < LINES; line++) {
            unsigned value = next_random();
            length += snprintf(text + length, sizeof text - length, "%s-%x = %u\n",
                               value & 1 ? "width" : "height", value >> 20, value);
        }
        memcpy(copy, text, length + 1);
        for (const char *at = text; (at = strstr(at, "width-a")); at++)
            checksum = fold(checksum, at - text);
        const char *previous = "";
        for (char *rest, *line = strtok_r(copy, "\n", &rest); line;
             previous = line, line = strtok_r(NULL, "\n", &rest)) {
            checksum = fold(checksum, strtoul(strchr(line, '=') + 1, NULL, 10));
            checksum = fold(checksum, strlen(line) + (strcmp(line, previous) < 0));
        }
    }
    return finish(checksum);
}
