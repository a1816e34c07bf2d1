/* The causes of faults: an address, a jump's target or a return address that was bad. */
#include "core/debug/origin/causes/causes.h"

#include "core/arch/features.h"
#include "core/base/containers.h"
#include "core/debug/origin/causes/decisions.h"
#include "core/debug/origin/causes/folded_nulls.h"
#include "core/debug/origin/causes/missing_returns.h"
#include "core/debug/origin/causes/misuse.h"
#include "core/debug/origin/causes/null_checks.h"
#include "core/debug/origin/causes/pointer_types.h"
#include "core/memory/fetch.h"

#include <string.h>

enum {
    LONGEST_RUN_AFTER_RETURN = 1 << 20, /* from a bad return to the crash */
    LONGEST_RUN_OF_DATA = 1 << 10,
};

/* The step by which the program handed the value to the library that a site is in; or NULL. */
static const SliceStep *step_from_program(const Slice *slice, const Site *site)
{
    for (size_t i = 0; site->library_calls && i < arrlenu(slice->steps); i++) {
        const SliceStep *step = &slice->steps[i];
        if (step->kind == STEP_ARGUMENT && step->calls >= step->site.library_calls)
            return step;
        if (step->kind != STEP_ARGUMENT && !step->is_slot)
            break;
    }
    return NULL;
}

static void set_null_headline(Explanation *explanation, const Slice *slice, const Site *site,
                              const char *use)
{
    const SliceStep *passed = step_from_program(slice, site);
    const Phrase library = site_library_function(site);
    if (explanation->headline.text[0] || slice->has_index)
        return;
    if (passed && !passed->value && library.text[0]) {
        const char *letters = library_arguments(library.text);
        const int letter =
            letters && passed->address < strlen(letters) ? letters[passed->address] : 0;
        explanation->headline = phrase("a null %s was passed to %s in %s",
                                       letter == 'F'   ? "FILE"
                                       : letter == 'D' ? "DIR"
                                                       : "pointer",
                                       library.text, site_function(site).text);
    } else if (explanation->failed_call.text[0] && !slice->value) {
        explanation->headline = phrase("%s returned null, and %s %s it",
                                       explanation->failed_call.text, site_actor(site).text, use);
    } else if (explanation->failed_call.text[0] && (uint32_t)slice->value == UINT32_MAX) {
        explanation->headline = phrase("%s returned -1, and %s %s it",
                                       explanation->failed_call.text, site_actor(site).text, use);
    } else if (explanation->unset_variable.text[0]) {
        explanation->headline =
            phrase("%s was never set and is null, and %s %s it", explanation->unset_variable.text,
                   site_actor(site).text, use);
    }
}

bool is_trap_at(const Past *past, GuestAddr pc)
{
    Instruction instruction;
    const InstructionSet isa = registers_isa(&past_thread(past)->regs, past->machine->target.arch);
    return instruction_fetch(past->machine->memory, isa, pc, &instruction) &&
           instruction.encoding && instruction_kind(isa, instruction.encoding) == INSTRUCTION_TRAP;
}

/*
 * Where GCC can see that a path uses a null pointer, it leaves only an access and a trap. The
 * access goes through any register that happens to be zero, so the test that chose the path is
 * followed.
 */
static bool describe_known_null(Explanation *explanation, const Site *site)
{
    Past *past = explanation->past;
    if (!past_go(past, site->moment) ||
        !is_trap_at(past, past_thread(past)->regs.pc + past_flow(past)->size))
        return false;
    explanation_add(explanation, site,
                    "a trap follows the access, as it does where the compiler can see that the "
                    "pointer is null");
    const bool is_variable = describe_null_variable(explanation, site->moment);
    if (describe_assignment_in_condition(explanation, site->moment))
        return true;
    if (is_variable || describe_null_store_before(explanation, site)) {
        describe_preceding_test(explanation, site->moment);
        return true;
    }
    describe_inlined_return(explanation, site->moment);
    describe_folded_test(explanation, site);
    Explanation trial = explanation_fork(explanation);
    const Evidence found = describe_decision(&trial, site->moment, TARGET_ORDINARY);
    if (found < EVIDENCE_FAILURE && describe_folded_guard(explanation, site))
        return true;
    /* A test of any other value did not make the pointer null. */
    if (found >= EVIDENCE_FAILURE || (found && trial.has_tested_zero))
        *explanation = trial;
    else
        describe_preceding_test(explanation, site->moment);
    if (found < EVIDENCE_FAILURE)
        describe_last_failed_path(explanation, 0, site->moment);
    return true;
}

