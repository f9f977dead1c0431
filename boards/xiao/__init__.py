"""The Seeed XIAO nRF52840."""
