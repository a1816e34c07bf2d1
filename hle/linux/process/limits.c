/* The system calls that read and set resource limits. */
#include "hle/linux/base/limits.h"
#include "hle/linux/process/process.h"

/*
 * GCC's compilers raise their own stack limit to 64 MiB as they start. As on Linux, the stack can
 * then grow as far as the room that was left above other mappings. --stack-size overrules this.
 */
static void deepen_main_stack(Process *process, uint64_t size)
{
    AddressSpace *space = &process->space;
    const Stack *stack = stacks_main(process->machine->stacks);
    if (!stack || process->run->options->stack_size.given)
        return;
    StackSpec spec = *stack_spec(stack);
    const GuestAddr start = align_down(space->stack_limit, page_size(process));
    const uint64_t guard = start - space->guard_start;
    GuestAddr floor = space->mapping_ceiling;
    for (const Region *other; (other = mem_region_at_or_after(process->memory, floor)) &&
                              other->start < space->guard_start;)
        floor = other->end;
    size = min_u64(size, spec.top - min_u64(floor + guard, space->stack_limit));
    if (size <= spec.size)
        return;

    const GuestAddr new_start = align_down(spec.top - size, page_size(process));
    const Region *old = mem_region_at(process->memory, start);
    if (new_start < start) {
        if (!old)
            return;
        Region more = {new_start, start, old->permissions, REGION_STACK, .name = "stack"};
        Region below = {new_start - guard, new_start, .kind = REGION_GUARD, .name = "stack guard"};
        if (mem_map(process->memory, &more, -1) != 0 ||
            (guard && mem_map(process->memory, &below, -1) != 0))
            return;
        space->guard_start = below.start;
    }
    space->stack_limit = min_u64(space->stack_limit, spec.top - size);
    spec.size = size;
    spec.enlarged_size = spec.enlarged_size > size ? spec.enlarged_size : 0;
    stacks_declare(process->machine->stacks, &spec);
}

static int64_t exchange_limit(Call *call, int64_t resource, const Limit *wanted, Limit *earlier)
{
    Process *process = call->process;
    if (resource < 0 || resource >= RLIM_NLIMITS || (wanted && wanted->soft > wanted->hard))
        return -EINVAL;
    const Limit present = limit_get(process, resource);
    if (earlier)
        *earlier = present;
    const int error = wanted ? limit_set(process, resource, *wanted) : 0;
    if (wanted && !error && resource == RLIMIT_STACK)
        deepen_main_stack(process, wanted->soft);
    return error;
}

int64_t sys_prlimit(Call *call)
{
    if (call->host[0] && call->host[0] != call->process->host_pid)
        return CALL_HOST(call, prlimit64, call->host[0], call->arg[1], call->data[2],
                         call->data[3]);
    return exchange_limit(call, call->arg[1], call->data[2], call->data[3]);
}

int64_t sys_getrlimit(Call *call)
{
    Limit *limit = call->data[1];
    const uint64_t largest = truncate_to_word(call->process, UNLIMITED);
    const int64_t result = exchange_limit(call, call->arg[0], NULL, limit);
    *limit = (Limit){min_u64(limit->soft, largest), min_u64(limit->hard, largest)};
    return result;
}

int64_t sys_setrlimit(Call *call)
{
    const Limit *given = call->data[1];
    const uint64_t largest = truncate_to_word(call->process, UNLIMITED);
    const Limit limit = {given->soft == largest ? UNLIMITED : given->soft,
                         given->hard == largest ? UNLIMITED : given->hard};
    return exchange_limit(call, call->arg[0], &limit, NULL);
}
