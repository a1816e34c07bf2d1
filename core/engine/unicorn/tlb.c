/* The portable path's memory: Unicorn's TLB for plain pages, and checked access for the rest. */
#include "core/engine/unicorn/internals.h"

#include "core/base/alloc.h"
#include "core/engine/shared/watches.h"
#include "core/engine/shared/windows.h"
#include "core/engine/unicorn/portable.h"
#include "core/memory/direct.h"

enum {
    TLB_ENTRIES = 1024
};

static CPUTLBEntry *tlb;

void tlb_start(void)
{
    tlb = alloc_resize(NULL, TLB_ENTRIES * sizeof *tlb);
    portable_flush_tlb(0, UINT64_MAX);
    for (size_t i = 0; i < NB_MMU_MODES; i++)
        env_tlb(unicorn.env)->f[i] = (CPUTLBDescFast){(TLB_ENTRIES - 1) * sizeof *tlb, tlb};
}

void tlb_end(void)
{
    free(tlb);
    tlb = NULL;
}

static CPUTLBEntry *entry_of(GuestAddr address)
{
    return &tlb[address / GUEST_PAGE_SIZE % TLB_ENTRIES];
}

void portable_flush_tlb(GuestAddr start, GuestAddr end)
{
    uint64_t pages = tlb ? min_u64((end - start) / GUEST_PAGE_SIZE, TLB_ENTRIES) : 0;
    for (uint64_t i = 0; i < pages; i++)
        memset(entry_of(start + i * GUEST_PAGE_SIZE), 0xff, sizeof *tlb);
}

static void note_access(Access access, GuestAddr address, unsigned size)
{
    const EngineHooks *hooks = &engine.config.hooks;
    GuestAddr page = align_down(address, GUEST_PAGE_SIZE);
    uint8_t *host = mem_plain_page(engine.config.memory, page, ACCESS_READ);
    if (host && !is_watched(ACCESS_READ | ACCESS_WRITE, page, GUEST_PAGE_SIZE)) {
        bool writable =
            !engine.write_marks && mem_plain_page(engine.config.memory, page, ACCESS_WRITE);
        CPUTLBEntry *entry = entry_of(page);
        entry->addr_read = page;
        entry->addr_write = writable ? page : UINT64_MAX;
        entry->addend = (uintptr_t)host - page;
    }
    if (engine.write_marks && access == ACCESS_WRITE)
        memset(engine.write_marks + address / BYTES_PER_WRITE_MARK % WRITE_MARKS, UINT8_MAX,
               (address % BYTES_PER_WRITE_MARK + size - 1) / BYTES_PER_WRITE_MARK + 1);
    if (is_watched(access, address, size))
        hooks->accessed(hooks->context, access, address, size);
}

static Fault describe(Access access, uint64_t address, unsigned size, uintptr_t caller)
{
    portable_called_from(caller);
    windows_learn(address);
    return (Fault){.address = without_tag(address), .access = access, .size = size};
}

/* Applies the alignment rule, which may move the address. Returns the bytes that it moved. */
static unsigned align_access(Fault *access, unsigned alignment)
{
    const EngineHooks *hooks = &engine.config.hooks;
    unsigned excess = access->address % alignment;
    if (!excess)
        return 0;
    access->kind = FAULT_UNALIGNED;
    access->pc = engine_pc();
    access->form = portable_access_form();
    access->alignment = alignment;
    UnalignedResult result = hooks->unaligned(hooks->context, access);
    if (result == UNALIGNED_FAULTS)
        portable_raise(access);
    if (result == UNALIGNED_WORKS)
        return 0;
    access->address -= excess;
    return excess;
}

static unsigned alignment_of(TCGMemOpIdx info)
{
    return memop_alignment(get_memop(info));
}

/* Returns only if the run carries on. */
static void fail_access(Fault *access)
{
    const EngineHooks *hooks = &engine.config.hooks;
    access->pc = engine_pc();
    classify_bad_access(access);
    if (!hooks->bad_access(hooks->context, access))
        portable_raise(access);
}

static uint64_t in_guest_order(uint64_t value, MemOp op)
{
    unsigned unused_bits = 64 - 8 * memop_size(op);
    return op & MO_BSWAP ? bswap64(value) >> unused_bits : value << unused_bits >> unused_bits;
}

uint64_t patched_load(uint64_t address, TCGMemOpIdx info, uintptr_t caller, MemOp op)
{
    Fault access = describe(ACCESS_READ, address, memop_size(op), caller);
    unsigned moved = align_access(&access, alignment_of(info));
    uint64_t value = 0;
    if (!mem_read(engine.config.memory, access.address, &value, access.size)) {
        fail_access(&access);
        return 0;
    }
    note_access(ACCESS_READ, access.address, access.size);
    if (moved && access.size == 4 && access.form != FORM_MULTIPLE)
        return ror32((uint32_t)value, 8 * moved);
    return in_guest_order(value, op);
}

void patched_store(uint64_t address, uint64_t value, TCGMemOpIdx info, uintptr_t caller, MemOp op)
{
    Fault access = describe(ACCESS_WRITE, address, memop_size(op), caller);
    access.value = in_guest_order(value, op);
    align_access(&access, alignment_of(info));
    if (mem_write(engine.config.memory, access.address, &access.value, access.size))
        note_access(ACCESS_WRITE, access.address, access.size);
    else
        fail_access(&access);
}

void *patched_atomic_address(uint64_t address, TCGMemOpIdx info, uintptr_t caller)
{
    static _Alignas(16) uint8_t nowhere[16];
    GuestMemory *memory = engine.config.memory;
    /* A 16-byte operation is the only one whose size and alignment differ. */
    unsigned size = (unsigned)max_u64(memop_size(get_memop(info)), alignment_of(info));
    Fault access = describe(ACCESS_WRITE, address, size, caller);
    align_access(&access, size);
    struct iovec span;
    /* The read finds a file that ends before the page does. */
    if (!mem_read(memory, access.address, nowhere, size) ||
        !mem_spans(memory, access.address, size, ACCESS_WRITE, &span, 1)) {
        fail_access(&access);
        return memset(nowhere, 0, sizeof nowhere);
    }
    note_access(ACCESS_WRITE, access.address, size);
    return span.iov_base;
}
