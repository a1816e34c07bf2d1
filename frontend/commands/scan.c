/* faultline scan: findings go to stderr as in a run, and the overview to stdout. */
#include "core/explain/scan/scan.h"
#include "core/arch/features.h"
#include "core/base/containers.h"
#include "core/explain/report/json.h"
#include "core/program/symbols/demangle.h"
#include "core/tools/unwinding/unwinding.h"
#include "frontend/cli/commands.h"
#include "frontend/output/function.h"
#include "frontend/process/console.h"
#include "frontend/session/deliver.h"

#include <string.h>

enum {
    FINDINGS_PER_FEATURE = 20, /* of one file, so that one cause cannot crowd out the others */
    FRAMES_SHOWN = 10,
    FRAMES_REPORTED = 1000,
};

typedef struct Scan {
    Settings *settings;
    Target target;
    TextOutput out;
    Report report;
    Finding **notes;
    uint64_t unwind_entries;
    bool function_found;
} Scan;

typedef struct Totals {
    uint64_t functions, instructions;
} Totals;

static char *name_of(const ScannedFile *file, const Function *function)
{
    return function->name ? demangle(function->name)
                          : alloc_printf("%s+0x%llx", module_name(file->listing->module),
                                         (unsigned long long)function->start);
}

static void append_row(const Scan *scan, const char *list, const ScannedFile *file,
                       const Function *function, GuestAddr pc, json_t *row)
{
    char *name = name_of(file, function);
    json_object_set_new(row, "function", json_printable(name));
    json_object_set_new(row, "module", json_printable(module_name(file->listing->module)));
    json_object_set_new(row, "pc", json_address(pc));
    json_array_append_new(json_object_get(scan->report.extra, list), row);
    free(name);
}

static void record(Scan *scan, Finding *finding)
{
    /* Each file has its own addresses, which findings_record would take for repeats. */
    findings_forget_places(scan->report.findings);
    findings_record(scan->report.findings, &scan->settings->policy, finding);
}

static bool is_allowed(const Scan *scan, const MissingFeature *missing)
{
    const AllowRule *allowed = scan->settings->policy.allowed;
    for (size_t i = 0; i < arrlenu(allowed); i++) {
        if (allowed[i].kind == FINDING_UNDEFINED_INSTRUCTION &&
            (!allowed[i].function || (missing->function->name &&
                                      demangles_to(missing->function->name, allowed[i].function))))
            return true;
    }
    return false;
}

static void report_missing_features(Scan *scan, const ScannedFile *file, const Function *only)
{
    Totals all_totals[GUARD_COUNT][FEATURE_COUNT] = {0};
    bool wants_json = scan->settings->outputs[OUTPUT_REPORT].pattern;
    for (const MissingFeature *missing = file->missing;
         missing && missing < file->missing + arrlenu(file->missing); missing++) {
        if ((only && missing->function != only) || is_allowed(scan, missing))
            continue;
        Totals *totals = &all_totals[missing->guard][missing->feature];
        totals->instructions += missing->count;
        bool is_listed = ++totals->functions <= FINDINGS_PER_FEATURE;
        if (is_listed && missing->guard == GUARD_NONE)
            record(scan, scan_missing_feature_finding(file, missing, scan->target.cpu));
        else if (is_listed && wants_json)
            arrput(scan->notes, scan_missing_feature_finding(file, missing, scan->target.cpu));
        if (wants_json) {
            append_row(
                scan, "missing", file, missing->function, missing->first.address,
                json_pack("{s:s,s:I,s:b,s:b}", "feature", feature_info(missing->feature)->name,
                          "count", (json_int_t)missing->count, "guarded",
                          missing->guard == GUARD_SEEN, "unsure", missing->guard == GUARD_UNSURE));
        }
    }
    for (Guard guard = 0; guard < GUARD_COUNT; guard++) {
        for (Feature feature = 0; feature < FEATURE_COUNT; feature++) {
            const Totals *totals = &all_totals[guard][feature];
            if (!totals->functions)
                continue;
            text_print(&scan->out, STYLE_PLAIN, "  %s %s: %s instruction%s in %s function%s%s",
                       guard ? "note: uses" : "needs", feature_info(feature)->name,
                       grouped(totals->instructions).text, totals->instructions == 1 ? "" : "s",
                       grouped(totals->functions).text, totals->functions == 1 ? "" : "s",
                       guard_phrases[guard]);
            text_end_line(&scan->out);
        }
    }
}

