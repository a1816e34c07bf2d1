/* Tells the C and C++ libraries and the loader from a program's own code. */
#pragma once

#include "core/program/symbols/module.h"

bool module_is_runtime(const Module *module);

/*
 * By the linker's name, which may be NULL. Some of a static library's inner functions are missed.
 */
bool function_is_runtime(const char *name);
/* Those of them that report a failed check and end the program, such as `abort`. */
bool function_is_fatal(const char *name);
