#include "core/cpu/disassemble.h"

#include <capstone/capstone.h>
#include <dlfcn.h>
#include <stdio.h>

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

Disassembly disassemble(const Instruction *instruction)
{
    Disassembly out = {0};
    cs_mode mode = instruction->isa == ISA_THUMB ? CS_MODE_THUMB : CS_MODE_ARM;
    bool decoded = instruction->isa == ISA_A64
                       ? decode(CS_ARCH_ARM64, mode, instruction, &out)
                       : decode(CS_ARCH_ARM, mode, instruction, &out) ||
                             decode(CS_ARCH_ARM, mode | CS_MODE_V8, instruction, &out);
    if (!decoded) {
        (void)snprintf(out.text, sizeof out.text, ".inst 0x%0*x%s", (int)instruction->size * 2,
                       instruction->encoding,
                       load_capstone() ? "" : " (" CAPSTONE_LIBRARY " is missing)");
    }
    return out;
}
