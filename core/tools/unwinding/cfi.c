/* Follows each unwind table from each instruction, and compares the result with the truth. */
#include "core/tools/unwinding/internal.h"

#include "core/base/containers.h"
#include "core/explain/diagnose/diagnose.h"
#include "core/explain/diagnose/phrase.h"
#include "core/program/code/unwind.h"
#include "core/program/unwind/outline.h"

#include <inttypes.h>
#include <string.h>

enum {
    MOST_RANGES = 8,        /* that one finding lists */
    SEARCHED_WORDS = 64,    /* at each end of a frame, for the return address */
    LONGEST_ROW = 4096,     /* bytes that are read to find how far a fault reaches */
    LONGEST_PROLOGUE = 256, /* bytes */
};

typedef struct Range {
    GuestAddr first, last;
    Phrase claim;
} Range;

/* One entry of one table, and what has been found about it. */
typedef struct Entry {
    const Span *span;
    TableKind kind;
    Outline outline;
    bool *was_right; /* by row */
    bool describes_epilogues;
    bool settled;
    Finding *finding; /* good only while the run's list still has it */
    Range *ranges;    /* in step with its notes */
} Entry;

struct CfiCheck {
    struct {
        const void *key; /* the entry's span */
        Entry *value;
    } * entries;
    struct {
        GuestAddr key;
        bool value;
    } * reported; /* by the start of the function, or else the call */
};

/* What a row concludes. */
typedef struct Claim {
    const OutlineRow *row;
    GuestAddr cfa;
    bool has_return_address;
    uint64_t return_address;
} Claim;

CfiCheck *cfi_check_create(void)
{
    return NEW(CfiCheck);
}

void cfi_check_destroy(CfiCheck *check)
{
    if (!check)
        return;
    for (size_t i = 0; i < hmlenu(check->entries); i++) {
        Entry *entry = check->entries[i].value;
        outline_free(&entry->outline);
        free(entry->was_right);
        arrfree(entry->ranges);
        free(entry);
    }
    hmfree(check->entries);
    hmfree(check->reported);
    free(check);
}

static Phrase function_here(const Moment *moment)
{
    BacktraceFrame frame = {.pc = moment->thread->regs.pc};
    symbols_locate(moment->machine->symbols, frame.pc, &frame.place, 1);
    return phrase_function(&frame);
}

static Entry *entry_for(CfiCheck *check, const Moment *moment, TableKind kind, const Span *span)
{
    const void *key = span;
    Entry *entry = hmget(check->entries, key);
    if (entry)
        return entry;
    entry = NEW(Entry);
    hmput(check->entries, key, entry);
    entry->span = span;
    entry->kind = kind;
    entry->outline =
        outline_of(module_unwind_tables(moment->module), kind, span, moment->machine->target.arch);
    const OutlineRow *rows = entry->outline.rows;
    entry->was_right = alloc_zeroed(arrlenu(rows) + 1, sizeof(bool));
    for (size_t i = 1; i < arrlenu(rows); i++)
        entry->describes_epilogues |= rows[i - 1].cfa.offset && !rows[i].cfa.offset;
    if (entry->outline.fault) {
        Finding *finding = moment_finding(moment, FINDING_BAD_CFI);
        finding_message(finding, "the %s entry of %s is invalid: %s", table_names[kind],
                        function_here(moment).text, entry->outline.fault);
        findings_add(moment->machine, finding);
        entry->settled = true;
    }
    return entry;
}

static bool agrees(const Claim *claim, const OpenCall *call)
{
    return claim->cfa == call->sp && claim->has_return_address &&
           without_signature(claim->return_address) == call->return_address;
}

/* A call made by this very function may be a jump in disguise, or one that an exception left. */
static bool agrees_further_out(const Moment *moment, const Entry *entry, const Claim *claim)
{
    const Stack *stack = machine_thread_stack(moment->machine, moment->thread);
    OpenCall call = moment->call;
    for (size_t depth = 1; depth < 8; depth++) {
        GuestAddr from = call.return_address - moment->bias - 2;
        if (from < entry->span->start || from >= entry->span->end)
            return false;
        if (!stack_open_call(stack, moment->thread->regs.sp, depth, &call) || agrees(claim, &call))
            return true;
    }
    return false;
}

