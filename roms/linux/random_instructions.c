/*
 * Executes random instructions on random registers and memory, and prints what each did, for
 * comparing emulators. Arguments: how many, a seed, and optionally the mask and bits of one family.
 */
// rom: armhf arm64 -Wno-missing-field-initializers armhf:-marm armhf:-mfpu=neon
// rom thumb: armhf -DTHUMB
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* Encodings with these bits. `fields` marks register numbers that must not be SP or PC. */
typedef struct {
    uint32_t mask, bits, fields;
    int accesses_memory;
} Family;

typedef struct {
    uint64_t vectors[8 * sizeof(long)];
    unsigned long status, fp_status, fp_control, unused;
    unsigned long integers[16];
    _Alignas(64) uint64_t memory[48];
} State;

#define COUNT(array) (sizeof(array) / sizeof *(array))

void execute(State *state, void *code);

#ifdef __aarch64__
enum {
    INTEGERS = 16,
    BASE_SHIFT = 5,
};
static const uint32_t return_instruction = 0xd65f03c0;
static const Family families[] = {
    {0x1c100210, 0x10000000, 0},    {0x0e104210, 0x0a000000, 0},
    {0x1f50c210, 0x1b000000, 0},    {0xff70fe10, 0x9b407c00},
    {0x5fd00210, 0x1ac00000, 0},    {0x5fffe210, 0x5ac00000, 0},
    {0xdf200210, 0x1e200000, 0},    {0x5f20fe10, 0x1e200000, 0},
    {0xff000000, 0x1f000000, 0},    {0x9e000210, 0x0e000000, 0},
    {0x9f200400, 0x0e200400, 0},    {0x9f3e0c00, 0x0e200800, 0},
    {0x9f000000, 0x0f000000, 0},    {0xde000000, 0x5e000000, 0},
    {0xdf3e0c00, 0x5e200800, 0},    {0x9f200c00, 0x0e200000, 0},
    {0x3ff00210, 0x1a000000}, /* with carry, and flag manipulation */
    {0xffff3e1f, 0x3a00080d},       {0xffe07e10, 0xba000400},
    {0xffffff9f, 0xd500401f},       {0x3ff00610, 0x3a400000}, /* conditional compare and select */
    {0x3ff00a10, 0x1a800000},       {0xff207c00, 0x1e204000}, /* floating point with one operand */
    {0xff387c00, 0x1e204000},       {0xff3c7c00, 0x1e284000},
    {0xfffffc10, 0x1e7e0000},       {0xff20fc07, 0x1e202000},
    {0x7f3e0210, 0x1e020000},       {0x7f3e0210, 0x1e180000},
    {0x9f60c400, 0x0e400400}, /* half precision */
    {0x8f7e0c00, 0x0e780800},       {0x8f3e0c00, 0x0e300800},
    {0x8f800400, 0x0f000400},       {0x8f208400, 0x0e008400}, /* dot products and complex numbers */
    {0xdf200400, 0x5e200400},       {0xdf000400, 0x5f000000},
    {0xff000000, 0xce000000}, /* cryptography */
    {0xffe0b000, 0xce608000},       {0xfffff800, 0xcec08000},
    {0xffe08c00, 0x5e000000},       {0xefffcc00, 0x4e280800},
    {0x3f308e10, 0x38200000, 0, 1}, /* atomic */
    {0x3f300e10, 0x38200000, 0, 1}, {0x3fb07e10, 0x08a07c00, 0, 1},
    {0xbfb17e11, 0x08207c00, 0, 1}, {0x3fff7e10, 0x085f7c00, 0, 1}, /* exclusive */
    {0xbfff4611, 0x887f0001, 0, 1}, {0x3fbffe10, 0x089ffc00, 0, 1}, /* ordered */
    {0x3f387e10, 0x19000000, 0, 1}, {0x3f387e10, 0x19180000, 0, 1},
    {0x3b380210, 0x38000000, 0, 1}, /* one register, or two */
    {0x3b380210, 0x38180000, 0, 1}, {0x3b3fe210, 0x39000000, 0, 1},
    {0x3a3c4611, 0x28000001, 0, 1}, {0xbe3f0200, 0x0c000000, 0, 1}, /* vector structures */
    {0xbe900200, 0x0c800000, 0, 1}, {0xbe9f0200, 0x0c9f0000, 0, 1},
    {0xbf9f0200, 0x0d000000, 0, 1},
};

