/* Optimised code keeps a value in one register while the source moves it between variables. */
#include "core/debug/origin/causes/unseen_steps.h"

#include "core/base/containers.h"
#include "core/debug/origin/slice/named_values.h"

#include <dwarf.h>

enum {
    SPARE_BUDGET = 1 << 22,
};

static bool is_spill(const Slice *slice, size_t load)
{
    const SliceStep *step = &slice->steps[load];
    return load + 1 < arrlenu(slice->steps) && step->kind == STEP_LOAD && step->is_slot &&
           !step->name.text[0] && step[1].kind == STEP_STORE && step[1].is_slot;
}

/* As all variables are in unoptimised code. */
static bool is_used_on_own_line(const Slice *slice, size_t load)
{
    const SliceStep *step = &slice->steps[load];
    if (step->kind != STEP_LOAD || !load)
        return false;
    const Site user = step[-1].kind == STEP_ARGUMENT ? site_outward(&step[-1].site, step[-1].calls)
                                                     : step[-1].site;
    return sites_share_line(&step->site, &user);
}

static Site site_of_call(Past *past, const SliceStep *argument)
{
    const Site caller = site_outward(&argument->site, argument->calls);
    const uint64_t budget = past->budget;
    past->budget = min_u64(budget, SPARE_BUDGET);
    uint64_t call;
    const bool is_found = statement_of_row(&caller, caller.row).token &&
                          find_call(past, argument->site.moment, argument->calls - 1, 0, &call);
    past->budget = budget;
    return is_found ? site_at(past, call, 0) : (Site){0};
}

/* What next took the value that a step gave. It has no site if that is of no interest. */
static Use use_after(Past *past, const Slice *slice, size_t index)
{
    const SliceStep *source = index < arrlenu(slice->steps) ? &slice->steps[index] : NULL;
    while (index >= 2 && is_spill(slice, index - 2))
        index -= 2;
    const SliceStep *user = index ? &slice->steps[index - 1] : NULL;
    Use use = {USE_OPERAND, .source = source ? source->value : slice->value};
    if (source && source->kind == STEP_INDEX)
        use.source += source->address;
    use.is_constant = !source && slice->end == END_CONSTANT;
    if (source ? source->kind <= STEP_RETURN : !use.is_constant && slice->end != END_TRUNCATED)
        use.floor = source ? source->site.moment : slice->site.moment;
    use.value = !user ? slice->first_value : user->kind <= STEP_RETURN ? user->value : use.source;
    if (!user && source && source->kind == STEP_INDEX) {
        use.site = source->site;
        use.value = use.source;
    } else if (!user) {
        use.site = site_at(past, slice->first_moment, 0);
    } else if (user->kind == STEP_ARGUMENT) {
        const Site caller = site_outward(&user->site, user->calls);
        use.kind = USE_ARGUMENT;
        use.site = site_of_call(past, user);
        use.callee = site_library_function(&caller);
        use.argument = user->address;
    } else if (user->kind != STEP_LOAD && user->kind != STEP_INDUCTION) {
        use.kind = user->kind == STEP_STORE ? USE_STORE : USE_OPERAND;
        use.site = user->site;
    }
    return use;
}

Assignment *unseen_assignments(Past *past, const Slice *slice, size_t index)
{
    const SliceStep *source = index < arrlenu(slice->steps) ? &slice->steps[index] : NULL;
    if (source ? source->kind == STEP_STORE || is_spill(slice, index) ||
                     is_used_on_own_line(slice, index)
               : slice->end == END_UNSET)
        return NULL;
    const Use use = use_after(past, slice, index);
    if (!use.site.thread || !site_is_in_program(&use.site))
        return NULL;
    const Site made = !source ? slice->site
                      : source->kind == STEP_ARGUMENT || source->kind == STEP_RETURN
                          ? site_outward(&source->site, source->calls)
                          : source->site;
    Assignment *assignments = assignments_before(past, &use);
    for (size_t i = arrlenu(assignments); i-- > 0;) {
        const Site *site = &assignments[i].site;
        if (sites_share_line(site, &use.site) || (made.thread && sites_share_line(site, &made)))
            arrdel(assignments, i);
    }
    return assignments;
}

UnassignedUse variable_in_slot(Past *past, const Slice *slice, const SliceStep *load)
{
    Use use = use_after(past, slice, (size_t)(load - slice->steps));
    use.is_unset = true;
    Local variable =
        use.site.thread && site_is_in_program(&use.site) ? variable_of_use(past, &use) : (Local){0};
    /* The variable may have been given that value by an assignment from another. */
    Assignment *assignments = variable.declared ? assignments_before(past, &use) : NULL;
    bool is_source = variable.declared && dwarf_tag(&variable.entry.die) == DW_TAG_variable;
    for (size_t i = 0; i < arrlenu(assignments); i++)
        is_source &= assignments[i].callee.text[0] != '\0';
    use.site = assignments ? arrlast(assignments).site : use.site;
    arrfree(assignments);
    return is_source ? (UnassignedUse){phrase("%s", variable.declared->text),
                                       declaration_of(&variable.entry.die),
                                       site_function(&use.site), site_line(&use.site)}
                     : (UnassignedUse){0};
}

Site describe_unseen_steps(Explanation *explanation, const Slice *slice, size_t index)
{
    Assignment *assignments = unseen_assignments(explanation->past, slice, index);
    Site constant = {0};
    for (size_t i = 0; i < arrlenu(assignments); i++) {
        const Assignment *assignment = &assignments[i];
        const bool is_call = assignment->callee.text[0];
        constant = assignment->is_constant ? assignment->site : constant;
        if (explanation_mentions(explanation, site_line(&assignment->site).text))
            continue;
        explanation_add(explanation, &assignment->site, "it was %s to %s %s %s",
                        is_call ? "passed" : "assigned",
                        is_call ? assignment->callee.text : assignment->variable.text,
                        is_call ? "by" : "in", site_place(&assignment->site).text);
        arrlast(explanation->steps).weight = is_call                   ? WEIGHT_PLUMBING
                                             : assignment->is_constant ? WEIGHT_REPEAT
                                                                       : WEIGHT_ASSIGNMENT;
    }
    arrfree(assignments);
    return constant;
}
