/* For a ROM whose arguments name the functions to run. */
#pragma once

typedef struct Case {
    const char *name;
    void (*run)(void);
} Case;

/* clang-format off */
#define ROW(name) {#name, name}
/* clang-format on */