__asm__(".macro each op\n"
        "  mov x16, x19\n"
        "  .irp r, v0.2d-v3.2d, v4.2d-v7.2d, v8.2d-v11.2d, v12.2d-v15.2d, v16.2d-v19.2d, "
        "v20.2d-v23.2d, v24.2d-v27.2d, v28.2d-v31.2d\n"
        "  \\op\\()1 {\\r}, [x16], #64\n"
        "  .endr\n"
        "  \\op\\()p x0, x1, [x16, #32]; \\op\\()p x2, x3, [x16, #48]\n"
        "  \\op\\()p x4, x5, [x16, #64]; \\op\\()p x6, x7, [x16, #80]\n"
        "  \\op\\()p x8, x9, [x16, #96]; \\op\\()p x10, x11, [x16, #112]\n"
        "  \\op\\()p x12, x13, [x16, #128]; \\op\\()p x14, x15, [x16, #144]\n"
        ".endm\n"
        "execute:\n"
        "  stp x19, x30, [sp, #-80]!\n"
        "  stp d8, d9, [sp, #16]; stp d10, d11, [sp, #32]\n"
        "  stp d12, d13, [sp, #48]; stp d14, d15, [sp, #64]\n"
        "  mov x19, x0; mov x30, x1\n"
        "  each ld\n"
        "  ldr x17, [x16]; msr nzcv, x17\n"
        "  ldr x17, [x16, #8]; msr fpsr, x17\n"
        "  ldr x17, [x16, #16]; msr fpcr, x17\n"
        "  mov x16, #0; mov x17, #0\n"
        "  blr x30\n"
        "  each st\n"
        "  mrs x17, nzcv; str x17, [x16]\n"
        "  mrs x17, fpsr; str x17, [x16, #8]\n"
        "  msr fpcr, xzr\n"
        "  ldp d8, d9, [sp, #16]; ldp d10, d11, [sp, #32]\n"
        "  ldp d12, d13, [sp, #48]; ldp d14, d15, [sp, #64]\n"
        "  ldp x19, x30, [sp], #80\n"
        "  ret\n");
