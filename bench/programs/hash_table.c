/* Pointer chasing, malloc and free: keys enter and leave a chained hash table. */
// rom dynamic: native dynamic
#include "bench.h"

#include <stdlib.h>

enum {
    BUCKET_BITS = 13,
    KEYS = 1 << 16,
    OPERATIONS = 5000000
};

typedef struct Entry {
    struct Entry *next;
    uint32_t key;
    uint32_t uses;
} Entry;

static Entry *buckets[1 << BUCKET_BITS];

static Entry **find(uint32_t key)
{
    Entry **link = &buckets[key * 2654435761U >> (32 - BUCKET_BITS)];
    while (*link && (*link)->key != key)
        link = &(*link)->next;
    return link;
}

int main(void)
{
    uint32_t checksum = 0;
    for (int i = 0; i < OPERATIONS; i++) {
        uint32_t key = next_random() % KEYS;
        Entry **link = find(key);
        Entry *entry = *link;
        if (!entry) {
            if (!(*link = malloc(sizeof(Entry))))
                return 1;
            **link = (Entry){.key = key};
        } else if (++entry->uses == 2) {
            checksum = fold(checksum, key);
            *link = entry->next;
            free(entry);
        }
    }
    return finish(checksum);
}
