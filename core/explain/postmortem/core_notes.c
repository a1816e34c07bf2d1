/*
 * Writes a core file's notes. The layouts are those of Linux's elf_prstatus, elf_prpsinfo and
 * register sets.
 */
#include "core/explain/postmortem/core_notes.h"

#include "core/arch/register_names.h"
#include "core/base/containers.h"

#include <elf.h>
#include <string.h>

typedef struct Layout {
    size_t status_size, status_pid, status_registers;
    size_t info_size, info_pid, info_name;
} Layout;

static const Layout layouts[] = {
    [ARCH_ARM] = {148, 24, 72, 124, 12, 28},
    [ARCH_AARCH64] = {392, 32, 112, 136, 24, 40},
};

enum {
    LARGEST_STRUCTURE = 392,
    STATUS_SIGNAL = 12,
    NAME_SIZE = 16,
    ARGUMENTS_SIZE = 80,
    MAX_AUXV_WORDS = 128,
};

static void append_padded(uint8_t **notes, const void *data, size_t size)
{
    size_t padded = align_up(size, 4);
    memcpy(memset(arraddnptr(*notes, padded), 0, padded), data, size);
}

static void add_note(uint8_t **notes, const char *owner, uint32_t type, const void *data,
                     size_t size)
{
    Elf32_Nhdr header = {(Elf32_Word)strlen(owner) + 1, (Elf32_Word)size, type};
    append_padded(notes, &header, sizeof header);
    append_padded(notes, owner, header.n_namesz);
    append_padded(notes, data, size);
}

static uint32_t thread_id(const GuestThread *thread)
{
    return thread->system_id ? thread->system_id : thread->id;
}

static void add_status(uint8_t **notes, const Machine *machine, const GuestThread *thread)
{
    Arch arch = machine->target.arch;
    const Layout *layout = &layouts[arch];
    const Registers *regs = &thread->regs;
    uint8_t status[LARGEST_STRUCTURE] = {(uint8_t)machine->outcome.code};
    status[STATUS_SIGNAL] = status[0];
    uint32_t id = thread_id(thread);
    memcpy(status + layout->status_pid, &id, sizeof id);

    uint64_t values[34];
    memcpy(values, regs->r, sizeof regs->r);
    size_t count = arch == ARCH_ARM ? 17 : 34;
    values[arch == ARCH_ARM ? 13 : 31] = regs->sp;
    values[count - 2] = regs->pc;
    values[count - 1] = regs->status;
    unsigned word = arch_word_size(arch);
    for (size_t i = 0; i < count; i++)
        memcpy(status + layout->status_registers + i * word, &values[i], word);
    add_note(notes, "CORE", NT_PRSTATUS, status, layout->status_size);
}

static void add_thread(uint8_t **notes, const Machine *machine, const GuestThread *thread)
{
    const Registers *regs = &thread->regs;
    uint8_t vectors[sizeof regs->vector + 16] = {0};
    memcpy(vectors, regs->vector, sizeof regs->vector);
    add_status(notes, machine, thread);
    if (machine->target.arch == ARCH_ARM) {
        const size_t doubles_size = 32 * sizeof(uint64_t);
        memcpy(vectors + doubles_size, &regs->fpscr, sizeof regs->fpscr);
        add_note(notes, "LINUX", NT_ARM_VFP, vectors, doubles_size + sizeof regs->fpscr);
    } else {
        const uint32_t control[] = {regs->fpscr & FPSR_BITS, regs->fpscr & ~(uint32_t)FPSR_BITS};
        memcpy(vectors + sizeof regs->vector, control, sizeof control);
        add_note(notes, "CORE", NT_FPREGSET, vectors, sizeof vectors);
        add_note(notes, "LINUX", NT_ARM_TLS, &regs->tls, sizeof regs->tls);
    }
}

static void add_process(uint8_t **notes, const Machine *machine)
{
    const Layout *layout = &layouts[machine->target.arch];
    char info[LARGEST_STRUCTURE] = {0};
    uint32_t id = arrlenu(machine->threads) ? thread_id(machine->threads[0]) : 1;
    memcpy(info + layout->info_pid, &id, sizeof id);
    strncpy(info + layout->info_name, basename(machine->target.program), NAME_SIZE - 1);
    strncpy(info + layout->info_name + NAME_SIZE, machine->target.program, ARGUMENTS_SIZE - 1);
    add_note(notes, "CORE", NT_PRPSINFO, info, layout->info_size);
}

/* GDB finds a relocated program and its libraries through this. It lies above the first SP. */
uint8_t *core_auxiliary_vector(Machine *machine)
{
    const Stack *stack = stacks_main(machine->stacks);
    GuestAddr at = stack ? stack_spec(stack)->top : 0;
    unsigned word = arch_word_size(machine->target.arch);
    /* Past argc and the pointers of argv and envp. A program may have zeroed some of those. */
    for (at += word; mem_accessible(machine->memory, at, word, ACCESS_READ); at += word) {
        if (machine_word_at(machine, at) - 1 < GUEST_PAGE_SIZE)
            break;
    }
    uint8_t *vector = NULL;
    size_t words = 2;
    while (words < MAX_AUXV_WORDS && machine_word_at(machine, at + (words - 2) * word) != AT_NULL)
        words += 2;
    size_t size = words * word;
    if (!mem_peek(machine->memory, at, arraddnptr(vector, size), size))
        arrfree(vector);
    return vector;
}

uint8_t *core_notes(Machine *machine, uint32_t crashed)
{
    uint8_t *notes = NULL;
    for (int first = 1; first >= 0; first--) {
        for (size_t i = 0; i < arrlenu(machine->threads); i++) {
            if ((machine->threads[i]->id == crashed) == first)
                add_thread(&notes, machine, machine->threads[i]);
        }
    }
    add_process(&notes, machine);
    uint8_t *vector =
        machine->target.platform->has_dynamic_loader ? core_auxiliary_vector(machine) : NULL;
    if (vector)
        add_note(&notes, "CORE", NT_AUXV, vector, arrlenu(vector));
    arrfree(vector);
    return notes;
}
