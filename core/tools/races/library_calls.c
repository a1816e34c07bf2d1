/*
 * The library functions whose instructions would mislead the check, and what stands for them
 * instead. They are found by name. Without names the check still works, but finds less.
 */
#include "core/tools/races/internal.h"

#include "core/base/containers.h"
#include "core/program/elf/elf_open.h"
#include "core/program/strings/strings.h"

#include <string.h>

/* All readers change one count, so by its instructions each would seem to follow the one before. */
typedef enum RwlockUse {
    RWLOCK_NONE,
    RWLOCK_READS,
    RWLOCK_WRITES,
    RWLOCK_UNLOCKS,
} RwlockUse;

typedef struct LibraryFunction {
    LibraryCall call;
    RwlockUse rwlock;
} LibraryFunction;

static const LibraryFunction *rwlock_function_named(const char *name)
{
    static const LibraryFunction reads = {CALL_UNWATCHED, RWLOCK_READS},
                                 writes = {CALL_UNWATCHED, RWLOCK_WRITES},
                                 unlocks = {CALL_UNWATCHED, RWLOCK_UNLOCKS};
    static const char prefix[] = "pthread_rwlock_";
    name += strspn(name, "_");
    /* A name with a dot is a part that the compiler has split off, with arguments of its own. */
    if (*name != *prefix || strncmp(name, prefix, strlen(prefix)) != 0 || strchr(name, '.'))
        return NULL;
    name += strlen(prefix);
    return strstr(name, "rdlock")    ? &reads
           : strstr(name, "wrlock")  ? &writes
           : !strcmp(name, "unlock") ? &unlocks
                                     : NULL;
}

static const LibraryFunction *function_named(const char *name)
{
    static const LibraryFunction output = {.call = CALL_OUTPUT}, creation = {.call = CALL_CREATION},
                                 flush = {.call = CALL_UNWATCHED};
    static const char *const printers[] = {
        "printf", "fprintf",      "vprintf",       "vfprintf",       "iprintf", "fiprintf",
        "puts",   "fputs",        "putchar",       "putc",           "fputc",   "fwrite",
        "perror", "__printf_chk", "__fprintf_chk", "__vfprintf_chk", NULL,
    };
    if (strcmp(name, "pthread_create") == 0)
        return &creation;
    /* It reads no string of the program's, and may read the streams of every thread. */
    if (strcmp(name, "fflush") == 0)
        return &flush;
    for (const char *const *printer = printers; *printer; printer++) {
        if (**printer == *name && strcmp(*printer, name) == 0)
            return &output;
    }
    return rwlock_function_named(name);
}

static FunctionRows *search(Module *module, bool is_program)
{
    (void)is_program;
    FunctionRows *rows = NULL;
    ElfSymbols symbols;
    if (!elf_symbols_open(module_elf(module), SHT_SYMTAB, &symbols))
        elf_symbols_open(module_elf(module), SHT_DYNSYM, &symbols);
    GElf_Sym symbol;
    const char *name;
    for (size_t i = 0; elf_symbols_get(&symbols, i, &symbol, &name); i++) {
        const bool is_function =
            name && symbol.st_shndx != SHN_UNDEF && GELF_ST_TYPE(symbol.st_info) == STT_FUNC;
        const LibraryFunction *function = is_function ? function_named(name) : NULL;
        const GuestAddr address = align_down(symbol.st_value, 2);
        if (function)
            hmput(rows, address, function);
    }
    return rows;
}

void library_calls_start(Races *races)
{
    races->library_calls.search = search;
    races->string_functions.search = string_functions_search;
}

/* A lock may be taken before the second thread starts, and released afterwards. */
bool library_calls_want(Tool *tool, GuestAddr pc)
{
    Races *races = tool->data;
    Symbols *symbols = tool->machine->symbols;
    const LibraryFunction *function = function_index_at(&races->library_calls, symbols, pc);
    if (function || !races->is_probing)
        return function && (races->is_probing || function->rwlock);
    /* Those that only copy or fill touch no more than they must. */
    const StringFunction *string = function_index_at(&races->string_functions, symbols, pc);
    return string && string_function_examines(string) && !code_is_in_loader(tool->machine, pc);
}

