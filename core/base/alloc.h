/* Allocation that never returns NULL: running out of host memory is fatal. */
#pragma once

#include "core/base/base.h"

#include <stdarg.h>
#include <stdio.h>

/* For what a library has allocated. */
void *alloc_checked(void *block) __attribute__((returns_nonnull));

void *alloc_zeroed(size_t count, size_t size) __attribute__((returns_nonnull));
void *alloc_resize(void *block, size_t size) __attribute__((returns_nonnull));
char *alloc_string(const char *text) __attribute__((returns_nonnull));
char *alloc_printf(const char *format, ...) PRINTF_LIKE(1, 2) __attribute__((returns_nonnull));
char *alloc_vprintf(const char *format, va_list arguments) PRINTF_LIKE(1, 0);

/* A stream that fills a string, which is the caller's to free once the stream has ended. */
FILE *alloc_stream(char **text, size_t *size) __attribute__((returns_nonnull));
void alloc_stream_end(FILE *stream);

#define NEW(Type) ((Type *)alloc_zeroed(1, sizeof(Type)))
