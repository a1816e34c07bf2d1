/* The calls that allocate, mirror, protect and share memory. */
#include "hle/horizon/kernel/memory.h"

#include "hle/horizon/kernel/svc.h"

#include "hle/horizon/kernel/limits.h"
#include <errno.h>
#include <string.h>

enum {
    PERMISSIONS_ANY = 0x10000000,
    USER_SPACE_END = 0x40000000,
};

const Area thread_block_area = {"thread-local blocks", REGION_SYSTEM, MEMORY_LOCKED};
static const Area heap_area = {"heap", REGION_HEAP, MEMORY_PRIVATE};
static const Area linear_area = {"linear heap", REGION_HEAP, MEMORY_CONTINUOUS};
static const Area mirror_area = {"mirror", REGION_ANONYMOUS, MEMORY_ALIAS};

const ObjectType block_type = {
    .name = "a memory block", .size = sizeof(MemoryBlock), .resource = RESOURCE_BLOCKS};

static Region region_of(uint32_t start, uint32_t size, Permissions permissions, const Area *area)
{
    return (Region){.start = start,
                    .end = (GuestAddr)start + size,
                    .permissions = permissions,
                    .kind = area->kind,
                    .name = area->name,
                    .tag = area->state};
}

/* The program would take the host's shortage for the console's, and be blamed for what follows. */
static int unless_host_is_short(int error, const Region *region)
{
    if (error == -ENOMEM && region->end <= 1ULL << ADDRESS_BITS_ARM)
        fatal("the host has no room for the console's memory (see ulimit -v)");
    return error;
}

bool memory_map(Horizon *h, uint32_t start, uint32_t size, Permissions permissions,
                const Area *area)
{
    Region region = region_of(start, size, permissions, area);
    return unless_host_is_short(mem_map(h->memory, &region, -1), &region) == 0;
}

static void write_config_pages(Horizon *h)
{
    const bool is_new = h->options->model == MODEL_NEW;
    const uint32_t all_memory = (is_new ? 256 : 128) << 20, base_memory = (is_new ? 32 : 20) << 20;
    const uint32_t wireless_off = 7U << 24,
                   on_the_internet = 2 << 24 | 3 << 16; /* with three bars */
    const uint32_t kernel_version = 0x023a0000;
    const uint64_t ms_from_1900_to_1970 = UINT64_C(2208988800000);
    uint64_t date = ms_from_1900_to_1970 + host_realtime_ns(h->run->host) / NS_PER_MS;
    const uint32_t config[GUEST_PAGE_SIZE / 4] = {
        [0x00 / 4] = kernel_version,
        [0x10 / 4] = 2, /* the usual firmware, not the safe-mode one */
        [0x14 / 4] = 1, /* a retail console */
        [0x30 / 4] = h->rights.memory_mode,
        [0x40 / 4] = h->rights.memory,
        [0x44 / 4] = all_memory - base_memory - h->rights.memory, /* the system's memory */
        [0x48 / 4] = base_memory,
        [0x60 / 4] = kernel_version,
        [0x64 / 4] = 2,
    };
    const uint32_t status[GUEST_PAGE_SIZE / 4] = {
        [0x04 / 4] = 1, /* production hardware */
        [0x20 / 4] = (uint32_t)date,
        [0x24 / 4] = (uint32_t)(date >> 32),
        [0x30 / 4] = TICKS_PER_SECOND,
        [0x64 / 4] = h->options->network == NETWORK_OFF ? wireless_off : on_the_internet,
        [0x84 / 4] = (1 | 5 << 2) << 8, /* on the charger, and full */
    };
    device_write(h, CONFIG_PAGE, config, sizeof config);
    device_write(h, STATUS_PAGE, status, sizeof status);
}

bool memory_map_system(Horizon *h)
{
    const Area information = {"system information", REGION_SYSTEM, MEMORY_SHARED};
    if (!memory_map(h, VRAM_START, VRAM_SIZE, h->rights.may_write_vram ? PERM_RW : PERM_R,
                    &(Area){"VRAM", REGION_SYSTEM, MEMORY_IO}) ||
        !memory_map(h, DSP_RAM_START, DSP_RAM_SIZE, PERM_RW,
                    &(Area){"DSP memory", REGION_SYSTEM, MEMORY_STATIC}) ||
        !memory_map(h, CONFIG_PAGE, GUEST_PAGE_SIZE, PERM_R, &information) ||
        !memory_map(h, STATUS_PAGE, GUEST_PAGE_SIZE,
                    h->rights.may_write_status_page ? PERM_RW : PERM_R, &information))
        return false;
    write_config_pages(h);
    return true;
}

