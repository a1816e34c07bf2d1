/* Each stack's bound or what prevents one, its deepest path, and the code that no run reached. */
#include "frontend/output/text.h"

#include "core/base/containers.h"
#include "core/explain/report/stack_bound.h"

enum {
    PATH_ROWS = 12,
    UNREACHED_ROWS = 8,
};

static void print_rest(const TextOutput *out, size_t count, size_t shown)
{
    if (count > shown)
        text_line(
            out, STYLE_FAINT,
            phrase("... and %s more, which --report lists", grouped(count - shown).text).text);
}

static void print_row(const TextOutput *out, uint64_t bytes, const char *name, const char *remark)
{
    text_print(out, STYLE_PLAIN, "  %9s  %s", grouped(bytes).text, name);
    text_print(out, STYLE_FAINT, "%s", remark);
    text_end_line(out);
}

static void print_bound(const TextOutput *out, const StackBound *bound)
{
    const Phrase found = phrase_bytes(bound->found);
    const Phrase stack =
        bound->spec.kind == STACK_MAIN
            ? phrase_stack(&bound->spec)
            : phrase("the threads' stacks of %s", phrase_bytes(bound->spec.size).text);
    const bool holds = !bound->obstacle_kind;
    text_end_line(out);
    text_sentence(out, STYLE_STRONG,
                  holds ? phrase("the code allows at most %s on %s; the deepest found is %s",
                                 phrase_bytes(bound->bytes).text, stack.text, found.text)
                              .text
                        : phrase("the code gives no bound for %s", stack.text).text);
    text_end_line(out);
    text_line(out, STYLE_PLAIN, bound->obstacle.text);
    if (holds && bound->indirect_calls)
        text_line(out, STYLE_WARNING,
                  phrase("that holds if %s indirect call%s only where runs have gone",
                         grouped(bound->indirect_calls).text,
                         bound->indirect_calls > 1 ? "s go" : " goes")
                      .text);
    if (bound->path_bytes > bound->found) {
        text_line(
            out, STYLE_PLAIN,
            phrase("%s path %stakes %s, and no run went that deep:", holds ? "the deepest" : "one",
                   holds ? "" : "alone ", phrase_bytes(bound->path_bytes).text)
                .text);
        for (size_t i = 0; i < min_u64(arrlenu(bound->path), PATH_ROWS); i++)
            print_row(out, bound->path[i].bytes, bound->path[i].function.text, "");
        print_rest(out, arrlenu(bound->path), PATH_ROWS);
    }
    if (bound->unreached)
        text_line(out, STYLE_WARNING, "no run reached these recursions and large frames:");
    for (size_t i = 0; i < min_u64(arrlenu(bound->unreached), UNREACHED_ROWS); i++) {
        const UnreachedCode *code = &bound->unreached[i];
        print_row(out, code->frame, code->function.text,
                  code->is_recursive  ? "  recursive"
                  : code->is_variable ? "  and an amount that varies"
                                      : "");
    }
    print_rest(out, arrlenu(bound->unreached), UNREACHED_ROWS);
}

void text_bounds(const TextOutput *out, const Report *report)
{
    for (size_t i = 0; i < arrlenu(report->bounds); i++)
        print_bound(out, &report->bounds[i]);
}
