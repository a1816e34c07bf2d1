#include "core/memory/direct.h"
#include "core/memory/redo.h"

#include <criterion/criterion.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    PAGE = GUEST_PAGE_SIZE,
    AT = 0x100000,
    ELSEWHERE = 0x800000,
};

#define IN_BOTH_MODES(name)                                                                        \
    static void name(GuestMemory *memory);                                                         \
    Test(memory, name)                                                                             \
    {                                                                                              \
        for (int direct = 0; direct < 2; direct++) {                                               \
            GuestMemory *memory =                                                                  \
                mem_create((MemoryOptions){ADDRESS_BITS_AARCH64, .allows_direct = direct});        \
            name(memory);                                                                          \
            mem_destroy(memory);                                                                   \
        }                                                                                          \
    }                                                                                              \
    static void name(GuestMemory *memory)

static int map(GuestMemory *memory, GuestAddr start, uint64_t size, Permissions permissions,
               bool shared, int fd)
{
    return mem_map(memory, &(Region){start, start + size, permissions, .shared = shared}, fd);
}

static int byte_at(GuestMemory *memory, GuestAddr address)
{
    uint8_t byte;
    return mem_read(memory, address, &byte, 1) ? byte : -1;
}

/* Its pages start with 'a', 'b', and so on. */
static int lettered_file(int pages)
{
    int fd = memfd_create("test", 0);
    for (int i = 0; i < pages; i++)
        cr_assert_eq(pwrite(fd, &(char){'a' + i}, 1, i * PAGE), 1);
    return fd;
}

IN_BOTH_MODES(wild_arguments_are_refused)
{
    const GuestAddr top = 1ULL << ADDRESS_BITS_AARCH64;
    char byte;
    cr_assert_eq(map(memory, top - PAGE, PAGE, PERM_RW, false, -1), 0);
    cr_assert_eq(map(memory, 0, PAGE, PERM_RW, false, -1), -EPERM);
    cr_assert_eq(map(memory, top, PAGE, PERM_RW, false, -1), -ENOMEM);
    cr_assert_eq(map(memory, AT, -PAGE, PERM_RW, false, -1), -ENOMEM);
    cr_assert_eq(map(memory, AT + 1, PAGE, PERM_RW, false, -1), -EINVAL);
    cr_assert_eq(map(memory, top - PAGE, PAGE, PERM_R, false, 999), -EBADF);
    cr_assert_eq(mem_unmap(memory, top - PAGE, -PAGE), -EINVAL);
    cr_assert_not(mem_read(memory, top - 1, &byte, SIZE_MAX));
    cr_assert_not(mem_fill(memory, UINT64_MAX, 0, 2));
    cr_assert(mem_fill(memory, top - 1, 'x', 1));
    cr_assert_eq(mem_accessible(memory, top - 1, UINT64_MAX, ACCESS_WRITE), 1);
    cr_assert_eq(mem_find_free(memory, UINT64_MAX, 0, UINT64_MAX), 0);
}

IN_BOTH_MODES(strings_stop_at_their_end)
{
    char text[8];
    cr_assert_eq(map(memory, AT, PAGE, PERM_RW, false, -1), 0);
    cr_assert(mem_write(memory, AT + PAGE - 4, "abc", 4));
    cr_assert_eq(mem_read_string(memory, AT + PAGE - 4, text, sizeof text), 3);
    cr_assert_str_eq(text, "abc");
    cr_assert_eq(mem_read_string(memory, AT + PAGE - 4, text, 3), -ENAMETOOLONG);
    cr_assert(mem_fill(memory, AT + PAGE - 1, 'd', 1));
    cr_assert_eq(mem_read_string(memory, AT + PAGE - 4, text, sizeof text), -EFAULT);
}

IN_BOTH_MODES(a_copy_past_the_end_of_a_file_fails)
{
    int fd = lettered_file(2);
    cr_assert_eq(map(memory, AT, 64 * PAGE, PERM_RW, false, fd), 0);
    cr_assert_eq(byte_at(memory, AT + PAGE), 'b');
    cr_assert_eq(byte_at(memory, AT + 32 * PAGE), -1);
    cr_assert_not(mem_fill(memory, AT + 32 * PAGE, 1, 1));
    cr_assert_eq(ftruncate(fd, 0), 0);
    cr_assert_eq(byte_at(memory, AT + PAGE), -1);
}

