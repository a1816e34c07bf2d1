/* Checks each option's value, and stores it in the settings. */
#include "frontend/cli/values.h"

#include "core/base/containers.h"
#include "core/base/path.h"
#include "frontend/cli/help.h"
#include "frontend/cli/numbers.h"
#include "frontend/cli/suggest.h"

#include <fnmatch.h>
#include <string.h>
#include <unistd.h>

static bool refuse(const OptionUse *use, const char *expected)
{
    return fail(use->failure, STATUS_OWN_FAILURE, "%s takes %s, not '%s'", use->spelling, expected,
                use->value);
}

bool take_flag(const OptionUse *use)
{
    *(bool *)use->field = true;
    return true;
}

bool take_text(const OptionUse *use)
{
    *(const char **)use->field = use->value;
    return true;
}

bool take_path(const OptionUse *use)
{
    free(*(char **)use->field);
    *(char **)use->field = absolute_path(use->value);
    return use->value[0] || refuse(use, "a path");
}

bool take_another(const OptionUse *use)
{
    const char ***list = use->field;
    arrput(*list, use->value);
    return true;
}

bool take_output(const OptionUse *use)
{
    ((OutputFile *)use->field)->pattern = use->value;
    /* Most likely the file's name was left out. */
    bool is_option = strncmp(use->value, "--", 2) == 0;
    return (use->value[0] && !is_option) || refuse(use, "a file name");
}

static uint64_t *given(const OptionUse *use)
{
    Optional *optional = use->field;
    optional->given = true;
    return &optional->value;
}

bool take_optional_size(const OptionUse *use)
{
    return parse_size(use->value, given(use)) || refuse(use, "a size such as 32768, 0x8000 or 32K");
}

bool take_optional_count(const OptionUse *use)
{
    return parse_count(use->value, given(use)) || refuse(use, "a whole number");
}

bool take_schedule(const OptionUse *use)
{
    use->settings->run.seed.given = true; /* timers take part in a schedule */
    return schedule_parse(use->value, use->field) ||
           refuse(use, "a schedule as `faultline explore` prints it, such as 1,2@0x4006f8,3");
}

bool take_port(const OptionUse *use)
{
    uint64_t *port = given(use);
    return (parse_count(use->value, port) && *port <= UINT16_MAX) ||
           refuse(use, "a port from 0 to 65535");
}

bool take_seconds(const OptionUse *use)
{
    return parse_seconds(use->value, given(use)) ||
           refuse(use, "a number of seconds above 0, such as 30 or 0.5");
}

/* A bare 16 would be seconds, which nobody means and every frame would pass. */
bool take_frame_time(const OptionUse *use)
{
    return (strpbrk(use->value, "sS") && parse_seconds(use->value, use->field)) ||
           refuse(use, "a time with its unit, such as 16.7ms");
}

static bool parse_positive_size(const OptionUse *use, uint64_t *size)
{
    return (parse_size(use->value, size) && *size) ||
           refuse(use, "a size above 0, such as 32768, 0x8000 or 32K");
}

bool take_positive_size(const OptionUse *use)
{
    return parse_positive_size(use, use->field);
}

bool take_optional_positive_size(const OptionUse *use)
{
    return parse_positive_size(use, given(use));
}

bool take_positive_count(const OptionUse *use)
{
    uint64_t *count = use->field;
    return (parse_count(use->value, count) && *count) || refuse(use, "a whole number above 0");
}

static const Choice *choose(const OptionUse *use, const Choice *choices, const char *word)
{
    Suggestion suggestion = {.typed = word};
    Phrase all = phrase("; it takes");
    for (const Choice *choice = choices; choice->name; choice++) {
        if (strcasecmp(choice->name, word) == 0)
            return choice;
        suggestion_offer(&suggestion, choice->name);
        const char *joint = choice == choices ? "" : choice[1].name ? "," : " or";
        all = phrase("%s%s %s", all.text, joint, choice->name);
    }
    fail(use->failure, STATUS_OWN_FAILURE, "%s does not know '%s'%s", use->spelling, word,
         suggestion_phrase(&suggestion, "", all.text).text);
    return NULL;
}

bool take_page_size(const OptionUse *use)
{
    uint64_t size = 0;
    if (!parse_size(use->value, &size) || (size != 4 << 10 && size != 16 << 10 && size != 64 << 10))
        return fail(use->failure, STATUS_OWN_FAILURE, "%s takes 4K, 16K or 64K, not '%s'",
                    use->spelling, use->value);
    *(unsigned *)use->field = (unsigned)size;
    return true;
}

bool take_choice(const OptionUse *use)
{
    const Choice *choice = choose(use, use->option->choices, use->value);
    if (choice)
        *(unsigned *)use->field = choice->value;
    return choice != NULL;
}

