/* Finds a thread's pointer, the code that fetches it, and the variables that it leads to. */
#include "core/explain/diagnose/thread_locals.h"

#include "core/arch/system_registers.h"
#include "core/base/containers.h"
#include "core/engine/engine.h"

#include <inttypes.h>
#include <string.h>

typedef struct ModuleBlock {
    GuestAddr module;
    uint64_t offset, size;
} ModuleBlock;

struct ThreadLocals {
    Symbols *symbols;
    size_t files;
    ModuleBlock *blocks; /* an stb_ds array, by offset */
};

GuestAddr thread_pointer(Machine *machine, const GuestThread *thread)
{
    unsigned offset = machine->target.platform->thread_pointer_offset;
    return offset ? machine_word_at(machine, thread->regs.tls + offset) : thread->regs.tls;
}

/* libctru reads the register for every system request, but loads that word only for variables. */
static bool goes_on_to_load(Machine *machine, GuestAddr pc, unsigned offset)
{
    const uint32_t load_with_offset = 0xe5900000;
    const uint32_t registers = 0x000ff000;
    uint32_t next = 0;
    return mem_peek(machine->memory, pc + 4, &next, sizeof next) &&
           (next & ~registers) == (load_with_offset | offset);
}

bool reads_thread_pointer(Machine *machine, const Instruction *instruction)
{
    unsigned offset = machine->target.platform->thread_pointer_offset;
    SystemAccess access;
    return system_access_decode(instruction->isa, instruction->encoding, &access) &&
           !access.write &&
           (strcmp(access.name, "TPIDRURO") == 0 || strcmp(access.name, "TPIDR_EL0") == 0) &&
           (!offset || goes_on_to_load(machine, instruction->address, offset));
}

bool is_kernel_helper(const Machine *machine, GuestAddr pc)
{
    return machine->target.arch == ARCH_ARM && pc >= KERNEL_CODE_START;
}

/* Functions that only fetch a thread pointer, or an address near it, for their caller. */
static const char *const tls_helpers[] = {
    "__aeabi_read_tp",        "__tls_get_addr",         "getThreadLocalStorage",
    "getThreadCommandBuffer", "getThreadStaticBuffers", "getThreadVars",
};

/* Without a name to go by: a few ARM instructions that have no frame and then return. */
static bool looks_like_tls_helper(Machine *machine, GuestAddr pc)
{
    const uint32_t bx_lr = 0xe12fff1e;
    uint32_t next[2] = {0};
    return machine->target.arch == ARCH_ARM &&
           mem_peek(machine->memory, pc + 4, next, sizeof next) &&
           (next[0] == bx_lr || next[1] == bx_lr);
}

bool is_tls_helper(Machine *machine, GuestAddr pc)
{
    Symbol symbol;
    if (is_kernel_helper(machine, pc))
        return true;
    if (!symbols_at(machine->symbols, pc, &symbol))
        return looks_like_tls_helper(machine, pc);
    for (size_t i = 0; i < COUNT_OF(tls_helpers); i++) {
        if (strcmp(symbol.name, tls_helpers[i]) == 0)
            return true;
    }
    return false;
}

static uint64_t round_up_to(uint64_t value, uint64_t alignment)
{
    return (value + alignment - 1) / alignment * alignment;
}

/* The ABI keeps two words at the thread pointer for the system. */
uint64_t tls_block_offset(Arch arch, const TlsLayout *layout)
{
    return round_up_to(2 * (uint64_t)arch_word_size(arch), layout->alignment);
}

ThreadLocals *thread_locals_create(Machine *machine)
{
    ThreadLocals *locals = NEW(ThreadLocals);
    locals->symbols = machine->symbols;
    GuestAddr module = 0;
    for (; symbols_module_address(machine->symbols, locals->files, &module); locals->files++) {
        TlsLayout layout;
        if (!symbols_tls_sections(machine->symbols, module, &layout))
            continue;
        uint64_t offset = locals->blocks ? round_up_to(thread_locals_end(locals), layout.alignment)
                                         : tls_block_offset(machine->target.arch, &layout);
        arrput(locals->blocks, ((ModuleBlock){module, offset, layout.size}));
    }
    return locals;
}

void thread_locals_destroy(ThreadLocals *locals)
{
    if (locals)
        arrfree(locals->blocks);
    free(locals);
}

bool thread_locals_are_current(const ThreadLocals *locals)
{
    GuestAddr module = 0;
    return !symbols_module_address(locals->symbols, locals->files, &module);
}

uint64_t thread_locals_start(const ThreadLocals *locals)
{
    return locals->blocks ? locals->blocks[0].offset : 0;
}

uint64_t thread_locals_end(const ThreadLocals *locals)
{
    return locals->blocks ? arrlast(locals->blocks).offset + arrlast(locals->blocks).size : 0;
}

Phrase thread_locals_name(const ThreadLocals *locals, uint64_t offset)
{
    for (size_t i = 0; i < arrlenu(locals->blocks); i++) {
        const ModuleBlock *block = &locals->blocks[i];
        uint64_t inside = offset - block->offset;
        Symbol variable;
        if (inside >= block->size ||
            !symbols_tls_at(locals->symbols, block->module, inside, &variable))
            continue;
        inside -= variable.address;
        return inside ? phrase("%s + %" PRIu64, variable.name, inside)
                      : phrase("%s", variable.name);
    }
    return phrase("thread pointer + %" PRIu64, offset);
}
