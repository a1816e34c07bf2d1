/* Connects the command processor to the program's memory, the jobs and the findings. */
#include "hle/horizon/video/lists.h"

#include "core/tools/heap/devices.h"
#include "hle/horizon/gpu/commands/processor.h"
#include "hle/horizon/text.h"
#include "hle/horizon/video/data_cache.h"
#include "hle/horizon/video/jobs.h"
#include "hle/horizon/video/misuse.h"
#include "hle/horizon/video/textures.h"

enum {
    NS_PER_COMMAND_BYTE = 1,
    NS_PER_DRAW = 5000,
    NS_PER_VERTEX = 50,
    /* The texture cache is small, so it remembers no more than the last few. */
    CACHED_TEXTURES = TEXTURE_UNITS,
    MAX_EARLY_FREES = 64,
};

static const Mistake changed_in_flight = {
    CONSOLE_DRAWS_WRONGLY,
    "wait for the GPU first, as C3D_FrameBegin does, or use two buffers in turn"};
static const Mistake freed_in_flight = {
    CONSOLE_DRAWS_WRONGLY, "free it after the next C3D_FrameBegin, which waits for the GPU"};
static const Mistake stale_texture = {CONSOLE_DRAWS_WRONGLY,
                                      "call C3D_TexBind again after changing a texture"};

static const char *const input_names[] = {"command buffer", "vertex buffer", "index buffer",
                                          "texture"};

static const char *const readings[] = {"the GPU reads the command list",
                                       "the GPU reads the vertices", "the GPU reads the indices",
                                       "the GPU reads the texture"};

typedef struct ListInput {
    Input kind;
    uint32_t buffer; /* where the program's buffer starts */
    ByteRange range;
    Pool *pool;
    const uint8_t *bytes; /* in that pool, as they were; or else: */
    TextureVersion *texture;
    bool is_watched; /* the program had it, and has not been blamed for it yet */
} ListInput;

struct CommandList {
    CommandOrigin origin;
    uint64_t duration_ns;
    ListInput *inputs;
    size_t input_count;
};

/* A buffer that was freed while a list that reads it was in flight. */
typedef struct EarlyFree {
    Diagnostic diagnostic;
    CommandOrigin drawn_in, freed_in;
} EarlyFree;

typedef struct Lists {
    Processor *processor;
    CommandList *current;
    TextureVersion *cached[CACHED_TEXTURES]; /* since the cache was cleared, the latest first */
    EarlyFree *early_frees;                  /* since the last list started */
    size_t early_free_count;
} Lists;

static ListInput *add_input(Horizon *h, Input kind, uint32_t buffer, ByteRange range)
{
    CommandList *list = h->lists->current;
    ListInput *input = ARENA_APPEND(h->arena, list->inputs, list->input_count);
    *input = (ListInput){kind, buffer, range, .is_watched = !pages_gpu_owns(h, range)};
    data_cache_check(h, &list->origin, readings[kind], range.start, range.end - range.start);
    heap_note_device_read(h->machine, "the GPU", range.start, range.end - range.start);
    return input;
}

/* The bus. */

static bool reaches(void *context, uint32_t address, uint64_t size)
{
    return gpu_reaches(context, virtual_address(address), size);
}

static void read_input(void *context, Input kind, uint32_t buffer, uint32_t offset, uint32_t size,
                       uint8_t *copy, Pool *pool)
{
    Horizon *h = context;
    ListInput *input = add_input(h, kind, virtual_address(buffer),
                                 byte_range(virtual_address(buffer + offset), size));
    input->pool = pool_retain(pool);
    input->bytes = copy;
    pages_read(h, input->range, copy);
    if (kind == INPUT_COMMANDS)
        h->lists->current->duration_ns += (uint64_t)size * NS_PER_COMMAND_BYTE;
}

static void enter_texture_cache(Horizon *h, TextureVersion *version)
{
    TextureVersion **cached = h->lists->cached;
    uint32_t address = texture_range(version).start;
    size_t slot = 0;
    while (slot < CACHED_TEXTURES - 1 && cached[slot] &&
           texture_range(cached[slot]).start != address)
        slot++;
    TextureVersion *old = cached[slot];
    if (old && old != version && texture_range(old).start == address && texture_has_changed(h, old))
        misuse_report(h, &stale_texture,
                      "the texture at 0x%08x has changed since it was last drawn, but the GPU's "
                      "texture cache was not cleared",
                      address);
    for (; slot > 0; slot--)
        cached[slot] = cached[slot - 1];
    cached[0] = texture_retain(version);
    texture_release(h, old);
}

static void use_texture(void *context, Texture *texture)
{
    Horizon *h = context;
    if (!texture->source) {
        texture->source = texture_acquire(h, &texture->layout);
        ByteRange range = texture_range(texture->source);
        add_input(h, INPUT_TEXTURE, range.start, range)->texture = texture_retain(texture->source);
    }
    enter_texture_cache(h, texture->source);
}

static void clear_texture_cache(void *context)
{
    Horizon *h = context;
    for (size_t i = 0; i < CACHED_TEXTURES; i++) {
        texture_release(h, h->lists->cached[i]);
        h->lists->cached[i] = NULL;
    }
}

