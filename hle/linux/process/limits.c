/*
 * Resource limits. Those on memory are kept here, as on the host they would count our own. Of the
 * others the host gets only the soft limit, so that we can take it back.
 */
#include "hle/linux/calls/table.h"
#include "hle/linux/process/process.h"

#include <unistd.h>

/* What `ulimit -s` can ask for; more takes --stack-size. */
static const uint64_t largest_stack_limit = 1 << 30;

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
    const uint64_t size = given.given                          ? given.value
                          : limit->soft <= largest_stack_limit ? limit->soft
                                                               : 0;
    return *limit = (Limit){max_u64(DEFAULT_STACK_SIZE, size), UNLIMITED};
}

uint64_t limit_main_stack_size(Process *process)
{
    const Optional given = process->run->options->stack_size;
    if (given.given)
        return given.value;
    return min_u64(limit_get(process, RLIMIT_STACK).soft, largest_stack_limit);
}

static long set_on_host(Process *process, int resource, Limit limit)
{
    return HOST_CALL(process->host, SYS_prlimit64, 0, resource, &limit, NULL);
}

static long impose(Process *process, int resource, Limit limit)
{
    if (is_emulated(resource))
        return 0;
    if (resource != RLIMIT_CPU) /* whose hard limit is the one that kills */
        limit.hard = max_u64(limit.hard, process->limits.own[resource].hard);
    return set_on_host(process, resource, limit);
}

void limits_impose(Process *process, bool all)
{
    for (int resource = 0; process->limits.changed >> resource; resource++) {
        if (process->limits.changed >> resource & 1)
            (all ? set_on_host : impose)(process, resource, process->limits.guest[resource]);
    }
}

void limits_lift(Process *process)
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

static int64_t exchange_limit(Call *call, int64_t resource, const Limit *wanted, Limit *earlier)
{
    Process *process = call->process;
    if (resource < 0 || resource >= RLIM_NLIMITS || (wanted && wanted->soft > wanted->hard))
        return -EINVAL;
    const Limit present = limit_get(process, resource);
    if (earlier)
        *earlier = present;
    if (!wanted)
        return 0;
    if (wanted->hard > present.hard && CALL_HOST(call, geteuid, 0) != 0)
        return -EPERM;
    const long error = impose(process, resource, *wanted);
    if (error)
        return error;
    process->limits.guest[resource] = *wanted;
    process->limits.changed |= 1U << resource;
    return 0;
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