IN_BOTH_MODES(a_file_mapping_grows_moves_and_discards)
{
    int fd = lettered_file(3);
    cr_assert_eq(map(memory, AT, PAGE, PERM_RW, false, fd), 0);
    close(fd);
    cr_assert(mem_fill(memory, AT, 'x', 1));
    cr_assert_eq(mem_remap(memory, AT, PAGE, AT, 2 * PAGE), 0);
    cr_assert_eq(mem_remap(memory, AT, 2 * PAGE, ELSEWHERE, 3 * PAGE), 0);
    cr_assert_eq(mem_region_at(memory, ELSEWHERE)->end, ELSEWHERE + 3 * PAGE);
    cr_assert_eq(byte_at(memory, ELSEWHERE), 'x');
    cr_assert_eq(byte_at(memory, ELSEWHERE + PAGE), 'b');
    cr_assert_eq(byte_at(memory, ELSEWHERE + 2 * PAGE), 'c');
    cr_assert_eq(mem_discard(memory, ELSEWHERE, 3 * PAGE), 0);
    cr_assert_eq(byte_at(memory, ELSEWHERE), 'a');
}

IN_BOTH_MODES(a_snapshot_keeps_only_what_a_large_discard_changes)
{
    const uint64_t size = 2048 * PAGE;
    const GuestAddr first = AT + 700 * PAGE, second = AT + 1500 * PAGE;
    cr_assert_eq(map(memory, AT, size, PERM_RW, false, -1), 0);
    cr_assert(mem_fill(memory, first, 'x', 1));
    MemorySnapshot *snapshot = mem_snapshot(memory);
    for (int round = 0; round < 3; round++) {
        cr_assert_eq(mem_discard(memory, AT, size), 0);
        cr_assert(mem_fill(memory, second, 'y', 1));
        cr_assert_eq(mem_discard(memory, AT, size), 0);
        cr_assert_eq(byte_at(memory, first), 0);
        cr_assert_eq(mem_snapshot_pages(snapshot), 2);
        cr_assert(mem_snapshot_may_have_written(snapshot, AT, AT + 1));
        if (round == 0)
            mem_restore(memory, snapshot);
        else
            mem_rewind(memory), mem_settle(memory);
    }
    cr_assert_eq(byte_at(memory, first), 'x');
    cr_assert_eq(byte_at(memory, second), 0);
}

IN_BOTH_MODES(a_page_that_was_changed_and_changed_back_is_redone_from_between)
{
    cr_assert_eq(map(memory, AT, PAGE, PERM_RW, false, -1), 0);
    mem_snapshot(memory);
    cr_assert(mem_fill(memory, AT, 'x', 1) && mem_fill(memory, AT, 0, 1));
    mem_snapshot_for_short_run(memory);
    MemoryRedo *redo = mem_undo(memory);
    mem_settle(memory);
    cr_assert(mem_fill(memory, AT, 'x', 1));
    mem_snapshot_for_short_run(memory);
    mem_rewind(memory);
    mem_redo(memory, redo);
    mem_settle(memory);
    cr_assert_eq(byte_at(memory, AT), 0);
}

IN_BOTH_MODES(a_read_only_file_stays_so)
{
    char path[32];
    (void)snprintf(path, sizeof path, "/proc/self/fd/%d", lettered_file(1));
    int fd = open(path, O_RDONLY);
    cr_assert_eq(map(memory, AT, PAGE, PERM_RW, true, fd), -EACCES);
    cr_assert_eq(map(memory, AT, PAGE, PERM_R, true, fd), 0);
    cr_assert_eq(mem_protect(memory, AT, PAGE, PERM_RW), -EACCES);
    cr_assert_not(mem_poke(memory, AT, "x", 1));
    cr_assert_eq(byte_at(memory, AT), 'a');
}

