/* Finds a thread's blocks of thread-local variables from its thread pointer. */
#include "core/explain/inspect/thread_block.h"

#include "core/base/containers.h"
#include "core/explain/diagnose/thread_locals.h"
#include "core/program/symbols/module.h"

/* The thread's vector of blocks: glibc's has two words a file, and musl's one. */
static GuestAddr library_block(Machine *machine, GuestAddr pointer, uint64_t number)
{
    const uint64_t word = arch_word_size(machine->target.arch);
    GuestAddr vector = machine_word_at(machine, pointer);
    if (vector)
        return number <= machine_word_at(machine, vector - 2 * word)
                   ? machine_word_at(machine, vector + 2 * word * number)
                   : 0;
    vector = machine_word_at(machine, pointer - word);
    return number <= machine_word_at(machine, vector)
               ? machine_word_at(machine, vector + word * number)
               : 0;
}

ThreadBlock *thread_blocks(Machine *machine, const GuestThread *thread)
{
    GuestAddr pointer = thread_pointer(machine, thread);
    ThreadBlock *blocks = NULL;
    ThreadBlock block;
    uint64_t number = 0; /* loaders number the files that have a block, in order */
    for (size_t i = 0; pointer && symbols_module_address(machine->symbols, i, &block.module); i++) {
        TlsLayout layout;
        if (!symbols_module_at(machine->symbols, block.module, &block.bias) ||
            !symbols_tls_sections(machine->symbols, block.module, &layout))
            continue;
        number++;
        block.address = i == 0 ? pointer + tls_block_offset(machine->target.arch, &layout)
                               : library_block(machine, pointer, number);
        if (mem_region_at(machine->memory, block.address))
            arrput(blocks, block);
    }
    return blocks;
}

bool thread_block_of(Machine *machine, const GuestThread *thread, GuestAddr bias, GuestAddr *block)
{
    ThreadBlock *blocks = thread_blocks(machine, thread);
    *block = 0;
    for (size_t i = 0; i < arrlenu(blocks); i++)
        *block = blocks[i].bias == bias ? blocks[i].address : *block;
    arrfree(blocks);
    return *block != 0;
}
