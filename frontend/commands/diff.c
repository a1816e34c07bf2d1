/* faultline diff: is the code the same, and which frame grew? */
#include "core/explain/diff/diff.h"
#include "core/base/containers.h"
#include "core/explain/report/json.h"
#include "core/program/symbols/demangle.h"
#include "frontend/cli/commands.h"
#include "frontend/output/text.h"
#include "frontend/process/console.h"
#include "frontend/session/deliver.h"

enum {
    FUNCTIONS_SHOWN = 50,
    VARIABLES_SHOWN = 8
};

static const char *const change_words[CHANGE_COUNT] = {
    [CHANGE_ADDED] = "added",
    [CHANGE_REMOVED] = "removed",
    [CHANGE_CODE] = "code",
    [CHANGE_ADDRESSES] = "addresses",
    [CHANGE_FRAME] = "frame",
    [CHANGE_VARIABLES] = "variables",
    [CHANGE_VARIABLE_ORDER] = "variable order",
    [CHANGE_LOCATIONS] = "locations",
    [CHANGE_LINES] = "lines",
    [CHANGE_DEBUG_INFO] = "other debug info",
};

static char *name_of(const FunctionChange *change)
{
    return demangle((change->after ? change->after : change->before)->name);
}

static json_t *frame_to_json(const FunctionDigest *function)
{
    return function && function->has_frame ? json_integer((json_int_t)function->frame.bytes)
                                           : json_null();
}

static json_t *size_to_json(const FunctionDigest *function)
{
    return function ? json_integer((json_int_t)function->size) : json_null();
}

static json_t *function_to_json(const FunctionChange *change)
{
    json_t *changed = json_array();
    for (Change kind = 0; kind < CHANGE_COUNT; kind++) {
        if (change->changes >> kind & 1)
            json_array_append_new(changed, json_string(change_names[kind]));
    }
    json_t *variables = json_array();
    for (size_t i = 0; i < arrlenu(change->variables); i++) {
        json_array_append_new(
            variables, json_pack("{s:o,s:s}", "name", json_printable(change->variables[i].name),
                                 "changed", change_names[change->variables[i].change]));
    }
    char *name = name_of(change);
    json_t *object =
        json_pack("{s:o,s:o,s:o,s:o,s:o,s:o,s:o}", "name", json_printable(name), "old_frame_bytes",
                  frame_to_json(change->before), "new_frame_bytes", frame_to_json(change->after),
                  "old_size", size_to_json(change->before), "new_size", size_to_json(change->after),
                  "changed", changed, "variables", variables);
    free(name);
    return object;
}

static json_t *diff_to_json(const Diff *diff)
{
    json_t *functions = json_array();
    for (size_t i = 0; i < arrlenu(diff->functions); i++)
        json_array_append_new(functions, function_to_json(&diff->functions[i]));
    json_t *sections = json_array();
    for (size_t i = 0; i < arrlenu(diff->debug_sections); i++)
        json_array_append_new(sections, json_printable(diff->debug_sections[i]));
    return json_pack("{s:b,s:b,s:b,s:o,s:o}", "code_identical", diff->code_identical,
                     "data_identical", diff->data_identical, "debug_identical",
                     diff->debug_identical, "debug_sections", sections, "functions", functions);
}

static Phrase frame_text(const FunctionDigest *function)
{
    if (!function || !function->has_frame)
        return phrase("-");
    return phrase("%s%s", grouped(function->frame.bytes).text, function->frame.variable ? "+" : "");
}

static void print_variables(const TextOutput *out, const FunctionChange *change, Change kind)
{
    size_t count = 0;
    for (size_t i = 0; i < arrlenu(change->variables); i++) {
        if (change->variables[i].change != kind || ++count > VARIABLES_SHOWN)
            continue;
        if (count == 1)
            text_print(out, STYLE_FAINT, "%24s%s:", "", change_words[kind]);
        text_print(out, STYLE_PLAIN, "%s %s", count > 1 ? "," : "", change->variables[i].name);
    }
    if (count > VARIABLES_SHOWN)
        text_print(out, STYLE_PLAIN, " and %zu more", count - VARIABLES_SHOWN);
    if (count)
        text_end_line(out);
}

