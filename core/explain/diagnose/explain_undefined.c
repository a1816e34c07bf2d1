/* An instruction that will not run, and which of the usual reasons is behind it. */
#include "core/explain/diagnose/explain.h"

#include "core/arch/features.h"
#include "core/arch/system_registers.h"
#include "core/base/alloc.h"
#include "core/machine/extra_features.h"

#include <string.h>

static const char *const isa_names[] = {
    [ISA_ARM] = "ARM", [ISA_THUMB] = "Thumb", [ISA_A64] = "A64"};

static Content content_at_pc(const Scene *scene)
{
    return symbols_content_at(scene->machine->symbols, scene->fault->pc);
}

static bool in_wrong_state(const Scene *scene)
{
    InstructionSet isa = registers_isa(&scene->thread->regs, scene->machine->target.arch);
    Content content = content_at_pc(scene);
    return (isa == ISA_ARM && content == CONTENT_THUMB) ||
           (isa == ISA_THUMB && content == CONTENT_ARM);
}

static Phrase phrase_wrong_state(const Scene *scene)
{
    bool thumb = registers_isa(&scene->thread->regs, ARCH_ARM) == ISA_THUMB;
    return phrase("%s code in %s is being run in %s state", isa_names[thumb ? ISA_ARM : ISA_THUMB],
                  finding_function(scene->finding).text, isa_names[thumb ? ISA_THUMB : ISA_ARM]);
}

static Phrase phrase_data_as_code(const Scene *scene)
{
    return phrase("data at %s is being run as code",
                  phrase_mapped(scene->machine, scene->fault->pc).text);
}

void note_how_execution_arrived(const Scene *scene)
{
    if (in_wrong_state(scene))
        finding_note(scene->finding, "%s", phrase_wrong_state(scene).text);
    else if (content_at_pc(scene) == CONTENT_DATA)
        finding_note(scene->finding, "%s", phrase_data_as_code(scene).text);
}

static void note_core(const Scene *scene)
{
    const Target *target = &scene->machine->target;
    /* Whoever chose the core needs no reason for it. */
    bool by_default = target->cpu_reason && !strstr(target->cpu_reason, "--cpu");
    finding_note(scene->finding, "this ran as `--cpu %s`%s%s", target->cpu->name,
                 by_default ? ": " : "", by_default ? target->cpu_reason : "");
}

ElfFile *scene_open_file(const Scene *scene)
{
    const Region *region = mem_region_at(scene->machine->memory, scene->fault->pc);
    Failure ignored;
    return region && region->name && region->name[0] && region->kind != REGION_ANONYMOUS
               ? elf_file_open(region->name, &ignored)
               : NULL;
}

/* The linker records the newest architecture of any object, so this shows a stray one. */
static void note_attributes(const Scene *scene, FeatureSet missing)
{
    ElfFile *file = scene_open_file(scene);
    if (!file)
        return;
    const char *reason = NULL;
    if (file->has_attributes && (file->needed_features & missing) &&
        elf_file_default_cpu(file, &reason))
        finding_note(scene->finding, "in %s, %s", basename(file->path), reason);
    elf_file_close(file);
}

Phrase phrase_feature(const FeatureInfo *info)
{
    if (strcmp(info->name, info->architecture) == 0)
        return phrase("%s", info->name);
    return phrase("%s (%s)", info->name, info->architecture);
}

static Phrase phrase_system_access(const SystemAccess *access)
{
    const char *verb = access->operation ? "uses" : access->write ? "writes" : "reads";
    if (!access->purpose)
        return phrase("%s %s", verb, access->name);
    return phrase("%s %s (%s)", verb, access->name, access->purpose);
}

