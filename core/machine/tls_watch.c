/* Looks at a thread's variables as it fetches its thread pointer: to check them, and to trace. */
#include "core/machine/execution.h"

#include "core/arch/system_registers.h"
#include "core/base/containers.h"
#include "core/explain/diagnose/thread_locals.h"

#include <string.h>

static bool check_is_due(const Machine *machine)
{
    return machine->execution->tls.unchecked_threads > 0;
}

static bool watch_wants(void *context, GuestAddr pc, InstructionSet isa, uint32_t encoding)
{
    Machine *machine = context;
    SystemAccess access;
    if (!system_access_decode(isa, encoding, &access) || access.write ||
        (strcmp(access.name, "TPIDRURO") != 0 && strcmp(access.name, "TPIDR_EL0") != 0) ||
        !reads_thread_pointer(machine, pc))
        return false;
    bool wanted = check_is_due(machine) || machine_traces(machine, EVENT_TLS);
    if (!wanted)
        hmput(machine->execution->tls.unwatched, pc, true);
    return wanted;
}

static void check(Machine *machine, const GuestThread *thread, bool read)
{
    TlsWatch *watch = &machine->execution->tls;
    GuestAddr pointer = thread_pointer(machine, thread);
    if (!watch->at_risk || thread->tracking->tls_checked || (read && !pointer))
        return;
    thread->tracking->tls_checked = true;
    watch->unchecked_threads--;
    /* A thread that shares its creator's block finds it in use. */
    if (pointer != watch->last_checked)
        tls_layout_check(machine, thread, read);
    watch->last_checked = pointer;
}

/* Libraries add variables, so the range is worked out again whenever one has been loaded. */
static void trace_variables(Machine *machine, GuestThread *thread)
{
    TlsWatch *watch = &machine->execution->tls;
    if (!watch->locals || !thread_locals_are_current(watch->locals)) {
        thread_locals_destroy(watch->locals);
        watch->locals = thread_locals_create(machine);
    }
    GuestAddr pointer = thread_pointer(machine, thread);
    AddressRange range = {pointer + thread_locals_start(watch->locals),
                          pointer + thread_locals_end(watch->locals)};
    AddressRange *traced = &thread->tracking->variables;
    if (pointer && (traced->start != range.start || traced->end != range.end)) {
        *traced = range;
        engine_forget_pages();
    }
}

static bool watch_visit(void *context, Machine *machine, GuestThread *thread)
{
    (void)context;
    check(machine, thread, true);
    if (machine_traces(machine, EVENT_TLS))
        trace_variables(machine, thread);
    else if (!check_is_due(machine))
        machine_reconsider(machine, thread->regs.pc);
    return false;
}

void tls_watch_resume(Machine *machine)
{
    TlsWatch *watch = &machine->execution->tls;
    if (!check_is_due(machine))
        return;
    for (size_t i = 0; i < hmlenu(watch->unwatched); i++)
        machine_reconsider(machine, watch->unwatched[i].key);
    hmfree(watch->unwatched);
}

void tls_watch_thread_starts(Machine *machine, const GuestThread *thread)
{
    TlsWatch *watch = &machine->execution->tls;
    if (!watch->observer.wants) {
        watch->observer = (Observer){machine, watch_wants, watch_visit};
        watch->at_risk = tls_layout_is_at_risk(machine);
        if (watch->at_risk || machine_traces(machine, EVENT_TLS))
            machine_observe(machine, &watch->observer);
    }
    /* A Linux thread comes with its block, so a sound one needs no watching. */
    bool inherited = thread->regs.tls == watch->last_checked;
    thread->tracking->tls_checked =
        !watch->at_risk || (!inherited && tls_layout_is_sound(machine, thread));
    if (thread->tracking->tls_checked)
        return;
    watch->unchecked_threads++;
    tls_watch_resume(machine);
}

void machine_thread_ends(Machine *machine, const GuestThread *thread)
{
    if (thread->tracking->has_run)
        check(machine, thread, false);
}

void trace_variable(Machine *machine, const GuestThread *thread, Event event)
{
    const ThreadLocals *locals = machine->execution->tls.locals;
    uint64_t offset =
        event.address - thread->tracking->variables.start + thread_locals_start(locals);
    Phrase name = thread_locals_name(locals, offset);
    event.text = name.text;
    event.value = thread_pointer(machine, thread);
    machine_emit(machine, thread, event);
}
