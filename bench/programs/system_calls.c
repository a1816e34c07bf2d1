/* Cheap system calls, so that the cost is the way into and out of them. */
#include "bench.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum {
    ROUNDS = 150000,
    MAPPING = 1 << 16
};

int main(void)
{
    int ends[2];
    if (pipe(ends) != 0)
        return 1;
    uint32_t checksum = 0;
    for (int round = 0; round < ROUNDS; round++) {
        uint32_t sent = next_random(), received;
        struct timespec time;
        struct stat status;
        if (write(ends[1], &sent, sizeof sent) < 0 || read(ends[0], &received, sizeof sent) < 0 ||
            clock_gettime(CLOCK_MONOTONIC, &time) != 0 || fstat(ends[0], &status) != 0)
            return 1;
        checksum = fold(checksum, received);
        if (round % 16 == 0) {
            char *block = mmap(NULL, MAPPING, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            if (block == MAP_FAILED || close(open("/dev/null", O_RDONLY)) != 0)
                return 1;
            *block = 1;
            munmap(block, MAPPING);
        }
    }
    return finish(checksum);
}
