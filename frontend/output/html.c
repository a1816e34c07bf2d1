/* Writes the HTML report's page and its sections. */
#include "frontend/output/html.h"

#include "core/base/containers.h"
#include "core/explain/diagnose/stack_groups.h"
#include "core/explain/report/stack_needs.h"
#include "frontend/output/markup.h"
#include "frontend/output/text.h"

#include <string.h>

enum {
    MAX_STACKS_DRAWN = 8,
    /* Of one stack's calls. The rest go into one box. */
    MAX_CALLS_DRAWN = 60,
    MAX_REPEATS_DRAWN = 12,
};

static const char head[] =
    "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
    "<meta name=\"viewport\" content=\"width=device-width\">\n"
    "<meta http-equiv=\"Content-Security-Policy\" "
    "content=\"default-src 'none'; img-src data:; style-src 'unsafe-inline'\">\n"
    "<style>\n"
    ":root{color-scheme:light dark;--page:#f6f7f9;--card:#fff;--ink:#1d232b;--faint:#667080;"
    "--rule:#dde1e7;--bad:#c62828;--warn:#9a6200;--good:#16794a;--blue:#2563c9}\n"
    "@media(prefers-color-scheme:dark){:root{--page:#14171c;--card:#1c2027;--ink:#e2e6ec;"
    "--faint:#939dad;--rule:#333a45;--bad:#ff7b72;--warn:#e3b341;--good:#56d364;--blue:#6ca8ff}}\n"
    "body{max-width:1060px;margin:0 auto;padding:20px;background:var(--page);color:var(--ink);"
    "font:15px/1.45 system-ui,sans-serif}\n"
    "h1{margin:0;font-size:24px;overflow-wrap:anywhere}h2{margin:0 0 8px;font-size:17px}"
    "h3{margin:10px 0 0;font-size:14px}p{margin:4px 0 0}\n"
    "small{margin-left:6px;font-size:13px;font-weight:400}small,.faint{color:var(--faint)}\n"
    "section{margin-top:14px;padding:14px 18px;border:1px solid var(--rule);border-radius:8px;"
    "background:var(--card)}\n"
    "pre{margin:0;overflow-x:auto;font:13px/1.4 ui-monospace,monospace}\n"
    ".strong,.error,.warning,.advice,.frame,.clean{font-weight:700}.error{color:var(--bad)}"
    ".warning{color:var(--warn)}.advice,.clean{color:var(--good)}.frame{color:var(--blue)}\n"
    "figure{display:inline-block;margin:0 12px 8px 0;vertical-align:top}"
    "img{max-width:100%;border:1px solid var(--rule)}\n"
    "svg{display:block;width:100%}text{fill:var(--faint);font-size:12px}.end{text-anchor:end}\n"
    ".grid{stroke:var(--rule)}.depth{fill:var(--blue);fill-opacity:.3;stroke:var(--blue)}\n"
    "path.limit{stroke:var(--bad);stroke-dasharray:6 4}text.limit{fill:var(--bad)}\n"
    ".flames{max-height:620px;overflow-y:auto}.flames a+div{display:flex}\n"
    ".flames div{min-width:0}\n"
    ".flames a{display:block;overflow:hidden;white-space:nowrap;text-overflow:ellipsis;"
    "text-indent:4px;font-size:12px;line-height:20px;color:#1d232b;cursor:pointer;"
    "box-shadow:inset -1px -1px var(--card)}\n"
    ".flames a:hover,.flames a:focus{outline:0;filter:brightness(.88)}\n"
    ".flames div:focus-within{width:100%!important}\n"
    ".flames "
    "a+div:focus-within>div:not(:focus-within){width:0!important;height:0;overflow:hidden}\n"
    ".c0{background:#f9c784}.c1{background:#f6a878}.c2{background:#f7dc8b}"
    ".c3{background:#f2998b}.c4{background:#fbb65f}.c5{background:#edc9a0}\n"
    "</style>\n";

static void open_section(FILE *stream, const char *id, const char *title, const char *remark)
{
    (void)fprintf(stream, "<section id=\"%s\"><h2>%s <small>%s</small></h2>\n", id, title, remark);
}

static void close_section(FILE *stream)
{
    (void)fputs("</section>\n", stream);
}

