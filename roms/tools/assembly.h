/* Functions written in assembly, for the tests of unwind tables. 32-bit ones are ARM code. */
#pragma once

#ifdef __aarch64__
#define ASSEMBLY_MODE ""
#define PER_ARCH(arm, aarch64) aarch64
#else
#define ASSEMBLY_MODE ".arm\n"
#define PER_ARCH(arm, aarch64) arm
#endif

#ifdef __thumb__
#define COMPILER_MODE ".thumb\n"
#else
#define COMPILER_MODE ""
#endif

#define ASSEMBLY_FUNCTION(name, body)                                                              \
    __asm__(".pushsection .text\n" ASSEMBLY_MODE ".balign 4\n.global " #name "\n.type " #name      \
            ", %function\n" #name ":\n" body ".size " #name ", . - " #name "\n" COMPILER_MODE      \
            ".popsection\n")
