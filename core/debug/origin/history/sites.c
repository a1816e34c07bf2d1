/* Tells the program's own frames from those of the C library and other runtimes. */
#include "core/debug/origin/history/sites.h"

#include "core/base/containers.h"

#include "core/debug/origin/history/moved_code.h"
#include "core/debug/origin/history/writes.h"
#include "core/debug/origin/source/actions.h"
#include "core/machine/findings/call_sites.h"
#include "core/memory/fetch.h"
#include "core/program/code/effect.h"
#include "core/program/symbols/module.h"

#include <dwarf.h>
#include <fnmatch.h>
#include <string.h>

enum {
    KEPT_CALLS = 48,
    LONGEST_INDIRECT_CALL = 200, /* instructions, which are read without a replay */
    LONGEST_IN_SHORT_RUN = 1 << 16,
    MOST_READ_CALLS = 512,
    MOST_INLINED = 32,
};

/* clang-format off */
static const struct {
    const char *name, *arguments;
} library_functions[] = {
    {"fopen", "ss"}, {"freopen", "ssF"}, {"fdopen", "ds"}, {"popen", "ss"},
    {"tmpfile", ""}, {"fclose", "F"}, {"pclose", "F"}, {"fflush", "F"}, {"fgetc", "F"},
    {"getc", "F"}, {"ungetc", "dF"}, {"fputc", "dF"}, {"putc", "dF"}, {"fgets", "pdF"},
    {"fputs", "sF"}, {"puts", "s"}, {"gets", "p"}, {"fread", "puuF"}, {"fwrite", "puuF"},
    {"fseek", "Fdd"}, {"fseeko", "F"}, {"ftell", "F"}, {"ftello", "F"},
    {"rewind", "F"}, {"feof", "F"}, {"ferror", "F"}, {"clearerr", "F"}, {"fileno", "F"},
    {"setvbuf", "Fpdu"}, {"setbuf", "Fp"}, {"getline", "ppF"}, {"getdelim", "ppdF"},
    {"printf", "f"}, {"fprintf", "Ff"}, {"dprintf", "df"}, {"sprintf", "pf"}, {"snprintf", "puf"},
    {"asprintf", "pf"}, {"iprintf", "f"}, {"fiprintf", "Ff"}, {"siprintf", "pf"},
    {"sniprintf", "puf"}, {"syslog", "df"}, {"warn", "f"}, {"warnx", "f"}, {"err", "df"},
    {"errx", "df"}, {"printf_chk", "df"}, {"fprintf_chk", "Fdf"}, {"sprintf_chk", "pduf"},
    {"snprintf_chk", "puduf"}, {"vprintf", "vp"}, {"vfprintf", "Fvp"}, {"vsprintf", "pvp"},
    {"vasprintf", "pvp"}, {"vsyslog", "dvp"}, {"vprintf_chk", "dvp"}, {"vfprintf_chk", "Fdvp"},
    {"vsnprintf", "puvp"}, {"scanf", "g"}, {"fscanf", "Fg"}, {"sscanf", "sg"}, {"perror", "s"},
    {"opendir", "s"}, {"fdopendir", "d"}, {"readdir", "D"}, {"closedir", "D"},
    {"open", "sd"}, {"read", "dpn"}, {"write", "dpn"}, {"recv", "dpnd"},
    {"stat", "sp"}, {"fstat", "dp"}, {"realpath", "sp"}, {"getcwd", "pu"}, {"readlink", "spu"},
    {"mmap", "puddd"}, {"munmap", "pu"}, {"mremap", "puud"},
    {"mprotect", "pud"}, {"sbrk", "d"}, {"shmat", "dpd"}, {"dlopen", "sd"}, {"dlsym", "ps"},
    {"dlclose", "p"}, {"getenv", "s"}, {"getpwnam", "s"}, {"getpwuid", "u"}, {"getgrnam", "s"},
    {"gethostbyname", "s"}, {"localtime", "p"}, {"gmtime", "p"}, {"setlocale", "ds"},
    {"ttyname", "d"}, {"getlogin", ""}, {"getopt", "dps"}, {"getchar", ""}, {"putchar", "d"},
    {"malloc", "n"}, {"calloc", "nn"}, {"realloc", "pn"}, {"reallocarray", "pnn"}, {"free", "p"},
    {"memalign", "un"}, {"aligned_alloc", "un"}, {"posix_memalign", "pun"}, {"strdup", "s"},
    {"strndup", "su"}, {"linearAlloc", "n"}, {"linearMemAlign", "nu"}, {"linearFree", "p"},
    {"vramAlloc", "n"}, {"vramFree", "p"}, {"operator new", "n"}, {"operator new[]", "n"},
    {"operator delete", "p"}, {"operator delete[]", "p"},
    {"memcpy", "ppn"}, {"memmove", "ppn"}, {"mempcpy", "ppn"}, {"memset", "pdn"}, {"bzero", "pn"},
    {"memcmp", "ppn"}, {"memchr", "pdn"}, {"memcpy_chk", "ppnu"}, {"memset_chk", "pdnu"},
    {"strcpy", "ps"}, {"stpcpy", "ps"}, {"strncpy", "psn"}, {"strcat", "ps"}, {"strncat", "psu"},
    {"strcpy_chk", "psu"}, {"strlen", "s"}, {"strnlen", "su"}, {"strcmp", "ss"},
    {"strncmp", "ssu"}, {"strcasecmp", "ss"}, {"strncasecmp", "ssu"}, {"strcoll", "ss"},
    {"strchr", "sc"}, {"strrchr", "sc"}, {"index", "sc"}, {"strstr", "ss"}, {"strpbrk", "ss"},
    {"strspn", "ss"}, {"strcspn", "ss"}, {"strtok", "ss"}, {"strtok_r", "ssp"}, {"strsep", "ps"},
    {"atoi", "s"}, {"atol", "s"}, {"atof", "s"}, {"strtol", "spd"}, {"strtoul", "spd"},
    {"strtoll", "spd"}, {"strtod", "sp"}, {"abort", ""}, {"raise", "d"}, {"svcBreak", "d"},
    {"pthread_mutex_lock", "p"}, {"pthread_mutex_unlock", "p"}, {"pthread_join", "pp"},
    {"wcscpy", "pp"}, {"wcscat", "pp"}, {"wcslen", "p"}, {"strtoq", "spd"}, {"strtouq", "spd"}, {"mkstemp", "s"},
    {"qsort", "puup"}, {"pthread_getspecific", "u"}, {"threadJoin", "p"}, {"threadFree", "p"},
};
/* clang-format on */

