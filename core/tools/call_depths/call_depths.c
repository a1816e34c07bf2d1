/* Keeps the depth of each place's deepest call, and the input that each call has read. */
#include "core/tools/call_depths/call_depths.h"

#include "core/base/containers.h"
#include "core/engine/engine.h"
#include "core/machine/stack/tracking.h"

#include <string.h>

enum {
    CACHE_SIZE = 1 << 12,
    MOST_SPANS = 1 << 14,
    MOST_COPIES = 16,
    /* A copy of the input is recognised by this many bytes, when one of its first few is read. */
    COMPARED_BYTES = 24,
    FIRST_BYTES = 16,
    /* String functions read whole words and vectors, and so run ahead of what they use. */
    WIDEST_READ = 4,
    LONGEST_CYCLE = 32,
};

typedef struct KnownSite {
    uint64_t key;    /* the id */
    uint64_t run;    /* the latest that made a call there */
    size_t place;    /* in that run's list */
    size_t function; /* an index into the map of them */
} KnownSite;

typedef struct KnownFunction {
    GuestAddr key;
    size_t open;
} KnownFunction;

typedef struct Activation {
    size_t place, function, calls_above;
    size_t start, end; /* of the input; `end` is 0 until it has read some */
} Activation;

typedef struct CallDepths {
    uint64_t run;
    bool listens;     /* muting the tool would have all code translated again */
    KnownSite *known; /* these two are stb_ds maps */
    KnownFunction *functions;
    uint32_t cache[CACHE_SIZE]; /* indices into the first, as a map is too slow for every call */
    CallSite *sites;            /* the rest are stb_ds arrays */
    Activation *open;
    const Stack *stack; /* that those are on */

    Bytes input;
    GuestAddr *copies;
    InputSpan *spans;
} CallDepths;

static const KnownSite *site_at(CallDepths *self, GuestAddr pc, GuestAddr function)
{
    const uint64_t odd = 0x9e3779b97f4a7c15, id = (pc * odd + function) * odd | 1;
    uint32_t *index = &self->cache[(id >> 32) % CACHE_SIZE];
    if (*index >= hmlenu(self->known) || self->known[*index].key != id) {
        if (hmgeti(self->functions, function) < 0)
            hmputs(self->functions, ((KnownFunction){function, 0}));
        const size_t number = hmgeti(self->functions, function);
        if (hmgeti(self->known, id) < 0)
            hmputs(self->known, ((KnownSite){id, UINT64_MAX, 0, number}));
        *index = (uint32_t)hmgeti(self->known, id);
    }
    KnownSite *known = &self->known[*index];
    if (known->run != self->run) {
        known->run = self->run;
        known->place = arrlenu(self->sites);
        arrput(self->sites, ((CallSite){.id = id, .function = function}));
    }
    return known;
}

static void widen(Activation *activation, size_t start, size_t end)
{
    activation->start = activation->end ? min_u64(activation->start, start) : start;
    activation->end = max_u64(activation->end, end);
}

static void close_calls(CallDepths *self, size_t still_open)
{
    while (arrlenu(self->open) && arrlast(self->open).calls_above >= still_open) {
        const Activation ended = arrpop(self->open);
        KnownFunction *function = &self->functions[ended.function];
        self->sites[ended.place].open--;
        function->open--;
        if (ended.end && arrlenu(self->spans) < MOST_SPANS)
            arrput(self->spans,
                   ((InputSpan){function->key, ended.start, ended.end, function->open > 0}));
        if (ended.end && arrlenu(self->open))
            widen(&arrlast(self->open), ended.start, ended.end);
    }
}

/* Only one stack's calls are kept, so a change of thread loses count of the levels so far. */
static size_t catch_up(CallDepths *self, const Stack *stack)
{
    const size_t calls = stack_depth(stack);
    close_calls(self, stack == self->stack ? calls : 0);
    self->stack = stack;
    return calls;
}

/* The innermost call has entered its function again. */
static void mark_cycle(CallDepths *self)
{
    const Activation *last = &arrlast(self->open);
    for (size_t back = 0; back < min_u64(arrlenu(self->open), LONGEST_CYCLE); back++) {
        if (back && (last - back)->function == last->function)
            return;
        self->sites[(last - back)->place].is_on_cycle = true;
    }
}

