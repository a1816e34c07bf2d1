/* Creates, resumes and writes a campaign's output folder. */
#include "frontend/fuzz/folder.h"

#include "core/base/containers.h"
#include "frontend/cli/fuzz_options.h"
#include "frontend/output/file.h"
#include "frontend/output/inputs.h"
#include "frontend/process/descriptor.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <inttypes.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define MARKER_NAME "campaign"
#define MARKER_START "faultline fuzz folder, version "
#define VERSION 1

static const char *const own_folders[] = {"stacks", "crashes", "earlier", "corpus", "afl"};
static const char *const own_files[] = {DEEPEST_NAME, "commands", "hang"};

static bool cannot_use(const char *path, Failure *failure)
{
    return fail(failure, STATUS_OWN_FAILURE, "cannot use %s for the output: %s", path,
                strerror(errno));
}

static bool make_folders(const char *path)
{
    char *above = alloc_string(path);
    for (char *end = strchr(above + 1, '/'); end; end = strchr(end + 1, '/')) {
        *end = '\0';
        (void)mkdir(above, ACCESSPERMS);
        *end = '/';
    }
    free(above);
    return mkdir(path, ACCESSPERMS) == 0 || errno == EEXIST;
}

static const char *first_present(int fd, const char *const *names, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (faccessat(fd, names[i], F_OK, AT_SYMLINK_NOFOLLOW) == 0)
            return names[i];
    }
    return NULL;
}

/* Other files may stay, unless they have a name that we would write to. */
static bool claim(Folder *folder, int fd, Failure *failure)
{
    char *path = alloc_printf("%s/" MARKER_NAME, folder->path), *end = NULL;
    uint8_t *marker = load_input(path);
    free(path);
    arrput(marker, '\0');
    const bool ours = strncmp((char *)marker, MARKER_START, strlen(MARKER_START)) == 0;
    const unsigned long version =
        ours ? strtoul((char *)marker + strlen(MARKER_START), &end, 10) : 0;
    folder->id = ours ? strtoul(end, NULL, 16) : arc4random();
    arrfree(marker);
    if (ours)
        return version <= VERSION ||
               fail(failure, STATUS_OWN_FAILURE, "%s was made by a later faultline", folder->path);

    const char *taken = first_present(fd, (const char *[]){MARKER_NAME}, 1);
    taken = taken ? taken : first_present(fd, own_files, COUNT_OF(own_files));
    taken = taken ? taken : first_present(fd, own_folders, COUNT_OF(own_folders));
    if (taken)
        return fail(failure, STATUS_OWN_FAILURE,
                    "%s/%s is no part of a faultline campaign; give --output another folder",
                    folder->path, taken);
    char *text = alloc_printf(MARKER_START "%d\n%08" PRIx32 "\n", VERSION, folder->id);
    folder_write(folder->path, MARKER_NAME, text, strlen(text));
    free(text);
    return true;
}

