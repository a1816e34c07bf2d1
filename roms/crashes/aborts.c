/* Ends itself in the way that argv[1] names. With no argument, passes each check. */
// rom: armel armhf arm64 3ds -O1 -fno-inline -fstack-protector-strong
#include <assert.h>
#include <stdlib.h>
#include <string.h>

static void check_balance(volatile int balance)
{
    assert(balance >= 0);
}

static void give_up(volatile int hopeless)
{
    if (hopeless)
        abort();
}

static void fill(char *buffer, size_t size)
{
    memset(buffer, 'x', size);
}

static void copy_name(volatile size_t size)
{
    char name[16];
    fill(name, size);
}

int main(int argc, char **argv)
{
    const char *way = argc > 1 ? argv[1] : "";
    check_balance(strcmp(way, "assert") == 0 ? -1 : 1);
    give_up(strcmp(way, "abort") == 0);
    copy_name(strcmp(way, "protector") == 0 ? 32 : 16);
    return 0;
}
