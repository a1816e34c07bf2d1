/* An instruction that will not run, and which of the usual reasons is behind it. */
#include "core/explain/diagnose/explain.h"

#include "core/arch/features.h"
#include "core/arch/system_registers.h"
#include "core/base/alloc.h"
#include "core/base/privilege.h"
#include "core/machine/extra_features.h"

#include <string.h>

static const char *const isa_names[] = {
    [ISA_ARM] = "ARM", [ISA_THUMB] = "Thumb", [ISA_A64] = "A64"};

static Content content_at_pc(const FaultContext *context)
{
    return symbols_content_at(context->machine->symbols, context->fault->pc);
}

static bool in_wrong_state(const FaultContext *context)
{
    InstructionSet isa = registers_isa(&context->thread->regs, context->machine->target.arch);
    Content content = content_at_pc(context);
    return (isa == ISA_ARM && content == CONTENT_THUMB) ||
           (isa == ISA_THUMB && content == CONTENT_ARM);
}

static Phrase phrase_wrong_state(const FaultContext *context)
{
    bool thumb = registers_isa(&context->thread->regs, ARCH_ARM) == ISA_THUMB;
    return phrase("%s code in %s is being run in %s state", isa_names[thumb ? ISA_ARM : ISA_THUMB],
                  finding_function(context->finding).text, isa_names[thumb ? ISA_THUMB : ISA_ARM]);
}

static Phrase phrase_data_as_code(const FaultContext *context)
{
    return phrase("data at %s is being run as code",
                  phrase_mapped(context->machine, context->fault->pc).text);
}

void note_how_execution_arrived(const FaultContext *context)
{
    if (in_wrong_state(context))
        finding_note(context->finding, "%s", phrase_wrong_state(context).text);
    else if (content_at_pc(context) == CONTENT_DATA)
        finding_note(context->finding, "%s", phrase_data_as_code(context).text);
}

static void note_core(const FaultContext *context)
{
    const Target *target = &context->machine->target;
    /* Whoever chose the core needs no reason for it. */
    bool by_default = target->cpu_reason && !strstr(target->cpu_reason, "--cpu");
    finding_note(context->finding, "this ran as `--cpu %s`%s%s", target->cpu->name,
                 by_default ? ": " : "", by_default ? target->cpu_reason : "");
}

ElfFile *fault_open_file(const FaultContext *context)
{
    const Region *region = mem_region_at(context->machine->memory, context->fault->pc);
    Failure ignored;
    return region && region->name && region->name[0] && region->kind != REGION_ANONYMOUS &&
                   !has_raised_rights()
               ? elf_file_open(region->name, &ignored)
               : NULL;
}

