/*
 * Checks a past access against its object. An access belongs to the object that its pointer was
 * derived from, wherever it has landed.
 */
#include "core/debug/origin/causes/access_check.h"

#include "core/base/containers.h"
#include "core/debug/origin/causes/pool_errors.h"
#include "core/debug/origin/history/statements.h"
#include "core/debug/origin/source/actions.h"

#include <string.h>

enum {
    NEAR_BASE = 16, /* an index such as i - 1 is folded into the base by the compiler */
};

/* A library's loops compute one pointer from another, so its own argument is the better start. */
static bool find_pointer(Past *past, const SliceStep *access, AccessCheck *check)
{
    const bool is_store = access->kind == STEP_STORE;
    const PastCall *call = &check->call;
    if (library_arguments(site_library_function(&access->site).text))
        check->call = library_call_around(past, &access->site);
    const char *name = call->name.text;
    /* A copy reads only its source, however far it has gone. */
    const bool is_copy = strstr(name, "cpy") || strstr(name, "move");
    int nearest = -1;
    for (int i = !is_store && is_copy; call->letters && call->letters[i] && i < 4; i++) {
        if (strchr(is_store ? "p" : "ps", call->letters[i]) &&
            (call->arguments[i] <= access->address || (is_copy && !is_store)) &&
            (nearest < 0 || (!is_store && call->arguments[i] > call->arguments[nearest])))
            nearest = i;
    }
    /* These write only where they are told to; others have buffers of their own as well. */
    const bool fills_own_buffer =
        strcmp(name, "fread") == 0 && (!is_store || access->address - call->arguments[0] >=
                                                        call->arguments[1] * call->arguments[2]);
    if (nearest >= 0 && (strncmp(name, "mem", 3) == 0 || strncmp(name, "st", 2) == 0 ||
                         (library_reads_input(name) && !fills_own_buffer))) {
        check->pointer =
            slice_from_location(past, call_argument_location(past, call, nearest), FOLLOW_POINTER);
        check->pointer.latest_base = call->arguments[nearest];
        check->pointer.is_passed_base |= check->pointer.base == call->arguments[nearest];
        return true;
    }
    const DataNode *node =
        past_go(past, access->site.moment) ? address_node(past, access->address, is_store) : NULL;
    if (node)
        check->pointer = slice_from_node(past, node, FOLLOW_POINTER);
    return node != NULL;
}

static bool is_still_open(Past *past, const Object *object, uint64_t moment)
{
    const GuestThread *thread =
        past_go(past, moment) ? machine_thread_with_id(past->machine, object->thread) : NULL;
    CallChain chain = thread ? machine_call_chain(past->machine, thread) : (CallChain){0};
    bool is_open = !object->call.pc || chain.inexact || past->machine->instructions != moment;
    for (size_t i = 1; i < chain.count; i++)
        is_open |= chain.frames[i].pc == object->call.pc && chain.frames[i].sp == object->call.sp;
    free(chain.frames);
    return is_open;
}

static void follow_index(Past *past, AccessCheck *check)
{
    const SliceStep *largest = NULL;
    for (size_t i = 0; i < arrlenu(check->pointer.steps); i++) {
        const SliceStep *step = &check->pointer.steps[i];
        if (step->kind == STEP_INDEX &&
            (!largest || llabs((int64_t)step->value) > llabs((int64_t)largest->value)))
            largest = step;
    }
    if (!largest || largest->node >= MOST_DATA_NODES || !past_go(past, largest->site.moment))
        return;
    check->index = slice_from_node(past, &past_flow(past)->nodes[largest->node], FOLLOW_NUMBER);
    /* A string function's offsets are its own, but those of qsort are for the program to use. */
    check->has_index =
        largest->value && (!largest->site.library_calls ||
                           strcmp(site_library_function(&largest->site).text, "qsort") == 0);
    arrins(check->index.steps, 0, *largest);
}

static const SliceStep *first_update(const Slice *slice)
{
    for (size_t i = 0; i < arrlenu(slice->steps); i++) {
        if (slice->steps[i].kind == STEP_INDUCTION && site_is_in_program(&slice->steps[i].site))
            return &slice->steps[i];
    }
    return NULL;
}

