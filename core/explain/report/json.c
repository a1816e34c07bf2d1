/* Writes a report as JSON, and reads a finding back. */
#include "core/explain/report/json.h"

#include "core/base/containers.h"
#include "core/base/printable.h"
#include "core/explain/diagnose/phrase.h"
#include "core/explain/report/frame_costs.h"
#include "core/explain/report/stack_bound.h"
#include "core/explain/report/stack_needs.h"

static const char *const outcome_names[] = {
    [OUTCOME_RUNNING] = "exit", [OUTCOME_EXIT] = "exit",         [OUTCOME_CRASH] = "crash",
    [OUTCOME_LIMIT] = "limit",  [OUTCOME_DEADLOCK] = "deadlock",
};

static const char *const stack_kind_names[] = {
    [STACK_MAIN] = "main",
    [STACK_THREAD] = "thread",
    [STACK_SIGNAL] = "signal",
    [STACK_OTHER] = "other",
};

json_t *json_printable(const char *text)
{
    if (!text)
        return NULL;
    char *safe = printable(text);
    json_t *string = json_string(safe);
    free(safe);
    return string;
}

json_t *json_address(GuestAddr address)
{
    return json_string(phrase_hex(address).text);
}

/* A NULL value leaves the key out. */
static void put(json_t *object, const char *key, json_t *value)
{
    if (value)
        json_object_set_new(object, key, value);
}

static json_t *number(uint64_t value)
{
    return json_integer((json_int_t)min_u64(value, INT64_MAX));
}

static json_t *nonzero(uint64_t value)
{
    return value ? number(value) : NULL;
}

static json_t *flag(bool value)
{
    return value ? json_true() : NULL;
}

static json_t *or_null(json_t *value)
{
    return value ? value : json_null();
}

static json_t *frame_to_json(const BacktraceFrame *frame)
{
    const SourcePlace *place = &frame->place;
    json_t *object = json_object();
    put(object, "pc", json_address(frame->pc));
    put(object, "function", or_null(json_printable(place->function)));
    put(object, "file", or_null(json_printable(place->file)));
    put(object, "line", or_null(nonzero(place->line)));
    put(object, "column", nonzero(place->column));
    put(object, "path", json_printable(place->path));
    put(object, "module", or_null(json_printable(place->module)));
    put(object, "module_offset", place->module ? json_address(place->module_offset) : NULL);
    put(object, "frame_bytes", number(frame->frame_bytes));
    put(object, "repeat", number(frame->repeat));
    put(object, "total_bytes", number(frame->total_bytes));
    put(object, "cycle", nonzero(frame->cycle));
    put(object, "inlined", flag(place->inlined));
    put(object, "interrupted", flag(frame->interrupted));
    return object;
}

void json_put_backtrace(json_t *object, const char *key, const Backtrace *backtrace)
{
    json_t *frames = json_array();
    for (size_t i = 0; i < arrlenu(backtrace->frames); i++)
        json_array_append_new(frames, frame_to_json(&backtrace->frames[i]));
    put(object, key, frames);
    put(object, "omitted_calls", nonzero(backtrace->omitted));
    put(object, "inexact", flag(backtrace->inexact));
}

static json_t *origin_to_json(const OriginStep *steps)
{
    json_t *array = steps ? json_array() : NULL;
    for (size_t i = 0; i < arrlenu(steps); i++) {
        json_t *object = json_object();
        put(object, "text", json_printable(steps[i].text));
        put(object, "thread", number(steps[i].thread));
        put(object, "instructions", number(steps[i].instructions));
        json_put_backtrace(object, "backtrace", &steps[i].backtrace);
        json_array_append_new(array, object);
    }
    return array;
}

