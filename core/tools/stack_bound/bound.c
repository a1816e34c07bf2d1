/* Finds a stack's bound from the call graph, or names its obstacle, and lists unreached code. */
#include "core/tools/stack_bound/internal.h"

#include "core/base/containers.h"

#include <string.h>

enum {
    LARGE_FRAME = 1024,
    LONGEST_PATH = 256,
    LONGEST_NAMED_CYCLE = 5,
};

typedef struct Visit {
    const GraphFunction *key;
    const GraphFunction *caller;
    bool is_own; /* the program's, or one of its libraries' */
} Visit;

/*
 * All that `starts` lead to, nearest first, as an stb_ds map. What a runtime function calls by name
 * is runtime too, whatever it is called.
 */
static Visit *visit_from(const GraphFunction *const *starts, size_t count)
{
    Visit *visits = NULL;
    for (size_t i = 0; i < count; i++)
        hmputs(visits, ((Visit){starts[i], NULL, true}));
    for (size_t next = 0; next < hmlenu(visits); next++) {
        const Visit from = visits[next];
        for (size_t i = 0; i < arrlenu(from.key->calls); i++) {
            const GraphCall *call = &from.key->calls[i];
            const bool is_own = !call->callee->is_runtime && (from.is_own || call->is_indirect);
            Visit *known = hmgetp_null(visits, call->callee);
            if (known)
                known->is_own |= is_own;
            else
                hmputs(visits, ((Visit){call->callee, from.key, is_own}));
        }
    }
    return visits;
}

static Phrase name_of(Symbols *symbols, const GraphFunction *function)
{
    return phrase_function_at(symbols, function->start);
}

/* "parse_value -> parse_list -> parse_value", by the shortest way round. */
static Phrase name_cycle(Symbols *symbols, const GraphFunction *function)
{
    Visit *visits = visit_from(&function, 1);
    const GraphFunction *last = NULL;
    for (size_t i = 0; i < hmlenu(visits) && !last; i++) {
        for (size_t j = 0; j < arrlenu(visits[i].key->calls); j++)
            last = visits[i].key->calls[j].callee == function ? visits[i].key : last;
    }
    Phrase text = name_of(symbols, function);
    for (size_t named = 0; last && last != function; last = hmgetp(visits, last)->caller) {
        if (!last->is_stub && named++ <= LONGEST_NAMED_CYCLE)
            text = phrase("%s -> %s",
                          named > LONGEST_NAMED_CYCLE ? "..." : name_of(symbols, last).text,
                          text.text);
    }
    hmfree(visits);
    return phrase("%s -> %s", name_of(symbols, function).text, text.text);
}

static void name_obstacle(StackBound *bound, Symbols *symbols, const Visit *visit)
{
    static const struct {
        const char *kind, *before, *after;
    } words[] = {
        [OBSTACLE_RECURSION] = {"recursion", "the recursion ", ""},
        [OBSTACLE_VARIABLE_FRAME] = {"variable-frame", "", " moves SP by an amount that varies"},
        [OBSTACLE_INDIRECT_CALL] = {"indirect-call", "no run has made the indirect call in ", ""},
        [OBSTACLE_LAZY_BINDING] = {"lazy-binding", "the loader looks up ",
                                   " at its first call, unless LD_BIND_NOW=1 is set"},
        [OBSTACLE_UNREADABLE] = {"unreadable", "the code of ", " cannot be read from a file"},
    };
    const GraphFunction *function = visit->key;
    const Obstacle obstacle = function->obstacle;
    const Phrase place = obstacle == OBSTACLE_RECURSION ? name_cycle(symbols, function)
                         : obstacle == OBSTACLE_LAZY_BINDING
                             ? name_of(symbols, function)
                             : phrase_code(symbols, function->obstacle_at);
    bound->obstacle_kind = words[obstacle].kind;
    bound->obstacle =
        phrase("%s%s%s%s", visit->is_own || function->is_stub ? "" : "in a runtime library, ",
               words[obstacle].before, place.text, words[obstacle].after);
}

/* The program's own code says more than a library's, and code that has run more than the rest. */
static unsigned interest_of(const Visit *visit)
{
    const GraphFunction *function = visit->key;
    if (!function->obstacle)
        return 0;
    return (unsigned)(visit->is_own && !function->is_stub) << 8 |
           (OBSTACLE_COUNT - function->obstacle) << 1 | function->has_run;
}