/* These run the program's code, so a frame inside them can be the program's again. */
static const char *const calling_back[] = {
    "main",    "*start_main*", "*start_call_main", "_start",  "start_thread",
    "*clone*", "*exit*",       "*_once*",          "*_array",
};
static const char *const sorting[] = {"*qsort*", "msort*", "*bsearch"};

static const char *const runtime_functions[] = {
    "_[_A-Z]*", "_int_*",    "_*_r",    "std::*",        "core::*",          "alloc::*",
    "<core::*", "<alloc::*", "<std::*", "operator new*", "operator delete*", "svc[A-Z]*",
};

static const char *const runtime_modules[] = {
    "libc.so*",      "libc-*",       "ld-*",           "libm.so*",
    "libstdc++.so*", "libgcc_s.so*", "libpthread.so*", "lib*san.so*",
};

/* Where runtimes that come with debug info were built. */
static const char *const runtime_sources[] = {
    "*newlib*/libc/*",  "*/libgloss/*", "*/libctru*/source/*", "*/libgcc/*",
    "*/libstdc++-v3/*", "*/sysdeps/*",  "*/libsanitizer/*",    "*/compiler-rt/*",
    "*glibc*/*",        "*musl*/src/*", "*/hashbrown-*/src/*",
};

#define MATCHES(patterns, text) matches(patterns, COUNT_OF(patterns), text)

static bool matches(const char *const *patterns, size_t count, const char *text)
{
    for (size_t i = 0; text && i < count; i++) {
        if (fnmatch(patterns[i], text, 0) == 0)
            return true;
    }
    return false;
}

const char *library_arguments(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(library_functions); i++) {
        if (strcmp(library_functions[i].name, name) == 0)
            return library_functions[i].arguments;
    }
    return NULL;
}

