/* The misuses of a piece: an access past its end, or one after it was given back. */
#include "core/debug/origin/causes/pool_errors.h"

#include "core/base/containers.h"
#include "core/debug/origin/slice/cuts.h"

static bool read_at(Past *past, const SliceStep *load, uint64_t moment, uint64_t *value)
{
    return past_go(past, moment) && mem_peek(past->machine->memory, load->address, value,
                                             min_u64(load->size, sizeof *value));
}

/* A pool leaves most of a piece as it was, and programs get away with reading that. */
static bool is_harmless(Past *past, const SliceStep *access, uint64_t given_back)
{
    uint64_t call;
    uint64_t then = 0;
    uint64_t now = 0;
    const Site giver = site_at(past, given_back, 0);
    if (!find_call(past, given_back, 0, 0, &call))
        return true;
    /* The function that takes a piece back may go on writing to it. */
    uint64_t returned;
    if (!giver.backtrace.frames[giver.row].place.inlined &&
        site_is_in_open_call(&giver, &access->site) &&
        (!find_return(past, call, &returned) || returned > access->site.moment))
        return true;
    return access->kind == STEP_LOAD && read_at(past, access, call, &then) &&
           read_at(past, access, access->site.moment, &now) && then == now;
}

bool check_piece(Past *past, const SliceStep *access, AccessCheck *check)
{
    Piece piece;
    if (!find_piece(past, &check->pointer, access, &piece))
        return false;
    const GuestAddr start = piece.object.start;
    /* Library functions read whole words and vectors, and ignore what they were not asked for. */
    const uint64_t slack = access->kind == STEP_LOAD && access->site.library_calls ? READ_AHEAD : 0;
    if (piece.twice[0] || (piece.given_back && !is_harmless(past, access, piece.given_back)))
        check->violation = VIOLATION_GIVEN_BACK;
    else if (piece.room && access->address >= start + piece.room + slack)
        check->violation = VIOLATION_OUTSIDE;
    else
        return false;
    /* The offset of a piece within its pool is no index of the program's. */
    while (arrlenu(check->pointer.steps) &&
           arrlast(check->pointer.steps).site.moment < piece.object.block.made.returned)
        slice_shorten(&check->pointer, arrlenu(check->pointer.steps) - 1);
    check->piece = piece;
    check->object = piece.object;
    return true;
}

/* A parser advances a cursor too, but it does not write over a pointer in what lies ahead. */
bool check_cut(Past *past, const SliceStep *store, const SliceStep *load, AccessCheck *check)
{
    Cut written;
    Cut read;
    if (!(store->is_partial || check->call.is_known) || load->is_slot ||
        load->size != past_word_size(past) || !find_cut(past, &check->pointer, &written) ||
        store->address < written.object.start + written.object.size ||
        !object_holds(&written.object, check->pointer.latest_base, 1))
        return false;
    const DataNode *address =
        past_go(past, load->site.moment) ? address_node(past, load->address, false) : NULL;
    const Slice pointer = address ? slice_from_node(past, address, FOLLOW_POINTER) : (Slice){0};
    if (!find_cut(past, &pointer, &read) || read.cursor != written.cursor ||
        !object_holds(&read.object, load->address, load->size) ||
        read.object.block.made.entered > store->site.moment ||
        !place_through_pointer(past, load).is_pointer)
        return false;
    check->object = written.object;
    check->has_index = false;
    check->violation = VIOLATION_OUTSIDE;
    return true;
}

static void describe_store(Explanation *explanation, uint64_t moment, const Site *later,
                           const char *lead)
{
    const Site site = site_at(explanation->past, moment, 0);
    explanation_add(explanation, &site, "%s in %s%s", lead, phrase_heap_callers(&site).text,
                    phrase_earlier(&site, later).text);
}

void describe_giving_back(Explanation *explanation, const Piece *piece, const Site *later)
{
    if (piece->twice[0]) {
        describe_store(explanation, piece->twice[1], later,
                       "that block, which was already free, was given back again");
        describe_store(explanation, piece->twice[0], later, "it had first been given back");
        return;
    }
    if (piece->reused) {
        const Site site = site_at(explanation->past, piece->reused, 1);
        explanation_add(explanation, &site, "those bytes had been handed out again, to %s",
                        site_place_and_callers(&site, 1).text);
    }
    describe_store(explanation, piece->given_back, later, "that block was given back");
    describe_creation(explanation, &piece->object, later, "that block was");
}
