"""MicroPython on the desktop."""
