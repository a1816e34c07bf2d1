/* Follows each unwind table from each instruction, and compares the result with the truth. */
#include "core/tools/unwinding/internal.h"

#include "core/base/containers.h"
#include "core/explain/diagnose/diagnose.h"
#include "core/explain/diagnose/phrase.h"
#include "core/program/code/unwind.h"
#include "core/program/unwind/caller_rules.h"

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
    Phrase unwound;
} Range;

/* One entry of one table, and what has been found about it. */
typedef struct Entry {
    const Span *span;
    TableKind kind;
    CallerRules caller_rules;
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
typedef struct UnwindResult {
    const CallerRule *row;
    GuestAddr cfa;
    bool has_return_address;
    uint64_t return_address;
} UnwindResult;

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
        caller_rules_free(&entry->caller_rules);
        free(entry->was_right);
        arrfree(entry->ranges);
        free(entry);
    }
    hmfree(check->entries);
    hmfree(check->reported);
    free(check);
}

static Phrase function_here(const CheckPosition *position)
{
    BacktraceFrame frame = {.pc = position->thread->regs.pc};
    symbols_locate(position->machine->symbols, frame.pc, &frame.place, 1);
    return phrase_function(&frame);
}

static Entry *entry_for(CfiCheck *check, const CheckPosition *position, TableKind kind,
                        const Span *span)
{
    const void *key = span;
    Entry *entry = hmget(check->entries, key);
    if (entry)
        return entry;
    entry = NEW(Entry);
    hmput(check->entries, key, entry);
    entry->span = span;
    entry->kind = kind;
    entry->caller_rules = caller_rules_of(module_unwind_tables(position->module), kind, span,
                                          position->machine->target.arch);
    const CallerRule *rows = entry->caller_rules.rows;
    entry->was_right = alloc_zeroed(arrlenu(rows) + 1, sizeof(bool));
    for (size_t i = 1; i < arrlenu(rows); i++)
        entry->describes_epilogues |= rows[i - 1].cfa.offset && !rows[i].cfa.offset;
    if (entry->caller_rules.fault) {
        Finding *finding = position_finding(position, FINDING_BAD_CFI);
        finding_message(finding, "the %s entry of %s is invalid: %s", table_names[kind],
                        function_here(position).text, entry->caller_rules.fault);
        findings_add(position->machine, finding);
        entry->settled = true;
    }
    return entry;
}

static bool agrees(const UnwindResult *unwound, const OpenCall *call)
{
    return unwound->cfa == call->sp && unwound->has_return_address &&
           without_signature(unwound->return_address) == call->return_address;
}

/* A call made by this very function may be a jump in disguise, or one that an exception left. */
static bool agrees_further_out(const CheckPosition *position, const Entry *entry,
                               const UnwindResult *unwound)
{
    const Stack *stack = machine_thread_stack(position->machine, position->thread);
    OpenCall call = position->call;
    for (size_t depth = 1; depth < 8; depth++) {
        GuestAddr from = call.return_address - position->bias - 2;
        if (from < entry->span->start || from >= entry->span->end)
            return false;
        if (!stack_open_call(stack, position->thread->regs.sp, depth, &call) ||
            agrees(unwound, &call))
            return true;
    }
    return false;
}

static bool is_assembly(const CheckPosition *position)
{
    SourcePlace place;
    symbols_locate(position->machine->symbols, position->thread->regs.pc, &place, 1);
    const char *extension = place.file ? strrchr(place.file, '.') : NULL;
    return extension && strcasecmp(extension, ".s") == 0;
}

/*
 * The loader's lazy-binding stub is among these, and in glibc for AArch64 its table is wrong. So
 * is all of Go, which moves its stacks and unwinds by tables of its own.
 */
static bool changes_context(const CheckPosition *position)
{
    Symbol function;
    if (strncmp(module_name(position->module), "ld-linux", strlen("ld-linux")) == 0 ||
        elf_section_named(module_elf(position->module), ".gopclntab"))
        return true;
    return symbols_at(position->machine->symbols, position->thread->regs.pc, &function) &&
           function_changes_context(function.name);
}