bool library_fails_with_null(const char *name)
{
    static const char *const patterns[] = {
        "*open*", "*alloc",    "*Alloc",  "*align*", "get[eplgh][nwoar]*",
        "dlsym",  "str*dup",   "str*chr", "strstr",  "strtok*",
        "fgets",  "realpath",  "getcwd",  "tmpfile", "readdir",
        "*time",  "setlocale", "ttyname", "strpbrk", "memchr"};
    return library_arguments(name) && MATCHES(patterns, name);
}

bool library_only_produces(const char *name)
{
    static const char *const patterns[] = {
        "[mc]alloc",        "free",     "str*dup",  "operator [nd]e[wl]*",
        "mem[sc][ep][ty]*", "str*cpy*", "*printf*", "*put[sc]",
        "putchar",          "fwrite",   "fflush"};
    static const char *const members[] = {"std::*ostream*", "std::*basic_string*::*append(*",
                                          "std::vector<*>::*_back*"};
    const Phrase plain = library_public_name(name);
    return (library_arguments(plain.text) && MATCHES(patterns, plain.text)) ||
           MATCHES(members, name);
}

bool library_never_returns(const char *name)
{
    static const char *const patterns[] = {"abort",
                                           "exit",
                                           "_[Ee]xit",
                                           "err",
                                           "errx",
                                           "__assert_fail",
                                           "__assert_func",
                                           "*_chk_fail*",
                                           "*longjmp*",
                                           "svcBreak",
                                           "__cxa_throw",
                                           "__cxa_rethrow",
                                           "_Unwind_Resume",
                                           "std::__throw_*",
                                           "std::terminate",
                                           "core::panicking::*",
                                           "std::panicking::*panic*",
                                           "core::*_fail*",
                                           "rust_panic",
                                           "rust_begin_unwind"};
    const size_t alias = strncmp(name, "__GI_", strlen("__GI_")) == 0 ? strlen("__GI_") : 0;
    return MATCHES(patterns, phrase("%.*s", (int)strcspn(name + alias, "@("), name + alias).text);
}

/* Headers send fopen to fopen64 where files or times have 64 bits, as on all of Debian 13. */
static Phrase without_64(Phrase name)
{
    const size_t length = strlen(name.text);
    if (length > 2 && strcmp(name.text + length - 2, "64") == 0)
        name.text[length - 2] = '\0';
    return name;
}

/* The name of a template's instance begins with the type of its result. */
static Phrase without_result_type(Phrase name)
{
    const char *start = name.text;
    int depth = 0;
    for (const char *at = start;
         *at && *at != '(' && strncmp(at, "operator", strlen("operator")) != 0; at++) {
        depth += (*at == '<') - (*at == '>');
        start = *at == ' ' && !depth && strchr(at, '(') ? at + 1 : start;
    }
    return phrase("%s", start);
}

Phrase library_public_name(const char *name)
{
    static const char *const prefixes[] = {"__GI_",   "_IO_new_",  "_IO_",
                                           "__libc_", "__isoc99_", "__isoc23_",
                                           "__new_",  "__aeabi_",  "_"};
    const char *rest = name;
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        while (strncmp(rest, prefixes[i], strlen(prefixes[i])) == 0)
            rest += strlen(prefixes[i]);
    }
    Phrase plain = without_64(phrase("%.*s", (int)strcspn(rest, "@.("), rest));
    /* A suffix names a variant, as in __memcpy_neon and _malloc_r. */
    while (!library_arguments(plain.text) && rest != name && strrchr(plain.text, '_')) {
        *strrchr(plain.text, '_') = '\0';
        plain = without_64(plain);
    }
    if (library_arguments(plain.text))
        return plain;
    if (strncmp(name, "__dynamic_cast", strlen("__dynamic_cast")) == 0)
        return phrase("dynamic_cast");
    char *whole = alloc_printf("%.*s", (int)strcspn(name, "@"), name);
    plain = without_result_type(phrase_name(whole));
    free(whole);
    return plain;
}

typedef enum Owner {
    OWNER_UNKNOWN,
    OWNER_PROGRAM,
    OWNER_LIBRARY,
} Owner;

