"""Conventions that pirlink's EDF reader and writer share for data that EDF has no field for."""

from datetime import datetime

# EDF's earliest date represents an unknown or withheld start time.
UNKNOWN_START_TIME = datetime(1985, 1, 1)
# The label of a signal that is added to the signal with the given number, from 1.
LOW_BITS_LABEL = "low bits of {}"
EQUIPMENT_CODE = "pirlink"
# Starts an annotation that continues the text of the previous one.
CONTINUATION_PREFIX = "... "
