/* The table of settings that give a stack its size. */
#include "core/explain/diagnose/stack_settings.h"

#include "core/base/containers.h"
#include "core/memory/memory.h"

#include <fnmatch.h>
#include <string.h>

static const StackSetting settings[] = {
    {"ulimit -s", "`ulimit -s`", "ulimit -s ", "", GUEST_PAGE_SIZE, 1024,
     "arguments, environment and the kernel's own data"},
    {"pthread_attr_setstacksize", "`pthread_attr_setstacksize`",
     "pthread_attr_setstacksize(&attributes, ", ")", GUEST_PAGE_SIZE, 1,
     "thread-local variables and libc's record"},
    {"sigaltstack", "`ss_size` in the call to `sigaltstack`", "ss_size = ", "", 16, 1, NULL},
    {"uc_stack.ss_size", "`uc_stack.ss_size`", NULL, NULL, 16, 1, NULL},
    {"__stacksize__", "`u32 __stacksize__ = ...;`", "u32 __stacksize__ = ", ";", 8, 1, NULL},
    {"__stack_size", "`__stack_size` in the linker script", "__stack_size = ", ";", 16, 1, NULL},
    {"threadCreate", "the stack size passed to `threadCreate`", "threadCreate(entry, argument, ",
     ", ...)", 8, 1, NULL},
    {"pthread_create", "`pthread_attr_setstacksize`", "pthread_attr_setstacksize(&attributes, ",
     ")", 8, 1, NULL},
    {"StackSize", "`StackSize` in the RSF file", "StackSize: ", "", GUEST_PAGE_SIZE, 1, NULL},
    {"svcCreateThread", "`svcCreateThread`", "u8 stack[", "]", 8, 1, NULL},
    {"--thread-stack-size", "`--thread-stack-size`", "--thread-stack-size ", "", 8, 1, NULL},
    {"--stack-size", "`--stack-size`", "--stack-size ", "", 8, 1, NULL},
};

static bool is_rust_thread(const StackSpec *spec, const Backtrace *calls)
{
    for (size_t i = 0; spec->kind == STACK_THREAD && i < arrlenu(calls->frames); i++) {
        const char *function = calls->frames[i].place.function;
        if (function && fnmatch("*std::sys::*thread_start*", function, 0) == 0)
            return true;
    }
    return false;
}

bool stack_setting(const StackSpec *spec, const Backtrace *calls, StackSetting *setting)
{
    for (size_t i = 0; spec->setting && i < COUNT_OF(settings); i++) {
        if (strcmp(settings[i].name, spec->setting) != 0)
            continue;
        *setting = settings[i];
        if (is_rust_thread(spec, calls)) {
            setting->mention = "`std::thread::Builder::stack_size`";
            setting->before = "Builder::new().stack_size(";
            setting->after = ")";
        }
        return true;
    }
    return false;
}
