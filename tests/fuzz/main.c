/* One libFuzzer program for all the targets. The variable FUZZ_TARGET chooses. */
#include "tests/fuzz/targets.h"

#include "core/explain/report/json.h"
#include "frontend/output/junit.h"
#include "frontend/output/text.h"
#include "frontend/process/descriptor.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

/* Each has a folder of seeds, which seeds.py writes. */
static const struct {
    const char *name;
    FuzzTarget *function;
} targets[] = {
    {"elf", fuzz_program},         {"scan", fuzz_scan},
    {"diff", fuzz_diff},           {"3dsx", fuzz_program},
    {"title", fuzz_program},       {"romfs", fuzz_romfs},
    {"dump", fuzz_dump},           {"recording", fuzz_recording},
    {"script", fuzz_script},       {"gdb", fuzz_gdb},
    {"arm-calls", fuzz_arm_calls}, {"arm64-calls", fuzz_arm64_calls},
    {"3ds-calls", fuzz_3ds_calls}, {"gpu", fuzz_gpu},
    {"sound", fuzz_sound},
};

static FuzzTarget *chosen;
static int messages; /* stderr, which libFuzzer closes */

const char *file_holding(const void *data, size_t size)
{
    static char path[64];
    (void)snprintf(path, sizeof path, "../inputs/%s", getenv("FUZZ_TARGET"));
    unlink(path);
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL, S_IRWXU);
    REQUIRE(write_whole(fd, data, size) == 0 && close(fd) == 0);
    return path;
}

RunOptions throwaway_options(const char *program)
{
    static char *const nothing[] = {NULL};
    return (RunOptions){
        .program = program,
        .arguments = nothing,
        .seed = {true, 1},
        .max_instructions = {true, INSTRUCTION_LIMIT},
        .timeout_ns = {true, 50000000}, /* for a guest that blocks on its own pipe */
        .linux_options.environment = nothing,
        .horizon_options.frames = 20,
        .sandbox.enabled = true,
    };
}

Run *start_guest(const RunOptions *options)
{
    static const int signals[] = {SIGABRT, SIGALRM, SIGFPE, SIGILL, SIGINT, SIGTERM, SIGUSR1};
    struct sigaction actions[COUNT_OF(signals)];
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        sigaction(signals[i], NULL, &actions[i]);
    Failure failure = {0};
    Run *run = run_start(options, &failure);
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        sigaction(signals[i], &actions[i], NULL);
    REQUIRE(run || (failure.status && failure.message[0]));
    if (run)
        require_throwaway(run);
    return run;
}

void render_report(Machine *machine)
{
    Report report = report_of_run(machine);
    report_add_stacks(&report, machine);
    free(text_report(&report, true));
    junit_report(stdout, &report);
    json_t *object = report_to_json(&report);
    REQUIRE(json_dumpf(object, stdout, 0) == 0);
    json_decref(object);
    report_free(&report);
}

static void say_why(const Failure *failure)
{
    dprintf(messages, "ERROR: %s\n", failure->message);
}

// NOLINTBEGIN(readability-identifier-naming, readability-non-const-parameter)
int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    messages = hidden_copy(STDERR_FILENO);
    fatal_set_handler(say_why);
    require_confinement();
    const char *name = getenv("FUZZ_TARGET");
    for (size_t i = 0; name && i < COUNT_OF(targets); i++) {
        if (strcmp(name, targets[i].name) == 0)
            chosen = targets[i].function;
    }
    if (!chosen)
        fatal("FUZZ_TARGET names no target");
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    chosen(data, size);
    require_untouched_host();
    /* libFuzzer's own limit is on the time that passes, which says little on a busy machine. */
    const char *seconds = getenv("FUZZ_CPU_SECONDS");
    if (seconds && *seconds && clock() / CLOCKS_PER_SEC >= strtol(seconds, NULL, 10))
        (void)raise(SIGUSR1);
    return 0;
}
// NOLINTEND(readability-identifier-naming, readability-non-const-parameter)
