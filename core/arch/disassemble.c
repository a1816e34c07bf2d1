/* One instruction as text, by Capstone. */
#include "core/arch/disassemble.h"

#include <capstone/capstone.h>
#include <dlfcn.h>
#include <stdio.h>

#if CS_API_MAJOR < 6
#define CS_ARCH_AARCH64 CS_ARCH_ARM64
#endif

/* Relocating capstone's tables takes milliseconds, which a clean run should not pay. */
typedef struct Capstone {
    __typeof__(cs_open) *open;
    __typeof__(cs_close) *close;
    __typeof__(cs_disasm) *disasm;
    __typeof__(cs_free) *free;
} Capstone;

/* NULL if it is not installed, which must not cost the user the rest of a crash report. */
static const Capstone *load_capstone(void)
{
    static Capstone capstone;
    static bool tried;
    if (tried)
        return capstone.open ? &capstone : NULL;
    tried = true;
    void *library = dlopen(CAPSTONE_LIBRARY, RTLD_LAZY);
    if (!library)
        return NULL;
    capstone = (Capstone){dlsym(library, "cs_open"), dlsym(library, "cs_close"),
                          dlsym(library, "cs_disasm"), dlsym(library, "cs_free")};
    return &capstone;
}

static bool decode(cs_arch arch, cs_mode mode, const Instruction *instruction, Disassembly *out)
{
    uint32_t word = instruction->encoding;
    if (instruction->isa == ISA_THUMB && instruction->size == 4)
        word = word << 16 | word >> 16;
    const uint8_t bytes[] = {word, word >> 8, word >> 16, word >> 24};

    /* A handle remembers an IT instruction and applies it to what comes next, so use a new one. */
    const Capstone *capstone = load_capstone();
    csh handle;
    if (!capstone || capstone->open(arch, mode, &handle) != CS_ERR_OK)
        return false;
    cs_insn *decoded;
    if (capstone->disasm(handle, bytes, instruction->size, instruction->address, 1, &decoded)) {
        (void)snprintf(out->text, sizeof out->text, "%s%s%s", decoded->mnemonic,
                       decoded->op_str[0] ? " " : "", decoded->op_str);
        out->decoded = true;
        capstone->free(decoded, 1);
    }
    capstone->close(&handle);
    return out->decoded;
}

/* Debian's capstone predates ARMv8.1, whose atomics are what an ARMv8.0 board most often meets. */
static bool decode_atomic(uint32_t word, Disassembly *out)
{
    static const char *const operations[] = {"ldadd",  "ldclr",  "ldeor",  "ldset", "ldsmax",
                                             "ldsmin", "ldumax", "ldumin", "swp"};
    bool compares = (word & 0x3fa07c00) == 0x08a07c00;
    unsigned operation = word >> 12 & 15;
    if (!compares && ((word & 0x3f200c00) != 0x38200000 || operation >= COUNT_OF(operations)))
        return false;
    unsigned size = word >> 30;
    const unsigned numbers[] = {word >> 16 & 31, word & 31, word >> 5 & 31};
    char names[COUNT_OF(numbers)][4];
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        bool is_base = i == 2;
        char width = is_base || size == 3 ? 'x' : 'w';
        if (numbers[i] == 31)
            (void)snprintf(names[i], sizeof names[i], is_base ? "sp" : "%czr", width);
        else
            (void)snprintf(names[i], sizeof names[i], "%c%u", width, numbers[i] & 31);
    }
    bool acquires = word >> (compares ? 22 : 23) & 1;
    bool releases = word >> (compares ? 15 : 22) & 1;
    const char *const widths[] = {"b", "h", "", ""};
    (void)snprintf(out->text, sizeof out->text, "%s%s%s%s %s, %s, [%s]",
                   compares ? "cas" : operations[operation], acquires ? "a" : "",
                   releases ? "l" : "", widths[size], names[0], names[1], names[2]);
    out->decoded = true;
    return true;
}

/* It also predates those that every function built with -mbranch-protection has. */
static bool decode_branch_protection(uint32_t word, Disassembly *out)
{
    static const struct {
        uint32_t word;
        char text[8];
    } known[] = {
        {0xd503233f, "paciasp"}, {0xd503237f, "pacibsp"}, {0xd50323bf, "autiasp"},
        {0xd50323ff, "autibsp"}, {0xd65f0bff, "retaa"},   {0xd65f0fff, "retab"},
        {0xd50320ff, "xpaclri"}, {0xd503245f, "bti c"},   {0xd503249f, "bti j"},
        {0xd50324df, "bti jc"},
    };
    for (size_t i = 0; i < COUNT_OF(known) && !out->decoded; i++) {
        out->decoded = known[i].word == word;
        if (out->decoded)
            (void)snprintf(out->text, sizeof out->text, "%s", known[i].text);
    }
    return out->decoded;
}

Disassembly disassemble(const Instruction *instruction)
{
    Disassembly out = {0};
    cs_mode mode = instruction->isa == ISA_THUMB ? CS_MODE_THUMB : CS_MODE_ARM;
    bool decoded = instruction->isa == ISA_A64
                       ? decode_atomic(instruction->encoding, &out) ||
                             decode_branch_protection(instruction->encoding, &out) ||
                             decode(CS_ARCH_AARCH64, mode, instruction, &out)
                       : decode(CS_ARCH_ARM, mode, instruction, &out) ||
                             decode(CS_ARCH_ARM, mode | CS_MODE_V8, instruction, &out);
    if (!decoded) {
        (void)snprintf(out.text, sizeof out.text, ".inst 0x%0*x%s", (int)instruction->size * 2,
                       instruction->encoding,
                       load_capstone() ? "" : " (" CAPSTONE_LIBRARY " is missing)");
    }
    return out;
}
