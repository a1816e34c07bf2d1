/* Turns C++ and Rust symbols into readable names, with libiberty. */
#include "core/program/symbols/demangle.h"

#include "core/base/alloc.h"

#include <ctype.h>
#include <fnmatch.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>

#define HAVE_DECL_BASENAME 1
#include <demangle.h>

typedef int Demangler(const char *name, int options, demangle_callbackref emit, void *context);

/* Back-references let a short name expand without bound, so the output has one. */
typedef struct Output {
    char text[16384];
    size_t length;
    jmp_buf too_long;
} Output;

static void append(const char *part, size_t length, void *context)
{
    Output *output = context;
    if (length >= sizeof output->text - output->length)
        longjmp(output->too_long, 1);
    memcpy(output->text + output->length, part, length);
    output->length += length;
}

static char *run(Demangler *demangler, const char *name, int options)
{
    Output output;
    output.length = 0;
    if (setjmp(output.too_long) || !demangler(name, options, append, &output))
        return NULL;
    return alloc_printf("%.*s", (int)output.length, output.text);
}

/*
 * The C function `_Zgetc` reads as `operator>=(unsigned short, char)`. But an operator other than
 * new and delete must take a class or an enumeration, whose name starts with a digit or an S.
 */
static bool is_impossible_operator(const char *code)
{
    return islower((unsigned char)code[0]) && !strpbrk(code, "0123456789S") &&
           fnmatch("n[wa]*", code, 0) != 0 && fnmatch("d[la]*", code, 0) != 0;
}

static bool is_mangled(const char *name)
{
    return name[0] == '_' &&
           (name[1] == 'R' || (name[1] == 'Z' && !is_impossible_operator(name + 2)));
}

/* Rust's `thread_local!` keeps the value of KEY in a static such as KEY::{{constant}}::...::VAL. */
static void shorten_thread_local(char *name)
{
    static const char *const endings[] = {"::__RUST_STD_INTERNAL_VAL", "::VAL", "::__KEY"};
    static const char *const scopes[] = {"::{K#", "::{{constant}}", "::__getit::"};
    const char *last = strrchr(name, ':');
    bool is_value = false;
    for (size_t i = 0; last && last != name && i < COUNT_OF(endings); i++)
        is_value |= strcmp(last - 1, endings[i]) == 0;
    for (size_t i = 0; is_value && i < COUNT_OF(scopes); i++) {
        char *scope = strstr(name, scopes[i]);
        if (scope)
            *scope = '\0';
    }
}

static char *demangle_with(const char *name, int options)
{
    const char *version = strchr(name, '@');
    bool is_plt = version && strcmp(version, "@plt") == 0;
    char *bare = alloc_printf("%.*s", (int)strcspn(name, "@"), name);

    /* Old Rust names are valid C++ ones, and have dots of their own. Go's have them too. */
    char *text = is_mangled(bare) ? run(rust_demangle_callback, bare, options) : NULL;
    if (text)
        shorten_thread_local(text);
    static const char *const suffixes[] = {".constprop.", ".isra.", ".part.",      ".cold",
                                           ".lto_priv.",  ".llvm.", ".localalias", ".__uniq."};
    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        char *suffix = strstr(bare, suffixes[i]);
        if (suffix && suffix != bare && !isalpha((unsigned char)suffix[strlen(suffixes[i])]))
            *suffix = '\0';
    }
    if (!text && is_mangled(bare))
        text = run(cplus_demangle_v3_callback, bare, options);

    char *result = alloc_printf("%s%s", text ? text : bare, is_plt ? "@plt" : "");
    free(text);
    free(bare);
    return result;
}

char *demangle(const char *name)
{
    return demangle_with(name, DMGL_PARAMS | DMGL_ANSI);
}

/* Demangling every symbol would be slow. An identifier of the name appears in the mangled form. */
static bool could_match(const char *name, const char *wanted)
{
    if (!is_mangled(name))
        return strncmp(name, wanted, strlen(wanted)) == 0;
    size_t end = strcspn(wanted, "(<[ ");
    size_t start = end;
    while (start > 0 && (isalnum((unsigned char)wanted[start - 1]) || wanted[start - 1] == '_'))
        start--;
    bool is_abbreviated = strstr(wanted, "std::") || strstr(wanted, "operator") ||
                          (wanted[end] == ' ' && !memchr(wanted, ':', end));
    return is_abbreviated || memmem(name, strlen(name), wanted + start, end - start);
}

bool demangles_to(const char *name, const char *wanted)
{
    if (!could_match(name, wanted))
        return false;
    char *text = demangle_with(name, strchr(wanted, '(') ? DMGL_PARAMS | DMGL_ANSI : DMGL_ANSI);
    bool same = strcmp(text, wanted) == 0;
    free(text);
    if (!same && strstr(wanted, "(anonymous")) {
        text = demangle_with(name, DMGL_ANSI);
        same = strcmp(text, wanted) == 0;
        free(text);
    }
    return same;
}
