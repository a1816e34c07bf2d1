/* Opens a file for scanning, and checks its instructions against a core's features. */
#include "core/explain/scan/scan.h"

#include "core/arch/disassemble.h"
#include "core/arch/features.h"
#include "core/arch/system_registers.h"
#include "core/base/containers.h"
#include "core/explain/diagnose/phrase.h"

#include <inttypes.h>

const char *const guard_phrases[GUARD_COUNT] = {
    [GUARD_NONE] = "",
    [GUARD_UNSURE] = "; in a stripped file, scan cannot tell whether this ever runs",
    [GUARD_SEEN] = ", behind a run-time check",
};

bool scan_open(ScannedFile *file, const char *path, const char *sysroot, Failure *failure)
{
    *file = (ScannedFile){.symbols = symbols_create()};
    symbols_set_sysroot(file->symbols, sysroot);
    symbols_add_image(file->symbols, path, 0, UINT64_MAX, 0);
    GuestAddr bias;
    Module *module = symbols_module_at(file->symbols, 0, &bias);
    if (!module) {
        scan_close(file);
        return fail(failure, STATUS_CANNOT_LOAD, "%s: cannot be read as an ELF file", path);
    }
    file->listing = listing_create(module);
    return true;
}

void scan_close(ScannedFile *file)
{
    listing_destroy(file->listing);
    symbols_destroy(file->symbols);
    arrfree(file->missing);
    arrfree(file->frames);
}

/*
 * Uses that are behind a check by their nature. setjmp, the unwinder and fenv.h move whole
 * register banks only if the core has them, the unwinder asks for SVE's vector length only in
 * SVE code, and memory tagging has to be switched on first.
 */
static bool is_always_guarded(const Instruction *instruction, Feature feature)
{
    uint32_t word = instruction->encoding;
    if (instruction->isa == ISA_A64)
        return feature == FEATURE_MTE || (word & ~31U) == 0x04e0e3e0; /* cntd */
    bool moves_bank =
        (word & 0x0f800f00) == 0x0c800b00 && (word & 0xff) >= 16 && bits_of(word, 19, 16) != 13;
    bool moves_status = (word & 0x0fef0fff) == 0x0ee10a10 && bits_of(word, 15, 12) != 15;
    return feature != FEATURE_THUMB2 && (moves_bank || moves_status);
}

/* Outline atomics load a flag into w16 and branch on it, a few instructions before. */
static bool is_flag_test(uint32_t previous, uint32_t word)
{
    return (previous & 0xffc003ff) == 0x39400210 && (word & 0xff00001f) == 0x34000010;
}

static void add_missing(ScannedFile *file, size_t first_of_function, MissingFeature missing)
{
    for (size_t i = first_of_function; i < arrlenu(file->missing); i++) {
        MissingFeature *known = &file->missing[i];
        if (known->feature != missing.feature)
            continue;
        if (missing.guard < known->guard) {
            known->first = missing.first;
            known->guard = missing.guard;
        }
        known->count++;
        return;
    }
    arrput(file->missing, missing);
}

static void scan_function(ScannedFile *file, Walk *walk, const Function *function, FeatureSet has)
{
    const GuestAddr flag_reach = 16;
    size_t first = arrlenu(file->missing);
    GuestAddr guarded_until = 0;
    uint32_t previous = 0;
    walk_start(walk, file->listing, function);
    while (walk_next(walk)) {
        const Instruction *instruction = &walk->instruction;
        file->instructions++;
        if (instruction->isa == ISA_A64 && is_flag_test(previous, instruction->encoding))
            guarded_until = min_u64(walk->effect.target, instruction->address + flag_reach);
        previous = instruction->encoding;
        FeatureSet missing = instruction_needs(instruction->isa, instruction->encoding) & ~has;
        if (!missing)
            continue;
        Feature feature = feature_most_telling(missing);
        bool guarded =
            instruction->address < guarded_until || is_always_guarded(instruction, feature);
        add_missing(file, first,
                    (MissingFeature){function, feature, *instruction, 1,
                                     guarded ? GUARD_SEEN : GUARD_NONE});
    }
    arrput(file->frames, walk->frame);
}

void scan_instructions(ScannedFile *file, const CpuModel *cpu)
{
    Walk walk = {0};
    for (size_t i = 0; i < arrlenu(file->listing->functions); i++)
        scan_function(file, &walk, &file->listing->functions[i], cpu->features);
    walk_release(&walk);
    for (size_t i = 0; i < arrlenu(file->missing); i++) {
        if (file->missing[i].guard == GUARD_NONE) {
            scan_find_guards(file);
            break;
        }
    }
}

Finding *scan_finding_at(const ScannedFile *file, FindingKind kind, GuestAddr pc)
{
    Finding *finding = finding_create(kind);
    BacktraceFrame frame = {.pc = pc, .repeat = 1};
    symbols_locate(file->symbols, pc, &frame.place, 1);
    backtrace_append(&finding->backtrace, frame);
    finding->pc = pc;
    return finding;
}

Finding *scan_missing_feature_finding(const ScannedFile *file, const MissingFeature *missing,
                                      const CpuModel *cpu)
{
    Finding *finding = scan_finding_at(file, FINDING_UNDEFINED_INSTRUCTION, missing->first.address);
    const FeatureInfo *info = feature_info(missing->feature);
    finding->severity = missing->guard ? SEVERITY_NOTE : SEVERITY_ERROR;
    finding->feature = alloc_string(info->name);
    finding->instruction = alloc_string(disassemble(&missing->first).text);
    finding_message(finding, "%s has %" PRIu64 " %s %s, which %s lacks%s",
                    phrase_function(finding->backtrace.frames).text, missing->count,
                    missing->count == 1 ? "instruction that needs" : "instructions that need",
                    info->name, phrase_core(cpu).text, guard_phrases[missing->guard]);
    SystemAccess access;
    if (system_access_decode(missing->first.isa, missing->first.encoding, &access) &&
        access.purpose)
        finding_note(finding, "this is %s, %s", access.name, access.purpose);
    finding_note(finding, "%s (%s) came with %s", info->name, info->description,
                 info->architecture);
    return finding;
}
