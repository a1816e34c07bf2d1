/*
 * Chooses, loads and saves the files of the code cache. A program's code is saved the second time
 * that it runs, so one that runs only once costs no write. Until then it shares an image with all
 * programs that need the same libraries, which have them at the same addresses.
 *
 * An image is host code, so it is used only from a folder that is the user's alone, in the boot
 * that wrote it, since a power cut can leave holes in a file, and only if nothing has written to
 * it.
 */
#include "frontend/session/code_cache.h"

#include "core/base/containers.h"
#include "core/base/random.h"
#include "core/engine/code_image.h"
#include "core/explain/diagnose/phrase.h"
#include "core/program/elf/elf_open.h"
#include "frontend/session/own_files.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MOST_BYTES = 512 << 20,
    MOST_FILES = 256,
    LARGEST_IMAGE = MOST_BYTES / 4,
    /* The modification time of a finished image. Any write changes it. */
    SEALED_TIME = 1000000000,
    /* The file `seen` is a table of this many keys. */
    SEEN_KEYS = 4096,
    /* An image is written again when it would grow by one part in this many. */
    PROGRAM_GROWTH = 32,
    LIBRARIES_GROWTH = 4,
    FEWEST_BLOCKS = 64,
    KEY_DIGITS = 16,
};

static struct {
    char *folder; /* NULL if this run keeps no code */
    pid_t process;
    uint64_t stamp;
    uint64_t program, libraries, loaded; /* keys, or 0 */
} cache;

static Phrase name_of(uint64_t key)
{
    return phrase("%0*" PRIx64 ".code", KEY_DIGITS, key);
}

static bool is_private(const struct stat *status)
{
    return status->st_uid == geteuid() && !(status->st_mode & (S_IWGRP | S_IWOTH));
}

static int open_folder(const char *path)
{
    struct stat status;
    const int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0 && (fstat(fd, &status) != 0 || !is_private(&status))) {
        close(fd);
        return -1;
    }
    return fd;
}

/* Never within another user's folder, as under sudo, unless that is for all to use. */
static void make_folder(char *path, int missing_parents)
{
    struct stat status;
    char *slash = strrchr(path, '/');
    if (!slash || slash == path)
        return;
    *slash = '\0';
    if (missing_parents && access(path, F_OK) != 0)
        make_folder(path, missing_parents - 1);
    const bool may =
        stat(path, &status) == 0 && (status.st_uid == geteuid() || (status.st_mode & S_ISVTX));
    *slash = '/';
    if (may)
        (void)mkdir(path, S_IRWXU);
}

static char *choose_folder(const Settings *settings)
{
    const char *caches = secure_getenv("XDG_CACHE_HOME");
    const char *home = secure_getenv("HOME");
    if (settings->no_code_cache || settings->run.sandbox.enabled || getuid() != geteuid())
        return NULL;
    if (settings->code_cache)
        return alloc_string(settings->code_cache);
    if (is_static_build()) /* the folder would end up in the image that a container builds */
        return NULL;
    if (caches && *caches == '/')
        return alloc_printf("%s/faultline/code", caches);
    return home && *home == '/' ? alloc_printf("%s/.cache/faultline/code", home) : NULL;
}

static uint64_t hash_text(uint64_t hash, const char *text)
{
    do
        hash = hash_words(hash, &(uint64_t){(uint8_t)*text}, 1);
    while (*text++);
    return hash;
}

/* These return 0 if the file cannot be read. */
static uint64_t hash_identity(uint64_t hash, const char *path)
{
    struct stat status;
    if (!hash || stat(path, &status) != 0)
        return 0;
    const uint64_t identity[] = {status.st_dev,          status.st_ino,
                                 status.st_size,         status.st_mtim.tv_sec,
                                 status.st_mtim.tv_nsec, status.st_ctim.tv_sec};
    return hash_words(hash, identity, COUNT_OF(identity));
}

static uint64_t hash_boot(uint64_t hash)
{
    char id[64] = "";
    const int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return 0;
    const ssize_t size = read(fd, id, sizeof id - 1);
    close(fd);
    return size > 0 ? hash_text(hash, id) : 0;
}

/* Also 0 if the program needs none. */
static uint64_t hash_libraries(uint64_t hash, const RunOptions *options)
{
    const char *sysroot = options->linux_options.sysroot ?: "";
    Elf *elf = elf_open(options->program, NULL, &(Failure){0});
    const char **names = elf ? elf_dynamic_strings(elf, DT_NEEDED) : NULL;
    hash = names ? hash_text(hash, sysroot) : 0;
    for (size_t i = 0; i < arrlenu(names); i++)
        hash = hash_text(hash, names[i]);
    arrfree(names);
    elf_end(elf);
    return hash;
}

static bool load(int folder, uint64_t key)
{
    struct stat status;
    const int fd =
        key ? openat(folder, name_of(key).text, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK)
            : -1;
    if (fd < 0)
        return false;
    if (fstat(fd, &status) == 0 && is_private(&status) && status.st_mtim.tv_sec == SEALED_TIME &&
        code_image_load(fd, cache.stamp, key == cache.program))
        cache.loaded = key;
    close(fd);
    return cache.loaded;
}

