/* The pieces that messages are put together from. */
#pragma once

#include "core/machine/findings/finding.h"
#include "core/machine/machine.h"

/* Returned by value, so that `phrase_x(...).text` can be an argument. Long names are cut. */
typedef struct Phrase {
    char text[320];
} Phrase;

Phrase phrase(const char *format, ...) PRINTF_LIKE(1, 2);

/* "0x0014896c": eight digits, or sixteen where it needs more. */
Phrase phrase_hex(uint64_t value);

/* "1 byte", "4 bytes". */
Phrase phrase_bytes(uint64_t count);

/* A long name loses its innermost template arguments and parameters: "std::map<...>::at(...)". */
Phrase phrase_name(const char *name);

/* The function, or else "plugin.so+0x5a4", or else the address. */
Phrase phrase_function(const BacktraceFrame *frame);
/* The same for the function that starts at `address`. A call stub goes by its function's name. */
Phrase phrase_function_at(Symbols *symbols, GuestAddr address);

/* "parse.c:41", or what phrase_function would give for a nameless function. */
Phrase phrase_line(const BacktraceFrame *frame);

/* "start_audio (audio.c:88)". */
Phrase phrase_frame(const BacktraceFrame *frame);
Phrase phrase_code(Symbols *symbols, GuestAddr pc);

/* Disassembled; empty if it is not mapped. */
Phrase phrase_instruction(Machine *machine, InstructionSet isa, GuestAddr pc);

/* "the main stack", "the stack of thread 2". */
Phrase phrase_stack(const StackSpec *spec);

/* "the ARM926EJ-S (ARMv5TEJ)". */
Phrase phrase_core(const CpuModel *cpu);

/* What a mapped address lies in: "`table` + 12", "the heap", "the code of libc.so.6". */
Phrase phrase_mapped(Machine *machine, GuestAddr address);

/* "null + 8", "12 bytes past the stack limit"; false if nothing is near the unmapped address. */
bool phrase_unmapped(Machine *machine, const GuestThread *thread, GuestAddr address, Phrase *out);

/* Whether an address is what a small offset from a null pointer gives. */
bool address_is_near_null(Arch arch, GuestAddr address);