bool folder_open(Folder *folder, const char *path, const char *sync, Failure *failure)
{
    *folder = (Folder){.path = path,
                       .sync = sync ? alloc_string(sync) : alloc_printf("%s/afl", path),
                       .corpus = alloc_printf("%s/corpus", path)};
    const int fd = make_folders(path) ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (fd < 0)
        return cannot_use(path, failure);
    if (flock(fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return fail(failure, STATUS_OWN_FAILURE, "another campaign is running in %s", path);
    if (!claim(folder, fd, failure))
        return false;
    for (size_t i = 0; i < COUNT_OF(own_folders); i++) {
        if (mkdirat(fd, own_folders[i], ACCESSPERMS) != 0 && errno != EEXIST)
            return cannot_use(path, failure);
    }
    return make_folders(folder->sync) || cannot_use(folder->sync, failure);
}

static int read_input(const char *path, uint8_t **input)
{
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return errno;
    inputs_add_open(fd);
    const int error = read_bytes(fd, MAX_INPUT_LENGTH, input);
    close(fd);
    return error;
}

uint8_t *load_input(const char *path)
{
    uint8_t *input = NULL;
    (void)read_input(path, &input);
    return input;
}

static int by_name(const FTSENT **a, const FTSENT **b)
{
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

int load_inputs(const char *path, uint8_t ***inputs)
{
    FTS *walk = fts_open((char *[]){(char *)path, NULL}, FTS_LOGICAL, by_name);
    if (!walk)
        return errno;
    int error = 0;
    for (FTSENT *entry; !error && (entry = fts_read(walk));) {
        uint8_t *input = NULL;
        if (entry->fts_level > 0 && entry->fts_name[0] == '.')
            fts_set(walk, entry, FTS_SKIP);
        else if (entry->fts_info == FTS_NS || entry->fts_info == FTS_DNR)
            error = entry->fts_errno;
        else if (entry->fts_info == FTS_F)
            error = read_input(entry->fts_path, &input);
        if (input)
            arrput(*inputs, input);
    }
    fts_close(walk);
    return error;
}

void free_inputs(uint8_t **inputs)
{
    for (size_t i = 0; i < arrlenu(inputs); i++)
        arrfree(inputs[i]);
    arrfree(inputs);
}

static void write_bytes(FILE *stream, const void *context)
{
    const Bytes *bytes = context;
    if (bytes->size)
        (void)fwrite(bytes->data, 1, bytes->size, stream);
}

void folder_write(const char *folder, const char *name, const void *bytes, size_t size)
{
    const OutputFile file = {.path = alloc_printf("%s/%s", folder, name)};
    Failure failure;
    if (!output_replace(&file, write_bytes, &(Bytes){bytes, size}, &failure))
        fatal("%s", failure.message);
    free(file.path);
}

void folder_copy(const char *folder, const char *name, const char *second_name)
{
    char *path = alloc_printf("%s/%s", folder, name);
    uint8_t *bytes = load_input(path);
    folder_write(folder, second_name, bytes, arrlenu(bytes));
    arrfree(bytes);
    free(path);
}

/* Under a name that its bytes give, so that none is there twice. */
static void keep(const Folder *folder, const char *place, const uint8_t *input, size_t length)
{
    char *path = alloc_printf("%s/%s/%016zx", folder->path, place,
                              stbds_hash_bytes((void *)input, length, 0));
    if (length && access(path, F_OK) != 0)
        folder_write(folder->path, path + strlen(folder->path) + 1, input, length);
    free(path);
}

void folder_add_seed(const Folder *folder, const uint8_t *input, size_t length)
{
    keep(folder, "corpus", input, length);
}

static bool is_own_instance(const Folder *folder, const char *name)
{
    char *end;
    return strtoul(name, &end, 16) == folder->id && *end == '-';
}

static uint8_t **load_results(const Folder *folder)
{
    static const char *const places[] = {DEEPEST_NAME, "stacks", "crashes"};
    uint8_t **inputs = NULL;
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        char *path = alloc_printf("%s/%s", folder->path, places[i]);
        (void)load_inputs(path, &inputs);
        free(path);
    }
    return inputs;
}

static void drop_repeats(uint8_t **inputs)
{
    struct {
        size_t key;
    } *hashes = NULL;
    size_t kept = 0;
    for (size_t i = 0; i < arrlenu(inputs); i++) {
        hmputs(hashes, (typeof(*hashes)){stbds_hash_bytes(inputs[i], arrlenu(inputs[i]), 0)});
        if (hmlenu(hashes) > kept)
            inputs[kept++] = inputs[i];
        else
            arrfree(inputs[i]);
    }
    if (inputs)
        stbds_header(inputs)->length = kept;
    hmfree(hashes);
}

uint8_t **folder_load_kept(const Folder *folder)
{
    uint8_t **inputs = load_results(folder);
    (void)load_inputs(folder->corpus, &inputs);
    DIR *instances = opendir(folder->sync);
    for (const struct dirent *entry; instances && (entry = readdir(instances));) {
        char *path = alloc_printf("%s/%s/queue", folder->sync, entry->d_name);
        if (is_own_instance(folder, entry->d_name))
            (void)load_inputs(path, &inputs);
        free(path);
    }
    if (instances)
        closedir(instances);
    drop_repeats(inputs);
    return inputs;
}

uint8_t **folder_take_earlier(const Folder *folder)
{
    uint8_t **inputs = load_results(folder);
    for (size_t i = 0; i < arrlenu(inputs); i++)
        keep(folder, "earlier", inputs[i], arrlenu(inputs[i]));
    return inputs;
}

char *folder_name_instance(const Folder *folder, unsigned job)
{
    return alloc_printf("%08" PRIx32 "-%08" PRIx32 "-%u", folder->id, arc4random(), job);
}

char *folder_make_queue(const Folder *folder, unsigned job)
{
    char *name = folder_name_instance(folder, job);
    char *path = alloc_printf("%s/%s-sweep/queue", folder->sync, name);
    (void)make_folders(path); /* or the first write says why not */
    free(name);
    return path;
}

static void remove_tree(char *path)
{
    FTS *walk = fts_open((char *[]){path, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    for (const FTSENT *entry; walk && (entry = fts_read(walk));) {
        if (entry->fts_info != FTS_D)
            (void)remove(entry->fts_path);
    }
    if (walk)
        fts_close(walk);
}

static void gather_queue(const Folder *folder, const char *instance)
{
    char *path = alloc_printf("%s/%s/queue", folder->sync, instance);
    uint8_t **inputs = NULL;
    const int error = load_inputs(path, &inputs);
    for (size_t i = 0; i < arrlenu(inputs); i++)
        folder_add_seed(folder, inputs[i], arrlenu(inputs[i]));
    *strrchr(path, '/') = '\0';
    if (!error || error == ENOENT)
        remove_tree(path);
    free_inputs(inputs);
    free(path);
}

void folder_gather_queues(const Folder *folder)
{
    DIR *instances = opendir(folder->sync);
    for (const struct dirent *entry; instances && (entry = readdir(instances));) {
        if (is_own_instance(folder, entry->d_name))
            gather_queue(folder, entry->d_name);
    }
    if (instances)
        closedir(instances);
}
