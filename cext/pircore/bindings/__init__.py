"""Generates the CPython and MicroPython bindings from the prototypes in the C headers."""
