/* Builds the call graph as it is asked for, and finds its recursions with Tarjan's algorithm. */
#include "core/program/code/call_graph.h"

#include "core/base/containers.h"
#include "core/program/code/frame_summary.h"
#include "core/program/code/runtime.h"
#include "core/program/elf/elf_open.h"

#include <string.h>

/* Linux's helpers for old cores are in no file. They call nothing, and push at most this much. */
#define KERNEL_HELPERS 0xffff0000U
enum {
    KERNEL_HELPER_FRAME = 32
};

typedef struct Node {
    GraphFunction function; /* first, so that one pointer serves as both */
    const Listing *listing; /* NULL if it is not to be read */
    const Function *source;
    bool is_read, is_settled;
    size_t number, lowest; /* as in Tarjan's algorithm; 0 before it is visited */
    size_t calls_visited;
} Node;

struct CallGraph {
    Symbols *symbols;
    GuestMemory *memory; /* NULL if nothing is known from runs */
    Span *seen;          /* the value is the target */
    Span *executed;
    struct {
        Module *key;
        Listing *value;
    } * listings;
    struct {
        GuestAddr key;
        Node *value;
    } * nodes;
    size_t visited;
    Walk walk;
};

static size_t count_within(const Span *points, GuestAddr start, GuestAddr end)
{
    return spans_up_to(points, end - 1) - (start ? spans_up_to(points, start - 1) : 0);
}

static Node *node_at(CallGraph *graph, GuestAddr address)
{
    GuestAddr bias = 0;
    Module *module = symbols_module_at(graph->symbols, address, &bias);
    const bool in_runtime = module && module_is_runtime(module);
    const bool is_skipped = in_runtime && !graph->memory;
    if (module && !is_skipped && hmgeti(graph->listings, module) < 0)
        hmput(graph->listings, module, listing_create(module));
    const Listing *listing = module && !is_skipped ? hmget(graph->listings, module) : NULL;
    const Function *source = listing ? listing_function_at(listing, address - bias) : NULL;
    const GuestAddr start = source ? source->start + bias : address;
    Node *node = hmget(graph->nodes, start);
    if (node)
        return node;
    node = NEW(Node);
    hmput(graph->nodes, start, node);
    GraphFunction *function = &node->function;
    function->start = start;
    function->end = source ? source->end + bias : start + 1;
    function->is_runtime = in_runtime || (source && function_is_runtime(source->name));
    function->is_stub = source && source->name && strstr(source->name, "@plt");
    function->has_run = count_within(graph->executed, function->start, function->end);
    if (!module && address >= KERNEL_HELPERS && address <= UINT32_MAX) {
        function->frame = KERNEL_HELPER_FRAME;
    } else if (!source && !is_skipped) {
        function->obstacle = OBSTACLE_UNREADABLE;
        function->obstacle_at = address;
    } else if (!function->is_runtime || graph->memory) {
        node->listing = listing;
        node->source = source;
    }
    return node;
}

static void obstruct(GraphFunction *function, Obstacle obstacle, GuestAddr at)
{
    if (function->obstacle && function->obstacle <= obstacle)
        return;
    function->obstacle = obstacle;
    function->obstacle_at = at;
}

static void add_call(CallGraph *graph, Node *node, const OutgoingBranch *branch, GuestAddr site,
                     GuestAddr target, bool is_indirect)
{
    Node *callee = node_at(graph, target);
    const bool has_run = count_within(graph->executed, site, site + 1) && callee->function.has_run;
    if ((callee == node && branch->is_jump) ||
        (!has_run && callee->source && function_is_fatal(callee->source->name)))
        return;
    /* A stub that is not bound yet leads to the start of its own table, and so to the loader. */
    if (node->function.is_stub && callee->listing == node->listing && callee->source &&
        spans_find(node->listing->sections, node->source->start) ==
            spans_find(node->listing->sections, callee->source->start)) {
        obstruct(&node->function, OBSTACLE_LAZY_BINDING, site);
        return;
    }
    arrput(node->function.calls, ((GraphCall){&callee->function, site, branch->depth,
                                              branch->is_jump, has_run, is_indirect}));
}

/* Only a run can tell which copy a name is bound to, so this alone gives no bound. */
static void follow_stub_by_name(CallGraph *graph, Node *node, const OutgoingBranch *branch,
                                GuestAddr site)
{
    const char *stub = node->source->name;
    char *name = alloc_printf("%.*s", (int)strcspn(stub, "@"), stub);
    Symbol symbol;
    if (symbols_find(graph->symbols, name, &symbol) && symbol.is_function)
        add_call(graph, node, branch, site, symbol.address, false);
    free(name);
}

