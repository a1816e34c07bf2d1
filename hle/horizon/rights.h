/* What the system gives a process. A CIA's or CXI's header says so, and Luma3DS for a 3DSX. */
#pragma once

#include "hle/run/horizon_options.h"

enum {
    SERVICE_NAME_SIZE = 8,
    MAX_LISTED_SERVICES = 34,
    HARDWARE_REGISTERS_START = 0x1ec00000,
    HARDWARE_REGISTERS_SIZE = 0x400000,
};

typedef struct Rights {
    uint32_t memory;      /* bytes for the program, its image included */
    uint32_t memory_mode; /* the system's number for that size */
    uint32_t stack_size;  /* of the stack that the program starts on */
    int main_priority;
    uint32_t handles;
    uint32_t most_core_1_percent; /* that APT_SetAppCpuTimeLimit accepts */
    bool one_thread_on_core_1;
    bool may_use_core_2;
    bool may_write_vram;
    bool may_write_status_page;
    bool may_use_registers; /* those of the hardware, which are then mapped for it */
    bool starts_fast;       /* at a New 3DS's 804 MHz */
    bool lists_services;    /* if not, it may open any */
    char services[MAX_LISTED_SERVICES][SERVICE_NAME_SIZE];
} Rights;

/* Those of a 3DSX or an ELF file. */
Rights rights_of_homebrew(ConsoleModel model);

/* False for a number that is no memory mode. */
bool rights_set_memory_mode(Rights *rights, uint32_t mode);
