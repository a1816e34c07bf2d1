/* The kernel's signal frames, byte for byte. */
#include "core/machine/extra_features.h"
#include "hle/linux/signals/signals.h"

#include <string.h>

enum {
    SIGINFO_SIZE = 128,
    VFP_MAGIC = 0x56465001,
    A64_FPSIMD_MAGIC = 0x46508001,
    A64_ESR_MAGIC = 0x45535201,
    ARM_PLAIN_FRAME_FLAGS = 0x5ac3c35a,
    ARM_TRAP_UNDEFINED = 6,
    ARM_TRAP_ABORT = 14,
    CPSR_MODE_MASK = 0x1f,
    FPEXC_ENABLED = 1 << 30,
};
#define CPSR_FLAGS 0xff000000U
#define FPSR_BITS 0xf800009fU

typedef struct ArmFrame {
    uint32_t flags, link;
    uint32_t stack[3];
    uint32_t trap_number, error_code, old_mask;
    uint32_t r[13], sp, lr, pc, cpsr, fault_address;
    SignalSet blocked;
    uint8_t mask_padding[120];
    struct {
        uint32_t magic, size;
        uint64_t d[32];
        uint32_t fpscr, padding, fpexc, fpinst, fpinst2;
    } vfp;
    uint8_t unused[224];
    uint32_t return_code[4];
} ArmFrame;

typedef struct A64Record {
    uint32_t magic, size;
} A64Record;

typedef struct A64Fpsimd {
    A64Record head;
    uint32_t fpsr, fpcr;
    uint64_t v[64];
} A64Fpsimd;

typedef struct A64Frame {
    uint64_t flags, link;
    uint64_t stack[3];
    SignalSet blocked;
    uint8_t mask_padding[128];
    uint64_t fault_address, x[31], sp, pc, pstate, padding;
    A64Fpsimd fpsimd;
    A64Record esr_head;
    uint64_t esr;
    uint8_t unused[3552];
    uint64_t frame_record[2];
} A64Frame;

_Static_assert(sizeof(ArmFrame) == 744 + 16, "a ucontext and the return code");
_Static_assert(sizeof(A64Frame) == 4560 + 16, "a ucontext and a frame record");

static bool has_siginfo(const Process *process, const SignalAction *action)
{
    return is_aarch64(process) || (action->flags & SA_SIGINFO);
}

GuestAddr frame_address_below(const Process *process, const SignalAction *action, GuestAddr top)
{
    const uint64_t info_size = has_siginfo(process, action) ? SIGINFO_SIZE : 0;
    if (is_aarch64(process))
        return align_down(top - sizeof(A64Frame) - info_size, 16);
    return (uint32_t)align_down(top - sizeof(ArmFrame) - info_size, 8);
}

GuestAddr frame_restorer(const Process *process, const SignalAction *action)
{
    if (action->flags & GUEST_SA_RESTORER)
        return action->restorer;
    return has_siginfo(process, action) ? process->space.rt_signal_return
                                        : process->space.signal_return;
}

/* The fault status code, which the two widths number alike but for alignment. */
static uint32_t fault_status(const Fault *fault, uint32_t misaligned)
{
    const uint32_t page_missing = 0x07, page_forbids = 0x0f;
    return fault->kind == FAULT_UNALIGNED    ? misaligned
           : fault->kind == FAULT_PROTECTION ? page_forbids
                                             : page_missing;
}

static bool is_abort(const Fault *fault)
{
    return fault && fault->kind != FAULT_UNDEFINED && fault->kind != FAULT_BREAKPOINT;
}

static bool is_write(const Fault *fault)
{
    return fault->access == ACCESS_WRITE || fault->kind == FAULT_STACK_OVERFLOW;
}

static bool has_vfp(const Process *process)
{
    return machine_features_anywhere(process->machine) & FEATURE_BIT(FEATURE_VFP2);
}

static bool push_arm(Thread *thread, const SignalFrame *frame, GuestAddr context)
{
    Registers *regs = thread->regs;
    const bool plain = context == frame->address;
    ArmFrame saved = {
        .flags = plain ? ARM_PLAIN_FRAME_FLAGS : 0,
        .old_mask = frame->blocked,
        .sp = frame->interrupted_sp,
        .lr = regs->r[ARM_LR],
        .pc = regs->pc,
        .cpsr = (regs->status & ~CPSR_MODE_MASK) | CPSR_USER_MODE,
        .blocked = frame->blocked,
    };
    layout_encode(&layout_stack, ARCH_ARM, &frame->stack, saved.stack);
    for (size_t i = 0; i < COUNT_OF(saved.r); i++)
        saved.r[i] = regs->r[i];
    if (is_abort(frame->fault)) {
        saved.trap_number = ARM_TRAP_ABORT;
        saved.error_code = fault_status(frame->fault, 0x01) | is_write(frame->fault) << 11;
        saved.fault_address = (uintptr_t)frame->info->si_addr;
    } else if (frame->fault) {
        saved.trap_number = ARM_TRAP_UNDEFINED;
    }
    if (has_vfp(thread->process)) {
        saved.vfp.magic = VFP_MAGIC;
        saved.vfp.size = sizeof saved.vfp;
        saved.vfp.fpscr = regs->fpscr;
        saved.vfp.fpexc = FPEXC_ENABLED;
        memcpy(saved.vfp.d, regs->vector, sizeof saved.vfp.d);
    }
    if (copy_out(thread->process, context, &saved, sizeof saved) != 0)
        return false;
    regs->status &= ~(CPSR_FLAGS | CPSR_BIG_ENDIAN);
    regs->fpscr &= ~FPSCR_VECTOR_MODE;
    return true;
}

