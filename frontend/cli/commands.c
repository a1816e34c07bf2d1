/* The table of commands. */
#include "frontend/cli/commands.h"

#include <string.h>

const Command commands[] = {
    {"run", "PROGRAM [ARGS]", 1, SIZE_MAX,
     FOR_GUEST | FOR_CPU | FOR_TRACING | FOR_CHECKS | FOR_FINDINGS | FOR_RECORDING | FOR_GDB,
     command_run, "Run an ARM program for Linux or 3DS, and explain how it crashes",
     "faultline --stack-size 32K --report crash.json ./parser input.txt"},
    {"stack", "PROGRAM [ARGS]", 1, SIZE_MAX,
     FOR_GUEST | FOR_CPU | FOR_TRACING | FOR_FINDINGS | FOR_STACK, command_stack,
     "Find how much stack a program needs, and which calls use it",
     "faultline stack --function parse --stack-budget 16K ./parser input.txt"},
    {"profile", "PROGRAM [ARGS]", 1, SIZE_MAX,
     FOR_GUEST | FOR_CPU | FOR_TRACING | FOR_FINDINGS | FOR_PROFILE, command_profile,
     "Count instructions by function and by call stack",
     "faultline profile --folded stacks.txt --html profile.html ./parser"},
    {"debug", "PROGRAM [ARGS]", 1, SIZE_MAX,
     FOR_GUEST | FOR_CPU | FOR_TRACING | FOR_CHECKS | FOR_FINDINGS, command_debug,
     "Step through a program, forwards and backwards", "faultline debug ./parser input.txt"},
    {"replay", "FILE", 1, 1, FOR_TRACING | FOR_CHECKS | FOR_FINDINGS | FOR_GDB | FOR_REPLAY,
     command_replay, "Repeat a run that --record kept", "faultline replay --trace calls crash.rec"},
    {"fuzz", "PROGRAM [ARGS]", 1, SIZE_MAX,
     FOR_GUEST | FOR_CPU | FOR_CHECKS | FOR_FINDINGS | FOR_SEARCH | FOR_FUZZ, command_fuzz,
     "Search with AFL++ for the input that needs most stack, and for crashes",
     "faultline fuzz --input seeds --output found ./parser @@"},
    {"explore", "PROGRAM [ARGS]", 1, SIZE_MAX,
     FOR_GUEST | FOR_CPU | FOR_CHECKS | FOR_FINDINGS | FOR_SEARCH, command_explore,
     "Search for an order of threads in which a program fails",
     "faultline explore --runs 5000 --report race.json ./queue_test"},
    {"scan", "PROGRAM", 1, 1, FOR_CPU | FOR_CHECKS | FOR_FINDINGS | FOR_SCAN, command_scan,
     "Without running: the instructions that a core lacks, and the largest frames",
     "faultline scan --cpu pi-zero ./player"},
    {"diff", "OLD NEW", 2, 2, 0, command_diff,
     "Compare two builds by function: code, frame sizes and debug info",
     "faultline diff old/libparser.a new/libparser.a"},
    {"dump", "FILE.dmp [PROGRAM]", 1, 2, 0, command_dump, "Explain a Luma3DS crash dump",
     "faultline dump crash_dump_00000000.dmp game.elf"},
};

const size_t command_count = COUNT_OF(commands);

const Command *command_named(const char *name)
{
    for (size_t i = 0; i < command_count; i++) {
        if (strcmp(commands[i].name, name) == 0)
            return &commands[i];
    }
    return NULL;
}