static void explain_missing(const Scene *scene, FeatureSet missing, const SystemAccess *access)
{
    Finding *finding = scene->finding;
    const CpuModel *cpu = scene->machine->target.cpu;
    const FeatureInfo *info = feature_info(feature_most_telling(missing));
    finding->feature = alloc_string(info->name);
    if (missing == FEATURE_BIT(FEATURE_SWP))
        finding_message(finding, "an instruction in %s needs SWP, which this %s core no longer has",
                        finding_function(finding).text, cpu->architecture);
    else if (access)
        finding_message(finding, "%s %s, which needs %s; this core is %s",
                        finding_function(finding).text, phrase_system_access(access).text,
                        phrase_feature(info).text, cpu->architecture);
    else
        finding_message(finding, "an instruction in %s needs %s; this core is %s and lacks it",
                        finding_function(finding).text, phrase_feature(info).text,
                        cpu->architecture);
    if (access && access->operation)
        finding_note(finding, "it is not available in user mode on %s", phrase_core(cpu).text);
    else
        finding_note(finding, "%s brings %s; %s does not have it", info->name, info->description,
                     phrase_core(cpu).text);
    note_core(scene);
    note_attributes(scene, missing);

    const CpuModel *able = cpu_model_oldest_with(
        missing | (scene->machine->target.arch == ARCH_AARCH64 ? FEATURE_BIT(FEATURE_AARCH64) : 0));
    if (!able)
        finding_note(finding, "no other `--cpu` would run it, as faultline does not implement it");
    const char *cure = "build it, and every library and start file in it, for this core, or check "
                       "for the feature at run time";
    if (access && strncmp(access->name, "TPIDR", strlen("TPIDR")) == 0)
        cure = "use the compiler's thread pointer, `__builtin_thread_pointer()`, which calls "
               "`__aeabi_read_tp` on this core";
    else if (access && access->operation)
        cure = "use the compiler's barriers, such as `__sync_synchronize()`, which suit each core";
    finding_help(finding, "%s%s", cure,
                 able ? phrase("; `--cpu %s` runs it as it is", able->name).text : "");
}

/* The program is right and the core would run it, so neither is to blame. */
static void explain_unimplemented(const Scene *scene, FeatureSet needs, const SystemAccess *access)
{
    Finding *finding = scene->finding;
    finding->kind = FINDING_UNIMPLEMENTED;
    if (access) {
        finding->feature = alloc_string(access->name);
        finding_message(finding, "%s %s, which faultline does not implement",
                        finding_function(finding).text, phrase_system_access(access).text);
    } else {
        const FeatureInfo *info = feature_info(feature_most_telling(needs));
        finding->feature = alloc_string(info->name);
        finding_message(finding, "%s uses %s (%s), which faultline does not implement",
                        finding_function(finding).text, info->name, info->description);
    }
    finding_help(finding,
                 "this is a limit of faultline, and no fault in the program; to run it "
                 "here, build it without %s",
                 finding->feature);
}

static void explain_privileged(const Scene *scene, const SystemAccess *access)
{
    Finding *finding = scene->finding;
    finding->feature = alloc_string(access ? access->name : "privileged mode");
    if (access)
        finding_message(finding, "%s %s, which is not available in user mode on this core",
                        finding_function(finding).text, phrase_system_access(access).text);
    else
        finding_message(finding, "an instruction in %s is not available in user mode",
                        finding_function(finding).text);
    note_core(scene);
    finding_help(finding, "only the kernel may do this; ask the system through a call instead");
}

/* Compilers emit code into files, so bad bytes anywhere else are most likely not code. */
static bool lies_outside_files(const Scene *scene)
{
    const Region *region = mem_region_at(scene->machine->memory, scene->fault->pc);
    return region && ((region->permissions & ACCESS_WRITE) ||
                      (region->kind != REGION_IMAGE && region->kind != REGION_FILE));
}

static bool lies_inside_function(const Scene *scene)
{
    Symbol symbol;
    return symbols_at(scene->machine->symbols, scene->fault->pc, &symbol) && symbol.is_function;
}

static bool is_denied(const CpuModel *cpu, const SystemAccess *access)
{
    return access->user == USER_DENIED ||
           (strcmp(access->name, "FPSID") == 0 && cpu_model_has(cpu, FEATURE_VFP3));
}

