/*
 * faultline-static is linked from the same objects as faultline. The linker sends their calls that
 * would load a shared library here, since the root that it runs in has none for the host.
 */
#include "core/base/failure.h"

#include <capstone/capstone.h>
#include <iconv.h>
#include <netdb.h>
#include <string.h>

#define WRAPPER(name) __asm__("__wrap_" #name)

void *open_library(const char *name, int flags) WRAPPER(dlopen);
void *find_function(void *library, const char *name) WRAPPER(dlsym);
const char *describe_error(void) WRAPPER(dlerror);
iconv_t refuse_conversion(const char *to, const char *from) WRAPPER(iconv_open);
int refuse_look_up(const char *name, const char *service, const struct addrinfo *hints,
                   struct addrinfo **found) WRAPPER(getaddrinfo);

/* Crash reports need the disassembler, so that library is linked in. */
static struct {
    const char *name;
    void *function;
} capstone[] = {
    {"cs_open", cs_open}, {"cs_close", cs_close}, {"cs_disasm", cs_disasm}, {"cs_free", cs_free}};

void *open_library(const char *name, int flags)
{
    (void)flags;
    return strstr(name, "capstone") ? capstone : NULL;
}

void *find_function(void *library, const char *name)
{
    for (size_t i = 0; library == capstone && i < COUNT_OF(capstone); i++) {
        if (strcmp(name, capstone[i].name) == 0)
            return capstone[i].function;
    }
    return NULL;
}

const char *describe_error(void)
{
    return "faultline-static cannot load libraries; use faultline";
}

iconv_t refuse_conversion(const char *to, const char *from)
{
    fatal("faultline-static cannot convert a 3DS program's text from %s to %s; use faultline", from,
          to);
}

int refuse_look_up(const char *name, const char *service, const struct addrinfo *hints,
                   struct addrinfo **found)
{
    (void)name, (void)service, (void)hints, (void)found;
    fatal("faultline-static cannot look up host names for a 3DS program; use faultline");
}
