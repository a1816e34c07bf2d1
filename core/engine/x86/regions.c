/*
 * Chooses the traces of a region from a recorded path, and measures its use of registers.
 *
 * Nothing here can change what the guest computes. A trace has an exit for every way that it does
 * not follow, and any map is as correct as any other, so a poor choice only costs time.
 */
#include "core/engine/x86/regions.h"

#include "core/engine/lift/lift.h"
#include "core/engine/shared/profile.h"
#include "core/engine/x86/links.h"
#include "core/engine/x86/map_choice.h"

#include <string.h>

enum {
    MAX_TRACE_PARTS = 32,
    MAX_TRACE_INSTRUCTIONS = 128,
    /* A loop is unrolled up to this length, if it goes round often enough. */
    UNROLLED_INSTRUCTIONS = 48,
    MAX_UNROLLING = 4,
    /* How many of a region's traces may have a copy of one block. */
    MAX_COPIES = 2,
};

/* A block of the recorded path. */
typedef struct Vertex {
    CodeKey key;
    Block *block;
    const Trace *trace; /* that already starts here */
    unsigned visits;
    struct Vertex *next[2]; /* by direct jumps */
    unsigned taken[2];
    struct Vertex *after_call;
    unsigned from_new_code; /* how many of its visits came straight from the region's new code */
    bool in_region;
    bool starts_trace, is_translated;
    bool ends_others; /* it starts a loop, or is entered from outside */
    unsigned copies;
} Vertex;

typedef struct Graph {
    Vertex vertices[RECORDED_STEPS];
    size_t count;
    Vertex *by_hash[4 * RECORDED_STEPS];
    Vertex *heads[RECORDED_STEPS];
    size_t head_count;
} Graph;

#define FOR_EACH_VERTEX(v, graph)                                                                  \
    for (Vertex *v = (graph)->vertices; v < (graph)->vertices + (graph)->count; v++)

static Vertex **slot_of(Graph *graph, CodeKey key)
{
    for (size_t index = key >> 1;; index++) {
        Vertex **slot = &graph->by_hash[index % COUNT_OF(graph->by_hash)];
        if (!*slot || (*slot)->key == key)
            return slot;
    }
}

static void add_vertex(Graph *graph, Block *block)
{
    CodeKey key = block->key & ~KEY_PLAIN;
    Vertex **slot = slot_of(graph, key);
    if (!*slot) {
        const Block *in_use = blocks_find(key);
        *slot = &graph->vertices[graph->count++];
        **slot = (Vertex){key, block, in_use ? in_use->trace : NULL, .visits = 0};
    }
    (*slot)->visits++;
}

static void add_edge(Graph *graph, Vertex *from, CodeKey next)
{
    CodeKey following = (key_pc(from->key) + from->block->size) | (from->key & 1);
    Vertex *to = *slot_of(graph, next);
    if (from->block->end == ENDS_IN_CALL)
        from->after_call = *slot_of(graph, following);
    /* A conditional call or return can still fall through. */
    if (!to || (from->block->end != ENDS_DIRECTLY && next != following) ||
        profiling_crosses(key_pc(from->key), key_pc(next)))
        return;
    size_t way = from->next[0] && from->next[0] != to;
    from->next[way] = to;
    from->taken[way]++;
}

static void build_graph(Graph *graph, const RecordedStep *steps, size_t count)
{
    graph->count = graph->head_count = 0;
    memset(graph->by_hash, 0, sizeof graph->by_hash);
    for (size_t i = 0; i < count; i++) {
        if (can_be_in_trace(steps[i].block))
            add_vertex(graph, steps[i].block);
    }
    for (size_t i = 0; i < count; i++) {
        if (can_be_in_trace(steps[i].block))
            add_edge(graph, *slot_of(graph, steps[i].block->key & ~KEY_PLAIN), steps[i].next);
    }
}

static bool is_new(const Vertex *v)
{
    return v->in_region && !v->trace && !v->block->in_a_trace;
}

