/* Works out what one instruction is about to do to definedness, and tells of any undefined use. */
#pragma once

#include "core/engine/definedness/op_list.h"

/*
 * In a hook, before the instruction has changed anything. Its loads are defined if `trusted`. True
 * if it has loaded any undefined bit.
 */
bool evaluate_instruction(const OpList *ops, bool trusted);
