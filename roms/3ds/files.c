/* Works on the SD card, save data and the RomFS, through fs:USER and through GDB's File-I/O. */
#include "roms/3ds/check.h"

#define NOT_FOUND 0xc8804478
#define EXISTS 0xc82044be
#define DESCRIPTION(result) ((result)&0x3ff)
#define ALREADY_EXISTS 1020
#define PATH_WORDS(path) 3, strlen(path) + 1
#define ARCHIVE archive[0], archive[1]
#define PATH(path) STATIC_BUFFER(path, strlen(path) + 1)

enum {
    ROMFS = 3,
    SAVE_DATA,
    EXTRA_DATA = 6,
    SD_CARD = 9,
    READ = 1,
    WRITE,
    CREATE = 7
};
enum {
    DELETE_FILE = 0x804,
    RENAME_FILE,
    DELETE_FOLDER,
    DELETE_TREE,
    RENAME_FOLDER = 0x80a
};

static Handle fs;
static u32 archive[2];
static char data[70000];

static Result open_archive(u32 id)
{
    const u32 path[3] = {1, 0x1234};
    fs = fs ? fs : service_open("fs:USER");
    Result result =
        request(fs, 0x80c, WORDS(id, 2, sizeof path), WORDS(STATIC_BUFFER(path, sizeof path)));
    archive[0] = reply_word(2);
    archive[1] = reply_word(3);
    return result;
}

/* 0 on failure. */
static Handle open_file(const char *path, u32 flags)
{
    request(fs, 0x802, WORDS(0, ARCHIVE, PATH_WORDS(path), flags, 0), WORDS(PATH(path)));
    return reply_word(3);
}

static u32 read_at(Handle file, u32 offset)
{
    OK(request(file, 0x802, WORDS(offset, 0, sizeof data),
               WORDS(OUTPUT_BUFFER(data, sizeof data))));
    return reply_word(2);
}

static Result write_at(Handle file, u32 offset, const char *text, u32 size)
{
    return request(file, 0x803, WORDS(offset, 0, size, 0), WORDS(INPUT_BUFFER(text, size)));
}

static Result make_folder(const char *path)
{
    return request(fs, 0x809, WORDS(0, ARCHIVE, PATH_WORDS(path), 0), WORDS(PATH(path)));
}

static Result delete (u32 command, const char *path)
{
    return request(fs, command, WORDS(0, ARCHIVE, PATH_WORDS(path)), WORDS(PATH(path)));
}

static Result move(u32 command, const char *from, const char *to)
{
    return request(fs, command, WORDS(0, ARCHIVE, PATH_WORDS(from), ARCHIVE, PATH_WORDS(to)),
                   WORDS(PATH(from), PATH(to)));
}

static void print_listing(const char *path)
{
    u16 entry[0x114];
    OK(request(fs, 0x80b, WORDS(ARCHIVE, PATH_WORDS(path)), WORDS(PATH(path))));
    Handle folder = reply_word(3);
    while (request(folder, 0x801, WORDS(1), WORDS(OUTPUT_BUFFER(entry, sizeof entry))) == 0 &&
           reply_word(2)) {
        for (const u16 *c = entry; *c; c++)
            putchar(*c);
        printf(entry[0x10e] & 1 ? "/\n" : " %d\n", entry[0x110]);
    }
}

static void open_or_create(u32 id)
{
    if (open_archive(id) < 0) {
        EQUAL(id, EXTRA_DATA);
        OK(request(fs, 0x851, WORDS(1, 0x1234, 0, 0, 8, 8, 0, 0, 0), WORDS(INPUT_BUFFER(data, 0))));
        OK(open_archive(id));
    }
}

static Result create_file(const char *path, u32 size)
{
    return request(fs, 0x808, WORDS(0, ARCHIVE, PATH_WORDS(path), 0, size, 0), WORDS(PATH(path)));
}

