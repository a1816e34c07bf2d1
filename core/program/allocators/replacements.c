/* Knows the allocators that replace the C library's by their messages, which stripping keeps. */
#include "core/program/allocators/replacements.h"

#include "core/program/elf/elf_open.h"

#include <string.h>

static const struct {
    const char *text, *name;
} messages[] = {
    {"<jemalloc>: ", "jemalloc"},
    {"mimalloc: ", "mimalloc"},
    {"TCMALLOC_LARGE_ALLOC_REPORT_THRESHOLD", "tcmalloc"},
    {"TBB Warning: ", "tbbmalloc"},
    {"SanitizerTool", "a sanitizer's allocator"},
};

bool module_has_text(Module *module, const char *text)
{
    Elf_Scn *section = elf_section_named(module_elf(module), ".rodata");
    const Bytes constants = section ? elf_section_bytes(section) : (Bytes){0};
    return constants.size && memmem(constants.data, constants.size, text, strlen(text));
}

const char *replacement_allocator_in(Module *module)
{
    for (size_t i = 0; i < COUNT_OF(messages); i++) {
        if (module_has_text(module, messages[i].text))
            return messages[i].name;
    }
    return NULL;
}
