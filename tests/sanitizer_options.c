/* Built in, because a guest's execve starts faultline again with the guest's own environment. */

// NOLINTNEXTLINE: ASan chooses the name
const char *__asan_default_options(void)
{
    /* Commands leave their memory to the end of the process, so leaks are not looked for. */
    return "detect_leaks=0:allocator_may_return_null=1:quarantine_size_mb=32";
}
