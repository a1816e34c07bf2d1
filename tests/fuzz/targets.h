/* What the fuzz targets share. scripts/fuzz runs them. */
#pragma once

#include "frontend/cli/settings.h"

typedef void FuzzTarget(const uint8_t *data, size_t size);

/* programs.c */
FuzzTarget fuzz_program, fuzz_scan, fuzz_diff;
/* formats.c */
FuzzTarget fuzz_romfs, fuzz_dump, fuzz_recording, fuzz_script;
/* gdb.c */
FuzzTarget fuzz_gdb;
/* linux_calls.c and horizon_calls.c */
FuzzTarget fuzz_arm_calls, fuzz_arm64_calls, fuzz_3ds_calls;
/* gpu.c */
FuzzTarget fuzz_gpu;
FuzzTarget fuzz_sound;

enum {
    INSTRUCTION_LIMIT = 20000
};

/* Ends the process, and keeps the input as a finding. */
#define REQUIRE(condition) ((condition) ? (void)0 : fatal("not so: %s", #condition))

/* The path of a file that holds these bytes, until the next call. */
const char *file_holding(const void *data, size_t size);

/* A short, seeded run in the throwaway layer. */
RunOptions throwaway_options(const char *program);
/* As run_start, but libFuzzer keeps its signals. */
Run *start_guest(const RunOptions *options);
/* Writes the report on a run in every format, to nowhere. */
void render_report(Machine *machine);

/* confinement.c: ends the process unless it is cut off as scripts/fuzz does it. */
void require_confinement(void);
/* Aborts if anything has appeared in the working directory. */
void require_untouched_host(void);
/* Aborts unless the throwaway layer is on, and holds back files, sockets and signals. */
void require_throwaway(const Run *run);
