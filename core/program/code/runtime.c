/* The names that glibc, musl, newlib, libctru and the compilers' libraries use. */
#include "core/program/code/runtime.h"

#include <fnmatch.h>
#include <string.h>

/* `patterns` are separated by spaces. A call stub goes by the name of its function. */
static bool matches_any(const char *name, const char *patterns)
{
    char pattern[64], plain[256];
    if (!name)
        return false;
    *(char *)mempcpy(plain, name, min_u64(strcspn(name, "@"), sizeof plain - 1)) = '\0';
    for (size_t length; (length = strcspn(patterns, " "));
         patterns += length + !!patterns[length]) {
        *(char *)mempcpy(pattern, patterns, length) = '\0';
        if (fnmatch(pattern, plain, 0) == 0)
            return true;
    }
    return false;
}

bool module_is_runtime(const Module *module)
{
    return matches_any(module_name(module),
                       "ld-* libc.so* libm.so* libgcc_s.so* libpthread* libstdc++.so* libc++*.so*");
}

bool function_is_runtime(const char *name)
{
    return function_is_fatal(name) ||
           matches_any(name,
                       "__* _IO_* _dl_* _nl_* _int_* _Unwind* _[a-z]*_r _ZN10__cxxabi* _Zn[wa]* "
                       "_Zd[la]* _start start_thread thread_start clone clone3 _thread_begin "
                       "execute_native_thread_routine pthread_* exit raise malloc calloc "
                       "realloc free cfree printf [fsd]printf snprintf vprintf v[fsd]printf "
                       "vsnprintf [fs]scanf puts fputs fputc putc putchar getc fgetc getchar "
                       "fgets fopen fopen64 fclose fflush fread fwrite fseek perror qsort "
                       "qsort_r strto[dfl] strto[lu]l strtoull strerror longjmp");
}

bool function_is_fatal(const char *name)
{
    return matches_any(name, "abort __stack_chk_fail* __assert_fail __assert_func __chk_fail "
                             "__fortify_fail __libc_fatal __libc_message __libc_assert_fail "
                             "malloc_printerr __malloc_assert");
}
