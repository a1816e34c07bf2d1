#include "core/program/elf/attributes.h"
#include "core/program/elf/elf.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

typedef struct Image {
    Elf32_Ehdr header;
    Elf32_Phdr segments[3];
    uint8_t bytes[0x4000];
} Image;

static uint8_t byte_at(size_t offset)
{
    return (uint8_t)(1 + offset % 251);
}

/* Text; data that shares its last page and has bss; and a segment off its page's offset. */
static Image sample(void)
{
    Image image = {
        .header = {.e_ident = {ELFMAG0, 'E', 'L', 'F', ELFCLASS32, ELFDATA2LSB, EV_CURRENT},
                   .e_type = ET_EXEC,
                   .e_machine = EM_ARM,
                   .e_version = EV_CURRENT,
                   .e_entry = 0x10101,
                   .e_phoff = sizeof(Elf32_Ehdr),
                   .e_phentsize = sizeof(Elf32_Phdr),
                   .e_phnum = 3},
        .segments = {{PT_LOAD, 0, 0x10000, 0, 0x1200, 0x1200, PF_R | PF_X, 4},
                     {PT_LOAD, 0x2300, 0x11300, 0, 0xe00, 0x3000, PF_R | PF_W, 4},
                     {PT_LOAD, 0x0404, 0x20000, 0, 0x1100, 0x1200, PF_R, 4}},
    };
    for (size_t i = offsetof(Image, bytes); i < sizeof image; i++)
        ((uint8_t *)&image)[i] = byte_at(i);
    return image;
}

static ElfFile *open_image(const Image *image, size_t size, Failure *failure)
{
    int fd = memfd_create("image", 0);
    cr_assert_eq(write(fd, image, size), (ssize_t)size);
    char path[32];
    (void)snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    ElfFile *file = elf_file_open(path, failure);
    close(fd);
    return file;
}

Test(elf, every_byte_of_every_segment_lands_in_place)
{
    const GuestAddr bias = 0x400000;
    Image image = sample();
    Failure failure;
    ElfFile *file = open_image(&image, sizeof image, &failure);
    cr_assert_not_null(file, "%s", failure.message);
    cr_expect_eq(file->program_headers, 0x10000 + sizeof(Elf32_Ehdr));
    cr_expect_eq(file->end, 0x22000);
    GuestMemory *memory = mem_create((MemoryOptions){ADDRESS_BITS_ARM, .allows_direct = true});
    cr_assert(elf_file_map(file, memory, bias, GUEST_PAGE_SIZE, &failure), "%s", failure.message);
    elf_file_close(file);

    for (size_t i = 0; i < COUNT_OF(image.segments); i++) {
        const Elf32_Phdr *segment = &image.segments[i];
        uint8_t expected[0x3000] = {0};
        uint8_t actual[0x3000];
        memcpy(expected, (uint8_t *)&image + segment->p_offset, segment->p_filesz);
        cr_assert(mem_read(memory, bias + segment->p_vaddr, actual, segment->p_memsz));
        cr_expect_arr_eq(actual, expected, segment->p_memsz, "segment %zu", i);
    }
    cr_expect_eq(mem_region_at(memory, bias + 0x10000)->permissions, PERM_RX);
    cr_expect_eq(mem_region_at(memory, bias + 0x11000)->permissions, PERM_RWX);
    cr_expect_eq(mem_region_at(memory, bias + 0x14000)->permissions, PERM_RW);
    cr_expect_null(mem_region_at(memory, bias + 0x15000));
    mem_destroy(memory);
}

static void expect_refusal(const Image *image, size_t size, const char *words)
{
    Failure failure;
    cr_assert_null(open_image(image, size, &failure), "%s", words);
    cr_expect_eq(failure.status, STATUS_CANNOT_LOAD);
    cr_expect_not_null(strstr(failure.message, words), "%s", failure.message);
}

#define EXPECT_REFUSAL_AFTER(change, words)                                                        \
    do {                                                                                           \
        Image image = sample();                                                                    \
        image.change;                                                                              \
        expect_refusal(&image, sizeof image, words);                                               \
    } while (0)