static bool is_assembly(const Moment *moment)
{
    SourcePlace place;
    symbols_locate(moment->machine->symbols, moment->thread->regs.pc, &place, 1);
    const char *extension = place.file ? strrchr(place.file, '.') : NULL;
    return extension && strcasecmp(extension, ".s") == 0;
}

/*
 * The loader's lazy-binding stub is among these, and in glibc for AArch64 its table is wrong. So
 * is all of Go, which moves its stacks and unwinds by tables of its own.
 */
static bool changes_context(const Moment *moment)
{
    Symbol function;
    if (strncmp(module_name(moment->module), "ld-linux", strlen("ld-linux")) == 0 ||
        elf_section_named(module_elf(moment->module), ".gopclntab"))
        return true;
    return symbols_at(moment->machine->symbols, moment->thread->regs.pc, &function) &&
           function_changes_context(function.name);
}

/* Compilers may describe a prologue only once it is over, and an epilogue not at all. */
static bool is_compilers_licence(const Moment *moment, const Entry *entry, const Claim *claim)
{
    const Registers *regs = &moment->thread->regs;
    size_t index = (size_t)(claim->row - entry->outline.rows);
    bool is_frameless = moment->call.sp == regs->sp;
    bool in_epilogue = index > 0 && (entry->was_right[index] || is_frameless);
    if (in_epilogue && !entry->describes_epilogues)
        return true;
    if (index + 1 == arrlenu(entry->outline.rows) || (claim->cfa > moment->call.sp && !in_epilogue))
        return false;
    GuestAddr row_end = entry->outline.spans[index].end + moment->bias;
    GuestAddr at = regs->pc;
    Effect effect;
    while (
        moment_next_effect(moment, &at, min_u64(row_end, regs->pc + LONGEST_PROLOGUE), &effect)) {
        /* The loop that probes a large frame is part of the prologue. */
        bool is_probe = effect.conditional && effect.target && effect.target < at;
        if (effect.control != CONTROL_NEXT && !is_probe)
            return in_epilogue && effect_ends_block(&effect);
    }
    return at >= row_end;
}

/* Where the return address will still be after a call: "[CFA-8]", "x19", or "" if nowhere. */
static Phrase true_home(const Moment *moment, bool *on_stack)
{
    Arch arch = moment->machine->target.arch;
    const Registers *regs = &moment->thread->regs;
    unsigned word = arch_word_size(arch);
    uint64_t words = (moment->call.sp - regs->sp) / word;
    *on_stack = true;
    for (uint64_t i = 0; i < words; i++) {
        if (i == SEARCHED_WORDS)
            i = max_u64(i, words - SEARCHED_WORDS);
        if (moment_finds_return_address(moment, moment->call.sp - (i + 1) * word))
            return phrase("[CFA-%" PRIu64 "]", (i + 1) * word);
    }
    *on_stack = false;
    for (unsigned i = arch_link_register(arch) + !moment->at_call; i-- > 0;) {
        if (without_signature(regs->r[i]) == moment->call.return_address)
            return phrase("%s", column_text(arch, i).text);
    }
    return phrase("%s", "");
}

static Phrase describe(const Moment *moment, const Claim *claim)
{
    Arch arch = moment->machine->target.arch;
    const OutlineRow *row = claim->row;
    if (claim->cfa != moment->call.sp) {
        unsigned base = row->cfa.kind == RULE_IN_REGISTER ? row->cfa.column : sp_column(arch);
        if (moment->call.sp - column_value(&moment->thread->regs, arch, base) >
            moment->call.sp - moment->thread->regs.sp)
            base = sp_column(arch);
        int64_t offset =
            (int64_t)(moment->call.sp - column_value(&moment->thread->regs, arch, base));
        Rule truth = {.kind = RULE_IN_REGISTER, .column = base, .offset = offset};
        return phrase("the table puts the CFA at %s, but it is at %s",
                      rule_text(arch, &row->cfa, 0).text, rule_text(arch, &truth, 0).text);
    }
    bool on_stack;
    Phrase home = true_home(moment, &on_stack);
    return phrase("the table has the return address in %s, but it is %s%s",
                  rule_text(arch, &row->link, row->link_column).text,
                  home.text[0] ? "in " : "not there", home.text);
}