json_t *finding_to_json(const Finding *finding)
{
    json_t *notes = json_array();
    for (size_t i = 0; i < arrlenu(finding->notes); i++)
        json_array_append_new(notes, json_printable(finding->notes[i]));
    json_t *object = json_object();
    put(object, "kind", json_string(finding_kinds[finding->kind].name));
    put(object, "severity", json_string(severity_names[finding->severity]));
    put(object, "thread", number(finding->thread));
    put(object, "process", nonzero(finding->process));
    put(object, "message", json_printable(finding->message));
    put(object, "pc", json_address(finding->pc));
    put(object, "address", finding->has_address ? json_address(finding->address) : NULL);
    put(object, "instruction", json_printable(finding->instruction));
    put(object, "feature", json_printable(finding->feature));
    put(object, "count", number(finding->count));
    put(object, "consequence", flag(finding->consequence));
    put(object, "notes", notes);
    put(object, "help", json_printable(finding->help));
    put(object, "blamed_frame", nonzero(finding->blamed_frame));
    json_put_backtrace(object, "backtrace", &finding->backtrace);
    put(object, "origin", origin_to_json(finding->origin));
    return object;
}

static json_t *stack_to_json(const StackReport *stack)
{
    json_t *object = json_object();
    put(object, "thread", number(stack->spec.thread));
    put(object, "kind", json_string(stack_kind_names[stack->spec.kind]));
    put(object, "top", json_address(stack->spec.top));
    put(object, "size", number(stack->spec.size));
    put(object, "peak", number(stack->peak));
    if (stack->spec.size)
        put(object, "headroom", json_integer((json_int_t)(stack->spec.size - stack->high_water)));
    json_put_backtrace(object, "deepest", &stack->deepest);
    return object;
}

static void put_needs(json_t *object, const StackNeeds *needs)
{
    json_t *settings = json_array();
    for (size_t i = 0; i < arrlenu(needs->list); i++) {
        const StackNeed *need = &needs->list[i];
        if (!need->value)
            continue;
        json_t *setting = json_object();
        put(setting, "thread", number(need->stack.spec.thread));
        put(setting, "kind", json_string(stack_kind_names[need->stack.spec.kind]));
        put(setting, "stacks", number(need->count));
        put(setting, "name", json_string(need->stack.spec.setting));
        put(setting, "value", number(need->value));
        put(setting, "text", json_string(need->setting.text));
        json_array_append_new(settings, setting);
    }
    put(object, "function", json_printable(needs->function));
    put(object, "minimum_stack", or_null(nonzero(needs->minimum_stack)));
    put(object, "minimum_stack_confirmed", json_boolean(needs->confirmed));
    put(object, "minimum_stack_note",
        needs->verdict.text[0] ? json_printable(needs->verdict.text) : NULL);
    put(object, "settings", settings);
}

static json_t *heaps_to_json(const HeapPeak *peaks)
{
    json_t *list = json_array();
    for (const HeapPeak *peak = peaks; peak < peaks + arrlenu(peaks); peak++) {
        json_t *holders = json_array();
        for (const PeakShare *holder = peak->holders;
             holder < peak->holders + arrlenu(peak->holders); holder++) {
            json_t *object = json_object();
            put(object, "bytes", number(holder->bytes));
            put(object, "blocks", number(holder->blocks));
            json_put_backtrace(object, "backtrace", &holder->backtrace);
            json_array_append_new(holders, object);
        }
        json_t *object = json_object();
        put(object, "heap", json_string(peak->heap));
        put(object, "peak", number(peak->bytes));
        put(object, "blocks", number(peak->blocks));
        put(object, "instructions", number(peak->instructions));
        put(object, "allocations", number(peak->allocations));
        put(object, "holders", holders);
        json_array_append_new(list, object);
    }
    return list;
}

static json_t *profile_to_json(const CallNode *tree)
{
    json_t *functions = json_array();
    FunctionShare *shares = call_tree_functions(tree);
    for (size_t i = 0; i < arrlenu(shares); i++) {
        json_t *function = json_object();
        put(function, "function", json_printable(shares[i].name));
        put(function, "own", number(shares[i].own));
        put(function, "with_callees", number(shares[i].total));
        json_array_append_new(functions, function);
    }
    arrfree(shares);
    return functions;
}

