/* Each part makes one mistake with the GPU. With the argument `fixed` it does the right thing. */
#include "roms/3ds/pica.h"

#include <malloc.h>
#include <math.h>

#define FIXED (arguments[0] != NULL)
#define LIBRARY __attribute__((noipa))

static Vertex *vertices;

/* These stand in for the libraries' functions of the same names, and do as little as they. */

u32 *gpuCmdBuf;

LIBRARY void linearFree(void *block)
{
    (void)block;
}

LIBRARY void BufInfo_Add(void *info, const void *data)
{
    (void)info, (void)data;
}

LIBRARY void C3D_DrawElements(u32 primitive, int count, int type, const void *indices)
{
    (void)primitive, (void)count, (void)type, (void)indices;
}

LIBRARY void GPUCMD_Add(bool fits)
{
    if (!fits)
        svcBreak(0);
    __asm__ volatile("");
}

LIBRARY void gxCmdQueueAdd(bool fits)
{
    if (!fits)
        svcBreak(0);
    __asm__ volatile("nop");
}

static void start(void)
{
    gpu_init();
    gpuCmdBuf = list;
    vertices = linearAlloc(3 * sizeof *vertices);
    for (int i = 0; i < 3; i++)
        vertices[i] = (Vertex){.position = {(float)(i & 1), (float)(i >> 1), 0, 1}};
    flush(vertices, 3 * sizeof *vertices);
    set_target(VRAM, VRAM + 4096, 16, 16);
    use_vertices(vertices);
}

static void draw(void)
{
    draw_arrays(TRIANGLES, 0, 3);
    run_list();
}

static void *buffer(bool is_linear)
{
    return is_linear ? linearAlloc(240 * 400 * 3) : memalign(128, 240 * 400 * 3);
}

static u32 *use_texture(bool is_linear)
{
    u32 *texels = buffer(is_linear);
    combine(0, REPLACE, FROM_TEXTURE, 0, 0);
    bind_texture(texels, 128, 128, 0, 0);
    return texels;
}

/* Memory. */

DEFINE_PART(fill_heap)
{
    start();
    fill(buffer(FIXED), 4096, 0);
}

DEFINE_PART(copy_heap)
{
    start();
    gx_run((u32[8]){4, (u32)buffer(FIXED), (u32)VRAM, 4096}, TRANSFER_DONE);
}

DEFINE_PART(framebuffer_heap)
{
    start();
    gfx_present(TOP_SCREEN, buffer(FIXED), BGR8, 3);
    gfxExit();
}

DEFINE_PART(list_heap)
{
    start();
    list = buffer(FIXED);
    list_length = 0;
    run_list();
}

DEFINE_PART(texture_heap)
{
    start();
    use_texture(FIXED);
    draw();
}

DEFINE_PART(target_heap)
{
    start();
    set_target(buffer(FIXED), VRAM, 16, 16);
    draw();
}

DEFINE_PART(vertices_heap)
{
    BufInfo_Add(NULL, buffer(FIXED));
}

DEFINE_PART(indices_heap)
{
    start();
    C3D_DrawElements(TRIANGLES, 3, 0, buffer(FIXED));
}

DEFINE_PART(no_buffer)
{
    start();
    if (!FIXED)
        put(0x205, 0);
    draw();
}

DEFINE_PART(past_vram)
{
    start();
    fill(VRAM + 0x600000 - 64, FIXED ? 64 : 72, 0);
}

DEFINE_PART(unaligned)
{
    start();
    gx_run((u32[8]){4, (u32)VRAM + (FIXED ? 8 : 4), (u32)VRAM + 64, 16}, TRANSFER_DONE);
}

DEFINE_PART(conversion)
{
    start();
    u32 formats = (FIXED ? RGBA4 : BGR8) << 12 | RGB565 << 8;
    gx_run((u32[8]){3, (u32)VRAM, (u32)VRAM + 4096, 0x80008, 0x80008, formats}, TRANSFER_DONE);
}

/* Time. */

