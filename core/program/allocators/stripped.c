/* Tries each allocator that a stripped static Linux program may have. */
#include "core/program/allocators/outline.h"

RecognisedFunction *recognise_glibc_or_musl(Module *module)
{
    Outlines outlines = outlines_of(module);
    RecognisedFunction *found = recognise_musl(outlines.all) ?: recognise_glibc(outlines.all);
    recognise_operators(&outlines, &found);
    outlines_free(&outlines);
    return found;
}
