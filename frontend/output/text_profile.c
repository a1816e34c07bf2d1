/* The functions that executed most instructions. */
#include "frontend/output/text.h"

#include "core/base/containers.h"

enum {
    ROWS = 20
};

Phrase percentage(uint64_t part, uint64_t whole)
{
    return phrase("%.1f%%", whole ? 100.0 * (double)part / (double)whole : 0.0);
}

void text_profile(const TextOutput *out, const Report *report)
{
    const CallNode *tree = report->profile;
    FunctionShare *shares = call_tree_functions(tree);
    uint64_t left = tree->total;
    size_t rows = min_u64(arrlenu(shares), ROWS);
    text_print(out, STYLE_FAINT, "  %17s  %6s  %12s  function", "instructions", "own",
               "with callees");
    text_end_line(out);
    for (const FunctionShare *share = shares; share < shares + rows; share++) {
        text_print(out, STYLE_PLAIN, "  %17s  %6s  %12s  ", grouped(share->own).text,
                   percentage(share->own, tree->total).text,
                   percentage(share->total, tree->total).text);
        text_print(out, STYLE_STRONG, "%s", phrase_name(share->name).text);
        text_end_line(out);
        left -= share->own;
    }
    if (rows < arrlenu(shares)) {
        text_print(out, STYLE_FAINT, "  %17s  %6s  %12s  %s more", grouped(left).text,
                   percentage(left, tree->total).text, "", grouped(arrlenu(shares) - rows).text);
        text_end_line(out);
    }
    text_print(out, STYLE_STRONG, "  %17s  %6s  %12s  in all", grouped(tree->total).text, "", "");
    text_end_line(out);
    arrfree(shares);
}