bool take_choice_bool(const OptionUse *use)
{
    const Choice *choice = choose(use, use->option->choices, use->value);
    if (choice)
        *(bool *)use->field = choice->value;
    return choice != NULL;
}

bool take_choice_name(const OptionUse *use)
{
    const Choice *choice = choose(use, use->option->choices, use->value);
    if (choice)
        *(const char **)use->field = choice->name;
    return choice != NULL;
}

/* Sets a bit in `*chosen` for the position of each choice in `list`, which has commas. */
static bool choose_several(const OptionUse *use, const Choice *choices, const char *list,
                           uint64_t *chosen)
{
    char *copy = alloc_string(list);
    char *rest = NULL;
    char *word = strtok_r(copy, ", ", &rest);
    const Choice *choice = choose(use, choices, word ? word : "");
    while (choice) {
        *chosen |= 1ULL << (choice - choices);
        word = strtok_r(NULL, ", ", &rest);
        if (!word)
            break;
        choice = choose(use, choices, word);
    }
    free(copy);
    return choice != NULL;
}

bool take_tool(const OptionUse *use)
{
    machine_options_add_tool(&use->settings->run.machine, use->option->tool, use->value);
    return true;
}

bool take_tool_output(const OptionUse *use)
{
    Settings *settings = use->settings;
    size_t kind = OUTPUT_FIRST_TOOL;
    while (kind < OUTPUT_COUNT && settings->output_tools[kind] &&
           settings->output_tools[kind] != use->option->tool)
        kind++;
    if (kind == OUTPUT_COUNT)
        return fail(use->failure, STATUS_OWN_FAILURE, "%s: too many tools write files in one run",
                    use->spelling);
    settings->output_tools[kind] = use->option->tool;
    OptionUse output = *use;
    output.field = &settings->outputs[kind];
    return take_output(&output) && take_tool(use);
}

bool take_checks(const OptionUse *use)
{
    const Choice *checks = use->option->choices;
    uint64_t chosen = 0;
    bool known = choose_several(use, checks, use->value, &chosen);
    bool wants_all = false;
    for (size_t i = 0; checks[i].name; i++)
        wants_all |= chosen >> i & 1 && !checks[i].tool;
    for (size_t i = 0; checks[i].name; i++) {
        if (checks[i].tool && (chosen >> i & 1 || (wants_all && checks[i].value == FINDS_BUGS)))
            machine_options_add_tool(&use->settings->run.machine, checks[i].tool, NULL);
    }
    return known;
}

bool take_traces(const OptionUse *use)
{
    Choice choices[EVENT_KIND_COUNT + 1] = {0};
    for (EventKind kind = 0; kind < EVENT_KIND_COUNT; kind++)
        choices[kind].name = trace_name(kind);
    uint64_t chosen = 0;
    bool known = choose_several(use, choices, use->value, &chosen);
    *(EventSet *)use->field |= (EventSet)chosen;
    return known;
}

bool take_strace(const OptionUse *use)
{
    *(EventSet *)use->field |= EVENT_BIT(EVENT_SYSCALL);
    return true;
}

/* qemu-user's NAME=on and NAME=off. They can only confirm what the core has or lacks. */
static bool take_cpu_property(const OptionUse *use, const CpuModel **chosen, const char *property)
{
    static const struct {
        const char *pattern;
        Feature feature; /* FEATURE_COUNT for what no program can tell */
    } known[] = {
        {"pauth-*", FEATURE_COUNT}, {"pmu", FEATURE_COUNT}, {"lpa2", FEATURE_COUNT},
        {"pauth", FEATURE_PAUTH},   {"sve*", FEATURE_SVE},  {"sme*", FEATURE_SME},
        {"neon", FEATURE_NEON},     {"vfp", FEATURE_VFP2},  {"aarch64", FEATURE_AARCH64},
    };
    const size_t length = strcspn(property, "=");
    const Phrase name = phrase("%.*s", (int)length, property);
    const char *value = property[length] ? property + length + 1 : "on";
    const bool off =
        !strcasecmp(value, "off") || !strcasecmp(value, "false") || !strcasecmp(value, "no");
    /* A property can change a core only where the result is a model of its own. */
    const CpuModel *variant =
        off ? cpu_model_named(phrase("%s,%s=off", (*chosen)->name, name.text).text) : NULL;
    const CpuModel *cpu = *chosen = variant ?: *chosen;
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        if (fnmatch(known[i].pattern, name.text, FNM_CASEFOLD) != 0)
            continue;
        if (known[i].feature == FEATURE_COUNT || cpu_model_has(cpu, known[i].feature) != off)
            return true;
        return fail(use->failure, STATUS_OWN_FAILURE, "%s cannot provide '%s': here %s %s %s",
                    use->spelling, property, cpu->name, off ? "always has" : "runs without",
                    name.text);
    }
    return fail(use->failure, STATUS_OWN_FAILURE, "%s does not know the property '%s'",
                use->spelling, property);
}

