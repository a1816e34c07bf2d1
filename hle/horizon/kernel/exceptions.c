/* Enters exception handlers and backdoor functions, and notices how they end. */
#include "hle/horizon/kernel/exceptions.h"

#include "hle/horizon/kernel/svc.h"

#include <stdlib.h>

enum {
    HANDLER_OFFSET = 0x40, /* in a thread-local block */
    ON_FAULTING_STACK = 1,
    ON_HANDLER_STACK = 0,
    PREFETCH_ABORT = 0,
    DATA_ABORT,
    UNDEFINED_INSTRUCTION,
    /* Fault status codes. */
    STATUS_ALIGNMENT = 0x1,
    STATUS_DEBUG = 0x2,
    STATUS_TRANSLATION = 0x5,
    STATUS_PERMISSION = 0xf,
    STATUS_WRITE = 1 << 11,
    VFP_ENABLED = 1 << 30,
};

/* A backdoor function returns to this address in the kernel, where its fetch faults. */
#define BACKDOOR_RETURN 0xfff00000U

typedef struct HandlerSetting {
    uint32_t handler, stack_top, data;
} HandlerSetting;

typedef struct ExceptionData {
    uint32_t type, status, address, fpexc, fpinst[2];
    uint32_t r[13], sp, lr, pc, cpsr;
} ExceptionData;

typedef struct Exceptions {
    Finding *finding; /* of the latest fault that a handler was given, or NULL */
    uint32_t thread_id;
    int signal;
    bool backdoor_has_failed; /* so later functions work on values that it never read */
} Exceptions;

/* svcBackdoor. The function runs in user mode, with nothing of the kernel's to reach. */

static Result enter_backdoor(Horizon *h, Thread *caller, uint32_t function)
{
    Registers *regs = thread_registers(caller);
    Fault overflow;
    if (caller->backdoor_caller || !machine_enter_handler(h->machine, caller->task->thread,
                                                          regs->sp, BACKDOOR_RETURN, &overflow))
        return RESULT_BAD_ADDRESS_STATE;
    caller->backdoor_caller = ARENA_NEW(h->arena, Registers);
    *caller->backdoor_caller = *regs;
    regs->r[ARM_LR] = BACKDOOR_RETURN;
    registers_jump(regs, ARCH_ARM, function);
    return RESULT_OK;
}

Result svc_backdoor(Horizon *h, Thread *caller, uint32_t *r)
{
    return enter_backdoor(h, caller, r[0]);
}

/* Luma3DS's form passes three arguments on. */
Result svc_custom_backdoor(Horizon *h, Thread *caller, uint32_t *r)
{
    Result result = enter_backdoor(h, caller, r[0]);
    if (failed(result))
        return result;
    uint32_t first = r[1];
    r[1] = r[2];
    r[2] = r[3];
    return first;
}

static void leave_backdoor(Thread *thread, uint32_t result)
{
    *thread_registers(thread) = *thread->backdoor_caller;
    thread_registers(thread)->r[0] = result;
    arena_free(thread->horizon->arena, thread->backdoor_caller);
    thread->backdoor_caller = NULL;
}

/* Recompilers come here to clean the caches, which is a write to coprocessor 15's register c7. */
static bool is_cache_maintenance(Horizon *h, const Fault *fault, const Registers *regs)
{
    uint32_t instruction = device_word(h, (uint32_t)fault->pc);
    return fault->kind == FAULT_UNDEFINED && !(regs->status & CPSR_THUMB) &&
           (instruction & 0x0fff0f10) == 0x0e070f10;
}

static bool backdoor_claims_fault(Thread *thread, const Fault *fault)
{
    const uint32_t kernel_start = 0x40000000;
    Horizon *h = thread->horizon;
    Registers *regs = thread_registers(thread);
    if (regs->pc == BACKDOOR_RETURN) {
        leave_backdoor(thread, (uint32_t)regs->r[0]);
    } else if (is_cache_maintenance(h, fault, regs)) {
        regs->pc += 4;
    } else if (fault->kind == FAULT_UNDEFINED ||
               (fault->kind == FAULT_UNMAPPED && fault->address >= kernel_start)) {
        findings_unimplemented(
            h->machine, thread->task->thread,
            "a function given to svcBackdoor uses %s, which is not implemented; the call fails",
            fault->kind == FAULT_UNDEFINED ? "a privileged instruction" : "the kernel's memory");
        STATE(h, exceptions)->backdoor_has_failed = true;
        leave_backdoor(thread, RESULT_NOT_IMPLEMENTED);
    } else if (STATE(h, exceptions)->backdoor_has_failed) {
        leave_backdoor(thread, RESULT_NOT_IMPLEMENTED);
    } else {
        return false;
    }
    return true;
}

/* Exception handlers. */

static bool is_in_handler(Horizon *h)
{
    const GuestThread *thread = machine_thread_with_id(h->machine, h->exceptions->thread_id);
    if (!thread)
        return true;
    CallChain chain = machine_call_chain(h->machine, thread);
    bool found = false;
    for (size_t i = 0; i < chain.count; i++)
        found |= chain.frames[i].interrupted;
    free(chain.frames);
    return found;
}

