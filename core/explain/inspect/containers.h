/* What the containers of libstdc++ and of Rust's library hold, read from their private members. */
#pragma once

#include "core/explain/inspect/value.h"

/* The elements of a string, a vector or a slice, as an array. False for anything else. */
bool container_array(Scope *scope, const Value *whole, Value *array);

/*
 * The elements of a list, a set or a map, ordered or not, but no more than `most`. The result is an
 * stb_ds array for the caller to free. `is_map` says that each is a pair.
 */
bool container_nodes(Scope *scope, const Value *whole, size_t most, Value **elements, bool *is_map);

/* The plain pointer within a unique_ptr, a shared_ptr or a weak_ptr. */
bool container_pointer(Scope *scope, const Value *whole, Value *pointer);
