"""The Cortex-M4 that QEMU emulates. The directory port/ holds its MicroPython port."""