bool take_cpu(const OptionUse *use)
{
    if (strcmp(use->value, "help") == 0) {
        use->settings->action = print_cpus;
        return true;
    }
    Choice *choices = alloc_zeroed(cpu_model_count + 1, sizeof *choices);
    for (size_t i = 0; i < cpu_model_count; i++)
        choices[i] = (Choice){cpu_models[i].name, .value = (unsigned)i};
    char *words = alloc_string(use->value), *rest = words;
    const char *name = strsep(&rest, ",");
    /* "any" is qemu-user's name for it. */
    const Choice *choice = choose(use, choices, strcmp(name, "any") ? name : "max");
    if (choice)
        *(const CpuModel **)use->field = &cpu_models[choice->value];
    bool known = choice != NULL;
    while (known && rest)
        known = take_cpu_property(use, use->field, strsep(&rest, ","));
    free(words);
    free(choices);
    return known;
}

_Static_assert(FINDING_KIND_COUNT <= 64, "a set of kinds is one word");

static bool choose_kinds(const OptionUse *use, const char *list, uint64_t *kinds)
{
    Choice choices[FINDING_KIND_COUNT + 1] = {0};
    for (FindingKind kind = 0; kind < FINDING_KIND_COUNT; kind++)
        choices[kind].name = finding_kinds[kind].name;
    return choose_several(use, choices, list, kinds);
}

bool take_allowance(const OptionUse *use)
{
    FindingPolicy *policy = use->field;
    const char *colon = strchrnul(use->value, ':');
    if (colon[0] && !colon[1])
        return refuse(use, "KIND or KIND:FUNCTION");
    char *list = alloc_printf("%.*s", (int)(colon - use->value), use->value);
    uint64_t kinds = 0;
    bool known = choose_kinds(use, list, &kinds);
    free(list);
    for (FindingKind kind = 0; kind < FINDING_KIND_COUNT; kind++) {
        if ((kinds >> kind) & 1)
            arrput(policy->allowed, ((AllowRule){kind, colon[0] ? colon + 1 : NULL}));
    }
    return known;
}

bool take_denial(const OptionUse *use)
{
    FindingPolicy *policy = use->field;
    uint64_t kinds = 0;
    bool known = choose_kinds(use, use->value, &kinds);
    for (FindingKind kind = 0; kind < FINDING_KIND_COUNT; kind++)
        policy->denied[kind] |= (kinds >> kind) & 1;
    return known;
}

/* Removes the variable that `entry` names, and adds `entry` if it gives a value. */
static void change_variable(char ***environment, const char *entry, size_t length)
{
    if (!*environment) {
        for (char **inherited = environ; *inherited; inherited++)
            arrput(*environment, alloc_string(*inherited));
        arrput(*environment, NULL);
    }
    size_t name_length = strcspn(entry, "=,");
    for (size_t i = arrlenu(*environment) - 1; i-- > 0;) {
        char *old = (*environment)[i];
        if (strncmp(old, entry, name_length) == 0 && old[name_length] == '=') {
            free(old);
            arrdel(*environment, i);
        }
    }
    if (entry[name_length] == '=') {
        arrlast(*environment) = alloc_printf("%.*s", (int)length, entry);
        arrput(*environment, NULL);
    }
}

/* As in qemu-user, commas part the entries. One that starts no assignment stays in the value. */
static bool change_variables(const OptionUse *use, bool assigning)
{
    for (const char *entry = use->value;; entry++) {
        size_t name_length = strcspn(entry, "=,");
        if (!name_length || (entry[name_length] == '=') != assigning)
            return refuse(use, use->option->value);
        const char *end = strchrnul(entry, ',');
        while (assigning && *end && end[1 + strcspn(end + 1, "=,")] != '=')
            end = strchrnul(end + 1, ',');
        change_variable(use->field, entry, (size_t)(end - entry));
        entry = end;
        if (!*entry)
            return true;
    }
}

bool take_variables(const OptionUse *use)
{
    return change_variables(use, true);
}

bool take_unset_variables(const OptionUse *use)
{
    return change_variables(use, false);
}

bool take_help(const OptionUse *use)
{
    use->settings->action = print_help;
    return true;
}

bool take_whole_help(const OptionUse *use)
{
    use->settings->action = print_whole_help;
    return true;
}

bool take_version(const OptionUse *use)
{
    use->settings->action = print_version;
    return true;
}
