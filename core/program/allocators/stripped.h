/* Recognises allocators by their code. Each gives an stb_ds array, at the code's own addresses. */
#pragma once

#include "core/program/symbols/module.h"

typedef struct RecognisedFunction {
    GuestAddr address;
    const char *symbol; /* the name that it had before it was stripped */
} RecognisedFunction;

RecognisedFunction *recognise_glibc_or_musl(Module *module);

/* For 32-bit code at `address`, which needs no file: a 3DSX has none. */
RecognisedFunction *recognise_newlib(Bytes code, GuestAddr address);
RecognisedFunction *recognise_libctru(Bytes bytes, GuestAddr address);
