/* Where a profiler that follows frame pointers would lose a caller. */
#include "core/tools/unwinding/internal.h"

#include "core/base/containers.h"
#include "core/explain/diagnose/diagnose.h"
#include "core/explain/diagnose/phrase.h"

#include <string.h>

typedef struct CheckedFunction {
    GuestAddr key; /* where the function starts */
    bool settled;  /* reported, or not the user's concern */
} CheckedFunction;

struct FramePointerCheck {
    CheckedFunction *functions;
    bool has_looked, has_started, main_has_lines;
    GuestAddr main;
    uint64_t main_size;
};

FramePointerCheck *frame_pointer_check_create(void)
{
    return NEW(FramePointerCheck);
}

void frame_pointer_check_destroy(FramePointerCheck *check)
{
    if (check)
        hmfree(check->functions);
    free(check);
}

bool has_frame_record(const CheckPosition *position)
{
    /* The ABI's and Clang's layout; then GCC's for ARM, the old APCS one, and Clang's for Thumb. */
    static const struct {
        unsigned pointer;
        int link_offset;
    } layouts[] = {{A64_FP, 8}, {ARM_FP, 4}, {ARM_FP, 0}, {ARM_FP, -4}, {THUMB_FP, 4}};
    const Registers *regs = &position->thread->regs;
    bool is_a64 = position->machine->target.arch == ARCH_AARCH64;
    for (size_t i = !is_a64; i < (is_a64 ? 1 : COUNT_OF(layouts)); i++) {
        GuestAddr slot = regs->r[layouts[i].pointer] + (uint64_t)layouts[i].link_offset;
        if (slot >= regs->sp && slot < position->call.sp &&
            position_finds_return_address(position, slot))
            return true;
    }
    return false;
}

static bool has_lines(Symbols *symbols, GuestAddr pc)
{
    SourcePlace place;
    symbols_locate(symbols, pc, &place, 1);
    return place.file != NULL;
}

/* The C library's start-up would fill the report before the program began. */
static bool has_started(FramePointerCheck *check, const CheckPosition *position)
{
    Symbol main;
    if (!check->has_looked && symbols_find(position->machine->symbols, "main", &main)) {
        check->main = main.address;
        check->main_size = main.size ? main.size : UINT64_MAX;
        check->main_has_lines = has_lines(position->machine->symbols, main.address);
    }
    check->has_looked = true;
    check->has_started |=
        !check->main || position->thread->regs.pc - check->main < check->main_size;
    return check->has_started;
}

static bool is_users(const FramePointerCheck *check, const CheckPosition *position,
                     const Symbol *function)
{
    if (function->name[0] == '_' || strchr(function->name, '@'))
        return false;
    return !check->main_has_lines || has_lines(position->machine->symbols, function->address);
}

typedef struct Shape {
    bool saves_link, sets_pointer, calls, returns;
} Shape;

static Shape shape_of(const CheckPosition *position, const Symbol *function)
{
    bool is_a64 = position->machine->target.arch == ARCH_AARCH64;
    Shape shape = {0};
    Effect effect;
    for (GuestAddr at = function->address;
         position_next_effect(position, &at, function->address + function->size, &effect);) {
        bool is_pointer =
            is_a64 ? effect.rd == A64_FP
                   : effect.rd == ARM_FP || (function->is_thumb && effect.rd == THUMB_FP);
        shape.sets_pointer |= is_pointer && effect.operation == OP_ADD &&
                              (effect.rn == REG_SP || (!is_a64 && effect.rn == ARM_IP));
        shape.saves_link |= effect.saves_link;
        shape.calls |= effect.control == CONTROL_CALL;
        shape.returns |= effect.control == CONTROL_RETURN;
    }
    return shape;
}

static void report(const CheckPosition *position, bool is_leaf)
{
    Finding *finding = position_finding(position, FINDING_FRAME_POINTER);
    Symbols *symbols = position->machine->symbols;
    Symbol function;
    bool has_name = symbols_at(symbols, finding->pc, &function);
    finding_message(
        finding, "%s%s keeps no frame record, so a frame-pointer walk from it loses its caller, %s",
        is_leaf ? "the leaf function " : "",
        has_name ? phrase("%s", function.name).text : phrase_code(symbols, finding->pc).text,
        phrase_code(symbols, (position->call.return_address & ~(GuestAddr)1) - 1).text);
    const char *more = position->machine->target.arch == ARCH_ARM
                           ? " -marm`, and for leaves GCC's `-mapcs-frame"
                       : is_leaf ? " -mno-omit-leaf-frame-pointer"
                                 : "";
    finding_help(finding, "build it with `-fno-omit-frame-pointer%s`", more);
    findings_add(position->machine, finding);
}

void frame_pointer_check_visit(FramePointerCheck *check, const CheckPosition *position)
{
    if (!has_started(check, position))
        return;
    Symbol function;
    if (!symbols_at(position->machine->symbols, position->thread->regs.pc, &function)) {
        /* Without a symbol there is no telling where a leaf ends; a call is still telling. */
        if (position->at_call && !check->main && !has_frame_record(position) &&
            !findings_repeat(position->machine, FINDING_FRAME_POINTER, position->thread->regs.pc))
            report(position, false);
        return;
    }
    /* Any function lacks a record for an instant. One that never makes one lacks it throughout. */
    if (hmgeti(check->functions, function.address) < 0) {
        CheckedFunction checked = {function.address, !is_users(check, position, &function)};
        Shape shape = checked.settled ? (Shape){0} : shape_of(position, &function);
        if (!shape.calls && shape.returns && !(shape.saves_link && shape.sets_pointer) &&
            !has_frame_record(position)) {
            report(position, true);
            checked.settled = true;
        }
        hmputs(check->functions, checked);
    }
    CheckedFunction *checked = hmgetp(check->functions, function.address);
    if (!checked->settled && position->at_call && !has_frame_record(position)) {
        checked->settled = true;
        report(position, false);
    }
}