static json_t *frame_cost_to_json(const FrameCost *cost)
{
    json_t *object = json_object();
    put(object, "frame", number(cost->number));
    put(object, "cycles", number(cost->cycles));
    put(object, "nanoseconds", number(cost->ns));
    return object;
}

static json_t *frame_costs_to_json(const FrameCosts *frames)
{
    json_t *costs = json_array(), *worst = json_array();
    for (size_t i = 0; i < arrlenu(frames->list); i++)
        json_array_append_new(costs, frame_cost_to_json(&frames->list[i]));
    for (size_t i = 0; i < WORST_FRAMES && frames->worst[i].calls; i++) {
        json_t *frame = frame_cost_to_json(&frames->worst[i].cost);
        put(frame, "functions", profile_to_json(frames->worst[i].calls));
        json_array_append_new(worst, frame);
    }
    return json_pack("{s:o,s:o}", "costs", costs, "worst", worst);
}

static json_t *bound_to_json(const StackBound *bound)
{
    json_t *object = json_object(), *path = json_array(), *unreached = json_array();
    for (const BoundStep *step = bound->path; step < bound->path + arrlenu(bound->path); step++)
        json_array_append_new(path, json_pack("{s:o, s:o}", "function",
                                              json_printable(step->function.text), "bytes",
                                              number(step->bytes)));
    for (size_t i = 0; i < arrlenu(bound->unreached); i++) {
        const UnreachedCode *code = &bound->unreached[i];
        json_array_append_new(
            unreached, json_pack("{s:o, s:o, s:b, s:b}", "function",
                                 json_printable(code->function.text), "frame", number(code->frame),
                                 "recursive", code->is_recursive, "variable", code->is_variable));
    }
    put(object, "kind", json_string(stack_kind_names[bound->spec.kind]));
    put(object, "thread", number(bound->spec.thread));
    put(object, "found", number(bound->found));
    put(object, "bytes", bound->obstacle_kind ? json_null() : number(bound->bytes));
    if (bound->obstacle_kind) {
        put(object, "obstacle", json_string(bound->obstacle_kind));
        put(object, "reason", json_printable(bound->obstacle.text));
    }
    put(object, "indirect_calls", number(bound->indirect_calls));
    put(object, "path_bytes", number(bound->path_bytes));
    put(object, "path", path);
    put(object, "unreached", unreached);
    return object;
}

json_t *report_to_json(const Report *report)
{
    json_t *findings = json_array();
    Finding *const *list = findings_list(report->findings);
    for (size_t i = 0; i < arrlenu(list); i++)
        json_array_append_new(findings, finding_to_json(list[i]));
    json_t *stacks = json_array();
    for (size_t i = 0; i < arrlenu(report->stacks); i++) {
        /* The main stack comes first, though a 3DS program starts on another. */
        bool is_main = report->stacks[i].spec.kind == STACK_MAIN;
        json_array_insert_new(stacks, is_main ? 0 : i, stack_to_json(&report->stacks[i]));
    }

    json_t *object = json_object();
    put(object, "schema", number(REPORT_SCHEMA));
    put(object, "program", json_printable(report->program));
    if (report->target) {
        put(object, "os", json_string(report->target->platform->name));
        put(object, "cpu", json_string(report->target->cpu->name));
        put(object, "cpu_reason", json_printable(report->target->cpu_reason));
    }
    put(object, "outcome", json_string(outcome_names[report->outcome.kind]));
    put(object, "status", json_integer(report->status));
    put(object, "instructions", number(report->instructions));
    put(object, "findings", findings);
    put(object, "omitted_findings", nonzero(findings_omitted(report->findings)));
    put(object, "stacks", stacks);
    put(object, "profile", report->lists_functions ? profile_to_json(report->profile) : NULL);
    if (report->frames && report->lists_functions)
        put(object, "frames", frame_costs_to_json(report->frames));
    if (report->heaps)
        put(object, "heaps", heaps_to_json(report->heaps));
    if (report->needs)
        put_needs(object, report->needs);
    if (report->bounds)
        put(object, "bounds", json_array());
    for (size_t i = 0; i < arrlenu(report->bounds); i++)
        json_array_append_new(json_object_get(object, "bounds"), bound_to_json(&report->bounds[i]));
    if (report->extra)
        json_object_update(object, report->extra);
    return object;
}

