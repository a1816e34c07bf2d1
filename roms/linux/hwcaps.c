/* Executes an instruction of every feature that HWCAP advertises, and prints the names. */
// rom: armel arm64 armel:-marm -Wl,-z,max-page-size=0x10000
#include <stdint.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/mman.h>

/* Register 0 points to memory. Bits from 64 on are HWCAP2's. */
static const struct {
    unsigned bit;
    uint32_t instruction;
    const char *name;
} samples[] = {
#ifdef __aarch64__
    {0, 0x1e202800, "fp"},        {1, 0x4e208400, "asimd"},    {3, 0x4e284800, "aes"},
    {4, 0x0ee0e000, "pmull"},     {5, 0x5e280800, "sha1"},     {6, 0x5e004000, "sha2"},
    {7, 0x1ac04000, "crc32"},     {8, 0xb8210001, "atomics"},  {9, 0x1ee02800, "fphp"},
    {10, 0x4e401400, "asimdhp"},  {11, 0xd5380600, "cpuid"},   {12, 0x6e408400, "asimdrdm"},
    {13, 0x1e7e0000, "jscvt"},    {14, 0x6e80c400, "fcma"},    {15, 0xb8bfc000, "lrcpc"},
    {16, 0xd50b7c20, "dcpop"},    {17, 0xce000000, "sha3"},    {18, 0xce400000, "sm3"},
    {19, 0xcec08400, "sm4"},      {20, 0x4e809400, "asimddp"}, {21, 0xce608000, "sha512"},
    {23, 0x4e20ec00, "asimdfhm"}, {26, 0x99400000, "ilrcpc"},  {27, 0xd500401f, "flagm"},
    {29, 0xd50330ff, "sb"},       {30, 0xdac10020, "paca"},    {31, 0x9ac03000, "pacg"},
    {71, 0xd500403f, "flagm2"},   {72, 0x1e284000, "frint"},   {81, 0xd503245f, "bti"},
#define RETURN 0xd65f03c0
#else
    {0, 0xe1001092, "swp"},      {1, 0xe1d000b0, "half"},     {2, 0xe12fff1e, "thumb"},
    {4, 0xe0810392, "fastmult"}, {6, 0xee300a00, "vfp"},      {7, 0xe1000050, "edsp"},
    {12, 0xf2200840, "neon"},    {13, 0xeeb70a00, "vfpv3"},   {15, 0xee1d0f70, "tls"},
    {16, 0xeea00a00, "vfpv4"},   {17, 0xe710f010, "idiva"},   {18, 0xe730f010, "idivt"},
    {19, 0xee700ba0, "vfpd32"},  {20, 0xe1c020d0, "lpae"},    {22, 0xee300900, "fphp"},
    {23, 0xf2100d40, "asimdhp"}, {24, 0xfc200d40, "asimddp"}, {25, 0xfc200850, "asimdfhm"},
    {64, 0xf3b00300, "aes"},     {65, 0xf2a00e00, "pmull"},   {66, 0xf2000c40, "sha1"},
    {67, 0xf3000c40, "sha2"},    {68, 0xe1000040, "crc32"},   {69, 0xf57ff070, "sb"},
#define RETURN 0xe12fff1e
#endif
};

int main(void)
{
    static _Alignas(64) char memory[64];
    unsigned long untried[] = {getauxval(AT_HWCAP), getauxval(AT_HWCAP2)};
    uint32_t *code =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (size_t i = 0; i < sizeof samples / sizeof *samples; i++) {
        unsigned long bit = 1UL << samples[i].bit % 64;
        if (!(untried[samples[i].bit / 64] & bit))
            continue;
        untried[samples[i].bit / 64] &= ~bit;
        code[0] = samples[i].instruction;
        code[1] = RETURN;
        __builtin___clear_cache((char *)code, (char *)(code + 2));
        ((void (*)(char *))code)(memory);
        puts(samples[i].name);
    }
    return untried[0] || untried[1];
}