/* Compilers may describe a prologue only once it is over, and an epilogue not at all. */
static bool is_compilers_licence(const CheckPosition *position, const Entry *entry,
                                 const UnwindResult *unwound)
{
    const Registers *regs = &position->thread->regs;
    size_t index = (size_t)(unwound->row - entry->caller_rules.rows);
    bool is_frameless = position->call.sp == regs->sp;
    bool in_epilogue = index > 0 && (entry->was_right[index] || is_frameless);
    if (in_epilogue && !entry->describes_epilogues)
        return true;
    if (index + 1 == arrlenu(entry->caller_rules.rows) ||
        (unwound->cfa > position->call.sp && !in_epilogue))
        return false;
    GuestAddr row_end = entry->caller_rules.spans[index].end + position->bias;
    GuestAddr at = regs->pc;
    Effect effect;
    while (position_next_effect(position, &at, min_u64(row_end, regs->pc + LONGEST_PROLOGUE),
                                &effect)) {
        /* The loop that probes a large frame is part of the prologue. */
        bool is_probe = effect.conditional && effect.target && effect.target < at;
        if (effect.control != CONTROL_NEXT && !is_probe)
            return in_epilogue && effect_ends_block(&effect);
    }
    return at >= row_end;
}

/* Where the return address will still be after a call: "[CFA-8]", "x19", or "" if nowhere. */
static Phrase true_home(const CheckPosition *position, bool *on_stack)
{
    Arch arch = position->machine->target.arch;
    const Registers *regs = &position->thread->regs;
    unsigned word = arch_word_size(arch);
    uint64_t words = (position->call.sp - regs->sp) / word;
    *on_stack = true;
    for (uint64_t i = 0; i < words; i++) {
        if (i == SEARCHED_WORDS)
            i = max_u64(i, words - SEARCHED_WORDS);
        if (position_finds_return_address(position, position->call.sp - (i + 1) * word))
            return phrase("[CFA-%" PRIu64 "]", (i + 1) * word);
    }
    *on_stack = false;
    for (unsigned i = arch_link_register(arch) + !position->at_call; i-- > 0;) {
        if (without_signature(regs->r[i]) == position->call.return_address)
            return phrase("%s", column_text(arch, i).text);
    }
    return phrase("%s", "");
}

static Phrase describe(const CheckPosition *position, const UnwindResult *unwound)
{
    Arch arch = position->machine->target.arch;
    const CallerRule *row = unwound->row;
    if (unwound->cfa != position->call.sp) {
        unsigned base = row->cfa.kind == RULE_IN_REGISTER ? row->cfa.column : sp_column(arch);
        if (position->call.sp - column_value(&position->thread->regs, arch, base) >
            position->call.sp - position->thread->regs.sp)
            base = sp_column(arch);
        int64_t offset =
            (int64_t)(position->call.sp - column_value(&position->thread->regs, arch, base));
        Rule truth = {.kind = RULE_IN_REGISTER, .column = base, .offset = offset};
        return phrase("the table puts the CFA at %s, but it is at %s",
                      rule_text(arch, &row->cfa, 0).text, rule_text(arch, &truth, 0).text);
    }
    bool on_stack;
    Phrase home = true_home(position, &on_stack);
    return phrase("the table has the return address in %s, but it is %s%s",
                  rule_text(arch, &row->link, row->link_column).text,
                  home.text[0] ? "in " : "not there", home.text);
}