/*
 * A handler that declines a fault, as Rust's does, returns to the instruction, which faults again.
 */
static uint64_t moment_of_first_fault(Past *past, const Finding *finding)
{
    const uint64_t after = history_last_ran(past->debugger, finding->thread, finding->instructions);
    const Executed *last = after ? past_executed(past, after - 1) : NULL;
    uint64_t first;
    return last && last->traps && finding->pc - last->pc > sizeof(uint32_t) &&
                   find_last_run(past, finding->pc, finding->thread, 0, after, &first)
               ? first
               : finding->instructions;
}

static bool has_load(const Slice *slice)
{
    bool found = false;
    for (size_t i = 0; i < arrlenu(slice->steps); i++)
        found |= slice->steps[i].kind == STEP_LOAD;
    return found;
}

void explain_bad_address(Explanation *explanation, const Finding *finding)
{
    Past *past = explanation->past;
    const Site site = site_at(past, moment_of_first_fault(past, finding), 0);
    if (site.thread != finding->thread || describe_bad_release(explanation, &site) ||
        describe_negative_length(explanation, &site) || !past_go(past, site.moment))
        return;
    SliceStep access = {STEP_STORE, site, finding->address, .size = 1};
    const DataNode *node = address_node(past, finding->address, true);
    if (!node) {
        access.kind = STEP_LOAD;
        node = address_node(past, finding->address, false);
    }
    if (!node)
        return;
    const Slice slice = slice_from_node(past, node, FOLLOW_BAD_VALUE);
    if (describe_missing_result(explanation, &slice))
        return;
    /* An int that is read where another object now has a pointer was not cut from that pointer. */
    if (slice.end == END_TRUNCATED && slice.steps && arrlast(slice.steps).kind == STEP_STORE &&
        describe_if_misused(explanation, &slice))
        return;
    const bool is_conclusive = ends_in_failed_call(past, &slice) || slice.end == END_TRUNCATED;
    const bool is_near_null = address_is_near_null(past->machine->target.arch, finding->address);
    if (!is_conclusive && is_near_null && describe_known_null(explanation, &site))
        return;
    if (!is_conclusive && describe_misuse_on_slice(explanation, &slice, NULL)) {
        /* The zeroes of calloc are a null like any other. */
        if (is_near_null && !explanation->has_misuse)
            describe_test_before_null_use(explanation, &slice, &site);
        return;
    }
    if (!is_conclusive && (describe_heap_damage(explanation, &site) ||
                           describe_bad_conversion(explanation, &site, finding->address)))
        return;
    if (slice.end != END_TRUNCATED && describe_faulting_misuse(explanation, &slice, &access))
        return;
    /* With the null folded away, all that is left of `null + offset` is the offset. */
    if (is_near_null && slice.value && !is_conclusive && !has_load(&slice) &&
        describe_null_store_before(explanation, &site))
        return;
    describe_slice_and_loop(explanation, &slice);
    if (!is_near_null)
        return describe_place_of_bytes(explanation, &slice);
    if (!slice.value && slice.end == END_CONSTANT &&
        arrlenu(slice.steps) <= (site.library_calls != 0))
        describe_null_store_before(explanation, &site);
    if (!slice.value && !explanation->has_misuse &&
        (!is_counted(&slice) || explanation->has_failure))
        describe_test_before_null_use(explanation, &slice, &site);
    set_null_headline(explanation, &slice, &site,
                      access.kind == STEP_STORE ? "wrote through" : "read through");
}

static const DataNode *jump_target(Past *past)
{
    const DataFlow *flow = past_flow(past);
    for (size_t i = flow->write_count; i-- > 0;) {
        if (!flow->writes[i].address && flow->writes[i].place == offsetof(Registers, pc))
            return flow->writes[i].value;
    }
    return NULL;
}

