// Prints what the system says of the core and the stack, and checks what it says of the process.
// rom musl: musl
#include "check.h"

#include <sys/auxv.h>
#include <sys/resource.h>
#include <sys/utsname.h>

static void kernel_helpers(void)
{
#ifndef __aarch64__
    int word = 1;
    int64_t wide = 1LL << 40, expected = wide, wanted = -2;
    int (*exchange)(int, int, int *) = (void *)0xffff0fc0;
    int (*exchange_wide)(int64_t *, int64_t *, int64_t *) = (void *)0xffff0f60;
    CHECK(*(volatile int *)0xffff0ffc == 5);
    CHECK(exchange(0, 2, &word) != 0 && word == 1 && exchange(1, 2, &word) == 0 && word == 2);
    CHECK(exchange_wide(&expected, &wanted, &wide) == 0 && wide == -2);
    CHECK(exchange_wide(&expected, &expected, &wide) != 0 && wide == -2);
    ((void (*)(void))0xffff0fa0)();
    CHECK(((void *(*)(void))0xffff0fe0)() == __builtin_thread_pointer());
#endif
}

static void own_files(const char *self)
{
    char path[4096] = "";
    CHECK(readlink("/proc/self/exe", path, sizeof path - 1) > 0 && strcmp(path, self) == 0);
    memset(path, 0, sizeof path);
    CHECK(readlinkat(open("/proc/self", O_RDONLY), "exe", path, sizeof path - 1) > 0 &&
          strcmp(path, self) == 0);
    CHECK(strcmp(file_text("/proc/self/cmdline"), self) == 0);
    CHECK(strcmp((const char *)getauxval(AT_EXECFN), self) == 0);
    CHECK(strstr(file_text("/proc/self/maps"), self) &&
          strstr(file_text("/proc/self/maps"), "[stack]"));
    unsigned long entry[2];
    memcpy(entry, file_text("/proc/self/auxv"), sizeof entry);
    CHECK(entry[0] == AT_HWCAP && entry[1] == getauxval(AT_HWCAP));
}

int main(int argc, char **argv)
{
    struct utsname names;
    struct rlimit limit;
    pthread_attr_t attributes;
    size_t size = 0;
    char *bottom = NULL;
    CHECK(argc == 1 && uname(&names) == 0 && getrlimit(RLIMIT_STACK, &limit) == 0);
    CHECK(pthread_getattr_np(pthread_self(), &attributes) == 0);
    CHECK(pthread_attr_getstack(&attributes, (void **)&bottom, &size) == 0);
    CHECK((char *)&size > bottom && (char *)&size < bottom + size);
    kernel_helpers();
    own_files(argv[0]);
    printf("machine: %s\nhwcap: %lu\nstack: %zu\nlimit: %llu\n", names.machine, getauxval(AT_HWCAP),
           size, (unsigned long long)limit.rlim_cur);
    fputs(file_text("/proc/cpuinfo"), stdout);
    return 0;
}
