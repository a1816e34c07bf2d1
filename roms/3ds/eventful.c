/*
 * Does one of everything that a recording has to hold: services, input, a thread, mirrored memory,
 * output and a crash. It brings its own few library functions, so that its recordings are small.
 */
// rom: -nostdlib -fno-builtin -fno-tree-loop-distribute-patterns
#include "roms/3ds/runtime/internal.h"

// NOLINTBEGIN: the runtime chooses these names.
_Noreturn void __ctru_exit(int status);

void __libc_init_array(void)
{
}

void exit(int status)
{
    __ctru_exit(status);
}

void *memcpy(void *to, const void *from, size_t size)
{
    for (size_t i = 0; i < size; i++)
        ((u8 *)to)[i] = ((const u8 *)from)[i];
    return to;
}

void *memset(void *to, int byte, size_t size)
{
    for (size_t i = 0; i < size; i++)
        ((u8 *)to)[i] = byte;
    return to;
}

size_t strnlen(const char *text, size_t most)
{
    size_t length = 0;
    while (length < most && text[length])
        length++;
    return length;
}

size_t strlen(const char *text)
{
    return strnlen(text, SIZE_MAX);
}

void *memalign(size_t alignment, size_t size)
{
    u8 *block = heap_next + -(u32)heap_next % 64;
    (void)alignment;
    heap_next = block + size;
    return block;
}

void free(void *block)
{
    (void)block;
}
// NOLINTEND

#define PRINT(text) svcOutputDebugString(text, sizeof(text) - 1)

enum {
    PAGE = 4096,
    MIRROR = 0x0e000000,
};

static void worker(void *unused)
{
    (void)unused;
    svcSleepThread(MILLISECOND);
    PRINT("thread\n");
}

static __attribute__((noinline)) void crash(volatile u32 *volatile place)
{
    place[2] = *(volatile u32 *)MIRROR;
}

int main(void)
{
    gfxInitDefault();
    while (!(pad_scan().pressed & KEY_A))
        gspWaitForVBlank();
    PRINT("pressed\n");
    threadJoin(threadCreate(worker, NULL, PAGE, 0x20, -2, false), FOREVER);
    u32 *last_page = (u32 *)(heap_end - PAGE);
    *last_page = 42;
    require(
        SVC_RESULT(SVC_CONTROL_MEMORY, MEMORY_MIRROR, MIRROR, (u32)last_page, PAGE, READ_WRITE));
    crash(NULL);
    return 0;
}
