"""The node firmware: signal analysis, policies, link and wire format.

The package runs unchanged under CPython and MicroPython, and uses no hardware, clock or I/O.
"""
