/* Each of qemu-user's options and variables works here or is refused by name. */
#include "frontend/cli/qemu.h"

#include "frontend/cli/values.h"

#include <string.h>

/* clang-format off */
const QemuVariable qemu_variables[] = {
    {"QEMU_GDB", .option = "gdb"},
    {"QEMU_LD_PREFIX", .option = "sysroot"},
    {"QEMU_STACK_SIZE", .option = "stack-size"},
    {"QEMU_CPU", .option = "cpu"},
    {"QEMU_SET_ENV", .option = "E"},
    {"QEMU_UNSET_ENV", .option = "U"},
    {"QEMU_ARGV0", .option = "0"},
    {"QEMU_UNAME", .option = "kernel-release"},
    {"QEMU_GUEST_BASE", .option = "B"},
    {"QEMU_RESERVED_VA", .option = "R"},
    {"QEMU_LOG", .option = "d"},
    {"QEMU_DFILTER", .option = "dfilter"},
    {"QEMU_LOG_FILENAME", .option = "trace-file", .needs_trace = true},
    {"QEMU_PAGESIZE", .option = "page-size"},
    {"QEMU_SINGLESTEP", .option = "singlestep"},
    {"QEMU_ONE_INSN_PER_TB", .option = "one-insn-per-tb"},
    {"QEMU_TB_SIZE", .option = "tb-size"},
    {"QEMU_STRACE", .option = "strace"},
    {"QEMU_RAND_SEED", .option = "seed"},
    {"QEMU_TRACE", .option = "trace"},
    {"QEMU_PLUGIN", .option = "plugin"},
    {"QEMU_PERFMAP", .option = "perfmap"},
    {"QEMU_JITDUMP", .option = "jitdump"},
    {"QEMU_RTSIG_MAP", .option = "t"},
    {"QEMU_VERSION", .option = "version"},
    {0},
};
/* clang-format on */

bool take_qemu_tuning(const OptionUse *use)
{
    (void)use;
    return true;
}

bool take_qemu_log(const OptionUse *use)
{
    if (strcmp(use->value, "strace") == 0)
        return take_strace(use);
    return fail(use->failure, STATUS_OWN_FAILURE,
                "%s takes only strace, not '%s'; --trace has faultline's own traces", use->spelling,
                use->value);
}

bool refuse_qemu_option(const OptionUse *use)
{
    return fail(use->failure, STATUS_OWN_FAILURE,
                "%s is a setting of qemu-user that faultline does not have", use->spelling);
}
