/* The calls about the process as a whole: its handles, its limits and its clock. */
#include "hle/horizon/kernel/limits.h"
#include "hle/horizon/kernel/svc.h"

static const ObjectType limits_type = {.name = "resource limits", .size = sizeof(Object)};

static Result return_u64(uint32_t *r, uint64_t value)
{
    r[1] = (uint32_t)value;
    r[2] = (uint32_t)(value >> 32);
    return RESULT_OK;
}

Result svc_close_handle(Horizon *h, Thread *caller, uint32_t *r)
{
    (void)caller;
    return handle_close(h, r[0]);
}

Result svc_duplicate_handle(Horizon *h, Thread *caller, uint32_t *r)
{
    Object *object = handle_object(caller, r[1], NULL);
    return object ? handle_adopt(h, object_retain(object), &r[1]) : RESULT_BAD_HANDLE;
}

Result svc_get_handle_info(Horizon *h, Thread *caller, uint32_t *r)
{
    enum {
        CREATION_TICK,
        REFERENCES
    };
    (void)h;
    const Object *object = handle_object(caller, r[1], NULL);
    if (!object)
        return RESULT_BAD_HANDLE;
    if (r[2] > REFERENCES)
        return RESULT_BAD_ENUM;
    return return_u64(r, r[2] == REFERENCES ? object->references : 0);
}

Result svc_get_tick(Horizon *h, Thread *caller, uint32_t *r)
{
    (void)caller;
    uint64_t ticks = now_ticks(h);
    r[1] = (uint32_t)(ticks >> 32);
    return (uint32_t)ticks;
}

/* The kernel answers 0 to what it does not know, such as the probe for Citra. */
Result svc_get_system_info(Horizon *h, Thread *caller, uint32_t *r)
{
    enum {
        USED_MEMORY = 0,
        KERNEL_PROCESSES = 26,
        APPLICATION_REGION = 1,
        LUMA_INFO = 0x10000,
        LUMA_VERSION = 0,
        LUMA_IS_RELEASE = 0x200,
        LUMA_IS_NEW_3DS,
    };
    const uint32_t version_13_3 = 13 << 24 | 3 << 16;
    /* Programs ask for the version before they use the calls that Luma3DS adds. */
    if (r[1] == LUMA_INFO && (r[2] == LUMA_VERSION || r[2] == LUMA_IS_RELEASE))
        return return_u64(r, r[2] == LUMA_VERSION ? version_13_3 : true);
    if (r[1] == LUMA_INFO && r[2] == LUMA_IS_NEW_3DS)
        return return_u64(r, h->options->model == MODEL_NEW);
    (void)caller;
    if (r[1] == USED_MEMORY && r[2] <= APPLICATION_REGION)
        return return_u64(r, h->committed);
    return return_u64(r, r[1] == KERNEL_PROCESSES ? 5 : 0);
}

Result svc_get_process_info(Horizon *h, Thread *caller, uint32_t *r)
{
    enum {
        USED_MEMORY = 0,
        PRIVATE_MEMORY = 2,
        REGION = 19,
        LINEAR_TO_PHYSICAL = 20
    };
    if (!handle_object(caller, r[1], &process_type))
        return RESULT_BAD_HANDLE;
    if (r[2] == USED_MEMORY || r[2] == PRIVATE_MEMORY)
        return return_u64(r, h->committed);
    if (r[2] == REGION)
        return return_u64(r, 0x100);
    if (r[2] == LINEAR_TO_PHYSICAL)
        return return_u64(r, (uint32_t)(LINEAR_PHYSICAL - LINEAR_START));
    return RESULT_BAD_ENUM;
}

/* Takes the handle of the process or of one of its threads. */
Result svc_get_process_id(Horizon *h, Thread *caller, uint32_t *r)
{
    (void)h;
    if (!handle_object(caller, r[1], &process_type) && !handle_object(caller, r[1], &thread_type))
        return RESULT_BAD_HANDLE;
    r[1] = PROCESS_ID;
    return RESULT_OK;
}

Result svc_open_process(Horizon *h, Thread *caller, uint32_t *r)
{
    if (r[1] != PROCESS_ID)
        return RESULT_NOT_FOUND;
    r[1] = CURRENT_PROCESS;
    return svc_duplicate_handle(h, caller, r);
}

Result svc_get_process_list(Horizon *h, Thread *caller, uint32_t *r)
{
    (void)caller;
    const uint32_t id = PROCESS_ID;
    uint32_t count = r[2] > 0;
    bool written = mem_write(h->memory, r[1], &id, count * sizeof id);
    r[1] = count;
    return written ? RESULT_OK : RESULT_BAD_POINTER;
}

Result svc_get_resource_limit(Horizon *h, Thread *caller, uint32_t *r)
{
    if (!handle_object(caller, r[1], &process_type))
        return RESULT_BAD_HANDLE;
    return handle_adopt(h, object_create(h, &limits_type), &r[1]);
}

static Result copy_resources(Horizon *h, Thread *caller, const uint32_t *r, bool limits)
{
    if (!handle_object(caller, r[1], &limits_type))
        return RESULT_BAD_HANDLE;
    if (r[3] > RESOURCE_COUNT)
        return RESULT_OUT_OF_RANGE;
    for (uint32_t i = 0; i < r[3]; i++) {
        /* libctru passes one-byte enums, with anything in the rest of the word. */
        uint8_t type;
        if (!mem_read(h->memory, r[2] + 4 * i, &type, sizeof type))
            return RESULT_BAD_POINTER;
        if (type >= RESOURCE_COUNT)
            return RESULT_BAD_ENUM;
        uint64_t value = limits ? resource_limit(h, type) : resource_use(h, type);
        if (!mem_write(h->memory, r[0] + 8 * i, &value, sizeof value))
            return RESULT_BAD_POINTER;
    }
    return RESULT_OK;
}

Result svc_get_limit_values(Horizon *h, Thread *caller, uint32_t *r)
{
    return copy_resources(h, caller, r, true);
}

Result svc_get_current_values(Horizon *h, Thread *caller, uint32_t *r)
{
    return copy_resources(h, caller, r, false);
}