static Owner owner_of(const SourcePlace *place)
{
    /* LLVM gives code that it has merged no line, and the file of whatever came before it. */
    if (!place->line && place->path && place->function &&
        !MATCHES(runtime_modules, place->module) && !MATCHES(runtime_sources, place->path) &&
        !MATCHES(runtime_functions, place->function) && place->function[0] != '<')
        return OWNER_PROGRAM;
    if (MATCHES(runtime_modules, place->module) || MATCHES(runtime_sources, place->path) ||
        frame_is_in_toolchain(&(BacktraceFrame){.place = *place}))
        return OWNER_LIBRARY;
    if (place->line)
        return OWNER_PROGRAM;
    return place->function && (MATCHES(runtime_functions, place->function) ||
                               MATCHES(sorting, place->function) ||
                               library_arguments(library_public_name(place->function).text))
               ? OWNER_LIBRARY
               : OWNER_UNKNOWN;
}

/*
 * The program's innermost call is the first with source lines of its own. In a program with no
 * lines, it is the one that called the outermost function that is known to be a library's.
 */
static unsigned count_library_calls(Symbols *symbols, const CallChain *chain)
{
    unsigned count = 0;
    bool is_sorting = false;
    for (unsigned i = 0; i < chain->count; i++) {
        SourcePlace places[MOST_INLINED];
        const size_t depth = symbols_locate(symbols, chain->frames[i].pc, places, MOST_INLINED);
        const SourcePlace *real = &places[depth - 1];
        for (size_t j = 0; j < depth; j++) {
            if (owner_of(&places[j]) == OWNER_PROGRAM)
                return i;
        }
        const bool is_past_module = count && count == i && !MATCHES(runtime_modules, real->module);
        /* Until it calls back, a search or a sort is a library function like any other. */
        if ((!i || (is_sorting && count == i)) && MATCHES(sorting, real->function)) {
            is_sorting = true;
            count++;
            continue;
        }
        if (MATCHES(calling_back, real->function) || MATCHES(sorting, real->function) ||
            chain->frames[i].interrupted || (count < i && MATCHES(runtime_modules, real->module)))
            break;
        if (owner_of(real) == OWNER_LIBRARY)
            count = i + 1;
        else if (is_past_module && !real->function)
            break;
    }
    return count < chain->count ? count : 0;
}

static size_t own_row(const Site *site)
{
    const BacktraceFrame *rows = site->backtrace.frames;
    const GuestAddr pc = site->tail_pc ? site->tail_pc : site->chain.frames[site->library_calls].pc;
    size_t first = 0;
    while (first + 1 < arrlenu(rows) && rows[first].pc != pc)
        first++;
    size_t row = first;
    while (row + 1 < arrlenu(rows) && rows[row].place.inlined &&
           owner_of(&rows[row].place) == OWNER_LIBRARY)
        row++;
    return row;
}

static bool find_callee(Machine *machine, GuestAddr pc, Symbol *callee)
{
    const InstructionSet isa = machine->target.arch == ARCH_AARCH64 ? ISA_A64
                               : symbols_content_at(machine->symbols, pc) == CONTENT_THUMB
                                   ? ISA_THUMB
                                   : ISA_ARM;
    Instruction call;
    const GuestAddr target = instruction_fetch(machine->memory, isa, pc, &call)
                                 ? instruction_effect(&call).target & ~(GuestAddr)1
                                 : 0;
    return target && symbols_at(machine->symbols, target, callee);
}

/* The target of a call through a pointer, such as that of a comparison function. */
static bool find_indirect_callee(Past *past, const Site *site, Symbol *callee)
{
    const uint64_t floor =
        site->moment -
        min_u64(site->moment, past_is_short(past) ? LONGEST_IN_SHORT_RUN : LONGEST_INDIRECT_CALL);
    const SearchLimit limit = past->limit;
    uint64_t call;
    const bool is_found = find_call(past, site->moment, site->library_calls - 1, floor, &call) &&
                          past_go(past, call + 1) &&
                          symbols_at(site->symbols, past_thread(past)->regs.pc, callee);
    if (past_go(past, site->moment))
        past_flow(past);
    past->limit = limit;
    return is_found;
}

