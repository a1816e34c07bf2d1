/*
 * No data flows from a statement that should have set a value and did not, and optimised code may
 * have no instruction for it. So the end of the run is replayed, with a probe wherever the line
 * table marks a statement that looks wrong. One is named only if it ran, and is near the trail.
 */
#include "core/debug/origin/causes/suspect_statements.h"

#include "core/base/containers.h"
#include "core/debug/origin/causes/folded_nulls.h"
#include "core/debug/origin/history/fresh_blocks.h"
#include "core/debug/origin/slice/assignments.h"
#include "core/debug/origin/slice/unused.h"
#include "core/debug/origin/source/actions.h"
#include "core/explain/inspect/expression.h"
#include "core/explain/inspect/location.h"

enum {
    LONGEST_LOOK_BACK = 1 << 25,
    SPARE_BUDGET = 1 << 27,
    MOST_VISITS = 1 << 12, /* of one statement */
    MOST_EVALUATIONS = 1 << 14,
    MOST_READS = 64,
    MOST_EXAMINED = 32,
    MOST_DESCRIBED = 2,
    SHORTLY_BEFORE = 4096, /* instructions */
    NEAREST_CALLERS = 4,
    NEIGHBOURING_STORES = 8, /* instructions by which a store may come before its statement */
};

/* In the order in which they are named. */
typedef enum SuspectKind {
    SUSPECT_UNASSIGNED,
    SUSPECT_ZERO_IN_CONDITION,
    SUSPECT_COPY,
    SUSPECT_OVERWRITTEN,
    SUSPECT_SILENT_STORE,
    SUSPECT_UNUSED_POINTER,
    SUSPECT_NONE,
} SuspectKind;

typedef struct Suspect {
    SuspectKind kind;
    Statement statement;
    uint64_t moment; /* of its latest run that counts, or 0 */
    UnassignedUse unassigned;
    const char *callee;
    unsigned visits;
    /* Of a copy, or a store that is overwritten: */
    char *place; /* that is copied, or the structure that is stored in */
    bool is_through_pointer;
    Entry *locals;
    uint64_t reads; /* a bit for each of the trail's that is of that place, or of the structure */
} Suspect;

typedef struct SuspectSearch {
    Explanation *explanation;
    OriginStep *trail; /* the crash, and the steps */
    Location *reads;   /* that those made */
    struct {
        GuestAddr key;
        Suspect *value; /* an stb_ds array */
    } * suspects;
    unsigned evaluations;
} SuspectSearch;

/* Whether the statement assigns to a member of the same name as one that a step has read. */
static bool assigns_member_of_trail(const Explanation *explanation, const Statement *statement)
{
    const Clause place = assigned_member(statement->clause);
    return place.first &&
           (explanation_mentions(explanation, phrase("->%s ", place.end[-1].text).text) ||
            explanation_mentions(explanation, phrase(".%s ", place.end[-1].text).text));
}

static Suspect classify(const Explanation *explanation, const Statement *statement)
{
    Suspect suspect = {SUSPECT_NONE, *statement, .unassigned = find_always_unassigned(statement),
                       find_unused_pointer(statement)};
    Clause place = find_pointless_copy(statement);
    if (suspect.unassigned.name.text[0]) {
        suspect.kind = SUSPECT_UNASSIGNED;
    } else if (clause_zero_in_condition(statement->clause)) {
        suspect.kind = SUSPECT_ZERO_IN_CONDITION;
    } else if (suspect.callee) {
        suspect.kind = SUSPECT_UNUSED_POINTER;
        suspect.statement.place.line = statement->clause.first->line; /* not an argument's */
    } else if (place.first) {
        suspect.kind = SUSPECT_COPY;
    } else if (find_overwrite(statement).first) {
        suspect.kind = SUSPECT_OVERWRITTEN;
        place = assigned_member(statement->clause);
        place.end--;
        suspect.is_through_pointer = token_is(--place.end, "->");
    } else if (assigns_member_of_trail(explanation, statement)) {
        suspect.kind = SUSPECT_SILENT_STORE;
        place = assigned_member(statement->clause);
    }
    if (suspect.kind >= SUSPECT_COPY && suspect.kind <= SUSPECT_SILENT_STORE) {
        suspect.place = clause_text(place);
        suspect.locals = statement_locals(statement, place);
    }
    return suspect;
}