bool exceptions_end_run(Horizon *h)
{
    Finding *finding = h->exceptions ? h->exceptions->finding : NULL;
    if (!finding)
        return false;
    h->exceptions->finding = NULL;
    if (!is_in_handler(h)) {
        finding_free(finding);
        return false;
    }
    finding_note(finding, "the program's exception handler ran, and did not resume the program");
    findings_add(h->machine, finding);
    findings_keep_latest(h->machine->findings);
    scheduler_end(h->run->scheduler, OUTCOME_CRASH, h->exceptions->signal);
    return true;
}

/* The thread's own, or else the main thread's. */
static HandlerSetting find_handler(const Thread *thread)
{
    HandlerSetting setting;
    device_read(thread->horizon, thread->block + HANDLER_OFFSET, &setting, sizeof setting);
    if (!setting.handler)
        device_read(thread->horizon, THREAD_BLOCKS_START + HANDLER_OFFSET, &setting,
                    sizeof setting);
    return setting;
}

static ExceptionData describe_fault(const Registers *regs, const Fault *fault)
{
    ExceptionData data = {.type = fault->access == ACCESS_FETCH ? PREFETCH_ABORT : DATA_ABORT,
                          .status = fault->kind == FAULT_UNMAPPED     ? STATUS_TRANSLATION
                                    : fault->kind == FAULT_PROTECTION ? STATUS_PERMISSION
                                                                      : STATUS_ALIGNMENT,
                          .address = (uint32_t)fault->address,
                          .fpexc = VFP_ENABLED,
                          .sp = (uint32_t)regs->sp,
                          .lr = (uint32_t)regs->r[ARM_LR],
                          .pc = (uint32_t)regs->pc,
                          .cpsr = regs->status};
    if (fault->kind == FAULT_UNDEFINED || fault->kind == FAULT_BREAKPOINT) {
        data.type = fault->kind == FAULT_UNDEFINED ? UNDEFINED_INSTRUCTION : PREFETCH_ABORT;
        data.status = fault->kind == FAULT_UNDEFINED ? 0 : STATUS_DEBUG;
    } else if (fault->access == ACCESS_WRITE) {
        data.status |= STATUS_WRITE;
    }
    for (size_t i = 0; i < COUNT_OF(data.r); i++)
        data.r[i] = (uint32_t)regs->r[i];
    return data;
}

static void keep_fault(Thread *thread, const Fault *fault)
{
    Horizon *h = thread->horizon;
    Exceptions *exceptions = STATE(h, exceptions);
    exceptions->thread_id = thread->id;
    exceptions->signal = fault_signal(fault);
    /* Emulators fault on purpose, over and over, and explaining a fault takes time. */
    if (exceptions->finding && exceptions->finding->pc == fault->pc)
        return;
    if (exceptions->finding)
        finding_free(exceptions->finding);
    exceptions->finding = diagnose_fault(h->machine, thread->task->thread, fault);
}

static bool enter_handler(Thread *thread, const Fault *fault)
{
    Horizon *h = thread->horizon;
    Registers *regs = thread_registers(thread);
    HandlerSetting setting = find_handler(thread);
    /* A console would not notice an overflow at this point, so no handler is owed one. */
    if (fault->kind == FAULT_STACK_OVERFLOW ||
        mem_accessible(h->memory, setting.handler & ~1U, 2, ACCESS_FETCH) < 2)
        return false;
    if (h->exceptions && h->exceptions->finding && h->exceptions->thread_id == thread->id &&
        is_in_handler(h))
        return exceptions_end_run(h);

    ExceptionData data = describe_fault(regs, fault);
    uint32_t below_sp = data.sp - sizeof data;
    uint32_t sp = setting.stack_top == ON_FAULTING_STACK ? below_sp : setting.stack_top;
    if (setting.data == ON_HANDLER_STACK)
        sp -= sizeof data;
    uint32_t place = setting.data == ON_HANDLER_STACK    ? sp
                     : setting.data == ON_FAULTING_STACK ? below_sp
                                                         : setting.data;
    sp = (uint32_t)align_down(sp, 8);
    if (mem_accessible(h->memory, place, sizeof data, ACCESS_WRITE) < sizeof data)
        return false;
    keep_fault(thread, fault);
    Fault overflow;
    if (!machine_enter_handler(h->machine, thread->task->thread, sp, 0, &overflow))
        return false;
    device_write(h, place, &data, sizeof data);
    regs->r[0] = place;
    regs->r[1] = place + offsetof(ExceptionData, r);
    regs->r[ARM_LR] = 0;
    regs->sp = sp;
    registers_jump(regs, ARCH_ARM, setting.handler);
    return true;
}

bool exceptions_claim_fault(Thread *thread, const Fault *fault)
{
    return thread->backdoor_caller ? backdoor_claims_fault(thread, fault)
                                   : enter_handler(thread, fault);
}
