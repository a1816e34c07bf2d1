/* Host calls, the clock and entropy. */
#include "hle/host/internal.h"

#include "core/base/alloc.h"
#include "core/base/failure.h"
#include "core/base/random.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <unistd.h>

/* 2025-01-01 00:00 UTC, where the seeded clock starts. */
static const uint64_t seeded_epoch_ns = 1735689600 * SECOND_NS;

Host *host_create(Arena *arena, const uint64_t *instructions, const uint64_t *seed)
{
    Host *host = NEW(Host);
    host->instructions = instructions;
    host->started_ns = clock_ns(CLOCK_MONOTONIC);
    host->bell = -1;
    if (seed) {
        host->seeded = ARENA_NEW(arena, SeededState);
        host->seeded->random = *seed;
        host->seeded->instructions_per_second = SECOND_NS;
    }
    return host;
}

void host_destroy(Host *host)
{
    if (!host)
        return;
    host_stop_waiting(host);
    host_follow_output(host, NULL);
    sandbox_stop(host);
    free(host);
}

static inline long make_call(Host *host, long number, const long arguments[6])
{
    if (host->sandbox)
        return sandbox_call(host, number, arguments);
    return host->undo_log ? undo_log_call(host, number, arguments)
                          : host_raw_call(number, arguments);
}

long host_call(Host *host, long number, const long arguments[6])
{
    if (!host->listener)
        return make_call(host, number, arguments);
    /* Many kinds of file give this answer, so programs fall back on read and write. */
    if (output_bypasses_us(host, number, arguments))
        return -EINVAL;
    long result = make_call(host, number, arguments);
    output_note_call(host, number, arguments, result);
    file_changes_note_call(host, number, arguments, result);
    return result;
}

long host_raw_call(long number, const long arguments[6])
{
    const long result = host_system_call(number, arguments);
    return number == SYS_openat ? opens_note(result, arguments) : result;
}

inline long host_system_call(long number, const long arguments[6])
{
#ifdef __x86_64__
    /* The processor mispredicts every return that follows a system call; this has one less. */
    register long r10 __asm__("r10") = arguments[3];
    register long r8 __asm__("r8") = arguments[4];
    register long r9 __asm__("r9") = arguments[5];
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(arguments[0]), "S"(arguments[1]), "d"(arguments[2]), "r"(r10), "r"(r8),
                       "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
#else
    long result = syscall(number, arguments[0], arguments[1], arguments[2], arguments[3],
                          arguments[4], arguments[5]);
    return result == -1 ? -errno : result;
#endif
}

bool host_is_seeded(const Host *host)
{
    return host->seeded != NULL;
}

void host_entropy(Host *host, void *out, size_t size)
{
    for (uint8_t *next = out, *end = next + size; next < end;) {
        ssize_t step;
        if (host->seeded) {
            uint64_t bits = random_next(&host->seeded->random);
            step = (ssize_t)min_u64(sizeof bits, end - next);
            memcpy(next, &bits, step);
        } else if ((step = getrandom(next, end - next, 0)) < 0) {
            if (errno != EINTR)
                fatal("the host gives no random bytes: %s", strerror(errno));
            step = 0;
        }
        next += step;
    }
}

uint64_t host_monotonic_ns(Host *host)
{
    if (!host->seeded)
        return clock_ns(CLOCK_MONOTONIC) - host->started_ns;
    uint64_t count = *host->instructions - host->seeded->rate_changed_at;
    uint64_t rate = host->seeded->instructions_per_second;
    return host->seeded->skipped_ns + count / rate * SECOND_NS + count % rate * SECOND_NS / rate;
}

uint64_t host_realtime_ns(Host *host)
{
    return host->seeded ? seeded_epoch_ns + host_monotonic_ns(host) : clock_ns(CLOCK_REALTIME);
}

void host_set_clock_rate(Host *host, uint64_t instructions_per_second)
{
    SeededState *seeded = host->seeded;
    if (!seeded || seeded->instructions_per_second == instructions_per_second)
        return;
    seeded->skipped_ns = host_monotonic_ns(host);
    seeded->rate_changed_at = *host->instructions;
    seeded->instructions_per_second = instructions_per_second;
}

uint64_t host_instructions_at(const Host *host, uint64_t deadline)
{
    uint64_t skipped = host->seeded->skipped_ns;
    unsigned __int128 work_ns = deadline > skipped ? deadline - skipped : 0;
    unsigned __int128 count =
        host->seeded->rate_changed_at +
        (work_ns * host->seeded->instructions_per_second + SECOND_NS - 1) / SECOND_NS;
    return count > UINT64_MAX ? UINT64_MAX : (uint64_t)count;
}

void host_skip_to(Host *host, uint64_t deadline)
{
    uint64_t now = host_monotonic_ns(host);
    if (deadline > now)
        host->seeded->skipped_ns += deadline - now;
}
