/* Targets whose input is some other file. */
#include "tests/fuzz/targets.h"

#include "core/base/alloc.h"
#include "core/debug/replay/replay.h"
#include "core/explain/postmortem/luma_dump.h"
#include "hle/horizon/files/romfs_format.h"
#include "hle/horizon/script/steps.h"

#include <stdlib.h>
#include <string.h>
#include <zstd.h>

/* A 3DS program that has not begun, put back after each input. */
static Run *handheld(void)
{
    static RunOptions options;
    static Run *run;
    if (run) {
        run_reset(run);
        return run;
    }
    options = throwaway_options("../guests/3ds");
    REQUIRE(run = start_guest(&options));
    run_save(run);
    return run;
}

void fuzz_romfs(const uint8_t *data, size_t size)
{
    RomFsHeader header;
    if (size < sizeof header)
        return;
    memcpy(&header, data, sizeof header);
    if (romfs_check_header(&header, size) || header.data_offset > size)
        return;
    uint8_t *tables = memcpy(alloc_resize(NULL, header.data_offset), data, header.data_offset);
    romfs_check_tables(tables, size);
    free(tables);
}

void fuzz_dump(const uint8_t *data, size_t size)
{
    LumaDump dump;
    Failure failure;
    if (!luma_dump_parse(data, size, "input", &dump, &failure))
        return;
    Machine *machine = handheld()->machine;
    findings_add(machine, luma_dump_explain(&dump, machine));
    render_report(machine);
}

static void replay_file(const char *path)
{
    Failure failure;
    Replay *replay = replay_open(path, platforms, &(MachineOptions){0}, NULL, &failure);
    if (!replay)
        return;
    replay_run(replay, (RunUntil){.instructions = INSTRUCTION_LIMIT});
    if (replay_state(replay) == REPLAY_REPLACED) {
        replay_next_program(replay);
        replay_run(replay, (RunUntil){.instructions = INSTRUCTION_LIMIT});
    }
    if (replay_state(replay) == REPLAY_ENDED)
        render_report(replay_machine(replay));
    replay_close(replay);
}

/* No change to a compressed frame survives its checksum, so the input is also tried as records. */
void fuzz_recording(const uint8_t *data, size_t size)
{
    enum {
        HEADER_SIZE = 18
    };
    replay_file(file_holding(data, size));
    if (size < HEADER_SIZE)
        return;
    size_t capacity = ZSTD_compressBound(size);
    uint8_t *file = memcpy(alloc_resize(NULL, HEADER_SIZE + capacity), data, HEADER_SIZE);
    size = ZSTD_compress(file + HEADER_SIZE, capacity, data + HEADER_SIZE, size - HEADER_SIZE, -1);
    replay_file(file_holding(file, HEADER_SIZE + size));
    free(file);
}

void fuzz_script(const uint8_t *data, size_t size)
{
    Arena *arena = arena_create();
    Steps steps = {0};
    Failure failure;
    char *text = memcpy(alloc_zeroed(size + 1, 1), data, size);
    bool is_a_press = steps_parse_presses(arena, (const char *[]){text}, 1, &steps, &failure);
    steps = (Steps){0};
    bool is_a_script = steps_parse_script(arena, "input", text, size, &steps, &failure);
    REQUIRE(!is_a_press || !is_a_script);
    REQUIRE(is_a_script || strstr(failure.message, "input"));
    free(text);
    arena_destroy(arena);
}