static int largest_first(const void *left, const void *right)
{
    const Frame *a = *(const Frame *const *)left;
    const Frame *b = *(const Frame *const *)right;
    return a->bytes != b->bytes ? compare_u64(b->bytes, a->bytes) : (a > b) - (a < b);
}

static void report_frames(const Scan *scan, const ScannedFile *file)
{
    const Frame **order = NULL;
    for (size_t i = 0; i < arrlenu(file->frames); i++) {
        if (file->frames[i].bytes)
            arrput(order, &file->frames[i]);
    }
    if (!order)
        return;
    qsort(order, arrlenu(order), sizeof *order, largest_first);
    text_end_line(&scan->out);
    text_print(&scan->out, STYLE_FAINT, "%10s  largest frames", "bytes");
    text_end_line(&scan->out);
    for (size_t i = 0; i < min_u64(arrlenu(order), FRAMES_REPORTED); i++) {
        const Function *function = &file->listing->functions[order[i] - file->frames];
        append_row(scan, "frames", file, function, function->start,
                   json_pack("{s:I,s:b}", "frame_bytes", (json_int_t)order[i]->bytes, "variable",
                             order[i]->variable));
        if (i >= FRAMES_SHOWN)
            continue;
        char *name = name_of(file, function);
        text_print(&scan->out, STYLE_PLAIN, "%10s%c %s", grouped(order[i]->bytes).text,
                   order[i]->variable ? '+' : ' ', phrase("%s", name).text);
        text_end_line(&scan->out);
        free(name);
    }
    arrfree(order);
}

static void check_tables(Scan *scan, const ScannedFile *file, const Function *only)
{
    uint64_t entries = 0;
    Finding **findings = scan_unwind_tables(file, &entries);
    for (size_t i = 0; i < arrlenu(findings); i++) {
        if (!only || listing_function_at(file->listing, findings[i]->pc) == only)
            record(scan, findings[i]);
        else
            finding_free(findings[i]);
    }
    scan->unwind_entries += entries;
    text_print(&scan->out, STYLE_PLAIN, "  %s unwind entries checked, %s wrong",
               grouped(entries).text, grouped(arrlenu(findings)).text);
    text_end_line(&scan->out);
    arrfree(findings);
}

static void scan_file(Scan *scan, ScannedFile *file, const char *path, bool is_program)
{
    const MachineOptions *options = &scan->settings->run.machine;
    const Listing *listing = file->listing;
    Symbol symbol;
    const Function *only =
        options->function && symbols_find(file->symbols, options->function, &symbol)
            ? listing_function_at(listing, symbol.address)
            : NULL;
    if (options->function && !only)
        return;
    scan_instructions(file, scan->target.cpu);
    text_print(&scan->out, STYLE_STRONG, "%s", module_name(listing->module));
    text_print(&scan->out, STYLE_PLAIN, ": %s instructions, read for %s",
               grouped(file->instructions).text, phrase_core(scan->target.cpu).text);
    text_end_line(&scan->out);
    if (listing->unexplored) {
        text_print(&scan->out, STYLE_FAINT,
                   "  it is stripped: %s bytes that no branch leads to were not read",
                   grouped(listing->unexplored).text);
        text_end_line(&scan->out);
    }
    Finding *misaligned = only ? NULL : scan_segments(path, scan->target.page_size);
    if (misaligned)
        record(scan, misaligned);
    report_missing_features(scan, file, only);
    /* The system's libraries are not the user's to mend. */
    if (machine_options_have_tool(options, &cfi_tool) && (is_program || only))
        check_tables(scan, file, only);
    if (only) {
        scan->function_found = true;
        text_end_line(&scan->out);
        text_print(&scan->out, STYLE_STRONG, "%s", symbol.name);
        text_end_line(&scan->out);
        text_function(&scan->out, listing, only);
    }
}