static void enter_string_function(Races *races, GuestThread *thread, const FunctionCall *call)
{
    ThreadState *state = state_of(races, thread);
    const StringFunction *function =
        function_index_recall(&races->string_functions, races->machine->symbols, call->function);
    if (!function || call->sp < state->string_call_sp)
        return;
    if (!races->library_call || races->library_call == CALL_OUTPUT) {
        const StringAccesses used =
            string_accesses(function, call->arguments, races->machine->memory);
        for (size_t i = 0; i < COUNT_OF(used.read); i++)
            access_buffer(races, used.read[i].start, used.read[i].size, ACCESS_READ);
        if (!races->library_call)
            access_buffer(races, used.written.start, used.written.size, ACCESS_WRITE);
    }
    state->string_call_sp = call->sp;
    races->library_call = CALL_UNWATCHED;
}

/* The lock's first word holds what its writers have released, and its second what readers have. */
static SyncVar *rwlock_clock(Races *races, const FunctionCall *call, bool of_readers)
{
    return atomics_variable(races,
                            call->arguments[0] % KERNEL_OBJECTS + of_readers * sizeof(uint32_t),
                            sizeof(uint32_t));
}

static void release_rwlock(Races *races, const FunctionCall *call)
{
    SyncVar *writers = rwlock_clock(races, call, false);
    clocks_release(races, writers->is_write_locked ? writers : rwlock_clock(races, call, true));
    writers->is_write_locked = false;
    locks_release(races, writers);
}

static void take_rwlock(Races *races, const FunctionCall *call, bool writes)
{
    SyncVar *writers = rwlock_clock(races, call, false);
    sync_acquire(races, writers, races->slot->clock);
    writers->is_write_locked = writes;
    if (!writes)
        return;
    sync_acquire(races, rwlock_clock(races, call, true), races->slot->clock);
    if (races->state->has_threads)
        locks_take(races, writers, call->arguments[0] % KERNEL_OBJECTS,
                   state_of(races, races->thread)->lock_site);
}

static const LibraryFunction *function_of(Races *races, const FunctionCall *call)
{
    return function_index_recall(&races->library_calls, races->machine->symbols, call->function);
}

void library_call_entered(Tool *tool, GuestThread *thread, const FunctionCall *call)
{
    Races *races = tool->data;
    ThreadState *state = state_of(races, thread);
    const LibraryFunction *function = function_of(races, call);
    if (!function) {
        enter_string_function(races, thread, call);
        return;
    }
    if (state->library_call && call->sp < state->library_call_sp)
        return;
    state->library_call = function->call;
    state->library_call_sp = call->sp;
    clocks_set_running(races, thread);
    if (function->rwlock == RWLOCK_UNLOCKS)
        release_rwlock(races, call);
    else if (function->rwlock == RWLOCK_WRITES)
        state->lock_site = sites_here(races, sites_memory_op_here(races, MEMORY_OP_LOCK_CALL));
}

void library_call_returned(Tool *tool, GuestThread *thread, const FunctionCall *call)
{
    Races *races = tool->data;
    ThreadState *state = state_of(races, thread);
    const LibraryFunction *function = function_of(races, call);
    if (call->sp >= state->string_call_sp)
        state->string_call_sp = 0;
    const bool is_outermost = function && call->sp >= state->library_call_sp;
    if (is_outermost)
        state->library_call = CALL_NONE;
    clocks_set_running(races, thread);
    if (is_outermost && (function->rwlock == RWLOCK_READS || function->rwlock == RWLOCK_WRITES) &&
        (uint32_t)thread->regs.r[0] == 0)
        take_rwlock(races, call, function->rwlock == RWLOCK_WRITES);
}
