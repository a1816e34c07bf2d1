/*
 * A shortcut for instructions that only move data. Most undefined bits are padding on its way from
 * one place to another, and moving their masks needs none of the real values.
 */
#pragma once

#include "core/engine/definedness/op_list.h"

typedef struct Moves Moves;

/* NULL if the instruction does anything else. It lasts as long as the list. */
const Moves *moves_create(const OpList *ops);

/*
 * As evaluate_instruction, with the address of the first access. False, with nothing done, if a
 * register that the instruction computes with is undefined.
 */
bool moves_make(const Moves *moves, GuestAddr address);