static int by_importance(const void *a, const void *b)
{
    const UnreachedCode *x = a, *y = b;
    if (x->is_recursive != y->is_recursive)
        return y->is_recursive - x->is_recursive;
    if (x->frame != y->frame)
        return x->frame < y->frame ? 1 : -1;
    return strcmp(x->function.text, y->function.text);
}

static bool has_gone_round(const GraphFunction *function)
{
    for (size_t i = 0; i < arrlenu(function->calls); i++) {
        if (function->calls[i].has_run && function->calls[i].callee->cycle == function->cycle)
            return true;
    }
    return false;
}

static void list_unreached(StackBound *bound, Symbols *symbols, const Visit *visits)
{
    struct {
        const GraphFunction *key;
    } *listed = NULL;
    for (const Visit *visit = visits; visit < visits + hmlenu(visits); visit++) {
        const GraphFunction *function = visit->key;
        if (!visit->is_own || function->is_stub)
            continue;
        const bool recurses =
            function->cycle && !has_gone_round(function) && hmgeti(listed, function->cycle) < 0;
        if (recurses)
            hmputs(listed, (typeof(*listed)){function->cycle});
        if (recurses || (!function->has_run &&
                         (function->frame >= LARGE_FRAME || function->has_variable_frame)))
            arrput(bound->unreached,
                   ((UnreachedCode){phrase_code(symbols, function->start), function->frame,
                                    recurses, function->has_variable_frame}));
    }
    hmfree(listed);
    if (bound->unreached)
        qsort(bound->unreached, arrlenu(bound->unreached), sizeof *bound->unreached, by_importance);
}

static void list_path(StackBound *bound, Symbols *symbols, const GraphFunction *function)
{
    for (size_t i = 0; function && i < LONGEST_PATH; function = function->next, i++) {
        const uint64_t below = function->next ? function->next->deepest : 0;
        if (!function->is_stub)
            arrput(bound->path,
                   ((BoundStep){name_of(symbols, function),
                                function->deepest - min_u64(function->deepest, below)}));
    }
}

static size_t count_indirect_calls(const GraphFunction *function)
{
    size_t count = 0;
    for (size_t i = 0; i < arrlenu(function->calls); i++) {
        const GraphCall *call = &function->calls[i];
        count += call->is_indirect && (i == 0 || call[-1].site != call->site);
    }
    return count;
}

StackBound stack_bound_of(const StackHistory *history, CallGraph *graph, Symbols *symbols)
{
    StackBound bound = {history->spec, .found = history->found};
    const GraphFunction **starts = NULL, *deepest = NULL;
    for (const Root *root = history->roots; root < history->roots + arrlenu(history->roots);
         root++) {
        const GraphFunction *function = call_graph_function(graph, root->function);
        arrput(starts, function);
        if (!deepest || root->base + function->deepest > bound.path_bytes) {
            deepest = function;
            bound.path_bytes = root->base + function->deepest;
        }
    }
    list_path(&bound, symbols, deepest);

    Visit *visits = visit_from(starts, arrlenu(starts));
    const Visit *obstructed = NULL;
    bool calls_unknown = false;
    for (const Visit *visit = visits; visit < visits + hmlenu(visits); visit++) {
        bound.indirect_calls += count_indirect_calls(visit->key);
        calls_unknown |= visit->is_own && visit->key->has_unknown_call;
        if (interest_of(visit) > (obstructed ? interest_of(obstructed) : 0))
            obstructed = visit;
    }
    if (obstructed) {
        name_obstacle(&bound, symbols, obstructed);
    } else if (history->ran_handler) {
        bound.obstacle_kind = "signal";
        bound.obstacle = phrase("signal handlers run on this stack");
    } else if (!deepest) {
        bound.obstacle_kind = "unknown-start";
        bound.obstacle = phrase("the function that starts on this stack is not known");
    } else if (history->found_below_root > bound.path_bytes) {
        bound.obstacle_kind = "contradicted";
        bound.obstacle = phrase("a run went deeper than faultline's reading of the code allows");
    } else {
        bound.bytes = max_u64(bound.path_bytes, history->found);
    }

    /* An indirect call of the program's own may lead to any of its functions. */
    if (calls_unknown && history->spec.kind == STACK_MAIN) {
        call_graph_add_own_functions(graph, starts[0]->start, &starts);
        hmfree(visits);
        visits = visit_from(starts, arrlenu(starts));
    }
    list_unreached(&bound, symbols, visits);
    hmfree(visits);
    arrfree(starts);
    return bound;
}
