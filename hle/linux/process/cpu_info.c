/* How the emulated core shows in HWCAP, uname and /proc/cpuinfo. */
#include "hle/linux/process/process.h"

#include <sched.h>

#define HAS(name) FEATURE_BIT(FEATURE_##name)

typedef struct Capability {
    const char *name;
    unsigned bit; /* from 64 on, in AT_HWCAP2 */
    FeatureSet needs, excludes;
} Capability;

static const Capability arm_capabilities[] = {
    {"swp", 0, 0, HAS(V6K)},
    {"half", 1, 0, 0},
    {"thumb", 2, 0, 0},
    {"fastmult", 4, 0, 0},
    {"vfp", 6, HAS(VFP2), 0},
    {"edsp", 7, HAS(V5TE), 0},
    {"neon", 12, HAS(NEON), 0},
    {"vfpv3", 13, HAS(VFP3), 0},
    {"vfpv3d16", 14, HAS(VFP3), HAS(VFP_D32)},
    {"tls", 15, HAS(V6K), 0},
    {"vfpv4", 16, HAS(VFP4), 0},
    {"idiva", 17, HAS(DIVIDE), 0},
    {"idivt", 18, HAS(DIVIDE), 0},
    {"vfpd32", 19, HAS(VFP_D32), 0},
    {"lpae", 20, HAS(DIVIDE), 0},
    {"fphp", 22, HAS(FP16), 0},
    {"asimdhp", 23, HAS(FP16), 0},
    {"asimddp", 24, HAS(DOTPROD), 0},
    {"asimdfhm", 25, HAS(FHM), 0},
    {"aes", 64, HAS(AES), 0},
    {"pmull", 65, HAS(PMULL), 0},
    {"sha1", 66, HAS(SHA1), 0},
    {"sha2", 67, HAS(SHA2), 0},
    {"crc32", 68, HAS(CRC), 0},
    {"sb", 69, HAS(SB), 0},
    {0},
};

static const Capability a64_capabilities[] = {
    {"fp", 0, 0, 0},
    {"asimd", 1, 0, 0},
    {"aes", 3, HAS(AES), 0},
    {"pmull", 4, HAS(PMULL), 0},
    {"sha1", 5, HAS(SHA1), 0},
    {"sha2", 6, HAS(SHA2), 0},
    {"crc32", 7, HAS(CRC), 0},
    {"atomics", 8, HAS(LSE), 0},
    {"fphp", 9, HAS(FP16), 0},
    {"asimdhp", 10, HAS(FP16), 0},
    {"cpuid", 11, 0, 0},
    {"asimdrdm", 12, HAS(RDM), 0},
    {"jscvt", 13, HAS(JSCVT), 0},
    {"fcma", 14, HAS(FCMA), 0},
    {"lrcpc", 15, HAS(RCPC), 0},
    {"dcpop", 16, HAS(DCPOP), 0},
    {"sha3", 17, HAS(SHA3), 0},
    {"sm3", 18, HAS(SM3), 0},
    {"sm4", 19, HAS(SM4), 0},
    {"asimddp", 20, HAS(DOTPROD), 0},
    {"sha512", 21, HAS(SHA512), 0},
    {"asimdfhm", 23, HAS(FHM), 0},
    {"ilrcpc", 26, HAS(RCPC2), 0},
    {"flagm", 27, HAS(FLAGM), 0},
    {"sb", 29, HAS(SB), 0},
    {"paca", 30, HAS(PAUTH), 0},
    {"pacg", 31, HAS(PAUTH), 0},
    {"flagm2", 71, HAS(FLAGM2), 0},
    {"frint", 72, HAS(FRINTTS), 0},
    {"bti", 81, HAS(BTI), 0},
    {0},
};

typedef struct Generation {
    FeatureSet needs;
    const char *platform, *machine, *number;
} Generation;

/* Linux calls the ARM11's architecture 7, as it has ARMv7's ID registers. */
static const Generation arm_generations[] = {
    {HAS(V8), "v8l", "armv8l", "8"},
    {HAS(V7), "v7l", "armv7l", "7"},
    {HAS(V6), "v6l", "armv6l", "7"},
    {0, "v5l", "armv5tejl", "5TEJ"},
};
static const Generation a64_generation = {0, "aarch64", "aarch64", "8"};

static FeatureSet features_of(const Process *process)
{
    return process->machine->target.cpu->features;
}

static const Generation *generation_of(const Process *process)
{
    const Generation *generation = is_aarch64(process) ? &a64_generation : arm_generations;
    while (generation->needs & ~features_of(process))
        generation++;
    return generation;
}

/* The first that the core has, from `from` on; or from the start if that is NULL. */
static const Capability *next_capability(const Process *process, const Capability *from)
{
    const FeatureSet features = features_of(process);
    if (!from)
        from = is_aarch64(process) ? a64_capabilities : arm_capabilities;
    while (from->name && ((from->needs & ~features) || (from->excludes & features)))
        from++;
    return from->name ? from : NULL;
}

uint64_t cpu_hwcap(const Process *process, unsigned word)
{
    uint64_t bits = 0;
    for (const Capability *has = next_capability(process, NULL); has;
         has = next_capability(process, has + 1))
        bits |= (uint64_t)(has->bit / 64 == word) << has->bit % 64;
    return bits;
}

const char *cpu_platform(const Process *process)
{
    return generation_of(process)->platform;
}

const char *cpu_machine_name(const Process *process)
{
    return generation_of(process)->machine;
}

void cpu_write_info(Process *process, FILE *out)
{
    const CpuModel *cpu = process->machine->target.cpu;
    cpu_set_t cores = {0};
    HOST_CALL(process->host, SYS_sched_getaffinity, 0, sizeof cores, &cores);
    for (int core = 0; core == 0 || core < CPU_COUNT(&cores); core++) {
        fprintf(out, "processor\t: %d\n", core);
        if (!is_aarch64(process))
            fprintf(out, "model name\t: %s rev %u (%s)\n", cpu->core, cpu->midr & 0xf,
                    cpu_platform(process));
        fputs("BogoMIPS\t: 100.00\nFeatures\t:", out);
        for (const Capability *has = next_capability(process, NULL); has;
             has = next_capability(process, has + 1))
            fprintf(out, " %s", has->name);
        fprintf(out,
                "\nCPU implementer\t: 0x%02x\nCPU architecture: %s\nCPU variant\t: 0x%x\n"
                "CPU part\t: 0x%03x\nCPU revision\t: %u\n\n",
                cpu->midr >> 24, generation_of(process)->number, cpu->midr >> 20 & 0xf,
                cpu->midr >> 4 & 0xfff, cpu->midr & 0xf);
    }
    if (!is_aarch64(process))
        fputs("Hardware\t: faultline\nRevision\t: 0000\nSerial\t\t: 0000000000000000\n", out);
}
