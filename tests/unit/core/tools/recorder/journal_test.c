/* A plain journal gives back what it was given, whichever form it stored that in. */
#include "core/base/random.h"
#include "core/tools/recorder/journal.h"

#include <criterion/criterion.h>
#include <string.h>

enum {
    CALLS = 20000,
    BUFFERS = 11,
    LARGEST = 300,
};

typedef struct Call {
    uint64_t instructions, r0_change;
    uint16_t hash;
    GuestAddr address;
    size_t size;
    const uint8_t *bytes;
} Call;

typedef struct Program {
    uint64_t random;
    uint8_t buffers[BUFFERS][LARGEST];
} Program;

/* Most calls change a few bytes of one of the first buffers. */
static Call next_call(Program *program)
{
    static const size_t sizes[BUFFERS] = {4, 128, 256, 16, 1, 104, 7, LARGEST, 8, 260, 12};
    uint64_t *random = &program->random;
    const size_t index = random_below(random, random_below(random, 4) ? 4 : BUFFERS);
    const size_t size = sizes[random_below(random, 50) ? index : random_below(random, BUFFERS)];
    for (size_t left = random_below(random, random_below(random, 50) ? 3 : size); left; left--)
        program->buffers[index][random_below(random, size)] = (uint8_t)random_next(random);
    Call call = {.address = 0x7000 + 0x1000 * index, size, program->buffers[index]};
    call.instructions = random_below(random, 1000);
    call.r0_change = random_next(random) >> call.instructions % 64;
    call.hash = (uint16_t)random_next(random);
    return call;
}

Test(journal, short_records_read_back_whole_and_save_room)
{
    Journal *journal = journal_create_plain();
    Program program = {.random = 1};
    size_t written = 0;
    for (size_t i = 0; i < CALLS; i++) {
        const Call call = next_call(&program);
        journal_add_call(journal, 3, call.instructions, call.hash, call.r0_change);
        journal_add_write(journal, call.address, call.bytes, call.size);
        written += call.size;
    }
    journal_flush(journal);
    cr_assert_lt(journal_bytes_in_memory(journal), written * 3 / 4);

    JournalCursor cursor = {0};
    Record record;
    program = (Program){.random = 1};
    for (size_t i = 0; i < CALLS; i++) {
        const Call call = next_call(&program);
        const uint64_t run[RECORD_NUMBERS] = {3,         call.instructions, RUN_CALLED_SYSTEM,
                                              call.hash, call.r0_change,    HASH_OF_CALL};
        cr_assert(journal_read(journal, &cursor, &record) == JOURNAL_RECORD);
        cr_assert(record.kind == RECORD_RUN && memcmp(record.numbers, run, sizeof run) == 0);
        cr_assert(journal_read(journal, &cursor, &record) == JOURNAL_RECORD);
        cr_assert(record.kind == RECORD_WRITE && record.numbers[0] == call.address);
        cr_assert(record.size == call.size && memcmp(record.bytes, call.bytes, call.size) == 0);
    }
    cr_assert(journal_read(journal, &cursor, &record) == JOURNAL_END);
    journal_destroy(journal);
}
