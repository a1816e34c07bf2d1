/* Reads and checks a Luma3DS dump. */
#include "core/explain/postmortem/luma_dump.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

typedef struct Header {
    uint32_t magic[2];
    uint16_t minor, major;
    uint16_t processor, core;
    uint32_t exception;
    uint32_t total_size, registers_size, code_size, stack_size, extra_size;
} Header;

typedef struct SavedRegisters {
    uint32_t r[13], sp, lr, pc, cpsr;
    uint32_t dfsr, ifsr, far, fpexc;
} SavedRegisters;

enum {
    LARGEST_FILE = 32 * 1024,
    ARM11 = 11,
    NAME_SIZE = 8,
    LONG_CODE = 96,
};

static bool check_header(const Header *header, size_t size, const char *name, Failure *failure)
{
    if (header->major != 1 || header->minor < 2)
        return fail(failure, STATUS_CANNOT_LOAD,
                    "%s: a dump of version %u.%u, where 1.2 or a later 1.x is needed", name,
                    header->major, header->minor);
    if (header->processor != ARM11)
        return fail(failure, STATUS_CANNOT_LOAD,
                    "%s: a dump of the ARM%u, but programs run on the ARM11", name,
                    header->processor);
    if (header->exception >= LUMA_EXCEPTION_COUNT ||
        header->registers_size < sizeof(SavedRegisters) || header->code_size > LUMA_MAX_CODE ||
        header->stack_size > LUMA_MAX_STACK)
        return fail(failure, STATUS_CANNOT_LOAD, "%s: the dump's header is damaged", name);
    uint64_t needed = sizeof *header + (uint64_t)header->registers_size + header->code_size +
                      header->stack_size + header->extra_size;
    return needed <= size || fail(failure, STATUS_CANNOT_LOAD, "%s: the dump is cut short", name);
}

static void take_registers(const uint8_t *data, LumaDump *dump)
{
    SavedRegisters saved;
    memcpy(&saved, data, sizeof saved);
    for (size_t i = 0; i < COUNT_OF(saved.r); i++)
        dump->regs.r[i] = saved.r[i];
    dump->regs.r[ARM_LR] = saved.lr;
    dump->regs.sp = saved.sp;
    dump->regs.pc = saved.pc;
    dump->regs.status = saved.cpsr;
    dump->data_status = saved.dfsr;
    dump->fetch_status = saved.ifsr;
    dump->data_address = saved.far;
    dump->fpexc = saved.fpexc;
}

/*
 * The code ends with the faulting instruction. The plugin loader's fork doubled its length and put
 * that instruction in the middle, as did v13.0 and v13.0.1, which merged the fork. v13.0.2 moved it
 * back to the end, but kept both the length and the format's version, 1.3.
 */
static void locate_code(const Header *header, LumaDump *dump)
{
    const GuestAddr next = dump->regs.pc + (dump->regs.status & CPSR_THUMB ? 2 : 4);
    const uint32_t ending = next - header->code_size, centred = next - LONG_CODE / 2;
    const bool is_long = header->code_size == LONG_CODE;
    dump->code_address = is_long && header->minor == 2 ? centred : ending;
    dump->other_code_address = is_long && header->minor <= 3 ? centred : ending;
}

bool luma_dump_parse(const uint8_t *data, size_t size, const char *name, LumaDump *dump,
                     Failure *failure)
{
    Header header = {0};
    memcpy(&header, data, min_u64(size, sizeof header));
    if (header.magic[0] != 0xdeadc0de || header.magic[1] != 0xdeadcafe)
        return fail(failure, STATUS_CANNOT_LOAD, "%s: not a Luma3DS crash dump", name);
    if (size < sizeof header)
        return fail(failure, STATUS_CANNOT_LOAD, "%s: the dump is cut short", name);
    if (!check_header(&header, size, name, failure))
        return false;

    *dump = (LumaDump){.exception = header.exception,
                       .code_size = header.code_size,
                       .stack_size = header.stack_size};
    take_registers(data += sizeof header, dump);
    memcpy(dump->code, data += header.registers_size, header.code_size);
    memcpy(dump->stack, data += header.code_size, header.stack_size);
    if (header.extra_size >= NAME_SIZE + sizeof dump->title_id) {
        memcpy(dump->process, data += header.stack_size, NAME_SIZE);
        memcpy(&dump->title_id, data + NAME_SIZE, sizeof dump->title_id);
    }
    locate_code(&header, dump);
    return true;
}

bool luma_dump_read(const char *path, LumaDump *dump, Failure *failure)
{
    uint8_t data[LARGEST_FILE];
    FILE *file = fopen(path, "rbe");
    size_t size = file ? fread(data, 1, sizeof data, file) : 0;
    int error = !file || ferror(file) ? errno : 0;
    if (file)
        (void)fclose(file);
    if (error)
        return fail(failure, error == ENOENT ? STATUS_NO_SUCH_FILE : STATUS_CANNOT_LOAD, "%s: %s",
                    path, strerror(error));
    return luma_dump_parse(data, size, path, dump, failure);
}