static bool is_in_section(const Node *node, const char *name, GuestAddr address)
{
    GElf_Shdr header;
    Elf_Scn *section = elf_section_named(module_elf(node->listing->module), name);
    return section && gelf_getshdr(section, &header) && address - header.sh_addr < header.sh_size;
}

/* What the linker or the loader has put in a slot that the program itself never changes, or 0. */
static GuestAddr bound_target(const CallGraph *graph, const Node *node, GuestAddr slot,
                              GuestAddr bias)
{
    uint64_t word = 0;
    if (!graph->memory || !slot ||
        !(spans_find(node->listing->sections, slot) || is_in_section(node, ".got.plt", slot) ||
          is_in_section(node, ".got", slot)) ||
        !mem_peek(graph->memory, slot + bias, &word, arch_word_size(node->listing->arch)))
        return 0;
    return word & ~(GuestAddr)1;
}

static void follow_indirect(CallGraph *graph, Node *node, const OutgoingBranch *branch,
                            GuestAddr bias)
{
    GraphFunction *function = &node->function;
    const GuestAddr site = branch->site + bias;
    const GuestAddr bound = bound_target(graph, node, branch->slot, bias);
    const size_t first = spans_up_to(graph->seen, site - 1), end = spans_up_to(graph->seen, site);
    if (bound)
        add_call(graph, node, branch, site, bound, false);
    for (size_t i = first; i < end; i++) {
        if (graph->seen[i].value != bound)
            add_call(graph, node, branch, site, graph->seen[i].value, true);
    }
    if (!bound && first == end && !branch->is_switch) {
        obstruct(function, OBSTACLE_INDIRECT_CALL, site);
        function->has_unknown_call = !function->is_stub;
    }
    if (function->is_stub && !function->calls)
        follow_stub_by_name(graph, node, branch, site);
}

/* Whether a run has executed some of it that was taken for data. */
static bool is_misread(const CallGraph *graph, const Node *node, GuestAddr bias)
{
    const size_t end = spans_up_to(graph->executed, node->function.end - 1);
    for (size_t i = spans_up_to(graph->executed, node->function.start - 1); i < end; i++) {
        if (!spans_find(node->listing->code, graph->executed[i].start - bias))
            return true;
    }
    return false;
}

static void read_node(CallGraph *graph, Node *node)
{
    GraphFunction *function = &node->function;
    if (node->is_read || !node->listing)
        return;
    node->is_read = true;
    const GuestAddr bias = function->start - node->source->start;
    FrameSummary summary = frame_summary_of(&graph->walk, node->listing, node->source);
    function->frame = summary.frame;
    function->has_variable_frame = summary.variable_at;
    if (summary.variable_at)
        obstruct(function, OBSTACLE_VARIABLE_FRAME, summary.variable_at + bias);
    for (size_t i = 0; i < arrlenu(summary.branches); i++) {
        const OutgoingBranch *branch = &summary.branches[i];
        if (branch->target)
            add_call(graph, node, branch, branch->site + bias, branch->target + bias, false);
        else
            follow_indirect(graph, node, branch, bias);
    }
    if (!summary.has_code || is_misread(graph, node, bias))
        obstruct(function, OBSTACLE_UNREADABLE, function->start);
    arrfree(summary.branches);
}

/*
 * GCC moves the unlikely part of a function elsewhere, and that part jumps back. Going there takes
 * the frame along, so coming back is no second level.
 */
static bool is_way_back(CallGraph *graph, const Node *from, const GraphCall *call)
{
    Node *to = (Node *)call->callee;
    if (!call->is_jump || call->depth || from->function.frame)
        return false;
    read_node(graph, to);
    for (size_t i = 0; i < arrlenu(to->function.calls); i++) {
        const GraphCall *there = &to->function.calls[i];
        if (there->callee == &from->function && there->is_jump && there->depth)
            return from->source->name && strstr(from->source->name, ".cold");
    }
    return false;
}

static void begin_visit(CallGraph *graph, Node *node)
{
    GraphFunction *function = &node->function;
    node->number = node->lowest = ++graph->visited;
    read_node(graph, node);
    for (size_t i = arrlenu(function->calls); i-- > 0;) {
        if (is_way_back(graph, node, &function->calls[i]))
            arrdel(function->calls, i);
    }
}

/* A callee that is still being visited has no figure yet, which is what cuts a recursion short. */
static void find_deepest(GraphFunction *function)
{
    uint64_t deepest = function->frame;
    for (size_t i = 0; i < arrlenu(function->calls); i++) {
        const GraphCall *call = &function->calls[i];
        if (call->callee->deepest && call->depth + call->callee->deepest > deepest) {
            deepest = call->depth + call->callee->deepest;
            function->next = call->callee;
        }
    }
    function->deepest = deepest;
}

