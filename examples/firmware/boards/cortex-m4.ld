/* The memory of the MPS2 board. The stack comes first in RAM, so it cannot grow into the data. */
MEMORY {
    FLASH (rx) : ORIGIN = 0x00000000, LENGTH = 4M
    RAM (rw) : ORIGIN = 0x20000000, LENGTH = 4M
}

ENTRY(board_reset)

SECTIONS {
    .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) } > FLASH
    .ARM.exidx : { *(.ARM.exidx*) } > FLASH
    .stack (NOLOAD) : { board_stack_start = .; . += 512K; board_stack_end = .; } > RAM
    .data : ALIGN(8) { board_data_start = .; *(.data*) board_data_end = .; } > RAM AT > FLASH
    board_data_in_flash = LOADADDR(.data);
    .bss (NOLOAD) : { board_bss_start = .; *(.bss*) *(COMMON) board_bss_end = .; } > RAM
    end = ALIGN(8); /* Where newlib's heap starts. */
}
