/* Fills the SD card with what argv[1] names until that fails, and prints how many it made. */
#include "roms/3ds/check.h"

enum {
    OPEN_FILE = 0x802,
    WRITE = 0x803,
    CREATE_FOLDER = 0x809,
    OPEN_ARCHIVE = 0x80c,
    SD_CARD = 9,
    EMPTY_PATH = 1,
    TEXT_PATH = 3,
    CREATE = 7,
};

static Handle fs;
static u32 card;
static char path[1024];

static bool make_folder(void)
{
    const u32 size = strlen(path) + 1;
    return request(fs, CREATE_FOLDER, WORDS(0, card, 0, TEXT_PATH, size, 0),
                   WORDS(STATIC_BUFFER(path, size))) == 0;
}

static bool add_megabyte(u32 number)
{
    static char megabyte[1 << 20];
    static Handle file;
    if (!file) {
        OK(request(fs, OPEN_FILE, WORDS(0, card, 0, TEXT_PATH, sizeof "/a", CREATE, 0),
                   WORDS(STATIC_BUFFER("/a", sizeof "/a"))));
        file = reply_word(3);
    }
    return request(file, WRITE, WORDS(number << 20, 0, sizeof megabyte, 0),
                   WORDS(INPUT_BUFFER(megabyte, sizeof megabyte))) == 0;
}

static bool add(const char *kind, unsigned long number)
{
    if (strcmp(kind, "megabytes") == 0)
        return add_megabyte(number);
    if (strcmp(kind, "levels") == 0)
        memcpy(path + 2 * number, "/a", sizeof "/a");
    else
        (void)snprintf(path, sizeof path, "/%lu", number);
    return make_folder();
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    fs = service_open("fs:USER");
    OK(request(fs, OPEN_ARCHIVE, WORDS(SD_CARD, EMPTY_PATH, 1), WORDS(STATIC_BUFFER("", 1))));
    card = reply_word(2);
    unsigned long made = 0;
    while (add(argv[1], made))
        made++;
    printf("%lu\n", made);
    return 0;
}
