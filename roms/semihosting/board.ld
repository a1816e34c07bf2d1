/* The memory of the board that the picolibc ROMs are linked for. */
__flash = 0x10000000;
__flash_size = 1M;
__ram_size = 1M;
__stack_size = 16K;
INCLUDE picolibc.ld
