/*
 * Finds the `if` or the loop that made a line run. The compiler may have decided its test, so that
 * only the source and the line table still show it.
 */
#pragma once

#include "core/debug/origin/history/sites.h"
#include "core/debug/origin/source/tokens.h"

/* For a site within a library, the moment of the program's call to it. Any other stays as it is. */
bool find_own_site(Past *past, const Site *site, Site *own);

/* The innermost statement around such a site that begins with one of the keywords; or NULL. */
const Token *enclosing_keyword(const Site *own, const char *keywords);

/* The innermost loop around a site of the program's own, as the source has it. */
bool find_loop_in_source(Past *past, const Site *own, Site *loop);
/* Whether a site of the same function is on the loop's first line, or directly within the loop. */
bool is_within_loop(const Site *site, const Site *loop);
/* Whether the site's statement names a variable that the head of the `for` around it sets. */
bool uses_loop_counter(const Site *own);

typedef struct Guard {
    Site site;
    bool has_branch; /* which runs at the site's moment */
} Guard;

/* The latest test in the same function that could have avoided a site of the program's own. */
bool find_guard(Past *past, const Site *own, Guard *guard);

/* Whether the first thing that the branch at `moment` compared or tested had this value. */
bool branch_tested(Past *past, uint64_t moment, uint64_t value);

/* The place of a test. For an instruction such as `csel`, that is the comparison's. */
Site site_of_test(Past *past, uint64_t moment);
