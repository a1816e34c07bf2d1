// Keeps argv[1] threads and argv[2] mappings alive at once.
#include "check.h"

static pthread_barrier_t everyone;

static void *meet(void *number)
{
    pthread_barrier_wait(&everyone);
    return number;
}

int main(int argc, char **argv)
{
    static pthread_t threads[20000];
    static char *pages[60000];
    CHECK(argc == 3);
    const size_t thread_count = strtoul(argv[1], NULL, 10), page_count = strtoul(argv[2], NULL, 10);
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 128 << 10);
    pthread_barrier_init(&everyone, NULL, thread_count + 1);
    for (size_t i = 0; i < thread_count; i++)
        CHECK(pthread_create(&threads[i], &small, meet, &pages[i]) == 0);
    for (size_t i = 0; i < page_count; i++) {
        pages[i] = map_pages(1, PROT_READ | PROT_WRITE, MAP_PRIVATE);
        *pages[i] = i % 100;
        CHECK(i % 2 || mprotect(pages[i], PAGE, PROT_READ) == 0);
    }
    meet(NULL);
    for (size_t i = 0; i < thread_count; i++)
        CHECK(join(threads[i]) == &pages[i]);
    for (size_t i = 0; i < page_count; i++)
        CHECK(*pages[i] == (char)(i % 100) && munmap(pages[i], PAGE) == 0);
    return 0;
}
