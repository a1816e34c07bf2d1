/*
 * Builds the graph of what one iteration computes from what. A cycle in the data shows as a path,
 * through the addresses of loads, from a variable at the start to the same variable at the end.
 */
#include "core/debug/origin/causes/cyclic_data.h"

#include "core/base/containers.h"
#include "core/debug/origin/causes/misuse.h"

enum {
    MOST_VARIABLES = 256,
    SPARE_BUDGET = 1 << 29,
};

/* Vertex 0 stands for every constant. */
typedef struct Vertex {
    uint32_t a, b; /* what it was computed from */
    /* For a link, which is a load of memory that the iteration never changes: */
    unsigned size;
    GuestAddr address;
    uint64_t moment;
} Vertex;

typedef struct Place {
    uint64_t key;
    uint32_t value; /* a vertex */
} Place;

typedef struct Graph {
    Vertex *vertices;
    Place *first, *latest; /* stb_ds maps: what each variable held at the start, and holds now */
    Place *stored;
} Graph;

static uint32_t add_vertex(Graph *graph, Vertex vertex)
{
    arrput(graph->vertices, vertex);
    return (uint32_t)arrlenu(graph->vertices) - 1;
}

static uint32_t read_variable(Graph *graph, uint64_t key)
{
    if (hmgeti(graph->latest, key) < 0) {
        const uint32_t vertex = add_vertex(graph, (Vertex){0});
        hmput(graph->first, key, vertex);
        hmput(graph->latest, key, vertex);
    }
    return hmget(graph->latest, key);
}

static void add_instruction(Past *past, const Iteration *iteration, Graph *graph)
{
    const DataFlow *flow = past_flow(past);
    uint32_t of_nodes[MOST_DATA_NODES];
#define VERTEX(node)                                                                               \
    ((node) && (size_t)((node)-flow->nodes) < flow->node_count ? of_nodes[(node)-flow->nodes] : 0)
    for (size_t i = 0; i < flow->node_count; i++) {
        const DataNode *node = &flow->nodes[i];
        const uint32_t a = VERTEX(node->a);
        const uint32_t b = VERTEX(node->b);
        if (node->op == DATA_REGISTER)
            of_nodes[i] = read_variable(graph, REGISTER_KEY + node->place);
        else if (node->op != DATA_LOAD)
            of_nodes[i] = a && b ? add_vertex(graph, (Vertex){a, .b = b}) : a | b;
        else if (hmgeti(graph->stored, node->place) >= 0 ||
                 node->place - iteration->sp < iteration->descent)
            of_nodes[i] = read_variable(graph, node->place);
        else
            of_nodes[i] = add_vertex(
                graph, (Vertex){a, 0, node->size, node->place, past->machine->instructions});
    }
    for (const DataWrite *write = flow->writes; write < flow->writes + flow->write_count; write++)
        hmput(graph->latest, write->place + (write->address ? 0 : REGISTER_KEY),
              VERTEX(write->value));
#undef VERTEX
}

/* The links on a path between two vertices, last first; an stb_ds array. */
static Vertex *links_between(const Graph *graph, uint32_t from, uint32_t to)
{
    Vertex *links = NULL;
    bool *is_reached = alloc_zeroed(to + 1, sizeof(bool));
    for (uint32_t i = from; i <= to; i++)
        is_reached[i] =
            i == from || is_reached[graph->vertices[i].a] || is_reached[graph->vertices[i].b];
    for (uint32_t i = to; is_reached[i] && i != from;) {
        const Vertex *vertex = &graph->vertices[i];
        if (vertex->size)
            arrput(links, *vertex);
        i = is_reached[vertex->a] ? vertex->a : vertex->b;
    }
    free(is_reached);
    return links;
}