/* A guard is ours: to the program its pages are free. */
static const Region *next_region(const Horizon *h, GuestAddr address)
{
    const Region *region = mem_region_at_or_after(h->memory, address);
    return region && region->kind == REGION_GUARD ? next_region(h, region->end) : region;
}

static bool is_within(uint32_t start, uint32_t size, uint32_t low, uint32_t high)
{
    return start >= low && (uint64_t)start + size <= high;
}

static bool is_free(const Horizon *h, uint32_t start, uint32_t size)
{
    const Region *region = next_region(h, start);
    return !region || region->start >= (GuestAddr)start + size;
}

/* Whether the range is mapped throughout, in the states whose bits are given. */
static bool has_states(const Horizon *h, uint32_t start, uint32_t size, unsigned states)
{
    for (GuestAddr address = start; address < (GuestAddr)start + size;) {
        const Region *region = mem_region_at(h->memory, address);
        if (!region)
            return false;
        unsigned state = region->kind == REGION_IMAGE ? MEMORY_CODE : region->tag;
        if (!(states >> state & 1))
            return false;
        address = region->end;
    }
    return true;
}

static bool is_own(const Horizon *h, uint32_t start, uint32_t size)
{
    return has_states(h, start, size,
                      1 << MEMORY_CODE | 1 << MEMORY_PRIVATE | 1 << MEMORY_CONTINUOUS |
                          1 << MEMORY_ALIAS);
}

static uint32_t lowest_free(const Horizon *h, uint32_t size, uint32_t low, uint32_t high)
{
    for (uint32_t start = low; is_within(start, size, low, high);) {
        if (is_free(h, start, size))
            return start;
        start = (uint32_t)next_region(h, start)->end;
    }
    return 0;
}

static Result host_result(int error)
{
    return error ? RESULT_OUT_OF_MEMORY : RESULT_OK;
}

/* RetroArch's cores deepen the stack that the loader gave them by mapping memory right below it. */
static void join_to_main_stack(Horizon *h, uint32_t address, uint32_t size)
{
    const Stack *stack = stacks_main(h->machine->stacks);
    StackSpec spec = stack ? *stack_spec(stack) : (StackSpec){0};
    if (spec.top != HEAP_END ||
        address + size != align_down(spec.top - spec.size, GUEST_PAGE_SIZE) || !size)
        return;
    spec.size = spec.top - address;
    spec.setting = NULL; /* the size is now the program's own choice */
    stacks_declare(h->machine->stacks, &spec);
}

static Result allocate(Horizon *h, bool linear, uint32_t *address, uint32_t size,
                       Permissions permissions)
{
    uint32_t low = linear ? LINEAR_START : HEAP_START;
    uint32_t high = linear ? LINEAR_END : HEAP_END;
    if ((uint64_t)size + h->committed > h->rights.memory)
        return RESULT_OUT_OF_MEMORY;
    if (linear && !*address)
        *address = lowest_free(h, size, low, high);
    if (!is_within(*address, size, low, high))
        return RESULT_BAD_ADDRESS;
    if (!is_free(h, *address, size))
        return RESULT_BAD_ADDRESS_STATE;
    if (size && !memory_map(h, *address, size, permissions, linear ? &linear_area : &heap_area))
        return RESULT_OUT_OF_MEMORY;
    h->committed += size;
    join_to_main_stack(h, *address, size);
    return RESULT_OK;
}

static Result release(Thread *caller, uint32_t address, uint32_t size)
{
    Horizon *h = caller->horizon;
    if (!has_states(h, address, size, 1 << MEMORY_PRIVATE | 1 << MEMORY_CONTINUOUS))
        return RESULT_BAD_ADDRESS_STATE;
    check_freed_stacks(caller, address, size);
    if (h->options->keeps_heaps_at_exit && h->exiting)
        return RESULT_OK;
    h->committed -= size;
    return host_result(mem_unmap(h->memory, address, size));
}

static Result mirror(Horizon *h, uint32_t address, uint32_t source, uint32_t size,
                     Permissions permissions, const Area *area)
{
    if (!is_within(address, size, IMAGE_START, SHARED_END))
        return RESULT_BAD_ADDRESS;
    if (!is_free(h, address, size))
        return RESULT_BAD_ADDRESS_STATE;
    Region region = region_of(address, size, permissions, area);
    return host_result(mem_alias(h->memory, &region, source));
}

