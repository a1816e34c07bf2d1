/* Accesses that the core refuses, or gets wrong, because of their alignment. */
#include "core/report/explain.h"

void explain_unaligned(const Scene *scene)
{
    Finding *finding = scene->finding;
    const Fault *fault = scene->fault;
    if (fault->access == ACCESS_FETCH) {
        finding_message(finding, "jump to %s, which is not aligned for an instruction",
                        phrase_hex(fault->address).text);
        return;
    }
    finding_message(finding, "unaligned %s %s in %s", phrase_access(fault).text,
                    phrase_hex(fault->address).text, finding_function(finding).text);
}

void explain_sp_alignment(const Scene *scene)
{
    Finding *finding = scene->finding;
    finding_message(finding, "access through an SP that is no multiple of 16 in %s",
                    finding_function(finding).text);
}