/* The region is about as much of the hot block's function as the path has passed through. */
static void find_region(Graph *graph, Vertex *hot)
{
    hot->in_region = true;
    for (bool grew = true; grew;) {
        grew = false;
        FOR_EACH_VERTEX(v, graph)
        {
            Vertex *neighbours[] = {v->next[0], v->next[1], v->after_call};
            for (size_t i = 0; i < COUNT_OF(neighbours); i++) {
                if (neighbours[i] && neighbours[i]->in_region != v->in_region)
                    grew = neighbours[i]->in_region = v->in_region = true;
            }
        }
    }
}

static void add_head(Graph *graph, Vertex *v)
{
    if (!v->starts_trace && !v->trace)
        graph->heads[graph->head_count++] = v;
    v->starts_trace = true;
}

static void find_first_heads(Graph *graph, Vertex *hot)
{
    /* The first block of the path was not entered from outside. */
    graph->vertices[0].from_new_code = 1;
    FOR_EACH_VERTEX(v, graph)
    {
        for (size_t i = 0; i < COUNT_OF(v->next) && v->next[i] && is_new(v); i++) {
            Vertex *to = v->next[i];
            to->from_new_code += v->taken[i];
            to->ends_others |=
                is_new(to) && key_pc(to->key) <= key_pc(v->key) && 2 * v->taken[i] > to->visits;
        }
    }
    FOR_EACH_VERTEX(v, graph)
    {
        v->ends_others |= is_new(v) && v->from_new_code < v->visits;
        if (v->ends_others)
            add_head(graph, v);
    }
    if (!is_new(hot) || !graph->head_count)
        add_head(graph, hot);
}

static void note_crossing(Usage *usage, const Vertex *old, unsigned times)
{
    MapId map = old->trace ? old->trace->map : old->block->trace_map;
    if (map == USUAL_MAP || (usage->neighbour != USUAL_MAP && usage->neighbour != map))
        return;
    usage->neighbour = map;
    usage->to_neighbour += times;
    usage->crossings -= times;
}

static Usage measure_usage(Graph *graph, const Vertex *hot)
{
    Usage usage = {.crossings = 1};
    uint32_t written = 0;
    FOR_EACH_VERTEX(v, graph)
    {
        written |= v->in_region ? v->block->use.writes : 0;
    }
    FOR_EACH_VERTEX(v, graph)
    {
        bool counts = is_new(v) || v == hot;
        if (counts)
            usage_add(&usage, &v->block->use, written, v->visits);
        /* Each visit enters and leaves, and an edge within the new code spares one of each. */
        usage.crossings += counts ? 2 * v->visits : 0;
        for (size_t i = 0; i < COUNT_OF(v->next) && v->next[i]; i++) {
            bool next_counts = is_new(v->next[i]) || v->next[i] == hot;
            if (counts && next_counts)
                usage.crossings -= 2 * v->taken[i];
            else if (counts || next_counts)
                note_crossing(&usage, counts ? v->next[i] : v, v->taken[i]);
        }
    }
    return usage;
}

typedef struct Path {
    Vertex *vertices[MAX_TRACE_PARTS];
    unsigned count, instructions;
} Path;

static Vertex *likely_next(const Vertex *v)
{
    size_t way = v->taken[1] > v->taken[0];
    bool usually_leaves = v->block->end != ENDS_DIRECTLY && 2 * v->taken[way] < v->visits;
    return usually_leaves ? NULL : v->next[way];
}

static void unroll(Path *path)
{
    unsigned count = path->count;
    unsigned instructions = path->instructions;
    const Vertex *last = path->vertices[count - 1];
    unsigned rounds = last->taken[last->next[1] == path->vertices[0]];
    unsigned breaks = path->vertices[0]->visits - rounds;
    for (unsigned copies = 2;
         copies <= MAX_UNROLLING && rounds >= 4 * copies * breaks &&
         copies * instructions <= UNROLLED_INSTRUCTIONS && copies * count <= MAX_TRACE_PARTS;
         copies++) {
        for (unsigned i = 0; i < count; i++)
            path->vertices[path->count++] = path->vertices[i];
    }
}