/* Whether a site's library call went to a function of the program's, which has since been left. */
static bool calls_other_function(Past *past, const Site *site, Symbol *callee)
{
    const CallFrame *caller = &site->chain.frames[site->library_calls];
    SourcePlace place;
    Symbols *symbols = site->symbols;
    if ((!find_callee(past->machine, caller->pc, callee) &&
         !(symbols_at(symbols, caller->pc, callee) &&
           (strstr(callee->name, "start_call_main") ? symbols_find(symbols, "main", callee)
                                                    : find_indirect_callee(past, site, callee)))) ||
        caller[-1].pc - callee->address < callee->size)
        return false;
    symbols_locate(symbols, callee->address, &place, 1);
    return owner_of(&place) == OWNER_PROGRAM;
}

/*
 * A function that ends by jumping to `free` has left no frame, but its line is the one that counts.
 */
static void find_tail_call(Past *past, Site *site)
{
    static Site latest; /* the steps within one call come one after another */
    Symbol callee;
    if (!calls_other_function(past, site, &callee))
        return;
    if (latest.thread != site->thread || latest.tail_moment >= site->moment ||
        latest.moment < site->moment) {
        latest = *site;
        const AddressRange code = {callee.address, callee.address + callee.size};
        if (callee.size &&
            find_last_in(past, site->moment, site->library_calls - 1, code, &latest.tail_moment) &&
            past_go(past, latest.tail_moment))
            latest.tail_pc = past_thread(past)->regs.pc;
        else
            latest = (Site){0};
        if (past_go(past, site->moment))
            past_flow(past);
    }
    site->tail_pc = latest.tail_pc;
    site->tail_moment = latest.tail_moment;
}

static Backtrace backtrace_of(Symbols *symbols, const Site *site)
{
    CallFrame *frames = NULL;
    for (size_t i = 0; i < site->chain.count; i++) {
        if (site->tail_pc && i == site->library_calls)
            arrput(frames, ((CallFrame){site->tail_pc, .sp = site->chain.frames[i].sp}));
        arrput(frames, site->chain.frames[i]);
    }
    const Backtrace backtrace =
        backtrace_from_chain(symbols, &(CallChain){frames, arrlenu(frames), site->chain.inexact});
    arrfree(frames);
    return backtrace;
}

Site site_here(Past *past, unsigned library_calls)
{
    Machine *machine = past->machine;
    const GuestThread *thread = past_thread(past);
    Site site = {machine->instructions, thread->id, machine->symbols,
                 .chain = machine_innermost_calls(machine, thread, MOST_READ_CALLS)};
    if (!site.chain.count)
        return site;
    const size_t calls = site.chain.count < MOST_READ_CALLS / 2
                             ? site.chain.count
                             : max_u64(site.chain.count, site.chain.frames[0].depth + 1);
    site.chain.count = min_u64(site.chain.count, KEPT_CALLS);
    const size_t omitted = calls - site.chain.count;
    site.chain.frames = alloc_resize(site.chain.frames, KEPT_CALLS * sizeof(CallFrame));
    site.library_calls = max_u64(count_library_calls(machine->symbols, &site.chain),
                                 min_u64(library_calls, site.chain.count - 1));
    if (site.library_calls)
        find_tail_call(past, &site);
    site.backtrace = backtrace_of(machine->symbols, &site);
    site.backtrace.omitted += omitted;
    site.row = own_row(&site);
    Symbol callee;
    if (site.library_calls && site.row &&
        find_callee(machine, site.tail_pc ? site.tail_pc : site.chain.frames[site.library_calls].pc,
                    &callee) &&
        (library_arguments(library_public_name(callee.name).text) ||
         (strstr(callee.name, "@plt") && !site.backtrace.frames[site.row - 1].place.inlined)))
        site.called = callee.name;
    return site;
}

Site site_at(Past *past, uint64_t moment, unsigned library_calls)
{
    if (!past_go(past, moment))
        return (Site){.moment = moment};
    const Site site = site_before_merging(past, (Site[]){site_here(past, library_calls)});
    return past_go(past, moment) ? site : (Site){.moment = moment};
}

