"""Users' policies on the host: loading, parameters, timeouts, and preparation for MicroPython."""