static void calling(Tool *tool, GuestThread *thread, GuestAddr pc, GuestAddr target)
{
    CallDepths *self = tool->data;
    if (!self->listens)
        return;
    const Stack *stack = machine_thread_stack(tool->machine, thread);
    const size_t calls = catch_up(self, stack);
    const KnownSite *known = site_at(self, pc, target);
    CallSite *site = &self->sites[known->place];
    arrput(self->open, ((Activation){known->place, known->function, .calls_above = calls}));
    site->levels = max_u64(site->levels, ++site->open);
    const size_t open = ++self->functions[known->function].open;
    site->function_levels = max_u64(site->function_levels, open);
    if (open > 1)
        mark_cycle(self);
    /* The caller's own call is at hand, whereas SP would have to be fetched from the engine. */
    OpenCall caller;
    const uint64_t depth =
        stack_open_call(stack, 0, 0, &caller) ? stack_spec(stack)->top - caller.sp : 0;
    if (depth >= site->depth) {
        site->depth = depth;
        site->stack = stack;
    }
}

/* Where in the input the byte at `address` comes from, or SIZE_MAX. */
static size_t offset_in_input(CallDepths *self, GuestMemory *memory, GuestAddr address)
{
    const Bytes input = self->input;
    uint8_t byte, start[COMPARED_BYTES];
    if (!mem_peek(memory, address, &byte, 1))
        return SIZE_MAX;
    for (size_t i = 0; i < arrlenu(self->copies); i++) {
        const uint64_t offset = address - self->copies[i];
        if (offset < input.size && input.data[offset] == byte)
            return offset;
    }
    const size_t compared = min_u64(input.size, sizeof start);
    for (size_t offset = 0; offset < min_u64(input.size, FIRST_BYTES); offset++) {
        if (input.data[offset] == byte && arrlenu(self->copies) < MOST_COPIES &&
            mem_peek(memory, address - offset, start, compared) &&
            memcmp(start, input.data, compared) == 0) {
            arrput(self->copies, address - offset);
            return offset;
        }
    }
    return SIZE_MAX;
}

static void on_read(void *context, GuestAddr address, unsigned size, Access access)
{
    (void)access;
    Tool *tool = context;
    CallDepths *self = tool->data;
    const size_t offset = offset_in_input(self, tool->machine->memory, address);
    if (offset == SIZE_MAX || size > WIDEST_READ)
        return;
    catch_up(self, machine_thread_stack(tool->machine, machine_current_thread(tool->machine)));
    if (arrlenu(self->open))
        widen(&arrlast(self->open), offset, min_u64(offset + size, self->input.size));
}

static void translating(Tool *tool, const Instruction *instruction, Probes *probes)
{
    (void)instruction;
    if (((const CallDepths *)tool->data)->input.data)
        probes_on_access(probes, ACCESS_READ, on_read, tool);
}

void call_depths_begin(Tool *tool, bool listens)
{
    CallDepths *self = tool->data;
    close_calls(self, 0);
    self->run++;
    self->listens = listens;
    arrsetlen(self->sites, 0);
    arrsetlen(self->copies, 0);
    arrsetlen(self->spans, 0);
}

const CallSite *call_depths_sites(const Tool *tool)
{
    return ((const CallDepths *)tool->data)->sites;
}

const CallSite *call_depths_find(const Tool *tool, uint64_t id)
{
    CallDepths *self = tool->data;
    const KnownSite *known = hmgetp_null(self->known, id);
    return known && known->run == self->run ? &self->sites[known->place] : NULL;
}

size_t call_depths_known(const Tool *tool)
{
    return hmlenu(((const CallDepths *)tool->data)->functions);
}

bool call_depths_knows(const Tool *tool, GuestAddr function)
{
    CallDepths *self = tool->data;
    return hmgeti(self->functions, function) >= 0;
}

void call_depths_follow(Tool *tool, Bytes input)
{
    CallDepths *self = tool->data;
    if (!self->input.data != !input.data)
        engine_retranslate_all();
    self->input = input;
}

const InputSpan *call_depths_input_spans(Tool *tool)
{
    CallDepths *self = tool->data;
    close_calls(self, 0);
    return self->spans;
}

static void stop(Tool *tool)
{
    CallDepths *self = tool->data;
    hmfree(self->known);
    hmfree(self->functions);
    arrfree(self->sites);
    arrfree(self->open);
    arrfree(self->copies);
    arrfree(self->spans);
}

const ToolType call_depths_tool = {
    "call-depths",
    .data_size = sizeof(CallDepths),
    .events = {.stop = stop, .translating = translating, .calling = calling},
};