/* A function whose frame pointer was overwritten takes its return address from the wrong place. */
static bool describe_bad_frame(Explanation *explanation, const Slice *slice)
{
    Past *past = explanation->past;
    const SliceStep *load = slice->steps;
    if (!load || load->kind != STEP_LOAD || !load->is_slot)
        return false;
    const Location sp = {false, offsetof(Registers, sp), past_word_size(past), load->site.thread,
                         load->site.moment};
    const Slice frame = slice_from_location(past, sp, FOLLOW_BAD_VALUE);
    Explanation trial = explanation_fork(explanation);
    explanation_add(&trial, &load->site, "the return in %s went by a stack pointer that was bad:",
                    site_place(&load->site).text);
    if (!describe_misuse_on_slice(&trial, &frame, "saved frame pointer")) {
        const SliceStep *saved = frame.steps;
        if (arrlenu(saved) < 2 || !saved[0].is_slot || saved[1].kind != STEP_STORE ||
            saved[1].is_slot)
            return false;
        describe_steps(&trial, &frame, 2);
    }
    *explanation = trial;
    return true;
}

static void explain_jump_at(Explanation *explanation, uint64_t moment)
{
    Past *past = explanation->past;
    const Site site = site_at(past, moment, 0);
    const DataNode *target = site.thread ? jump_target(past) : NULL;
    if (!target || target->op == DATA_CONSTANT)
        return;
    const bool returns = past->flow.flow == FLOW_RETURN;
    const bool is_null = !target->value;
    const SliceStep jump = {STEP_LOAD, site, target->value, .size = 0};
    const Slice slice = slice_from_node(past, target, FOLLOW_BAD_VALUE);
    if (!ends_in_failed_call(past, &slice) &&
        describe_misuse_on_slice(explanation, &slice, returns ? "return address" : NULL))
        return;
    if (returns && describe_bad_frame(explanation, &slice))
        return;
    if (!is_null && describe_unmapping(explanation, &slice, &jump))
        return;
    describe_slice(explanation, &slice);
    if (!is_null || returns)
        return;
    describe_test_before_null_use(explanation, &slice, &site);
    set_null_headline(explanation, &slice, &site, "called");
}

void explain_bad_jump(Explanation *explanation, const Finding *finding)
{
    const uint64_t after =
        history_last_ran(explanation->past->debugger, finding->thread, finding->instructions);
    if (after)
        explain_jump_at(explanation, after - 1);
}

void explain_bad_instruction(Explanation *explanation, const Finding *finding)
{
    Past *past = explanation->past;
    if (!past_go(past, finding->instructions))
        return;
    if (is_trap_at(past, finding->pc))
        return explain_own_abort(explanation, finding);
    /* Data may run as code for a while, so the jump that led there is looked for. */
    const Region *region = mem_region_at(past->machine->memory, finding->pc);
    const bool is_data = (region && region->permissions & ACCESS_WRITE) ||
                         symbols_content_at(past->machine->symbols, finding->pc) == CONTENT_DATA;
    uint64_t moment = history_last_ran(past->debugger, finding->thread, finding->instructions);
    GuestAddr pc = finding->pc;
    for (unsigned i = 0; moment && i < (is_data ? LONGEST_RUN_OF_DATA : 1); i++) {
        const Executed *executed = past_executed(past, --moment);
        if (!executed || executed->thread != finding->thread)
            return;
        if (pc - executed->pc > sizeof(uint32_t))
            return explain_jump_at(explanation, moment);
        pc = executed->pc;
    }
}

static bool returns_to_bad_address(Query *query, GuestThread *thread)
{
    const Finding *finding = query->context;
    DataFlow flow;
    engine_data_flow(&thread->regs, &flow);
    for (size_t i = 0; thread->id == finding->thread && i < flow.write_count; i++) {
        /* The finding's address has the Thumb bit, and AArch64 drops the top byte. */
        if (flow.writes[i].place == offsetof(Registers, pc) && !flow.writes[i].address &&
            !((flow.writes[i].value->value ^ finding->address) >> 2 << 10))
            return true;
    }
    return false;
}

void explain_bad_return(Explanation *explanation, const Finding *finding)
{
    const uint64_t crash = finding->instructions;
    if (finding->feature) {
        /* Pointer authentication has caught it before the return. */
        const Location link = argument_location(explanation->past, A64_LR, finding->thread, crash);
        const Slice slice = slice_from_location(explanation->past, link, FOLLOW_BAD_VALUE);
        if (!describe_misuse_on_slice(explanation, &slice, "return address"))
            describe_slice(explanation, &slice);
        return;
    }
    Query query = {(void *)finding, .pc = finding->pc, .visit = returns_to_bad_address};
    if (finding->has_address &&
        past_search(explanation->past, crash - min_u64(crash, LONGEST_RUN_AFTER_RETURN), crash,
                    &query))
        explain_jump_at(explanation, query.moment);
}
