/* The front of the pipeline: from a draw's attributes, through its shaders, to triangles. */
#pragma once

#include "hle/horizon/gpu/common/mistakes.h"
#include "hle/horizon/gpu/geometry/clip.h"

/*
 * Takes the first `count` vertices of a draw, and spends shader instructions from `steps`. False
 * if a shader or the clipper's sink stopped it, or the steps ran out.
 */
bool vertices_process(const Draw *draw, uint32_t count, const Clipper *clipper, int64_t *steps,
                      Diagnostic *diagnostic) PER_CPU(vertices_process);
