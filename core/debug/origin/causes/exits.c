/*
 * Finds the failure behind an exit status. A Rust panic and a sanitizer's report end in a plain
 * exit, long after the place that matters.
 */
#include "core/debug/origin/causes/exits.h"

#include "core/base/containers.h"
#include "core/debug/origin/causes/causes.h"
#include "core/debug/origin/causes/summary.h"
#include "core/explain/diagnose/diagnose.h"

#include <string.h>

enum {
    RUST_PANIC_STATUS = 101,
    SMALLEST_SHADOW = 128 << 20, /* of AddressSanitizer, on a 32-bit system */
};

static const char summary_function[] = "__sanitizer_report_error_summary";

bool find_rust_panic(Symbols *symbols, Symbol *function)
{
    return symbols_find(symbols, "rust_panic", function) ||
           symbols_find(symbols, "__rustc::rust_panic", function);
}

/* Most programs that exit with an error have no sanitizer, and must not pay for reading symbols. */
static bool may_have_sanitizer(const GuestMemory *memory)
{
    for (const Region *region = mem_region_at_or_after(memory, 0); region;
         region = mem_region_at_or_after(memory, region->end)) {
        if ((region->name && strstr(region->name, "san.so")) ||
            (region->kind == REGION_ANONYMOUS && region->permissions &&
             region->end - region->start >= SMALLEST_SHADOW))
            return true;
    }
    return false;
}

bool exit_has_cause(const Machine *machine)
{
    Symbol function;
    if (machine->outcome.kind != OUTCOME_EXIT || !machine->outcome.code)
        return false;
    return (machine->outcome.code == RUST_PANIC_STATUS &&
            find_rust_panic(machine->symbols, &function)) ||
           (may_have_sanitizer(machine->memory) &&
            symbols_find(machine->symbols, summary_function, &function));
}

static bool go_to_last_call(Past *past, const Symbol *function)
{
    uint64_t moment;
    return find_last_run(past, function->address, 0, 0, past->end, &moment) &&
           past_go(past, moment);
}

/* Only a panic that unwinds out of `main` ends the program. A test harness exits by itself. */
static bool is_caught(const Backtrace *backtrace)
{
    static const char *const catchers[] = {"::catch_unwind", "std::panicking::try", "__rust_try",
                                           "test::run_test", "::thread_start"};
    for (size_t i = 0; i < arrlenu(backtrace->frames); i++) {
        const char *name = backtrace->frames[i].place.function;
        if (name && strstr(name, "std::rt::lang_start"))
            return false;
        for (size_t k = 0; name && k < COUNT_OF(catchers); k++) {
            if (strstr(name, catchers[k]))
                return true;
        }
    }
    return false;
}

static Finding *explain_panic(Past *past, int status)
{
    Finding *finding = diagnose_abort(past->machine, past_thread(past),
                                      "the panic ended the program with status %d", status);
    if (is_caught(&finding->backtrace)) {
        finding_free(finding);
        return NULL;
    }
    const Site site = site_here(past, 0);
    Explanation explanation = {.past = past};
    describe_abort_decision(&explanation, &site, finding->message);
    finding->origin = explanation_finish(&explanation);
    return finding;
}

Finding *explain_exit(Past *past, int status)
{
    Machine *machine = past->machine;
    Symbol function;
    if (status == RUST_PANIC_STATUS && find_rust_panic(machine->symbols, &function))
        return go_to_last_call(past, &function) ? explain_panic(past, status) : NULL;
    char summary[sizeof(Phrase)];
    if (!symbols_find(machine->symbols, summary_function, &function) ||
        !go_to_last_call(past, &function) ||
        mem_read_string(machine->memory, past_thread(past)->regs.r[0], summary, sizeof summary) < 0)
        return NULL;
    const char *lead = "SUMMARY: ";
    const Site site = site_here(past, 0);
    Finding *finding =
        diagnose_here(machine, past_thread(past), FINDING_ABORT, "%s",
                      summary + (strncmp(summary, lead, strlen(lead)) == 0 ? strlen(lead) : 0));
    for (size_t i = 0; i < site.row && arrlenu(finding->backtrace.frames) > 1; i++)
        backtrace_remove(&finding->backtrace, 0);
    finding->pc = finding->backtrace.frames->pc;
    return finding;
}
