/* Reads all of a stripped program's code once, for the recognisers. */
#include "core/program/allocators/summary.h"

#include "core/base/containers.h"
#include "core/program/code/forwarder.h"
#include "core/program/code/walk.h"

#include <string.h>

enum {
    MUSL_LARGEST_SMALL_BLOCK = 131051, /* a larger one gets a mapping of its own */
    LARGEST_OBJECT = 4096,
};

static const struct {
    Signature signature;
    const char *text;
} glibc_messages[] = {
    {SIGNATURE_REALLOC, "realloc(): invalid pointer"},
    {SIGNATURE_MEMALIGN, "_mid_memalign"},
    {SIGNATURE_FREES_CHUNK, "free(): invalid size"},
    {SIGNATURE_FREES_CHUNK, "munmap_chunk(): invalid pointer"},
};

typedef struct SummaryBuilder {
    const Listing *listing;
    Walk walk;
    CodeSummary summaries;
    GuestAddr *entries; /* places within functions that others jump to; an stb_ds array */
} SummaryBuilder;

static unsigned signatures_of_constant(const Listing *listing, uint64_t constant)
{
    if (constant == MUSL_LARGEST_SMALL_BLOCK)
        return BIT(SIGNATURE_MUSL_THRESHOLD);
    Bytes bytes = symbol_table_bytes(listing->symbols, constant);
    for (size_t i = 0; bytes.size && i < COUNT_OF(glibc_messages); i++) {
        const char *text = glibc_messages[i].text;
        if (bytes.data[0] == (uint8_t)text[0] && bytes.size > strlen(text) &&
            memcmp(bytes.data, text, strlen(text) + 1) == 0)
            return BIT(glibc_messages[i].signature);
    }
    return 0;
}

/* `address` has its Thumb bit. */
static Forwarder stub_at(const Listing *listing, GuestAddr address)
{
    const InstructionSet isa = listing->arch == ARCH_AARCH64 ? ISA_A64
                               : address & 1                 ? ISA_THUMB
                                                             : ISA_ARM;
    const Bytes bytes = symbol_table_bytes(listing->symbols, align_down(address, 2));
    return forwarder_at(isa, align_down(address, 2), bytes);
}

/* Returns what a call of `target` comes to, past any stubs. */
static GuestAddr note_stubs(SummaryBuilder *builder, GuestAddr target, bool is_sized)
{
    const unsigned most_stubs = 3;
    Forwarder next;
    for (unsigned i = 0; i < most_stubs && (next = stub_at(builder->listing, target)).target;
         i++, target = next.target) {
        const GuestAddr key = align_down(target, 2);
        if (hmgeti(builder->summaries.stubs, key) < 0)
            hmputs(builder->summaries.stubs,
                   ((Stub){key, .target = align_down(next.target, 2), .size = next.size}));
        Stub *stub = hmgetp(builder->summaries.stubs, key);
        stub->uses += i == 0;
        stub->sized_uses += i == 0 && is_sized;
    }
    return align_down(target, 2);
}

static void note_transfer(SummaryBuilder *builder, const Function *function,
                          FunctionSummary *summary, bool is_sized)
{
    const Listing *listing = builder->listing;
    const Effect *effect = &builder->walk.effect;
    const bool calls = effect->control == CONTROL_CALL;
    summary->calls_by_pointer |= calls && !effect->target;
    if (!effect->target ||
        (!calls && effect->target - function->start < function->end - function->start))
        return;
    const GuestAddr target = note_stubs(builder, effect->target, is_sized);
    const Function *callee = listing_function_at(listing, target);
    if (!callee)
        return;
    if (calls)
        arrput(summary->callees, (size_t)(callee - listing->functions));
    else if (callee != function)
        arrput(summary->jumped_to, (size_t)(callee - listing->functions));
    if (callee != function && callee->start != target)
        arrput(builder->entries, target);
}

/* `ldrb` or `strb` at 3 bytes below a register. */
static unsigned signatures_of_instruction(const Instruction *instruction)
{
    static const struct {
        uint32_t mask, load, store;
    } patterns[] = {[ISA_ARM] = {0x0ff00fff, 0x05500003, 0x05400003},
                    [ISA_THUMB] = {0xfff00fff, 0xf8100c03, 0xf8000c03},
                    [ISA_A64] = {0xfffffc00, 0x385fd000, 0x381fd000}};
    const uint32_t bits = instruction->encoding & patterns[instruction->isa].mask;
    return bits == patterns[instruction->isa].load    ? BIT(SIGNATURE_READS_SLOT)
           : bits == patterns[instruction->isa].store ? BIT(SIGNATURE_WRITES_SLOT)
                                                      : 0;
}