static Phrase phrase_outcome(const Report *report)
{
    static const char *const outcomes[] = {
        [OUTCOME_RUNNING] = "Ended", [OUTCOME_EXIT] = "Exited",         [OUTCOME_CRASH] = "Crashed",
        [OUTCOME_LIMIT] = "Stopped", [OUTCOME_DEADLOCK] = "Deadlocked",
    };
    return phrase("%s; status %d", outcomes[report->outcome.kind], report->status);
}

static void put_heading(FILE *stream, const Report *report)
{
    (void)fputs("<title>", stream);
    markup_text(stream, basename(report->program));
    (void)fputs(" - faultline</title>\n<h1>", stream);
    markup_text(stream, basename(report->program));
    (void)fprintf(stream, "</h1>\n<p><span class=\"%s\">%s</span>",
                  report->status ? "error" : "clean", phrase_outcome(report).text);
    if (report->target && report->instructions)
        (void)fprintf(stream, " <span class=\"faint\">after %s instructions on %s, under %s</span>",
                      grouped(report->instructions).text, phrase_core(report->target->cpu).text,
                      report->target->platform->title);
    (void)fputs("</p>\n", stream);
}

static void put_text(FILE *stream, const char *id, const char *title, const Report *report,
                     void (*print)(const TextOutput *out, const Report *report))
{
    open_section(stream, id, title, "");
    (void)fputs("<pre>", stream);
    print(&(TextOutput){stream, .html = true}, report);
    (void)fputs("</pre>\n", stream);
    close_section(stream);
}

static void put_pictures(FILE *stream, const ReportPicture *pictures)
{
    open_section(stream, "screens", "Screens", "");
    for (const ReportPicture *picture = pictures; picture < pictures + arrlenu(pictures);
         picture++) {
        (void)fputs("<figure><img alt=\"\" src=\"data:image/png;base64,", stream);
        markup_base64(stream, (const uint8_t *)picture->png, picture->size);
        (void)fputs("\"><figcaption class=\"faint\">", stream);
        markup_text(stream, picture->caption);
        (void)fputs("</figcaption></figure>\n", stream);
    }
    close_section(stream);
}

static int compare_series(const void *left, const void *right)
{
    return stack_compare_fullness((*(const DepthSeries *const *)left)->stack,
                                  (*(const DepthSeries *const *)right)->stack);
}

static void put_depths(FILE *stream, const Report *report)
{
    const DepthSeries *order[MAX_DEPTH_SERIES];
    size_t count = arrlenu(report->timeline->series);
    for (size_t i = 0; i < count; i++)
        order[i] = &report->timeline->series[i];
    qsort(order, count, sizeof(const DepthSeries *), compare_series);
    open_section(stream, "depth", "Stack depth over time",
                 count > MAX_STACKS_DRAWN ? "in bytes; only the fullest stacks" : "in bytes");
    for (size_t i = 0; i < min_u64(count, MAX_STACKS_DRAWN); i++)
        html_depth_chart(stream, report, order[i], report->stack_budget);
    close_section(stream);
}

static uint32_t add_box(CallNode **tree, uint32_t parent, Phrase name, uint64_t bytes)
{
    uint32_t node = call_tree_add(tree, parent, alloc_string(name.text));
    (*tree)[node].own = bytes;
    return node;
}

static void add_deepest_calls(CallNode **tree, const StackReport *stack)
{
    uint32_t node = add_box(tree, 0, phrase_stack(&stack->spec), 0);
    uint64_t left = stack->peak;
    for (size_t i = arrlenu(stack->deepest.frames); i-- > 0;) {
        const BacktraceFrame *frame = &stack->deepest.frames[i];
        if (frame->place.inlined || (*tree)[node].depth > MAX_CALLS_DRAWN)
            continue;
        Phrase name = phrase_function(frame);
        bool alike = frame->frame_bytes * frame->repeat == frame->total_bytes;
        uint64_t boxes =
            alike && !frame->cycle && frame->repeat <= MAX_REPEATS_DRAWN ? frame->repeat : 1;
        if (frame->repeat > boxes)
            name = phrase("%s, %s calls", name.text, grouped(frame->repeat).text);
        for (uint64_t box = 0; box < boxes; box++)
            node = add_box(tree, node, name, frame->total_bytes / boxes);
        left -= min_u64(left, frame->total_bytes);
    }
    if (left)
        add_box(tree, node, phrase("more calls"), left);
}