/* Unoptimised code marks each part of a statement. Only the first is its beginning. */
static bool continues_statement(const Statement *statement)
{
    if (statement->token == statement->clause.first)
        return false;
    Statement *marks = statements_at(statement->symbols, statement->pc);
    const bool is_alone = arrlenu(marks) == 1;
    arrfree(marks);
    return is_alone && clause_holds(statement->clause,
                                    statement_of_code(statement->symbols, statement->pc - 1).token);
}

static bool has_suspect(Query *query, const Instruction *instruction)
{
    SuspectSearch *search = query->context;
    if (hmgeti(search->suspects, instruction->address) >= 0)
        return hmget(search->suspects, instruction->address)->visits < MOST_VISITS;
    Statement *statements =
        statements_at(search->explanation->past->machine->symbols, instruction->address);
    Suspect *suspects = NULL;
    for (size_t i = 0; i < arrlenu(statements); i++) {
        if (continues_statement(&statements[i]))
            continue;
        const Suspect suspect = classify(search->explanation, &statements[i]);
        if (suspect.kind != SUSPECT_NONE)
            arrput(suspects, suspect);
    }
    arrfree(statements);
    if (suspects)
        hmput(search->suspects, instruction->address, suspects);
    return suspects != NULL;
}

/* Whether the trail is going to read what is copied, or the structure that is stored in. */
static bool touches_trail(SuspectSearch *search, Suspect *suspect, const GuestThread *thread)
{
    Past *past = search->explanation->past;
    if (search->evaluations++ >= MOST_EVALUATIONS)
        return false;
    Scope scope = scope_open(past->machine, past->debugger->names, thread, NULL);
    scope.locals = suspect->locals;
    Value value = expression_value(&scope, suspect->place);
    if (suspect->is_through_pointer)
        value = value_follow(&scope, value);
    const uint64_t size = suspect->kind != SUSPECT_OVERWRITTEN ? 1 : value.type->size;
    uint64_t reads = 0;
    for (size_t i = 0;
         !scope.failed && value.in_memory && i < min_u64(arrlenu(search->reads), MOST_READS); i++) {
        const Location read = search->reads[i];
        reads |= (uint64_t)(read.place - value.address < size &&
                            past->machine->instructions <= read.moment)
                 << i;
    }
    scope_close(&scope);
    suspect->reads = reads ?: suspect->reads;
    return reads;
}

static bool note_run(Query *query, GuestThread *thread)
{
    SuspectSearch *search = query->context;
    Machine *machine = search->explanation->past->machine;
    Suspect *suspects = hmget(search->suspects, thread->regs.pc);
    for (Suspect *suspect = suspects; suspect < suspects + arrlenu(suspects); suspect++) {
        if (!suspect->place || touches_trail(search, suspect, thread))
            suspect->moment = machine->instructions;
    }
    /* A statement in a busy loop loses its probe. So does one that an earlier question had asked
     * for. */
    if (!suspects || ++suspects->visits >= MOST_VISITS)
        machine_retranslate(machine, thread->regs.pc);
    return false;
}

/* Whether a variable of the statement's function, used near it, points to what the trail read. */
static bool handles_same_object(const SuspectSearch *search, const Suspect *suspect)
{
    Past *past = search->explanation->past;
    const Token *block = suspect->statement.clause.first->parent;
    if (!block || !past_go(past, suspect->moment))
        return false;
    Entry *locals = statement_locals(&suspect->statement, (Clause){block, block->partner});
    Scope scope = scope_open(past->machine, past->debugger->names, past_thread(past), NULL);
    bool found = false;
    for (size_t i = 0; i < arrlenu(locals); i++) {
        const Value value = location_value(&scope, &locals[i]);
        GuestAddr target = 0;
        if (value.type->kind != TYPE_POINTER ||
            !value_read(&scope, &value, &target, past_word_size(past)))
            continue;
        for (size_t j = 0; j < arrlenu(search->reads); j++)
            found |= search->reads[j].place - target < type_target(&scope, value.type)->size;
    }
    scope_close(&scope);
    arrfree(locals);
    return found;
}

