/* The table of options. */
#include "frontend/cli/options.h"

#include "core/tools/abi/abi.h"
#include "core/tools/arithmetic/arithmetic.h"
#include "core/tools/cache/cache.h"
#include "core/tools/coverage/coverage.h"
#include "core/tools/heap/heap.h"
#include "core/tools/leaks/leaks.h"
#include "core/tools/races/races.h"
#include "core/tools/stack_bound/stack_bound.h"
#include "core/tools/uninit/uninit.h"
#include "core/tools/unwinding/unwinding.h"
#include "frontend/cli/qemu.h"
#include "frontend/cli/values.h"

#define FIELD(member) offsetof(Settings, member)
#define MACHINE(member) FIELD(run.machine.member)
#define LINUX(member) FIELD(run.linux_options.member)
#define FUZZ(member) FIELD(fuzz.member)
#define SEMIHOSTING(member) FIELD(run.semihosting_options.member)
#define HORIZON(member) FIELD(run.horizon_options.member)

static const Choice systems[] = {
    {"linux", .value = 0}, {"3ds", .value = 0}, {"semihosting", .value = 0}, {0}};
static const Choice engines[] = {
    {"native", .value = ENGINE_NATIVE}, {"portable", .value = ENGINE_PORTABLE}, {0}};
static const Choice models[] = {{"old", .value = MODEL_OLD}, {"new", .value = MODEL_NEW}, {0}};
static const Choice reaches[] = {{"off", .value = NETWORK_OFF},
                                 {"loopback", .value = NETWORK_LOOPBACK},
                                 {"host", .value = NETWORK_HOST},
                                 {0}};
static const Choice fault_actions[] = {{"stop", .value = false}, {"continue", .value = true}, {0}};
static const Choice trace_formats[] = {
    {"text", .value = TRACE_TEXT}, {"jsonl", .value = TRACE_JSONL}, {0}};
static const Choice address_widths[] = {
    {"39", .value = 39}, {"47", .value = 47}, {"48", .value = 48}, {0}};

static const Choice checks[] = {
    {"heap", .value = FINDS_BUGS, .tool = &heap_tool},
    {"uninit", .value = FINDS_BUGS, .tool = &uninit_tool},
    {"cache", .value = FINDS_BUGS, .tool = &cache_tool},
    {"leaks", .value = FINDS_BUGS, .tool = &leaks_tool},
    {"cfi", .tool = &cfi_tool},
    {"frame-pointer", .tool = &frame_pointer_tool},
    {"races", .value = FINDS_BUGS, .tool = &races_tool},
    {"abi", .value = FINDS_BUGS, .tool = &abi_tool},
    {"arithmetic", .value = FINDS_BUGS, .tool = &arithmetic_tool},
    {"all", .tool = NULL}, /* each one whose value is FINDS_BUGS */
    {0},
};