/* It waits for the interrupt of an earlier fill, which has come already. */
static void queue_without_waiting(const u32 command[8])
{
    gx_run((u32[8]){2, (u32)VRAM, 0, (u32)VRAM + 8}, VBLANK);
    gspWaitForVBlank();
    gx_run(command, FILL_DONE);
}

static void draw_in_background(bool waits)
{
    draw_arrays(TRIANGLES, 0, 3);
    if (waits)
        run_list();
    else
        queue_without_waiting((u32[8]){1, (u32)list, end_list(), [7] = 1});
}

DEFINE_PART(changed_vertices)
{
    start();
    draw_in_background(FIXED);
    vertices[2].position[0] = 0.5F;
    gspWaitForVBlank();
}

DEFINE_PART(changed_texture)
{
    start();
    u32 *texels = use_texture(true);
    draw_in_background(FIXED);
    texels[8000] = 1;
    gspWaitForVBlank();
}

DEFINE_PART(freed_texture)
{
    start();
    u32 *texels = use_texture(true);
    draw_in_background(FIXED);
    linearFree(texels);
    gspWaitForVBlank();
    draw();
}

/* The usual way out, as in devkitPro's examples. */
DEFINE_PART(freed_at_exit)
{
    start();
    u32 *texels = use_texture(true);
    draw_in_background(false);
    linearFree(texels);
    gspWaitForVBlank();
}

DEFINE_PART(stale_texture)
{
    start();
    u32 *texels = use_texture(true);
    draw();
    texels[8000] = 1;
    flush(texels + 8000, 4);
    if (FIXED)
        put(0x80, 0x11001);
    draw();
}

DEFINE_PART(outside_frame)
{
    start();
    gpuCmdBuf = FIXED ? list : NULL;
    C3D_DrawElements(TRIANGLES, 3, 0, vertices);
}

DEFINE_PART(full_buffer)
{
    start();
    GPUCMD_Add(FIXED);
}

DEFINE_PART(full_queue)
{
    gxCmdQueueAdd(FIXED);
}

/* Lists and shaders. */

DEFINE_PART(no_finalize)
{
    start();
    u32 size = end_list();
    gx_run((u32[8]){1, (u32)list, FIXED ? size : size - 16, [7] = 1}, LIST_DONE);
}

DEFINE_PART(odd_size)
{
    start();
    run_list();
    put(0x40, 0);
    put(0x40, 0);
    end_list();
    gx_run((u32[8]){1, (u32)list, FIXED ? 32 : 24, [7] = 1}, LIST_DONE);
}

DEFINE_PART(endless_list)
{
    start();
    run_list();
    put(0x238, 32 >> 3);
    put(0x23a, physical(list + (FIXED ? 8 : 0)) >> 3);
    put(0x23c, 1);
    put(0x40, 0);
    flush(list, end_list() + 16);
    gx_run((u32[8]){1, (u32)list, 32}, LIST_DONE);
}

DEFINE_PART(stride)
{
    start();
    put(0x202, 4U << 28 | 0x10 << 16);
    put(0x204, 0xe3210);
    put(0x205, (FIXED ? 5U : 4U) << 28 | sizeof(Vertex) << 16);
    draw();
}

#define DRAW_WITH(instruction, correct)                                                            \
    start();                                                                                       \
    SHADER(VERTEX, OP(MOVA, 0, C(0), 0), FIXED ? (correct) : (instruction), PASS_ALL, PLAIN(END)); \
    draw()

DEFINE_PART(output_twice)
{
    DRAW_WITH(OP_WITH(TO_Y, MOV, O(1), C(0), 0), OP_WITH(TO_W, MOV, O(2), C(0), 0));
}

DEFINE_PART(output_never)
{
    start();
    SHADER(VERTEX, OP(MOV, O(0), V(0), 0), OP_WITH(FIXED ? TO_ALL : TO_X, MOV, O(1), V(1), 0),
           PASS_THE_REST, PLAIN(END));
    draw();
}

DEFINE_PART(two_movas)
{
    DRAW_WITH(OP(MOVA, 0, C(1), 0), PLAIN(NOP));
}

DEFINE_PART(stray_break)
{
    DRAW_WITH(PLAIN(BREAK), FLOW(BREAKC, IF_X, 0, 0));
}