static Result control(Thread *caller, uint32_t operation, uint32_t *address, uint32_t source,
                      uint32_t size, Permissions permissions)
{
    Horizon *h = caller->horizon;
    uint32_t action = operation & OPERATION_MASK;
    if (h->everything_executes)
        permissions = PERM_RWX;
    if (*address % GUEST_PAGE_SIZE || source % GUEST_PAGE_SIZE)
        return RESULT_MISALIGNED_ADDRESS;
    if (size % GUEST_PAGE_SIZE)
        return RESULT_MISALIGNED_SIZE;
    if (action == OPERATION_ALLOCATE)
        return allocate(h, operation & OPERATION_LINEAR, address, size, permissions);
    if (size == 0)
        return RESULT_OK;
    switch (action) {
    case OPERATION_FREE:
        return release(caller, *address, size);
    case OPERATION_MIRROR:
        return is_own(h, source, size)
                   ? mirror(h, *address, source, size, permissions, &mirror_area)
                   : RESULT_BAD_ADDRESS_STATE;
    case OPERATION_UNMIRROR:
        return has_states(h, *address, size, 1 << MEMORY_ALIAS)
                   ? host_result(mem_unmap(h->memory, *address, size))
                   : RESULT_BAD_ADDRESS_STATE;
    case OPERATION_PROTECT:
        return is_own(h, *address, size)
                   ? host_result(mem_protect(h->memory, *address, size, permissions))
                   : RESULT_BAD_ADDRESS_STATE;
    default:
        return RESULT_BAD_COMBINATION;
    }
}

/* Horizon's permission bits are ours. Only svcControlProcessMemory can grant execution. */
Result svc_control_memory(Horizon *h, Thread *caller, uint32_t *r)
{
    (void)h;
    return control(caller, r[0], &r[1], r[2], r[3], r[4] & PERM_RW);
}

Result svc_control_process_memory(Horizon *h, Thread *caller, uint32_t *r)
{
    if (!handle_object(caller, r[0], &process_type))
        return RESULT_BAD_HANDLE;
    if (r[4] < OPERATION_MIRROR || r[4] > OPERATION_PROTECT)
        return RESULT_BAD_COMBINATION;
    (void)h;
    return control(caller, r[4], &r[1], r[2], r[3], r[5] & PERM_RWX);
}

Result svc_query_memory(Horizon *h, Thread *caller, uint32_t *r)
{
    (void)caller;
    uint32_t address = r[2];
    if (address >= USER_SPACE_END)
        return RESULT_BAD_ADDRESS;
    GuestAddr start = 0;
    const Region *region = next_region(h, 0);
    for (; region && region->end <= address; region = next_region(h, start))
        start = region->end;
    if (region && region->start <= address) {
        r[1] = (uint32_t)region->start;
        r[2] = (uint32_t)(region->end - region->start);
        r[3] = region->permissions;
        r[4] = region->kind == REGION_IMAGE ? MEMORY_CODE : region->tag;
    } else {
        r[1] = (uint32_t)start;
        r[2] = (uint32_t)((region ? region->start : USER_SPACE_END) - start);
        r[3] = PERM_NONE;
        r[4] = MEMORY_FREE;
    }
    r[5] = 0;
    return RESULT_OK;
}

Result svc_query_process_memory(Horizon *h, Thread *caller, uint32_t *r)
{
    if (!handle_object(caller, r[2], &process_type))
        return RESULT_BAD_HANDLE;
    r[2] = r[3];
    return svc_query_memory(h, caller, r);
}

/* The calls that Luma3DS adds for programs that generate code. */

static bool make_all_executable(Horizon *h)
{
    for (const Region *region = next_region(h, 0); region && region->start < USER_SPACE_END;) {
        uint32_t start = (uint32_t)region->start, size = (uint32_t)(region->end - start);
        if (is_own(h, start, size) && mem_protect(h->memory, start, size, PERM_RWX) != 0)
            return false;
        region = next_region(h, (GuestAddr)start + size);
    }
    return true;
}

Result svc_control_process(Horizon *h, Thread *caller, uint32_t *r)
{
    const uint32_t make_executable = 1;
    if (!handle_object(caller, r[0], &process_type))
        return RESULT_BAD_HANDLE;
    if (r[1] != make_executable) {
        findings_unimplemented(h->machine, caller->task->thread,
                               "operation %u of svcControlProcess is not implemented", r[1]);
        return RESULT_NOT_IMPLEMENTED;
    }
    h->everything_executes = true;
    return make_all_executable(h) ? RESULT_OK : RESULT_OUT_OF_MEMORY;
}

