/*
 * DWARF's stack machine, for unwind rules and for the locations of variables. It does the
 * constants, arithmetic, branches and loads. Its user does whatever needs registers or debug info.
 */
#pragma once

#include "core/memory/memory.h"

#include <elfutils/libdw.h>

typedef struct DwarfMachine DwarfMachine;

struct DwarfMachine {
    GuestMemory *memory;
    unsigned word_size;
    /* Is given every operation that the machine does not know. False if it does not either. */
    bool (*apply_other)(DwarfMachine *machine, const Dwarf_Op *op);
    const void *context;
    Dwarf_Op *ops;
    size_t count, next;
    uint64_t stack[64];
    size_t height;
    bool failed; /* the result cannot be known; operations are skipped until this is cleared */
};

void dwexpr_push(DwarfMachine *machine, uint64_t value);
uint64_t dwexpr_pop(DwarfMachine *machine);

/* Runs up to the next DW_OP_piece or DW_OP_bit_piece and returns it, or NULL at the end. */
const Dwarf_Op *dwexpr_run(DwarfMachine *machine);

/*
 * Decodes an unwind rule's expression into an stb_ds array, or gives NULL if it is cut short.
 * libdw decodes only those that belong to an attribute or to its own unwinder.
 */
Dwarf_Op *dwexpr_decode(const uint8_t *bytes, size_t size);
