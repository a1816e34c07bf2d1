/* What GDB reads to learn about the target: its registers, its threads and its files. */
#include "frontend/gdb/stub.h"

#include "core/base/containers.h"
#include "core/explain/inspect/thread_block.h"
#include "core/explain/postmortem/core_notes.h"
#include "core/program/symbols/module.h"

#include <endian.h>
#include <gelf.h>
#include <inttypes.h>
#include <limits.h>

/* Replies with the part of an object that the request asks for, and frees the object. */
static void reply_with_part(Stub *stub, Reader *request, uint8_t *object)
{
    size_t size = arrlenu(object);
    uint64_t offset = min_u64(packet_number(request), size);
    packet_expect(request, ',');
    uint64_t length = min_u64(packet_number(request), min_u64(size - offset, LARGEST_PACKET / 4));
    if (request_is_whole(request)) {
        arrput(stub->reply, offset + length < size ? 'm' : 'l');
        packet_put_binary(&stub->reply, length ? object + offset : NULL, length);
    }
    arrfree(object);
}

/*
 * The lanes of a vector register, under the names in GDB's own descriptions: $q0.u32 on ARM, and
 * $v0.s.u on AArch64.
 */
static void put_vector_type(uint8_t **xml, Arch arch)
{
    static const char *const reals[] = {NULL, "ieee_half", "ieee_single", "ieee_double", NULL};
    static const char lanes[] = "bhsdq";
    uint8_t *fields = NULL;
    for (int i = 0; lanes[i]; i++) {
        const Phrase types[] = {phrase("uint%d", 8 << i), phrase("int%d", 8 << i),
                                phrase("%s", reals[i] ? reals[i] : "")};
        int count = reals[i] ? 3 : 2;
        for (int j = 0; j < count; j++)
            packet_put(xml, "<vector id='v%c%c' type='%s' count='%d'/>", lanes[i], "usf"[j],
                       types[j].text, 16 >> i);
        packet_put(xml, "<union id='vn%c'>", lanes[i]);
        for (int j = 0; j < count; j++) {
            packet_put(xml, "<field name='%c' type='v%c%c'/>", "usf"[j], lanes[i], "usf"[j]);
            if (arch == ARCH_ARM && "usf"[j] != 's' && lanes[i] != 'q')
                packet_put(&fields, "<field name='%c%d' type='v%c%c'/>", "usf"[j], 8 << i, lanes[i],
                           "usf"[j]);
        }
        packet_put(xml, "</union>");
        if (arch == ARCH_AARCH64)
            packet_put(&fields, "<field name='%c' type='vn%c'/>", lanes[i], lanes[i]);
    }
    packet_put(xml, "<union id='lanes'>%.*s</union>", (int)arrlen(fields), (const char *)fields);
    arrfree(fields);
}

static const char status_type[] =
    "<flags id='status' size='4'><field name='V' start='28' end='28'/>"
    "<field name='C' start='29' end='29'/><field name='Z' start='30' end='30'/>"
    "<field name='N' start='31' end='31'/></flags>";

static const char *register_type(const RegisterInfo *info, Arch arch)
{
    static const char *const types[] = {
        [REGISTER_INTEGER] = "int",           [REGISTER_DATA_POINTER] = "data_ptr",
        [REGISTER_CODE_POINTER] = "code_ptr", [REGISTER_FLOAT] = "ieee_double",
        [REGISTER_VECTOR] = "lanes",
    };
    if (arch == ARCH_AARCH64 && info->offset == offsetof(Registers, status))
        return "status";
    return info->name[0] == 'r' ? "uint32" : types[info->kind];
}

static uint8_t *target_description(const Stub *stub)
{
    static const char *const features[][REGISTERS_ALIAS + 1] = {
        [ARCH_ARM] = {"arm.core", "arm.vfp", "arm.tls", [REGISTERS_ALIAS] = "arm.neon"},
        [ARCH_AARCH64] = {"aarch64.core", "aarch64.fpu", "aarch64.tls", "aarch64.pauth"},
    };
    const Target *target = &stub->machine->target;
    uint8_t *xml = NULL;
    packet_put(&xml,
               "<?xml version='1.0'?><!DOCTYPE target SYSTEM 'gdb-target.dtd'><target>"
               "<architecture>%s</architecture><osabi>%s</osabi>",
               target->arch == ARCH_ARM ? "arm" : "aarch64", target->platform->gdb_osabi);
    for (size_t i = 0; i < arrlenu(stub->registers); i++) {
        const RegisterInfo *info = &stub->registers[i];
        bool is_first = !i || info[-1].group != info->group;
        if (is_first)
            packet_put(&xml, "%s<feature name='org.gnu.gdb.%s'>", i ? "</feature>" : "",
                       features[target->arch][info->group]);
        if (!i && target->arch == ARCH_AARCH64)
            packet_put(&xml, "%s", status_type);
        if (is_first && info->kind == REGISTER_VECTOR)
            put_vector_type(&xml, target->arch);
        packet_put(&xml, "<reg name='%s' bitsize='%u' type='%s'%s/>", info->name, 8 * info->size,
                   register_type(info, target->arch),
                   info->kind == REGISTER_VECTOR    ? " group='vector'"
                   : info->group == REGISTERS_FLOAT ? " group='float'"
                                                    : "");
    }
    packet_put(&xml, "</feature></target>");
    return xml;
}