Test(elf, a_bad_file_is_refused_with_its_cause)
{
    EXPECT_REFUSAL_AFTER(header.e_ident[0] = '#', "not an ELF file");
    EXPECT_REFUSAL_AFTER(header.e_machine = EM_X86_64, "built for x86-64");
    EXPECT_REFUSAL_AFTER(header.e_type = ET_REL, "link it first");
    EXPECT_REFUSAL_AFTER(header.e_phnum = 0, "nothing to load");
    EXPECT_REFUSAL_AFTER(segments[1].p_vaddr = 0x11000, "overlap");
    EXPECT_REFUSAL_AFTER(segments[2].p_memsz = 0xfffff000, "outside the address space");
    EXPECT_REFUSAL_AFTER(segments[0].p_filesz = 0, "separate debug file");

    Image image = sample();
    expect_refusal(&image, 0, "empty");
    static const size_t cuts[] = {4, 51, 52, 100, 0x30ff};
    for (size_t i = 0; i < COUNT_OF(cuts); i++)
        expect_refusal(&image, cuts[i], "truncated");
    image.header = (Elf32_Ehdr){.e_ident = {ELFMAG0, 'E', 'L', 'F', ELFCLASS32, ELFDATA2MSB, 1},
                                .e_machine = EM_ARM << 8};
    expect_refusal(&image, sizeof image, "big-endian");

    Failure failure;
    cr_expect_null(elf_file_open(ROM_DIR "/absent", &failure));
    cr_expect_eq(failure.status, STATUS_NO_SUCH_FILE);
    cr_expect_null(elf_file_open(ROM_DIR, &failure));
    cr_expect_not_null(strstr(failure.message, "is a directory"));
}

Test(elf, damaged_headers_load_or_fail_cleanly)
{
    unsigned seed = 1;
    for (int round = 0; round < 300; round++) {
        Image image = sample();
        for (int i = 0; i < 3; i++)
            ((uint8_t *)&image)[rand_r(&seed) % offsetof(Image, bytes)] = (uint8_t)rand_r(&seed);
        Failure failure = {0};
        ElfFile *file = open_image(&image, sizeof image, &failure);
        GuestMemory *memory = mem_create((MemoryOptions){ADDRESS_BITS_ARM, .allows_direct = true});
        if (!file || !elf_file_map(file, memory, 0, GUEST_PAGE_SIZE, &failure))
            cr_expect_eq(failure.status, STATUS_CANNOT_LOAD);
        mem_destroy(memory);
        elf_file_close(file);
    }
}

Test(elf, the_default_core_is_the_oldest_that_the_attributes_allow)
{
    static const struct {
        const char *tags, *core;
    } cases[] = {
        {"\5name\0\6\4", "arm926"},          {"\5name\0\6\4\12\2", "arm1176"},
        {"\5name\0\6\11", "arm1176"},        {"\5name\0\6\12\12\4", "cortex-a8"},
        {"\5name\0\6\12\52\1", "cortex-a9"}, {"\5name\0\6\12\54\2", "cortex-a7"},
        {"\5name\0\6\16", "cortex-a53"},     {"\5name\0\6\16\14\4", "cortex-a76"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        uint8_t size = (uint8_t)(6 + strlen(cases[i].tags + 6));
        uint8_t section[32] = {'A', 15 + size, 0, 0, 0, 'a', 'e', 'a', 'b', 'i', 0, 1, 5 + size};
        memcpy(section + 16, cases[i].tags, size);
        ArmAttributes attributes;
        cr_assert(arm_attributes_parse((Bytes){section, 16U + size}, &attributes));
        cr_expect_str_eq(cpu_model_oldest_with(attributes.features)->name, cases[i].core);
        cr_expect_not(arm_attributes_parse((Bytes){section, 15U + size}, &attributes));
    }

    Image image = sample();
    Failure failure;
    const char *reason;
    ElfFile *file = open_image(&image, sizeof image, &failure);
    cr_expect_str_eq(elf_file_default_cpu(file, &reason)->name, "cortex-a7");
    elf_file_close(file);
}