static void read_function(SummaryBuilder *builder, const Function *function)
{
    const unsigned just_before = 5;
    Walk *walk = &builder->walk;
    FunctionSummary summary = {function->start, .size = function->end - function->start};
    unsigned size_age = just_before;
    for (walk_start(walk, builder->listing, function); walk_next(walk); size_age++) {
        const Effect *effect = &walk->effect;
        const Value *result = &walk->registers[effect->rd];
        const bool is_constant = effect->rd != REG_NONE && result->kind == VALUE_CONSTANT;
        if (is_constant && result->number > LARGEST_OBJECT)
            summary.signatures |= signatures_of_constant(builder->listing, result->number);
        if (effect->rd == 1)
            size_age = is_constant && result->number <= LARGEST_OBJECT ? 0 : just_before;
        summary.signatures |= signatures_of_instruction(&walk->instruction);
        if (effect->control != CONTROL_NEXT) {
            note_transfer(builder, function, &summary, size_age < just_before);
            size_age = just_before;
        }
    }
    arrput(builder->summaries.all, summary);
}

/* Without unwind tables, a `push` that follows a function's first test looks like another start. */
static void join_fragments(Listing *listing, Walk *walk)
{
    const uint64_t largest_fragment = 16;
    size_t kept = 0;
    bool runs_on = false;
    for (size_t i = 0; i < arrlenu(listing->functions); i++) {
        const Function function = listing->functions[i];
        if (runs_on && listing->functions[kept - 1].end == function.start) {
            listing->functions[kept - 1].end = listing->function_spans[kept - 1].end = function.end;
            runs_on = false;
            continue;
        }
        listing->function_spans[kept] = listing->function_spans[i];
        listing->functions[kept++] = function;
        runs_on = listing->arch == ARCH_ARM && function.end - function.start <= largest_fragment;
        GuestAddr decoded_to = function.start;
        for (walk_start(walk, listing, &function); runs_on && walk_next(walk);) {
            runs_on = !effect_ends_block(&walk->effect) && walk->effect.control != CONTROL_CALL;
            decoded_to = walk->next;
        }
        runs_on &= decoded_to == function.end;
    }
    arrsetlen(listing->functions, kept);
    arrsetlen(listing->function_spans, kept);
}

static void note_caller(FunctionSummary *all, const size_t *used, GuestAddr caller)
{
    for (size_t i = 0; i < arrlenu(used); i++) {
        all[used[i]].first_caller = all[used[i]].first_caller ?: caller;
        all[used[i]].last_caller = caller;
    }
}

static void read_functions(SummaryBuilder *builder)
{
    const Listing *listing = builder->listing;
    for (size_t i = 0; listing->decodable && i < arrlenu(listing->functions); i++)
        read_function(builder, &listing->functions[i]);
}

/*
 * A function that is only ever jumped to has been listed as part of the one before it. That matters
 * only where there is a signature. Returns whether any was split off.
 */
static bool split_at_entries(Listing *listing, const SummaryBuilder *builder)
{
    GuestAddr *starts = NULL;
    for (size_t i = 0; i < arrlenu(builder->entries); i++) {
        const Function *function = listing_function_at(listing, builder->entries[i]);
        if (builder->summaries.all[function - listing->functions].signatures)
            arrput(starts, builder->entries[i]);
    }
    const bool splits = starts != NULL;
    for (size_t i = 0; i < arrlenu(starts); i++) {
        const size_t index = (size_t)(listing_function_at(listing, starts[i]) - listing->functions);
        const Function rest = {starts[i], listing->functions[index].end, NULL};
        if (listing->functions[index].start == rest.start)
            continue;
        listing->functions[index].end = listing->function_spans[index].end = rest.start;
        arrins(listing->functions, index + 1, rest);
        arrins(listing->function_spans, index + 1, ((Span){.start = rest.start, .end = rest.end}));
    }
    arrfree(starts);
    return splits;
}

CodeSummary summarise_code(Module *module)
{
    Listing *listing = listing_create(module);
    SummaryBuilder builder = {.listing = listing};
    if (listing->decodable)
        join_fragments(listing, &builder.walk);
    read_functions(&builder);
    if (split_at_entries(listing, &builder)) {
        code_summary_free(&builder.summaries);
        read_functions(&builder);
    }
    for (FunctionSummary *all = builder.summaries.all, *at = all; at < all + arrlenu(all); at++) {
        note_caller(all, at->callees, at->start);
        note_caller(all, at->jumped_to, at->start);
    }
    walk_release(&builder.walk);
    listing_destroy(listing);
    arrfree(builder.entries);
    return builder.summaries;
}

void code_summary_free(CodeSummary *summaries)
{
    for (size_t i = 0; i < arrlenu(summaries->all); i++) {
        arrfree(summaries->all[i].callees);
        arrfree(summaries->all[i].jumped_to);
    }
    arrfree(summaries->all);
    hmfree(summaries->stubs);
}