/* Counts its runs in a file. The arguments are an archive's id and the file's path. */
DEFINE_PART(counts_runs)
{
    open_or_create(strtoul(arguments[0], NULL, 0));
    create_file(arguments[1], 1);
    Handle file = open_file(arguments[1], READ | WRITE);
    EQUAL(read_at(file, 0), 1);
    data[0]++;
    OK(write_at(file, 0, data, 1));
    printf("%d\n", data[0]);
}

DEFINE_PART(stays_in_save)
{
    open_or_create(SAVE_DATA);
    CHECK(create_file("/../out", 1) < 0 && create_file("/a/../../out", 1) < 0);
    CHECK(delete (DELETE_TREE, "/") < 0 && move(RENAME_FOLDER, "/.", "/a") < 0);
}

DEFINE_PART(grows_extdata)
{
    open_or_create(EXTRA_DATA);
    CHECK(!open_file("/new", CREATE) && create_file("/empty", 0) < 0);
    OK(create_file("/four", 4));
    Handle file = open_file("/four", READ);
    OK(write_at(file, 2, "hello", 5));
    EQUAL(reply_word(2), 2);
    CHECK(write_at(file, 5, "!", 1) < 0 && request(file, 0x805, WORDS(9, 0), WORDS()) < 0);
    EQUAL(read_at(file, 0), 4);
}

DEFINE_PART(priorities)
{
    OK(open_archive(SD_CARD));
    OK(request(fs, 0x862, WORDS(7), WORDS()));
    OK(request(fs, 0x85a, WORDS(ARCHIVE, 5), WORDS()));
    OK(request(fs, 0x863, WORDS(), WORDS()));
    EQUAL(reply_word(2), 7);
    OK(request(fs, 0x85b, WORDS(ARCHIVE), WORDS()));
    EQUAL(reply_word(2), 5);
}

DEFINE_PART(own_path)
{
    puts(arguments[-2]);
}

/* In the archive whose id is the argument. */
DEFINE_PART(operations)
{
    open_or_create(strtoul(arguments[0], NULL, 0));
    OK(make_folder("/Game"));
    EQUAL(make_folder("/GAME/"), EXISTS);
    EQUAL(make_folder("/no/such"), NOT_FOUND);
    CHECK(make_folder("/a?b") < 0 && !open_file("/Game/save", READ) && !open_file("/Game", READ));

    Handle file = open_file("/game/Save", CREATE);
    OK(write_at(file, 0, "hello", 5));
    OK(request(file, 0x805, WORDS(2, 0), WORDS()));
    OK(write_at(file, 4, "!", 1));
    Handle reader = open_file("/GAME/../game/./SAVE", READ);
    CHECK(read_at(reader, 0) == 5 && memcmp(data, "he\0\0!", 5) == 0 && read_at(reader, 9) == 0);
    CHECK(write_at(reader, 0, "x", 1) < 0);

    Handle doomed = open_file("/Game/b", CREATE);
    EQUAL(DESCRIPTION(move(RENAME_FILE, "/Game/save", "/Game/B")), ALREADY_EXISTS);
    OK(delete (DELETE_FILE, "/Game/B"));
    OK(write_at(doomed, 0, "x", 1));
    OK(SVC_RESULT(SVC_CLOSE_HANDLE, doomed));
    OK(move(RENAME_FILE, "/Game/save", "/Game/Z"));
    OK(make_folder("/Game/a"));
    CHECK(move(RENAME_FOLDER, "/Game", "/Game/a/b") < 0);
    CHECK(delete (DELETE_FOLDER, "/Game") < 0 && delete (DELETE_FILE, "/Game/a") < 0);
    OK(move(RENAME_FOLDER, "/Game", "/Kept"));

    OK(make_folder("/Junk"));
    OK(make_folder("/Junk/more"));
    CHECK(open_file("/Junk/more/file", CREATE));
    EQUAL(DESCRIPTION(move(RENAME_FOLDER, "/Kept", "/Junk")), ALREADY_EXISTS);
    OK(delete (DELETE_TREE, "/junk"));
    print_listing("/");
    print_listing("/kept");
}

