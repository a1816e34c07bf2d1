/* Checks the calls that a program makes to the drawing libraries. */
#include "hle/horizon/system/gpu_calls.h"

#include "core/base/containers.h"
#include "hle/horizon/services/gsp.h"
#include "hle/horizon/video/misuse.h"
#include "hle/horizon/video/pages.h"

#include <string.h>

static const Mistake ignored_buffer = {
    CONSOLE_DRAWS_WRONGLY,
    "the GPU reaches only linear memory and VRAM: use linearAlloc or vramAlloc"};
static const Mistake outside_frame = {CONSOLE_DRAWS_WRONGLY,
                                      "draw between C3D_FrameBegin and C3D_FrameEnd"};

enum {
    NONE = -1
};

static const struct {
    const char *name;
    bool frees, needs_frame;
    int buffer; /* the argument that the GPU must reach */
    const char *contents;
} functions[] = {
    {"linearFree", .frees = true, .buffer = NONE},
    {"vramFree", .frees = true, .buffer = NONE},
    {"BufInfo_Add", .buffer = 1, .contents = "vertices"},
    {"C3D_DrawElements", .needs_frame = true, .buffer = 3, .contents = "indices"},
    {"C3D_DrawArrays", .needs_frame = true, .buffer = NONE},
    {"C3D_ImmDrawBegin", .needs_frame = true, .buffer = NONE},
    {"C3D_FrameDrawOn", .needs_frame = true, .buffer = NONE},
};

typedef struct GpuCalls {
    uint32_t addresses[COUNT_OF(functions)];
    uint32_t command_buffer; /* libctru's pointer to it, which citro3d clears between frames */
} GpuCalls;

void gpu_calls_attach(Horizon *h)
{
    GpuCalls *calls = STATE(h, gpu_calls);
    Symbol symbol;
    for (size_t i = 0; i < COUNT_OF(functions); i++) {
        if (symbols_find(h->machine->symbols, functions[i].name, &symbol))
            machine_add_breakpoint(h->machine, calls->addresses[i] = (uint32_t)symbol.address);
    }
    if (symbols_find(h->machine->symbols, "gpuCmdBuf", &symbol))
        calls->command_buffer = (uint32_t)symbol.address;
}

static bool is_between_frames(Horizon *h)
{
    return h->gpu_calls->command_buffer && !device_word(h, h->gpu_calls->command_buffer);
}

void gpu_calls_breakpoint(Horizon *h, const Thread *thread, uint32_t address)
{
    const Registers *regs = thread_registers(thread);
    Diagnostic diagnostic;
    diagnostic.mistake = NULL;
    for (size_t i = 0; i < COUNT_OF(functions); i++) {
        if (h->gpu_calls->addresses[i] != address)
            continue;
        if (functions[i].frees)
            gsp_check_free(h, thread->task->thread, (uint32_t)regs->r[0]);
        if (functions[i].needs_frame && is_between_frames(h))
            note_mistake(&diagnostic, &outside_frame,
                         "%s is called outside a frame, so it draws nothing", functions[i].name);
        uint32_t buffer = functions[i].buffer == NONE ? 0 : (uint32_t)regs->r[functions[i].buffer];
        if (functions[i].buffer != NONE && !gpu_reaches(h, buffer, 1))
            note_mistake(&diagnostic, &ignored_buffer,
                         "%s does nothing, as the GPU cannot reach its %s at 0x%08x",
                         functions[i].name, functions[i].contents, buffer);
    }
    if (diagnostic.mistake) {
        CommandOrigin origin = command_origin(h, thread->task->thread);
        misuse_report_from(h, &origin, &diagnostic);
    }
}

void gpu_calls_explain_break(Horizon *h, const Thread *thread)
{
    const unsigned nearest = 3;
    Finding *const *findings = findings_list(h->machine->findings);
    Finding *finding = arrlenu(findings) ? arrlast(findings) : NULL;
    CommandOrigin origin = command_origin(h, thread->task->thread);
    for (unsigned i = 0;
         finding && finding->kind == FINDING_ABORT && i < min_u64(origin.count, nearest); i++) {
        Symbol symbol;
        if (!symbols_at(h->machine->symbols, origin.calls[i].pc, &symbol))
            continue;
        if (strncmp(symbol.name, "gxCmdQueueAdd", strlen("gxCmdQueueAdd")) == 0) {
            finding_message(finding, "the GX queue is full");
            finding_help(finding, "use fewer clears, frame splits and transfers in one frame");
        } else if (strncmp(symbol.name, "GPUCMD_", strlen("GPUCMD_")) == 0) {
            bool has_buffer = !is_between_frames(h);
            finding_message(
                finding,
                has_buffer
                    ? "the GPU's command buffer is full"
                    : "a GPU command was added outside a frame, when there is no buffer for it");
            finding_help(finding, "%s",
                         has_buffer ? "give C3D_Init a larger one" : outside_frame.help);
        } else {
            continue;
        }
        finding->blamed_frame = first_frame_of_program(&finding->backtrace);
        return;
    }
}
