/* What the command line asked for. */
#pragma once

#include "core/machine/findings/findings.h"
#include "core/tools/entry/entry.h"
#include "frontend/cli/fuzz_options.h"
#include "frontend/output/file.h"
#include "frontend/output/trace.h"
#include "hle/systems.h"

typedef enum OutputKind {
    OUTPUT_REPORT,
    OUTPUT_JUNIT,
    OUTPUT_HTML,
    OUTPUT_FOLDED,
    OUTPUT_TRACE,
    OUTPUT_CORE,
    OUTPUT_RECORDING,
    OUTPUT_SCREENSHOT,
    OUTPUT_AUDIO,
    OUTPUT_SCRIPT,
    OUTPUT_FIRST_TOOL, /* and a few more, given out to the options of tools that write a file */
    OUTPUT_COUNT = OUTPUT_FIRST_TOOL + 4,
} OutputKind;

typedef struct Settings Settings;

struct Settings {
    const struct Command *command;
    int (*action)(Settings *settings); /* the command's function, or --help or --version */
    char **operands;                   /* what is left after the options; ends with NULL */
    size_t operand_count;
    char **given; /* each option as one word that means the same in any folder; an stb_ds array */

    RunOptions run;
    FuzzOptions fuzz;
    FindingPolicy policy;
    OutputFile outputs[OUTPUT_COUNT];
    const ToolType *output_tools[OUTPUT_COUNT]; /* which tool writes each, or NULL */
    TraceFormat trace_format;
    uint64_t max_file_size; /* or 0 */
    bool window;
    const char *code_cache; /* a folder, or NULL for the usual one */
    bool no_code_cache;
    const char *input_at;
    EntryOptions entry;
    bool debug;
    Optional gdb_port;
    char **environment;  /* once -E or -U has changed it; an stb_ds array that ends with NULL */
    Optional exec_state; /* a descriptor from the faultline that this process was before an exec */
};