static void trace_draw(Horizon *h, const Draw *draw, const RenderTarget *target)
{
    static const char *const primitives[] = {"triangles", "strip", "fan", "triangles"};
    static const char *const formats[TEXTURE_FORMAT_COUNT] = {
        "RGBA8", "RGB8", "RGB5A1", "RGB565", "RGBA4", "LA8",  "HILO8",
        "L8",    "A8",   "LA4",    "L4",     "A4",    "ETC1", "ETC1A4"};
    Line line = {0};
    line_add(&line, "  draw %s, %u %s, to 0x%08x %ux%u",
             draw->code[GEOMETRY_UNIT] ? "with a geometry shader"
                                       : primitives[field(draw->regs[REG_PRIMITIVE], 8, 2)],
             draw->count, draw->indices ? "indices" : "vertices",
             virtual_address(target->colour_address), target->width, target->height);
    for (unsigned unit = 0; unit < TEXTURE_UNITS; unit++) {
        const Texture *texture = draw->textures[unit][0];
        if (texture)
            line_add(&line, ", texture%u 0x%08x %ux%u %s", unit,
                     virtual_address(texture->layout.address), texture->layout.width,
                     texture->layout.height, formats[texture->layout.format]);
    }
    line_add(&line, "%s%s%s", draw->procedural ? ", procedural" : "", draw->lights ? ", lit" : "",
             draw->fog ? ", fog" : "");
    misuse_trace(h, line.text);
}

static void report_diagnostic(void *context, const Diagnostic *diagnostic)
{
    misuse_report_from(context, misuse_origin(context), diagnostic);
}

static void note_draw(void *context, const Draw *draw, const RenderTarget *target,
                      bool has_new_shaders)
{
    Horizon *h = context;
    h->lists->current->duration_ns += NS_PER_DRAW + (uint64_t)draw->count * NS_PER_VERTEX;
    if (machine_traces(h->machine, EVENT_GPU))
        trace_draw(h, draw, target);
    if (!has_new_shaders)
        return;
    Diagnostic diagnostic = {0};
    jobs_renderer(h)->try_shaders(draw, target, &diagnostic);
    if (diagnostic.mistake)
        report_diagnostic(h, &diagnostic);
}

static void finish_pass(void *context, Pass *pass)
{
    jobs_add_pass(context, pass);
}

/* Lists. */

/*
 * Nearly every program frees its buffers during its last frame, on the way out, and nothing then
 * reuses them. So an early free is a mistake only once the program goes on drawing.
 */
static void report_early_frees(Horizon *h, Lists *lists)
{
    for (size_t i = 0; i < lists->early_free_count; i++) {
        const EarlyFree *early = &lists->early_frees[i];
        misuse_report_with_cause(h, &early->drawn_in, &early->diagnostic, "it was freed in",
                                 &early->freed_in);
    }
    lists->early_free_count = 0;
}

CommandList *list_start(Horizon *h, uint32_t address, uint32_t size)
{
    Lists *lists = STATE(h, lists);
    report_early_frees(h, lists);
    if (!lists->processor)
        lists->processor = processor_create(h->arena, &(Bus){h, reaches, read_input, use_texture,
                                                             clear_texture_cache, note_draw,
                                                             finish_pass, report_diagnostic});
    lists->current = ARENA_NEW(h->arena, CommandList);
    lists->current->origin = *misuse_origin(h);
    processor_run(lists->processor, physical_address(address), size);
    return lists->current;
}

uint64_t list_duration_ns(const CommandList *list)
{
    return list->duration_ns;
}

static bool has_changed(Horizon *h, const ListInput *input)
{
    if (input->texture)
        return texture_has_changed(h, input->texture);
    return !pages_gpu_owns(h, input->range) && pages_differ(h, input->range, input->bytes);
}

void list_finish(Horizon *h, CommandList *list)
{
    for (ListInput *input = list->inputs; input < list->inputs + list->input_count; input++) {
        if (input->is_watched && has_changed(h, input)) {
            Diagnostic diagnostic = {0};
            note_mistake(&diagnostic, &changed_in_flight,
                         "the program changed the %s at 0x%08x while the GPU was drawing from it",
                         input_names[input->kind], input->buffer);
            misuse_report_from(h, &list->origin, &diagnostic);
        }
        texture_release(h, input->texture);
        pool_release(input->pool);
    }
    arena_free(h->arena, list->inputs);
    arena_free(h->arena, list);
}

void list_check_free(Horizon *h, CommandList *list, const GuestThread *thread, uint32_t address)
{
    Diagnostic diagnostic = {0};
    for (ListInput *input = list->inputs; input < list->inputs + list->input_count; input++) {
        if (input->buffer != address)
            continue;
        input->is_watched = false;
        note_mistake(&diagnostic, &freed_in_flight,
                     "the program freed the %s at 0x%08x while the GPU was drawing from it",
                     input_names[input->kind], address);
    }
    Lists *lists = h->lists;
    if (diagnostic.mistake && lists->early_free_count < MAX_EARLY_FREES)
        *ARENA_APPEND(h->arena, lists->early_frees, lists->early_free_count) =
            (EarlyFree){diagnostic, list->origin, command_origin(h, thread)};
}
