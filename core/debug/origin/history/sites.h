/* Where in the program something happened, seen past the library calls that did it. */
#pragma once

#include "core/debug/origin/history/past.h"
#include "core/explain/diagnose/phrase.h"

/* Optimised code may have a line in the debug info that the source shows to be wrong. */
typedef enum LineCertainty {
    LINE_EXACT,
    LINE_NEAR,
    LINE_UNKNOWN,
} LineCertainty;

typedef struct Site {
    uint64_t moment;
    uint32_t thread;
    Symbols *symbols;
    CallChain chain;        /* its innermost calls. A site lasts as long as the process */
    unsigned library_calls; /* how many of those are a library's, not the program's own */
    Backtrace backtrace;
    /*
     * The program's own jump to the library, if that was a tail call. Its row is in the backtrace.
     */
    GuestAddr tail_pc;
    uint64_t tail_moment;
    const char *called; /* the library function that it named, which may since have jumped on */
    size_t row;         /* of the backtrace: the innermost that is the program's own */
    LineCertainty line; /* of that row */
} Site;

/* For the machine's moment. At least `library_calls` calls are taken to be a library's. */
Site site_here(Past *past, unsigned library_calls);
/* The same for any moment. Where it cannot be reached, the site has only its moment. */
Site site_at(Past *past, uint64_t moment, unsigned library_calls);

/* False within a library, even one that the program has not called, as before `main`. */
bool site_is_in_program(const Site *site);

/* Whether the frame that it names is the program's, which a callback's caller is not. */
bool site_has_own_frame(const Site *site);

/* Whether the call that a site is in, or one from the same place, is open at another site. */
bool site_is_in_open_call(const Site *site, const Site *later);

/* Whether a row of the backtrace is only the call between two parts of a function. */
bool site_calls_own_part(const Site *site, size_t row);

/* For the site of a call. One between the parts of a function has the line of the call before it.
 */
Site site_past_own_part(const Site *site);

/* The row of the call of the function in `row`. GCC may split one, and inline a part into the
 * other. */
size_t site_row_of_call(const Site *site, size_t row);

/* The same site, with another of its function's lines. */
Site site_on_line(const Site *site, unsigned line);

static inline Site site_with_line(const Site *site, LineCertainty line)
{
    Site other = *site;
    other.line = line;
    return other;
}

/* The same moment, seen from so many calls further out. */
Site site_outward(const Site *site, size_t calls);

/* The program's function, and its "level.c:8", "about level.c:8" or "an unknown line". */
Phrase site_function(const Site *site);
Phrase site_line(const Site *site);
/* " at level.c:8", or nothing if the line is not known. */
Phrase site_at_line(const Site *site);
bool sites_share_line(const Site *one, const Site *other);
/* "load at level.c:8". */
Phrase site_place(const Site *site);
/* The same, and then ", called from main at level.c:20" for up to so many callers. */
Phrase site_place_and_callers(const Site *site, size_t callers);

/* The library function that the program had called. It is empty if none, or if it has no name. */
Phrase site_library_function(const Site *site);
/* "load", or "strcpy in load". */
Phrase site_actor(const Site *site);

/* "fgetc" for "_IO_fgetc", "memcpy" for "__memcpy_neon", "strcpy" for "strcpy@plt". */
Phrase library_public_name(const char *name);

/*
 * A letter for each argument of a well-known library function: `s` a string, `f` a printf format,
 * `v` the same for a va_list, `g` a scanf format, `c` a character, `F` a FILE, `D` a DIR, `p` any
 * other pointer, `n` a length in bytes, `u` and `d` other numbers. NULL for any other function.
 */
const char *library_arguments(const char *name);

/* Whether it is one that gives null when it finds or gets nothing. */
bool library_fails_with_null(const char *name);
/* Whether it only allocates, frees, copies or prints. The name is a symbol's. */
bool library_only_produces(const char *name);
/* Whether it aborts, exits, panics or throws. The name is a symbol's. */
bool library_never_returns(const char *name);
