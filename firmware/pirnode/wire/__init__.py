"""The wire format, shared by node and host. See docs/reference/protocol/wire-format.md."""
