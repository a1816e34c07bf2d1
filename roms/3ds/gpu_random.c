/*
 * Gives the GPU random work, on buffers that overlap and share pages, and prints a hash of memory.
 *
 * usage: gpu_random SEED STEPS [eager|lists]
 *
 * `eager` reads every page after every step, which must not change the result. `lists` prints each
 * command list in hexadecimal, as seeds for fuzzing.
 */
#include "roms/3ds/pica.h"

enum {
    AREA = 96 << 10,
    VERTICES = 12
};

static u8 *area;
static u32 state;

static u32 random_word(void)
{
    state = state * 0x2c9277b5 + 0xac564b05;
    u32 word = (state >> ((state >> 28) + 4) ^ state) * 0x108ef2d9;
    return word ^ word >> 22;
}

static u32 below(u32 limit)
{
    return random_word() % limit;
}

static float random_float(void)
{
    return (float)below(4097) / 2048 - 1;
}

/* A few places recur, so that one step often replaces or reads what another wrote. */
static u8 *place(void)
{
    return area + (below(2) ? below(6) * 0x2840 : below(AREA / 2 / 64) * 64);
}

static u32 random_size(void)
{
    return 8 << below(3);
}

static void set_random_state(void)
{
    static const struct {
        u16 first, count;
        u32 bits;
    } settings[] = {
        {0x48, 4, 0xbfffff}, {0x65, 1, 1},    {0x66, 2, 0x1f001f},  {0x68, 1, 0x30003},
        {0x6d, 1, 1},        {0x81, 1, ~0U},  {0x84, 1, 0x10301ff}, {0x8b, 1, ~0U},
        {0x8f, 1, 1},        {0xa8, 8, ~0U},  {0xb0, 8, ~0U},       {0xe0, 2, 0xffff05},
        {0xe8, 8, ~0U},      {0xfd, 1, ~0U},  {0x101, 3, ~0U},      {0x105, 2, ~0U},
        {0x116, 1, 3},       {0x130, 1, ~0U}, {0x140, 12, ~0U},     {0x1c0, 9, ~0U},
        {0x1d0, 3, ~0U},     {0x47, 1, 1},    {0x104, 1, 0xff71},   {0x100, 1, 0x103},
    };
    for (u32 i = 0; i < COUNT(settings); i++) {
        for (u32 k = 0; k < settings[i].count; k++)
            put(settings[i].first + k, random_word() & settings[i].bits);
    }
    /* Most draws should get past the tests. */
    if (below(4)) {
        put(0x47, 0);
        put(0x104, 0);
        put(0x105, 0);
        put(0x100, 0x100);
        put(0x101, below(2) ? BLEND_ALPHA : random_word());
    }
    put(0x107, random_word() | 0xf10);
    put(0x117, below(5) << 16);
    for (u32 stage = 0; stage < 6; stage++) {
        combine(stage, below(10), FROM_PREVIOUS, below(7), below(16));
        u32 operands = random_word();
        put(combiner(stage) + 1, operands & random_word());
        put(combiner(stage) + 3, random_word());
        if (below(2))
            combine(stage, REPLACE, stage ? FROM_PREVIOUS : FROM_TEXTURE, 0, 0);
    }
    bind_texture(place(), random_size(), 2 * random_size(), below(14), random_word() & 0x3100ff06);
    for (u32 face = 1; face < 6; face++)
        put(0x85 + face, physical(place()) >> 3);
    put(0x80, 0x11401);
}

static void draw_at_random(bool prints)
{
    Vertex *vertices = (Vertex *)(area + AREA - sizeof(Vertex) * VERTICES);
    for (u32 i = 0; i < VERTICES; i++) {
        for (u32 k = 0; k < sizeof(Vertex) / sizeof(float); k++)
            ((float *)&vertices[i])[k] = 1.5F * random_float();
        vertices[i].position[2] = 0.6F * random_float() - 0.5F;
        vertices[i].position[3] = below(3) ? 1 : 1 + random_float();
    }
    use_vertices(vertices);
    set_target(place(), place(), random_size(), 2 * random_size());
    set_random_state();
    set_uniform(VERTEX, 0, random_float(), random_float(), random_float(), random_float());
    SHADER(VERTEX, OP(CMP, 0, V(1), V(2)) | below(64) << 21, OP(MOV, R(0), V(1), 0),
           FLOW(IFC, below(16), 4, 1), OP(below(16), R(0), C(0), V(3)),
           OP(below(16), R(0), V(2), V(4)), OP(MOV, O(0), V(0), 0), OP(MOV, O(1), R(0), 0),
           PASS_THE_REST, PLAIN(END));
    draw_arrays(below(3), 0, VERTICES);
    for (u32 i = 0; prints && i < list_length; i++)
        printf("%08lx%c", __builtin_bswap32(list[i]), i + 1 < list_length ? ' ' : '\n');
    run_list();
}

static void take_step(bool prints)
{
    u32 from = (u32)place(), to = (u32)place();
    u32 size = random_size() << 17 | random_size();
    u32 bytes = 16 + below(512) * 16;
    switch (below(11)) {
    case 0:
    case 1:
        gx_run((u32[8]){2, to, random_word(), to + (below(2) ? 0x2000 : bytes), 0, 0, 0,
                        below(3) << 8},
               FILL_DONE);
        break;
    case 2:
        gx_run((u32[8]){3, from, to, size, size,
                        below(3) << 24 | below(5) << 12 | (random_word() & 0x23)},
               TRANSFER_DONE);
        break;
    case 3:
        gx_run((u32[8]){4, from, to, bytes, below(3) << 16 | 5, below(2) << 16 | 3}, TRANSFER_DONE);
        break;
    case 4:
        gx_run((u32[8]){0, from, to, bytes}, DMA_DONE);
        break;
    case 5:
        area[below(AREA)] += area[below(AREA)];
        break;
    case 6:
    case 7:
        /* Just outside a buffer, which gives the program only that page of it. */
        *(volatile u8 *)(to - (to > (u32)area)) += 1;
        break;
    default:
        draw_at_random(prints);
    }
}

int main(int argc, char **argv)
{
    const char *mode = argc > 3 ? argv[3] : "";
    const volatile u32 *words = (u32 *)(area = linearAlloc(AREA));
    u32 hash = 0;
    state = strtoul(argv[1], NULL, 0);
    for (u32 i = 0; i < AREA / 4; i++)
        ((u32 *)area)[i] = random_word();
    gpu_init();
    for (u32 step = 1, steps = strtoul(argv[2], NULL, 0); step <= steps; step++) {
        take_step(strcmp(mode, "lists") == 0);
        for (u32 i = 0; i < AREA / 4 && strcmp(mode, "eager") == 0; i += 1024)
            (void)words[i];
        for (u32 i = 0; i < AREA / 4 && step % 25 == 0; i++)
            hash = (hash ^ hash >> 13 ^ words[i]) * 0x9e3779b1;
    }
    printf("%08lx\n", hash);
}
