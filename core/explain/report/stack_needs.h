/* How much each stack needs, and the setting that gives it that much. */
#pragma once

#include "core/explain/diagnose/phrase.h"
#include "core/explain/report/report.h"

/* Stands for all stacks of one size that one place created, by the deepest of them. */
typedef struct StackNeed {
    StackReport stack;
    size_t count;
    uint64_t bytes; /* that the program's calls need; 0 if they ran out of room */
    uint64_t value; /* to write in the setting; 0 if there is none to give */
    Phrase origin;  /* these four may be empty */
    Phrase setting;
    Phrase reason;  /* what the system adds */
    Phrase caution; /* why other inputs may need more */
} StackNeed;

typedef struct StackNeeds {
    StackNeed *list;        /* the main stack, then the fullest first; an stb_ds array */
    size_t omitted;         /* stacks that no entry stands for */
    const char *function;   /* --function, or NULL */
    uint64_t minimum_stack; /* 0 if it is not known */
    Phrase verdict;         /* how far that figure was put to the test, or empty */
    bool confirmed;
} StackNeeds;

/* Gives the report its `needs`. `minimum_stack` is 0, or a better figure than the run's own. */
void report_add_needs(Report *report, Machine *machine, uint64_t minimum_stack);
void stack_needs_free(StackNeeds *needs);
