/* Unpredictable branches: libc's qsort through a callback, then a heap sort. */
#include "bench.h"

#include <stdlib.h>

enum {
    COUNT = 800000
};
static uint32_t values[COUNT];

static int compare(const void *left, const void *right)
{
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    return (a > b) - (a < b);
}

static void library_sort(void)
{
    qsort(values, COUNT, sizeof *values, compare);
}

static void sift_down(uint32_t value, size_t hole, size_t end)
{
    for (size_t child; (child = 2 * hole + 1) < end; hole = child) {
        if (child + 1 < end && values[child + 1] > values[child])
            child++;
        if (values[child] <= value)
            break;
        values[hole] = values[child];
    }
    values[hole] = value;
}

static void heap_sort(void)
{
    for (size_t i = COUNT / 2; i-- > 0;)
        sift_down(values[i], i, COUNT);
    for (size_t end = COUNT - 1; end > 0; end--) {
        uint32_t last = values[end];
        values[end] = values[0];
        sift_down(last, 0, end);
    }
}

static uint32_t checksum_after(void (*sort)(void))
{
    uint32_t checksum = 0;
    for (size_t i = 0; i < COUNT; i++)
        values[i] = next_random();
    sort();
    for (size_t i = 0; i < COUNT; i++)
        checksum = fold(checksum, values[i]);
    return checksum;
}

int main(void)
{
    uint32_t first = checksum_after(library_sort);
    return finish(fold(first, checksum_after(heap_sort)));
}
