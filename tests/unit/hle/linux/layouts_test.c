#include "hle/linux/base/layouts.h"

#include <criterion/criterion.h>
#include <fcntl.h>
#include <sys/stat.h>

static const Layout *const layouts[] = {
    &layout_word,          &layout_word_pair,     &layout_timespec,        &layout_timespec64,
    &layout_timeval,       &layout_timespec_pair, &layout_timespec64_pair, &layout_rlimit,
    &layout_rusage,        &layout_tms,           &layout_sysinfo,         &layout_stat,
    &layout_stat64,        &layout_statfs,        &layout_statfs64,        &layout_flock,
    &layout_epoll_event,   &layout_msghdr,        &layout_sigaction,       &layout_old_sigaction,
    &layout_stack,         &layout_sigevent,      &layout_mq_attr,         &layout_shmid_ds,
    &layout_semid_ds,      &layout_msqid_ds,      &layout_siginfo_sender,  &layout_siginfo_child,
    &layout_siginfo_fault, &layout_siginfo_poll,
};

static size_t end_of(const Field *field, Slot slot)
{
    return slot.offset + slot.size * (field->repeats + 1UL);
}

Test(layouts, every_field_lies_inside_its_structure)
{
    for (size_t i = 0; i < COUNT_OF(layouts); i++) {
        for (size_t j = 0; j < layouts[i]->field_count; j++) {
            const Field *field = &layouts[i]->fields[j];
            cr_expect_leq(end_of(field, field->host), layouts[i]->host_size, "%zu.%zu", i, j);
            for (Arch arch = ARCH_ARM; arch <= ARCH_AARCH64; arch++) {
                cr_expect_leq(end_of(field, field->guest[arch]), layouts[i]->guest_size[arch],
                              "%zu.%zu", i, j);
                cr_expect_leq(layouts[i]->guest_size[arch], MAX_LAYOUT_SIZE);
            }
        }
    }
}

Test(layouts, a_narrow_time_keeps_its_sign_and_a_wide_one_drops_its_padding)
{
    struct timespec time;
    layout_decode(&layout_timespec, ARCH_ARM, (int32_t[]){-5, 7}, &time);
    cr_expect(time.tv_sec == -5 && time.tv_nsec == 7);
    layout_decode(&layout_timespec64, ARCH_ARM, (int32_t[]){0, 1, 7, -1}, &time);
    cr_expect(time.tv_sec == 1LL << 32 && time.tv_nsec == 7);
}

Test(layouts, a_large_file_does_not_fit_the_old_stat)
{
    uint8_t guest[MAX_LAYOUT_SIZE];
    const struct stat large = {.st_size = 1LL << 31}, small = {.st_size = INT32_MAX};
    cr_expect_not(layout_encode(&layout_stat, ARCH_ARM, &large, guest));
    cr_expect(layout_encode(&layout_stat, ARCH_ARM, &small, guest));
    cr_expect(layout_encode(&layout_stat64, ARCH_ARM, &large, guest));
}

Test(layouts, open_flags_go_there_and_back)
{
    cr_expect_eq(open_flags_to_host(ARM_O_DIRECTORY | O_CLOEXEC), O_DIRECTORY | O_CLOEXEC);
    for (int bit = 0; bit < 31; bit++)
        cr_expect_eq(open_flags_from_host(open_flags_to_host(1 << bit)), 1 << bit);
}
