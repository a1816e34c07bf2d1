/* A call in the past: what it was given, and what the system refused it. */
#pragma once

#include "core/debug/origin/history/sites.h"
#include "core/debug/origin/history/writes.h"

enum {
    CALL_ARGUMENTS = 8
};

typedef struct PastCall {
    bool is_known;
    uint64_t made; /* the moment of the call instruction */
    Site site;     /* of that, or of the jump that it led to if that was a tail call */
    uint64_t arguments[CALL_ARGUMENTS];
    const char *letters; /* see library_arguments; NULL for any other function */
    Phrase name;         /* empty if it has none */
    Phrase text;         /* fopen("level.dat", "rb") */
} PastCall;

/* The call that is `outward` calls out from the innermost one of a site. */
PastCall call_around(Past *past, const Site *site, size_t outward);
/* The same for the jump by which that call ended in the function that it is now in. */
PastCall jump_around(Past *past, const Site *site, size_t outward);
/* The call that the program itself has made to the library that a site is in. */
PastCall library_call_around(Past *past, const Site *site);

Location call_argument_location(Past *past, const PastCall *call, size_t index);
/* The index of the first argument with one of these letters, or -1. */
int call_argument_with(const PastCall *call, const char *letters);

typedef struct PastFailure {
    bool is_known;
    uint64_t moment;
    Phrase text;   /* openat("level.dat") */
    Phrase reason; /* "No such file or directory" */
    bool has_path;
} PastFailure;

/* The last system call or 3DS request that failed in (from, to], those with a path first. */
PastFailure failed_request_between(Past *past, uint32_t thread, uint64_t from, uint64_t to);
PastFailure failed_request_in(Past *past, const PastCall *call);

/* What the call changed errno to, in words; or empty. A failure need not involve the system. */
Phrase error_set_by(Past *past, const PastCall *call);

/* Whether read-only memory has some text there, at the machine's moment. */
bool is_constant_text(Past *past, GuestAddr address);

/* "null", a small number in decimal, or anything else in hexadecimal. */
Phrase phrase_value(const Past *past, uint64_t value, bool is_pointer);
/* In quotes and cut short, or else as a pointer. */
Phrase phrase_string(Past *past, GuestAddr address);
