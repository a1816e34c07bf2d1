/* The words for a cause: a headline, and the steps that led to it from the fault backwards. */
#pragma once

#include "core/debug/origin/history/calls.h"
#include "core/debug/origin/slice/objects.h"

/* How much a step tells, and so which steps a long explanation does without first. */
typedef enum Weight {
    WEIGHT_REPEAT,     /* an assignment on a line that the next step names too */
    WEIGHT_PLUMBING,   /* an argument or a result that was handed on */
    WEIGHT_CHAIN,      /* several of those in one step */
    WEIGHT_ASSIGNMENT, /* to a local variable */
    WEIGHT_FULL,
} Weight;

typedef struct WeightedStep {
    OriginStep origin;
    Weight weight;
    Phrase place;
} WeightedStep;

typedef struct Explanation {
    Past *past;
    Phrase headline;      /* empty where the finding's own says as much as is known */
    WeightedStep *steps;  /* an stb_ds array; their backtraces belong to the sites */
    OriginStep *appendix; /* the same: steps that follow those, and are not shortened with them */
    int signal;           /* that ended the run, or 0 */
    bool is_about_number; /* the value being followed is an index, a length or a divisor */
    bool is_about_test;   /* so a zero need not be a null pointer */
    /* For a headline, where one of them is the cause: */
    Phrase failed_call;
    Phrase unset_variable;
    SliceStep loop_read;  /* the first on the slice whose address a loop was advancing */
    Location stale_read;  /* of the place that still pointed to a freed block */
    bool has_failure;     /* some step describes a call or a request that failed */
    bool has_misuse;      /* or an access that broke the rules */
    bool has_unset_value; /* that access read what had never been written */
    bool has_outer_test;
    bool has_tested_zero;    /* the first test that is described did */
    bool seeks_only_failure; /* which is far quicker than looking for misuse too */
} Explanation;

enum {
    MOST_SIDE_SEARCHES = 24
};

/* Whether a step has this text, which may end in the number of a line. */
bool explanation_mentions(const Explanation *explanation, const char *text);

/* A copy to try something out on. */
Explanation explanation_fork(const Explanation *explanation);

/* A step that repeats an earlier one is left out. */
void explanation_add(Explanation *explanation, const Site *site, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* Takes `text`, and leaves it out if a step from `first` on has said the same. */
void explanation_take(Explanation *explanation, const Site *site, char *text, size_t first);

/* ", 41022 instructions earlier", with the thread too if it is not that of `later`. */
Phrase phrase_earlier(const Site *site, const Site *later);

/* Says why the past gave no answer, if it is known. */
void describe_search_limit(Explanation *explanation, const Site *site, SearchLimit limit);

/* slice_steps.c */

/* Whether one library call read what another had stored, as with a smart pointer or a container. */
bool is_kept_between_calls(const SliceStep *load, const SliceStep *store);

/* Where the program last gave the value to a variable or a member, or changed it; or NULL. */
const Site *site_of_assignment(const Slice *slice);

/* Describes the first `count` steps. */
void describe_steps(Explanation *explanation, const Slice *slice, size_t count);
/* Describes all of the steps, and how the slice ends. */
void describe_slice(Explanation *explanation, const Slice *slice);

/* The same without the end, for a pointer whose block the caller describes. */
void describe_way_from_allocator(Explanation *explanation, const Slice *slice);

/* Only the first few of them, for a number that is not the bad value itself. */
void describe_slice_briefly(Explanation *explanation, const Slice *slice);

/* If the number came from a variable of 8 or 16 bits whose top bit was set, names that. */
void describe_narrow_variable(Explanation *explanation, const Slice *slice);

/* Describes the steps up to one load, and then that it read the value from `what`. */
void describe_read(Explanation *explanation, const Slice *slice, const SliceStep *load,
                   const char *what);
/* The name of what a load read, or else its address. */
Phrase phrase_read_place(const SliceStep *load);

/* lifetimes.c */

/* "malloc of 16 bytes". */
Phrase phrase_heap_call(const HeapCall *call);
bool is_named_as_heap_wrapper(const char *function);
/* The place of a call to an allocator, with a few callers. */
Phrase phrase_heap_callers(const Site *site);
/* Where a block was allocated, or a variable declared. `subject` starts the sentence: "it was". */
void describe_creation(Explanation *explanation, const Object *object, const Site *later,
                       const char *subject);
void describe_release(Explanation *explanation, const HeapCall *freed, const Site *later,
                      const char *subject);
/* If a call to free a block was given a pointer to an older one at the same address, describes
 * that.
 */
bool describe_if_stale(Explanation *explanation, const HeapCall *call);

/* slice_ends.c */

/* The first step within the library call that the slice ends in, or NULL. */
const SliceStep *step_into_final_library_call(const Slice *slice);
void describe_end(Explanation *explanation, const Slice *slice);
/* Describes the outermost call that returned the value, if a request failed within it. */
bool describe_failure_beneath(Explanation *explanation, const Slice *slice);
/* It is the only sign of a missing file where the program skips the code that would use it. */
void describe_last_failed_path(Explanation *explanation, uint64_t from, uint64_t to);
void describe_lack_of_memory(Explanation *explanation, const HeapCall *failed);
/* Whether the value is the null or the -1 with which a library call says that it failed. */
bool ends_in_failed_call(const Past *past, const Slice *slice);
/* Whether the value was advanced from the one that the slice ends in. */
bool is_counted(const Slice *slice);