void serve_features(Stub *stub, Reader *request)
{
    if (packet_accept(request, "target.xml:"))
        reply_with_part(stub, request, target_description(stub));
    else
        packet_put(&stub->reply, "E00");
}

void serve_thread_list(Stub *stub, Reader *request)
{
    uint8_t *xml = NULL;
    packet_put(&xml, "<?xml version='1.0'?><threads>");
    for (size_t i = 0; i < arrlenu(stub->machine->threads); i++) {
        const GuestThread *thread = stub->machine->threads[i];
        packet_put(&xml, "<thread id='%s'%s", stub_thread_id(stub, thread->id).text,
                   *thread->name ? " name='" : "");
        for (const char *at = thread->name; *at; at++)
            packet_put(&xml, "&#%d;", *at >= ' ' && *at <= '~' ? *at : '?');
        packet_put(&xml, "%s/>", *thread->name ? "'" : "");
    }
    packet_put(&xml, "</threads>");
    reply_with_part(stub, request, xml);
}

void serve_auxv(Stub *stub, Reader *request)
{
    reply_with_part(stub, request, core_auxiliary_vector(stub->machine));
}

/* The file that was loaded `index`th, or NULL. */
static Module *module_numbered(const Stub *stub, uint64_t index, GuestAddr *bias)
{
    GuestAddr address;
    return symbols_module_address(stub->machine->symbols, index, &address)
               ? symbols_module_at(stub->machine->symbols, address, bias)
               : NULL;
}

void serve_program_name(Stub *stub, Reader *request)
{
    GuestAddr bias;
    const Module *program = module_numbered(stub, 0, &bias);
    uint8_t *name = NULL;
    if (!packet_accept(request, ":")) {
        packet_number(request);
        packet_expect(request, ':');
    }
    if (!program) { /* as with a 3DSX that has no ELF beside it */
        reply_status(stub, false);
        return;
    }
    packet_put(&name, "%s", module_path(program));
    reply_with_part(stub, request, name);
}

/* GDB relocates a Linux program by its auxiliary vector. */
void serve_offsets(Stub *stub, Reader *request)
{
    (void)request;
    GuestAddr bias;
    if (!stub->machine->target.platform->has_dynamic_loader && module_numbered(stub, 0, &bias))
        packet_put(&stub->reply, "Text=%" PRIx64 ";Data=%" PRIx64 ";Bss=%" PRIx64, bias, bias,
                   bias);
}

/* The file is given by its entry in the loader's list, which starts with its bias. */
void serve_tls_address(Stub *stub, Reader *request)
{
    const GuestThread *thread = debugger_thread(stub->debugger, packet_thread(request));
    packet_expect(request, ',');
    uint64_t offset = packet_number(request);
    packet_expect(request, ',');
    GuestAddr entry = packet_number(request);
    GuestAddr bias = machine_word_at(stub->machine, entry);
    GuestAddr block;
    if (!entry)
        module_numbered(stub, 0, &bias);
    if (request_is_whole(request) && thread && thread_block_of(stub->machine, thread, bias, &block))
        packet_put(&stub->reply, "%" PRIx64, block + offset);
    else
        reply_status(stub, false);
}

/*
 * GDB reads the program and its libraries through us, so it needs no sysroot, and no files beside
 * a recording. Only ELF files that the guest has loaded can be opened. A descriptor is the number
 * of one, counted from 1.
 */

enum {
    GDB_ENOENT = 2,
    GDB_EBADF = 9,
    GDB_EROFS = 30,
};

/* Whether it is the library that the guest's loader knows by `path`. */
static bool is_listed_as(const Stub *stub, GuestAddr bias, const char *path)
{
    Machine *machine = stub->machine;
    const uint64_t word = arch_word_size(machine->target.arch);
    const unsigned most_libraries = 4096;
    Symbol list;
    GuestAddr entry = symbols_find(machine->symbols, "_r_debug", &list)
                          ? machine_word_at(machine, list.address + word)
                          : 0;
    for (unsigned i = 0; entry && i < most_libraries; i++) {
        char name[PATH_MAX];
        if (machine_word_at(machine, entry) == bias)
            return mem_read_string(machine->memory, machine_word_at(machine, entry + word), name,
                                   sizeof name) > 0 &&
                   strcmp(name, path) == 0;
        entry = machine_word_at(machine, entry + 3 * word);
    }
    return false;
}