/* There is one process, so only the source's handle is looked at. */
Result svc_map_process_memory(Horizon *h, Thread *caller, uint32_t *r)
{
    (void)h;
    if (!handle_object(caller, r[2], &process_type))
        return RESULT_BAD_HANDLE;
    return control(caller, OPERATION_MIRROR, &r[1], r[3], r[4], PERM_RWX);
}

Result svc_unmap_process_memory(Horizon *h, Thread *caller, uint32_t *r)
{
    (void)h;
    if (!handle_object(caller, r[0], &process_type))
        return RESULT_BAD_HANDLE;
    return control(caller, OPERATION_UNMIRROR, &r[1], 0, r[2], PERM_NONE);
}

/* The engine notices changed code by itself. */
Result svc_maintain_cache(Horizon *h, Thread *caller, uint32_t *r)
{
    (void)h, (void)caller, (void)r;
    return RESULT_OK;
}

/* Memory blocks. */

MemoryBlock *block_create(Horizon *h, uint32_t size, const char *name)
{
    MemoryBlock *block = object_create(h, &block_type);
    block->size = (uint32_t)align_up(size, GUEST_PAGE_SIZE);
    block->object.purpose = name;
    return block;
}

static bool block_holds(const MemoryBlock *block, uint32_t offset, size_t size)
{
    return block && block->address && offset + size <= block->size;
}

void block_read(Horizon *h, const MemoryBlock *block, uint32_t offset, void *out, size_t size)
{
    if (block_holds(block, offset, size))
        device_read(h, block->address + offset, out, size);
    else
        memset(out, 0, size);
}

void block_write(Horizon *h, const MemoryBlock *block, uint32_t offset, const void *data,
                 size_t size)
{
    if (block_holds(block, offset, size))
        device_write(h, block->address + offset, data, size);
}

Result svc_create_block(Horizon *h, Thread *caller, uint32_t *r)
{
    uint32_t address = r[1];
    uint32_t size = r[2];
    if (address % GUEST_PAGE_SIZE)
        return RESULT_MISALIGNED_ADDRESS;
    if (size % GUEST_PAGE_SIZE || size == 0)
        return RESULT_MISALIGNED_SIZE;
    if (size > h->rights.memory)
        return RESULT_OUT_OF_MEMORY;
    if (address && !is_own(h, address, size))
        return RESULT_BAD_ADDRESS_STATE;
    void *made;
    Result result = object_create_for(caller, &block_type, &made, &r[1]);
    if (failed(result))
        return result;
    MemoryBlock *block = made;
    block->object.purpose = "shared memory";
    block->size = size;
    block->address = address;
    block->is_own_memory = address != 0;
    return RESULT_OK;
}

Result svc_map_block(Horizon *h, Thread *caller, uint32_t *r)
{
    MemoryBlock *block = handle_object(caller, r[0], &block_type);
    if (!block)
        return RESULT_BAD_HANDLE;
    uint32_t address = r[1] ? r[1] : block->fixed_address;
    Permissions permissions = r[2] == PERMISSIONS_ANY ? PERM_RW : r[2] & PERM_RW;
    const Area area = {block->object.purpose, REGION_SYSTEM, MEMORY_SHARED};
    if (address % GUEST_PAGE_SIZE)
        return RESULT_MISALIGNED_ADDRESS;
    if (!is_free(h, address, block->size))
        return RESULT_BAD_ADDRESS_STATE;
    if (block->address)
        return mirror(h, address, block->address, block->size, permissions, &area);
    if (!address || (address != block->fixed_address &&
                     !is_within(address, block->size, HEAP_START, SHARED_END)))
        return RESULT_BAD_ADDRESS;
    if (!memory_map(h, address, block->size, permissions, &area))
        return RESULT_OUT_OF_MEMORY;
    block->address = address;
    if (block->fill)
        block->fill(h, block);
    return RESULT_OK;
}

Result svc_unmap_block(Horizon *h, Thread *caller, uint32_t *r)
{
    MemoryBlock *block = handle_object(caller, r[0], &block_type);
    if (!block)
        return RESULT_BAD_HANDLE;
    if (r[1] % GUEST_PAGE_SIZE || (r[1] >= VRAM_START && r[1] < LINEAR_START) ||
        !has_states(h, r[1], block->size, 1 << MEMORY_SHARED))
        return RESULT_BAD_ADDRESS_STATE;
    if (r[1] == block->address && !block->is_own_memory)
        block->address = 0;
    return host_result(mem_unmap(h->memory, r[1], block->size));
}
