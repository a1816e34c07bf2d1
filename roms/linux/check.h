/* For ROMs that check themselves: they print nothing and exit 0 unless a check fails. */
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(condition) check(condition, #condition, __LINE__)
#define FAILS(call, error) CHECK((long)(call) == -1 && errno == (error))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

enum {
    PAGE = 4096
};

static inline void check(int holds, const char *text, int line)
{
    if (holds)
        return;
    dprintf(STDOUT_FILENO, "line %d: %s (errno: %s)\n", line, text, strerror(errno));
    _exit(1);
}

static inline char *map_pages(size_t count, int protection, int sharing)
{
    char *pages = mmap(NULL, count * PAGE, protection, sharing | MAP_ANONYMOUS, -1, 0);
    CHECK(pages != MAP_FAILED);
    return pages;
}

static inline pthread_t start_thread(void *(*run)(void *), void *argument)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, run, argument) == 0);
    return thread;
}

static inline void *join(pthread_t thread)
{
    void *result = NULL;
    CHECK(pthread_join(thread, &result) == 0);
    return result;
}

/* As a shell shows it. */
static inline int status_of(pid_t child)
{
    int status = 0;
    CHECK(waitpid(child, &status, 0) == child);
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

static inline void handle(int signal, void (*handler)(int, siginfo_t *, void *), int flags)
{
    const struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO | flags};
    CHECK(sigaction(signal, &action, NULL) == 0);
}

static inline sigset_t mask_signal(int how, int signal)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, signal);
    CHECK(pthread_sigmask(how, &set, NULL) == 0);
    return set;
}

/* The text lasts until the next call. */
static inline const char *file_text(const char *path)
{
    static char text[1 << 16];
    const int fd = open(path, O_RDONLY);
    const ssize_t size = read(fd, text, sizeof text - 1);
    CHECK(size >= 0 && close(fd) == 0);
    text[size] = '\0';
    return text;
}