static void print_function(const TextOutput *out, const FunctionChange *change)
{
    char *name = name_of(change);
    text_print(out, STYLE_PLAIN, "%9s  %9s  ", frame_text(change->before).text,
               frame_text(change->after).text);
    text_print(out, STYLE_STRONG, "%s", phrase("%s", name).text);
    free(name);
    /* New code has new debug info as a matter of course. */
    bool has_new_code = change->changes >> CHANGE_CODE & 1;
    const char *separator = ": ";
    for (Change kind = 0; kind < (has_new_code ? CHANGE_VARIABLES : CHANGE_COUNT); kind++) {
        if (change->changes >> kind & 1) {
            text_print(out, STYLE_PLAIN, "%s%s", separator, change_words[kind]);
            separator = ", ";
        }
    }
    text_end_line(out);
    for (Change kind = 0; !has_new_code && kind < CHANGE_COUNT; kind++)
        print_variables(out, change, kind);
}

static void print_diff(const TextOutput *out, const Diff *diff)
{
    bool has_debug_info = diff->before.debug_sections || diff->after.debug_sections;
    text_print(out, STYLE_STRONG, "code %s, data %s, %s",
               diff->code_identical ? "identical" : "differs",
               diff->data_identical ? "identical" : "differs",
               !has_debug_info         ? "no debug info"
               : diff->debug_identical ? "debug info identical"
                                       : "debug info differs");
    for (size_t i = 0; i < arrlenu(diff->debug_sections); i++)
        text_print(out, STYLE_FAINT, "%s%s", i ? ", " : " in ", diff->debug_sections[i]);
    text_end_line(out);

    size_t listed = 0;
    size_t moved = 0;
    for (size_t i = 0; i < arrlenu(diff->functions); i++) {
        if (diff->functions[i].changes == 1U << CHANGE_ADDRESSES) {
            moved++;
            continue;
        }
        if (listed == 0) {
            text_end_line(out);
            text_print(out, STYLE_FAINT, "old frame  new frame  function");
            text_end_line(out);
        }
        if (++listed <= FUNCTIONS_SHOWN)
            print_function(out, &diff->functions[i]);
    }
    if (listed > FUNCTIONS_SHOWN) {
        text_print(out, STYLE_FAINT, "and %s more; --report lists them all",
                   grouped(listed - FUNCTIONS_SHOWN).text);
        text_end_line(out);
    }
    if (moved) {
        text_print(out, STYLE_FAINT, "%s function%s only in the addresses of what has moved",
                   grouped(moved).text, moved == 1 ? " differs" : "s differ");
        text_end_line(out);
    }
    if (!diff->code_identical && (!diff->before.functions || !diff->after.functions)) {
        text_print(out, STYLE_FAINT, "a file without symbols cannot be compared by function");
        text_end_line(out);
    }
}

int command_diff(Settings *settings)
{
    static Diff diff;
    Failure failure;
    if (!diff_open(&diff, settings->operands[0], settings->operands[1], &failure))
        return console_failure(&failure);
    TextOutput out = {console_output_stream(), .colour = descriptor_has_colour(fileno(stdout))};
    print_diff(&out, &diff);
    (void)fflush(console_output_stream());
    bool is_same =
        diff.code_identical && diff.data_identical && diff.debug_identical && !diff.functions;
    Report report = {.program = settings->operands[0],
                     .status = is_same ? 0 : STATUS_ERROR_FINDING,
                     .findings = findings_create(),
                     .extra =
                         settings->outputs[OUTPUT_REPORT].pattern ? diff_to_json(&diff) : NULL};
    int status = deliver_report(settings, &report);
    findings_destroy(report.findings);
    report_free(&report);
    return status;
}