/* clang-format off */
const Option options[] = {
    {"input", "DIR", FOR_FUZZ, take_text, FUZZ(input),
     .help = "inputs to start from: a folder, or one file"},
    {"output", "DIR", FOR_FUZZ, take_text, FUZZ(output),
     .help = "where to keep what it finds; it resumes from there"},
    {"seconds", "N", FOR_SEARCH, take_seconds, FUZZ(duration_ns),
     .help = "stop then; 60 unless --runs is given"},
    {"runs", "N", FOR_SEARCH, take_positive_count, FUZZ(runs),
     .help = "stop after that many runs"},
    {"jobs", "N", FOR_SEARCH, take_positive_count, FUZZ(jobs),
     .help = "use N cores"},
    {"max-length", "N", FOR_FUZZ, take_positive_size, FUZZ(max_length),
     .help = "the longest input to try; 1M at most, and by default"},
    {"dictionary", "FILE", FOR_FUZZ, take_path, FUZZ(dictionary),
     .help = "the format's keywords, as AFL++ takes them"},
    {"sync", "DIR", FOR_FUZZ, take_path, FUZZ(sync),
     .help = "a folder in which several machines share their queues"},
    {"worker", "FD", FOR_FUZZ, take_optional_count, FUZZ(worker), .help = NULL},

    {"cpu", "NAME", FOR_CPU, take_cpu, FIELD(run.cpu),
     .help = "the core or board; `--cpu help` lists them"},
    {"page-size", "SIZE", FOR_GUEST | FOR_SCAN, take_page_size, LINUX(page_size), .letter = 'p',
     .help = "of the Linux kernel: 4K, 16K or 64K", .is_rare = true},
    {"address-bits", "N", FOR_GUEST, take_choice, LINUX(address_bits),
     .help = "of an AArch64 Linux kernel: 39, 47 or 48", .choices = address_widths, .is_rare = true},
    {"os", "NAME", FOR_GUEST, take_choice_name, FIELD(run.system),
     .help = "linux, 3ds or semihosting; by default the file tells", .choices = systems, .is_rare = true},
    {"engine", "NAME", FOR_GUEST, take_choice, MACHINE(engine),
     .help = "native, or the slower portable", .choices = engines, .is_rare = true},
    {"code-cache", "DIR", FOR_GUEST, take_path, FIELD(code_cache),
     .help = "where translated code is kept for later runs", .is_rare = true},
    {"no-code-cache", NULL, FOR_GUEST, take_flag, FIELD(no_code_cache),
     .help = "neither use such code nor keep any", .is_rare = true},

    {"stack-size", "N", FOR_GUEST, take_optional_positive_size, FIELD(run.stack_size),
     .help = "the main stack, exactly: 32768, 0x8000, 32K, 2M", .letter = 's'},
    {"thread-stack-size", "N", FOR_GUEST, take_optional_positive_size, FIELD(run.thread_stack_size),
     .help = "a limit on every other thread's stack", .is_rare = true},
    {"guard-size", "N", FOR_GUEST, take_optional_size, FIELD(run.guard_size),
     .help = "guard pages below the main stack", .is_rare = true},
    {"stack-budget", "N", FOR_GUEST, take_positive_size, MACHINE(stack_budget),
     .help = "an error if any stack's peak passes N"},
    {"function", "NAME", FOR_GUEST | FOR_SCAN, take_text, MACHINE(function),
     .help = "count only the stack below this function;\nfor scan, show only this function",
     .is_rare = true},
    {"bound", NULL, FOR_STACK, take_tool, .tool = &stack_bound_tool,
     .help = "also the most that the code allows, for any input"},

    {"on-fault", "ACTION", FOR_TRACING, take_choice_bool, MACHINE(continue_on_fault),
     .help = "stop, or continue past bad accesses and overflows", .choices = fault_actions},
    {"trace", "LIST", FOR_TRACING, take_traces, MACHINE(traces),
     .help = "unmapped, stack, undefined, coproc, tls, syscalls,\nipc, gpu, calls, instructions"},
    {"trace-file", "FILE", FOR_TRACING, take_output, FIELD(outputs[OUTPUT_TRACE]),
     .help = "write the trace there, not to stderr", .letter = 'D', .is_rare = true},
    {"trace-format", "NAME", FOR_TRACING, take_choice, FIELD(trace_format),
     .help = "text or jsonl", .choices = trace_formats, .is_rare = true},
    {"check", "LIST", FOR_CHECKS, take_checks,
     .help = "costlier checks: heap, leaks, uninit, races, cache,\nor all of those; also cfi and frame-pointer",
     .choices = checks},

    {"allow", "KIND[:FUNCTION]", FOR_FINDINGS, take_allowance, FIELD(policy),
     .help = "accept a finding"},
    {"deny", "KIND", FOR_FINDINGS, take_denial, FIELD(policy),
     .help = "make a warning an error", .is_rare = true},
    {"report", "FILE", FOR_ALL, take_output, FIELD(outputs[OUTPUT_REPORT]),
     .help = "the report as JSON; %n is the program, %p the pid"},
    {"junit", "FILE", FOR_ALL, take_output, FIELD(outputs[OUTPUT_JUNIT]),
     .help = "the report as JUnit XML"},
    {"html", "FILE", FOR_FINDINGS, take_output, FIELD(outputs[OUTPUT_HTML]),
     .help = "the report as one page, with charts and flame graphs"},
    {"folded", "FILE", FOR_PROFILE, take_output, FIELD(outputs[OUTPUT_FOLDED]),
     .help = "the counts as folded stacks, for flamegraph.pl"},
    {"coverage", "FILE", FOR_TRACING | FOR_FUZZ, take_tool_output, .tool = &coverage_tool,
     .help = "line, function and branch counts, in lcov's format", .is_rare = true},
    {"core", "FILE", FOR_TRACING, take_output, FIELD(outputs[OUTPUT_CORE]),
     .help = "on a crash, an ELF core file for GDB", .is_rare = true},
    {"record", "FILE", FOR_RECORDING, take_output, FIELD(outputs[OUTPUT_RECORDING]),
     .help = "keep the run, and all that it read, for `replay`"},
    {"gdb", "PORT", FOR_GDB, take_port, FIELD(gdb_port),
     .help = "wait for GDB on 127.0.0.1; 0 takes any free port", .letter = 'g'},
    {"debug", NULL, FOR_REPLAY, take_flag, FIELD(debug),
     .help = "step through it in the debugger"},

    {"timeout", "SECONDS", FOR_GUEST, take_seconds, FIELD(run.timeout_ns),
     .help = "stop then, and say where each thread was"},
    {"max-instructions", "N", FOR_GUEST, take_optional_count, FIELD(run.max_instructions),
     .help = "stop after exactly N instructions", .is_rare = true},
    {"max-file-size", "N", FOR_TRACING, take_positive_size, FIELD(max_file_size),
     .help = "stop before a trace or recording passes N bytes", .is_rare = true},
    {"seed", "N", FOR_GUEST, take_optional_count, FIELD(run.seed),
     .help = "fix the clock, randomness and thread schedule"},
    {"schedule", "LIST", FOR_GUEST, take_schedule, FIELD(run.schedule),
     .help = "run threads in the order that `explore` printed", .is_rare = true},
    {"throwaway", NULL, FOR_GUEST, take_flag, FIELD(run.sandbox.enabled),
     .help = "leave the host untouched: what it writes is discarded", .is_rare = true},
    {"input-at", "PATH", FOR_GUEST, take_text, FIELD(input_at),
     .help = "the same, with the input as that file, or sdmc:/PATH", .is_rare = true},
    {"entry", "FUNCTION", FOR_GUEST, take_text, FIELD(entry.function),
     .help = "the same, with the input as its buffer and length", .is_rare = true},

    {"sysroot", "DIR", FOR_GUEST | FOR_SCAN, take_path, LINUX(sysroot),
     .help = "Linux: where the loader and libraries live", .letter = 'L'},
    {"allow-folder", "DIR", FOR_GUEST, take_another, SEMIHOSTING(folders),
     .help = "semihosting: allow the files in DIR too; repeatable", .is_rare = true},
    {"allow-commands", NULL, FOR_GUEST, take_flag, SEMIHOSTING(runs_commands),
     .help = "semihosting: let system() run commands on the host", .is_rare = true},
    {"frames", "N", FOR_GUEST, take_positive_count, HORIZON(frames),
     .help = "3DS: end with status 0 after N frames"},
    {"press", "KEY@FRAME", FOR_GUEST, take_another, HORIZON(presses),
     .help = "3DS: press a key, as in START@30; repeatable"},
    {"script", "FILE", FOR_GUEST, take_path, HORIZON(script),
     .help = "3DS: longer input, and text to expect"},
    {"update-screens", NULL, FOR_TRACING, take_flag, HORIZON(updates_screens),
     .help = "3DS: replace the script's pictures that differ", .is_rare = true},
    {"save-script", "FILE", FOR_TRACING, take_output, FIELD(outputs[OUTPUT_SCRIPT]),
     .help = "3DS: what was played, as a script that repeats it", .is_rare = true},
    {"screenshot", "FILE", FOR_TRACING, take_output, FIELD(outputs[OUTPUT_SCREENSHOT]),
     .help = "3DS: both screens at the end of the run, as a PNG"},
    {"window", NULL, FOR_TRACING, take_flag, FIELD(window),
     .help = "3DS: play in a window, at 60 frames a second"},
    {"frame-budget", "TIME", FOR_RECORDING | FOR_PROFILE, take_frame_time, HORIZON(frame_budget_ns),
     .help = "3DS: fail if a frame is estimated to take longer", .is_rare = true},
    {"audio", "FILE", FOR_TRACING, take_output, FIELD(outputs[OUTPUT_AUDIO]),
     .help = "3DS: write the sound as a WAV file", .is_rare = true},
    {"model", "old|new", FOR_GUEST, take_choice, HORIZON(model), .choices = models,
     .help = "3DS: the original console (the default) or a New 3DS", .is_rare = true},
    {"network", "REACH", FOR_GUEST, take_choice, HORIZON(network), .choices = reaches,
     .help = "3DS: off (the default), loopback or host", .is_rare = true},
    {"sdmc", "DIR", FOR_GUEST, take_path, HORIZON(sdmc),
     .help = "3DS: the SD card; by default empty and discarded", .is_rare = true},
    {"romfs", "PATH", FOR_GUEST, take_path, HORIZON(romfs),
     .help = "3DS: the RomFS, as a folder or an image", .is_rare = true},

    /* qemu-user's, with -L, -s and -cpu above. */
    {NULL, "VAR=VALUE", FOR_GUEST, take_variables, FIELD(environment), .letter = 'E'},
    {NULL, "VAR", FOR_GUEST, take_unset_variables, FIELD(environment), .letter = 'U'},
    {NULL, "ARGV0", FOR_GUEST, take_text, LINUX(argv0), .letter = '0'},
    {"kernel-release", "RELEASE", FOR_GUEST, take_text, LINUX(release), .letter = 'r'},
    {"strace", NULL, FOR_TRACING, take_strace, MACHINE(traces), .help = NULL},
    {"qemu-log", "ITEM", FOR_TRACING, take_qemu_log, MACHINE(traces), .letter = 'd'},
    {NULL, "ADDRESS", FOR_GUEST, take_qemu_tuning, .letter = 'B'},
    {"singlestep", NULL, FOR_GUEST, take_qemu_tuning, .help = NULL},
    {"one-insn-per-tb", NULL, FOR_GUEST, take_qemu_tuning, .help = NULL},
    {"tb-size", "N", FOR_GUEST, take_qemu_tuning, .help = NULL},
    {NULL, "SIZE", FOR_GUEST, refuse_qemu_option, .letter = 'R'},
    {"dfilter", "RANGE", FOR_GUEST, refuse_qemu_option, .help = NULL},
    {"plugin", "FILE", FOR_GUEST, refuse_qemu_option, .help = NULL},
    {"perfmap", NULL, FOR_GUEST, refuse_qemu_option, .help = NULL},
    {"jitdump", NULL, FOR_GUEST, refuse_qemu_option, .help = NULL},
    {NULL, "MAP", FOR_GUEST, refuse_qemu_option, .letter = 't'},

    {"help", NULL, FOR_ALL, take_help, FIELD(action), .letter = 'h'},
    {"help-all", NULL, FOR_ALL, take_whole_help, FIELD(action), .help = NULL},
    {"version", NULL, FOR_ALL, take_version, FIELD(action), .help = NULL},
    {"exec-state", "FD", FOR_GUEST, take_optional_count, FIELD(exec_state), .help = NULL},
};
/* clang-format on */

const size_t option_count = COUNT_OF(options);