Site site_outward(const Site *site, size_t calls)
{
    Site outer = *site;
    if (calls < site->chain.count) {
        outer.tail_pc = calls == site->library_calls ? site->tail_pc : 0;
        outer.called = calls == site->library_calls ? site->called : NULL;
        outer.library_calls = calls;
        outer.row = own_row(&outer);
        outer.line = outer.row == site->row ? site->line : LINE_EXACT;
    }
    return outer;
}

static const BacktraceFrame *own_frame(const Site *site)
{
    return site->row < arrlenu(site->backtrace.frames) ? &site->backtrace.frames[site->row] : NULL;
}

bool site_is_in_program(const Site *site)
{
    return !site->library_calls && site_has_own_frame(site);
}

bool site_has_own_frame(const Site *site)
{
    return own_frame(site) && owner_of(&own_frame(site)->place) != OWNER_LIBRARY;
}

bool site_is_in_open_call(const Site *site, const Site *later)
{
    const CallFrame *caller = site->chain.count > site->library_calls + 1
                                  ? &site->chain.frames[site->library_calls + 1]
                                  : NULL;
    for (size_t i = 1; caller && site->thread == later->thread && i < later->chain.count; i++) {
        if (later->chain.frames[i].pc == caller->pc && later->chain.frames[i].sp == caller->sp)
            return true;
    }
    return false;
}

size_t site_row_of_call(const Site *site, size_t row)
{
    const BacktraceFrame *rows = site->backtrace.frames;
    while (row + 1 < arrlenu(rows) && site_calls_own_part(site, row + 1))
        row++;
    return row + 1;
}

Site site_on_line(const Site *site, unsigned line)
{
    Site moved = site_with_line(site, LINE_EXACT);
    moved.backtrace.frames = NULL;
    for (size_t i = 0; i < arrlenu(site->backtrace.frames); i++) {
        arrput(moved.backtrace.frames, site->backtrace.frames[i]);
        if (i == site->row) {
            moved.backtrace.frames[i].place.line = line;
            moved.backtrace.frames[i].place.column = 0;
        }
    }
    return moved;
}

Site site_past_own_part(const Site *site)
{
    Site outer = *site;
    const BacktraceFrame *rows = site->backtrace.frames;
    if (site->row + 1 < arrlenu(rows) && rows[site->row].place.inlined &&
        !clause_has_call(statement_of_row(site, site->row).clause) &&
        clause_has_call(statement_of_row(site, site->row + 1).clause))
        outer.row++;
    return outer;
}

Phrase site_function(const Site *site)
{
    const BacktraceFrame *frame = own_frame(site);
    if (frame && !frame->place.function)
        return phrase("the code at %s", phrase_line(frame).text);
    return frame ? phrase_function(frame) : phrase("a function");
}

Phrase site_line(const Site *site)
{
    if (!own_frame(site) || site->line == LINE_UNKNOWN)
        return phrase("an unknown %s", own_frame(site) ? "line" : "place");
    return phrase("%s%s", site->line == LINE_NEAR ? "about " : "",
                  phrase_line(own_frame(site)).text);
}

Phrase site_at_line(const Site *site)
{
    return site->line == LINE_UNKNOWN ? (Phrase){""} : phrase(" at %s", site_line(site).text);
}

static Phrase place_of(const BacktraceFrame *frame)
{
    if (!frame->place.function)
        return phrase_line(frame);
    return phrase("%s at %s", phrase_function(frame).text, phrase_line(frame).text);
}

/* GCC may split a function in two. The call between the parts has a line that makes no such call.
 */
bool site_calls_own_part(const Site *site, size_t row)
{
    const BacktraceFrame *caller = &site->backtrace.frames[row];
    const char *name = caller[-1].place.function;
    if (!name || !caller->place.function || strcmp(name, caller->place.function) != 0)
        return false;
    const Statement statement = statement_of_row(site, row);
    const Clause code = statement.token ? token_surroundings(statement.token) : (Clause){0};
    if (statement.token && !is_unoptimised_at(site->symbols, caller->pc) &&
        (!token_function_body(statement.token).first ||
         (!clause_has_call(code) && !clause_has_any(code, "delete new }"))))
        return true;
    Dwarf_Die scopes[2 * MOST_INLINED];
    for (size_t i = scopes_at(site->symbols, caller->pc, scopes, COUNT_OF(scopes)); i-- > 0;) {
        int line;
        if (dwarf_diename(&scopes[i]) && strcmp(dwarf_diename(&scopes[i]), name) == 0)
            return dwarf_decl_line(&scopes[i], &line) == 0 && (unsigned)line == caller->place.line;
    }
    return false;
}

