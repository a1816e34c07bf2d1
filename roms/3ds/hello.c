/* Greets on the console, shows its arguments, and waits for START. B makes it fail. */
#include "roms/3ds/runtime/ctr.h"

#include <stdio.h>

int main(int argc, char **argv)
{
    gfxInitDefault();
    consoleInit();
    printf("\x1b[16;20H\x1b[32mHello World!\x1b[0m");
    printf("\x1b[30;16HPress Start to exit.\n");
    for (int i = 1; i < argc; i++)
        printf("argument %d: %s\n", i, argv[i]);

    Pad pad = {0};
    while (!(pad.pressed & (KEY_START | KEY_B))) {
        gspWaitForVBlank();
        pad = pad_scan();
    }
    gfxExit();
    return pad.pressed & KEY_B ? 7 : 0;
}