DEFINE_PART(endless_shader)
{
    DRAW_WITH(FLOW(JMPU, 0, 1, 1), FLOW(JMPU, 0, 1, 0));
}

/*
 * Only a late vertex breaks, so the mistake shows whether the first frame has been drawn. The fixed
 * version touches only what shares a page with the second frame.
 */
DEFINE_PART(late_vertex)
{
    enum {
        VERTICES = 60,
        SIZE = 16 * 16 * 4,
        APART = 3 * 4096
    };
    start();
    Vertex *many = memset(linearAlloc(VERTICES * sizeof *many), 0, VERTICES * sizeof *many);
    u8 *frames = linearAlloc(3 * APART);
    frames += APART - (u32)frames % 4096;
    many[VERTICES - 1].colour[0] = 1;
    use_vertices(many);
    SHADER(VERTEX, PASS_ALL, OP(CMP, 0, V(1), V(2)) | 1 << 24, FLOW(BREAKC, IF_X, 0, 0),
           PLAIN(END));
    draw_arrays(TRIANGLES, 0, VERTICES);
    run_list();
    for (u32 i = 0; i < 2; i++) {
        gx_run((u32[8]){4, (u32)VRAM, (u32)frames + i * APART, SIZE}, TRANSFER_DONE);
        fill(VRAM, SIZE, 0);
    }
    ((volatile u8 *)frames)[FIXED ? APART + SIZE : 0]++;
}

DEFINE_PART(nan_uniform)
{
    start();
    set_uniform(VERTEX, 7, 0, FIXED ? INFINITY : NAN, 0, 0);
    draw();
}

DEFINE_PART(nan_vertex)
{
    start();
    vertices[1].position[1] = FIXED ? INFINITY : NAN;
    flush(vertices, 3 * sizeof *vertices);
    draw();
}

DEFINE_PART(gas)
{
    start();
    put(0xe0, FIXED ? 5 : 7);
    draw();
}

/* The data cache. */

DEFINE_PART(unflushed_framebuffer)
{
    start();
    u8 *pixels = memset(buffer(true), 1, 240 * 400 * 3);
    flush(pixels, 240 * 400 * 3 - (FIXED ? 0 : 32));
    gfx_present(TOP_SCREEN, pixels, BGR8, 3);
    gfxExit();
}

DEFINE_PART(unflushed_texture)
{
    start();
    u32 *texels = use_texture(true);
    texels[128 * 128 - !FIXED] = 1;
    draw();
}

DEFINE_PART(unflushed_vertices)
{
    start();
    vertices[1].colour[0] = 1;
    if (FIXED)
        queue_without_waiting((u32[8]){5, (u32)vertices, 3 * sizeof *vertices});
    draw();
}

DEFINE_PART(unflushed_list)
{
    start();
    gx_run((u32[8]){1, (u32)list, end_list(), [7] = FIXED}, LIST_DONE);
}

DEFINE_PART(unflushed_copy)
{
    start();
    u8 *bytes = memset(buffer(true), 1, 64);
    gx_run((u32[8]){0, (u32)bytes, (u32)VRAM, 64, [7] = FIXED}, DMA_DONE);
}

RUN_PARTS(PART(fill_heap), PART(copy_heap), PART(framebuffer_heap), PART(list_heap),
          PART(texture_heap), PART(target_heap), PART(vertices_heap), PART(indices_heap),
          PART(no_buffer), PART(past_vram), PART(unaligned), PART(conversion),
          PART(changed_vertices), PART(changed_texture), PART(freed_texture), PART(freed_at_exit),
          PART(stale_texture), PART(outside_frame), PART(full_buffer), PART(full_queue),
          PART(no_finalize), PART(odd_size), PART(endless_list), PART(stride), PART(output_twice),
          PART(output_never), PART(two_movas), PART(stray_break), PART(endless_shader),
          PART(late_vertex), PART(nan_uniform), PART(nan_vertex), PART(gas),
          PART(unflushed_framebuffer), PART(unflushed_texture), PART(unflushed_vertices),
          PART(unflushed_list), PART(unflushed_copy))