/* GDB opens the loader before that has made its list. */
static bool is_loader(const Stub *stub, size_t index, const char *path)
{
    GuestAddr bias;
    const Module *program = module_numbered(stub, 0, &bias);
    GElf_Phdr header;
    for (int i = 0; index == 1 && program && gelf_getphdr(module_elf(program), i, &header); i++) {
        if (header.p_type != PT_INTERP)
            continue;
        Elf_Data *name = elf_getdata_rawchunk(module_elf(program), (int64_t)header.p_offset,
                                              header.p_filesz, ELF_T_BYTE);
        return name && name->d_size > strlen(path) &&
               memcmp(name->d_buf, path, strlen(path) + 1) == 0;
    }
    return false;
}

/* The descriptor of /proc/1/maps. A loaded file's is its index plus one. */
enum {
    MAPS_DESCRIPTOR = 1 << 20
};

/* As `info proc mappings` parses it. It is made from the machine, so it works in a replay too. */
static void list_mappings(Stub *stub)
{
    GuestMemory *memory = stub->machine->memory;
    arrfree(stub->maps);
    for (const Region *region = mem_region_at_or_after(memory, 0); region;
         region = mem_region_at_or_after(memory, region->end)) {
        if (region->kind == REGION_GUARD)
            continue;
        const char *name = region->name ? region->name : "";
        const bool is_plain = !*name || *name == '/' || *name == '[';
        packet_put(&stub->maps,
                   "%08" PRIx64 "-%08" PRIx64 " %c%c%c%c %08" PRIx64 " 00:00 0 %s%.*s%s\n",
                   region->start, region->end, region->permissions & ACCESS_READ ? 'r' : '-',
                   region->permissions & ACCESS_WRITE ? 'w' : '-',
                   region->permissions & ACCESS_FETCH ? 'x' : '-', region->shared ? 's' : 'p',
                   region->file_offset, is_plain ? "" : "[", (int)strcspn(name, "\n"), name,
                   is_plain ? "" : "]");
    }
}

void serve_open(Stub *stub, Reader *request)
{
    packet_hex_bytes(request, &stub->bytes);
    arrput(stub->bytes, '\0');
    packet_expect(request, ',');
    bool writes = packet_number(request) != 0;
    packet_expect(request, ',');
    packet_number(request); /* the mode */
    const char *path = (const char *)stub->bytes;
    if (!writes &&
        (strcmp(path, "/proc/1/maps") == 0 || strcmp(path, "/proc/1/task/1/maps") == 0)) {
        list_mappings(stub);
        packet_put(&stub->reply, "F%x", MAPS_DESCRIPTOR);
        return;
    }
    GuestAddr address;
    for (size_t i = 0; !writes && symbols_module_address(stub->machine->symbols, i, &address);
         i++) {
        GuestAddr bias;
        const Module *module = module_numbered(stub, i, &bias);
        if (module && (strcmp(module_path(module), path) == 0 || is_listed_as(stub, bias, path) ||
                       is_loader(stub, i, path))) {
            packet_put(&stub->reply, "F%zx", i + 1);
            return;
        }
    }
    packet_put(&stub->reply, "F-1,%x", writes ? GDB_EROFS : GDB_ENOENT);
}

/* NULL after replying with an error. */
static const char *take_file(Stub *stub, Reader *request, size_t *size)
{
    GuestAddr bias;
    const uint64_t descriptor = packet_number(request);
    if (descriptor == MAPS_DESCRIPTOR && stub->maps) {
        *size = arrlenu(stub->maps);
        return (const char *)stub->maps;
    }
    const Module *module = module_numbered(stub, descriptor - 1, &bias);
    const char *bytes = module ? elf_rawfile(module_elf(module), size) : NULL;
    if (!bytes)
        packet_put(&stub->reply, "F-1,%x", GDB_EBADF);
    return bytes;
}

static void reply_with_data(Stub *stub, const void *data, size_t size)
{
    packet_put(&stub->reply, "F%zx;", size);
    packet_put_binary(&stub->reply, data, size);
}

void serve_read(Stub *stub, Reader *request)
{
    size_t size = 0;
    const char *bytes = take_file(stub, request, &size);
    packet_expect(request, ',');
    uint64_t count = min_u64(packet_number(request), LARGEST_PACKET / 2 - sizeof "F0000;");
    packet_expect(request, ',');
    uint64_t offset = min_u64(packet_number(request), size);
    if (bytes)
        reply_with_data(stub, bytes + offset, min_u64(count, size - offset));
}

/* The protocol's struct stat is big-endian, with no padding. */
void serve_status(Stub *stub, Reader *request)
{
    enum {
        MODE = 2,
        SIZE_HIGH = 7,
        SIZE_LOW,
        WORDS = 16,
        READABLE_FILE = 0100444
    };
    size_t size = 0;
    if (!take_file(stub, request, &size))
        return;
    const uint32_t status[WORDS] = {[MODE] = htobe32(READABLE_FILE),
                                    [SIZE_HIGH] = htobe32((uint64_t)size >> 32),
                                    [SIZE_LOW] = htobe32(size)};
    reply_with_data(stub, status, sizeof status);
}

void serve_close(Stub *stub, Reader *request)
{
    size_t size;
    if (take_file(stub, request, &size))
        packet_put(&stub->reply, "F0");
}