void code_cache_open(const Settings *settings)
{
    char *path = choose_folder(settings);
    const uint64_t engine_settings = path ? code_image_start() : 0;
    if (!engine_settings) {
        free(path);
        return;
    }
    int folder = open_folder(path);
    if (folder < 0) {
        make_folder(path, 2);
        folder = open_folder(path);
    }
    cache.stamp = hash_identity(hash_boot(engine_settings), "/proc/self/exe");
    cache.program = hash_identity(cache.stamp, settings->run.program);
    if (folder >= 0 && cache.program) {
        cache.folder = path;
        cache.process = getpid();
        if (!load(folder, cache.program))
            load(folder, cache.libraries = hash_libraries(cache.stamp, &settings->run));
    } else {
        free(path);
    }
    if (folder >= 0)
        close(folder);
}

/* Also notes that it has been now. */
static bool was_seen(int folder, uint64_t key)
{
    const off_t offset = (off_t)(key % SEEN_KEYS * sizeof key);
    const int fd = openat(folder, "seen", O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (fd < 0)
        return false;
    uint64_t there = 0;
    if (pread(fd, &there, sizeof there, offset) < 0 ||
        (there != key && pwrite(fd, &key, sizeof key, offset) < 0))
        there = 0;
    close(fd);
    return there == key;
}

typedef struct Image {
    char name[KEY_DIGITS + sizeof ".code.4294967295"];
    struct timespec written;
    uint64_t size;
} Image;

static int newest_first(const void *left, const void *right)
{
    const struct timespec *a = &((const Image *)left)->written;
    const struct timespec *b = &((const Image *)right)->written;
    return compare_u64((uint64_t)b->tv_sec, (uint64_t)a->tv_sec)
               ?: compare_u64((uint64_t)b->tv_nsec, (uint64_t)a->tv_nsec);
}

/* Only files that are named as ours are, since the user may have chosen a folder with others. */
static Image *list_images(DIR *listing)
{
    Image *images = NULL;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        const char *name = entry->d_name;
        struct stat status;
        Image image;
        if (strspn(name, "0123456789abcdef") != KEY_DIGITS || strlen(name) >= sizeof image.name ||
            strncmp(name + KEY_DIGITS, ".code", strlen(".code")) != 0 ||
            fstatat(dirfd(listing), name, &status, AT_SYMLINK_NOFOLLOW) != 0)
            continue;
        image = (Image){.written = status.st_ctim, .size = (uint64_t)status.st_size};
        memcpy(image.name, name, strlen(name));
        arrput(images, image);
    }
    return images;
}

static void remove_oldest(void)
{
    DIR *listing = opendir(cache.folder);
    if (!listing)
        return;
    Image *images = list_images(listing);
    if (images)
        qsort(images, arrlenu(images), sizeof *images, newest_first);
    uint64_t total = 0;
    for (size_t i = 0; i < arrlenu(images); i++) {
        if ((total += images[i].size) > MOST_BYTES || i >= MOST_FILES)
            (void)unlinkat(dirfd(listing), images[i].name, 0);
    }
    arrfree(images);
    closedir(listing);
}

static void save(int folder, uint64_t key)
{
    const Phrase name = name_of(key);
    const Phrase draft = phrase("%s.%d", name.text, cache.process);
    const int fd = openat(folder, draft.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return;
    const CodeImageResult result = code_image_save(fd, cache.stamp, LARGEST_IMAGE);
    const struct timespec times[2] = {{.tv_nsec = UTIME_OMIT}, {.tv_sec = SEALED_TIME}};
    const bool is_sealed = result == IMAGE_SAVED && futimens(fd, times) == 0;
    if (close(fd) == 0 && is_sealed) {
        /* To rename over a file would make ext4 write the new one out at once. */
        (void)unlinkat(folder, name.text, 0);
        (void)renameat(folder, draft.text, folder, name.text);
        remove_oldest();
    }
    (void)unlinkat(folder, draft.text, 0);
    if (result == IMAGE_MOSTLY_INVALID && cache.loaded)
        (void)unlinkat(folder, name_of(cache.loaded).text, 0);
}

void code_cache_close(void)
{
    const CodeImageCost cost = code_image_cost();
    struct rlimit file_size;
    if (!cache.folder || getpid() != cache.process ||
        cost.added < max_u64(FEWEST_BLOCKS, cost.loaded / PROGRAM_GROWTH) ||
        getrlimit(RLIMIT_FSIZE, &file_size) != 0 || file_size.rlim_cur < LARGEST_IMAGE)
        return;
    const int folder = open_folder(cache.folder);
    if (folder < 0)
        return;
    if (cache.loaded == cache.program || was_seen(folder, cache.program))
        save(folder, cache.program);
    else if (cache.libraries && cost.added >= cost.loaded / LIBRARIES_GROWTH &&
             was_seen(folder, cache.libraries))
        save(folder, cache.libraries);
    close(folder);
    cache.process = 0;
}