#else
enum {
    INTEGERS = 13,
    BASE_SHIFT = 16,
};
#ifdef THUMB
static const uint32_t return_instruction = 0x4770;
static const Family families[] = {
    {0xffffc000, 0xbf000000, 0},
    {0xfffffc00, 0xbf004000, 0},
    {0xf8008000, 0xf0000000, 0x000f0f00},
    {0xfe008000, 0xea000000, 0x000f0f0f},
    {0xff00f000, 0xfa00f000, 0x000f0f0f},
    {0xff000000, 0xfb000000, 0x000fff0f},
    {0xff000e10, 0xee000a00, 0},
    {0xef000000, 0xef000000, 0},
    {0xff8000c0, 0xfb000000, 0x000fff0f}, /* multiply */
    {0xff80f080, 0xfa80f000, 0x000f0f0f}, /* parallel arithmetic */
    {0xef000f10, 0xee000900},             /* half precision */
    {0xef801001, 0xef000000},
    {0xffb00810, 0xffb00000},
    {0xfd000a00, 0xfc000800},
    {0xfe800880, 0xf8000800, 0x000ff000, 1}, /* one register, two, or several */
    {0xff4000f0, 0xe9400000, 0x000fff00, 1},
    {0xffc0e041, 0xe8800041, 0x000f0000, 1},
    {0xfff00ff0, 0xe8500f00, 0x000ff000, 1}, /* exclusive */
    {0xfff00fcf, 0xe8d00f8f, 0x000ff000, 1}, /* ordered */
    {0xff100000, 0xf9000000, 0x000f0000, 1}, /* vector structures */
};
#else
static const uint32_t return_instruction = 0xe12fff1e;
static const Family families[] = {
    {0x0e000000, 0x02000000, 0x000ff000},
    {0x0e000010, 0x00000000, 0x000fff0f},
    {0x0f000090, 0x00000010, 0x000fff0f},
    {0xff0000f0, 0xe0000090, 0x000fff0f},
    {0xff900090, 0xe1000080, 0x000fff0f},
    {0xfe000010, 0xe6000010, 0x000fff0f},
    {0xff800f10, 0xe6000f10, 0x000ff00f},
    {0xff000e10, 0xee000a00, 0},
    {0xffb00e50, 0xeeb00a40, 0},
    {0xfe000000, 0xf2000000, 0},
    {0xfe801001, 0xf2000000, 0},
    {0xffb00810, 0xf3b00000, 0},
    {0xff000e10, 0xfe000a00, 0},
    {0xfe801001, 0xf2800000, 0},
    {0xfff00090, 0xe7000010, 0x000fff0f}, /* dual multiply */
    {0xff900ff0, 0xe1000050, 0x000ff00f}, /* saturating arithmetic */
    {0xff900df0, 0xe1000040, 0x000ff00f}, /* CRC */
    {0xef000f10, 0xee000900},             /* half precision */
    {0xefb00f50, 0xeeb00940},
    {0xffbf0f50, 0xfeb00a40},
    {0xffe00f7f, 0xee000910, 0x0000f000},
    {0xfe911c01, 0xf2100c00},
    {0xfeb11350, 0xf2900140},
    {0xfeb01c91, 0xf2b00c10},
    {0xffb01811, 0xf3b00000},
    {0xffb00cd0, 0xf3b80840},
    {0xfe811001, 0xf2000000}, /* whole quadwords */
    {0xfd000a00, 0xfc000800}, /* dot products and complex numbers */
    {0xfd011a01, 0xfc000800},
    {0xfd300f00, 0xfc200d00},
    {0xff000f1f, 0xee000b10, 0x0000f000}, /* between a lane and a core register */
    {0xffe00ed0, 0xec400a10, 0x000ff000},
    {0xff000f80, 0xe5000000, 0x000ff000, 1}, /* one register, two, or several */
    {0xff408893, 0xe1400090, 0x000f0000, 1},
    {0xfe40e000, 0xe8000000, 0x000f0000, 1},
    {0xff908fff, 0xe1900f9f, 0x000f0000, 1}, /* exclusive */
    {0xfff00fff, 0xe1900c9f, 0x000ff000, 1}, /* ordered */
    {0xff2008e0, 0xed000800, 0x000f0000, 1}, /* floating point */
    {0xff100000, 0xf4000000, 0x000f0000, 1}, /* vector structures */
};
#endif

__asm__(".pushsection .text; .arm; .fpu neon; .type execute, %function\n"
        "execute:\n"
        "  push {r4-r11, lr}; vpush {d8-d15}\n"
        "  mov lr, r1\n"
        "  vldmia r0!, {d0-d15}; vldmia r0!, {d16-d31}\n"
        "  push {r0}\n"
        "  ldmia r0!, {r1-r4}\n"
        "  msr APSR_nzcvqg, r1; orr r2, r2, r3; vmsr fpscr, r2\n"
        "  ldm r0, {r0-r12}\n"
        "  blx lr\n"
        "  pop {lr}\n"
        "  add lr, lr, #16; stm lr, {r0-r12}; sub r0, lr, #16\n"
        "  mrs r1, APSR; vmrs r2, fpscr; stm r0, {r1, r2}\n"
        "  vstmdb r0!, {d16-d31}; vstmdb r0!, {d0-d15}\n"
        "  mov r0, #0; vmsr fpscr, r0\n"
        "  vpop {d8-d15}; pop {r4-r11, pc}\n"
        ".popsection\n");
#endif

static uint64_t seed;
static sigjmp_buf refused;

