#include "hle/host/waiting.h"

#include <criterion/criterion.h>
#include <fcntl.h>
#include <sys/resource.h>

Test(host, a_hidden_descriptor_lies_past_the_guests_limit)
{
    struct rlimit limit = {256, 512};
    cr_assert_eq(setrlimit(RLIMIT_NOFILE, &limit), 0);
    int original = open("/dev/null", O_RDONLY);
    int fd = host_hide_descriptor(original);
    cr_assert(fd >= 256 && host_descriptor_is_hidden(fd) && fcntl(fd, F_GETFD) == FD_CLOEXEC);
    cr_assert_eq(fcntl(original, F_GETFD), -1);
    cr_assert(getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur == 256);
    host_close_hidden(fd);
    cr_assert_not(host_descriptor_is_hidden(fd));
}

Test(host, the_seeded_clock_reaches_a_deadline_at_the_promised_count)
{
    uint64_t instructions = 0;
    Arena *arena = arena_create();
    Host *host = host_create(arena, &instructions, &(uint64_t){1});
    host_set_clock_rate(host, 268111856);
    host_skip_to(host, 12345);
    for (uint64_t deadline = 20000; deadline < 1ULL << 60; deadline = deadline * 3 + 1) {
        instructions = host_instructions_at(host, deadline);
        cr_assert_geq(host_monotonic_ns(host), deadline);
        instructions--;
        cr_assert_lt(host_monotonic_ns(host), deadline);
    }
    host_destroy(host);
    arena_destroy(arena);
}
