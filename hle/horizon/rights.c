/* The rights that Luma3DS's loader gives to homebrew, and the sizes of the memory modes. */
#include "hle/horizon/rights.h"

enum {
    USUAL_OLD_MODE = 0,
    USUAL_NEW_MODE = 6
};

bool rights_set_memory_mode(Rights *rights, uint32_t mode)
{
    static const uint8_t megabytes[] = {64, 0, 96, 80, 72, 32, 124, 178, 124};
    rights->memory_mode = mode;
    rights->memory = mode < COUNT_OF(megabytes) ? (uint32_t)megabytes[mode] << 20 : 0;
    return rights->memory != 0;
}

Rights rights_of_homebrew(ConsoleModel model)
{
    Rights rights = {.stack_size = 0x4000,
                     .main_priority = 0x30,
                     .handles = 512,
                     .most_core_1_percent = 89,
                     .may_use_core_2 = true,
                     .may_write_status_page = true,
                     .may_use_registers = true};
    rights_set_memory_mode(&rights, model == MODEL_NEW ? USUAL_NEW_MODE : USUAL_OLD_MODE);
    return rights;
}
