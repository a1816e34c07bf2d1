/* The report as JUnit XML: one test case for the program, which fails unless its status is 0. */
#pragma once

#include "core/explain/report/report.h"

#include <stdio.h>

void junit_report(FILE *stream, const Report *report);
