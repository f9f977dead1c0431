"""The power-cut-safe log of unacknowledged windows. docs/internals/log.md explains the design."""
