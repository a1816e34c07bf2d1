/* Tells the code of the system's libraries and runtimes from the program's own, by name. */
#include "core/tools/races/internal.h"

#include "core/base/containers.h"
#include "core/program/elf/elf_open.h"

#include <string.h>

bool name_matches_any(const char *const *patterns, const char *name)
{
    for (; name && *patterns; patterns++) {
        if (symbol_matches(*patterns, name))
            return true;
    }
    return false;
}

bool program_is_in_go(const Machine *machine)
{
    GuestAddr address, bias;
    Module *module = symbols_module_address(machine->symbols, 0, &address)
                         ? symbols_module_at(machine->symbols, address, &bias)
                         : NULL;
    return module && elf_section_named(module_elf(module), ".gopclntab");
}

bool code_is_in_loader(const Machine *machine, GuestAddr pc)
{
    const Region *region = mem_region_at(machine->memory, pc);
    const char *name = region && region->name ? strrchr(region->name, '/') : NULL;
    return name && (symbol_matches("/ld-linux*", name) || symbol_matches("/ld-2.*", name));
}

bool frame_is_in_library(const BacktraceFrame *frame)
{
    static const char *const modules[] = {
        "ld-*",         "libc.so*",    "libc-2.*",      "libpthread[.-]*",
        "libgcc_s.so*", "libc++*.so*", "libstdc++.so*", "libatomic.so*",
        "libgomp.so*",  "libdl[.-]*",  "librt[.-]*so*", NULL,
    };
    static const char *const paths[] = {
        "*/libctru/source/*", "*/libctru/include/*", "*/newlib/*",       "*/libgloss/*",
        "*/libgcc/*",         "*/sysdeps/*",         "*/libstdc++-v3/*", NULL};
    /* A static program's libraries have names but no lines. The C standard reserves the first. */
    static const char *const functions[] = {
        "_*",        "pthread_*", "sem_*",   "mtx_*",         "cnd_*",
        "mem???",    "str???",    "str????", "start_thread",  "std::*",
        "core::*",   "alloc::*",  "<std::*", "Light[A-Z]*_*", "RecursiveLock_*",
        "CondVar_*", "svc[A-Z]*", "gomp_*",  "GOMP_*",        "omp_*",
        NULL,
    };
    const SourcePlace *place = &frame->place;
    if (!place->module && !place->function)
        return frame->pc >> 16 == 0xffff; /* the kernel's helpers */
    return name_matches_any(modules, place->module) || frame_is_in_toolchain(frame) ||
           (place->line ? name_matches_any(paths, place->path)
                        : name_matches_any(functions, place->function));
}

bool barrier_is_in_libc(const Backtrace *backtrace)
{
    static const char *const helpers[] = {"__sync_*", "__atomic_*", "__kuser_*", NULL};
    static const char *const modules[] = {"libc.so*", "libc-2.*", "libpthread[.-]*", NULL};
    static const char *const functions[] = {"pthread_*", "_*_pthread_*", "__libc_*",
                                            "*lll_*",    "_IO_*",        NULL};
    for (size_t i = 0; i < arrlenu(backtrace->frames); i++) {
        const BacktraceFrame *frame = &backtrace->frames[i];
        if (frame->pc >> 16 != 0xffff && !name_matches_any(helpers, frame->place.function))
            return frame_is_in_library(frame) &&
                   (name_matches_any(modules, frame->place.module) ||
                    name_matches_any(functions, frame->place.function));
    }
    return false;
}

/* Whether the word at `object` points to the virtual table of a class with this mangled name. */
static bool is_object_of(Machine *machine, GuestAddr object, const char *type)
{
    const unsigned word = arch_word_size(machine->target.arch);
    const GuestAddr type_info = machine_word_at(machine, machine_word_at(machine, object) - word);
    char name[64];
    return type_info &&
           mem_peek(machine->memory, machine_word_at(machine, type_info + word), name,
                    strlen(type) + 1) &&
           memcmp(name, type, strlen(type) + 1) == 0;
}

/*
 * C++ lets threads share the standard streams, but libstdc++ changes their width, fill character
 * and tables with plain stores. Their type information is there even in a stripped program.
 */
bool is_in_standard_stream(Machine *machine, GuestAddr address)
{
    static const struct {
        const char *type;
        unsigned sizes[2]; /* with 32 bits and with 64; for a stream, that of its `basic_ios` */
    } classes[] = {
        {"So", {136, 264}},
        {"St13basic_ostreamIwSt11char_traitsIwEE", {140, 264}},
        {"St5ctypeIcE", {544, 576}},
    };
    const unsigned word = arch_word_size(machine->target.arch);

    for (size_t i = 0; i < COUNT_OF(classes); i++) {
        const unsigned size = classes[i].sizes[word == sizeof(uint64_t)];
        for (GuestAddr object = align_down(address, word); address - object < size;
             object -= word) {
            if (is_object_of(machine, object, classes[i].type))
                return true;
        }
    }
    return false;
}

size_t backtrace_own_row(const Backtrace *backtrace)
{
    for (size_t i = 0; i < arrlenu(backtrace->frames); i++) {
        if (!frame_is_in_library(&backtrace->frames[i]))
            return i;
    }
    return 0;
}
