/* Words a failed access check: where the access landed, and the history of its object. */
#include "core/debug/origin/causes/violations.h"

#include "core/base/containers.h"
#include "core/base/reader.h"
#include "core/debug/origin/causes/overruns.h"
#include "core/debug/origin/causes/owners.h"
#include "core/debug/origin/causes/pool_errors.h"
#include "core/debug/origin/causes/releases.h"

/* "8 bytes past the end of". */
static Phrase phrase_outside(const Object *object, GuestAddr address)
{
    /* A 32-bit address wraps around. */
    const bool is_narrow = (address | object->start) >> 32 == 0;
    const int64_t offset = sign_extend(address - object->start, is_narrow ? 32 : 64);
    if (offset < 0)
        return phrase("%s before the start of", phrase_bytes(-(uint64_t)offset).text);
    return (uint64_t)offset <= object->size
               ? phrase("just past the end of")
               : phrase("%s past the end of", phrase_bytes(offset - object->size).text);
}

Phrase phrase_accessor(const SliceStep *access, const AccessCheck *check)
{
    if (!check->call.is_known)
        return access->site.library_calls && site_library_function(&access->site).text[0]
                   ? phrase("%s in %s", site_library_function(&access->site).text,
                            site_place_and_callers(&access->site, 1).text)
                   : site_place_and_callers(&access->site, 1);
    return phrase("%s in %s", check->call.text.text, site_place_and_callers(&access->site, 1).text);
}

enum {
    SPARE_BUDGET = 1 << 26,
};

void describe_violation(Explanation *explanation, const SliceStep *access, const AccessCheck *check)
{
    Past *past = explanation->past;
    const Object *object = &check->object;
    const Site *site = &access->site;
    explanation->has_misuse = true;
    if (check->violation == VIOLATION_GIVEN_BACK)
        return describe_giving_back(explanation, &check->piece, site);
    if (check->violation == VIOLATION_FREED)
        describe_release(explanation, &object->block.freed, site, "that block was");
    if (check->violation == VIOLATION_RETURNED) {
        const Site *taken = &check->pointer.taken;
        explanation_add(explanation, taken,
                        "that address was taken in %s%s, and the call has since returned",
                        site_place(taken).text, phrase_earlier(taken, site).text);
        describe_escape(explanation, &check->pointer);
    }
    describe_creation(explanation, object, site, "that block was");
    if (check->violation == VIOLATION_OUTSIDE && object->last_array.text[0] &&
        !(check->call.is_known && check->call.arguments[0] == object->start) &&
        access->address > object->start)
        explanation_add(explanation, site, "its last array, %s", object->last_array.text);
    if (check->violation == VIOLATION_FREED) {
        const uint64_t budget = past->budget;
        past->budget = min_u64(budget, SPARE_BUDGET);
        if (!describe_if_stale(explanation, &object->block.freed)) {
            describe_reason_for_release(explanation, object);
            describe_store_after_release(explanation, &check->pointer, &object->block.freed);
            describe_stale_pointer(explanation, &object->block.freed, &check->pointer);
        }
        past->budget = budget;
    }
    if (check->violation == VIOLATION_LEAVES_FRAME)
        describe_source_of_address(explanation, &check->pointer);
    if (check->violation == VIOLATION_OUTSIDE)
        describe_overrun(explanation, access, check);
}

Phrase phrase_violation(const SliceStep *access, const AccessCheck *check)
{
    const Object *object = &check->object;
    if (check->violation == VIOLATION_FREED)
        return phrase("%s %s that had been freed",
                      object_holds(object, access->address, 1)
                          ? "in"
                          : phrase_outside(object, access->address).text,
                      phrase_object(object).text);
    if (check->violation == VIOLATION_GIVEN_BACK)
        return phrase("in %s that had been given back%s", phrase_object(object).text,
                      check->piece.twice[0] ? " twice" : "");
    if (check->violation == VIOLATION_RETURNED)
        return phrase("in %s, after its function had returned", phrase_object(object).text);
    return phrase("%s %s", phrase_outside(object, access->address).text,
                  phrase_object(object).text);
}

void describe_bad_store(Explanation *explanation, const SliceStep *store, const SliceStep *load,
                        const char *victim, const AccessCheck *check)
{
    const Site *site = &store->site;
    const Object *object = &check->object;
    const Phrase actor = site_actor(site);
    const Phrase where = check->violation == VIOLATION_LEAVES_FRAME
                             ? phrase("%s past the address on the stack that it had started from",
                                      phrase_bytes(store->address - check->pointer.base).text)
                             : phrase_violation(store, check);
    explanation_add(explanation, site, "which was overwritten by %s%s",
                    phrase_accessor(store, check).text, phrase_earlier(site, &load->site).text);
    explanation_add(explanation, site, "that store landed %s", where.text);
    if (check->violation == VIOLATION_LEAVES_FRAME)
        explanation->headline =
            phrase("%s overran a buffer on the stack, and overwrote %s", actor.text, victim);
    else if (check->violation == VIOLATION_OUTSIDE)
        explanation->headline = phrase("%s %s %s, and overwrote %s", actor.text,
                                       store->address < object->start ? "wrote before" : "overran",
                                       phrase_object(object).text, victim);
    else
        explanation->headline =
            phrase("%s wrote %s, and overwrote %s", actor.text, where.text, victim);
    describe_violation(explanation, store, check);
}
