#include "core/base/arena.h"
#include "core/base/random.h"

#include <criterion/criterion.h>
#include <string.h>

enum {
    SLOTS = 64
};

typedef struct Slot {
    uint8_t *bytes;
    size_t size;
    uint8_t filling;
} Slot;

static bool is_filled(const uint8_t *bytes, size_t size, uint8_t filling)
{
    return !size || (bytes[0] == filling && memcmp(bytes, bytes + 1, size - 1) == 0);
}

static void churn(Arena *arena, Slot *slots, uint64_t *random)
{
    for (int step = 0; step < 500; step++) {
        Slot *slot = &slots[random_below(random, SLOTS)];
        if (random_below(random, 3) == 0) {
            arena_free(arena, slot->bytes);
            *slot = (Slot){0};
            continue;
        }
        size_t size = random_below(random, 1U << random_below(random, 19));
        size_t kept = min_u64(size, slot->size);
        uint8_t *bytes = arena_resize(arena, slot->bytes, size);
        cr_assert((uintptr_t)bytes % _Alignof(max_align_t) == 0);
        cr_assert(is_filled(bytes, kept, slot->filling) && is_filled(bytes + kept, size - kept, 0));
        *slot = (Slot){bytes, size, (uint8_t)random_next(random)};
        memset(bytes, slot->filling, size);
    }
}

Test(arena, blocks_keep_their_contents_and_come_back_on_restore)
{
    uint64_t random = 1;
    Arena *arena = arena_create();
    Slot saved[SLOTS] = {0};
    churn(arena, saved, &random);
    arena_save(arena);
    for (int round = 0; round < 5; round++) {
        Slot slots[SLOTS];
        memcpy(slots, saved, sizeof slots);
        churn(arena, slots, &random);
        arena_restore(arena);
        for (size_t i = 0; i < SLOTS; i++)
            cr_assert(is_filled(saved[i].bytes, saved[i].size, saved[i].filling));
    }
    arena_destroy(arena);
}
