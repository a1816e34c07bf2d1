/* Decides whether code that needs a newer core than the default one may run on, and warns of it. */
#include "core/explain/diagnose/explain.h"

#include "core/arch/features.h"
#include "core/base/alloc.h"
#include "core/machine/extra_features.h"

/*
 * The core whose features the code at the fault may use, or NULL. Attributes bind a file up to
 * ARMv8.0, as they have no words for what came later. LLD's describe only its first object.
 */
static const CpuModel *choose_model(const FaultContext *context, FeatureSet missing)
{
    const FeatureSet armv8 = FEATURE_BIT(FEATURE_V8);
    ElfFile *file = fault_open_file(context);
    bool binds = file && file->has_attributes && !file->partial_attributes &&
                 !(file->needed_features & armv8);
    FeatureSet wanted = binds ? file->needed_features : missing;
    if (file)
        elf_file_close(file);
    if (context->machine->target.arch == ARCH_AARCH64)
        wanted |= context->machine->target.cpu->features;
    const CpuModel *model = cpu_model_oldest_with(wanted);
    return model && !(missing & ~model->features) ? model : NULL;
}

static void warn(const FaultContext *context, FeatureSet missing, const CpuModel *model)
{
    Machine *machine = context->machine;
    const FeatureInfo *info = feature_info(feature_most_telling(missing));
    Finding *finding =
        diagnose_here(machine, context->thread, FINDING_UNDEFINED_INSTRUCTION, "%s", info->name);
    finding_take_fault(&(FaultContext){machine, context->thread, context->fault, finding});
    finding->severity = SEVERITY_WARNING;
    finding->feature = alloc_string(info->name);
    finding_message(finding, "an instruction in %s needs %s, which the default core lacks",
                    finding_function(finding).text, phrase_feature(info).text);
    finding_note(finding, "no core was named, so the program runs on; on %s it would die here",
                 phrase_core(machine->target.cpu).text);
    finding_help(finding, "name the core that the program is for; `--cpu %s` has this feature",
                 model->name);
    findings_add(machine, finding);
}

bool enable_missing_features(Machine *machine, const GuestThread *thread, const Fault *fault)
{
    const FaultContext context = {machine, thread, fault, NULL};
    FeatureSet missing = fault->kind == FAULT_UNDEFINED ? fault_missing_features(&context) : 0;
    const CpuModel *model = missing ? choose_model(&context, missing) : NULL;
    const Region *region = mem_region_at(machine->memory, fault->pc);
    if (!model || !region)
        return false;
    /* An earlier warning may already have named a core that has this. */
    if (missing & ~machine_features_anywhere(machine))
        warn(&context, missing, model);
    /* AArch64 files have no attributes, so the features are added for all code. */
    bool everywhere = machine->target.arch == ARCH_AARCH64;
    machine_add_features(machine, everywhere ? (ExtraFeatures){0, UINT64_MAX, model}
                                             : (ExtraFeatures){region->start, region->end, model});
    return true;
}
