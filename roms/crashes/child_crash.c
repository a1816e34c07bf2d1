/*
 * Forks a child that runs the command in argv[1...], or without one writes through null, and
 * prints how the child ended.
 */
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

static __attribute__((noipa)) void work(int *result)
{
    *result = 1;
}

int main(int argc, char **argv)
{
    if (fork() == 0) {
        if (argc > 1)
            execv(argv[1], argv + 1);
        work(NULL);
    }
    int status = 0;
    wait(&status);
    if (WIFSIGNALED(status))
        printf("signal %d\n", WTERMSIG(status));
    else
        printf("status %d\n", WEXITSTATUS(status));
    return 0;
}
