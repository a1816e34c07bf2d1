/*
 * Chooses random schedules. Each thread has a random priority, and the highest of those that can
 * run does. The methods differ in when a priority changes. No one of them suits every bug, so they
 * take turns.
 *
 * A step is one arrival of any thread at a scheduling point.
 *
 * The clock has a priority too. When it is the highest, time passes, so that a sleeping thread can
 * wake in the middle of another's work.
 */
#include "frontend/explore/strategy.h"

#include "core/base/containers.h"
#include "core/base/random.h"

typedef enum Method {
    /*
     * At a few random steps, the running thread drops below all others. This is PCT (Burckhardt and
     * others, 2010), and finds a bug that needs few orderings with a known least probability.
     */
    DROP_AT_STEPS,
    /*
     * Any thread that comes to one of a few sites drops below all others. This finds a bug that
     * one thread among many alike would hide by getting past that site.
     */
    DROP_AT_SITES,
    /* At each step, with some probability, the running thread draws a new priority. */
    REDRAW,
    /* The same, but all threads do, which suits a bug that needs many switches. */
    SHUFFLE,
} Method;

static const Method methods[] = {REDRAW,        DROP_AT_SITES, DROP_AT_STEPS,
                                 DROP_AT_SITES, SHUFFLE,       DROP_AT_STEPS};

enum {
    MAX_DROPS = 4,
    /* A site is an instruction and so many of the calls that led to it. */
    CALLS_IN_SITE = 3,
    MAX_SITES = 1 << 16,
    /* In a run with more steps than this, the choices may begin anywhere. */
    SHORT_RUN_STEPS = 2000,
};

#define HIGHEST_PRIORITY ((int64_t)1 << 40)
#define NEVER INT64_MIN

/* What is drawn afresh for each run. */
typedef struct Plan {
    Method method;
    uint64_t first_step;       /* the intervals before it are default intervals */
    uint64_t drops[MAX_DROPS]; /* steps or sites */
    size_t drop_count;
    uint64_t odds;       /* a redraw, a shuffle or a drop at a site happens one time in this many */
    uint64_t spin_limit; /* after so many steps in one interval, a thread is taken to be spinning */
    int age_bias;        /* 1 if newer threads start higher, -1 if older ones do, or 0 */
    uint64_t first_clock_step;
} Plan;

struct Strategy {
    Machine *machine;
    Scheduler *scheduler;
    uint64_t seed;

    /* What the runs so far have shown. */
    uint64_t mean_steps;
    struct {
        uint64_t key;
    } * sites; /* an stb_ds set */

    Plan plan;
    uint64_t random;
    int64_t *priorities; /* by thread; an stb_ds array. Those that have dropped are negative. */
    int64_t clock_priority, lowest;
    uint64_t step, steps_in_interval, chosen_intervals, delay_left_ns;
    uint64_t interval_started_at, spinning_left; /* in instructions */
};

static uint64_t draw(Strategy *strategy, uint64_t bound)
{
    return random_below(&strategy->random, max_u64(bound, 1));
}

/* Each power of two below the bound is as likely as the next. */
static uint64_t draw_any_scale(Strategy *strategy, uint64_t bound)
{
    const unsigned bits = 64 - __builtin_clzll(bound | 1);
    return draw(strategy, bound >> draw(strategy, bits));
}

static int64_t draw_priority(Strategy *strategy)
{
    return 1 + (int64_t)draw(strategy, HIGHEST_PRIORITY);
}

static int64_t *priority_of(Strategy *strategy, uint32_t thread)
{
    while (arrlenu(strategy->priorities) <= thread) {
        const int64_t bias = strategy->plan.age_bias * (int64_t)arrlenu(strategy->priorities);
        const int64_t priority = bias ? HIGHEST_PRIORITY / 2 + bias : draw_priority(strategy);
        arrput(strategy->priorities, priority);
    }
    return &strategy->priorities[thread];
}

static void drop(Strategy *strategy, uint32_t thread)
{
    *priority_of(strategy, thread) = --strategy->lowest;
}

static bool is_choosing(const Strategy *strategy)
{
    return strategy->step >= strategy->plan.first_step &&
           strategy->chosen_intervals < MAX_CHOSEN_INTERVALS && strategy->spinning_left;
}

/* NULL for the clock. */
static Task *highest(Strategy *strategy, const Choices *choices)
{
    const bool may_delay = strategy->step >= strategy->plan.first_clock_step &&
                           choices->next_timer_ns <= strategy->delay_left_ns;
    int64_t top = may_delay ? strategy->clock_priority : NEVER;
    Task *best = NULL;
    for (size_t i = 0; i < choices->count; i++) {
        const int64_t priority = *priority_of(strategy, choices->tasks[i]->thread->id);
        if (priority > top) {
            top = priority;
            best = choices->tasks[i];
        }
    }
    return best;
}

static Task *choose(void *context, const Choices *choices)
{
    Strategy *strategy = context;
    strategy->steps_in_interval = 0;
    strategy->interval_started_at = strategy->machine->instructions;
    return is_choosing(strategy) ? highest(strategy, choices) : choices->tasks[0];
}

static uint64_t site_of(Strategy *strategy, const GuestThread *thread, GuestAddr pc)
{
    const Stack *stack = machine_thread_stack(strategy->machine, thread);
    uint64_t site = pc;
    OpenCall call;
    for (size_t i = 0; i < CALLS_IN_SITE && stack_open_call(stack, thread->regs.sp, i, &call); i++)
        site = random_next(&site) + call.return_address;
    if (hmlenu(strategy->sites) < MAX_SITES)
        hmputs(strategy->sites, (typeof(*strategy->sites)){site});
    return site;
}

