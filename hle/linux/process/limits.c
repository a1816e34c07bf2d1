/* The system calls that read and set resource limits. */
#include "hle/linux/base/limits.h"
#include "hle/linux/process/process.h"

static int64_t exchange_limit(Call *call, int64_t resource, const Limit *wanted, Limit *earlier)
{
    Process *process = call->process;
    if (resource < 0 || resource >= RLIM_NLIMITS || (wanted && wanted->soft > wanted->hard))
        return -EINVAL;
    const Limit present = limit_get(process, resource);
    if (earlier)
        *earlier = present;
    return wanted ? limit_set(process, resource, *wanted) : 0;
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
