"""The run file: one SQLite database per run. All SQL on it is in this package.

The format is specified in docs/reference/run-file.md.
"""
