"""Readers of vendors' text formats. Each describes its table to the shared table reader."""
