/* Words sizes, addresses, stacks and functions the same way in every message. */
#include "core/explain/diagnose/phrase.h"

#include "core/arch/disassemble.h"
#include "core/memory/fetch.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
    NULL_REACH = 32 * 1024, /* the lowest address that Linux lets a program map */
    NEAR = 64 * 1024,
    LONGEST_NAME = 48,
};

Phrase phrase(const char *format, ...)
{
    Phrase out;
    va_list arguments;
    va_start(arguments, format);
    if (vsnprintf(out.text, sizeof out.text, format, arguments) >= (int)sizeof out.text)
        memcpy(out.text + sizeof out.text - sizeof "...", "...", sizeof "...");
    va_end(arguments);
    return out;
}

Phrase phrase_hex(uint64_t value)
{
    return phrase("0x%0*" PRIx64, value > UINT32_MAX ? 16 : 8, value);
}

Phrase phrase_bytes(uint64_t count)
{
    return phrase("%" PRIu64 " byte%s", count, count == 1 ? "" : "s");
}

/* Replaces what lies inside more than `kept` levels of brackets by "...". */
static Phrase without_brackets(const char *name, unsigned kept)
{
    Phrase out = {""};
    size_t length = 0;
    unsigned depth = 0;
    unsigned spared = name[0] == '<'; /* Rust's <Type as Trait>::method */
    for (const char *at = name; *at && length + sizeof "<..." < sizeof out.text; at++) {
        const char *sign = at > name && at[-1] == '<' ? at - 1 : at;
        bool in_operator = sign - name >= 8 && strncmp(sign - 8, "operator", 8) == 0;
        bool opens = (*at == '<' && !in_operator) || *at == '(';
        bool closes = depth && (*at == ')' || (*at == '>' && at[-1] != '-'));
        depth -= closes;
        if (depth <= kept + spared)
            out.text[length++] = *at;
        if (opens && depth++ == kept + spared && at[1] != ')')
            length = (size_t)(stpcpy(out.text + length, "...") - out.text);
        spared = depth ? spared : 0;
    }
    return out;
}

/* libstdc++ keeps two versions of a class apart with a namespace that no source code mentions. */
static Phrase without_abi_namespace(Phrase name)
{
    static const char *const hidden[] = {"__cxx11::", "[abi:cxx11]"};
    for (size_t i = 0; i < COUNT_OF(hidden); i++) {
        for (char *at; (at = strstr(name.text, hidden[i]));)
            memmove(at, at + strlen(hidden[i]), strlen(at + strlen(hidden[i])) + 1);
    }
    return name;
}

Phrase phrase_name(const char *name)
{
    const char *const nameless = "(anonymous namespace)::";
    name += strncmp(name, nameless, strlen(nameless)) == 0 ? strlen(nameless) : 0;
    if (strlen(name) <= LONGEST_NAME)
        return without_abi_namespace(phrase("%s", name));
    const Phrase shorter = without_brackets(name, 1);
    return without_abi_namespace(strlen(shorter.text) <= LONGEST_NAME ? shorter
                                                                      : without_brackets(name, 0));
}

static Phrase phrase_nameless(const BacktraceFrame *frame)
{
    const SourcePlace *place = &frame->place;
    return place->module ? phrase("%s+0x%" PRIx64, place->module, place->module_offset)
                         : phrase_hex(frame->pc);
}

Phrase phrase_function(const BacktraceFrame *frame)
{
    return frame->place.function ? phrase_name(frame->place.function) : phrase_nameless(frame);
}

Phrase phrase_function_at(Symbols *symbols, GuestAddr address)
{
    Symbol symbol;
    if (!symbols_at(symbols, address, &symbol))
        return phrase_code(symbols, address);
    return phrase_name(phrase("%.*s", (int)strcspn(symbol.name, "@"), symbol.name).text);
}

Phrase phrase_line(const BacktraceFrame *frame)
{
    const SourcePlace *place = &frame->place;
    return place->file && place->line ? phrase("%s:%u", basename(place->file), place->line)
                                      : phrase_nameless(frame);
}

Phrase phrase_frame(const BacktraceFrame *frame)
{
    if (!frame->place.function)
        return phrase_line(frame);
    return phrase("%s (%s)", phrase_function(frame).text, phrase_line(frame).text);
}

Phrase phrase_code(Symbols *symbols, GuestAddr pc)
{
    BacktraceFrame frame = {.pc = pc};
    symbols_locate(symbols, pc, &frame.place, 1);
    return phrase_frame(&frame);
}

Phrase phrase_instruction(Machine *machine, InstructionSet isa, GuestAddr pc)
{
    Instruction instruction;
    bool mapped = instruction_fetch(machine->memory, isa, pc, &instruction);
    return phrase("%s", mapped ? disassemble(&instruction).text : "");
}

