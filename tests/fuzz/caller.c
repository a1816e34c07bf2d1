/* Starts an idle guest, and makes the calls that a fuzzer's input chooses. */
#include "tests/fuzz/caller.h"

#include <string.h>

enum {
    CODE = 0x06000000, /* for each number, its SVC and an endless loop */
    STUB_SIZE = 8,
    IDLE = CODE + 4,
    SCRATCH = 0x06100000,
    SCRATCH_SIZE = 16 * GUEST_PAGE_SIZE,
    SCRATCH_END = SCRATCH + SCRATCH_SIZE,
    LONGEST_STRUCTURE = 16,
    DEEPEST_STRUCTURE = 2,
};

static void map(GuestMemory *memory, GuestAddr start, GuestAddr end, Permissions permissions)
{
    Region region = {.start = start, .end = end, .permissions = permissions, .name = "fuzzing"};
    REQUIRE(mem_map(memory, &region, -1) == 0);
}

/* Describing a call reads its arguments too. */
static void start(Caller *caller, const char *program)
{
    caller->options = throwaway_options(program);
    caller->options.machine.traces = EVENT_BIT(EVENT_SYSCALL) | EVENT_BIT(EVENT_IPC);
    REQUIRE(caller->run = start_guest(&caller->options));
    Machine *machine = caller->run->machine;
    map(machine->memory, CODE, CODE + GUEST_PAGE_SIZE, PERM_RX);
    map(machine->memory, SCRATCH, SCRATCH_END, PERM_RW);
    for (uint32_t number = 0; number <= UINT8_MAX; number++) {
        const uint32_t stubs[][2] = {[ARCH_ARM] = {0xef000000 | number, 0xeafffffe},
                                     [ARCH_AARCH64] = {0xd4000001 | number << 5, 0x14000000}};
        REQUIRE(mem_poke(machine->memory, CODE + number * STUB_SIZE, stubs[machine->target.arch],
                         STUB_SIZE));
    }
    registers_jump(&machine->threads[0]->regs, machine->target.arch, IDLE);
    run_save(caller->run);
}

void caller_begin(Caller *caller, const char *program, const uint8_t *data, size_t size)
{
    if (!caller->run)
        start(caller, program);
    run_reset(caller->run);
    scheduler_run(caller->run->scheduler, (RunUntil){.instructions = 1});
    caller->input = reader_of(data, size);
    caller->unused = SCRATCH;
    caller->result_count = 0;
    memset(caller->results, 0, sizeof caller->results);
}

Task *caller_next(Caller *caller)
{
    const Run *run = caller->run;
    bool goes_on = reader_left(&caller->input) && run->machine->outcome.kind == OUTCOME_RUNNING;
    return goes_on ? scheduler_current(run->scheduler) : NULL;
}

bool caller_call(Caller *caller, Task *task, uint8_t number)
{
    Machine *machine = caller->run->machine;
    const uint32_t id = task->thread->id;
    registers_jump(&task->thread->regs, machine->target.arch, CODE + number * STUB_SIZE);
    /* Enough to return from a signal handler that is itself one of the calls. */
    scheduler_run(caller->run->scheduler, (RunUntil){.instructions = machine->instructions + 8});
    return machine_thread_with_id(machine, id) != NULL;
}

void caller_end(Caller *caller)
{
    scheduler_end_stuck(caller->run->scheduler, OUTCOME_LIMIT, "the input has ended", NULL);
    run_to_end(caller->run);
    render_report(caller->run->machine);
}

GuestAddr caller_place(Caller *caller, const void *data, size_t size)
{
    GuestAddr address = caller->unused;
    caller->unused += align_up(size + 2, 16);
    /* The guest may have unmapped it, and the pointer is then a bad one. */
    return mem_poke(caller->run->machine->memory, address, data, size) ? address : SCRATCH;
}

void caller_remember(Caller *caller, uint64_t result)
{
    caller->results[caller->result_count++ % REMEMBERED_RESULTS] = result;
}

static GuestAddr place_word(Caller *caller, bool is_wide)
{
    size_t count = 1;
    while (caller->words[count])
        count++;
    const char *word = caller->words[caller_byte(caller) % count];
    uint16_t wide[64];
    for (size_t i = 0; is_wide && i <= strlen(word); i++)
        wide[i] = (uint8_t)word[i];
    size_t size = (strlen(word) + 1) * (1 + is_wide);
    caller_remember(caller, size);
    return caller_place(caller, is_wide ? (const void *)wide : word, size);
}

// NOLINTNEXTLINE(misc-no-recursion): to DEEPEST_STRUCTURE
static uint64_t choose(Caller *caller, unsigned depth)
{
    const unsigned choice = caller_byte(caller), detail = choice / 16;
    switch (choice % 16) {
    case 0:
    case 1:
        return detail;
    case 2:
        return caller_byte(caller);
    case 3:
        return -(uint64_t)detail;
    case 4:
        return (1ULL << caller_byte(caller) % 64) - detail % 2;
    case 5:
        return read_unsigned(&caller->input, 1U << detail % 4);
    case 6:
        return caller->numbers[caller_byte(caller) % caller->number_count];
    case 7:
        return caller->results[(caller->result_count - 1 - detail) % REMEMBERED_RESULTS];
    case 8:
        return SCRATCH + detail * GUEST_PAGE_SIZE;
    case 9:
        return detail % 2 ? SCRATCH_END - detail : IDLE;
    case 10:
        return (uint64_t)detail * GUEST_PAGE_SIZE;
    case 11:
        return place_word(caller, detail == 15);
    case 12: {
        Reader bytes = read_part(&caller->input, 4 * detail);
        return caller_place(caller, bytes.overrun ? "" : (const void *)bytes.at,
                            reader_left(&bytes));
    }
    default:
        break;
    }
    uint8_t structure[LONGEST_STRUCTURE * sizeof(uint64_t)];
    const size_t width = choice % 16 == 13 ? 4 : arch_word_size(caller->run->machine->target.arch);
    const size_t count = depth < DEEPEST_STRUCTURE ? detail : 0;
    for (size_t i = 0; i < count; i++)
        memcpy(structure + i * width, &(uint64_t){choose(caller, depth + 1)}, width);
    return caller_place(caller, structure, count * width);
}

uint64_t caller_value(Caller *caller)
{
    uint64_t value = choose(caller, 0);
    return caller->run->machine->target.arch == ARCH_ARM ? (uint32_t)value : value;
}