static int compare_peaks(const void *left, const void *right)
{
    return compare_u64((*(const StackReport *const *)right)->peak,
                       (*(const StackReport *const *)left)->peak);
}

static void put_stack_flames(FILE *stream, const Report *report)
{
    const StackReport **order = NULL;
    for (size_t i = 0; i < arrlenu(report->stacks); i++) {
        if (report->stacks[i].deepest.frames)
            arrput(order, &report->stacks[i]);
    }
    if (!order)
        return;
    qsort(order, arrlenu(order), sizeof(const StackReport *), compare_peaks);
    CallNode *tree = NULL;
    add_box(&tree, 0, phrase("all"), 0);
    for (size_t i = 0; i < min_u64(arrlenu(order), MAX_STACKS_DRAWN); i++)
        add_deepest_calls(&tree, order[i]);
    call_tree_add_up(tree);
    open_section(stream, "bytes", "Stack bytes",
                 "the calls open at each peak; a box is as wide as its frame and those below");
    html_flame_graph(stream, tree, "bytes");
    close_section(stream);
    for (size_t i = 0; i < arrlenu(tree); i++)
        free((void *)tree[i].name);
    arrfree(tree);
    arrfree(order);
}

static void add_holder(CallNode **tree, uint32_t parent, const PeakShare *holder)
{
    for (size_t i = arrlenu(holder->backtrace.frames); i-- > 0;) {
        const Phrase name = phrase_function(&holder->backtrace.frames[i]);
        uint32_t child = parent + 1;
        while (child < arrlenu(*tree) &&
               ((*tree)[child].parent != parent || strcmp((*tree)[child].name, name.text) != 0))
            child++;
        if (child == arrlenu(*tree))
            add_box(tree, parent, name, 0);
        parent = child;
    }
    (*tree)[parent].own += holder->bytes;
}

static void put_heap_flames(FILE *stream, const Report *report)
{
    if (!report->heaps)
        return;
    CallNode *tree = NULL;
    add_box(&tree, 0, phrase("all"), 0);
    for (const HeapPeak *peak = report->heaps; peak < report->heaps + arrlenu(report->heaps);
         peak++) {
        const uint32_t root = add_box(&tree, 0, phrase("the %s heap", peak->heap), peak->bytes);
        for (size_t i = 0; i < arrlenu(peak->holders); i++) {
            add_holder(&tree, root, &peak->holders[i]);
            tree[root].own -= peak->holders[i].bytes;
        }
    }
    call_tree_add_up(tree);
    open_section(stream, "heap", "Heap bytes",
                 "the calls that had allocated what each heap held at its peak");
    html_flame_graph(stream, tree, "bytes");
    close_section(stream);
    put_text(stream, "holders", "Who held the heap", report, text_heaps);
    for (size_t i = 0; i < arrlenu(tree); i++)
        free((void *)tree[i].name);
    arrfree(tree);
}

void html_report(FILE *stream, const Report *report)
{
    (void)fputs(head, stream);
    put_heading(stream, report);
    if (arrlenu(findings_list(report->findings)))
        put_text(stream, "findings", "Findings", report, text_findings);
    if (report->pictures)
        put_pictures(stream, report->pictures);
    if (report->timeline && report->timeline->series)
        put_depths(stream, report);
    put_stack_flames(stream, report);
    if (report->needs && report->needs->list)
        put_text(stream, "needs", "What each stack needs", report, text_stack_needs);
    put_heap_flames(stream, report);
    if (report->frames) {
        open_section(stream, "frames", "Frames", "each one's cost, by an estimate of ARM11 cycles");
        html_frames_chart(stream, report->frames);
        close_section(stream);
        put_text(stream, "worst-frames", "The worst frames", report, text_frames);
    }
    if (report->profile && report->profile->total) {
        open_section(stream, "instructions", "Instructions",
                     "by call stack; click a box to zoom in, and the top one to zoom out");
        html_flame_graph(stream, report->profile, "instructions");
        close_section(stream);
        put_text(stream, "functions", "Functions", report, text_profile);
    }
    (void)fputs("</html>\n", stream);
}
