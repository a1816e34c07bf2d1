/*
 * A heap that can be put back as it was. A guest system keeps all of its state in one, so that
 * a run can be reset without the system knowing.
 */
#pragma once

#include "core/base/base.h"

typedef struct Arena Arena;

Arena *arena_create(void);
void arena_destroy(Arena *arena);

/* Zeroed, and never NULL. Growing zeroes the new part. */
void *arena_alloc(Arena *arena, size_t size) __attribute__((returns_nonnull));
void *arena_resize(Arena *arena, void *block, size_t size) __attribute__((returns_nonnull));
/* Not zeroed, for what is about to be filled. */
void *arena_reserve(Arena *arena, size_t size) __attribute__((returns_nonnull));
void arena_free(Arena *arena, void *block);
char *arena_string(Arena *arena, const char *text) __attribute__((returns_nonnull));

#define ARENA_NEW(arena, Type) ((Type *)arena_alloc(arena, sizeof(Type)))

/* Remembers every block, in place of any earlier save. */
void arena_save(Arena *arena);
/* Puts back each block of the last save, at its address, and frees all later ones. */
void arena_restore(Arena *arena);
