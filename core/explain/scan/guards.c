/*
 * Finds the run-time checks that guard instructions. Code for a newer core is harmless if it runs
 * only after a check. A function checks if it is an ifunc resolver, asks for the hardware
 * capabilities, or reads a variable that holds them. What only checking functions lead to is
 * guarded.
 */
#include "core/explain/scan/scan.h"

#include "core/arch/features.h"
#include "core/arch/system_registers.h"
#include "core/base/containers.h"
#include "core/program/elf/attributes.h"
#include "core/program/symbols/plt.h"

#include <string.h>

enum {
    LARGEST_FLAG_SETTER = 64,
    LARGEST_HELPER = 256 /* bytes of a function that may do no more than answer "is there NEON?" */
};

typedef enum ReferenceKind {
    REFERENCE_CALL,
    REFERENCE_ADDRESS,
    REFERENCE_READ,
    REFERENCE_WRITE,
} ReferenceKind;

typedef struct Reference {
    ReferenceKind kind;
    GuestAddr pc;
    uint64_t what; /* a function's index, or a variable's address */
} Reference;

typedef struct Node {
    size_t first_use, end_use;
    GuestAddr checks_at; /* 0 if it does not check */
    GuestAddr last_condition;
    Guard guard;
    bool asks_system, uses_extensions;
    bool referenced, chosen_by_check;
} Node;

typedef struct Graph {
    const Listing *listing;
    Node *nodes; /* in step with the functions */
    Reference *uses;
    bool exports_ifuncs;
    bool has_dispatcher; /* some function asks the system, and does more than note one flag */
    struct {
        GuestAddr key;
        bool value;
    } * holds_features; /* by a variable's address */
} Graph;

static bool names_features(const char *name)
{
    static const char *const parts[] = {"hwcap",    "cpu_feature", "cpufeature",     "cpu_flags",
                                        "cpuinfo",  "armcap",      "std_detect",     "cpu.ARM",
                                        "arm64Has", "goarm",       "_rtld_global_ro"};
    for (size_t i = 0; name && i < COUNT_OF(parts); i++) {
        if (strcasestr(name, parts[i]))
            return true;
    }
    return false;
}

static bool asks_for_capabilities(const Walk *walk, const Function *callee)
{
    const Value *argument = &walk->first_argument;
    return callee->name && strstr(callee->name, "getauxval") && argument->kind == VALUE_CONSTANT &&
           (argument->number == AT_HWCAP || argument->number == AT_HWCAP2);
}

static bool names_capability_file(const Listing *listing, GuestAddr address)
{
    static const char *const paths[] = {"/proc/cpuinfo", "/proc/self/auxv"};
    Bytes text = symbol_table_bytes(listing->symbols, address);
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        if (text.size >= strlen(paths[i]) && memcmp(text.data, paths[i], strlen(paths[i])) == 0)
            return true;
    }
    return false;
}

/*
 * SME's support routines in glibc and libgcc test a flag and then read TPIDR2_EL0. In a stripped
 * file the flag has no name, so they are known by that read.
 */
static bool reads_sme_thread_register(const Instruction *instruction)
{
    return instruction->isa == ISA_A64 && (instruction->encoding & ~31U) == 0xd53bd0a0;
}

static void note_check(Node *node, GuestAddr pc)
{
    if (!node->checks_at || pc < node->checks_at)
        node->checks_at = pc;
}

static void read_instruction(Graph *graph, const Walk *walk, const Function *function, Node *node)
{
    const Listing *listing = graph->listing;
    const Effect *effect = &walk->effect;
    GuestAddr pc = walk->instruction.address;
    const Value *result = &walk->registers[effect->rd];
    GuestAddr code = effect->target                   ? effect->target
                     : result->kind == VALUE_CONSTANT ? result->number
                                                      : 0;
    code &= ~(GuestAddr)1;
    bool is_elsewhere = code && (code < function->start || code >= function->end);
    const Function *other = is_elsewhere ? listing_function_at(listing, code) : NULL;
    if (other && (effect->target || other->start == code)) {
        arrput(graph->uses, ((Reference){effect->target ? REFERENCE_CALL : REFERENCE_ADDRESS, pc,
                                         (uint64_t)(other - listing->functions)}));
        if (effect->target && asks_for_capabilities(walk, other)) {
            node->asks_system = true;
            note_check(node, pc);
        }
    }
    if (result->kind == VALUE_CONSTANT && effect->rd != REG_NONE && !other &&
        names_capability_file(listing, result->number)) {
        node->asks_system = true;
        note_check(node, pc);
    }
    if (walk->has_operand && effect->operation >= OP_LOAD && !effect_loads_literal(effect))
        arrput(graph->uses,
               ((Reference){effect->operation == OP_LOAD ? REFERENCE_READ : REFERENCE_WRITE, pc,
                            walk->operand}));
    if (node->last_condition && reads_sme_thread_register(&walk->instruction))
        note_check(node, node->last_condition - 1);
    if (effect->conditional)
        node->last_condition = pc;
    node->uses_extensions |=
        instruction_needs(walk->instruction.isa, walk->instruction.encoding) >> FEATURE_VFP2 != 0;
}