/* The instructions around this one, within its row, that see the same frame. */
static Range stretch_here(const Moment *moment, const Span *row, Phrase claim)
{
    GuestAddr pc = moment->thread->regs.pc;
    InstructionSet isa = registers_isa(&moment->thread->regs, moment->machine->target.arch);
    Range range = {pc, pc, claim};
    GuestAddr start = row->start + moment->bias;
    if (moment->at_call || row->end - row->start > LONGEST_ROW)
        return range;
    Effect effect;
    for (GuestAddr at = start, next = at;
         moment_next_effect(moment, &next, row->end + moment->bias, &effect); at = next) {
        if (at >= pc)
            range = (Range){min_u64(start, pc), at, claim};
        if (effect_changes_frame(&effect, isa) || effect.control == CONTROL_CALL ||
            effect_ends_block(&effect)) {
            if (at >= pc)
                break;
            start = next;
        }
    }
    return range;
}

static void extend_ranges(Entry *entry, Finding *finding, const Range *added)
{
    size_t i = 0;
    while (i < arrlenu(entry->ranges) &&
           (strcmp(entry->ranges[i].claim.text, added->claim.text) != 0 ||
            added->last + 4 < entry->ranges[i].first || added->first > entry->ranges[i].last + 4))
        i++;
    if (i == arrlenu(entry->ranges)) {
        if (i == MOST_RANGES)
            return;
        arrput(entry->ranges, *added);
        arrins(finding->notes, i, NULL);
    }
    Range *range = &entry->ranges[i];
    range->first = min_u64(range->first, added->first);
    range->last = max_u64(range->last, added->last);
    free(finding->notes[i]);
    finding->notes[i] =
        range->first == range->last
            ? alloc_printf("at %s %s", phrase_hex(range->first).text, range->claim.text)
            : alloc_printf("from %s to %s %s", phrase_hex(range->first).text,
                           phrase_hex(range->last).text, range->claim.text);
}

static bool is_listed(const Machine *machine, const Finding *finding)
{
    Finding *const *list = findings_list(machine->findings);
    for (size_t i = 0; i < arrlenu(list); i++) {
        if (list[i] == finding && finding->kind == FINDING_BAD_CFI)
            return true;
    }
    return false;
}

static Phrase headline(const Moment *moment, const Entry *entry)
{
    const char *where = moment->at_call ? "at a call, so exceptions and backtraces stop there"
                                        : "between calls, which misleads profilers and debuggers";
    return phrase("the %s entry of %.200s is wrong %s", table_names[entry->kind],
                  function_here(moment).text, where);
}

/* One finding for each entry, which grows as more of its instructions turn out to be wrong. */
static void report(const Moment *moment, Entry *entry, const Claim *claim)
{
    Machine *machine = moment->machine;
    const Span *row = &entry->outline.spans[claim->row - entry->outline.rows];
    Range range = stretch_here(moment, row, describe(moment, claim));
    bool is_new = !entry->finding;
    if (is_new) {
        entry->finding = moment_finding(moment, FINDING_BAD_CFI);
        entry->finding->severity = SEVERITY_WARNING;
        finding_help(entry->finding,
                     "describe each change to SP, and where LR is kept, with a directive "
                     "right after it; `faultline scan --function` shows the rules");
    } else if (!is_listed(machine, entry->finding) ||
               arrlenu(entry->finding->notes) < arrlenu(entry->ranges)) {
        entry->settled = true;
        return;
    }
    Finding *finding = entry->finding;
    if (is_new || (moment->at_call && finding->severity != SEVERITY_ERROR))
        finding_message(finding, "%s", headline(moment, entry).text);
    if (moment->at_call)
        finding->severity = SEVERITY_ERROR;
    extend_ranges(entry, finding, &range);
    if (is_new)
        findings_add(machine, finding);
}

