/* Makes a host path absolute. */
#include "core/base/path.h"

#include "core/base/alloc.h"

#include <stdlib.h>
#include <unistd.h>

char *absolute_path(const char *path)
{
    char *folder = path[0] == '/' ? NULL : getcwd(NULL, 0);
    char *absolute = folder ? alloc_printf("%s/%s", folder, path) : alloc_string(path);
    free(folder);
    return absolute;
}