IN_BOTH_MODES(only_shared_memory_crosses_a_fork)
{
    cr_assert_eq(map(memory, AT, PAGE, PERM_RW, false, -1), 0);
    cr_assert_eq(map(memory, AT + PAGE, PAGE, PERM_RW, true, -1), 0);
    cr_assert_eq(map(memory, AT + 2 * PAGE, PAGE, PERM_RW, true, lettered_file(1)), 0);
    pid_t child = fork();
    if (child == 0)
        _exit(!mem_fill(memory, AT, 7, 3 * PAGE));
    cr_assert_eq(waitpid(child, NULL, 0), child);
    cr_assert_eq(byte_at(memory, AT), 0);
    cr_assert_eq(byte_at(memory, AT + 2 * PAGE), 7);
    cr_assert_eq(*(uint8_t *)mem_shared_address(memory, AT + PAGE), 7);
    cr_assert_null(mem_shared_address(memory, AT));
    cr_assert_eq(mem_sync(memory, AT, 3 * PAGE, MS_SYNC), 0);
}

static void count_change(void *context, GuestAddr page, bool written)
{
    cr_assert_eq(page, AT);
    ((int *)context)[written]++;
}

IN_BOTH_MODES(changes_to_code_are_announced_once)
{
    int changes[2] = {0};
    struct iovec span;
    mem_set_listener(memory, (PageListener){changes, .code_changed = count_change});
    cr_assert_eq(map(memory, AT, 2 * PAGE, PERM_RWX, false, -1), 0);
    mem_mark_code(memory, AT);
    cr_assert(mem_fill(memory, AT + PAGE, 1, 1));
    cr_assert_eq(changes[true], 0);
    cr_assert_eq(mem_spans(memory, AT + 8, 9 * PAGE, ACCESS_WRITE, &span, 1), 1);
    cr_assert_eq(span.iov_len, 2 * PAGE - 8);
    memset(span.iov_base, 1, span.iov_len);
    mem_wrote(memory, AT + 8, span.iov_len);
    cr_assert_eq(changes[true], 1);
    mem_mark_code(memory, AT);
    cr_assert_eq(mem_unmap(memory, AT, PAGE), 0);
    cr_assert_eq(changes[false], 1);
}

IN_BOTH_MODES(many_mappings_and_huge_reservations)
{
    const uint64_t huge = 64ULL << 30;
    for (int i = 0; i < 20000; i++) {
        GuestAddr start = mem_find_free(memory, 2 * PAGE, 0, 1ULL << 32);
        if (start != (1ULL << 32) - (i + 1ULL) * 2 * PAGE ||
            map(memory, start, PAGE, PERM_RW, false, -1))
            cr_assert_fail("mapping %d", i);
    }
    cr_assert_eq(map(memory, huge, huge, PERM_NONE, false, -1), 0);
    cr_assert_eq(mem_protect(memory, huge + AT, PAGE, PERM_RW), 0);
    cr_assert(mem_fill(memory, huge + AT, 1, PAGE));
    cr_assert_eq(mem_unmap(memory, 0, 2 * huge), 0);
    cr_assert_null(mem_region_at_or_after(memory, 0));
}

#ifndef FAULTLINE_SANITIZED /* ASan's own reservation is past any limit */
Test(memory, works_under_an_address_space_limit)
{
    uintptr_t base;
    cr_assert_eq(setrlimit(RLIMIT_AS, &(struct rlimit){2ULL << 30, 2ULL << 30}), 0);
    GuestMemory *memory = mem_create((MemoryOptions){ADDRESS_BITS_AARCH64, .allows_direct = true});
    cr_assert_not(mem_direct_offset(memory, 0, &base));
    many_mappings_and_huge_reservations(memory);
    mem_destroy(memory);
}
#endif

static volatile sig_atomic_t sent_signal;

static void note_signal(const siginfo_t *info)
{
    sent_signal = info->si_signo;
}

Test(memory, a_sent_signal_is_no_fault)
{
    host_fault_set_sent_handler(note_signal);
    kill(getpid(), SIGBUS);
    while (!sent_signal)
        usleep(1000);
    cr_assert_eq(sent_signal, SIGBUS);
}
