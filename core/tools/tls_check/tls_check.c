/*
 * Decides when each thread's block is checked: as the thread first fetches its thread pointer, or
 * at its end if it never does. Most programs have a layout that no runtime gets wrong, so the tool
 * that looks at instructions is attached only for the others.
 */
#include "core/tools/tls_check/tls_check.h"

#include "core/base/containers.h"
#include "core/explain/diagnose/thread_locals.h"

typedef struct TlsCheck {
    bool has_judged_layout, at_risk;
    struct {
        GuestAddr key;
        bool value;
    } * unprobed; /* reads of the thread pointer that were translated with no check due */
} TlsCheck;

typedef struct Progress {
    unsigned unchecked_threads;
    GuestAddr last_checked;
} Progress;

static bool check_is_due(const Tool *tool)
{
    return ((const Progress *)tool->state)->unchecked_threads > 0;
}

static void check(const Tool *tool, const GuestThread *thread, bool read)
{
    Progress *progress = tool->state;
    bool *is_unchecked = tool_thread_state(tool, thread);
    GuestAddr pointer = thread_pointer(tool->machine, thread);
    if (!*is_unchecked || (read && !pointer))
        return;
    *is_unchecked = false;
    progress->unchecked_threads--;
    /* A thread that shares its creator's block finds it in use. */
    if (pointer != progress->last_checked)
        tls_layout_check(tool->machine, thread, read);
    progress->last_checked = pointer;
}

static void translating(Tool *prober, const Instruction *instruction, Probes *probes)
{
    const Tool *tool = prober->argument;
    if (!reads_thread_pointer(tool->machine, instruction))
        return;
    if (check_is_due(tool))
        tool_probe_instruction(prober, probes);
    else
        hmput(((TlsCheck *)tool->data)->unprobed, instruction->address, true);
}

static void before_instruction(Tool *prober, GuestThread *thread)
{
    const Tool *tool = prober->argument;
    check(tool, thread, true);
    if (!check_is_due(tool))
        machine_retranslate(tool->machine, thread->regs.pc);
}

static const ToolType prober_tool = {
    "tls-check-probes",
    .events = {.translating = translating, .before_instruction = before_instruction},
};

static void probe_again_if_due(Tool *tool)
{
    TlsCheck *self = tool->data;
    if (!check_is_due(tool))
        return;
    for (size_t i = 0; i < hmlenu(self->unprobed); i++)
        machine_retranslate(tool->machine, self->unprobed[i].key);
    hmfree(self->unprobed);
}

static void thread_starting(Tool *tool, GuestThread *thread)
{
    TlsCheck *self = tool->data;
    Progress *progress = tool->state;
    if (!self->has_judged_layout && (self->at_risk = tls_layout_is_at_risk(tool->machine)))
        machine_attach(tool->machine, &prober_tool, tool);
    self->has_judged_layout = true;
    /* A thread that comes with a sound block of its own needs no watching. */
    bool inherited = thread->regs.tls == progress->last_checked;
    if (!self->at_risk || (!inherited && tls_layout_is_sound(tool->machine, thread)))
        return;
    *(bool *)tool_thread_state(tool, thread) = true;
    progress->unchecked_threads++;
    probe_again_if_due(tool);
}

static void thread_ended(Tool *tool, GuestThread *thread)
{
    if (check_is_due(tool))
        check(tool, thread, false);
}

static void restore(Tool *tool, const void *saved)
{
    (void)saved;
    probe_again_if_due(tool);
}

static void stop(Tool *tool)
{
    hmfree(((TlsCheck *)tool->data)->unprobed);
}

const ToolType tls_check_tool = {
    "tls-check",
    .data_size = sizeof(TlsCheck),
    .state_size = sizeof(Progress),
    .thread_state_size = sizeof(bool),
    .events = {.stop = stop,
               .thread_starting = thread_starting,
               .thread_ended = thread_ended,
               .restore = restore},
};