/* Every call comes from `main`, so far callers count only for a variable that nothing has set. */
static bool is_in_calls_of(const SuspectSearch *search, const OriginStep *step,
                           const char *function)
{
    unsigned callers = 0;
    for (size_t i = 0; i < arrlenu(step->backtrace.frames); i++) {
        const BacktraceFrame *frame = &step->backtrace.frames[i];
        if (frame_is_in_function(frame, function))
            return !callers || search->explanation->unset_variable.text[0] ||
                   (callers < NEAREST_CALLERS && strcmp(function, "main") != 0);
        callers += frame_is_in_own_source(frame);
    }
    return false;
}

static bool precedes_unassigned_use(const Statement *statement)
{
    const Token *next = statement->clause.end + 1;
    while (token_is(next, "}"))
        next++;
    Statement following = *statement;
    following.token = next;
    following.clause = next->parent ? clause_around(next) : (Clause){0};
    return find_always_unassigned(&following).name.text[0];
}

static bool is_ignored_result(Past *past, const Suspect *suspect)
{
    const Clause clause = suspect->statement.clause;
    if (!token_is(clause.first, "return") || clause.first + 2 != clause.end)
        return false;
    const Site site = site_at(past, suspect->moment, 0);
    const Statement caller = site.row + 1 < arrlenu(site.backtrace.frames)
                                 ? statement_of_row(&site, site.row + 1)
                                 : (Statement){0};
    return token_is(clause_bare_call(caller.clause), statement_function(&suspect->statement));
}

static bool bears_on_trail(const SuspectSearch *search, const Suspect *suspect,
                           const char *function)
{
    /*
     * What follows the use of a variable with no value is undefined, but old code often returns one
     * to callers that ignore it. A place was on the trail.
     */
    if ((suspect->kind == SUSPECT_UNASSIGNED &&
         !is_ignored_result(search->explanation->past, suspect)) ||
        suspect->place)
        return true;
    for (const OriginStep *step = search->trail; step < search->trail + arrlenu(search->trail);
         step++) {
        if (is_in_calls_of(search, step, function) ||
            (search->explanation->has_outer_test &&
             step->instructions - suspect->moment < SHORTLY_BEFORE))
            return true;
    }
    return (suspect->callee && precedes_unassigned_use(&suspect->statement)) ||
           handles_same_object(search, suspect);
}

/* Many functions return a pointer for convenience, and keep it themselves. */
static Phrase phrase_unused_result(Past *past, const Suspect *suspect)
{
    const FreshBlocks fresh = fresh_blocks_of(past, &suspect->statement, suspect->moment);
    if (fresh.lost.result)
        return phrase(", and kept no pointer to a block of %s from %s",
                      phrase_bytes(fresh.lost.size).text, fresh.lost.function->name);
    const bool is_allocator =
        strcasestr(suspect->callee, "alloc") || strcasestr(suspect->callee, "dup");
    const bool is_dropped =
        fresh.is_known && !fresh.count && is_allocator && !strcasestr(suspect->callee, "realloc");
    return is_dropped || precedes_unassigned_use(&suspect->statement)
               ? phrase(": a pointer from %s", suspect->callee)
               : (Phrase){""};
}

/* The site of a read by the trail whose memory nothing wrote from the statement on; or no thread.
 */
