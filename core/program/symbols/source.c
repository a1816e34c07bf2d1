/* Reads a guest's source files, for a report. */
#include "core/program/symbols/source.h"

#include "core/base/text_file.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    LARGEST_SOURCE = 64 << 20
};

/* The guest chose the path, so it must not get a key or a password file printed in a CI log. */
static bool is_source_name(const char *path)
{
    static const char *const endings[] = {
        ".c",   ".h",   ".cc",  ".cp",  ".cpp", ".cxx", ".c++", ".hh",  ".hpp",   ".hxx", ".inc",
        ".inl", ".ipp", ".tcc", ".def", ".m",   ".mm",  ".s",   ".asm", ".rs",    ".go",  ".zig",
        ".d",   ".nim", ".ml",  ".adb", ".f90", ".y",   ".l",   ".pas", ".swift",
    };
    const char *ending = strrchr(path, '.');
    for (size_t i = 0; ending && i < COUNT_OF(endings); i++) {
        if (strcasecmp(ending, endings[i]) == 0)
            return true;
    }
    return false;
}

static FILE *open_source(const char *path)
{
    char *real = realpath(path, NULL);
    struct stat status;
    bool fit = real && is_source_name(real) && stat(real, &status) == 0 &&
               S_ISREG(status.st_mode) && status.st_size <= LARGEST_SOURCE;
    FILE *file = fit ? fopen(real, "re") : NULL;
    free(real);
    return file;
}

char *source_line(const SourcePlace *place)
{
    FILE *file = place->path && place->line ? open_source(place->path) : NULL;
    if (!file)
        return NULL;
    char *line = NULL;
    size_t capacity = 0;
    unsigned number = 0;
    while (number < place->line && getline(&line, &capacity, file) >= 0)
        number++;
    (void)fclose(file);
    if (number < place->line || !line) {
        free(line);
        return NULL;
    }
    line[strcspn(line, "\r\n")] = '\0';
    const char *text = after_byte_order_mark(line);
    return memmove(line, text, strlen(text) + 1);
}

char *source_text(const char *path)
{
    FILE *file = open_source(path);
    char *text = NULL;
    size_t capacity = 0;
    const bool is_read = file && getdelim(&text, &capacity, '\0', file) > 0 && feof(file);
    if (file)
        (void)fclose(file);
    if (!is_read) {
        free(text);
        return NULL;
    }
    const char *start = after_byte_order_mark(text);
    return memmove(text, start, strlen(start) + 1);
}
