"""The C core under CPython. MicroPython imports a native module with the same name and functions.

Every function raises TypeError for a buffer of the wrong item type, and ValueError for an argument
or a buffer length that is out of range.
"""

from pircore._calls import *  # noqa: F403
