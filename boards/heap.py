"""Imports the firmware so that its long-lived objects do not fragment the heap."""

import gc

_NURSERY_BYTES = 12288
_IMPORT_GC_THRESHOLD_BYTES = 2048


def preload_modules() -> None:
    """Import the modules that the build has listed in `_preload`, the native module first."""
    # An allocation scans the heap from its lowest address, at about one instruction per 2 bytes.
    # Reserve that region (the nursery) for short-lived objects while long-lived ones are allocated.
    gc.collect()
    nursery = [bytearray(_NURSERY_BYTES)]
    gc.threshold(_IMPORT_GC_THRESHOLD_BYTES)
    try:
        __import__("_preload")
    finally:
        gc.threshold(-1)
    gc.collect()
    nursery[0] = bytearray()
