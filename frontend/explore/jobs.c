/* Forks the jobs of a search, and collects them. */
#include "frontend/explore/jobs.h"

#include "core/base/containers.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

bool jobs_start(Jobs *jobs, uint64_t count, Failure *failure)
{
    *jobs = (Jobs){.shared = mmap(NULL, sizeof *jobs->shared, PROT_READ | PROT_WRITE,
                                  MAP_SHARED | MAP_ANONYMOUS, -1, 0),
                   .is_first = true};
    if (jobs->shared == MAP_FAILED)
        return fail(failure, STATUS_OWN_FAILURE, "cannot start the search: %s", strerror(errno));
    while (jobs->is_first && jobs->other_count + 1 < count) {
        const pid_t pid = fork();
        if (pid < 0)
            return fail(failure, STATUS_OWN_FAILURE, "cannot start a job: %s", strerror(errno));
        jobs->others[jobs->other_count++] = pid;
        jobs->is_first = pid != 0;
    }
    if (!jobs->is_first)
        (void)prctl(PR_SET_PDEATHSIG, SIGKILL);
    return true;
}

void jobs_offer_failure(Jobs *jobs, Verdict verdict, uint64_t run, const ScheduleInterval *schedule)
{
    SharedSearch *shared = jobs->shared;
    if (atomic_exchange(&shared->has_failure, true))
        return;
    shared->verdict = verdict;
    shared->failed_run = run;
    shared->interval_count = min_u64(arrlenu(schedule), COUNT_OF(shared->intervals));
    for (size_t i = 0; i < shared->interval_count; i++)
        shared->intervals[i] = schedule[i];
    shared->is_over = true;
}

bool jobs_end(Jobs *jobs, Failure *failure)
{
    if (!jobs->is_first)
        _exit(0);
    bool all_exited = true;
    for (size_t i = 0; i < jobs->other_count; i++) {
        int status = 0;
        while (waitpid(jobs->others[i], &status, 0) < 0 && errno == EINTR)
            continue;
        all_exited &= status == 0;
    }
    return all_exited || fail(failure, STATUS_OWN_FAILURE, "a job of the search ended abnormally");
}
