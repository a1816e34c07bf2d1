/* Looks for the instructions and constants that give a string function away. */
#include "core/program/strings/stripped.h"

enum {
    NEARBY_CODE = 256
};

typedef struct Pattern {
    uint32_t mask, bits;
} Pattern;

/* Instructions that search many bytes at once for a zero or a match. */
static const Pattern a64_searches[] = {
    {0xbffffc00, 0x0e209800}, /* cmeq bytes, #0 */
    {0xbfe0fc00, 0x2e208c00}, /* cmeq bytes */
    {0xbfe0fc00, 0x2e20ac00}, /* uminp bytes */
    {0xffffffe0, 0xb200c3e0}, /* mov x, #0x0101010101010101 */
    {0xfffffc00, 0xb200d800}, /* orr x, x, #0x7f7f7f7f7f7f7f7f */
};
static const Pattern arm_searches[] = {
    {0x0ff00ff0, 0x06500f90}, /* uadd8 */
    {0x0ff00ff0, 0x06600ff0}, /* uqsub8 */
    {0x0ff0fff0, 0x01100380}, /* tst with 0x01010101 shifted left by 7 */
    {0xfffffff0, 0xe01cc380}, /* the same with ands, in newlib's strcmp */
    {0xffffffff, 0xe18cc80c}, /* orr ip, ip, ip, lsl #16, by which newlib's strlen makes that */
    {0xffffffff, 0x01010101}, /* the constants with which C code finds a zero byte in a word */
    {0xffffffff, 0xfefefeff}, /* (its negative) */
    {0xffffffff, 0x7efefeff}, /* (and an older form) */
};
/* As they lie in memory. The second half of a call must not pass for the start of one. */
static const Pattern thumb_searches[] = {
    {0xf0f0fff0, 0xf040fa80}, /* uadd8 */
    {0xf0f0fff0, 0xf050fac0}, /* uqsub8 */
    {0x1f51ffb1, 0x0850ff00}, /* vceq.i8 of whole vectors */
};

static bool matches(uint32_t word, const Pattern *patterns, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if ((word & patterns[i].mask) == patterns[i].bits)
            return true;
    }
    return false;
}

/* A long function, such as glibc's `strncmp` from 2.38 on, has its constants far away. */
static bool loads_telling_literal(GuestMemory *memory, GuestAddr at, uint32_t word)
{
    uint32_t literal;
    return at % 4 == 0 && (word & 0xffff0000) == 0xe59f0000 &&
           mem_peek(memory, at + 8 + (word & 0xfff), &literal, sizeof literal) &&
           matches(literal, arm_searches, COUNT_OF(arm_searches));
}

static bool is_telling(GuestMemory *memory, Arch arch, GuestAddr at, uint32_t word)
{
    if (arch == ARCH_AARCH64)
        return matches(word, a64_searches, COUNT_OF(a64_searches));
    return matches(word, thumb_searches, COUNT_OF(thumb_searches)) ||
           (at % 4 == 0 && matches(word, arm_searches, COUNT_OF(arm_searches))) ||
           loads_telling_literal(memory, at, word);
}

bool code_searches_bytes(GuestMemory *memory, Arch arch, GuestAddr pc)
{
    const unsigned step = arch == ARCH_AARCH64 ? 4 : 2;
    for (GuestAddr at = pc - NEARBY_CODE; at != pc + NEARBY_CODE; at += step) {
        uint32_t word;
        if (mem_peek(memory, at, &word, sizeof word) && is_telling(memory, arch, at, word))
            return true;
    }
    return false;
}
