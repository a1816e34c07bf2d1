/*
 * Probes the allocators' functions, and pairs each entry with its return: the arrival at the return
 * address with the same SP. A run can make ten million calls in a second, so it uses entry probes,
 * which cost a fraction of the machine's function hooks.
 */
#include "core/debug/origin/history/allocator_calls.h"

#include "core/base/address_filter.h"
#include "core/base/containers.h"
#include "core/memory/fetch.h"
#include "core/program/code/effect.h"

#include <string.h>

enum {
    LONGEST_WRAPPER = 6, /* in instructions */
    FIRST_OVERTIME = 256,
    LONGEST_CALL = 1 << 24, /* a call that is open at the end is followed so far */
};

typedef struct OpenHeapCall {
    HeapCall logged;
    GuestAddr pc, sp; /* at its entry */
    GuestAddr result_place;
} OpenHeapCall;

typedef struct AllocatorCalls {
    Machine *machine;
    struct {
        GuestAddr key;
        const AllocatorFunction *value;
    } * functions;
    struct {
        GuestAddr key;
        bool value;
    } * returns;                   /* the addresses that calls have had to return to */
    GuestAddr recent_returns[256]; /* some of those */
    AddressFilter probed;          /* has all in both maps */
    HeapCallListener *listener;    /* or NULL */
    HeapCallDetail detail;
    void *context;
    uint64_t end;
    OpenHeapCall *open; /* at most one for each thread */
    Registers arguments;
    HeapCall release; /* the latest */
} AllocatorCalls;

static GuestAddr without_thumb_bit(GuestAddr address)
{
    return address & ~(GuestAddr)1;
}

/* The exact moment is slow to get. */
static uint64_t moment_of(const AllocatorCalls *calls)
{
    return calls->detail == HEAR_CALLS ? machine_running_instructions(calls->machine)
                                       : calls->machine->instructions;
}

static OpenHeapCall *open_call_of(const AllocatorCalls *calls, uint32_t thread)
{
    for (size_t i = arrlenu(calls->open); i-- > 0;) {
        if (calls->open[i].logged.thread == thread)
            return &calls->open[i];
    }
    return NULL;
}

static void close_call(AllocatorCalls *calls, OpenHeapCall *open)
{
    calls->listener(calls->context, &open->logged);
    if (open != &arrlast(calls->open))
        *open = arrlast(calls->open);
    (void)arrpop(calls->open);
}

/*
 * A call that an exception has ended is still listed as open, but lies deeper in the stack. An
 * instruction that is retried is heard of twice.
 */
static bool is_within(const AllocatorCalls *calls, const FunctionEntry *entry,
                      const OpenHeapCall *outer)
{
    return outer->sp > entry->sp ||
           (outer->sp == entry->sp && outer->logged.return_address == entry->return_address &&
            (outer->pc != entry->pc ||
             (calls->detail == HEAR_CALLS && outer->logged.entered == moment_of(calls))));
}

/* No trace runs through a return, so the code that is running does not hold the old translation. */
static void probe_return(AllocatorCalls *calls, GuestAddr address)
{
    GuestAddr *recent = &calls->recent_returns[address / 2 % COUNT_OF(calls->recent_returns)];
    if (*recent == address)
        return;
    *recent = address;
    if (hmget(calls->returns, address))
        return;
    hmput(calls->returns, address, true);
    address_filter_add(&calls->probed, address);
    machine_retranslate(calls->machine, address);
}

/* False if the entry lies within the thread's open call. Otherwise that call is over. */
static bool is_outermost(AllocatorCalls *calls, const FunctionEntry *entry, uint32_t thread)
{
    OpenHeapCall *outer = open_call_of(calls, thread);
    if (outer && is_within(calls, entry, outer))
        return false;
    if (outer) {
        outer->logged.returned = moment_of(calls);
        outer->logged.has_thrown = true;
        close_call(calls, outer);
    }
    return true;
}

static void on_entry(void *context, const void *function, const FunctionEntry *entry)
{
    AllocatorCalls *calls = context;
    const uint32_t thread = machine_running_thread_id(calls->machine);
    if (!calls->listener || !is_outermost(calls, entry, thread))
        return;
    const uint64_t now = moment_of(calls);
    if (now >= calls->end)
        return;
    /* Word by word, since the host stalls on a wider read of what has just been written. */
    const volatile FunctionEntry *words = entry;
    for (size_t i = 0; i < COUNT_OF(entry->arguments); i++)
        calls->arguments.r[i] = words->arguments[i];
    OpenHeapCall *open = arraddnptr(calls->open, 1);
    open->pc = words->pc;
    open->sp = words->sp;
    const AllocatorRequest decoded = allocator_request(function, &calls->arguments);
    const volatile AllocatorRequest *request = &decoded;
    open->result_place = request->result_place;
    open->logged = (HeapCall){now,
                              UINT64_MAX,
                              function,
                              request->frees ? request->block : 0,
                              .size = request->size,
                              .return_address = words->return_address,
                              .thread = thread,
                              .allocates = request->allocates};
    probe_return(calls, without_thumb_bit(entry->return_address));
}

/* For a function that only frees, where only blocks are wanted. */
static void on_release(void *context, const void *number, const FunctionEntry *entry)
{
    AllocatorCalls *calls = context;
    if (arrlenu(calls->open) &&
        !is_outermost(calls, entry, machine_running_thread_id(calls->machine)))
        return;
    if (calls->listener && calls->machine->instructions < calls->end) {
        calls->release.entered = calls->machine->instructions;
        calls->release.block = entry->arguments[*(const size_t *)number];
        calls->listener(calls->context, &calls->release);
    }
}

