/* Joins the stages into a Renderer. */
#include "hle/horizon/gpu/fragment/rasteriser.h"
#include "hle/horizon/gpu/geometry/vertices.h"
#include "hle/horizon/gpu/render/renderer.h"
#include "hle/horizon/gpu/texture/decode.h"

enum {
    /*
     * Each is many times what a console can do in a frame. A list's Nth pass gets one Nth, which
     * bounds the whole list without making one pass depend on whether another was drawn.
     */
    MAX_PASS_PIXELS = 1 << 26,
    MAX_PASS_STEPS = 1 << 25,
    TRIAL_STEPS = 1 << 22,
    TRIAL_VERTICES = 24,
};

static const Mistake too_much_work = {NOT_EMULATED, NULL};

static void draw_band(Band *band)
{
    const Pass *pass = band->pass;
    Rasteriser rasteriser;
    rasteriser.top = (int32_t)band->top;
    rasteriser.bottom = (int32_t)band->bottom;
    const unsigned most_pixels = MAX_PASS_PIXELS / pass->number,
                   most_steps = MAX_PASS_STEPS / pass->number;
    rasteriser.work_left = most_pixels;
    rasteriser.fragments.target = pass->target;
    rasteriser.fragments.colour_buffer = band->colour_buffer;
    rasteriser.fragments.depth_buffer = band->depth_buffer;
    int64_t steps = most_steps;
    DrawState state;
    for (const StoredDraw *stored = pass->first; stored; stored = stored->next) {
        const Draw draw = restore_draw(stored, &state);
        Clipper clipper = {.sink = rasterise, .context = &rasteriser};
        clipper_prepare(&clipper, &draw, &pass->target);
        rasteriser_prepare(&rasteriser, &draw, clipper.viewport);
        if (!vertices_process(&draw, draw.count, &clipper, &steps, &band->diagnostic))
            break;
    }
    band->pixels = (uint64_t)(most_pixels - rasteriser.work_left);
    if (steps < 0 || rasteriser.work_left < 0)
        note_mistake(
            &band->diagnostic, &too_much_work, "drawing stopped after %u %s for one render target",
            steps < 0 ? most_steps : most_pixels, steps < 0 ? "shader instructions" : "pixels");
}

static bool ignore_triangle(void *context, const Vertex *a, const Vertex *b, const Vertex *c)
{
    (void)context, (void)a, (void)b, (void)c;
    return true;
}

static void try_shaders(const Draw *draw, const RenderTarget *target, Diagnostic *diagnostic)
{
    Clipper clipper = {.sink = ignore_triangle};
    int64_t steps = TRIAL_STEPS;
    clipper_prepare(&clipper, draw, target);
    vertices_process(draw, min_u64(draw->count, TRIAL_VERTICES), &clipper, &steps, diagnostic);
}

const Renderer renderer PER_CPU(renderer) = {draw_band,  try_shaders,   decode_texture,
                                             fill_bytes, transfer_rows, scan_out};
