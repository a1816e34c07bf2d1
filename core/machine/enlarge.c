/* Gives stacks more room for `stack` and `fuzz`, in place or in mappings of their own. */
#include "core/machine/enlarge.h"

enum {
    LEAST_GROWTH = 4,
    /* A mapping costs time by its size, so a program of very many threads gets smaller ones. */
    STACKS_PER_DIVISOR_STEP = 32,
    LARGEST_DIVISOR = 16,
    /* A thread's first instructions may pop what its creator put above the top. */
    BYTES_ABOVE_TOP = 256,
    /* One stack takes at most this fraction of a free range, so that more can follow. */
    SHARE_OF_FREE_RANGE = 16,
    MOST_SP_ALIGNMENT = 64,
};

uint64_t machine_enlarged_size(const Machine *machine, StackKind kind, uint64_t size)
{
    if (kind == STACK_MAIN && machine->options.exact_main_stack)
        return 0;
    uint64_t enlarged_size = machine->options.enlarge_stacks_to;
    uint64_t divisor =
        min_u64(1 + stacks_count(machine->stacks) / STACKS_PER_DIVISOR_STEP, LARGEST_DIVISOR);
    return max_u64(enlarged_size / divisor, min_u64(size, enlarged_size) * LEAST_GROWTH);
}

static bool map_enlargement(Machine *machine, GuestAddr start, GuestAddr end,
                            Permissions permissions)
{
    Region region = {start, end, permissions, REGION_STACK, .name = "enlarged stack"};
    return mem_map(machine->memory, &region, -1) == 0;
}

void machine_extend_stack(Machine *machine, StackSpec *spec, GuestAddr floor)
{
    uint64_t enlarged_size =
        min_u64(machine_enlarged_size(machine, spec->kind, spec->size), spec->top - floor);
    if (enlarged_size <= spec->size)
        return;
    GuestAddr start = align_up(spec->top - enlarged_size, GUEST_PAGE_SIZE);
    GuestAddr end = align_down(spec->top - spec->size, GUEST_PAGE_SIZE);
    const Region *below = mem_region_at_or_after(machine->memory, start);
    if (below && below->kind == REGION_GUARD)
        below = mem_region_at_or_after(machine->memory, below->end);
    if (below && below->start == end && start < end &&
        map_enlargement(machine, start, end, PERM_RW))
        spec->enlarged_size = spec->top - start;
}

/* Between two pages that stay unmapped, with the top where it was within its page. */
static uint64_t mapping_size(uint64_t enlarged_size)
{
    return enlarged_size + 4ULL * GUEST_PAGE_SIZE;
}

void machine_move_stack(Machine *machine, StackSpec *spec)
{
    GuestMemory *memory = machine->memory;
    const Region *old = mem_region_at(memory, spec->top - 1);
    if (!old || !spec->size || !(old->permissions & ACCESS_WRITE))
        return;
    Permissions permissions = old->permissions;
    GuestAddr low = machine->target.platform->spare_addresses[machine->target.arch].start;
    GuestAddr high = machine->target.platform->spare_addresses[machine->target.arch].end;
    uint64_t enlarged_size =
        align_down(machine_enlarged_size(machine, spec->kind, spec->size), GUEST_PAGE_SIZE);
    while (enlarged_size > spec->size &&
           !mem_find_free(memory, mapping_size(enlarged_size) * SHARE_OF_FREE_RANGE, low, high))
        enlarged_size = align_down(enlarged_size / 2, GUEST_PAGE_SIZE);
    if (enlarged_size <= spec->size)
        return;

    GuestAddr start =
        mem_find_free(memory, mapping_size(enlarged_size), low, high) + GUEST_PAGE_SIZE;
    GuestAddr top = start + enlarged_size + spec->top % GUEST_PAGE_SIZE;
    uint8_t above[BYTES_ABOVE_TOP];
    size_t size = mem_accessible(memory, spec->top, sizeof above, ACCESS_READ);
    if (!mem_peek(memory, spec->top, above, size) ||
        !map_enlargement(machine, start, start + enlarged_size + 2ULL * GUEST_PAGE_SIZE,
                         permissions) ||
        !mem_poke(memory, top, above, size))
        return;
    spec->moved_from = spec->top;
    spec->top = top;
    spec->enlarged_size = enlarged_size;
}

void machine_unmap_moved_stack(Machine *machine, const Stack *stack)
{
    const StackSpec *spec = stack_spec(stack);
    GuestAddr start = align_down(spec->top, GUEST_PAGE_SIZE) - spec->enlarged_size;
    /* If this fails, the memory only stays mapped. */
    int error = spec->moved_from ? mem_unmap(machine->memory, start,
                                             spec->enlarged_size + 2ULL * GUEST_PAGE_SIZE)
                                 : 0;
    (void)error;
}

typedef struct Shift {
    GuestAddr low, high, by;
} Shift;

static uint64_t shifted(const Shift *shift, uint64_t value)
{
    return value >= shift->low && value < shift->high ? value + shift->by : value;
}

/* Nothing says which words are pointers, so every one that points into the stack is taken to be. */
static bool copy_frames(Machine *machine, const Shift *shift, GuestAddr limit)
{
    const unsigned word_size = arch_word_size(machine->target.arch);
    for (GuestAddr at = align_down(shift->low, word_size); at < shift->high; at += word_size) {
        uint64_t word = machine_word_at(machine, at);
        /* The limit itself is the `ss_sp` that the kernel saved, which must stay the program's. */
        word = word == limit ? word : shifted(shift, word);
        if (!mem_poke(machine->memory, at + shift->by, &word, word_size))
            return false;
    }
    return true;
}

Stack *machine_move_overflowing_stack(Machine *machine, GuestThread *thread, const Fault *fault)
{
    StackSpec spec = *stack_spec(machine_thread_stack(machine, thread));
    Registers *regs = &thread->regs;
    if (fault->kind != FAULT_STACK_OVERFLOW || spec.enlarged_size || regs->sp > spec.top)
        return NULL;
    machine_move_stack(machine, &spec);
    if (!spec.moved_from)
        return NULL;
    Shift shift = {regs->sp, spec.moved_from, spec.top - spec.moved_from};
    if (!copy_frames(machine, &shift, spec.moved_from - spec.size))
        return NULL;
    /* A register may already hold the SP that did not fit, or that SP before it is aligned. */
    const Shift new_sp = {fault->address, min_u64(fault->address + MOST_SP_ALIGNMENT, regs->sp),
                          shift.by};
    for (unsigned i = 0; i < arch_link_register(machine->target.arch); i++)
        regs->r[i] = shifted(regs->r[i] < shift.low ? &new_sp : &shift, regs->r[i]);
    regs->sp += shift.by;
    return stacks_declare(machine->stacks, &spec);
}
