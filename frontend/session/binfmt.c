/*
 * Reads the arguments of a start through binfmt_misc. The kernel gives an interpreter the program's
 * path and then its arguments. With the flag P the program's own argv[0] comes between them. With O
 * or C the file is open already, and with C we have the rights that its set-user-ID bit gives.
 */
#include "frontend/session/binfmt.h"

#include "core/base/containers.h"
#include "core/base/privilege.h"
#include "frontend/session/own_files.h"

#include <errno.h>
#include <linux/binfmts.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

/* Before Linux 5.12 only the interpreter's name could tell it of the flag P. */
#define NAME_WITH_FLAG_P "faultline-binfmt-P"
/* What one faultline tells the next, after its process id and a space. The program sees neither. */
#define INHERITED_VARIABLE "FAULTLINE_INHERITED"
#define EXEC_STATE_VARIABLE "FAULTLINE_EXEC_STATE"

static bool is_interpreter, is_from_kernel;

bool binfmt_is_interpreter(void)
{
    return is_interpreter;
}

static bool is_setting(const char *variable)
{
    return strncmp(variable, "FAULTLINE_", strlen("FAULTLINE_")) == 0 ||
           strncmp(variable, "QEMU_", strlen("QEMU_")) == 0;
}

/*
 * They are removed and not only ignored, as the dynamic loader does with LD_PRELOAD. A program such
 * as su goes on to start others, in which nothing shows that the variables are a stranger's.
 */
static void remove_settings(void)
{
    char **kept = environ;
    for (char **variable = environ; *variable; variable++) {
        if (!is_setting(*variable))
            *kept++ = *variable;
    }
    *kept = NULL;
}

/* One that went to another emulator, and from there to a descendant, means nothing any more. */
static char *take_variable(const char *name)
{
    char *value = getenv(name);
    if (!value)
        return NULL;
    const bool is_ours = strtol(value, &value, 10) == getpid() && *value == ' ';
    char *copy = is_ours ? alloc_string(value + 1) : NULL;
    unsetenv(name);
    return copy;
}

static char **make_command(char *program, char *argv0, char *const *arguments, int *argc)
{
    static char **words; /* the settings point into it */
    char *const start[] = {"faultline", "run", "-0", argv0};
    memcpy(arraddnptr(words, COUNT_OF(start)), start, sizeof start);
    char *exec_state = take_variable(EXEC_STATE_VARIABLE);
    if (exec_state) {
        arrput(words, "--exec-state");
        arrput(words, exec_state);
    }
    arrput(words, "--");
    arrput(words, program);
    while (*arguments)
        arrput(words, *arguments++);
    *argc = (int)arrlen(words);
    arrput(words, NULL);
    return words;
}

char **binfmt_start(int *argc, char **argv, Settings *settings)
{
    if (has_raised_rights()) {
        remove_settings();
        settings->run.system = "linux"; /* the others open the program again by its path */
    }
    if (*argc < 2)
        return argv;
    errno = 0;
    const uint64_t program_fd = getauxval(AT_EXECFD);
    settings->run.program_fd = (Optional){errno == 0, program_fd};
    const bool has_flag_p = getauxval(AT_FLAGS) & AT_FLAGS_PRESERVE_ARGV0;
    const bool has_name = strcmp(basename(argv[0]), NAME_WITH_FLAG_P) == 0;
    const char *executed = (const char *)getauxval(AT_EXECFN); // NOLINT(performance-no-int-to-ptr)
    /* With neither flag, the sign is that the file which was executed is our first argument. */
    is_from_kernel = settings->run.program_fd.given || has_flag_p ||
                     (executed && strcmp(executed, argv[1]) == 0 && strcmp(executed, argv[0]) != 0);
    is_interpreter = is_from_kernel || has_name;
    if (!is_from_kernel)
        own_files_start();
    if (!is_interpreter)
        return argv;

    settings->run.inherited_state = take_variable(INHERITED_VARIABLE);
    const int name_index = (has_flag_p || has_name) && *argc > 2 ? 2 : 1;
    return make_command(argv[1], argv[name_index], argv + name_index + 1, argc);
}

static bool has_settings_of(char *const *environment, char *const *other)
{
    for (; *other; other++) {
        char *const *variable = environment;
        while (is_setting(*other) && *variable && strcmp(*variable, *other) != 0)
            variable++;
        if (is_setting(*other) && !*variable)
            return false;
    }
    return true;
}

/* The kernel's reasons for AT_SECURE. Such a run takes nothing over from this one. */
static bool may_raise_rights(const char *program)
{
    struct stat status;
    return getuid() != geteuid() || getgid() != getegid() || stat(program, &status) != 0 ||
           ((status.st_mode & S_ISUID) && status.st_uid != getuid()) ||
           ((status.st_mode & S_ISGID) && status.st_gid != getgid()) ||
           getxattr(program, "security.capability", NULL, 0) > 0;
}

static bool pattern_has(const char *pattern, char code)
{
    for (const char *at = pattern; (at = strchr(at, '%')) && at[1]; at += 2) {
        if (at[1] == code)
            return true;
    }
    return false;
}

bool binfmt_shares_outputs(const Settings *settings, const GuestCommand *command, bool is_child)
{
    bool has_common_file = false;
    for (size_t i = 0; i < OUTPUT_COUNT; i++) {
        const char *pattern = settings->outputs[i].pattern;
        has_common_file |=
            pattern && !pattern_has(pattern, 'n') && !(is_child && pattern_has(pattern, 'p'));
    }
    return has_common_file && has_settings_of(environ, command->environment) &&
           has_settings_of(command->environment, environ) && !may_raise_rights(command->program);
}

int binfmt_exec(const GuestCommand *command, int exec_state_fd)
{
    char **environment = NULL;
    arrput(environment, exec_state_fd < 0
                            ? alloc_printf(INHERITED_VARIABLE "=%d %s", getpid(), command->state)
                            : alloc_printf(EXEC_STATE_VARIABLE "=%d %d", getpid(), exec_state_fd));
    for (char *const *variable = command->environment; *variable; variable++)
        arrput(environment, *variable);
    arrput(environment, NULL);
    const char **argv = NULL;
    arrput(argv, NAME_WITH_FLAG_P);
    arrput(argv, command->program);
    for (char *const *argument = command->argv; *argument; argument++)
        arrput(argv, *argument);
    arrput(argv, NULL);

    /*
     * Only the kernel can honour a set-user-ID bit, but it may have no registration for the file.
     */
    if (is_from_kernel)
        execve(command->program, command->argv, environment);
    const int error = is_from_kernel && errno != ENOEXEC && errno != ENOENT
                          ? errno
                          : own_files_exec(argv, environment);
    free(environment[0]);
    arrfree(environment);
    arrfree(argv);
    return error;
}
