"""The pirlink host: sources, transports, receiver, inference, energy, run files and reports.

`__init__.pyi` lists the public API. Each name is imported on first use, so that the command line
starts quickly.
"""

import time

import lazy_loader

# The trial cache does not store results if a source file was modified after this time.
IMPORT_TIME_NS = time.time_ns()

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
