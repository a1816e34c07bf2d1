/* The alpha, stencil and depth tests, and shadow maps, which are a depth test of their own. */
#include "hle/horizon/gpu/fragment/fragments.h"

enum {
    TEST_ALWAYS = 1
};

/* Masks for the outcomes that pass. */
typedef struct Test {
    Ints less, equal, greater;
} Test;

ALWAYS_INLINE Test test_of(unsigned function)
{
    /* Never, always, equal, not equal, less, at most, greater, at least. */
    static const uint8_t outcomes[8] = {0, 7, 2, 5, 1, 3, 4, 6};
    return (Test){ints_of(signed_field(outcomes[function], 0, 1)),
                  ints_of(signed_field(outcomes[function], 1, 1)),
                  ints_of(signed_field(outcomes[function], 2, 1))};
}

ALWAYS_INLINE Ints passes(const Test *test, Ints a, Ints b)
{
    return ((a < b) & test->less) | ((a == b) & test->equal) | ((a > b) & test->greater);
}

ALWAYS_INLINE Ints half_of(Shorts block, unsigned half)
{
    return (Ints)(half ? (Words)block >> 16 : (Words)block & 0xffff);
}

void test_alpha(Fragments *fragments, Channel alpha)
{
    uint32_t setting = fragments->draw->regs[REG_ALPHA_TEST];
    const Test test = test_of(field(setting, 4, 3));
    const Ints reference = ints_of((int32_t)field(setting, 8, 8));
    const ChannelReader reader = reader_of(alpha);
    for (unsigned i = 0, count = 2 * fragments->count; i < count; i++)
        fragments->alive[i] &= passes(&test, half_of(read_block(&reader, i / 2), i % 2), reference);
}

static Ints change_stencil(unsigned operation, Ints old, Ints reference)
{
    /* Keep, zero, replace, add and subtract one up to a limit, invert, and both with wrapping. */
    const Ints results[8] = {old,  {0},     reference, old - (old < 255), old + (old > 0),
                             ~old, old + 1, old - 1};
    return results[operation];
}

/* Narrows `alive` to what passes, and returns the new stencil. */
static Ints test_stencil(const uint32_t *regs, Ints old, Ints depth_passes, Ints *alive)
{
    uint32_t setting = regs[REG_STENCIL_TEST];
    uint32_t operations = regs[REG_STENCIL_OPERATION];
    const Test test = test_of(field(setting, 4, 3));
    const Ints reference = ints_of((int32_t)field(setting, 16, 8));
    const int32_t compared = (int32_t)field(setting, 24, 8);
    Ints passed = passes(&test, reference & compared, old & compared);
    Ints changed =
        select_ints(depth_passes, change_stencil(field(operations, 8, 3), old, reference),
                    change_stencil(field(operations, 4, 3), old, reference));
    changed = select_ints(passed, changed, change_stencil(field(operations, 0, 3), old, reference));
    Ints written = *alive & (regs[REG_DEPTH_WRITE] & 1 ? (int32_t)field(setting, 8, 8) : 0);
    *alive &= passed;
    return (changed & written) | (old & ~written);
}

ALWAYS_INLINE void test_depth_of_size(Fragments *fragments, unsigned size, bool has_stencil)
{
    const uint32_t *regs = fragments->draw->regs;
    const uint32_t setting = regs[REG_DEPTH_AND_MASKS];
    const Test test = test_of(setting & 1 ? field(setting, 4, 3) : TEST_ALWAYS);
    const int32_t largest = size == 2 ? 0xffff : 0xffffff;
    const int32_t written = field(setting, 12, 1) && regs[REG_DEPTH_WRITE] & 2 ? largest : 0;
    const bool is_level = !(fragments->gradients.varying >> VARYING_Z & 1);
    uint8_t *const buffer = fragments->depth_buffer;
    Ints depth = to_ints(depth_at(fragments, 0) * (float)largest);
    for (unsigned i = 0, count = 2 * fragments->count; i < count; i++) {
        uint8_t *at = buffer + (size_t)(fragments->offsets[i / 2] + i % 2 * LANES) * size;
        Ints stored = (Ints)load_packed(at, size);
        if (!is_level)
            depth = to_ints(depth_at(fragments, i) * (float)largest);
        Ints passed = passes(&test, depth, stored & largest);
        Ints alive = fragments->alive[i];
        if (has_stencil) {
            Ints stencil = test_stencil(regs, (Ints)((Words)stored >> 24), passed, &alive);
            stored = (stored & largest) | (Ints)((Words)stencil << 24);
        }
        fragments->alive[i] = alive &= passed;
        store_packed(at, size, (Words)(stored ^ ((stored ^ depth) & alive & written)));
    }
}

void test_depth(Fragments *fragments)
{
    if (fragments->target.depth_size == 2)
        test_depth_of_size(fragments, 2, false);
    else if (fragments->target.depth_size == 3)
        test_depth_of_size(fragments, 3, false);
    else if (fragments->draw->regs[REG_STENCIL_TEST] & 1)
        test_depth_of_size(fragments, 4, true);
    else
        test_depth_of_size(fragments, 4, false);
}

/* What lets no light pass sets the map's depth. Anything else in front of that only dims it. */
void write_shadow(Fragments *fragments, Channel light)
{
    const uint32_t penumbra = fragments->draw->regs[REG_SHADOW_PENUMBRA];
    const ChannelReader reader = reader_of(light);
    for (unsigned i = 0; i < 2 * fragments->count && fragments->target.format == PIXEL_RGBA8; i++) {
        uint8_t *at =
            fragments->colour_buffer + (size_t)(fragments->offsets[i / 2] + i % 2 * LANES) * 4;
        Words stored = load_packed(at, 4);
        Ints nearest = (Ints)(stored >> 8);
        Ints dimmest = (Ints)stored & 0xff;
        Ints depth = to_ints(depth_at(fragments, i) * 0xffffff);
        Ints passing = half_of(read_block(&reader, i / 2), i % 2);
        Ints in_front = fragments->alive[i] & (depth < nearest);
        Floats spread =
            float16(penumbra) + float16(penumbra >> 16) * to_floats(depth) / to_floats(nearest);
        Ints softened = to_ints(clamp_floats(to_floats(passing) / spread, 0, 255));
        dimmest = select_ints(in_front & (passing != 0) & (softened < dimmest), softened, dimmest);
        nearest = select_ints(in_front & (passing == 0), depth, nearest);
        store_packed(at, 4, (Words)nearest << 8 | (Words)dimmest);
    }
}
