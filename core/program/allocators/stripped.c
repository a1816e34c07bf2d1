/* Tries each allocator that a stripped static Linux program may have. */
#include "core/program/allocators/summary.h"

RecognisedFunction *recognise_glibc_or_musl(Module *module)
{
    CodeSummary summaries = summarise_code(module);
    RecognisedFunction *found = recognise_musl(summaries.all) ?: recognise_glibc(summaries.all);
    recognise_operators(&summaries, &found);
    code_summary_free(&summaries);
    return found;
}
