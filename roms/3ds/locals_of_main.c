/*
 * Misuses a local variable of main, which has no caller on the 3DS. The first argument chooses how,
 * and a second makes it the correct twin.
 */
// rom: -O0 -fno-stack-protector -w
#include <string.h>

// NOLINTBEGIN
static int first_letter(const char **names)
{
    return **names;
}

int main(int argc, char **argv)
{
    const char *names[2] = {"", ""};
    char line[16];
    const char *later[2];
    if (argc > 2)
        later[0] = "";
    memset(line, 'x', argc == 2 && *argv[1] == 'o' ? 2 * sizeof line : sizeof line);
    return first_letter(*argv[1] == 'o' ? names : later);
}
// NOLINTEND
