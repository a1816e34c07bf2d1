/* The tools that are attached to a machine: who listens to what, and their part of a snapshot. */
#include "core/machine/execution.h"

#include "core/base/containers.h"

#include <string.h>

struct SavedTool {
    const ToolType *type;
    unsigned slot;
    uint64_t serial;
    void *state;
    void *saved; /* from the tool's own `save` */
};

static ToolSlot *slot_of(const Tool *tool)
{
    return &tool->machine->execution->tools.slots[tool->slot];
}

static void listen_to_events(const Tool *tool, bool on)
{
    Tools *tools = &tool->machine->execution->tools;
    void (*handlers[COUNT_OF(tools->listeners)])(void);
    memcpy(handlers, &tool->type->events, sizeof handlers);
    for (size_t i = 0; i < COUNT_OF(handlers); i++) {
        tools->listeners[i] &= ~(1U << tool->slot);
        tools->listeners[i] |= (ToolSet)(on && handlers[i]) << tool->slot;
    }
    tools->need_all_registers &= ~(1U << tool->slot);
    tools->need_all_registers |=
        (ToolSet)(on && tool->type->events.wants_function && !tool->type->needs_only_arguments)
        << tool->slot;
    events_follow_listeners(tool->machine);
    /* Code that is translated already has the probes of the tools that listened then. */
    if ((tool->type->events.translating && !tool->type->retranslates) ||
        tool->type->events.wants_function)
        engine_retranslate_all();
}

Tool *tools_add(Machine *machine, const ToolType *type, const void *argument)
{
    Tools *tools = &machine->execution->tools;
    unsigned slot = 0;
    while (slot < MAX_TOOLS && tools->slots[slot].tool)
        slot++;
    if (slot == MAX_TOOLS)
        fatal("more than %d tools are in use at once", MAX_TOOLS);
    Tool *tool = NEW(Tool);
    *tool = (Tool){type,
                   machine,
                   argument,
                   type->data_size ? alloc_zeroed(1, type->data_size) : NULL,
                   type->state_size ? alloc_zeroed(1, type->state_size) : NULL,
                   slot,
                   tools->thread_states_size};
    tools->slots[slot] = (ToolSlot){tool, ++tools->last_serial, NULL};
    tools->thread_states_size += align_up(type->thread_state_size, _Alignof(max_align_t));
    return tool;
}

void tools_start(Tool *tool)
{
    listen_to_events(tool, true);
    if (tool->type->events.start)
        tool->type->events.start(tool);
}

Tool *machine_attach(Machine *machine, const ToolType *type, const void *argument)
{
    Tool *tool = tools_add(machine, type, argument);
    tools_start(tool);
    return tool;
}

void machine_detach(Tool *tool)
{
    engine_update_counters();
    if (tool->type->events.stop)
        tool->type->events.stop(tool);
    listen_to_events(tool, false);
    if (arrlenu(slot_of(tool)->watched))
        tool_watch(tool, NULL, 0);
    arrfree(slot_of(tool)->watched);
    *slot_of(tool) = (ToolSlot){0};
    free(tool->data);
    free(tool->state);
    free(tool);
}

Tool *machine_tool(const Machine *machine, const ToolType *type)
{
    for (size_t i = 0; i < MAX_TOOLS; i++) {
        Tool *tool = machine->execution->tools.slots[i].tool;
        if (tool && tool->type == type)
            return tool;
    }
    return NULL;
}

void tool_mute(Tool *tool, bool muted)
{
    listen_to_events(tool, !muted);
}

void machine_mute_writing_tools(Machine *machine)
{
    for (size_t i = 0; i < MAX_TOOLS; i++) {
        Tool *tool = machine->execution->tools.slots[i].tool;
        if (tool && (tool->type->events.flush || tool->type->events.traced))
            tool_mute(tool, true);
    }
}

static __attribute__((noinline)) void *add_thread_states(const Tool *tool, uint8_t **states)
{
    const size_t added = tool->machine->execution->tools.thread_states_size - arrlenu(*states);
    memset(arraddnptr(*states, added), 0, added);
    return *states + tool->thread_state_offset;
}

void *tool_thread_state(const Tool *tool, const GuestThread *thread)
{
    uint8_t **states = &thread->tracking->tool_states;
    return tool->thread_state_offset < arrlenu(*states) ? *states + tool->thread_state_offset
                                                        : add_thread_states(tool, states);
}

void tool_allow_call_in_run(Tool *tool, GuestThread *thread)
{
    (void)tool, (void)thread;
}

void tool_write(Tool *tool, FILE *stream)
{
    engine_update_counters();
    tool->type->output.write(tool, stream);
}

void tool_clear(Tool *tool)
{
    engine_update_counters();
    if (tool->type->output.clear)
        tool->type->output.clear(tool);
}

SavedTool *tools_save(Machine *machine)
{
    SavedTool *all = NULL;
    engine_update_counters();
    for (size_t i = 0; i < MAX_TOOLS; i++) {
        Tool *tool = machine->execution->tools.slots[i].tool;
        if (!tool || !(tool->state || tool->type->events.restore))
            continue;
        const ToolType *type = tool->type;
        SavedTool saved = {type, tool->slot, .serial = slot_of(tool)->serial};
        if (tool->state)
            saved.state =
                memcpy(alloc_resize(NULL, type->state_size), tool->state, type->state_size);
        if (type->events.save)
            saved.saved = type->events.save(tool);
        arrput(all, saved);
    }
    return all;
}

/* A tool that was attached after the snapshot was taken keeps its state. */
void tools_restore(Machine *machine, const SavedTool *saved)
{
    engine_update_counters();
    for (size_t i = 0; i < arrlenu(saved); i++) {
        const ToolSlot *slot = &machine->execution->tools.slots[saved[i].slot];
        if (slot->serial != saved[i].serial)
            continue;
        if (saved[i].state)
            memcpy(slot->tool->state, saved[i].state, saved[i].type->state_size);
        if (saved[i].type->events.restore)
            saved[i].type->events.restore(slot->tool, saved[i].saved);
    }
}

void tools_drop_saved(SavedTool *saved)
{
    for (size_t i = 0; i < arrlenu(saved); i++) {
        free(saved[i].state);
        if (saved[i].type->events.drop_saved)
            saved[i].type->events.drop_saved(saved[i].saved);
    }
    arrfree(saved);
}

void machine_options_add_tool(MachineOptions *options, const ToolType *type, const void *argument)
{
    if (machine_options_have_tool(options, type))
        return;
    if (options->tool_count == MAX_TOOLS)
        fatal("more than %d tools are in use at once", MAX_TOOLS);
    options->tools[options->tool_count++] = (ToolUse){type, argument};
}

bool machine_options_have_tool(const MachineOptions *options, const ToolType *type)
{
    for (size_t i = 0; i < options->tool_count; i++) {
        if (options->tools[i].type == type)
            return true;
    }
    return false;
}