static void read_functions(Graph *graph)
{
    Walk walk = {0};
    for (size_t i = 0; i < arrlenu(graph->listing->functions); i++) {
        const Function *function = &graph->listing->functions[i];
        Node *node = &graph->nodes[i];
        node->first_use = arrlenu(graph->uses);
        walk_start(&walk, graph->listing, function);
        while (walk_next(&walk))
            read_instruction(graph, &walk, function, node);
        node->end_use = arrlenu(graph->uses);
        graph->has_dispatcher |=
            node->asks_system && function->end - function->start > LARGEST_FLAG_SETTER;
        for (size_t use = node->first_use; node->asks_system && use < node->end_use; use++) {
            if (graph->uses[use].kind == REFERENCE_WRITE &&
                function->end - function->start <= LARGEST_HELPER)
                hmput(graph->holds_features, graph->uses[use].what, true);
        }
    }
    walk_release(&walk);
}

/* A variable of another file is known by its slot in the GOT. */
static void read_imports(Graph *graph)
{
    Elf *elf = module_elf(graph->listing->module);
    ElfSymbols symbols;
    elf_symbols_open(elf, SHT_DYNSYM, &symbols);
    GElf_Shdr target;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        Elf_Data *data =
            elf_relocation_target(elf, section, &target) ? elf_getdata(section, NULL) : NULL;
        GElf_Rela entry;
        GElf_Sym symbol;
        const char *name;
        for (size_t i = 0; elf_relocation_get(data, i, &entry); i++) {
            if (GELF_R_SYM(entry.r_info) &&
                elf_symbols_get(&symbols, GELF_R_SYM(entry.r_info), &symbol, &name) &&
                names_features(name))
                hmput(graph->holds_features, entry.r_offset, true);
        }
    }
}

static bool holds_features(Graph *graph, GuestAddr variable)
{
    ptrdiff_t known = hmgeti(graph->holds_features, variable);
    if (known >= 0)
        return graph->holds_features[known].value;
    bool holds = names_features(symbol_table_linker_name(graph->listing->symbols, variable));
    hmput(graph->holds_features, variable, holds);
    return holds;
}

static void find_checks(Graph *graph)
{
    const Function *functions = graph->listing->functions;
    size_t count = arrlenu(functions);
    bool *is_predicate = alloc_zeroed(count, sizeof *is_predicate);
    for (size_t i = 0; i < count; i++) {
        Node *node = &graph->nodes[i];
        for (const Reference *use = graph->uses + node->first_use;
             use < graph->uses + node->end_use; use++) {
            if (use->kind == REFERENCE_READ && holds_features(graph, use->what))
                note_check(node, use->pc);
        }
        is_predicate[i] = names_features(functions[i].name) ||
                          (node->checks_at && !node->uses_extensions &&
                           functions[i].end - functions[i].start <= LARGEST_HELPER);
    }
    for (size_t i = 0; i < count; i++) {
        Node *node = &graph->nodes[i];
        for (const Reference *use = graph->uses + node->first_use;
             use < graph->uses + node->end_use; use++) {
            if (use->kind == REFERENCE_CALL && is_predicate[use->what])
                note_check(node, use->pc);
        }
    }
    free(is_predicate);

    GuestAddr *resolvers = ifunc_resolvers(module_elf(graph->listing->module));
    for (size_t i = 0; i < arrlenu(resolvers); i++) {
        const Function *resolver = listing_function_at(graph->listing, resolvers[i]);
        if (!resolver)
            continue;
        note_check(&graph->nodes[resolver - functions], resolver->start);
        graph->exports_ifuncs |=
            resolver->name && !symbol_table_marks_data(graph->listing->symbols);
    }
    arrfree(resolvers);
}

static bool is_behind_check(const Node *node, GuestAddr pc)
{
    return node->checks_at && pc > node->checks_at && node->last_condition > node->checks_at;
}

/* A choice between addresses needs no branch, and they may be loaded before the check. */
static bool is_guarded_use(const Node *node, const Reference *use)
{
    return use->kind == REFERENCE_ADDRESS ? node->checks_at != 0 : is_behind_check(node, use->pc);
}