static void check_entry(const Moment *moment, Entry *entry)
{
    Machine *machine = moment->machine;
    const UnwindScope scope = {machine->target.arch, machine->memory, &moment->thread->regs};
    Claim claim = {.row = outline_at(&entry->outline, scope.regs->pc - moment->bias)};
    if (!claim.row || !rule_cfa(&scope, &claim.row->cfa, &claim.cfa))
        return;
    claim.has_return_address =
        !(moment->at_call && outline_relies_on_link(claim.row, scope.arch)) &&
        rule_value(&scope, &claim.row->link, claim.row->link_column, claim.cfa,
                   &claim.return_address);
    if (agrees(&claim, &moment->call)) {
        entry->was_right[claim.row - entry->outline.rows] = true;
        return;
    }
    if (agrees_further_out(moment, entry, &claim))
        return;
    if (changes_context(moment) ||
        (!moment->at_call && is_compilers_licence(moment, entry, &claim) && !is_assembly(moment)))
        return;
    /* A function that never returns may drop its return address, and then no table could help. */
    bool on_stack;
    if (claim.cfa != moment->call.sp || true_home(moment, &on_stack).text[0])
        report(moment, entry, &claim);
}

static bool lies_between_entries(const Moment *moment, const Symbol *function)
{
    const Span *spans = unwind_entries(module_unwind_tables(moment->module), TABLE_EH_FRAME);
    GuestAddr start = function->address - moment->bias;
    size_t next = spans_up_to(spans, start);
    const GuestAddr padding = 64;
    return next > 0 && next < arrlenu(spans) && start < spans[next - 1].end + padding &&
           spans[next].start < start + function->size + padding;
}

/*
 * Much code has no table and needs none. Debuggers then look for the return address on the stack,
 * so it matters where it is not there, or where a single function breaks a described chain.
 */
static void check_undescribed_call(CfiCheck *check, const Moment *moment)
{
    GuestAddr pc = moment->thread->regs.pc;
    Symbol function;
    bool has_name = symbols_at(moment->machine->symbols, pc, &function);
    GuestAddr key = has_name ? function.address : pc;
    if (hmgeti(check->reported, key) >= 0 || has_frame_record(moment))
        return;
    hmput(check->reported, key, true);
    bool on_stack;
    Phrase home = true_home(moment, &on_stack);
    if (!home.text[0] || changes_context(moment) ||
        (on_stack && !(has_name && lies_between_entries(moment, &function))))
        return;
    Finding *finding = moment_finding(moment, FINDING_BAD_CFI);
    finding->severity = on_stack ? SEVERITY_WARNING : SEVERITY_ERROR;
    finding_message(finding,
                    "%s makes a call with its return address in %s, and no unwind table says so",
                    function_here(moment).text, home.text);
    finding_note(finding, "exceptions and backtraces stop here; the CFA is at sp+%" PRIu64,
                 moment->call.sp - moment->thread->regs.sp);
    finding_help(
        finding,
        "put it between `.cfi_startproc` and `.cfi_endproc`, and say where LR is with `%s`",
        on_stack ? ".cfi_offset" : ".cfi_register");
    findings_add(moment->machine, finding);
}

void cfi_check_visit(CfiCheck *check, const Moment *moment)
{
    UnwindTables *tables = module_unwind_tables(moment->module);
    bool is_described = false;
    for (TableKind kind = 0; kind < (moment->at_call ? TABLE_KIND_COUNT : TABLE_EXIDX); kind++) {
        const Span *span =
            spans_find(unwind_entries(tables, kind), moment->thread->regs.pc - moment->bias);
        Entry *entry = span ? entry_for(check, moment, kind, span) : NULL;
        if (entry && !entry->settled)
            check_entry(moment, entry);
        is_described |= entry != NULL;
    }
    if (moment->at_call && !is_described)
        check_undescribed_call(check, moment);
}
