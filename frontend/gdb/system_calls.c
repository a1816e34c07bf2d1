/* GDB's `catch syscall`: stops before each chosen system call, and again once it has returned. */
#include "frontend/gdb/stub.h"

#include "core/base/containers.h"

#include <inttypes.h>

static void forget_return(Stub *stub, size_t index)
{
    debugger_delete_breakpoint(stub->debugger, stub->catches.returns[index].breakpoint);
    arrdel(stub->catches.returns, index);
}

void serve_catch_system_calls(Stub *stub, Reader *request)
{
    SystemCallCatches *catches = &stub->catches;
    const bool enable = packet_number(request) != 0;
    arrfree(catches->numbers);
    while (packet_accept(request, ";"))
        arrput(catches->numbers, packet_number(request));
    if (!request_is_whole(request))
        return;
    if (enable && !catches->entry)
        catches->entry = debugger_add_breakpoint(stub->debugger,
                                                 &(BreakpointSpec){.kind = BREAKPOINT_SYSTEM_CALL});
    if (!enable && catches->entry) {
        debugger_delete_breakpoint(stub->debugger, catches->entry);
        catches->entry = NULL;
    }
    reply_status(stub, true);
}

/* GDB offers this only for Linux programs, which give the number in r7 or x8. */
static uint64_t number_of_call(const Stub *stub, const GuestThread *thread)
{
    return thread->regs.r[stub->machine->target.arch == ARCH_ARM ? 7 : 8];
}

bool catches_entry(const Stub *stub, const GuestThread *thread)
{
    const SystemCallCatches *catches = &stub->catches;
    if (!catches->entry || !thread || !debugger_system_call_ahead(stub->debugger, thread) ||
        catches->told_until == stub->machine->instructions + 1)
        return false;
    bool is_chosen = !arrlenu(catches->numbers);
    for (size_t i = 0; i < arrlenu(catches->numbers); i++)
        is_chosen |= catches->numbers[i] == number_of_call(stub, thread);
    return is_chosen;
}

Phrase catch_reason(Stub *stub, const DebugStop *stop)
{
    SystemCallCatches *catches = &stub->catches;
    const bool is_entry = stop->breakpoint == catches->entry;
    for (size_t i = 0; i < arrlenu(catches->returns); i++) {
        const AwaitedReturn awaited = catches->returns[i];
        if (stop->breakpoint == awaited.breakpoint) {
            forget_return(stub, i);
            return phrase("syscall_return:%" PRIx64 ";", awaited.number);
        }
        /* Some calls, such as sigreturn, never come back. */
        if (is_entry && awaited.breakpoint->spec.thread == stop->thread)
            forget_return(stub, i--);
    }
    if (!is_entry)
        return (Phrase){""};
    const GuestThread *thread = debugger_thread(stub->debugger, stop->thread);
    const BreakpointSpec after = {BREAKPOINT_ADDRESS,
                                  .address = thread->regs.pc +
                                             debugger_system_call_ahead(stub->debugger, thread),
                                  .thread = thread->id, .context = catches};
    const AwaitedReturn awaited = {debugger_add_breakpoint(stub->debugger, &after),
                                   number_of_call(stub, thread)};
    arrput(catches->returns, awaited);
    catches->told_until = stub->machine->instructions + 1;
    return phrase("syscall_entry:%" PRIx64 ";", awaited.number);
}