Phrase phrase_stack(const StackSpec *spec)
{
    switch (spec->kind) {
    case STACK_MAIN:
        return phrase("the main stack");
    case STACK_THREAD:
        return phrase("the stack of thread %" PRIu32, spec->thread);
    case STACK_SIGNAL:
        return phrase("the signal stack of thread %" PRIu32, spec->thread);
    default:
        return phrase("the %sstack at %s", spec->size ? "coroutine " : "",
                      phrase_hex(spec->top).text);
    }
}

Phrase phrase_core(const CpuModel *cpu)
{
    return phrase("the %s (%s)", cpu->core, cpu->architecture);
}

static Phrase phrase_region(const Region *region)
{
    const char *name = region->name ? basename(region->name) : "";
    switch (region->kind) {
    case REGION_IMAGE:
        return phrase("the %s of %s",
                      region->permissions & ACCESS_WRITE   ? "data"
                      : region->permissions & ACCESS_FETCH ? "code and constants"
                                                           : "constants",
                      name);
    case REGION_FILE:
        return phrase("a mapping of %s", name);
    case REGION_STACK:
        return phrase("the stack");
    case REGION_GUARD:
        return phrase("a guard");
    case REGION_ANONYMOUS:
        return phrase("the %s mapped at %s", phrase_bytes(region->end - region->start).text,
                      phrase_hex(region->start).text);
    default:
        return phrase("the %s", name[0] ? name : "system's memory");
    }
}

Phrase phrase_mapped(Machine *machine, GuestAddr address)
{
    Symbol symbol;
    if (symbols_at(machine->symbols, address, &symbol)) {
        uint64_t offset = address - symbol.address;
        return offset ? phrase("`%s` + %" PRIu64, symbol.name, offset)
                      : phrase("`%s`", symbol.name);
    }
    const Region *region = mem_region_at(machine->memory, address);
    return region ? phrase_region(region) : phrase("unmapped memory");
}

static GuestAddr highest_address(Arch arch)
{
    return arch == ARCH_ARM ? UINT32_MAX : UINT64_MAX;
}

bool address_is_near_null(Arch arch, GuestAddr address)
{
    return address < NULL_REACH || highest_address(arch) - address < GUEST_PAGE_SIZE;
}

static bool phrase_past_limit(Machine *machine, const GuestThread *thread, GuestAddr address,
                              Phrase *out)
{
    const Stack *stack = machine_thread_stack(machine, thread);
    const StackSpec *spec = stack ? stack_spec(stack) : NULL;
    if (!spec || !spec->size)
        return false;
    GuestAddr limit = spec->top - spec->size;
    GuestAddr lowest = min_u64(limit, thread->regs.sp);
    const Region *guard = mem_region_at(machine->memory, address);
    bool in_its_guard = guard && guard->kind == REGION_GUARD && limit - guard->end < NEAR;
    if (address >= limit || (address + NEAR < lowest && !in_its_guard))
        return false;
    *out = phrase("%s past the stack limit", phrase_bytes(limit - address).text);
    return true;
}

static bool phrase_near_region(const GuestMemory *memory, GuestAddr address, Phrase *out)
{
    const Region *below = NULL;
    const Region *above = mem_region_at_or_after(memory, address - min_u64(address, NEAR));
    while (above && (above->start <= address || above->kind == REGION_GUARD)) {
        if (above->end <= address && above->kind != REGION_GUARD)
            below = above;
        above = mem_region_at_or_after(memory, above->end);
    }
    uint64_t past = below ? address - below->end : UINT64_MAX;
    uint64_t before = above ? above->start - address : UINT64_MAX;
    if (below && past == 0)
        *out = phrase("just past the end of %s", phrase_region(below).text);
    else if (below && past <= before)
        *out = phrase("%s past the end of %s", phrase_bytes(past).text, phrase_region(below).text);
    else if (above && before <= NEAR)
        *out = phrase("%s before %s", phrase_bytes(before).text, phrase_region(above).text);
    else
        return false;
    return true;
}

bool phrase_unmapped(Machine *machine, const GuestThread *thread, GuestAddr address, Phrase *out)
{
    Arch arch = machine->target.arch;
    if (!address_is_near_null(arch, address))
        return phrase_past_limit(machine, thread, address, out) ||
               phrase_near_region(machine->memory, address, out);
    if (address >= NULL_REACH)
        *out = phrase("null - %" PRIu64, highest_address(arch) - address + 1);
    else
        *out = address ? phrase("null + %" PRIu64, address) : phrase("null");
    return true;
}
