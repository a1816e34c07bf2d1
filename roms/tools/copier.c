/* Copies to stdout the file that argv[1] or else $FILE names, by the way that $WAY names. */
// rom: arm64
// rom dynamic: dynamic
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static int copy(const char *path)
{
    char bytes[256];
    const int fd = path ? open(path, O_RDONLY) : STDIN_FILENO;
    ssize_t size;
    while ((size = read(fd, bytes, sizeof bytes)) > 0 && write(STDOUT_FILENO, bytes, size) == size)
        continue;
    return size != 0;
}

int main(int argc, char **argv)
{
    const char *path = argc > 1 ? argv[1] : getenv("FILE");
    const char *way = getenv("WAY") ? getenv("WAY") : "open";
    const int in_child = !strcmp(way, "fork") || !strcmp(way, "exec") || !strcmp(way, "system");
    if (in_child && fork())
        return wait(NULL) < 0;
    if (!strcmp(way, "exec") && unsetenv("WAY") == 0)
        execl(argv[0], argv[0], NULL);
    if (!strcmp(way, "system")) {
        char command[4096] = "cat < ";
        execl("/bin/sh", "sh", "-c", strncat(command, path, sizeof command / 2), NULL);
    }
    const int status = copy(path);
    if (!strcmp(way, "crash"))
        abort();
    return status;
}
