/* Aids to work on the engine: a listing of the IR, and a check of the rules that it must keep. */
#pragma once

#include "core/engine/ir/ir.h"

#include <stdio.h>

void ir_print(FILE *stream);

typedef struct IrProblem {
    const char *rule; /* that is broken, or NULL */
    Ref at;
} IrProblem;

/* For use after ir_find_liveness. */
IrProblem ir_verify(void);

/* Does what FAULTLINE_ENGINE asks for. A broken rule ends the process. */
void ir_inspect(void);