/* The linker records the newest architecture of any object, so this shows a stray one. */
static void note_attributes(const FaultContext *context, FeatureSet missing)
{
    ElfFile *file = fault_open_file(context);
    if (!file)
        return;
    const char *reason = NULL;
    if (file->has_attributes && (file->needed_features & missing) &&
        elf_file_default_cpu(file, &reason))
        finding_note(context->finding, "in %s, %s", basename(file->path), reason);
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

static void explain_missing(const FaultContext *context, FeatureSet missing,
                            const SystemAccess *access)
{
    Finding *finding = context->finding;
    const CpuModel *cpu = context->machine->target.cpu;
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
    note_core(context);
    note_attributes(context, missing);

    const CpuModel *able = cpu_model_oldest_with(
        missing |
        (context->machine->target.arch == ARCH_AARCH64 ? FEATURE_BIT(FEATURE_AARCH64) : 0));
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
static void explain_unimplemented(const FaultContext *context, FeatureSet needs,
                                  const SystemAccess *access)
{
    Finding *finding = context->finding;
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

static void explain_privileged(const FaultContext *context, const SystemAccess *access)
{
    Finding *finding = context->finding;
    finding->feature = alloc_string(access ? access->name : "privileged mode");
    if (access)
        finding_message(finding, "%s %s, which is not available in user mode on this core",
                        finding_function(finding).text, phrase_system_access(access).text);
    else
        finding_message(finding, "an instruction in %s is not available in user mode",
                        finding_function(finding).text);
    note_core(context);
    finding_help(finding, "only the kernel may do this; ask the system through a call instead");
}

/* Compilers emit code into files, so bad bytes anywhere else are most likely not code. */
static bool lies_outside_files(const FaultContext *context)
{
    const Region *region = mem_region_at(context->machine->memory, context->fault->pc);
    return region && ((region->permissions & ACCESS_WRITE) ||
                      (region->kind != REGION_IMAGE && region->kind != REGION_FILE));
}

static bool lies_inside_function(const FaultContext *context)
{
    Symbol symbol;
    return symbols_at(context->machine->symbols, context->fault->pc, &symbol) && symbol.is_function;
}

static bool is_denied(const CpuModel *cpu, const SystemAccess *access)
{
    return access->user == USER_DENIED ||
           (strcmp(access->name, "FPSID") == 0 && cpu_model_has(cpu, FEATURE_VFP3));
}

/* The faulting instruction, and what the tables say of it. */
typedef struct InstructionFacts {
    Instruction instruction;
    InstructionKind kind;
    SystemAccess access;
    bool has_access;
    FeatureSet needs, missing;
    bool is_denied, is_unimplemented, is_invalid, is_data;
} InstructionFacts;

static InstructionFacts examine_instruction(const FaultContext *context)
{
    const CpuModel *cpu = context->machine->target.cpu;
    InstructionFacts facts = {0};
    (void)fetch_thread_instruction(context, context->fault->pc, &facts.instruction);
    InstructionSet isa = facts.instruction.isa;
    uint32_t encoding = facts.instruction.encoding;
    facts.kind = instruction_kind(isa, encoding);
    facts.has_access = system_access_decode(isa, encoding, &facts.access);
    facts.needs = instruction_needs(isa, encoding) | (facts.has_access ? facts.access.needs : 0);
    facts.missing = facts.needs & ~machine_features_at(context->machine, context->fault->pc);
    facts.is_denied =
        facts.has_access ? is_denied(cpu, &facts.access) : facts.kind == INSTRUCTION_PRIVILEGED;
    /* `max` stands for a core that has everything, though its model holds only what can run. */
    bool has_everything = strncmp(cpu->name, "max", strlen("max")) == 0;
    facts.is_unimplemented =
        facts.kind == INSTRUCTION_ORDINARY && !facts.is_denied &&
        (facts.missing ? has_everything && !cpu_model_oldest_with(facts.missing)
                       : facts.has_access);
    bool is_trap = facts.kind == INSTRUCTION_TRAP && encoding != 0;
    facts.is_invalid = !is_trap && !facts.is_denied && !facts.is_unimplemented &&
                       (!facts.missing || facts.kind == INSTRUCTION_INVALID);
    /* Assemblers mark `.word` as data, and it is also how people write what theirs lacks. */
    facts.is_data = content_at_pc(context) == CONTENT_DATA && !is_trap &&
                    (facts.is_invalid || !lies_inside_function(context));
    return facts;
}

FeatureSet fault_missing_features(const FaultContext *context)
{
    InstructionFacts facts = examine_instruction(context);
    bool is_sound = facts.kind == INSTRUCTION_ORDINARY && !facts.is_denied && !facts.is_data;
    return is_sound && !in_wrong_state(context) ? facts.missing : 0;
}

void explain_undefined(const FaultContext *context)
{
    Finding *finding = context->finding;
    const InstructionFacts facts = examine_instruction(context);
    const SystemAccess *access = facts.has_access ? &facts.access : NULL;
    if (explain_branch_protection(context, &facts.instruction))
        return;
    if (in_wrong_state(context)) {
        finding_message(finding, "%s", phrase_wrong_state(context).text);
        finding_help(finding,
                     "bit 0 of a code address selects Thumb: keep it in function pointers, "
                     "and give assembly functions `.type NAME, %%function`");
    } else if (facts.is_data || (facts.is_invalid && lies_outside_files(context))) {
        finding_message(finding, "%s", phrase_data_as_code(context).text);
    } else if (facts.kind == INSTRUCTION_TRAP) {
        finding_message(finding, "a deliberate trap in %s", finding_function(finding).text);
        finding_help(finding, "compilers place one for `__builtin_trap`, for a failed sanitizer "
                              "check, and on a path with undefined behaviour");
    } else if (facts.is_invalid) {
        finding_message(finding, "0x%0*x in %s is no instruction on %s",
                        (int)facts.instruction.size * 2, facts.instruction.encoding,
                        finding_function(finding).text,
                        phrase_core(context->machine->target.cpu).text);
        note_core(context);
    } else if (facts.is_unimplemented) {
        explain_unimplemented(context, facts.missing, access);
    } else if (facts.is_denied) {
        explain_privileged(context, access);
    } else {
        explain_missing(context, facts.missing, access);
    }
}
