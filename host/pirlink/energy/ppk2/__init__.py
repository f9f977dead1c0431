"""A driver for the Nordic Power Profiler Kit II (PPK2)."""
