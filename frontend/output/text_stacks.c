/* What each stack needs: a table, then each one's deepest calls and its setting. */
#include "frontend/output/text.h"

#include "core/base/containers.h"
#include "core/explain/report/stack_needs.h"

#include <inttypes.h>

enum {
    STACKS_IN_FULL = 8,
    ROWS = 24,
};

Phrase stack_label(const StackSpec *spec)
{
    static const char *const kinds[] = {
        [STACK_THREAD] = "", [STACK_SIGNAL] = "signals of ", [STACK_OTHER] = "coroutine in "};
    return spec->kind == STACK_MAIN ? phrase("main")
                                    : phrase("%sthread %" PRIu32, kinds[spec->kind], spec->thread);
}

static void print_row(const TextOutput *out, const StackNeed *need)
{
    const StackReport *stack = &need->stack;
    uint64_t size = stack->spec.size;
    bool over = size && stack->high_water > size;
    Phrase headroom = over ? phrase("-%s", grouped(stack->high_water - size).text)
                           : grouped(size - min_u64(size, stack->high_water));
    text_print(out, STYLE_PLAIN, "  %13s  ", size ? grouped(size).text : "unknown");
    text_print(out, STYLE_STRONG, "%13s  ",
               phrase("%s%s", need->bytes || !over ? "" : "> ", grouped(stack->peak).text).text);
    text_print(out, over ? STYLE_ERROR : STYLE_PLAIN, "%13s  ", size ? headroom.text : "");
    text_print(out, STYLE_PLAIN, "%s", stack_label(&stack->spec).text);
    if (need->count > 1)
        text_print(out, STYLE_FAINT, ", the deepest of %s alike", grouped(need->count).text);
    text_end_line(out);
}

void text_line(const TextOutput *out, Style style, const char *sentence)
{
    if (!sentence[0])
        return;
    text_print(out, STYLE_PLAIN, "  ");
    text_sentence(out, style, sentence);
    text_end_line(out);
}

static bool a_finding_shows(const Report *report, const StackReport *stack)
{
    Finding *const *list = findings_list(report->findings);
    for (size_t i = 0; i < min_u64(arrlenu(list), STACKS_IN_FULL); i++) {
        if (list[i]->kind <= FINDING_STACK_BUDGET && list[i]->thread == stack->spec.thread &&
            backtrace_bytes(&list[i]->backtrace) == stack->peak)
            return true;
    }
    return false;
}

static void print_need(const TextOutput *out, const Report *report, const StackNeed *need)
{
    const StackNeeds *needs = report->needs;
    const StackReport *stack = &need->stack;
    Phrase name = phrase_stack(&stack->spec);
    bool endless = !need->bytes && stack->high_water;
    Phrase headline =
        endless           ? phrase("%s ran out of room, so what it needs is not known", name.text)
        : needs->function ? phrase("%s needs %s of %s", needs->function,
                                   phrase_bytes(stack->peak).text, name.text)
                          : phrase("%s needs %s", name.text, phrase_bytes(need->bytes).text);
    text_end_line(out);
    text_sentence(out, STYLE_STRONG, headline.text);
    text_end_line(out);
    if (stack->spec.kind == STACK_MAIN && needs->function && !endless)
        text_line(out, STYLE_PLAIN,
                  phrase("the whole program needs %s", phrase_bytes(need->bytes).text).text);
    if (stack->spec.kind == STACK_MAIN)
        text_line(out, needs->confirmed ? STYLE_PLAIN : STYLE_WARNING, needs->verdict.text);
    if (stack->peak && !a_finding_shows(report, stack)) {
        text_line(out, STYLE_PLAIN, need->origin.text);
        text_end_line(out);
        text_backtrace(out, &stack->deepest, true, ROWS);
        if (need->value)
            text_end_line(out);
    }
    if (need->value) {
        text_print(out, STYLE_ADVICE, "  least setting: ");
        text_print(out, STYLE_STRONG, "%s", need->setting.text);
        text_end_line(out);
        text_line(out, STYLE_FAINT, need->reason.text);
    }
    text_line(out, STYLE_WARNING, need->caution.text);
}

void text_stack_needs(const TextOutput *out, const Report *report)
{
    const StackNeeds *needs = report->needs;
    if (!needs->list)
        return;
    text_print(out, STYLE_FAINT, "  %13s  %13s  %13s  stack", "size",
               needs->function ? "function" : "peak", "headroom");
    text_end_line(out);
    for (size_t i = 0; i < arrlenu(needs->list); i++)
        print_row(out, &needs->list[i]);
    if (needs->omitted)
        text_line(
            out, STYLE_FAINT,
            phrase("... and %s more, which --report lists", grouped(needs->omitted).text).text);
    for (size_t i = 0; i < min_u64(arrlenu(needs->list), STACKS_IN_FULL); i++)
        print_need(out, report, &needs->list[i]);
    text_bounds(out, report);
}
