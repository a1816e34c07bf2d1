/* Sends services what they should get, and what they should not. */
#include "roms/3ds/check.h"

DEFINE_PART(facts)
{
    u8 language = 9;
    u32 random[2] = {0};
    OK(request(service_open("cfg:u"), 1, WORDS(1, 0xa0002), WORDS(OUTPUT_BUFFER(&language, 1))));
    EQUAL(language, 1);
    OK(request(service_open("ptm:u"), 7, WORDS(), WORDS()));
    EQUAL(reply_word(0), 0x00070080);
    EQUAL(reply_word(2), 5);
    OK(request(service_open("ac:u"), 0x0d, WORDS(), WORDS()));
    EQUAL(reply_word(2), 0);
    OK(request(service_open("ps:ps"), 0x0d, WORDS(8), WORDS(OUTPUT_BUFFER(random, 8))));
    CHECK(service_open("cam:u") && !service_open("qtm:u") && !service_open("hb:none"));
    printf("%08lx%08lx\n", (unsigned long)random[0], (unsigned long)random[1]);
}

DEFINE_PART(more_facts)
{
    static u16 names[16][64];
    u8 battery[4];
    OK(request(service_open("cfg:u"), 1, WORDS(sizeof names, 0xb0001),
               WORDS(OUTPUT_BUFFER(names, sizeof names))));
    CHECK(memcmp(names[1], u"United States", 28) == 0);
    OK(request(service_open("mcu::HWC"), 1, WORDS(0x0a, 4), WORDS(OUTPUT_BUFFER(battery, 4))));
    EQUAL(battery[1], 100);
    Handle am = service_open("am:u");
    OK(request(am, 0x0b, WORDS(1), WORDS()));
    OK(request(am, 0x0c, WORDS(0, 1), WORDS(OUTPUT_BUFFER(names, 0))));
    OK(request(am, 0x23, WORDS(1, 3), WORDS()));
    Handle mic = service_open("mic:u");
    OK(request(mic, 0x0d, WORDS(true), WORDS()));
    OK(request(mic, 0x0e, WORDS(), WORDS()));
    EQUAL(reply_word(2), true);
}

DEFINE_PART(unknown)
{
    for (int i = 0; i < 2; i++)
        CHECK(request(service_open("cam:u"), 0x39, WORDS(), WORDS()) < 0);
    CHECK(SVC_RESULT(0x7c, 0) < 0);
}

DEFINE_PART(malformed)
{
    Handle ps = service_open("ps:ps");
    CHECK(request(ps, 0x0d, WORDS(8), WORDS()) < 0);
    CHECK(request(ps, 0x0d, WORDS(8), WORDS(PROCESS_ID)) < 0);
    CHECK(request(ps, 0x0d, WORDS(8), WORDS(OUTPUT_BUFFER("constant", 8))) < 0);
    CHECK(request(0x1234, 0x0d, WORDS(), WORDS()) < 0);
}

/* Random requests and calls, from a thread each so that one which waits for ever stops no other. */

static Handle handles[64];
static u8 *scratch;

static u32 below(u32 bound)
{
    return (u32)rand() % bound;
}

static u32 any_word(void)
{
    static const u32 edges[] = {0, 0, 1, 1, 2, 3, 4, 9, 0x1000, 0x7fffffff, 0x80000000, ~0U};
    const u32 choices[] = {edges[below(12)],
                           edges[below(8)],
                           edges[below(8)],
                           handles[below(64)],
                           (u32)scratch + below(16) * 4096,
                           below(0x500),
                           (u32)rand() * 3};
    return choices[below(7)];
}

static Handle session;
static u32 command, plain_count, descriptor_count;

static void send_one(void *unused)
{
    (void)unused;
    u32 words[64];
    for (u32 i = 0; i < plain_count; i++)
        words[i] = any_word();
    for (u32 i = 0, at = plain_count; i < descriptor_count; i++, at += 2) {
        u32 size = below(2) ? below(16) : below(5000);
        const u32 pairs[][2] = {{PROCESS_ID},
                                {SHARED_HANDLE(handles[below(64)])},
                                {STATIC_BUFFER(scratch + below(99), size)},
                                {OUTPUT_BUFFER(scratch + below(99), size)},
                                {any_word(), any_word()}};
        memcpy(&words[at], pairs[below(5)], sizeof *pairs);
    }
    receive_into((void *)(below(2) ? (u32)scratch : 16), below(300));
    Result result =
        request(session, command, words, plain_count, words + plain_count, 2 * descriptor_count);
    if (result == 0 && reply_word(0) & 0x3f && reply_word(3))
        handles[below(64)] = reply_word(3);
}

static void in_a_thread(void (*entry)(void *))
{
    Thread thread = threadCreate(entry, NULL, 4096, 0x20, -2, false);
    if (thread && threadJoin(thread, MILLISECOND) == 0)
        threadFree(thread);
}

static void prepare_noise(const char *seed)
{
    srand(strtoul(seed, NULL, 0));
    scratch = linearAlloc(1 << 20);
    for (int i = 0; i < 200; i++)
        scratch[i] = "ab/.\0\0"[below(6)];
}

/* The arguments are a seed, a service, and the headers of its commands. */
DEFINE_PART(noise)
{
    prepare_noise(arguments[0]);
    handles[0] = SVC_VALUE(SVC_CREATE_EVENT, 0, 0);
    Handle service = service_open(arguments[1]);
    for (int round = 0; round < 150; round++) {
        for (char **header = arguments + 2; *header; header++) {
            u32 value = strtoul(*header, NULL, 16);
            session = below(4) ? service : handles[below(64)];
            command = value >> 16;
            plain_count = value >> 6 & 0x3f;
            descriptor_count = (value & 0x3f) / 2;
            in_a_thread(send_one);
        }
    }
}

#define TRY(number)                                                                                \
    case number:                                                                                   \
        out = SVC(number, any_word(), any_word(), any_word(), any_word(), any_word(), any_word()); \
        break;

static void call_one(void *unused)
{
    (void)unused;
    SvcRegisters out = {{1}};
    /* clang-format off */
    switch (below(0x68)) {
    TRY(0x02) TRY(0x06) TRY(0x0b) TRY(0x0c) TRY(0x13) TRY(0x14) TRY(0x15) TRY(0x16) TRY(0x17)
    TRY(0x18) TRY(0x19) TRY(0x1a) TRY(0x1b) TRY(0x1c) TRY(0x1d) TRY(0x1e) TRY(0x1f) TRY(0x20)
    TRY(0x21) TRY(0x23) TRY(0x24) TRY(0x25) TRY(0x27) TRY(0x29) TRY(0x2a) TRY(0x2b) TRY(0x2d)
    TRY(0x34) TRY(0x35) TRY(0x37) TRY(0x38) TRY(0x39) TRY(0x3a) TRY(0x65) TRY(0x66)
    default:
        break;
    }
    /* clang-format on */
    if (out.r[0] == 0 && out.r[1] > 0x8000)
        handles[below(64)] = out.r[1];
}

DEFINE_PART(call_noise)
{
    prepare_noise(arguments[0]);
    for (int round = 0; round < 10000; round++)
        in_a_thread(call_one);
}

RUN_PARTS(PART(facts), PART(more_facts), PART(unknown), PART(malformed), PART(noise),
          PART(call_noise))
