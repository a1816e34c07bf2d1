/* The heaps, the arguments and the plain kernel calls. */
#include "roms/3ds/runtime/internal.h"

#include <string.h>

enum {
    HEAP_START = 0x08000000,
    LINEAR_SIZE = 32 << 20,
    LIMIT_COMMIT = 1
};

extern const u32 *const loader_arguments;

int argument_count;
char **argument_vector;
u8 *heap_next, *heap_end;
Handle arbiter;
static u8 *linear_start, *linear_next;

Result svcWaitSynchronization(Handle handle, u64 nanoseconds)
{
    return SVC_RESULT(SVC_WAIT, handle, 0, nanoseconds, nanoseconds >> 32);
}

void svcSleepThread(u64 nanoseconds)
{
    SVC(SVC_SLEEP_THREAD, nanoseconds, nanoseconds >> 32);
}

u64 svcGetSystemTick(void)
{
    SvcRegisters out = SVC(SVC_GET_TICK, 0);
    return (u64)out.r[1] << 32 | out.r[0];
}

__attribute__((noinline)) void svcBreak(u32 reason)
{
    SVC(SVC_BREAK, reason);
}

void svcOutputDebugString(const char *text, size_t length)
{
    SVC(SVC_DEBUG_STRING, (u32)text, length);
}

void require(Result result)
{
    if (result < 0)
        svcBreak(0);
}

void *linearAlloc(size_t size)
{
    u8 *block = linear_next;
    linear_next += (size + 127) & ~127U;
    return block;
}

static u32 free_memory(void)
{
    const u32 type = LIMIT_COMMIT;
    u64 limit = 0, used = 0;
    Handle limits = SVC_VALUE(SVC_GET_RESOURCE_LIMIT, 0, THIS_PROCESS);
    require(SVC_RESULT(SVC_GET_LIMIT_VALUES, (u32)&limit, limits, (u32)&type, 1));
    require(SVC_RESULT(SVC_GET_CURRENT_VALUES, (u32)&used, limits, (u32)&type, 1));
    SVC(SVC_CLOSE_HANDLE, limits);
    return limit - used;
}

static u8 *allocate(u32 operation, u32 address, u32 size)
{
    SvcRegisters out = SVC(SVC_CONTROL_MEMORY, operation, address, 0, size, READ_WRITE);
    require((Result)out.r[0]);
    return (u8 *)out.r[1];
}

/* They go to the start of the heap, under the stack. */
static void copy_arguments(void)
{
    argument_count = loader_arguments ? (int)loader_arguments[0] : 0;
    argument_vector = (char **)heap_next;
    heap_next += (argument_count + 1) * sizeof(char *);
    for (int i = 0, offset = 4; i < argument_count; i++) {
        const char *text = (const char *)loader_arguments + offset;
        size_t size = strlen(text) + 1;
        argument_vector[i] = memcpy(heap_next, text, size);
        heap_next += size;
        offset += size;
    }
}

/* Runs on the loader's stack. */
void runtime_init(void)
{
    arbiter = SVC_VALUE(SVC_CREATE_ARBITER, 0);
    thread_variables_init(NULL, tls_install(__tls_start));
    u32 heap_size = free_memory() - LINEAR_SIZE;
    heap_next = allocate(MEMORY_ALLOCATE, HEAP_START, heap_size);
    heap_end = heap_next + heap_size;
    linear_start = linear_next = allocate(MEMORY_ALLOCATE | MEMORY_LINEAR, 0, LINEAR_SIZE);
    copy_arguments();
}

void runtime_exit(void)
{
    SVC(SVC_CONTROL_MEMORY, MEMORY_FREE, (u32)linear_start, 0, LINEAR_SIZE);
    SVC(SVC_CONTROL_MEMORY, MEMORY_FREE, HEAP_START, 0, (u32)heap_end - HEAP_START);
    SVC(SVC_CLOSE_HANDLE, arbiter);
    request(apt_session, 0x27, WORDS(0), WORDS(SHARED_HANDLE(0), STATIC_BUFFER(0, 0)));
    SVC(SVC_EXIT_PROCESS, 0);
}
