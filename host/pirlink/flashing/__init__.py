"""Installation of MicroPython, the firmware and a key on a board."""
