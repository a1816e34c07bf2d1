/* Overruns a local array, with no stack protector, and so overwrites a saved return address. */
// rom: armel armhf arm64 3ds -O1 -fno-inline -fno-stack-protector
// rom fixed: -DFIXED
#include <string.h>

static void fill(char *buffer, volatile size_t size)
{
    memset(buffer, 'D', size);
}

static int read_name(void)
{
    char name[16];
#ifdef FIXED
    fill(name, sizeof name);
#else
    fill(name, 48);
#endif
    return name[0];
}

static int load_profile(void)
{
    return read_name() + 1;
}

int main(void)
{
    return load_profile() != 'D' + 1;
}