/* Passes a function's guard on to what it uses without a check, where that had a better one. */
static void propagate_guard(Graph *graph, size_t first, Guard guard)
{
    Node *nodes = graph->nodes;
    size_t *pending = NULL;
    nodes[first].guard = guard;
    arrput(pending, first);
    while (arrlenu(pending)) {
        const Node *node = &nodes[arrpop(pending)];
        for (const Reference *use = graph->uses + node->first_use;
             use < graph->uses + node->end_use; use++) {
            if (use->kind > REFERENCE_ADDRESS || nodes[use->what].guard <= guard ||
                is_guarded_use(node, use) ||
                (use->kind == REFERENCE_ADDRESS && nodes[use->what].chosen_by_check))
                continue;
            nodes[use->what].guard = guard;
            arrput(pending, use->what);
        }
    }
    arrfree(pending);
}

static void find_unguarded(Graph *graph)
{
    size_t count = arrlenu(graph->listing->functions);
    Node *nodes = graph->nodes;
    for (Node *node = nodes; node < nodes + count; node++) {
        node->guard = GUARD_SEEN;
        for (const Reference *use = graph->uses + node->first_use;
             use < graph->uses + node->end_use; use++) {
            if (use->kind <= REFERENCE_ADDRESS) {
                nodes[use->what].referenced = true;
                nodes[use->what].chosen_by_check |= is_guarded_use(node, use);
            }
        }
    }
    /* glibc takes the address of _start, but the entry point runs whatever is checked. */
    GElf_Ehdr header = {0};
    (void)gelf_getehdr(module_elf(graph->listing->module), &header);
    const Function *entry = listing_function_at(graph->listing, header.e_entry & ~(GuestAddr)1);
    if (entry && header.e_entry && nodes[entry - graph->listing->functions].referenced)
        propagate_guard(graph, entry - graph->listing->functions, GUARD_NONE);
    for (size_t i = 0; i < count; i++) {
        const char *name = graph->listing->functions[i].name;
        /* A variant that no resolver of this build chooses is left with no name and no user. */
        if (!nodes[i].referenced || (name && strcmp(name, "main") == 0))
            propagate_guard(graph, i, !name && graph->exports_ifuncs ? GUARD_UNSURE : GUARD_NONE);
    }
}

/*
 * A compiler records what it uses in the file's attributes. Anything beyond them is data that was
 * taken for code, or assembly whose author hid it because it is optional.
 */
static FeatureSet declared_features(Elf *elf, Arch arch)
{
    const FeatureSet after_v8 = ~(FEATURE_BIT(FEATURE_V8) - 1);
    ArmAttributes attributes;
    if (arch != ARCH_ARM || !arm_attributes_read(elf, &attributes) || attributes.partial)
        return ~(FeatureSet)0;
    return attributes.features | (attributes.features & after_v8 ? after_v8 : 0);
}

static Guard guard_of(const Graph *graph, const MissingFeature *missing, FeatureSet declared)
{
    const Listing *listing = graph->listing;
    const Node *node = &graph->nodes[missing->function - listing->functions];
    /* A check that is itself written in Thumb-2 protects nothing on a core without it. */
    bool can_be_guarded = missing->feature != FEATURE_THUMB2 || missing->first.isa == ISA_ARM;
    if (can_be_guarded &&
        (node->guard == GUARD_SEEN || is_behind_check(node, missing->first.address)))
        return GUARD_SEEN;
    if (symbol_table_marks_data(listing->symbols))
        return GUARD_NONE;
    /* Assemblers take any coprocessor register, so the attributes say nothing of those. */
    SystemAccess access;
    bool is_register = system_access_decode(missing->first.isa, missing->first.encoding, &access) &&
                       access.coprocessor == 15;
    if (!(declared & FEATURE_BIT(missing->feature)) && !is_register)
        return GUARD_UNSURE;
    /* Without names, tables of pointers hide which code a check selects. */
    return can_be_guarded && (graph->has_dispatcher || node->guard == GUARD_UNSURE) ? GUARD_UNSURE
                                                                                    : GUARD_NONE;
}

void scan_find_guards(ScannedFile *file)
{
    const Listing *listing = file->listing;
    Graph graph = {.listing = listing,
                   .nodes = alloc_zeroed(arrlenu(listing->functions), sizeof(Node))};
    arrsetcap(graph.uses, 1024);
    read_imports(&graph);
    read_functions(&graph);
    find_checks(&graph);
    find_unguarded(&graph);
    Elf *elf = module_elf(listing->module);
    /* Go's runtime reads the capabilities from its first stack frame. */
    graph.has_dispatcher |= elf_section_named(elf, ".gopclntab") != NULL;
    FeatureSet declared = declared_features(elf, listing->arch);
    for (MissingFeature *missing = file->missing; missing < file->missing + arrlenu(file->missing);
         missing++) {
        if (missing->guard == GUARD_NONE)
            missing->guard = guard_of(&graph, missing, declared);
    }
    free(graph.nodes);
    arrfree(graph.uses);
    hmfree(graph.holds_features);
}
