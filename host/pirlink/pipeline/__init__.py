"""The path from a received frame to the run file, shared by all runners."""
