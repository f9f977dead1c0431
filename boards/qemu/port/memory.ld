/* The stack has 8 KiB, as in the nRF52840 images. It is at the lowest RAM address, so that an
 * overflow faults. QEMU reloads every section at each reset, so .data needs no copy loop. */
ENTRY(chip_start)

SECTIONS {
    .text 0 : { KEEP(*(.vectors)) *(.text*) *(.rodata*) }
    .data : { *(.data*) }
    .stack 0x20000000 (NOLOAD) : { stack_bottom = .; . += 8K; stack_top = .; }
    .bss (NOLOAD) : { bss_start = .; *(.bss*) *(COMMON) bss_end = .; }
    /DISCARD/ : { *(.ARM.exidx*) }
}
