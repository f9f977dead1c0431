/* Cortex-M4 implementation of rlnc_kernels.h. Each loop uses all 14 registers and four-register
 * transfers, which compilers do not generate. Symbols are accessed only with `ldr` and `str`,
 * because wider transfers require alignment. */
#include "rlnc/rlnc_kernels.h"

#ifdef __ARM_ARCH_7EM__

#pragma GCC diagnostic ignored "-Wunused-parameter"

/* Register pairs for half a strip: a table's four source strips, and the entry being computed. */
#define A "r4", "r5"
#define B "r6", "r7"
#define C "r8", "r9"
#define D "r10", "r11"
#define SUM "r12", "lr"

#define LOAD_PAIR(base, low, high) \
    "ldr " low ", [" base ", #\\half]\n ldr " high ", [" base ", #\\half + 4]\n"
#define STORE_PAIR(n, low, high) "strd " low ", " high ", [r0, #16 * " #n " + \\half]\n"
#define XOR_PAIRS(x0, x1, y0, y1) "eor r12, " x0 ", " y0 "\n eor lr, " x1 ", " y1 "\n"
#define LOAD(base, ...) LOAD_PAIR(base, __VA_ARGS__)
#define STORE(n, ...) STORE_PAIR(n, __VA_ARGS__)
#define ENTRY(n, ...) XOR_PAIRS(__VA_ARGS__) STORE(n, SUM)

/* r0: tables, r1: source, r2: stride, r3: group_count, then the remaining table count. */
__attribute__((naked)) void rlnc_build_tables(rlnc_strip *tables, const uint8_t *source,
                                              uint32_t stride, uint32_t group_count) {
    __asm__("push {r4-r11, lr}\n"
            "lsls r3, #2\n"
            "1:\n"
            ".irp half, 0, 8\n"
            "add r7, r1, r2, lsl #2\n add r9, r1, r2, lsl #3\n add r11, r7, r2, lsl #3\n"
            LOAD("r1", A) LOAD("r7", B) LOAD("r9", C) LOAD("r11", D)
            "mov lr, #0\n" STORE(0, "lr", "lr")
            STORE(1, A) STORE(2, B) STORE(4, C) STORE(8, D)
            ENTRY(3, A, B) ENTRY(7, SUM, C) ENTRY(6, SUM, A) ENTRY(14, SUM, D)
            ENTRY(15, SUM, A) ENTRY(11, SUM, C) ENTRY(10, SUM, A)
            ENTRY(9, A, D) ENTRY(13, SUM, C) ENTRY(12, SUM, A) ENTRY(5, A, C)
            ".endr\n"
            "add r0, #256\n add r1, r2\n subs r3, #1\n"
            "tst r3, #3\n bne 1b\n"
            "add r1, r1, r2, lsl #3\n add r1, r1, r2, lsl #2\n" /* advance to the next group */
            "cmp r3, #0\n bne 1b\n"
            "pop {r4-r11, pc}\n");
}

#define ADD_TO_BUCKET \
    "ldm lr, {r8-r11}\n eor r8, r4\n eor r9, r5\n eor r10, r6\n eor r11, r7\n stm lr, {r8-r11}\n"

/* r0: buckets, r1: source, r2: stride, r3: count, then a coefficient, r12: coefficients. */
__attribute__((naked)) void rlnc_add_to_buckets(rlnc_strip *buckets, const uint8_t *source,
                                                uint32_t stride, uint32_t count,
                                                const uint8_t *coefficients) {
    __asm__("ldr r12, [sp]\n"
            "push {r4-r11, lr}\n"
            "add r0, #256\n"
            "subs r3, #1\n orr r2, r2, r3, lsl #16\n" /* pack count into the high half of r2 */
            "1: ldrb r3, [r12], #1\n"
            "ldr r4, [r1]\n ldr r5, [r1, #4]\n ldr r6, [r1, #8]\n ldr r7, [r1, #12]\n"
            "orn lr, r3, #15\n add lr, r0, lr, lsl #4\n" ADD_TO_BUCKET /* low nibble - 16 */
            "bic lr, r3, #15\n add lr, r0\n" ADD_TO_BUCKET
            "uxtah r1, r1, r2\n subs r2, #0x10000\n bcs 1b\n"
            "pop {r4-r11, pc}\n");
}

#define ADD_ENTRY(pair, rotation)                                      \
    "uxtah r8, r1, " pair ", ror #" #rotation "\n ldm r8, {r8-r11}\n" \
    "eor r4, r8\n eor r5, r9\n eor r6, r10\n eor r7, r11\n"

/* uadd8 sets a GE flag for each byte that overflows; sel reduces those bytes by the polynomial. */
#define MULTIPLY_BY_2(r) \
    "uadd8 " r ", " r ", " r "\n eor r8, " r ", #0x1D1D1D1D\n sel " r ", r8, " r "\n"

/* r1: tables, r2: offsets, r3: group_count, r4-r7: sum, r12: end of this plane's offsets. */
__attribute__((naked)) void rlnc_sum_bit_planes(void *sum, const rlnc_strip *tables,
                                                const rlnc_offset_pair *offsets,
                                                uint32_t group_count) {
    __asm__("add r12, r2, r3, lsl #6\n"
            "push {r0, r4-r12, lr}\n" /* [sp] = sum, [sp + 36] = end of all offsets */
            "movs r4, #0\n movs r5, #0\n movs r6, #0\n movs r7, #0\n"
            "b 2f\n"
            "1:\n" MULTIPLY_BY_2("r4") MULTIPLY_BY_2("r5") MULTIPLY_BY_2("r6") MULTIPLY_BY_2("r7")
            "2: add r12, r2, r3, lsl #3\n"
            "3: ldrd r0, lr, [r2], #8\n"
            ADD_ENTRY("r0", 0) ADD_ENTRY("r0", 16) ADD_ENTRY("lr", 0) ADD_ENTRY("lr", 16)
            "cmp r2, r12\n bne 3b\n"
            "ldr r0, [sp, #36]\n cmp r2, r0\n bne 1b\n"
            "pop {r0}\n str r4, [r0]\n str r5, [r0, #4]\n str r6, [r0, #8]\n str r7, [r0, #12]\n"
            "pop {r4-r12, pc}\n");
}

#endif