const SliceStep *address_update(Past *past, const SliceStep *access)
{
    AccessCheck check = {.violation = VIOLATION_NONE};
    if (!find_pointer(past, access, &check))
        return NULL;
    follow_index(past, &check);
    const SliceStep *index = first_update(&check.index);
    const SliceStep *pointer = first_update(&check.pointer);
    return !index || (pointer && pointer->site.moment > index->site.moment) ? pointer : index;
}

Slice index_of_access(Past *past, const SliceStep *access)
{
    AccessCheck check = {.violation = VIOLATION_NONE};
    if (find_pointer(past, access, &check))
        follow_index(past, &check);
    return check.index;
}

/* Optimised code reaches one array from another's address, by adding the distance between them. */
static bool is_rebased(Past *past, const SliceStep *access, AccessCheck *check)
{
    follow_index(past, check);
    const GuestAddr minuend = check->index.minuend;
    if (!minuend)
        return false;
    const Object other = object_at(past, minuend, access->site.moment);
    return other.kind == OBJECT_NONE || object_holds(&other, access->address, 1);
}

/*
 * String and memory functions read whole words or vectors, and ignore what they were not asked for.
 */
static bool is_read_ahead(Past *past, const SliceStep *access, const AccessCheck *check)
{
    const Object *object = &check->object;
    const GuestAddr start = check->pointer.latest_base;
    const GuestAddr end = object->start + object->size;
    if (access->kind != STEP_LOAD || !check->call.letters || !object_holds(object, start, 1) ||
        access->address + READ_AHEAD < object->start || access->address > end + READ_AHEAD ||
        !past_go(past, access->site.moment))
        return false;
    const int length = call_argument_with(&check->call, "nu");
    if (length >= 0 && check->call.arguments[length] <= end - start)
        return true;
    uint8_t byte = 1;
    for (GuestAddr at = max_u64(start, end - min_u64(end, 2 * READ_AHEAD));
         strchr(check->call.letters, 's') && byte && at < end &&
         mem_peek(past->machine->memory, at, &byte, 1);
         at++)
        continue;
    return !byte;
}

static Violation check_bounds(Past *past, const SliceStep *access, AccessCheck *check)
{
    const Slice *pointer = &check->pointer;
    const Object *object = &check->object;
    const uint64_t moment = access->site.moment;
    if (object_holds(object, access->address, access->size) || is_read_ahead(past, access, check))
        return VIOLATION_NONE;
    const bool is_sure = pointer->is_passed_base || object->kind == OBJECT_BLOCK;
    if ((pointer->end == END_UNKNOWN && pointer->base != object->start) ||
        (object->is_scalar && !is_sure))
        return VIOLATION_NONE;
    /* A pointer to the end of an array, or to just before it as in `stack - 1`, lies in its
     * neighbour. */
    if (object->kind != OBJECT_BLOCK) {
        const Object landed = variable_at(past, access->address, moment);
        if (landed.kind == OBJECT_FRAME && !is_sure && pointer->base != object->start &&
            object->start + object->size - pointer->base <= past_word_size(past))
            return VIOLATION_NONE;
        if (landed.kind != OBJECT_NONE && landed.kind != OBJECT_FRAME &&
            (pointer->base == landed.start + landed.size ||
             (pointer->base != object->start &&
              landed.start - pointer->base == landed.element_size) ||
             (!is_sure && pointer->base != object->start &&
              landed.start - pointer->base <= NEAR_BASE)))
            return VIOLATION_NONE;
    }
    if (is_rebased(past, access, check))
        return VIOLATION_NONE;
    return object->kind == OBJECT_FRAME ? VIOLATION_NONE : VIOLATION_OUTSIDE;
}

/*
 * A frame pointer is set before the frame has room for variables, so later moments are tried too.
 */
