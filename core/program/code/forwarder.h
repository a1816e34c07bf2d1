/* Recognises a function that only passes its call on to another, as `operator delete` does. */
#pragma once

#include "core/program/code/effect.h"

enum {
    LARGEST_FORWARDER = 48 /* bytes */
};

typedef struct Forwarder {
    GuestAddr target; /* with the Thumb bit; 0 if the function is no forwarder */
    uint64_t size;
} Forwarder;

/* `code` starts with the function at `address`. */
Forwarder forwarder_at(InstructionSet isa, GuestAddr address, Bytes code);