static Vertex *find_links(Past *past, const Iteration *iteration)
{
    Graph graph = {0};
    add_vertex(&graph, (Vertex){0});
    for (uint64_t moment = iteration->start; moment < iteration->end; moment++) {
        const Executed *executed = past_executed(past, moment);
        for (GuestAddr at = executed ? executed->stored.start : 0;
             executed && at < executed->stored.end; at++)
            hmput(graph.stored, at, 0);
    }
    for (uint64_t moment = iteration->start; moment < iteration->end && past_go(past, moment);
         moment++)
        add_instruction(past, iteration, &graph);
    Vertex *links = NULL;
    for (size_t i = 0; !links && i < min_u64(hmlenu(graph.first), MOST_VARIABLES); i++) {
        const uint64_t key = graph.first[i].key;
        const bool is_in_frame = key - iteration->sp < iteration->descent;
        links = links_between(&graph, graph.first[i].value,
                              hmget(graph.latest, key - (is_in_frame ? iteration->descent : 0)));
    }
    arrfree(graph.vertices);
    hmfree(graph.first);
    hmfree(graph.latest);
    hmfree(graph.stored);
    return links;
}

static bool note_store(Query *query, GuestThread *thread, AddressRange range)
{
    (void)thread;
    *(AddressRange *)query->context = range;
    return true;
}

/* The link that was written last, or NULL. */
static const Vertex *newest_link(Past *past, const Vertex *links, uint64_t before)
{
    WatchedRange *ranges = NULL;
    for (const Vertex *link = links; link < links + arrlenu(links); link++)
        arrput(ranges, ((WatchedRange){link->address, link->address + link->size, ACCESS_WRITE}));
    AddressRange stored;
    Query query = {&stored, ranges, note_store, .may_hit = may_have_written_ranges};
    const bool is_found = past_search(past, 0, before, &query);
    arrfree(ranges);
    for (const Vertex *link = links; is_found && link < links + arrlenu(links); link++) {
        if (ranges_overlap(stored, (AddressRange){link->address, link->address + link->size}))
            return link;
    }
    return NULL;
}

static SliceStep load_of(Past *past, const Vertex *link)
{
    SliceStep load = {STEP_LOAD, site_at(past, link->moment, 0), link->address, .size = link->size};
    const DataNode *address = load.site.thread ? address_node(past, link->address, false) : NULL;
    if (address)
        name_access(past, &load, address);
    return load;
}

static void describe_closing_store(Explanation *explanation, const Vertex *link)
{
    Past *past = explanation->past;
    const SliceStep load = load_of(past, link);
    Slice slice = slice_from_location(
        past, (Location){true, link->address, link->size, load.site.thread, link->moment},
        FOLLOW_BAD_VALUE);
    if (arrlenu(slice.steps) < 2 || slice.steps[1].kind != STEP_STORE)
        return;
    const Site *store = &slice.steps[1].site;
    explanation_add(explanation, store, "that cycle was closed by a store in %s%s",
                    site_place_and_callers(store, 2).text, phrase_earlier(store, &load.site).text);
    slice.steps[0].name = load.name;
    if (describe_if_misused(explanation, &slice))
        return;
    arrdeln(slice.steps, 0, 2);
    slice_shorten(&slice, arrlenu(slice.steps));
    explanation->is_about_number = link->size < past_word_size(past);
    describe_slice_briefly(explanation, &slice);
}

bool describe_cyclic_data(Explanation *explanation, const Iteration *iteration)
{
    Past *past = explanation->past;
    Vertex *links = find_links(past, iteration);
    if (!links)
        return false;
    const SliceStep load = load_of(past, &arrlast(links));
    explanation_add(explanation, &load.site, "it follows %s in %s, which leads back to %s",
                    load.name.text[0] ? load.name.text : "a link", site_place(&load.site).text,
                    arrlenu(links) == 1
                        ? "the same place"
                        : phrase("the same place after %zu links", arrlenu(links)).text);
    const uint64_t budget = past->budget;
    past->budget = min_u64(budget, SPARE_BUDGET);
    const Vertex *newest = newest_link(past, links, iteration->start);
    if (newest)
        describe_closing_store(explanation, newest);
    past->budget = budget;
    arrfree(links);
    return true;
}