/* The instructions around this one, within its row, that see the same frame. */
static Range stretch_here(const CheckPosition *position, const Span *row, Phrase unwound)
{
    GuestAddr pc = position->thread->regs.pc;
    InstructionSet isa = registers_isa(&position->thread->regs, position->machine->target.arch);
    Range range = {pc, pc, unwound};
    GuestAddr start = row->start + position->bias;
    if (position->at_call || row->end - row->start > LONGEST_ROW)
        return range;
    Effect effect;
    for (GuestAddr at = start, next = at;
         position_next_effect(position, &next, row->end + position->bias, &effect); at = next) {
        if (at >= pc)
            range = (Range){min_u64(start, pc), at, unwound};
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
           (strcmp(entry->ranges[i].unwound.text, added->unwound.text) != 0 ||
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
            ? alloc_printf("at %s %s", phrase_hex(range->first).text, range->unwound.text)
            : alloc_printf("from %s to %s %s", phrase_hex(range->first).text,
                           phrase_hex(range->last).text, range->unwound.text);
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

static Phrase headline(const CheckPosition *position, const Entry *entry)
{
    const char *where = position->at_call ? "at a call, so exceptions and backtraces stop there"
                                          : "between calls, which misleads profilers and debuggers";
    return phrase("the %s entry of %.200s is wrong %s", table_names[entry->kind],
                  function_here(position).text, where);
}

/* One finding for each entry, which grows as more of its instructions turn out to be wrong. */
static void report(const CheckPosition *position, Entry *entry, const UnwindResult *unwound)
{
    Machine *machine = position->machine;
    const Span *row = &entry->caller_rules.spans[unwound->row - entry->caller_rules.rows];
    Range range = stretch_here(position, row, describe(position, unwound));
    bool is_new = !entry->finding;
    if (is_new) {
        entry->finding = position_finding(position, FINDING_BAD_CFI);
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
    if (is_new || (position->at_call && finding->severity != SEVERITY_ERROR))
        finding_message(finding, "%s", headline(position, entry).text);
    if (position->at_call)
        finding->severity = SEVERITY_ERROR;
    extend_ranges(entry, finding, &range);
    if (is_new)
        findings_add(machine, finding);
}

static void check_entry(const CheckPosition *position, Entry *entry)
{
    Machine *machine = position->machine;
    const UnwindScope scope = {machine->target.arch, machine->memory, &position->thread->regs};
    UnwindResult unwound = {
        .row = caller_rule_at(&entry->caller_rules, scope.regs->pc - position->bias)};
    if (!unwound.row || !rule_cfa(&scope, &unwound.row->cfa, &unwound.cfa))
        return;
    unwound.has_return_address =
        !(position->at_call && caller_rule_relies_on_link(unwound.row, scope.arch)) &&
        rule_value(&scope, &unwound.row->link, unwound.row->link_column, unwound.cfa,
                   &unwound.return_address);
    if (agrees(&unwound, &position->call)) {
        entry->was_right[unwound.row - entry->caller_rules.rows] = true;
        return;
    }
    if (agrees_further_out(position, entry, &unwound))
        return;
    if (changes_context(position) ||
        (!position->at_call && is_compilers_licence(position, entry, &unwound) &&
         !is_assembly(position)))
        return;
    /* A function that never returns may drop its return address, and then no table could help. */
    bool on_stack;
    if (unwound.cfa != position->call.sp || true_home(position, &on_stack).text[0])
        report(position, entry, &unwound);
}

static bool lies_between_entries(const CheckPosition *position, const Symbol *function)
{
    const Span *spans = unwind_entries(module_unwind_tables(position->module), TABLE_EH_FRAME);
    GuestAddr start = function->address - position->bias;
    size_t next = spans_up_to(spans, start);
    const GuestAddr padding = 64;
    return next > 0 && next < arrlenu(spans) && start < spans[next - 1].end + padding &&
           spans[next].start < start + function->size + padding;
}

/*
 * Much code has no table and needs none. Debuggers then look for the return address on the stack,
 * so it matters where it is not there, or where a single function breaks a described chain.
 */
static void check_undescribed_call(CfiCheck *check, const CheckPosition *position)
{
    GuestAddr pc = position->thread->regs.pc;
    Symbol function;
    bool has_name = symbols_at(position->machine->symbols, pc, &function);
    GuestAddr key = has_name ? function.address : pc;
    if (hmgeti(check->reported, key) >= 0 || has_frame_record(position))
        return;
    hmput(check->reported, key, true);
    bool on_stack;
    Phrase home = true_home(position, &on_stack);
    if (!home.text[0] || changes_context(position) ||
        (on_stack && !(has_name && lies_between_entries(position, &function))))
        return;
    Finding *finding = position_finding(position, FINDING_BAD_CFI);
    finding->severity = on_stack ? SEVERITY_WARNING : SEVERITY_ERROR;
    finding_message(finding,
                    "%s makes a call with its return address in %s, and no unwind table says so",
                    function_here(position).text, home.text);
    finding_note(finding, "exceptions and backtraces stop here; the CFA is at sp+%" PRIu64,
                 position->call.sp - position->thread->regs.sp);
    finding_help(
        finding,
        "put it between `.cfi_startproc` and `.cfi_endproc`, and say where LR is with `%s`",
        on_stack ? ".cfi_offset" : ".cfi_register");
    findings_add(position->machine, finding);
}

void cfi_check_visit(CfiCheck *check, const CheckPosition *position)
{
    UnwindTables *tables = module_unwind_tables(position->module);
    bool is_described = false;
    for (TableKind kind = 0; kind < (position->at_call ? TABLE_KIND_COUNT : TABLE_EXIDX); kind++) {
        const Span *span =
            spans_find(unwind_entries(tables, kind), position->thread->regs.pc - position->bias);
        Entry *entry = span ? entry_for(check, position, kind, span) : NULL;
        if (entry && !entry->settled)
            check_entry(position, entry);
        is_described |= entry != NULL;
    }
    if (position->at_call && !is_described)
        check_undescribed_call(check, position);
}
