/* Horizon's result codes. A set top bit means failure. */
#pragma once

#include "core/base/base.h"

typedef uint32_t Result;

static inline bool failed(Result result)
{
    return result >> 31;
}

#define RESULT_OK 0U
#define RESULT_TIMEOUT 0x09401bfeU

#define RESULT_BAD_ADDRESS 0xe0e01bf5U
#define RESULT_BAD_ADDRESS_STATE 0xe0a01bf5U
#define RESULT_BAD_COMBINATION 0xe0e01beeU
#define RESULT_BAD_DESCRIPTOR 0xd9001830U
#define RESULT_BAD_ENUM 0xd8e007edU
#define RESULT_BAD_HANDLE 0xd8e007f7U
#define RESULT_BAD_HEADER 0xd900182fU
#define RESULT_BAD_POINTER 0xd8e007f6U
#define RESULT_MISALIGNED_ADDRESS 0xe0e01bf1U
#define RESULT_MISALIGNED_SIZE 0xe0e01bf2U
#define RESULT_NAME_TOO_LONG 0xe0e0181eU
#define RESULT_NOT_FOUND 0xd88007faU
#define RESULT_NOT_IMPLEMENTED 0xf8c007f4U
#define RESULT_NOT_MUTEX_OWNER 0xd8e0041fU
#define RESULT_OUT_OF_HANDLES 0xd8600413U
#define RESULT_OUT_OF_MEMORY 0xd86007f3U
#define RESULT_OUT_OF_RANGE 0xe0e01bfdU
