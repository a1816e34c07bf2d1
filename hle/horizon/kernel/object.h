/* Counted kernel objects, and the handles by which the program knows them. */
#pragma once

#include "core/machine/ordering.h"
#include "hle/horizon/horizon.h"

#define CURRENT_THREAD 0xffff8000U
#define CURRENT_PROCESS 0xffff8001U

typedef uint32_t Handle;
typedef struct Object Object;

/* What the kernel limits, numbered as for svcGetResourceLimitLimitValues. */
typedef enum Resource {
    RESOURCE_PRIORITY, /* also stands for none, as no object counts against it */
    RESOURCE_MEMORY,
    RESOURCE_THREADS,
    RESOURCE_EVENTS,
    RESOURCE_MUTEXES,
    RESOURCE_SEMAPHORES,
    RESOURCE_TIMERS,
    RESOURCE_BLOCKS,
    RESOURCE_ARBITERS,
    RESOURCE_CORE_1_TIME,
    RESOURCE_COUNT,
} Resource;

/* Any of the callbacks may be NULL. Without `is_ready`, nothing ends a wait for the object. */
typedef struct ObjectType {
    const char *name; /* "an event" */
    size_t size;
    bool (*is_ready)(const Object *object, const Thread *waiter);
    void (*acquire)(Horizon *h, Object *object, Thread *waiter);
    void (*destroy)(Horizon *h, Object *object);
    Resource resource;
} ObjectType;

/* The first member of every kernel object. */
struct Object {
    const ObjectType *type;
    unsigned references;
    Resource resource;   /* that it counts against; none if a service made it */
    const char *purpose; /* set by a service that uses it: "a graphics interrupt" */
    bool for_library;    /* only one of libctru's own threads waits for it */
    bool periodic;       /* a device signals it whatever the program does */
    bool frequent;       /* and does so many times in a frame */
};

/* The caller holds its one reference. */
void *object_create(Horizon *h, const ObjectType *type);
/* These three accept NULL. */
/* For --check races. The Horizon itself is the object that stands for all services. */
void object_order(const Thread *thread, Ordering ordering, const void *object);
void *object_retain(void *object);
void object_release(Horizon *h, void *object);
void *object_as(void *object, const ObjectType *type);

/* Hands one of the caller's references to a new handle, or releases it on failure. */
Result handle_adopt(Horizon *h, void *object, Handle *handle);
Result handle_close(Horizon *h, Handle handle);

/* NULL unless the handle is open and, if `type` is given, of that type. */
void *handle_object(Thread *caller, Handle handle, const ObjectType *type);

typedef struct HandleSlot {
    Object *object; /* NULL in a free slot */
    Handle handle;
    uint32_t next_free; /* an index plus one, or 0 */
    StackOrigin origin; /* the calls that asked for it */
} HandleSlot;

const HandleSlot *handle_slots(Horizon *h, size_t *count);
/* How many of each the program has, by Resource. */
uint32_t *resource_counts(Horizon *h);

extern const ObjectType process_type;
