/* A 3DS program: code, constants and data, each from a new page, with the entry point first. */
ENTRY(_start)

PHDRS
{
    code PT_LOAD FLAGS(5);
    constants PT_LOAD FLAGS(4);
    variables PT_LOAD FLAGS(6);
}

SECTIONS
{
    .text 0x00100000 : { KEEP(*(.entry)) *(.text .text.* .glue_7 .glue_7t .v4_bx) } :code

    .rodata ALIGN(4096) : {
        *(.rodata .rodata.*)
        . = ALIGN(4);
        __tdata_align = .;
        LONG(MAX(ALIGNOF(.tdata), ALIGNOF(.tbss)))
    } :constants
    .ARM.extab : { *(.ARM.extab*) }
    .ARM.exidx : { __exidx_start = .; *(.ARM.exidx*) __exidx_end = .; }

    .data ALIGN(4096) : { *(.data .data.* .got .got.plt) } :variables
    .init_array : {
        __preinit_array_start = .;
        __preinit_array_end = .;
        __init_array_start = .;
        KEEP(*(SORT(.init_array.*) .init_array))
        __init_array_end = .;
        __fini_array_start = .;
        KEEP(*(SORT(.fini_array.*) .fini_array))
        __fini_array_end = .;
    }
    .tdata : ALIGN(4) { *(.tdata .tdata.*) }
    .tbss : ALIGN(4) { *(.tbss .tbss.* .tcommon) }
    __tdata_lma = ADDR(.tdata);
    __tdata_lma_end = ADDR(.tdata) + SIZEOF(.tdata);

    .bss : ALIGN(8) {
        *(.bss .bss.* COMMON)
        /* The main thread's variables, with room to align them. */
        . = ALIGN(8);
        __tls_start = .;
        . += ADDR(.tbss) + SIZEOF(.tbss) - ADDR(.tdata) + 2 * MAX(ALIGNOF(.tdata), ALIGNOF(.tbss));
        __tls_end = .;
    }
}