static Path follow_likely_path(Vertex *head)
{
    Path path = {{head}, 1, head->block->instructions};
    for (Vertex *v; (v = likely_next(path.vertices[path.count - 1]));) {
        if (v == head) {
            head->ends_others = true;
            unroll(&path);
            break;
        }
        /* The path has run into a loop, which gets a trace of its own. */
        for (unsigned i = 1; i < path.count; i++) {
            if (path.vertices[i] == v) {
                v->ends_others = true;
                path.count = i;
            }
        }
        if (v->trace || v->ends_others || v->copies >= MAX_COPIES ||
            path.count == MAX_TRACE_PARTS ||
            path.instructions + v->block->instructions > MAX_TRACE_INSTRUCTIONS)
            break;
        path.vertices[path.count++] = v;
        path.instructions += v->block->instructions;
    }
    return path;
}

static bool awaits_trace(const Vertex *v)
{
    return v && v->in_region && !v->trace && !v->is_translated;
}

/* Returns how many blocks of the path the trace has, which may be none. */
static unsigned translate_trace(const Path *path, MapId map)
{
    const Vertex *head = path->vertices[0];
    Exit *from = last_exit_to(head->key);
    if (path->count == 1 && map == USUAL_MAP && !from && !awaits_trace(head->after_call)) {
        head->block->is_final = true;
        return 1;
    }
    Trace *trace = blocks_alloc(sizeof *trace + path->count * sizeof(Block *));
    for (unsigned i = 0; i < path->count; i++)
        trace->parts[i] = path->vertices[i]->block;
    trace->map = map;
    trace->count = (uint8_t)lift_trace(trace->parts, path->count);
    if (!trace->count)
        return 0;

    Block *block = blocks_alloc(sizeof *block);
    *block = (Block){head->key, .trace = trace, .size = head->block->size,
                     .entry_tag = head->block->entry_tag};
    return link_trace(block, from) ? trace->count : 0;
}

/* Returns the head whose trace should come next, so that this one runs on into it; or NULL. */
static Vertex *translate_from(Graph *graph, Vertex *head, MapId map)
{
    Path path = follow_likely_path(head);
    head->is_translated = true;
    path.count = (unsigned)min_u64(path.count, translate_trace(&path, map));
    for (unsigned i = 0; i < path.count; i++) {
        Vertex *v = path.vertices[i];
        v->copies++;
        v->block->in_a_trace = true;
        v->block->trace_map = map;
        /* Every other way that the recording took gets a trace too. */
        for (size_t way = 0; way < COUNT_OF(v->next) && v->next[way]; way++) {
            if (i + 1 == path.count || v->next[way] != path.vertices[i + 1])
                add_head(graph, v->next[way]);
        }
    }
    if (!path.count)
        return NULL;
    const Vertex *last = path.vertices[path.count - 1];
    Vertex *const followers[] = {last->after_call, likely_next(last), last->next[0], last->next[1]};
    for (size_t i = 0; i < COUNT_OF(followers); i++) {
        if (awaits_trace(followers[i]) && last_exit_to(followers[i]->key))
            return followers[i];
    }
    return NULL;
}

void region_translate(CodeKey hot_key, const RecordedStep *steps, size_t count)
{
    static Graph graph;
    build_graph(&graph, steps, count);
    Vertex *hot = *slot_of(&graph, hot_key);
    if (!hot)
        return;
    find_region(&graph, hot);
    find_first_heads(&graph, hot);
    Usage usage = measure_usage(&graph, hot);
    MapId map = map_choose(&usage);

    /* A trace runs on only into another of its region, since all else may have another map. */
    buffer.last_jump = NULL;
    for (size_t i = 0; i < graph.head_count; i++) {
        for (Vertex *v = graph.heads[i]; v && !v->is_translated && !buffer_is_full();)
            v = translate_from(&graph, v, map);
    }
    buffer.last_jump = NULL;
}
