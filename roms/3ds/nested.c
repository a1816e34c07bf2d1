/* Parses a file on the SD card: the one in argv[1], or /level.dat. */
// rom limited: -DMAX_LEVELS=100
#include "roms/linux/nested.h"
#include "roms/3ds/runtime/ctr.h"

enum {
    OPEN_DIRECTLY = 0x803,
    READ = 0x802,
    SD_CARD = 9,
    EMPTY_PATH = 1,
    ASCII_PATH = 3,
};

static char text[64 << 10];

int main(int argc, char **argv)
{
    const char *path = argc > 1 ? argv[1] + strlen("sdmc:") : "/level.dat";
    const u32 path_size = strlen(path) + 1;
    if (request(service_open("fs:USER"), OPEN_DIRECTLY,
                WORDS(0, SD_CARD, EMPTY_PATH, 1, ASCII_PATH, path_size, 1, 0),
                WORDS(1 << 14 | 0x802, (u32) "", STATIC_BUFFER(path, path_size))) ||
        request(reply_word(3), READ, WORDS(0, 0, sizeof text),
                WORDS(OUTPUT_BUFFER(text, sizeof text))))
        return 2;
    return !parse(text, reply_word(2));
}