static Object object_when_made(Past *past, const Slice *pointer, uint64_t used)
{
    const bool is_dated =
        pointer->site.thread && (pointer->end == END_STACK || pointer->end == END_ALLOCATOR);
    Object object = object_at(past, pointer->base, is_dated ? pointer->site.moment : used);
    if (pointer->end != END_STACK || object.kind == OBJECT_LOCAL)
        return object;
    const SliceStep *first_use = pointer->steps ? &arrlast(pointer->steps) : NULL;
    const Object later =
        variable_at(past, pointer->base, first_use ? first_use->site.moment : used);
    const CallFrame caller =
        pointer->site.chain.count > 1 ? pointer->site.chain.frames[1] : (CallFrame){0};
    const bool is_same_call =
        later.kind != OBJECT_NONE && later.call.sp == caller.sp && later.call.pc == caller.pc;
    return is_same_call ? later : object;
}

/* The constant that was last added to the index of a step; or 0. */
static int64_t constant_in_index(Past *past, const SliceStep *step)
{
    const DataNode *index =
        past_go(past, step->site.moment) ? &past_flow(past)->nodes[step->node] : NULL;
    if (!index || index->op != DATA_REGISTER)
        return 0;
    const Location place = {false, index->place, index->size, step->site.thread, step->site.moment};
    const Writer writer = find_register_writer(past, place, NULL, false);
    if (writer.kind != WRITER_INSTRUCTION || !past_go(past, writer.moment))
        return 0;
    const DataFlow *flow = past_flow(past);
    for (const DataWrite *write = flow->writes; write < flow->writes + flow->write_count; write++) {
        if (!write->address && write->place == place.place && write->value->op == DATA_ADD &&
            write->value->b->op == DATA_CONSTANT)
            return (int32_t)write->value->b->value;
    }
    return 0;
}

/*
 * How far before its array a pointer may have been made to start. A loop may advance it before each
 * use, or count from 1 and take a step off each address. An index that is added to SP or the frame
 * pointer may carry part of the array's offset.
 */
static int64_t head_start(Past *past, const Slice *pointer)
{
    const SliceStep *step = first_update(pointer);
    if (!step && pointer->steps && pointer->steps[0].kind == STEP_INDEX) {
        step = pointer->steps;
        if (pointer->end == END_STACK && step->site.moment == pointer->taken.moment)
            return constant_in_index(past, step);
    }
    return step && step->stride <= NEAR_BASE ? step->stride : 0;
}

static void correct_early_start(Past *past, Slice *pointer, uint64_t moment)
{
    const bool is_own =
        !pointer->is_passed_base && (pointer->end == END_CONSTANT || pointer->end == END_STACK);
    if (!is_own)
        return;
    const Object here = variable_at(past, pointer->base, moment);
    int64_t distance = head_start(past, pointer);
    /* No pointer is meant for the middle of a scalar. */
    if (distance <= 0 && here.is_scalar && here.start != pointer->base)
        distance = (int64_t)(here.start + here.size - pointer->base);
    if (distance <= 0)
        return;
    const Object next = variable_at(past, pointer->base + distance, moment);
    if (next.element_size && next.start == pointer->base + distance &&
        (here.start != pointer->base || here.is_scalar))
        pointer->base = next.start;
}

AccessCheck check_access(Past *past, const SliceStep *access)
{
    AccessCheck check = {.violation = VIOLATION_NONE};
    if (!find_pointer(past, access, &check) || check.pointer.is_pieced)
        return check;
    if (check_piece(past, access, &check)) {
        follow_index(past, &check);
        return check;
    }
    const Slice *pointer = &check.pointer;
    const uint64_t moment = access->site.moment;
    correct_early_start(past, &check.pointer, moment);
    /* The block is the one that lay there when the pointer was made, not whatever is there now. */
    Object *object = &check.object;
    *object = object_when_made(past, pointer, moment);
    if (object->kind == OBJECT_LOCAL || object->kind == OBJECT_FRAME) {
        if (pointer->end == END_STACK && !is_still_open(past, object, moment)) {
            check.violation = VIOLATION_RETURNED;
            return check;
        }
        /* Where the address is taken, the variable may not be in scope yet. */
        const Object now = variable_at(past, pointer->base, moment);
        *object = now.kind == OBJECT_LOCAL || object->kind == OBJECT_FRAME ? now : *object;
    }
    if (object->kind == OBJECT_BLOCK && object->block.is_freed &&
        object->block.freed.entered < moment) {
        const HeapCall *freed = &object->block.freed;
        /* A block that realloc has resized in place lives on. */
        if (freed->result != object->start) {
            check.violation = VIOLATION_FREED;
            return check;
        }
        *object = object_at(past, object->start, moment);
        if (object->block.is_freed && object->block.freed.entered < moment) {
            check.violation = VIOLATION_FREED;
            return check;
        }
    }
    if (object->kind != OBJECT_NONE)
        check.violation = check_bounds(past, access, &check);
    return check;
}

