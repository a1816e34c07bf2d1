/* Reports as JSON. A finding can be read back, which is how it travels between processes. */
#pragma once

#include "core/explain/report/report.h"

#include <jansson.h>

enum {
    REPORT_SCHEMA = 1
};

json_t *report_to_json(const Report *report);
json_t *finding_to_json(const Finding *finding);

/* NULL if it is not what finding_to_json writes. */
Finding *finding_from_json(json_t *object);

/* Any bytes as a string, made printable. NULL for NULL. */
json_t *json_printable(const char *text);
void json_put_backtrace(json_t *object, const char *key, const Backtrace *backtrace);
json_t *json_address(GuestAddr address);
