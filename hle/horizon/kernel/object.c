/* Reference counts and the handle table. */
#include "hle/horizon/kernel/object.h"

#include "core/base/containers.h"
#include "hle/horizon/kernel/limits.h"

/* A handle is a slot's index under a generation, so that a closed one stays invalid. */
enum {
    INDEX_BITS = 15,
    MAX_GENERATION = 0x7fff
};

typedef struct Handles {
    HandleSlot *slots;
    uint32_t count, first_free, generation;
    Object *process;
    uint32_t resource_counts[RESOURCE_COUNT];
} Handles;

const ObjectType process_type = {.name = "the process", .size = sizeof(Object)};

void *object_create(Horizon *h, const ObjectType *type)
{
    Object *object = arena_alloc(h->arena, type->size);
    object->type = type;
    object->references = 1;
    machine_note_order(h->machine, NULL, ORDER_NEW_OBJECT, (uintptr_t)object);
    return object;
}

void object_order(const Thread *thread, Ordering ordering, const void *object)
{
    machine_note_order(thread->horizon->machine, thread->task->thread, ordering, (uintptr_t)object);
}

void *object_retain(void *object)
{
    if (object)
        ((Object *)object)->references++;
    return object;
}

void object_release(Horizon *h, void *object)
{
    Object *counted = object;
    if (!counted || --counted->references > 0)
        return;
    if (counted->type->destroy)
        counted->type->destroy(h, counted);
    if (counted->resource)
        resource_counts(h)[counted->resource]--;
    arena_free(h->arena, counted);
}

void *object_as(void *object, const ObjectType *type)
{
    return object && ((Object *)object)->type == type ? object : NULL;
}

static OpenHandle *list_handles(void *horizon)
{
    size_t count;
    const HandleSlot *slots = handle_slots(horizon, &count);
    OpenHandle *open = NULL;
    for (const HandleSlot *slot = slots; slot < slots + count; slot++) {
        /* A service may hand out an event that the program has no use for. */
        if (slot->object && slot->object->resource == slot->object->type->resource)
            arrput(open, ((OpenHandle){slot->handle, slot->object->type->name, slot->origin}));
    }
    return open;
}

Result handle_adopt(Horizon *h, void *object, Handle *handle)
{
    Handles *table = STATE(h, handles);
    const Task *caller = scheduler_current(h->run->scheduler);
    h->machine->list_handles = list_handles;
    h->machine->system = h;
    HandleSlot *slot = NULL;
    if (table->first_free) {
        slot = &table->slots[table->first_free - 1];
        table->first_free = slot->next_free;
    } else if (table->count < min_u64(h->rights.handles, 1U << INDEX_BITS)) {
        slot = ARENA_APPEND(h->arena, table->slots, table->count);
    } else {
        report_full_handle_table(caller->owner);
        object_release(h, object);
        *handle = 0;
        return RESULT_OUT_OF_HANDLES;
    }
    table->generation = table->generation % MAX_GENERATION + 1;
    *handle = table->generation << INDEX_BITS | (uint32_t)(slot - table->slots);
    *slot = (HandleSlot){object, *handle, 0, machine_stack_origin(h->machine, caller->thread, 0)};
    return RESULT_OK;
}

const HandleSlot *handle_slots(Horizon *h, size_t *count)
{
    *count = STATE(h, handles)->count;
    return h->handles->slots;
}

uint32_t *resource_counts(Horizon *h)
{
    return STATE(h, handles)->resource_counts;
}

static HandleSlot *slot_of(Handles *table, Handle handle)
{
    uint32_t index = handle & ((1U << INDEX_BITS) - 1);
    if (index >= table->count || !table->slots[index].object)
        return NULL;
    return table->slots[index].handle == handle ? &table->slots[index] : NULL;
}

Result handle_close(Horizon *h, Handle handle)
{
    Handles *table = STATE(h, handles);
    HandleSlot *slot = slot_of(table, handle);
    if (!slot)
        return RESULT_BAD_HANDLE;
    Object *object = slot->object;
    *slot = (HandleSlot){.next_free = table->first_free};
    table->first_free = (uint32_t)(slot - table->slots) + 1;
    object_release(h, object);
    return RESULT_OK;
}

void *handle_object(Thread *caller, Handle handle, const ObjectType *type)
{
    Handles *table = STATE(caller->horizon, handles);
    Object *object = NULL;
    if (handle == CURRENT_THREAD) {
        object = &caller->object;
    } else if (handle == CURRENT_PROCESS) {
        if (!table->process)
            table->process = object_create(caller->horizon, &process_type);
        object = table->process;
    } else {
        const HandleSlot *slot = slot_of(table, handle);
        object = slot ? slot->object : NULL;
    }
    return type ? object_as(object, type) : object;
}
