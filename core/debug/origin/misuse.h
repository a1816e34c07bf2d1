/*
 * Finds the access on a trail that broke the rules: one outside its object, to memory that had been
 * freed, or to memory that had never been written. Each function tells the whole story if it finds
 * one, and otherwise tells nothing and gives false.
 */
#pragma once

#include "core/debug/origin/story.h"

/* Looks at each load and store. `use` says what the value was, such as "return address"; or NULL.
 */
bool tell_misuse_on_trail(Story *story, const Trail *trail, const char *use);

/* Looks at the faulting access itself, whose address came by `trail`. */
bool tell_faulting_misuse(Story *story, const Trail *trail, const Hop *access);

/* Looks at one store, whose bytes the load has read. `victim` says what they were. */
bool tell_stray_store(Story *story, const Hop *store, const Hop *load, const char *victim);
