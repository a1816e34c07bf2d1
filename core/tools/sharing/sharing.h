/* Learns, over many runs, which instructions touch memory that another thread uses too. */
#pragma once

#include "core/machine/tool.h"

typedef struct SharedAccess {
    GuestAddr pc, address;
    Access access;
} SharedAccess;

/* The tool's argument. It starts as zeros, and may outlive the machine and serve another. */
typedef struct Sharing {
    bool learns;
    GuestAddr *shared; /* those instructions, in the order found; an stb_ds array */
    /* Optional. Hears of each access that one of them makes. */
    void (*accessed)(void *context, const SharedAccess *access);
    void *context;

    struct SharingTables *tables;
} Sharing;

extern const ToolType sharing_tool;
