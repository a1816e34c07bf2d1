/*
 * Says why a run ended badly, by following the bad value back to where it came from. The search
 * runs in a copy of the process, so the machine stays as it is, and no mishap can cost the report.
 */
#pragma once

#include "core/debug/debugger.h"
#include "core/debug/workers.h"
#include "core/explain/inspect/value.h"
#include "core/machine/findings/finding.h"

/* The finding that ended the run, if it is of a kind that has an origin and has none yet. */
Finding *origin_pending_finding(const Machine *machine);

/* Adds its steps, and makes the cause its message where that is known. `notice` may be NULL. */
void origin_explain(Debugger *debugger, Finding *finding, const DelayNotice *notice);

/* Adds a finding if the program has exited because of a Rust panic or a sanitizer's report. */
void origin_explain_exit(Debugger *debugger);

/*
 * Where a value came from, as a thread has it at the debugger's moment. The result has only steps
 * and perhaps a message. NULL, and the scope has failed, if the value is not one to follow.
 */
Finding *origin_of_value(Debugger *debugger, Scope *scope, const Value *value);
