"""Emulated nodes and boards: in process, under the MicroPython Unix port, or on a Cortex-M4."""