static uint64_t next(void)
{
    uint64_t bits = seed += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

/* Often a number at the edge of some format, in one of its halves or the whole. */
static uint64_t random_value(void)
{
    static const uint32_t edges[] = {0,          0,          1,          0x7fffffff, 0x80000000,
                                     0xffffffff, 0x7f800000, 0x7fc00000, 0x00800000, 0x3f800000,
                                     0x7ff00000, 0x7ff80000, 0x00100000, 0x3ff00000, 0x41e00000,
                                     0x4f000000, 0x80008000, 0x7f7f8080, 0x00000020, 0xbfe00000,
                                     0x7c00fc00, 0x7e017d00, 0x04000001, 0x3c003e00, 0x7bff83ff,
                                     0x7fff7fff, 0x7f800001, 0xc1e00000, 0xc0f0e0ff, 0x3f400f10};
    uint64_t value = 0;
    for (int half = 0; half < 2; half++) {
        uint64_t bits = next();
        value =
            value << 32 | (bits & 1 ? edges[(bits >> 8) % COUNT(edges)] : (uint32_t)(bits >> 32));
    }
    return value;
}

static uint32_t random_instruction(const Family *family)
{
    uint32_t encoding = ((uint32_t)next() & ~family->mask) | family->bits;
    for (int shift = 0; shift < 32; shift += 4) {
        if ((family->fields >> shift & 15) && (encoding >> shift & 15) > 12)
            encoding &= ~(8U << shift);
    }
    /* QEMU 7.2 aborts at some half-precision encodings near frecpx, so they all become that. */
    if (sizeof(long) == 8 &&
        ((encoding & 0xdf7efc00) == 0x5e78f800 || (encoding & 0xbf7ffc00) == 0x0e79f800))
        encoding = 0x5ef9f800 | (encoding & 0x3ff);
    /* Not a change of state, which only a kernel or an exception return may make. */
    if (sizeof(long) == 4 && return_instruction > 0xffff && (encoding & 0x0d900000) == 0x01000000 &&
        (encoding & 0x02000090) != 0x00000080 && !(family->mask & 0x00100000) &&
        !family->accesses_memory)
        encoding |= 0x00100000;
    return encoding;
}

static void on_illegal(int number)
{
    siglongjmp(refused, number);
}

int main(int argc, char **argv)
{
    static const unsigned long modes[] = {0,          0,          0,          0x01000000,
                                          0x02000000, 0x00400000, 0x00c00000, 0x00800000,
                                          0x00080000, 0x04000000};
    static State state;
    uint32_t *code = mmap((void *)0x50000000, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    if (argc < 3 || code == MAP_FAILED || signal(SIGILL, on_illegal) == SIG_ERR ||
        signal(SIGTRAP, on_illegal) == SIG_ERR || signal(SIGSEGV, on_illegal) == SIG_ERR ||
        signal(SIGBUS, on_illegal) == SIG_ERR)
        return 1;
    seed = strtoull(argv[2], NULL, 10);
    for (volatile long left = strtol(argv[1], NULL, 10); left > 0; left--) {
        for (size_t i = 0; i < sizeof state.vectors / 8; i++)
            state.vectors[i] = random_value();
        for (size_t i = 0; i < INTEGERS; i++)
            state.integers[i] = (unsigned long)random_value();
        state.status = (unsigned long)next() & (sizeof(long) == 4 ? 0xf00f0000 : 0xf0000000);
        state.fp_status = 0;
        state.fp_control = modes[next() % COUNT(modes)];
        Family family = families[next() % COUNT(families)];
        if (argc == 5)
            family = (Family){(uint32_t)strtoul(argv[3], NULL, 16),
                              (uint32_t)strtoul(argv[4], NULL, 16)};
        uint32_t encoding = random_instruction(&family);
        for (size_t i = 0; family.accesses_memory && i < COUNT(state.memory); i++)
            state.memory[i] = next() % 4 ? random_value() : state.integers[encoding >> 16 & 15];
        if (family.accesses_memory)
            state.integers[encoding >> BASE_SHIFT & 15] = (unsigned long)&state.memory[24];
        int thumb = return_instruction <= 0xffff;
        code[0] = thumb ? encoding << 16 | encoding >> 16 : encoding;
        code[1] = return_instruction;
        __builtin___clear_cache((char *)code, (char *)(code + 2));
        printf("%08x ", encoding);
        int signal_number = sigsetjmp(refused, 1);
        if (signal_number) {
            puts(signal_number == SIGILL ? "undefined" : "fault");
            continue;
        }
        execute(&state, (char *)code + thumb);
        state.status &= 0xf80f0000;
        uint64_t hash = 0;
        const unsigned char *end =
            family.accesses_memory ? (void *)(&state + 1) : (void *)state.memory;
        for (const unsigned char *byte = (void *)&state; byte < end; byte += 4) {
            uint32_t word;
            memcpy(&word, byte, sizeof word);
            hash = (hash + word) * 0x100000001b3 ^ hash >> 32;
        }
        printf("%016llx %08lx\n", (unsigned long long)hash, state.fp_status);
    }
    return 0;
}
