/*
 * Resource limits. Those on memory are kept here, as on the host they would count our own. Of the
 * others the host gets only the soft limit, so that we can take it back.
 */
#include "hle/linux/base/limits.h"

#include <unistd.h>

/* What `ulimit -s unlimited` gives. It ends, so that endless recursion is still explained. */
static const uint64_t unlimited_stack_size[] = {
    [ARCH_ARM] = 1ULL << 30, [ARCH_AARCH64] = 4ULL << 30};

static bool is_emulated(int resource)
{
    return resource == RLIMIT_AS || resource == RLIMIT_DATA || resource == RLIMIT_STACK;
}

Limit limit_get(Process *process, int resource)
{
    Limits *limits = &process->limits;
    Limit *limit = &limits->guest[resource];
    if (limits->known >> resource & 1)
        return *limit;
    limits->known |= 1U << resource;
    HOST_CALL(process->host, SYS_prlimit64, 0, resource, NULL, &limits->own[resource]);
    *limit = limits->own[resource];
    if (resource != RLIMIT_STACK)
        return *limit;
    /* glibc sizes its threads' stacks by this, so a small main stack must not show here. */
    const Optional given = process->run->options->stack_size;
    const uint64_t size = given.given ? given.value : limit->soft;
    return *limit = (Limit){max_u64(DEFAULT_STACK_SIZE, size), UNLIMITED};
}

uint64_t limit_main_stack_size(Process *process)
{
    const Optional given = process->run->options->stack_size;
    if (given.given)
        return given.value;
    const uint64_t soft = limit_get(process, RLIMIT_STACK).soft;
    if (soft <= DEFAULT_STACK_SIZE)
        return soft;
    /* The whole stack is mapped at once, so it must leave addresses for everything else. */
    const uint64_t addresses =
        min_u64(limit_get(process, RLIMIT_AS).soft / 4, process->space.end / 2);
    const uint64_t most = max_u64(align_down(addresses, GUEST_PAGE_SIZE), DEFAULT_STACK_SIZE);
    return min_u64(soft == UNLIMITED ? unlimited_stack_size[process->arch] : soft, most);
}

static long set_on_host(Process *process, int resource, Limit limit)
{
    return HOST_CALL(process->host, SYS_prlimit64, 0, resource, &limit, NULL);
}

static long apply_to_host(Process *process, int resource, Limit limit)
{
    if (is_emulated(resource))
        return 0;
    if (resource != RLIMIT_CPU) /* whose hard limit is the one that kills */
        limit.hard = max_u64(limit.hard, process->limits.own[resource].hard);
    return set_on_host(process, resource, limit);
}

void limits_apply_to_host(Process *process, bool all)
{
    for (int resource = 0; process->limits.changed >> resource; resource++) {
        if (process->limits.changed >> resource & 1)
            (all ? set_on_host : apply_to_host)(process, resource, process->limits.guest[resource]);
    }
}

void limits_restore_host(Process *process)
{
    static const int in_our_way[] = {RLIMIT_NOFILE, RLIMIT_FSIZE};
    for (size_t i = 0; i < COUNT_OF(in_our_way); i++) {
        const int resource = in_our_way[i];
        const Limit own = process->limits.own[resource];
        if (process->limits.changed >> resource & 1 &&
            process->limits.guest[resource].soft < own.soft)
            set_on_host(process, resource, own);
    }
}

int limit_set(Process *process, int resource, Limit limit)
{
    if (limit.hard > limit_get(process, resource).hard &&
        HOST_CALL(process->host, SYS_geteuid, 0) != 0)
        return -EPERM;
    const long error = apply_to_host(process, resource, limit);
    if (error)
        return error;
    process->limits.guest[resource] = limit;
    process->limits.changed |= 1U << resource;
    return 0;
}