DEFINE_PART(show)
{
    OK(open_archive(SD_CARD));
    for (; *arguments; arguments++) {
        Handle file = open_file(*arguments, READ);
        printf("%s: %.*s\n", file ? "found" : "refused", file ? (int)read_at(file, 0) : 0, data);
    }
}

/* Tries every way of changing each path. */
DEFINE_PART(change)
{
    OK(open_archive(SD_CARD));
    for (; *arguments; arguments++) {
        Handle file = open_file(*arguments, CREATE);
        if (file)
            write_at(file, 0, "changed", 7);
        make_folder(*arguments);
        open_file("/spare", CREATE);
        move(RENAME_FILE, "/spare", *arguments);
        move(RENAME_FILE, *arguments, "/taken");
        delete (DELETE_TREE, *arguments);
        delete (DELETE_FILE, *arguments);
    }
}

DEFINE_PART(dump_romfs)
{
    if (open_archive(ROMFS) < 0)
        exit(3);
    const char icon[12] = "\2\0\0\0icon";
    EQUAL(request(fs, 0x802, WORDS(0, ARCHIVE, 2, sizeof icon, READ, 0),
                  WORDS(STATIC_BUFFER(icon, sizeof icon))),
          NOT_FOUND);
    Handle image = open_file("", READ);
    for (u32 offset = 0, size; (size = read_at(image, offset)); offset += size)
        fwrite(data, 1, size, stdout);
}

/* The argument is the low half of a system title's id. */
DEFINE_PART(dump_title)
{
    const u32 title[4] = {strtoul(arguments[0], NULL, 0), 0x000400db}, part[5] = {0};
    if (request(service_open("fs:USER"), 0x803,
                WORDS(0, 0x2345678a, 2, sizeof title, 2, sizeof part, READ, 0),
                WORDS(STATIC_BUFFER(title, sizeof title), STATIC_BUFFER(part, sizeof part))) < 0)
        exit(3);
    fwrite(data, 1, read_at(reply_word(3), 0), stdout);
}

static int error;

static int file_io(const char *function, u32 first, u32 second, u32 third)
{
    struct {
        char magic[8], function[17], format[9];
        u64 arguments[8];
        u32 sizes[8];
        int64_t result;
        int error, interrupted;
    } call = {"GDB", .format = "iii", .arguments = {first, second, third}};
    strncpy(call.function, function, 16);
    svcOutputDebugString(call.magic, 0);
    EQUAL(call.format[0], 0);
    error = call.error;
    return (int)call.result;
}

DEFINE_PART(debugger)
{
    u32 status[16];
    int size = file_io("read", 0, (u32)data, 100);
    EQUAL(file_io("write", 1, (u32)data, size), size);
    EQUAL(file_io("write", 2, (u32) "to stderr\n", 10), 10);

    int fd = file_io("open", (u32) "log.txt", 0x202, 0644);
    EQUAL(file_io("write", fd, (u32)data, size), size);
    EQUAL(file_io("lseek", fd, 1, 0), 1);
    EQUAL(file_io("read", fd, (u32)data, 100), size - 1);
    OK(file_io("close", fd, 0, 0));
    CHECK(file_io("close", fd, 0, 0) == -1 && error == 9);
    OK(file_io("rename", (u32) "/log.txt", (u32) "kept.txt", 0));
    OK(file_io("stat", (u32) "kept.txt", (u32)status, 0));
    EQUAL(__builtin_bswap32(status[8]), size);
    CHECK(file_io("unlink", (u32) "log.txt", 0, 0) == -1 && error == 2);
    EQUAL(file_io("open", (u32) "../outside", 0x202, 0644), -1);
    CHECK(file_io("system", (u32) "true", 0, 0) == -1 && error == 1);
}

RUN_PARTS(PART(counts_runs), PART(stays_in_save), PART(grows_extdata), PART(priorities),
          PART(own_path), PART(operations), PART(show), PART(change), PART(dump_romfs),
          PART(dump_title), PART(debugger))
