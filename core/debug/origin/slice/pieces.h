/* The piece of a program's own pool or arena that a pointer came from, and what became of it. */
#pragma once

#include "core/debug/origin/slice/objects.h"

typedef struct Piece {
    Object object; /* a block; its size is 0 if the allocator takes none */
    uint64_t room; /* with its padding; 0 if its end is not known */
    /* Moments of the stores that gave it back, or 0: */
    uint64_t given_back;
    uint64_t twice[2]; /* with no call between them that handed it out */
    uint64_t reused;   /* the entry of the call that took its place, after its arena was reset */
} Piece;

/* As it was at the access. False if the slice passes no such allocator. */
bool find_piece(Past *past, const Slice *pointer, const SliceStep *access, Piece *piece);

/* The return by which such an allocator gave the value, if it takes a size; or NULL. */
const SliceStep *step_from_pool(Past *past, const Slice *slice, HeapCall *made);
