/* Joins the stages into a Renderer. */
#include "hle/horizon/gpu/fragment/rasteriser.h"
#include "hle/horizon/gpu/geometry/vertices.h"
#include "hle/horizon/gpu/render/renderer.h"
#include "hle/horizon/gpu/texture/decode.h"

enum {
    /* Each is many times what a console can do in a frame. */
    MAX_PASS_PIXELS = 1 << 27,
    MAX_PASS_STEPS = 1 << 25,
    TRIAL_VERTICES = 24,
};

static const Mistake too_much_work = {NOT_EMULATED, NULL};

static void check_steps(int64_t steps_left, Complaint *complaint)
{
    if (steps_left < 0)
        complain(complaint, &too_much_work,
                 "drawing stopped after %u shader instructions for one render target",
                 MAX_PASS_STEPS);
}

static void draw_band(Band *band)
{
    const Pass *pass = band->pass;
    Rasteriser rasteriser;
    rasteriser.top = (int32_t)band->top;
    rasteriser.bottom = (int32_t)band->bottom;
    rasteriser.work_left = MAX_PASS_PIXELS;
    rasteriser.fragments.target = pass->target;
    rasteriser.fragments.colour_buffer = band->colour_buffer;
    rasteriser.fragments.depth_buffer = band->depth_buffer;
    int64_t steps = MAX_PASS_STEPS;
    for (const Draw *draw = pass->first; draw; draw = draw->next) {
        Clipper clipper = {.sink = rasterise, .context = &rasteriser};
        clipper_prepare(&clipper, draw, &pass->target);
        rasteriser_prepare(&rasteriser, draw, clipper.viewport);
        if (!vertices_process(draw, draw->count, &clipper, &steps, &band->complaint))
            break;
    }
    band->pixels = (uint64_t)(MAX_PASS_PIXELS - rasteriser.work_left);
    check_steps(steps, &band->complaint);
    if (rasteriser.work_left < 0)
        complain(&band->complaint, &too_much_work,
                 "drawing stopped after %u pixels for one render target", MAX_PASS_PIXELS);
}

static bool ignore_triangle(void *context, const Vertex *a, const Vertex *b, const Vertex *c)
{
    (void)context, (void)a, (void)b, (void)c;
    return true;
}

static void try_shaders(const Draw *draw, const RenderTarget *target, Complaint *complaint)
{
    Clipper clipper = {.sink = ignore_triangle};
    int64_t steps = MAX_PASS_STEPS;
    clipper_prepare(&clipper, draw, target);
    vertices_process(draw, min_u64(draw->count, TRIAL_VERTICES), &clipper, &steps, complaint);
    check_steps(steps, complaint);
}

const Renderer renderer PER_CPU(renderer) = {draw_band,  try_shaders,   decode_texture,
                                             fill_bytes, transfer_rows, scan_out};
