/* The causes of faults: an address, a jump's target or a return address that was bad. */
#include "core/debug/origin/causes.h"

#include "core/base/containers.h"
#include "core/debug/origin/misuse.h"

#include <string.h>

enum {
    LONGEST_STRAY_RUN = 1 << 20, /* from a bad return to the crash */
};

/* The hop by which the program handed the value to the library that a site is in; or NULL. */
static const Hop *hop_from_program(const Trail *trail, const Site *site)
{
    for (size_t i = 0; site->library_calls && i < arrlenu(trail->hops); i++) {
        const Hop *hop = &trail->hops[i];
        if (hop->kind == HOP_ARGUMENT && hop->calls >= hop->site.library_calls)
            return hop;
        if (hop->kind != HOP_ARGUMENT && !hop->is_slot)
            break;
    }
    return NULL;
}

static void word_null_headline(Story *story, const Trail *trail, const Site *site, const char *use)
{
    const Hop *passed = hop_from_program(trail, site);
    const Phrase library = site_library_function(site);
    if (story->headline.text[0] || trail->has_index)
        return;
    if (passed && !passed->value && library.text[0]) {
        const char *letters = library_arguments(library.text);
        const int letter =
            letters && passed->address < strlen(letters) ? letters[passed->address] : 0;
        story->headline = phrase("a null %s was passed to %s in %s",
                                 letter == 'F'   ? "FILE"
                                 : letter == 'D' ? "DIR"
                                                 : "pointer",
                                 library.text, site_function(site).text);
    } else if (story->failed_call.text[0] && !trail->value) {
        story->headline = phrase("%s returned null, and %s %s it", story->failed_call.text,
                                 site_actor(site).text, use);
    } else if (story->unset_variable.text[0]) {
        story->headline = phrase("%s was never set and is null, and %s %s it",
                                 story->unset_variable.text, site_actor(site).text, use);
    }
}

void explain_bad_address(Story *story, const Finding *finding)
{
    Past *past = story->past;
    const Site site = site_at(past, finding->instructions, 0);
    if (site.thread != finding->thread || tell_bad_release(story, &site) ||
        !past_go(past, site.moment))
        return;
    Hop access = {HOP_STORE, site, finding->address, .size = 1};
    const DataNode *node = address_node(past, finding->address, true);
    if (!node) {
        access.kind = HOP_LOAD;
        node = address_node(past, finding->address, false);
    }
    if (!node)
        return;
    const Trail trail = trail_of_node(past, node, FOLLOW_BAD_VALUE);
    const bool is_conclusive = ends_in_failed_call(past, &trail) || trail.end == END_CUT;
    if (!is_conclusive &&
        (tell_misuse_on_trail(story, &trail, NULL) || tell_heap_damage(story, &site) ||
         tell_bad_conversion(story, &site, finding->address)))
        return;
    if (trail.end != END_CUT && tell_faulting_misuse(story, &trail, &access))
        return;
    tell_trail(story, &trail);
    if (story->stepping_read.thread && !story->has_failure)
        tell_enclosing_loop(story, &story->stepping_read,
                            phrase("the read at %s", site_line(&story->stepping_read).text).text);
    if (address_is_near_null(past->machine->target.arch, finding->address))
        word_null_headline(story, &trail, &site,
                           access.kind == HOP_STORE ? "wrote through" : "read through");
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

static void explain_jump_at(Story *story, uint64_t moment)
{
    Past *past = story->past;
    const Site site = site_at(past, moment, 0);
    const DataNode *target = site.thread ? jump_target(past) : NULL;
    if (!target || target->op == DATA_CONSTANT)
        return;
    const bool returns = past->flow.flow == FLOW_RETURN;
    const bool is_null = !target->value;
    const Trail trail = trail_of_node(past, target, FOLLOW_BAD_VALUE);
    if (!ends_in_failed_call(past, &trail) &&
        tell_misuse_on_trail(story, &trail, returns ? "return address" : NULL))
        return;
    tell_trail(story, &trail);
    if (is_null && !returns)
        word_null_headline(story, &trail, &site, "called");
}

void explain_bad_jump(Story *story, const Finding *finding)
{
    const uint64_t after =
        history_last_ran(story->past->debugger, finding->thread, finding->instructions);
    if (after)
        explain_jump_at(story, after - 1);
}

static bool returns_astray(Query *query, GuestThread *thread)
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

void explain_bad_return(Story *story, const Finding *finding)
{
    const uint64_t crash = finding->instructions;
    Query query = {(void *)finding, .pc = finding->pc, .visit = returns_astray};
    if (finding->has_address &&
        past_search(story->past, crash - min_u64(crash, LONGEST_STRAY_RUN), crash, &query))
        explain_jump_at(story, query.moment);
}
