"""Builds the firmware for MicroPython, from a checkout or an installed wheel."""