/* A key that is missing or of another type reads as NULL, 0 or false. */

static const char *text_at(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static char *copy_at(const json_t *object, const char *key)
{
    const char *text = text_at(object, key);
    return text ? alloc_string(text) : NULL;
}

static uint64_t number_at(const json_t *object, const char *key)
{
    return (uint64_t)json_integer_value(json_object_get(object, key));
}

static GuestAddr address_at(const json_t *object, const char *key)
{
    const char *text = text_at(object, key);
    return text ? strtoull(text, NULL, 16) : 0;
}

static bool flag_at(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

static BacktraceFrame frame_from_json(const json_t *object)
{
    SourcePlace place = {
        .function = text_at(object, "function"),
        .file = text_at(object, "file"),
        .path = text_at(object, "path"),
        .line = (unsigned)number_at(object, "line"),
        .column = (unsigned)number_at(object, "column"),
        .module = text_at(object, "module"),
        .module_offset = address_at(object, "module_offset"),
        .inlined = flag_at(object, "inlined"),
    };
    return (BacktraceFrame){
        .pc = address_at(object, "pc"),
        .place = place,
        .frame_bytes = number_at(object, "frame_bytes"),
        .total_bytes = number_at(object, "total_bytes"),
        .repeat = number_at(object, "repeat"),
        .cycle = (unsigned)number_at(object, "cycle"),
        .interrupted = flag_at(object, "interrupted"),
    };
}

static Backtrace backtrace_from_json(const json_t *owner)
{
    Backtrace backtrace = {.omitted = number_at(owner, "omitted_calls"),
                           .inexact = flag_at(owner, "inexact")};
    const json_t *frames = json_object_get(owner, "backtrace");
    for (size_t i = 0; i < json_array_size(frames); i++)
        backtrace_append(&backtrace, frame_from_json(json_array_get(frames, i)));
    return backtrace;
}

Finding *finding_from_json(json_t *object)
{
    const char *kind = NULL;
    const char *severity = NULL;
    const char *message = NULL;
    if (json_unpack(object, "{s:s, s:s, s:s}", "kind", &kind, "severity", &severity, "message",
                    &message) != 0 ||
        finding_kind_named(kind) == FINDING_KIND_COUNT ||
        severity_named(severity) == SEVERITY_COUNT)
        return NULL;

    Finding *finding = finding_create(finding_kind_named(kind));
    finding_message(finding, "%s", message);
    finding->severity = severity_named(severity);
    finding->thread = (uint32_t)number_at(object, "thread");
    finding->process = (uint32_t)number_at(object, "process");
    finding->pc = address_at(object, "pc");
    finding->address = address_at(object, "address");
    finding->has_address = text_at(object, "address") != NULL;
    finding->instruction = copy_at(object, "instruction");
    finding->feature = copy_at(object, "feature");
    finding->help = copy_at(object, "help");
    finding->count = number_at(object, "count");
    finding->consequence = flag_at(object, "consequence");
    finding->blamed_frame = number_at(object, "blamed_frame");
    finding->backtrace = backtrace_from_json(object);

    const json_t *notes = json_object_get(object, "notes");
    for (size_t i = 0; i < json_array_size(notes); i++) {
        const char *note = json_string_value(json_array_get(notes, i));
        if (note)
            finding_note(finding, "%s", note);
    }
    const json_t *steps = json_object_get(object, "origin");
    for (size_t i = 0; i < json_array_size(steps); i++) {
        const json_t *step = json_array_get(steps, i);
        if (text_at(step, "text"))
            arrput(finding->origin,
                   ((OriginStep){copy_at(step, "text"), (uint32_t)number_at(step, "thread"),
                                 number_at(step, "instructions"), backtrace_from_json(step)}));
    }
    return finding;
}
