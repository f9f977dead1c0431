"""NVIC control of SWI2_EGU2, the interrupt with which the SoftDevice signals its events."""

from machine import mem32
from micropython import const

BLE_IRQ_MASK = const(1 << 22)

_NVIC_ISER0 = const(0xE000E100)
_NVIC_ICER0 = const(0xE000E180)
_NVIC_ISPR0 = const(0xE000E200)
_NVIC_ICPR0 = const(0xE000E280)


def mask_ble_irq() -> None:
    """Stop the port's handler from running. The interrupt can still become pending."""
    mem32[_NVIC_ICER0] = BLE_IRQ_MASK


def unmask_ble_irq() -> None:
    mem32[_NVIC_ISER0] = BLE_IRQ_MASK


def set_ble_irq_pending() -> None:
    mem32[_NVIC_ISPR0] = BLE_IRQ_MASK


def clear_pending_ble_irq() -> bool:
    """Clear the masked interrupt's pending state, and return whether it was pending."""
    if not mem32[_NVIC_ISPR0] & BLE_IRQ_MASK:
        return False
    mem32[_NVIC_ICPR0] = BLE_IRQ_MASK
    return True
