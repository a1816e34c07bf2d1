/* Keeps the copies of textures, and their decoded texels. */
#include "hle/horizon/video/textures.h"

#include "hle/horizon/video/jobs.h"

enum {
    SLOTS = 512,
    WAYS = 4,
    /* Comparing less than this is quicker than having its pages protected. */
    SMALLEST_WATCHED = 4 * GUEST_PAGE_SIZE,
    /* Of copies and texels. Past it, all that no job needs are let go. */
    MAX_KEPT_BYTES = 192 << 20,
};

struct TextureVersion {
    TextureLayout layout;
    ByteRange range;
    unsigned references;
    uint8_t *bytes; /* NULL if the GPU owns it */
    bool is_counted;
    uint64_t checked_at; /* on pages_clock: when `bytes` were compared, or else `texels` made */
    uint64_t used_frame;
    Colour *texels;
    bool is_decoded;
};

typedef struct Textures {
    TextureVersion *latest[SLOTS]; /* by a hash of the address */
    TextureVersion **gpu_owned;    /* all of those that are alive */
    size_t gpu_owned_count;
    size_t bytes;
} Textures;

ByteRange texture_range(const TextureVersion *version)
{
    return version->range;
}

bool texture_is_gpu_owned(const TextureVersion *version)
{
    return !version->bytes;
}

size_t texture_take_new_bytes(TextureVersion *version)
{
    bool was_counted = version->is_counted;
    version->is_counted = true;
    return was_counted ? 0 : version->range.end - version->range.start;
}

TextureVersion *texture_retain(TextureVersion *version)
{
    version->references++;
    return version;
}

static size_t kept_bytes(const TextureVersion *version)
{
    return texture_bytes(&version->layout) + sizeof(Colour) * texture_texels(&version->layout);
}

void texture_release(Horizon *h, TextureVersion *version)
{
    Textures *textures = h->textures;
    if (!version || --version->references > 0)
        return;
    for (size_t i = 0; !version->bytes && i < textures->gpu_owned_count; i++) {
        if (textures->gpu_owned[i] == version)
            textures->gpu_owned[i] = textures->gpu_owned[--textures->gpu_owned_count];
    }
    textures->bytes -= kept_bytes(version);
    arena_free(h->arena, version->bytes);
    arena_free(h->arena, version->texels);
    arena_free(h->arena, version);
}

/* Its first and last pages may hold other things, which the program writes all the time. */
static ByteRange watched_part(ByteRange range)
{
    if (range.end - range.start < SMALLEST_WATCHED)
        return (ByteRange){range.end, range.end};
    return (ByteRange){align_up(range.start, GUEST_PAGE_SIZE),
                       align_down(range.end, GUEST_PAGE_SIZE)};
}

static bool part_differs(Horizon *h, const TextureVersion *version, uint32_t start, uint32_t end)
{
    return pages_differ(h, (ByteRange){start, end},
                        version->bytes + (start - version->range.start));
}

static void watch(Horizon *h, TextureVersion *version)
{
    pages_watch(h, watched_part(version->range));
    version->checked_at = pages_clock(h);
}

bool texture_has_changed(Horizon *h, TextureVersion *version)
{
    const ByteRange all = version->range, middle = watched_part(all);
    if (!version->bytes || pages_gpu_owns(h, all))
        return false;
    if (!gpu_reaches(h, all.start, all.end - all.start) ||
        part_differs(h, version, all.start, middle.start) ||
        part_differs(h, version, middle.end, all.end))
        return true;
    if (middle.start == middle.end || pages_kept_since(h, middle, version->checked_at, false))
        return false;
    if (part_differs(h, version, middle.start, middle.end))
        return true;
    watch(h, version);
    return false;
}

/* The slot that has this texture, or else the one that has gone unused the longest. */
static TextureVersion **slot_for(Textures *textures, const TextureLayout *layout)
{
    TextureVersion **set = &textures->latest[(layout->address * 0x9e3779b1U >> 20) * WAYS % SLOTS];
    TextureVersion **oldest = set;
    for (TextureVersion **slot = set; slot < set + WAYS; slot++) {
        if (*slot && memcmp(&(*slot)->layout, layout, sizeof *layout) == 0)
            return slot;
        if (*oldest && (!*slot || (*slot)->used_frame < (*oldest)->used_frame))
            oldest = slot;
    }
    return oldest;
}

static TextureVersion *create(Horizon *h, const TextureLayout *layout, ByteRange range)
{
    Textures *textures = h->textures;
    TextureVersion *version = ARENA_NEW(h->arena, TextureVersion);
    *version = (TextureVersion){*layout, range, .references = 1};
    textures->bytes += kept_bytes(version);
    if (pages_gpu_owns(h, range)) {
        *ARENA_APPEND(h->arena, textures->gpu_owned, textures->gpu_owned_count) = version;
    } else {
        version->bytes = arena_reserve(h->arena, range.end - range.start);
        pages_read(h, range, version->bytes);
        watch(h, version);
    }
    return version;
}

TextureVersion *texture_acquire(Horizon *h, const TextureLayout *layout)
{
    Textures *textures = STATE(h, textures);
    ByteRange range = byte_range(virtual_address(layout->address), texture_bytes(layout));
    for (size_t i = 0; i < SLOTS && textures->bytes > MAX_KEPT_BYTES; i++) {
        texture_release(h, textures->latest[i]);
        textures->latest[i] = NULL;
    }
    TextureVersion **slot = slot_for(textures, layout);
    if (!*slot || memcmp(&(*slot)->layout, layout, sizeof *layout) != 0 ||
        texture_is_gpu_owned(*slot) != pages_gpu_owns(h, range) || texture_has_changed(h, *slot)) {
        texture_release(h, *slot);
        *slot = create(h, layout, range);
    }
    (*slot)->used_frame = h->frame;
    return texture_retain(*slot);
}

const Colour *texture_texels_now(Horizon *h, TextureVersion *version)
{
    if (version->is_decoded &&
        (version->bytes || pages_kept_since(h, version->range, version->checked_at, true)))
        return version->texels;
    if (!version->texels)
        version->texels = arena_alloc(h->arena, sizeof(Colour) * texture_texels(&version->layout));
    if (!version->bytes)
        version->checked_at = pages_clock(h);
    jobs_renderer(h)->decode_texture(
        &version->layout, version->bytes ? version->bytes : pages_gpu_copy(h, version->range.start),
        version->texels);
    version->is_decoded = true;
    return version->texels;
}

void textures_overwritten(Horizon *h, ByteRange range)
{
    for (size_t i = 0; h->textures && i < h->textures->gpu_owned_count; i++) {
        TextureVersion *version = h->textures->gpu_owned[i];
        version->is_decoded &= !ranges_overlap(version->range, range);
    }
}