static Site find_reader(const SuspectSearch *search, const Suspect *suspect)
{
    Past *past = search->explanation->past;
    const uint64_t margin = suspect->kind == SUSPECT_COPY ? 0 : NEIGHBOURING_STORES;
    for (size_t i = 0; i < min_u64(arrlenu(search->reads), MOST_READS); i++) {
        if (!(suspect->reads >> i & 1))
            continue;
        const Writer writer = find_memory_writer(past, search->reads[i], NULL);
        if (writer.kind == WRITER_NONE ? past->limit == SEARCH_LIMIT_NONE
                                       : writer.moment + margin <= suspect->moment)
            return site_at(past, search->reads[i].moment, 0);
    }
    return (Site){0};
}

/* The compiler drops a store of the value that is there already. */
static Phrase phrase_silent_store(const SuspectSearch *search, const Suspect *suspect,
                                  const char *function, const Site *reader)
{
    Past *past = search->explanation->past;
    const Clause value = clause_unwrapped(clause_value(suspect->statement.clause));
    Local variable = value.first + 1 == value.end
                         ? statement_local(&suspect->statement, value.first)
                         : (Local){0};
    uint64_t number;
    uint64_t mask;
    const Location *read = &search->reads[__builtin_ctzll(suspect->reads)];
    if (!variable.declared || !read_variable(past, &variable, suspect->moment, &number, &mask) ||
        number != (machine_word_at(past->machine, read->place) & mask))
        return (Phrase){""};
    char *text = clause_text(suspect->statement.clause);
    const Phrase result =
        phrase("`%s` in %s at %s had not changed the memory that is read at %s", text, function,
               statement_line(&suspect->statement).text, site_line(reader).text);
    free(text);
    return result;
}

static Phrase phrase_with_place(const SuspectSearch *search, const Suspect *suspect,
                                const char *function)
{
    const Site reader = find_reader(search, suspect);
    if (!reader.thread)
        return (Phrase){""};
    const Statement *statement = &suspect->statement;
    if (suspect->kind == SUSPECT_SILENT_STORE)
        return phrase_silent_store(search, suspect, function, &reader);
    const bool is_copy = suspect->kind == SUSPECT_COPY;
    char *text = clause_text(is_copy ? statement->clause : assigned_member(statement->clause));
    Statement again = *statement;
    again.place.line = is_copy ? 0 : find_overwrite(statement).first->line;
    const Phrase result =
        is_copy
            ? phrase("`%s` in %s at %s had read the same memory as the read at %s", text, function,
                     statement_line(statement).text, site_line(&reader).text)
            : phrase("%s had set %s at %s and again at %s, but not the member that is read at %s",
                     function, text, statement_line(statement).text, statement_line(&again).text,
                     site_line(&reader).text);
    free(text);
    return result;
}

static Phrase phrase_suspect(const SuspectSearch *search, const Suspect *suspect,
                             const char *function)
{
    const Phrase line = statement_line(&suspect->statement);
    if (suspect->kind == SUSPECT_UNASSIGNED)
        return phrase("%s had used %s at %s, which is declared at %s and had been given no value",
                      function, suspect->unassigned.name.text, line.text,
                      suspect->unassigned.declared.text);
    if (suspect->kind == SUSPECT_ZERO_IN_CONDITION)
        return phrase("the condition at %s had %s", line.text,
                      phrase_zero_in_condition(&suspect->statement));
    if (suspect->place)
        return phrase_with_place(search, suspect, function);
    const Phrase result = phrase_unused_result(search->explanation->past, suspect);
    return result.text[0] ? phrase("%s had made no use of the result of a call at %s%s", function,
                                   line.text, result.text)
                          : result;
}

static bool is_told(const Explanation *explanation, const Suspect *suspect)
{
    const Phrase line = statement_line(&suspect->statement);
    return suspect->kind == SUSPECT_OVERWRITTEN ? false
           : suspect->kind == SUSPECT_UNASSIGNED
               ? explanation_mentions(
                     explanation,
                     phrase("declared at %s", suspect->unassigned.declared.text).text) &&
                     explanation_mentions(explanation, line.text)
               : explanation_mentions(explanation, line.text);
}

