/* Finds afl-fuzz, and starts it with faultline as its target. */
#include "frontend/fuzz/afl.h"

#include "core/base/containers.h"
#include "core/explain/diagnose/phrase.h"
#include "frontend/fuzz/worker.h"
#include "frontend/process/descriptor.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define PROGRAM "afl-fuzz"

enum {
    KNOWN_VERSION = 4,
    TEXT_LIMIT = 64 << 10,
    NOT_FOUND = 127,
};

static char *read_text(int fd)
{
    uint8_t *text = NULL;
    (void)read_bytes(fd, TEXT_LIMIT, &text);
    arrput(text, '\0');
    return (char *)text;
}

static void wait_for(pid_t pid)
{
    while (waitpid(pid, NULL, 0) < 0 && errno == EINTR)
        continue;
}

static _Noreturn void become_afl(const char *const *argv, int output)
{
    (void)dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    (void)dup2(output, STDOUT_FILENO);
    (void)dup2(output, STDERR_FILENO);
    execvp(PROGRAM, (char *const *)argv);
    _exit(NOT_FOUND);
}

bool afl_check(Failure *failure)
{
    static const char banner[] = PROGRAM "++";
    int ends[2];
    const pid_t pid = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
    if (pid < 0)
        return fail(failure, STATUS_OWN_FAILURE, "cannot start AFL++: %s", strerror(errno));
    if (pid == 0)
        become_afl((const char *[]){PROGRAM, "-h", NULL}, ends[1]);
    close(ends[1]);
    char *help = read_text(ends[0]);
    close(ends[0]);
    wait_for(pid);
    const char *version = strstr(help, banner);
    version = version ? version + strlen(banner) : NULL;
    const bool known = version && strtol(version, NULL, 10) == KNOWN_VERSION;
    if (!version)
        fail(failure, STATUS_OWN_FAILURE,
             "fuzzing needs AFL++'s " PROGRAM " on the PATH; on Debian, `apt install afl++`");
    else if (!known)
        fail(failure, STATUS_OWN_FAILURE, "fuzzing needs AFL++ %d.x, and this one is %.*s",
             KNOWN_VERSION, (int)strspn(version, "0123456789.abcd"), version);
    arrfree(help);
    return known;
}

static void set_environment(void)
{
    static const char *const switches[] = {
        "AFL_NO_UI",          "AFL_SKIP_CPUFREQ", "AFL_FAST_CAL",
        "AFL_SKIP_BIN_CHECK", "AFL_IMPORT_FIRST", "AFL_I_DONT_CARE_ABOUT_MISSING_CRASHES",
    };
    /* It checks the first of these, and the worker gets what the last stand for as arguments. */
    static const char *const unwanted[] = {"ASAN_OPTIONS",      "MSAN_OPTIONS",
                                           "LSAN_OPTIONS",      "AFL_KILL_SIGNAL",
                                           "FAULTLINE_OPTIONS", "QEMU_LD_PREFIX"};
    for (size_t i = 0; i < COUNT_OF(switches); i++)
        setenv(switches[i], "1", true);
    for (size_t i = 0; i < COUNT_OF(unwanted); i++)
        unsetenv(unwanted[i]);
    setenv("AFL_MAP_SIZE", phrase("%d", MAP_SIZE).text, true);
    setenv("AFL_SYNC_TIME", "1", false); /* minutes */
    /* It would choose among all cores, whichever the user has left us. */
    cpu_set_t cores;
    const bool confined = sched_getaffinity(0, sizeof cores, &cores) != 0 ||
                          CPU_COUNT(&cores) < sysconf(_SC_NPROCESSORS_ONLN);
    setenv(confined || getenv("AFL_NO_AFFINITY") ? "AFL_NO_AFFINITY" : "AFL_TRY_AFFINITY", "1",
           true);
}

static void add(const char ***argv, const char *option, const char *value)
{
    if (!value)
        return;
    arrput(*argv, option);
    arrput(*argv, value);
}

/* Never freed, as only a child that is about to exec calls it. */
static const char **command_line(const Settings *settings, const Folder *folder, int results_fd,
                                 unsigned job)
{
    const FuzzOptions *options = &settings->fuzz;
    const char **argv = NULL;
    arrput(argv, PROGRAM);
    add(&argv, "-i", folder->corpus);
    add(&argv, "-o", folder->sync);
    /* A main instance gathers what all others find, but fuzzes less well on its own. */
    const bool is_main = job == 0 && (options->sync || options->jobs > 1);
    add(&argv, is_main ? "-M" : "-S", folder_name_instance(folder, job));
    add(&argv, "-t", "3600000"); /* the worker ends a run long before */
    add(&argv, "-G", alloc_printf("%" PRIu64, options->max_length));
    if (options->seed.given)
        add(&argv, "-s", alloc_printf("%" PRIu32, (uint32_t)(options->seed.value + job)));
    add(&argv, "-x", options->dictionary);
    add(&argv, "--", realpath("/proc/self/exe", NULL));
    add(&argv, "fuzz", alloc_printf("--worker=%d", results_fd));
    for (size_t i = 0; i < arrlenu(settings->given); i++)
        arrput(argv, settings->given[i]);
    add(&argv, "--input-at", settings->input_at);
    add(&argv, "-0", settings->run.linux_options.argv0);
    add(&argv, "--", settings->run.program);
    for (char *const *argument = settings->run.arguments; *argument; argument++)
        arrput(argv, *argument);
    arrput(argv, NULL);
    return argv;
}

static char *log_path(const Folder *folder, unsigned job)
{
    return alloc_printf("%s/afl/.log-%u", folder->path, job);
}

pid_t afl_start(const Settings *settings, const Folder *folder, int results_fd, unsigned job)
{
    const pid_t parent = getpid(), pid = fork();
    if (pid < 0)
        fatal("cannot start AFL++: %s", strerror(errno));
    if (pid > 0)
        return pid;
    (void)setpgid(0, 0); /* Ctrl-C is for us, who then stop it */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent)
        _exit(NOT_FOUND);
    set_environment();
    setenv(OWN_QUEUE_VARIABLE, folder_make_queue(folder, job), true);
    become_afl(command_line(settings, folder, results_fd, job),
               open(log_path(folder, job), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, DEFFILEMODE));
}

/* A signal that comes before it has its handler, or just before it blocks, needs another. */
void afl_stop(pid_t pid)
{
    enum {
        POLITE_TRIES = 100,
        TRY_NS = 10 * 1000 * 1000
    };
    for (unsigned tries = 0; waitpid(pid, NULL, WNOHANG) == 0; tries++) {
        kill(pid, tries < POLITE_TRIES ? SIGTERM : SIGKILL);
        nanosleep(&(struct timespec){.tv_nsec = TRY_NS}, NULL);
    }
}

bool afl_failed(const Folder *folder, unsigned job, Failure *failure)
{
    static const char lead[] = "PROGRAM ABORT : ";
    char *path = log_path(folder, job);
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    (void)lseek(fd, -TEXT_LIMIT, SEEK_END);
    char *text = read_text(fd);
    close(fd);
    const char *reason = strstr(text, lead);
    reason = reason ? reason + strlen(lead) : "it gave no reason";
    if (strncmp(reason, "\033[0m", strlen("\033[0m")) == 0)
        reason += strlen("\033[0m");
    fail(failure, STATUS_OWN_FAILURE, "AFL++ stopped: %.*s; its log is %s",
         (int)strcspn(reason, "\n\033"), reason, path);
    arrfree(text);
    free(path);
    return false;
}
