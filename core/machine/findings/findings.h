/* The findings of one run or one command: judged by --allow and --deny, folded, and bounded. */
#pragma once

#include "core/machine/findings/finding.h"

/* Of each kind and severity. More are only counted. */
enum {
    MAX_FINDINGS_ALIKE = 100
};

typedef struct AllowRule {
    FindingKind kind;
    const char *function; /* anywhere in the call chain; NULL for all of the kind */
} AllowRule;

typedef struct FindingPolicy {
    AllowRule *allowed; /* an stb_ds array */
    bool denied[FINDING_KIND_COUNT];
} FindingPolicy;

typedef struct Findings Findings;

Findings *findings_create(void);
void findings_destroy(Findings *findings);
void findings_clear(Findings *findings);
/* The same, but hands the listed ones to the caller, in an stb_ds array. */
Finding **findings_take_all(Findings *findings);

/* Takes the finding over. `policy` may be NULL. */
void findings_record(Findings *findings, const FindingPolicy *policy, Finding *finding);

/* For when addresses start to mean something else, as in the next file of a scan. */
void findings_forget_places(Findings *findings);

/* Counts one more and returns true if a finding of this kind at `pc` would add nothing new. */
bool findings_count_repeat(Findings *findings, FindingKind kind, GuestAddr pc);
bool findings_count_repeated_text(Findings *findings, FindingKind kind, const char *message);

/* Lists the latest finding even if it was allowed or over the bound: it ended the run. */
void findings_keep_latest(Findings *findings);

/* In the order found; an stb_ds array. */
Finding *const *findings_list(const Findings *findings);
const Finding *findings_first_of(const Findings *findings, FindingKind kind);
uint64_t findings_omitted(const Findings *findings);
