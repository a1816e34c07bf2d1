/* The words for a cause: a headline, and the steps that led to it from the fault backwards. */
#pragma once

#include "core/debug/origin/calls.h"
#include "core/debug/origin/objects.h"

typedef struct Story {
    Past *past;
    Phrase headline;      /* empty where the finding's own says as much as is known */
    OriginStep *steps;    /* an stb_ds array; their backtraces belong to the sites */
    int signal;           /* that ended the run, or 0 */
    bool is_about_number; /* the value in hand is an index, a length or a divisor */
    bool is_about_test;   /* so a zero need not be a null pointer */
    /* For a headline, where one of them is the cause: */
    Phrase failed_call;
    Phrase unset_variable;
    Site stepping_read; /* the first on the trail whose address a loop was advancing */
    unsigned tests_followed;
    bool has_failure; /* some step tells of a call or a request that failed */
} Story;

/* A step that repeats an earlier one is left out. */
void story_add(Story *story, const Site *site, const char *format, ...) PRINTF_LIKE(3, 4);

/* ", 41022 instructions earlier", with the thread too if it is not that of `later`. */
Phrase phrase_earlier(const Site *site, const Site *later);

/* Tells the first `count` hops. */
void tell_hops(Story *story, const Trail *trail, size_t count);
/* Tells all of the hops, and how the trail ends. */
void tell_trail(Story *story, const Trail *trail);

/* Says why the past gave no answer, if it is known. */
void tell_horizon(Story *story, const Site *site, Horizon horizon);

/* Where a block was allocated, or a variable declared. `subject` starts the sentence: "it was". */
void tell_making(Story *story, const Object *object, const Site *later, const char *subject);
void tell_freeing(Story *story, const HeapCall *freed, const Site *later, const char *subject);
/* If a call to free a block was given a pointer to an older one at the same address, tells of that.
 */
bool tell_if_stale(Story *story, const HeapCall *call);

/* rounds.c: the test of the loop that an access is repeated by, and its limit. False if none. */
bool tell_enclosing_loop(Story *story, const Site *access, const char *what);

/* ends.c */

/* The first hop within the library call that the trail ends in, or NULL. */
const Hop *hop_into_final_library_call(const Trail *trail);
void tell_end(Story *story, const Trail *trail);
/* It is all that tells of a missing file where the program skips the code that would use it. */
void tell_last_failed_path(Story *story, uint64_t from, uint64_t to);
void tell_lack_of_memory(Story *story, const HeapCall *failed);
/* Whether the value is the null or the -1 with which a library call says that it failed. */
bool ends_in_failed_call(const Past *past, const Trail *trail);
