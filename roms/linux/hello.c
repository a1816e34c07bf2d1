// Prints its arguments and $GREETING, and exits with their count.
// rom dynamic: dynamic
// rom musl: musl
// rom musl-dynamic: musl dynamic
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    const char *greeting = getenv("GREETING");
    puts(greeting ? greeting : "hello");
    for (int i = 0; i < argc; i++)
        puts(argv[i]);
    return argc - 1;
}
