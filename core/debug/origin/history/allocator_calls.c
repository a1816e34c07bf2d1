/* Hooks the allocators' functions, and pairs each entry with its return. */
#include "core/debug/origin/history/allocator_calls.h"

#include "core/base/containers.h"

enum {
    FIRST_OVERTIME = 256,
    LONGEST_CALL = 1 << 24, /* a call that is open at the end is followed so far */
};

typedef struct OpenHeapCall {
    HeapCall logged;
    FunctionCall call;
    AllocatorRequest request;
} OpenHeapCall;

typedef struct AllocatorCalls {
    Tool *tool;
    struct {
        GuestAddr key;
        const AllocatorFunction *value;
    } * functions;
    AllocatorEntry recent[16];  /* by address */
    HeapCallListener *listener; /* or NULL */
    void *context;
    uint64_t end;
    OpenHeapCall *open; /* at most one for each thread */
} AllocatorCalls;

static bool wants_function(Tool *tool, GuestAddr pc)
{
    AllocatorCalls *calls = tool->data;
    return calls->listener && hmgeti(calls->functions, pc) >= 0;
}

static const AllocatorFunction *function_at(AllocatorCalls *calls, GuestAddr pc)
{
    AllocatorEntry *recent = &calls->recent[(pc >> 4 ^ pc >> 8) % COUNT_OF(calls->recent)];
    if (recent->address != pc)
        *recent = (AllocatorEntry){pc, hmget(calls->functions, pc)};
    return recent->function;
}

static OpenHeapCall *open_call_of(const AllocatorCalls *calls, const GuestThread *thread)
{
    for (size_t i = arrlenu(calls->open); i-- > 0;) {
        if (calls->open[i].logged.thread == thread->id)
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

/* A call that an exception has ended is still listed as open, but lies deeper in the stack. */
static bool is_within(const FunctionCall *call, const FunctionCall *outer)
{
    return outer->sp > call->sp ||
           (outer->sp == call->sp && outer->return_address == call->return_address &&
            outer->function != call->function);
}

static void function_entered(Tool *tool, GuestThread *thread, const FunctionCall *call)
{
    AllocatorCalls *calls = tool->data;
    const uint64_t now = tool->machine->instructions;
    OpenHeapCall *outer = open_call_of(calls, thread);
    if (!calls->listener || now >= calls->end || (outer && is_within(call, &outer->call)))
        return;
    if (outer) {
        outer->logged.returned = now;
        outer->logged.has_thrown = true;
        close_call(calls, outer);
    }
    const AllocatorFunction *function = function_at(calls, call->function);
    OpenHeapCall *open = arraddnptr(calls->open, 1);
    open->call = *call;
    open->request = allocator_request(function, &thread->regs);
    open->logged = (HeapCall){now,
                              UINT64_MAX,
                              function,
                              open->request.block,
                              .size = open->request.size,
                              .return_address = call->return_address,
                              .thread = thread->id,
                              .allocates = open->request.allocates};
}

static void function_returned(Tool *tool, GuestThread *thread, const FunctionCall *call)
{
    AllocatorCalls *calls = tool->data;
    const Machine *machine = tool->machine;
    OpenHeapCall *open = open_call_of(calls, thread);
    if (!open || open->call.sp != call->sp || open->call.return_address != call->return_address)
        return;
    open->logged.returned = machine->instructions;
    open->logged.result =
        allocator_result(&open->request, thread->regs.r[0], machine->memory, machine->target.arch);
    close_call(calls, open);
}

static const ToolType calls_tool = {"allocator calls", sizeof(AllocatorCalls),
                                    .needs_only_arguments = true,
                                    .events = {.wants_function = wants_function,
                                               .function_entered = function_entered,
                                               .function_returned = function_returned}};

bool allocator_calls_exist(Past *past)
{
    if (!past->allocator_calls) {
        Machine *machine = past->machine;
        Tool *tool = machine_attach(machine, &calls_tool, NULL);
        AllocatorCalls *calls = past->allocator_calls = tool->data;
        calls->tool = tool;
        AllocatorEntry *entries =
            allocators_find(machine->symbols, machine->memory, machine->target.arch);
        for (size_t i = 0; i < arrlenu(entries); i++)
            hmput(calls->functions, entries[i].address, entries[i].function);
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

void allocator_calls_listen(Past *past, uint64_t end, HeapCallListener *listener, void *context)
{
    allocator_calls_exist(past);
    past->allocator_calls->end = end;
    past->allocator_calls->context = context;
    set_listener(past, listener);
}

/* The instruction after a call may be the one that crashed, so its probe has not run. */
static void notice_last_returns(Past *past)
{
    AllocatorCalls *calls = past->allocator_calls;
    for (size_t i = arrlenu(calls->open); i-- > 0;) {
        const FunctionCall call = calls->open[i].call;
        GuestThread *thread = machine_thread_with_id(past->machine, calls->open[i].logged.thread);
        if (thread && thread->regs.sp == call.sp &&
            thread->regs.pc == (call.return_address & ~(GuestAddr)1))
            function_returned(calls->tool, thread, &call);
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
