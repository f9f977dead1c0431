#include "hardware/softdevice.h"

#define SVC_FIRST 0x10
#define SVC_LAST 0xB7
#define SVC_STUB_BYTES 4
#define SD_SOFTDEVICE_ENABLE 0x10
#define CLOCK_CONFIG_BYTES 4

#ifdef __ARM_ARCH_7EM__
/* An SVC's number is part of its instruction, so this branches into a table of `svc; bx lr` stubs,
 * one for each number from SVC_FIRST to SVC_LAST. The fifth argument is on the stack. */
#define ASM_ARGUMENT __attribute__((unused)) int32_t
__attribute__((naked, noinline)) static int32_t branch_to_svc_stub(ASM_ARGUMENT r0, ASM_ARGUMENT r1,
                                                                   ASM_ARGUMENT r2, ASM_ARGUMENT r3,
                                                                   ASM_ARGUMENT stub_offset) {
    __asm volatile("ldr r12, [sp]\n"
                   "add pc, r12\n" /* PC reads as the address after the nop. */
                   "nop.n\n"
                   ".set .Lsvc_number, 0x10\n"
                   ".rept 0xB7 - 0x10 + 1\n"
                   "svc .Lsvc_number\n"
                   "bx lr\n"
                   ".set .Lsvc_number, .Lsvc_number + 1\n"
                   ".endr\n");
}
#endif

int32_t pir_call_softdevice(int32_t number, int32_t r0, int32_t r1, int32_t r2, int32_t r3) {
#ifdef __ARM_ARCH_7EM__
    if (number >= SVC_FIRST && number <= SVC_LAST) {
        return branch_to_svc_stub(r0, r1, r2, r3, (number - SVC_FIRST) * SVC_STUB_BYTES);
    }
#else
    (void)number, (void)r0, (void)r1, (void)r2, (void)r3;
#endif
    return PIR_INVALID_ARGUMENT;
}

static void ignore_softdevice_fault(void) {}

int32_t pir_enable_softdevice(pir_bytes clock_config) {
    if (clock_config.count != CLOCK_CONFIG_BYTES) {
        return PIR_INVALID_ARGUMENT;
    }
    return pir_call_softdevice(SD_SOFTDEVICE_ENABLE, (int32_t)(uintptr_t)clock_config.data,
                               (int32_t)(uintptr_t)ignore_softdevice_fault, 0, 0);
}
