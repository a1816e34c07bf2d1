/* Start-up and exit, and nothing else. */
// rom dynamic: dynamic
#include <stdio.h>

int main(void)
{
    return puts("Hello, world!") < 0;
}