/* Rust's has the name of its crate before it. */
static bool is_main(const char *name)
{
    return name_is_function(name, "main") ||
           (name && fnmatch("*::main", name, 0) == 0 && fnmatch("*::*::*", name, 0) != 0);
}

/* "from", unless the caller called another function, which ended by jumping on and left no frame.
 */
static Phrase phrase_way_of_call(Symbols *symbols, const BacktraceFrame *caller)
{
    const BacktraceFrame *inner = caller - 1;
    BacktraceFrame called = {.pc = direct_callee(symbols, caller->pc)};
    if (!called.pc || inner->place.inlined || caller->cycle || caller->interrupted ||
        !inner->place.function)
        return phrase("from");
    SourcePlace places[MOST_INLINED];
    called.place = places[symbols_locate(symbols, called.pc, places, MOST_INLINED) - 1];
    if (owner_of(&called.place) != OWNER_PROGRAM || !called.place.function ||
        strcmp(called.place.function, inner->place.function) == 0)
        return phrase("from");
    return phrase("through %s from", phrase_function(&called).text);
}

bool sites_share_line(const Site *one, const Site *other)
{
    return strcmp(site_line(one).text, site_line(other).text) == 0;
}

Phrase site_place(const Site *site)
{
    return site_place_and_callers(site, 0);
}

Phrase site_place_and_callers(const Site *site, size_t callers)
{
    if (!own_frame(site))
        return site_function(site);
    const BacktraceFrame *rows = site->backtrace.frames;
    Phrase text = site->line == LINE_EXACT
                      ? place_of(own_frame(site))
                      : phrase("%s%s", site_function(site).text, site_at_line(site).text);
    for (size_t i = site->row + 1; callers && i < arrlenu(rows); i++) {
        if (is_main(rows[i - 1].place.function) ||
            name_is_function(rows[i].place.function, "_start") ||
            name_is_function(rows[i].place.function, "start_thread"))
            break;
        if (owner_of(&rows[i].place) == OWNER_LIBRARY || site_calls_own_part(site, i))
            continue;
        text = phrase("%s, called %s %s", text.text,
                      phrase_way_of_call(site->symbols, &rows[i]).text, place_of(&rows[i]).text);
        callers--;
    }
    return text;
}

/* getc and fgetc are one function. The caller's debug info declares the one that it calls. */
static const char *alias_in_source(const Site *site, const char *name)
{
    Dwarf_Die function;
    Dwarf_Die unit;
    Symbol called;
    Symbol other;
    if (!scopes_at(site->symbols, own_frame(site)->pc, &function, 1) ||
        !dwarf_diecu(&function, &unit, NULL, NULL) || !symbols_find(site->symbols, name, &called))
        return name;
    const char *alias = name;
    FOR_EACH_CHILD (die, &unit) {
        const char *declared = dwarf_tag(&die) == DW_TAG_subprogram ? dwarf_diename(&die) : NULL;
        if (declared && strcmp(declared, name) == 0)
            return name;
        if (declared && library_arguments(declared) &&
            strcmp(library_arguments(declared), library_arguments(name)) == 0 &&
            symbols_find(site->symbols, declared, &other) && other.address == called.address)
            alias = declared;
    }
    return alias;
}

Phrase site_library_function(const Site *site)
{
    const char *name = site->called ? site->called
                       : site->row  ? site->backtrace.frames[site->row - 1].place.function
                                    : NULL;
    const Phrase plain = name ? library_public_name(name) : (Phrase){""};
    return library_arguments(plain.text) ? phrase("%s", alias_in_source(site, plain.text)) : plain;
}

Phrase site_actor(const Site *site)
{
    const Phrase library = site_library_function(site);
    return library.text[0] ? phrase("%s in %s", library.text, site_function(site).text)
                           : site_function(site);
}