/*
 * Only a string function or a loop is sure to mean the first member, and not the whole structure.
 */
static void check_member(Past *past, const SliceStep *store, const SliceStep *load,
                         AccessCheck *check)
{
    const Slice *pointer = &check->pointer;
    if (!load->name.text[0] || pointer->latest_base >= store->address)
        return;
    const Object member = member_array_at(past, load, pointer->latest_base);
    const Phrase function = site_library_function(&store->site);
    const bool is_for_text = strncmp(function.text, "st", 2) == 0 ||
                             strstr(function.text, "printf") || strstr(function.text, "gets") ||
                             strstr(function.text, "scanf");
    if (member.kind == OBJECT_NONE || object_holds(&member, store->address, 1) ||
        (member.is_first_member && !is_for_text &&
         !(store->is_partial && !store->site.library_calls)) ||
        (!is_for_text && pointer->latest_base != member.start))
        return;
    check->object = member;
    check->violation = VIOLATION_OUTSIDE;
}

/* The line that added an index can name the array, even where the one that read the victim cannot.
 */
static void check_indexed_member(Past *past, const SliceStep *store, AccessCheck *check)
{
    const Slice *pointer = &check->pointer;
    const SliceStep *step = pointer->steps;
    while (step < pointer->steps + arrlenu(pointer->steps) && step->kind != STEP_INDEX &&
           (step->kind != STEP_LOAD || step->is_slot))
        step++;
    if (step == pointer->steps + arrlenu(pointer->steps) || step->kind != STEP_INDEX ||
        step->address >= store->address)
        return;
    const Object member = member_array_at(past, step, step->address);
    if (member.kind == OBJECT_NONE || member.start != step->address ||
        object_holds(&member, store->address, 1) ||
        (member.is_first_member &&
         !clause_mentions(statement_of_row(&step->site, step->site.row).clause,
                          (NamePart[]){last_part_of(member.name.text)})))
        return;
    check->object = member;
    check->violation = VIOLATION_OUTSIDE;
    /* In an accessor, `this` is not the object that the rest of the steps call so. */
    const Phrase function = site_function(&step->site);
    const char *accessor = strstr(function.text, "::operator[]");
    if (accessor)
        check->object.name = phrase("%.*s::%s", (int)(accessor - function.text), function.text,
                                    last_part_of(member.name.text).text);
}

/* With no variables to go by, a store can still be seen to have run into what a call had saved. */
static void check_frame(const SliceStep *store, const SliceStep *load, AccessCheck *check)
{
    if (load->is_slot && !load->name.text[0] && check->pointer.end == END_STACK &&
        check->pointer.base < store->address)
        check->violation = VIOLATION_LEAVES_FRAME;
}

AccessCheck check_store(Past *past, const SliceStep *store, const SliceStep *load, bool is_private)
{
    AccessCheck check = check_access(past, store);
    if (check.violation == VIOLATION_NONE && !check_cut(past, store, load, &check))
        check_member(past, store, load, &check);
    if (check.violation == VIOLATION_NONE)
        check_indexed_member(past, store, &check);
    if (check.object.kind == OBJECT_MEMBER && !check.index.steps)
        follow_index(past, &check);
    if (check.violation == VIOLATION_NONE && is_private && check.object.kind != OBJECT_LOCAL)
        check_frame(store, load, &check);
    return check;
}
