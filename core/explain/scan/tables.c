/* Checks unwind tables without running: that each entry is well formed, and right at each call. */
#include "core/explain/scan/scan.h"

#include "core/arch/disassemble.h"
#include "core/base/containers.h"
#include "core/base/reader.h"
#include "core/explain/diagnose/phrase.h"
#include "core/program/unwind/caller_rules.h"

#include <inttypes.h>

enum {
    MOST_FINDINGS = 1000
};

typedef struct Checker {
    const ScannedFile *file;
    TableKind kind;
    Walk walk;
    Finding **findings;
} Checker;

static Finding *add_finding(Checker *checker, GuestAddr pc)
{
    Finding *finding = scan_finding_at(checker->file, FINDING_BAD_CFI, pc);
    finding->severity = SEVERITY_ERROR;
    arrput(checker->findings, finding);
    return finding;
}

static Finding *add_call_finding(Checker *checker)
{
    Finding *finding = add_finding(checker, checker->walk.instruction.address);
    /* In a stripped file, what was read as a call at this depth may be neither. */
    if (!symbol_table_marks_data(checker->file->listing->symbols))
        finding->severity = SEVERITY_WARNING;
    finding->instruction = alloc_string(disassemble(&checker->walk.instruction).text);
    finding_message(finding, "%s is wrong at a call in %s", table_names[checker->kind],
                    phrase_function(finding->backtrace.frames).text);
    return finding;
}

static bool is_real_call(const Walk *walk)
{
    GuestAddr target = walk->effect.target & ~(GuestAddr)1;
    if (walk->effect.control != CONTROL_CALL ||
        (target > walk->function.start && target < walk->function.end))
        return false;
    Bytes callee = symbol_table_bytes(walk->listing->symbols, target);
    Reader reader = reader_of(callee.data, callee.size);
    return !starts_inline_helper((uint32_t)read_unsigned(&reader, 4));
}

/* One that cannot has no use for its return address, and compilers do not keep it. */
static bool can_return(const Listing *listing, const Function *function)
{
    Walk walk = {0};
    walk_start(&walk, listing, function);
    while (walk_next(&walk) && walk.effect.control != CONTROL_RETURN)
        continue;
    walk_release(&walk);
    return walk.effect.control == CONTROL_RETURN;
}

static void check_calls(Checker *checker, const CallerRules *caller_rules, const Function *function)
{
    const Listing *listing = checker->file->listing;
    Walk *walk = &checker->walk;
    if (function_changes_context(function->name))
        return;
    /* A piece split off a function starts with that function's frame in place. */
    const CallerRule *first = caller_rule_at(caller_rules, function->start);
    bool starts_bare =
        first && first->cfa.column == sp_column(listing->arch) && first->cfa.offset == 0;
    bool has_frame = false;
    walk_start(walk, listing, function);
    while (walk_next(walk)) {
        has_frame |= walk->effect.saves_link;
        const CallerRule *row =
            is_real_call(walk) ? caller_rule_at(caller_rules, walk->instruction.address) : NULL;
        if (!row || !(checker->kind == TABLE_EXIDX ? has_frame : starts_bare))
            continue;
        if (walk->depth_known && row->cfa.kind == RULE_IN_REGISTER &&
            row->cfa.column == sp_column(listing->arch) && row->cfa.offset != walk->depth) {
            finding_note(add_call_finding(checker),
                         "the table puts the CFA at %s; the code has it at sp%+" PRId64,
                         rule_text(listing->arch, &row->cfa, 0).text, walk->depth);
            return;
        }
        if (caller_rule_relies_on_link(row, listing->arch)) {
            if (can_return(listing, function))
                finding_note(
                    add_call_finding(checker),
                    "the table leaves the return address in lr, which the call overwrites");
            return;
        }
    }
}

static void check_entry(Checker *checker, const Span *entry, const Span *previous)
{
    const Listing *listing = checker->file->listing;
    const Function *function = listing_function_at(listing, entry->start);
    CallerRules caller_rules =
        caller_rules_of(module_unwind_tables(listing->module), checker->kind, entry, listing->arch);
    const char *fault = caller_rules.fault;
    if (function && previous && previous->end > entry->start && previous->start != entry->start)
        fault = "it overlaps the entry before it";
    if (fault) {
        Finding *finding = add_finding(checker, entry->start);
        finding_message(finding, "the %s entry of %s is invalid: %s", table_names[checker->kind],
                        phrase_function(finding->backtrace.frames).text, fault);
    } else if (function && function->start == entry->start) {
        /* The linker merges equal neighbours in .ARM.exidx, so one entry can serve several. */
        const Function *end = listing->functions + arrlenu(listing->functions);
        do {
            check_calls(checker, &caller_rules, function++);
        } while (checker->kind == TABLE_EXIDX && function < end && function->start < entry->end &&
                 function->name);
    }
    caller_rules_free(&caller_rules);
}

Finding **scan_unwind_tables(const ScannedFile *file, uint64_t *entries)
{
    Checker checker = {.file = file};
    UnwindTables *tables = module_unwind_tables(file->listing->module);
    for (; checker.kind < TABLE_KIND_COUNT; checker.kind++) {
        const char *damage = unwind_table_damage(tables, checker.kind);
        if (damage) {
            Finding *finding = finding_create(FINDING_BAD_CFI);
            finding->severity = SEVERITY_ERROR;
            finding_message(finding, "%s of %s is damaged: %s", table_names[checker.kind],
                            module_name(file->listing->module), damage);
            arrput(checker.findings, finding);
        }
        const Span *spans = unwind_entries(tables, checker.kind);
        *entries += arrlenu(spans);
        for (size_t i = 0; i < arrlenu(spans) && arrlenu(checker.findings) < MOST_FINDINGS; i++)
            check_entry(&checker, &spans[i], i ? &spans[i - 1] : NULL);
    }
    walk_release(&checker.walk);
    return checker.findings;
}
