/* The stock XIAO image's layout (MicroPython, ports/nrf/boards/memory.ld and s140_7.3.0.ld). */
MEMORY {
    FLASH : ORIGIN = 0x27000, LENGTH = 0x74000 - 0x27000
    RAM : ORIGIN = 0x2000E000, LENGTH = 0x20040000 - 0x2000E000
}

ENTRY(Reset_Handler)

SECTIONS {
    .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) . = ALIGN(4); } >FLASH
    .data : { data_start = .; *(.data*) . = ALIGN(4); data_end = .; } >RAM AT>FLASH
    .bss (NOLOAD) : { bss_start = .; *(.bss*) *(COMMON) bss_end = .; } >RAM
    /DISCARD/ : { *(.ARM.exidx*) }
}

board = 0x800;
data_load_start = LOADADDR(.data);
stack_top = ORIGIN(RAM) + LENGTH(RAM);
heap_end = stack_top - 8K;
/* The stock image has more static data than this one, so its heap size is set here. */
heap_start = heap_end - 170K;
ASSERT(bss_end <= heap_start, "the static data overlaps the heap")