/* As newlib's `malloc` jumps to `_malloc_r`. */
static bool jumps_to_namesake(AllocatorCalls *calls, const AllocatorFunction *function,
                              Instruction instruction)
{
    for (int left = LONGEST_WRAPPER; left; left--) {
        const Effect effect = instruction_effect(&instruction);
        if (effect.control != CONTROL_NEXT) {
            const AllocatorFunction *next =
                hmget(calls->functions, without_thumb_bit(effect.target));
            return effect.control == CONTROL_JUMP && !effect.conditional && next &&
                   strcmp(next->name, function->name) == 0;
        }
        if (!instruction_fetch(calls->machine->memory, instruction.isa,
                               instruction.address + instruction.size, &instruction))
            break;
    }
    return false;
}

static void probe_entry(AllocatorCalls *calls, const AllocatorFunction *function, Probes *probes)
{
    static const size_t argument_numbers[] = {0, 1, 2, 3};
    const char *letters = function->arguments, *block = strchr(letters, 'p');
    if (calls->detail == HEAR_CALLS || !block || strchr(letters, 's'))
        probes_on_entry(probes, (EntryProbe){on_entry, calls, function});
    else
        probes_on_entry(probes,
                        (EntryProbe){on_release, calls, &argument_numbers[block - letters]});
}

static void close_if_returned(AllocatorCalls *calls, OpenHeapCall *open, const FunctionEntry *place,
                              uint64_t now)
{
    const Machine *machine = calls->machine;
    if (open->sp != place->sp || without_thumb_bit(open->logged.return_address) != place->pc)
        return;
    open->logged.returned = now;
    const AllocatorRequest request = {open->logged.allocates, .result_place = open->result_place};
    open->logged.result =
        allocator_result(&request, place->arguments[0], machine->memory, machine->target.arch);
    close_call(calls, open);
}

static void on_return(void *context, const void *function, const FunctionEntry *place)
{
    (void)function;
    AllocatorCalls *calls = context;
    OpenHeapCall *open = open_call_of(calls, machine_running_thread_id(calls->machine));
    if (open)
        close_if_returned(calls, open, place, moment_of(calls));
}

/* The probes of returns stay when nobody listens, as they cannot all be taken away cheaply. */
static void translating(Tool *tool, const Instruction *instruction, Probes *probes)
{
    AllocatorCalls *calls = tool->data;
    if (!address_filter_may_have(&calls->probed, instruction->address))
        return;
    if (hmget(calls->returns, instruction->address))
        probes_on_entry(probes, (EntryProbe){on_return, calls, NULL});
    const AllocatorFunction *function = hmget(calls->functions, instruction->address);
    if (function && calls->listener &&
        (calls->detail == HEAR_CALLS || !jumps_to_namesake(calls, function, *instruction)))
        probe_entry(calls, function, probes);
}

static const ToolType calls_tool = {"allocator calls", sizeof(AllocatorCalls), .retranslates = true,
                                    .events.translating = translating};

bool allocator_calls_exist(Past *past)
{
    if (!past->allocator_calls) {
        Machine *machine = past->machine;
        Tool *tool = machine_attach(machine, &calls_tool, NULL);
        AllocatorCalls *calls = past->allocator_calls = tool->data;
        calls->machine = machine;
        AllocatorEntry *entries =
            allocators_find(machine->symbols, machine->memory, machine->target.arch);
        for (size_t i = 0; i < arrlenu(entries); i++) {
            hmput(calls->functions, entries[i].address, entries[i].function);
            address_filter_add(&calls->probed, entries[i].address);
        }
        arrfree(entries);
    }
    return hmlenu(past->allocator_calls->functions) != 0;
}

/* Muting the tool instead would have all code translated again. */
static void set_listener(Past *past, HeapCallListener *listener)
{
    AllocatorCalls *calls = past->allocator_calls;
    calls->listener = listener;
    for (size_t i = 0; i < hmlenu(calls->functions); i++)
        machine_retranslate(past->machine, calls->functions[i].key);
}

void allocator_calls_listen(Past *past, uint64_t end, HeapCallDetail detail,
                            HeapCallListener *listener, void *context)
{
    allocator_calls_exist(past);
    past->allocator_calls->end = end;
    past->allocator_calls->detail = detail;
    past->allocator_calls->context = context;
    set_listener(past, listener);
}

/* The instruction after a call may be the one that crashed, so its probe has not run. */
static void notice_last_returns(Past *past)
{
    AllocatorCalls *calls = past->allocator_calls;
    for (size_t i = arrlenu(calls->open); i-- > 0;) {
        const GuestThread *thread =
            machine_thread_with_id(past->machine, calls->open[i].logged.thread);
        if (thread)
            close_if_returned(calls, &calls->open[i],
                              &(FunctionEntry){thread->regs.pc, thread->regs.sp,
                                               .arguments = {thread->regs.r[0]}},
                              past->machine->instructions);
    }
}

bool allocator_calls_stop(Past *past)
{
    AllocatorCalls *calls = past->allocator_calls;
    const Machine *machine = past->machine;
    bool is_whole = machine->instructions >= calls->end;
    for (uint64_t step = FIRST_OVERTIME; is_whole && arrlenu(calls->open) &&
                                         machine->instructions < past->end && step <= LONGEST_CALL;
         step *= 4)
        is_whole = past_run_on(past, min_u64(machine->instructions + step, past->end));
    if (is_whole && machine->instructions == past->end)
        notice_last_returns(past);
    while (arrlenu(calls->open))
        close_call(calls, &arrlast(calls->open));
    set_listener(past, NULL);
    return is_whole;
}
