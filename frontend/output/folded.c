/* Writes a profile as folded stacks. */
#include "frontend/output/folded.h"

#include "core/base/containers.h"
#include "core/base/printable.h"
#include "core/explain/diagnose/phrase.h"

#include <inttypes.h>
#include <string.h>

/* The format has no way to quote its separator, which Rust's array types contain. */
static char *frame_name(const char *name)
{
    char *safe = printable(phrase_name(name).text);
    for (char *separator = safe; (separator = strchr(separator, ';'));)
        *separator = ':';
    return safe;
}

void folded_write(FILE *stream, const CallNode *tree)
{
    struct {
        const char *key;
        char *value;
    } *by_name = NULL;
    const char **names = alloc_zeroed(arrlenu(tree), sizeof *names);
    const char **path = NULL;
    for (size_t i = 0; i < arrlenu(tree); i++) {
        if (hmgeti(by_name, tree[i].name) < 0)
            hmput(by_name, tree[i].name, frame_name(tree[i].name));
        names[i] = hmget(by_name, tree[i].name);
        if (!tree[i].own)
            continue;
        for (size_t node = tree[i].parent; node; node = tree[node].parent)
            arrput(path, names[node]);
        while (arrlenu(path)) {
            (void)fputs_unlocked(arrpop(path), stream);
            (void)fputc_unlocked(';', stream);
        }
        (void)fprintf(stream, "%s %" PRIu64 "\n", names[i], tree[i].own);
    }
    for (size_t i = 0; i < hmlenu(by_name); i++)
        free(by_name[i].value);
    hmfree(by_name);
    arrfree(path);
    free(names);
}