/* `members` all lead to each other. A loop of tail calls takes no stack, and is no recursion. */
static void settle(Node *const *members, size_t count)
{
    const GraphFunction *deepest = &members[0]->function;
    bool is_recursive = false, leads_to_recursion = false;
    for (size_t i = 0; i < count; i++) {
        GraphFunction *function = &members[i]->function;
        for (const GraphCall *call = function->calls;
             call < function->calls + arrlenu(function->calls); call++) {
            const bool grows =
                !((Node *)call->callee)->is_settled && (call->depth || !call->is_jump);
            if (grows)
                obstruct(function, OBSTACLE_RECURSION, call->site);
            is_recursive |= grows;
            leads_to_recursion |= grows || call->callee->leads_to_recursion;
        }
        deepest = function->deepest > deepest->deepest ? function : deepest;
    }
    for (size_t i = 0; i < count; i++) {
        GraphFunction *function = &members[i]->function;
        members[i]->is_settled = true;
        function->cycle = is_recursive ? &members[0]->function : NULL;
        function->leads_to_recursion = leads_to_recursion;
        if (!is_recursive && function->deepest < deepest->deepest) {
            function->deepest = deepest->deepest;
            function->next = deepest;
        }
    }
}

/* With stacks of its own, as a guest's calls may go deeper than ours can. */
static void visit_all(CallGraph *graph, Node *root)
{
    Node **path = NULL, **unsettled = NULL;
    for (Node *next = root; next || arrlenu(path);) {
        if (next) {
            begin_visit(graph, next);
            arrput(path, next);
            arrput(unsettled, next);
            next = NULL;
        }
        Node *node = arrlast(path);
        if (node->calls_visited < arrlenu(node->function.calls)) {
            Node *callee = (Node *)node->function.calls[node->calls_visited].callee;
            next = callee->number ? NULL : callee;
            node->calls_visited += !next;
            if (!next && !callee->is_settled)
                node->lowest = min_u64(node->lowest, callee->lowest);
            continue;
        }
        find_deepest(&arrpop(path)->function);
        if (node->lowest == node->number) {
            size_t first = arrlenu(unsettled) - 1;
            while (unsettled[first] != node)
                first--;
            settle(unsettled + first, arrlenu(unsettled) - first);
            arrsetlen(unsettled, first);
        }
    }
    arrfree(path);
    arrfree(unsettled);
}

const GraphFunction *call_graph_function(CallGraph *graph, GuestAddr address)
{
    Node *node = node_at(graph, address);
    if (!node->number)
        visit_all(graph, node);
    return &node->function;
}

void call_graph_add_own_functions(CallGraph *graph, GuestAddr address,
                                  const GraphFunction ***functions)
{
    const Node *node = node_at(graph, address);
    const Listing *listing = node->listing;
    SourceMap *sources = listing ? module_sources(listing->module) : NULL;
    for (size_t i = 0, rows; sources && i < arrlenu(listing->functions); i++) {
        const Function *source = &listing->functions[i];
        if (source->name && !function_is_runtime(source->name) &&
            source_map_rows(sources, source->start, &rows))
            arrput(*functions, call_graph_function(graph, source->start + node->function.start -
                                                              node->source->start));
    }
}

CallGraph *call_graph_create(Symbols *symbols, const RunFacts *facts)
{
    CallGraph *graph = NEW(CallGraph);
    graph->symbols = symbols;
    if (!facts)
        return graph;
    graph->memory = facts->memory;
    for (const SeenCall *seen = facts->transfers;
         seen < facts->transfers + arrlenu(facts->transfers); seen++)
        arrput(graph->seen,
               ((Span){.start = seen->site, .end = seen->site + 1, .value = seen->target}));
    for (size_t i = 0; i < arrlenu(facts->executed); i++)
        arrput(graph->executed,
               ((Span){.start = facts->executed[i], .end = facts->executed[i] + 1}));
    spans_sort(graph->seen);
    spans_sort(graph->executed);
    return graph;
}

void call_graph_destroy(CallGraph *graph)
{
    if (!graph)
        return;
    for (size_t i = 0; i < hmlenu(graph->nodes); i++) {
        arrfree(graph->nodes[i].value->function.calls);
        free(graph->nodes[i].value);
    }
    for (size_t i = 0; i < hmlenu(graph->listings); i++)
        listing_destroy(graph->listings[i].value);
    hmfree(graph->nodes);
    hmfree(graph->listings);
    arrfree(graph->seen);
    arrfree(graph->executed);
    walk_release(&graph->walk);
    free(graph);
}
