/* The files that a run has read, in any of its processes. No output may replace one. */
#pragma once

#include "core/base/base.h"

/*
 * Until this is called, nothing is kept. `log` is inputs_log() of the faultline that this process
 * was before an exec, or -1 to begin with the descriptors that are open for reading.
 */
void inputs_start(int log);
/* A hidden descriptor, or -1. */
int inputs_log(void);

/* These ignore all but regular files. Links are followed. */
void inputs_add(const char *path);
void inputs_add_open(int fd);

bool inputs_include(const char *path);
bool inputs_include_open(int fd);
