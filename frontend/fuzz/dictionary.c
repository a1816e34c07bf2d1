/*
 * Checks the user's dictionary, and copies it for AFL++. AFL++ skips the lines that it cannot read,
 * and says so only in a log that nobody sees.
 */
#include "frontend/fuzz/dictionary.h"

#include "core/base/containers.h"
#include "core/base/text_file.h"
#include "frontend/process/console.h"
#include "frontend/process/descriptor.h"

#include <errno.h>
#include <fcntl.h>
#include <regex.h>
#include <string.h>
#include <unistd.h>

enum {
    LARGEST_MIB = 16
};

/* A blank line, a comment, or a quoted keyword with an optional name and level before it. */
#define GOOD_LINE "^\\s*(#.*|\\w*(@[0-9]*)?[[:space:]=]*\".+\"\\s*)?$"

static char *good_lines(const char *path, char *text)
{
    regex_t pattern;
    if (regcomp(&pattern, GOOD_LINE, REG_EXTENDED | REG_NOSUB) != 0)
        fatal("out of memory");
    char *kept = NULL;
    size_t size = 0;
    FILE *out = alloc_stream(&kept, &size);
    const char *line;
    for (unsigned number = 1; (line = take_line(&text)); number++) {
        if (regexec(&pattern, line, 0, NULL, 0) == 0) {
            (void)fprintf(out, "%s\n", line);
            continue;
        }
        Failure skipped;
        fail(&skipped, 0, "%s:%u: not a keyword in double quotes, so it is left out", path, number);
        (void)console_failure(&skipped);
    }
    alloc_stream_end(out);
    regfree(&pattern);
    return kept;
}

bool dictionary_load(const char *path, char **keywords, Failure *failure)
{
    if (!path)
        return true;
    const size_t limit = (size_t)LARGEST_MIB << 20;
    uint8_t *bytes = NULL;
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    const int error = fd < 0 ? errno : read_bytes(fd, limit + 1, &bytes);
    if (fd >= 0)
        close(fd);
    const size_t size = arrlenu(bytes);
    arrput(bytes, '\0');
    bool ok = true;
    if (error && error != EISDIR)
        ok = fail(failure, STATUS_OWN_FAILURE, "cannot read %s: %s", path, strerror(error));
    else if (size > limit)
        ok = fail(failure, STATUS_OWN_FAILURE, "%s: larger than the limit of %d MiB", path,
                  LARGEST_MIB);
    else if (!error && (ok = check_is_text((char *)bytes, size, path, failure)))
        *keywords = good_lines(path, after_byte_order_mark((char *)bytes));
    arrfree(bytes);
    return ok;
}
