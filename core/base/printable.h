/* Untrusted bytes as text that no terminal, and no reader of UTF-8, takes for anything else. */
#pragma once

/* A copy in which controls, invalid UTF-8 and marks that reorder text read as "\x1b". */
char *printable(const char *text) __attribute__((returns_nonnull));
