"""Transports that carry frames to and from a physical board: BLE and serial."""