static int compare_suspects(const void *one, const void *other)
{
    const Suspect *a = one;
    const Suspect *b = other;
    /* The first use of a variable is the nearest to its mistake. */
    const int order = (a->moment < b->moment) - (a->moment > b->moment);
    return a->kind != b->kind              ? (int)a->kind - (int)b->kind
           : a->kind == SUSPECT_UNASSIGNED ? -order
                                           : order;
}

/* A step's site is at the load that it describes, if it describes one. */
static void add_to_trail(SuspectSearch *search, OriginStep step)
{
    Past *past = search->explanation->past;
    arrput(search->trail, step);
    if (!step.thread || !past_go(past, step.instructions))
        return;
    const DataFlow *flow = past_flow(past);
    for (const DataNode *node = flow->nodes; node < flow->nodes + flow->node_count; node++) {
        if (node->op == DATA_LOAD && node->is_known)
            arrput(search->reads,
                   ((Location){true, node->place, node->size, step.thread, step.instructions}));
    }
}

static void describe_those_that_ran(SuspectSearch *search)
{
    Explanation *explanation = search->explanation;
    Past *past = explanation->past;
    Suspect *ran = NULL;
    for (size_t i = 0; i < hmlenu(search->suspects); i++) {
        const Suspect *suspects = search->suspects[i].value;
        for (size_t j = 0; j < arrlenu(suspects); j++) {
            if (suspects[j].moment)
                arrput(ran, suspects[j]);
        }
    }
    if (ran)
        qsort(ran, arrlenu(ran), sizeof *ran, compare_suspects);
    unsigned described = 0;
    bool has_kind[SUSPECT_NONE] = {false};
    for (size_t i = 0; i < min_u64(arrlenu(ran), MOST_EXAMINED) && described < MOST_DESCRIBED;
         i++) {
        const Suspect *suspect = &ran[i];
        const char *function = statement_function(&suspect->statement);
        has_kind[suspect->kind] |=
            suspect->kind == SUSPECT_UNASSIGNED && is_told(explanation, suspect);
        if (!function || has_kind[suspect->kind] || is_told(explanation, suspect) ||
            !bears_on_trail(search, suspect, function) ||
            !statement_ran(past, &suspect->statement, suspect->moment))
            continue;
        const Phrase text = phrase_suspect(search, suspect, function);
        if (!text.text[0])
            continue;
        explanation_add(explanation, (Site[]){site_at(past, suspect->moment, 0)}, "earlier, %s",
                        text.text);
        has_kind[suspect->kind] = true;
        described++;
        add_to_trail(search, arrlast(explanation->steps).origin);
    }
    arrfree(ran);
}

static bool has_source(const Site *site)
{
    for (size_t row = site->row; row < arrlenu(site->backtrace.frames); row++) {
        if (statement_of_row(site, row).token)
            return true;
    }
    return false;
}

void describe_suspect_statements(Explanation *explanation, uint64_t moment)
{
    Past *past = explanation->past;
    const Site crash = site_at(past, moment, 0);
    if (explanation->failed_call.text[0] || !has_source(&crash))
        return;
    const SearchLimit limit = past->limit;
    const uint64_t budget = past->budget;
    past->budget = min_u64(budget, SPARE_BUDGET);
    SuspectSearch search = {.explanation = explanation};
    add_to_trail(&search, (OriginStep){NULL, crash.thread, moment, crash.backtrace});
    for (size_t i = 0; i < arrlenu(explanation->steps); i++)
        add_to_trail(&search, explanation->steps[i].origin);
    if (explanation->stale_read.thread)
        arrins(search.reads, 0, explanation->stale_read);
    Query query = {&search, .wants = has_suspect, .visit = note_run};
    const uint64_t first = max_u64(moment - min_u64(moment, LONGEST_LOOK_BACK), past_first(past));
    if (past_scan(past, first, moment, &query)) {
        /* The instruction that failed has not run, but the statements before it have. */
        if (past_go(past, moment) &&
            has_suspect(&query, &(Instruction){.address = past_thread(past)->regs.pc}))
            note_run(&query, past_thread(past));
        describe_those_that_ran(&search);
    }
    past->budget = budget;
    past->limit = limit;
}
