/* What an x86-64 host's processor can do. */
#pragma once

/*
 * From the C library, which has asked already. The compiler's way would ask again at every start,
 * which is slow in a virtual machine.
 */
#ifdef __x86_64__
#include <sys/platform/x86.h>

#define HOST_HAS(feature) CPU_FEATURE_ACTIVE(feature)
#endif
