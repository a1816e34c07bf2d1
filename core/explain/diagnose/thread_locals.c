#include "core/explain/diagnose/thread_locals.h"

#include "core/base/containers.h"

#include <inttypes.h>

enum {
    POINTER_IN_3DS_BLOCK = 0x0c,
};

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
    uint32_t pointer = 0;
    if (machine->target.system == SYSTEM_LINUX)
        return thread->regs.tls;
    return mem_peek(machine->memory, thread->regs.tls + POINTER_IN_3DS_BLOCK, &pointer,
                    sizeof pointer)
               ? pointer
               : 0;
}

/* libctru reads the register for every system request, but loads that word only for variables. */
bool reads_thread_pointer(Machine *machine, GuestAddr pc)
{
    const uint32_t load_from_block = 0xe5900000 | POINTER_IN_3DS_BLOCK;
    const uint32_t registers = 0x000ff000;
    uint32_t next = 0;
    return machine->target.system == SYSTEM_LINUX ||
           (mem_peek(machine->memory, pc + 4, &next, sizeof next) &&
            (next & ~registers) == load_from_block);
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
