/* For a ROM whose arguments name the functions to run. */
#pragma once

/* clang-format off */
#define CASE_OF_TYPE(function_type) struct { const char *name; __typeof__(function_type) *run; }
#define ROW(name) {#name, name}
/* clang-format on */

typedef CASE_OF_TYPE(void(void)) Case;
