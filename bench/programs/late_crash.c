/*
 * usage: late_crash SHAPE ROUNDS [BUG PERCENT]
 *
 * For bench/causes. It works for many rounds, makes one mistake when PERCENT of them are done, and
 * crashes at the end. What the mistake damages lies in pages that every round writes.
 */
// rom: armel armhf arm64 3ds
#include "bench.h"

#include <string.h>
#include <unistd.h>

#ifdef __3DS__
#include "roms/3ds/runtime/ctr.h"
#else
#include <pthread.h>
#endif

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

typedef struct Node {
    struct Node *next;
    uint32_t key;
} Node;

typedef struct Track {
    const char *title;
    char notes[600];
} Track;

typedef struct Session {
    char *label;
    const char *user;
    Track *track;
    uint32_t checksum;
} Session;

Session *session;

/* Shapes. Each function does one round. */

static void heap(void)
{
#ifdef __3DS__
    static Node *lists[1 << 15]; /* its heap has no room for more */
#else
    static Node *lists[1 << 16];
#endif
    for (int i = 0; i < 500; i++) {
        Node **list = &lists[next_random() % COUNT_OF(lists)];
        for (Node *node; (node = *list); free(node)) {
            session->checksum = fold(session->checksum, node->key);
            *list = node->next;
        }
        for (uint32_t left = next_random() % 16; left; left--) {
            Node *node = malloc(sizeof *node + next_random() % 100);
            *node = (Node){*list, left};
            *list = node;
        }
    }
}

static void table(void)
{
    enum {
        SLOTS = 1 << 23
    };
    static struct {
        uint32_t key, count;
    } * slots;
    slots = slots ? slots : calloc(SLOTS, sizeof *slots);
    for (int i = 0; i < 10000; i++) {
        const uint32_t key = next_random() % (SLOTS / 2) + 1;
        uint32_t at = key * 2654435761U >> 9;
        while (slots[at].key && slots[at].key != key)
            at = (at + 1) % SLOTS;
        slots[at].key = key;
        session->checksum = fold(session->checksum, slots[at].count++);
    }
}

static void interpreter(void)
{
    static uint8_t code[200];
    static uint32_t cells[1 << 16];
    for (size_t i = 0; !code[COUNT_OF(code) - 1]; i++)
        code[i] = (uint8_t)(next_random() % 5 + 1);
    for (uint32_t i = 0, top = 0; i < 300000; i++) {
        switch (code[i % COUNT_OF(code)]) {
        case 1:
            cells[++top % COUNT_OF(cells)] = i;
            break;
        case 2:
            session->checksum = fold(session->checksum, cells[top-- % COUNT_OF(cells)]);
            break;
        case 3:
            cells[top % COUNT_OF(cells)] *= session->checksum | 1;
            break;
        case 4:
            top += cells[top % COUNT_OF(cells)] & 63;
            break;
        default:
            cells[top % COUNT_OF(cells)] ^= next_random();
        }
    }
}

#ifdef __3DS__
static void frames(void)
{
    enum {
        PIXELS = 400 * 240
    };
    static uint32_t *pixels;
    if (!pixels) {
        gfxInitDefault();
        pixels = linearAlloc(PIXELS * sizeof *pixels);
    }
    for (uint32_t i = 0; i < PIXELS; i++)
        pixels[i] = session->checksum = fold(session->checksum, pixels[i] + i);
    heap();
    gfx_present(TOP_SCREEN, pixels, RGBA8, sizeof *pixels);
    gspWaitForVBlank();
    pad_scan();
}
#else
static void *sort_copy(void *argument)
{
    uint32_t *values = argument;
    for (size_t i = 1; i < 500; i++) {
        size_t at = i;
        const uint32_t value = values[i] * 2654435761U + (uint32_t)i;
        for (; at && values[at - 1] > value; at--)
            values[at] = values[at - 1];
        values[at] = value;
        __atomic_fetch_add(&session->checksum, value, __ATOMIC_RELAXED);
    }
    return NULL;
}

static void threads(void)
{
    static uint32_t values[1 << 22];
    pthread_t workers[4];
    for (size_t i = 0; i < COUNT_OF(workers); i++)
        pthread_create(&workers[i], NULL, sort_copy, &values[(next_random() % 8000) * 500]);
    for (size_t i = 0; i < COUNT_OF(workers); i++)
        pthread_join(workers[i], NULL);
}

static void input(void)
{
    static uint32_t counts[256];
    static uint8_t buffer[1 << 14];
    for (int i = 0; i < 40; i++) {
        const ssize_t size = read(STDIN_FILENO, buffer, sizeof buffer);
        if (size <= 0)
            lseek(STDIN_FILENO, 0, SEEK_SET);
        for (ssize_t at = 0; at < size; at++)
            counts[buffer[at]]++;
        session->checksum = fold(session->checksum, counts['e']);
    }
}
#endif

/* Bugs. bench/causes finds the line of each by its comment. */

static void null(void)
{
    session->user = NULL; // null
}

static void overrun(void)
{
    const size_t distance = (size_t)((char *)session->track - session->label);
    memset(session->label, '-', distance + sizeof session->track->title); // overrun
    session->checksum++;
}

static void freed(void)
{
    free(session->track); // freed
    /* One of these takes its place. */
    for (int i = 0; i < 1000; i++)
        session->label = memset(malloc(sizeof(Track)), '-', sizeof(Track));
}

typedef struct Choice {
    const char *name;
    void (*function)(void);
} Choice;

static const Choice choices[] = {
    {"heap", heap},     {"table", table},     {"interpreter", interpreter},
#ifdef __3DS__
    {"frames", frames},
#else
    {"threads", threads}, {"input", input},
#endif
    {"null", null},     {"overrun", overrun}, {"freed", freed},
};

static const Choice *choice_named(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(choices); i++) {
        if (strcmp(choices[i].name, name) == 0)
            return &choices[i];
    }
    exit(2);
}

int main(int argc, char **argv)
{
    if (argc != 3 && argc != 5)
        return 2;
    const Choice *shape = choice_named(argv[1]);
    const long rounds = strtol(argv[2], NULL, 10);
    const long bad_round = argc == 5 ? rounds * strtol(argv[4], NULL, 10) / 100 : -1;
    session = malloc(sizeof *session);
    *session = (Session){malloc(24), .user = "user"};
    session->track = malloc(sizeof *session->track);
    session->track->title = "title";
    for (long round = 0; round < rounds; round++) {
        if (round == bad_round)
            choice_named(argv[3])->function();
        shape->function();
    }
    return finish(session->checksum + *session->user + *session->track->title);
}