/* The faulting instruction, and what the tables say of it. */
typedef struct Verdict {
    Instruction instruction;
    InstructionKind kind;
    SystemAccess access;
    bool has_access;
    FeatureSet needs, missing;
    bool is_denied, is_unimplemented, is_senseless, is_data;
} Verdict;

static Verdict judge(const Scene *scene)
{
    const CpuModel *cpu = scene->machine->target.cpu;
    Verdict v = {0};
    (void)scene_instruction(scene, scene->fault->pc, &v.instruction);
    InstructionSet isa = v.instruction.isa;
    uint32_t encoding = v.instruction.encoding;
    v.kind = instruction_kind(isa, encoding);
    v.has_access = system_access_decode(isa, encoding, &v.access);
    v.needs = instruction_needs(isa, encoding) | (v.has_access ? v.access.needs : 0);
    v.missing = v.needs & ~machine_features_at(scene->machine, scene->fault->pc);
    v.is_denied = v.has_access ? is_denied(cpu, &v.access) : v.kind == INSTRUCTION_PRIVILEGED;
    /* `max` stands for a core that has everything, though its model holds only what can run. */
    bool has_everything = strncmp(cpu->name, "max", strlen("max")) == 0;
    v.is_unimplemented =
        v.kind == INSTRUCTION_ORDINARY && !v.is_denied &&
        (v.missing ? has_everything && !cpu_model_oldest_with(v.missing) : v.has_access);
    bool is_trap = v.kind == INSTRUCTION_TRAP && encoding != 0;
    v.is_senseless = !is_trap && !v.is_denied && !v.is_unimplemented &&
                     (!v.missing || v.kind == INSTRUCTION_INVALID);
    /* Assemblers mark `.word` as data, and it is also how people write what theirs lacks. */
    v.is_data = content_at_pc(scene) == CONTENT_DATA && !is_trap &&
                (v.is_senseless || !lies_inside_function(scene));
    return v;
}

FeatureSet scene_missing_features(const Scene *scene)
{
    Verdict v = judge(scene);
    bool is_sound = v.kind == INSTRUCTION_ORDINARY && !v.is_denied && !v.is_data;
    return is_sound && !in_wrong_state(scene) ? v.missing : 0;
}

void explain_undefined(const Scene *scene)
{
    Finding *finding = scene->finding;
    const Verdict v = judge(scene);
    const SystemAccess *access = v.has_access ? &v.access : NULL;
    if (explain_branch_protection(scene, &v.instruction))
        return;
    if (in_wrong_state(scene)) {
        finding_message(finding, "%s", phrase_wrong_state(scene).text);
        finding_help(finding,
                     "bit 0 of a code address selects Thumb: keep it in function pointers, "
                     "and give assembly functions `.type NAME, %%function`");
    } else if (v.is_data || (v.is_senseless && lies_outside_files(scene))) {
        finding_message(finding, "%s", phrase_data_as_code(scene).text);
        finding_help(finding,
                     "look for a bad function pointer, or a function that runs off its end");
    } else if (v.kind == INSTRUCTION_TRAP) {
        finding_message(finding, "a deliberate trap in %s", finding_function(finding).text);
        finding_help(finding, "compilers place one for `__builtin_trap`, for a failed sanitizer "
                              "check, and on a path with undefined behaviour");
    } else if (v.is_senseless) {
        finding_message(finding, "0x%0*x in %s is no instruction on %s",
                        (int)v.instruction.size * 2, v.instruction.encoding,
                        finding_function(finding).text,
                        phrase_core(scene->machine->target.cpu).text);
        note_core(scene);
    } else if (v.is_unimplemented) {
        explain_unimplemented(scene, v.missing, access);
    } else if (v.is_denied) {
        explain_privileged(scene, access);
    } else {
        explain_missing(scene, v.missing, access);
    }
}
