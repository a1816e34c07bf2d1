#define STB_DS_IMPLEMENTATION
#include "core/base/containers.h"