static bool push_a64(Thread *thread, const SignalFrame *frame, GuestAddr context)
{
    Registers *regs = thread->regs;
    const unsigned frame_pointer = 29;
    A64Frame saved = {
        .blocked = frame->blocked,
        .sp = frame->interrupted_sp,
        .pc = regs->pc,
        .pstate = regs->status,
        .fpsimd = {{A64_FPSIMD_MAGIC, sizeof saved.fpsimd},
                   regs->fpscr & FPSR_BITS,
                   regs->fpscr & ~FPSR_BITS,
                   {0}},
        .frame_record = {regs->r[frame_pointer], regs->r[A64_LR]},
    };
    layout_encode(&layout_stack, ARCH_AARCH64, &frame->stack, saved.stack);
    memcpy(saved.x, regs->r, sizeof saved.x);
    memcpy(saved.fpsimd.v, regs->vector, sizeof saved.fpsimd.v);
    if (is_abort(frame->fault)) {
        const uint32_t instruction_abort = 0x82000000, data_abort = 0x92000000;
        saved.fault_address = (uintptr_t)frame->info->si_addr;
        saved.esr_head = (A64Record){A64_ESR_MAGIC, sizeof saved.esr_head + sizeof saved.esr};
        saved.esr = (frame->fault->access == ACCESS_FETCH ? instruction_abort : data_abort) |
                    is_write(frame->fault) << 6 | fault_status(frame->fault, 0x21);
    }
    if (copy_out(thread->process, context, &saved, sizeof saved) != 0)
        return false;
    regs->r[frame_pointer] = context + offsetof(A64Frame, frame_record);
    return true;
}

bool frame_push(Thread *thread, const SignalFrame *frame)
{
    Process *process = thread->process;
    Registers *regs = thread->regs;
    const GuestAddr context =
        frame->address + (has_siginfo(process, &frame->action) ? SIGINFO_SIZE : 0);
    /* A tool that hears of the writes would take the old SP for a return from the handler. */
    regs->sp = frame->address;
    if ((context != frame->address &&
         layout_write(process, siginfo_layout(frame->info), frame->address, frame->info) != 0) ||
        !(is_aarch64(process) ? push_a64 : push_arm)(thread, frame, context)) {
        regs->sp = frame->interrupted_sp;
        return false;
    }
    regs->r[0] = frame->info->si_signo;
    if (frame->action.flags & SA_SIGINFO) {
        regs->r[1] = frame->address;
        regs->r[2] = context;
    }
    regs->r[arch_link_register(process->arch)] = frame_restorer(process, &frame->action);
    registers_jump(regs, process->arch, frame->action.handler);
    return true;
}

static bool pop_arm(Thread *thread, GuestAddr context, SignalStack *stack)
{
    Registers *regs = thread->regs;
    ArmFrame saved;
    if (context % 8 || copy_in(thread->process, context, &saved, sizeof saved) != 0 ||
        (saved.cpsr & CPSR_MODE_MASK) != CPSR_USER_MODE ||
        (cpu_model_has(thread->process->machine->target.cpu, FEATURE_VFP2) &&
         saved.vfp.magic != VFP_MAGIC))
        return false;
    for (size_t i = 0; i < COUNT_OF(saved.r); i++)
        regs->r[i] = saved.r[i];
    regs->r[ARM_LR] = saved.lr;
    regs->sp = saved.sp;
    regs->pc = saved.pc & ~1U;
    regs->status = saved.cpsr;
    /* If VFP was first enabled inside the handler, the frame has no such record. */
    if (has_vfp(thread->process) && saved.vfp.magic == VFP_MAGIC) {
        regs->fpscr = saved.vfp.fpscr;
        memcpy(regs->vector, saved.vfp.d, sizeof saved.vfp.d);
    }
    signals_set_mask(thread, saved.blocked);
    layout_decode(&layout_stack, ARCH_ARM, saved.stack, stack);
    return true;
}

static bool pop_a64(Thread *thread, GuestAddr context, SignalStack *stack)
{
    Registers *regs = thread->regs;
    A64Frame saved;
    if (context % 16 ||
        copy_in(thread->process, context, &saved, offsetof(A64Frame, esr_head)) != 0 ||
        saved.fpsimd.head.magic != A64_FPSIMD_MAGIC)
        return false;
    memcpy(regs->r, saved.x, sizeof saved.x);
    memcpy(regs->vector, saved.fpsimd.v, sizeof saved.fpsimd.v);
    regs->sp = saved.sp;
    regs->pc = saved.pc;
    regs->status = saved.pstate;
    regs->fpscr = (saved.fpsimd.fpsr & FPSR_BITS) | (saved.fpsimd.fpcr & ~FPSR_BITS);
    signals_set_mask(thread, saved.blocked);
    layout_decode(&layout_stack, ARCH_AARCH64, saved.stack, stack);
    return true;
}

bool frame_pop(Thread *thread, bool has_info)
{
    const GuestAddr context = thread->regs->sp + (has_info ? SIGINFO_SIZE : 0);
    SignalStack stack;
    if (!(is_aarch64(thread->process) ? pop_a64 : pop_arm)(thread, context, &stack))
        return false;
    if (has_info)
        signal_stack_set(thread, &stack);
    return true;
}
