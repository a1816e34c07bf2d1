/* Tells a language by a source file's extension, or else by its program's runtime. */
#include "core/program/symbols/language.h"

#include "core/program/symbols/module.h"

#include <string.h>

static const struct {
    const char *extension;
    Language language;
} extensions[] = {
    {".c", LANGUAGE_C},      {".h", LANGUAGE_C},        {".cc", LANGUAGE_C},
    {".cpp", LANGUAGE_C},    {".cxx", LANGUAGE_C},      {".hh", LANGUAGE_C},
    {".hpp", LANGUAGE_C},    {".rs", LANGUAGE_RUST},    {".go", LANGUAGE_GO},
    {".ml", LANGUAGE_OCAML}, {".s", LANGUAGE_ASSEMBLY}, {".asm", LANGUAGE_ASSEMBLY},
};

Language language_at(Symbols *symbols, GuestAddr pc)
{
    SourcePlace place;
    symbols_locate(symbols, pc, &place, 1);
    const char *extension = place.file ? strrchr(place.file, '.') : NULL;
    for (size_t i = 0; extension && i < COUNT_OF(extensions); i++) {
        if (strcasecmp(extension, extensions[i].extension) == 0)
            return extensions[i].language;
    }
    GuestAddr bias;
    Module *module = symbols_module_at(symbols, pc, &bias);
    return module ? module_runtime(module) : LANGUAGE_UNKNOWN;
}