static void scan_each_library(Scan *scan)
{
    const RunOptions *options = &scan->settings->run;
    Library *libraries = scan_libraries(options->program, options->linux_options.sysroot);
    for (size_t i = 0; i < arrlenu(libraries) && !scan->function_found; i++) {
        ScannedFile file;
        Failure ignored;
        if (libraries[i].path &&
            scan_open(&file, libraries[i].path, options->linux_options.sysroot, &ignored)) {
            scan_file(scan, &file, libraries[i].path, false);
            scan_close(&file);
            continue;
        }
        json_array_append_new(json_object_get(scan->report.extra, "libraries_not_found"),
                              json_printable(libraries[i].name));
        text_print(&scan->out, STYLE_WARNING,
                   "%s: not found, so not read; --sysroot says where to look", libraries[i].name);
        text_end_line(&scan->out);
    }
    scan_libraries_free(libraries);
}

static bool choose_target(const RunOptions *options, Target *target, Failure *failure)
{
    ElfFile *elf = elf_file_open(options->program, failure);
    if (!elf)
        return false;
    *target = (Target){.platform = &linux_platform,
                       .arch = elf->arch,
                       .cpu = options->cpu,
                       .cpu_reason = "--cpu asks for it",
                       .program = options->program};
    if (horizon_system.recognises(elf, (const uint8_t *)ELFMAG, SELFMAG))
        target->platform = &horizon_platform;
    if (!target->cpu && target->platform == &horizon_platform) {
        target->cpu = cpu_model_named("3ds");
        target->cpu_reason = "it is a 3DS program";
    } else if (!target->cpu) {
        target->cpu = elf_file_default_cpu(elf, &target->cpu_reason);
    }
    elf_file_close(elf);
    if (target->platform == &linux_platform)
        linux_choose_kernel(&options->linux_options, target);
    if (target->arch == ARCH_AARCH64 && !cpu_model_has(target->cpu, FEATURE_AARCH64))
        return fail(failure, STATUS_OWN_FAILURE, "%s is an AArch64 program, and %s has no AArch64",
                    options->program, target->cpu->name);
    return true;
}

static bool scan_program(Scan *scan, Failure *failure)
{
    const RunOptions *options = &scan->settings->run;
    for (size_t i = 0; i < options->machine.tool_count; i++) {
        if (options->machine.tools[i].type != &cfi_tool)
            return fail(failure, STATUS_OWN_FAILURE, "--check %s needs a run: use `faultline run`",
                        options->machine.tools[i].type->name);
    }
    ScannedFile file;
    if (!choose_target(options, &scan->target, failure) ||
        !scan_open(&file, options->program, options->linux_options.sysroot, failure))
        return false;
    scan_file(scan, &file, options->program, true);
    scan_each_library(scan);
    report_frames(scan, &file);
    scan_close(&file);
    if (options->machine.function && !scan->function_found)
        return fail(failure, STATUS_OWN_FAILURE, "%s has no function named %s", options->program,
                    options->machine.function);
    return true;
}

int command_scan(Settings *settings)
{
    Scan scan = {.settings = settings,
                 .out = {console_output_stream(), .colour = descriptor_has_colour(fileno(stdout))}};
    Report *report = &scan.report;
    *report = (Report){
        .program = settings->run.program,
        .target = &scan.target,
        .findings = findings_create(),
        .extra = json_pack("{s:[],s:[],s:[]}", "missing", "frames", "libraries_not_found")};
    Failure failure;
    int status;
    if (scan_program(&scan, &failure)) {
        json_object_set_new(report->extra, "unwind_entries",
                            json_integer((json_int_t)scan.unwind_entries));
        (void)fflush(console_output_stream());
        /* The overview has told of the notes, so they are only for the files. */
        print_report(report);
        report->status = report_status(report->outcome, report->findings);
        for (size_t i = 0; i < arrlenu(scan.notes); i++)
            record(&scan, scan.notes[i]);
        status = deliver_report_files(settings, report);
    } else {
        status = console_failure(&failure);
    }
    arrfree(scan.notes);
    findings_destroy(report->findings);
    report_free(report);
    return status;
}
