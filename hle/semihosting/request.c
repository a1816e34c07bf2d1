/*
 * Ends a semihosting call with an error or makes it wait, and checks the addresses that it gives.
 */
#include "hle/semihosting/request.h"

#include <inttypes.h>
#include <string.h>

int64_t semihost_fail(Semihost *semihost, int error)
{
    semihost->error = error;
    return -1;
}

int64_t semihost_result(Semihost *semihost, long result, const char *subject)
{
    if (result >= 0)
        return result;
    const FailedRequest failed = {semihost->request.operation->name, strerror((int)-result),
                                  subject};
    machine_note_failure(semihost->machine, semihost->thread, &failed);
    return semihost_fail(semihost, (int)-result);
}

int64_t semihost_refuse(Semihost *semihost, int error, const char *help, const char *format, ...)
{
    Finding *finding =
        diagnose_here(semihost->machine, semihost->thread, FINDING_BAD_REQUEST, "%s", "");
    va_list arguments;
    va_start(arguments, format);
    finding_vmessage(finding, format, arguments);
    va_end(arguments);
    if (help)
        finding_help(finding, "%s", help);
    findings_add(semihost->machine, finding);
    return semihost_result(semihost, -error, "");
}

int64_t semihost_wait(Semihost *semihost, int fd, short events)
{
    const struct pollfd awaited = {.fd = fd, .events = events};
    semihost->request.is_waiting = true;
    scheduler_wait(semihost->run->scheduler, semihost->task, &(Wait){NO_DEADLINE, &awaited, 1});
    return 0;
}

bool semihost_may_access(Semihost *semihost, GuestAddr address, uint64_t size, Access access)
{
    const uint64_t accessible = mem_accessible(semihost->memory, address, size, access);
    if (accessible < size)
        semihost_refuse(semihost, EFAULT, NULL,
                        "%s was given memory that the program cannot %s, at 0x%" PRIx64,
                        semihost->request.operation->name, access == ACCESS_READ ? "read" : "write",
                        address + accessible);
    return accessible == size;
}

bool semihost_copy_in(Semihost *semihost, GuestAddr address, void *out, size_t size)
{
    if (!semihost_may_access(semihost, address, size, ACCESS_READ))
        return false;
    if (machine_wants_inputs(semihost->machine))
        machine_note_input(
            semihost->machine, semihost->thread,
            &(SystemInput){semihost->request.operation->name, INPUT_MEMORY, address, size});
    return mem_read(semihost->memory, address, out, size);
}

bool semihost_copy_out(Semihost *semihost, GuestAddr address, const void *data, size_t size)
{
    return semihost_may_access(semihost, address, size, ACCESS_WRITE) &&
           mem_write(semihost->memory, address, data, size);
}

bool semihost_copy_string(Semihost *semihost, GuestAddr address, char text[PATH_MAX])
{
    const ssize_t length = mem_read_string(semihost->memory, address, text, PATH_MAX);
    if (length == -EFAULT && !semihost_may_access(semihost, address, PATH_MAX, ACCESS_READ))
        return false;
    return semihost_result(semihost, length, "") >= 0;
}