static bool is_drop(const Plan *plan, uint64_t step_or_site)
{
    for (size_t i = 0; i < plan->drop_count; i++) {
        if (plan->drops[i] == step_or_site)
            return true;
    }
    return false;
}

static void change_priorities(Strategy *strategy, const GuestThread *thread, GuestAddr pc)
{
    const Plan *plan = &strategy->plan;
    switch (plan->method) {
    case DROP_AT_STEPS:
        if (is_drop(plan, strategy->step))
            drop(strategy, thread->id);
        break;
    case DROP_AT_SITES:
        if (is_drop(plan, site_of(strategy, thread, pc)) && !draw(strategy, plan->odds))
            drop(strategy, thread->id);
        break;
    case REDRAW:
        if (!draw(strategy, plan->odds))
            *priority_of(strategy, thread->id) = draw_priority(strategy);
        break;
    case SHUFFLE:
        if (!draw(strategy, plan->odds))
            arrsetlen(strategy->priorities, 0);
        break;
    }
}

static bool stops_at(void *context, Task *task, GuestAddr pc, uint64_t visit)
{
    (void)visit;
    Strategy *strategy = context;
    strategy->step++;
    if (!is_choosing(strategy))
        return false;
    change_priorities(strategy, task->thread, pc);
    if (++strategy->steps_in_interval % strategy->plan.spin_limit == 0)
        drop(strategy, task->thread->id);
    return highest(strategy, scheduler_choices(strategy->scheduler)) != task;
}

void strategy_note_interval(Strategy *strategy, const ExecutedInterval *executed)
{
    strategy->chosen_intervals += !executed->was_default;
    if (strategy->steps_in_interval >= strategy->plan.spin_limit ||
        executed->end == INTERVAL_EXPIRED)
        strategy->spinning_left -=
            min_u64(strategy->spinning_left,
                    strategy->machine->instructions - strategy->interval_started_at);
    if (executed->interval.kind == INTERVAL_OF_CLOCK) {
        strategy->delay_left_ns -= executed->passed_ns;
        if (strategy->clock_priority)
            strategy->clock_priority = draw_priority(strategy);
    } else if (executed->end == INTERVAL_YIELDS || executed->end == INTERVAL_EXPIRED) {
        drop(strategy, executed->interval.thread);
    }
}

static Plan draw_plan(Strategy *strategy, uint64_t run)
{
    const uint64_t steps = strategy->mean_steps;
    Plan plan = {.method = methods[run % COUNT_OF(methods)], .odds = 1};
    plan.spin_limit = 64ULL << draw(strategy, 10);
    plan.drop_count = 1 + draw_any_scale(strategy, 2 * MAX_DROPS) % MAX_DROPS;
    if (steps > SHORT_RUN_STEPS && draw(strategy, 2))
        plan.first_step = draw(strategy, steps);
    const uint64_t left = steps - plan.first_step;
    plan.first_clock_step = draw(strategy, 2)   ? UINT64_MAX
                            : draw(strategy, 2) ? plan.first_step
                                                : plan.first_step + draw(strategy, left);
    if (plan.method == REDRAW || plan.method == SHUFFLE) {
        plan.odds += draw_any_scale(strategy, max_u64(left / 8, 16));
        return plan;
    }
    plan.age_bias = draw(strategy, 2) ? 0 : draw(strategy, 2) ? 1 : -1;
    for (size_t i = 0; i < plan.drop_count; i++) {
        if (plan.method == DROP_AT_STEPS)
            plan.drops[i] = plan.first_step + 1 + draw(strategy, left);
        else if (hmlenu(strategy->sites))
            plan.drops[i] = strategy->sites[draw(strategy, hmlenu(strategy->sites))].key;
    }
    if (draw(strategy, 3) == 0)
        plan.odds += draw_any_scale(strategy, 16);
    return plan;
}

void strategy_begin(Strategy *strategy, uint64_t run, uint64_t spinning_allowed)
{
    /* A mean that forgets, as runs grow longer when more scheduling points become known. */
    strategy->mean_steps = (3 * strategy->mean_steps + strategy->step + 3) / 4;
    strategy->random = strategy->seed;
    strategy->random = random_next(&strategy->random) + run;
    strategy->plan = draw_plan(strategy, run);
    if (run == 0)
        strategy->plan.first_step = UINT64_MAX;
    arrsetlen(strategy->priorities, 0);
    strategy->clock_priority = draw(strategy, 2) ? draw_priority(strategy) : 0;
    strategy->lowest = 0;
    strategy->spinning_left = spinning_allowed;
    strategy->step = strategy->chosen_intervals = 0;
    strategy->delay_left_ns = MAX_DELAY_MS * (SECOND_NS / 1000);
    scheduler_set_policy(strategy->scheduler, &(SchedulingPolicy){strategy, choose, stops_at});
}

Strategy *strategy_create(Machine *machine, Scheduler *scheduler, uint64_t seed)
{
    Strategy *strategy = NEW(Strategy);
    *strategy = (Strategy){.machine = machine, .scheduler = scheduler, .seed = seed};
    return strategy;
}

void strategy_destroy(Strategy *strategy)
{
    if (!strategy)
        return;
    hmfree(strategy->sites);
    arrfree(strategy->priorities);
    free(strategy);
}
