/* Translates process ids, and finds threads by theirs. */
#include "hle/linux/base/ids.h"

int pid_from_host(const Process *process, int pid)
{
    return pid > 0 && pid == process->seeded_pid ? SEEDED_PID : pid;
}

int pid_to_host(Process *process, int pid)
{
    if (process->seeded_pid && (pid == SEEDED_PID || pid == -SEEDED_PID))
        return pid < 0 ? -process->seeded_pid : process->seeded_pid;
    if (process->seeded_pid == process->host_pid && pid == SEEDED_PARENT_PID)
        return HOST_CALL(process->host, SYS_getppid, 0);
    return pid >= PID_LIMIT && thread_with_id(process, pid) ? process->host_pid : pid;
}

Thread *thread_with_id(const Process *process, int64_t tid)
{
    Thread *thread = LIST_FIRST(&process->thread_buckets[(uint64_t)tid % THREAD_BUCKETS]);
    while (thread && thread->tid != tid)
        thread = LIST_NEXT(thread, bucket_link);
    return thread;
}

void thread_change_id(Thread *thread, int tid)
{
    if (thread->tid)
        LIST_REMOVE(thread, bucket_link);
    thread->tid = tid;
    thread->task->thread->system_id = (uint32_t)tid;
    LIST_INSERT_HEAD(&thread->process->thread_buckets[tid % THREAD_BUCKETS], thread, bucket_link);
}
