"""The Nordic nRF52840 DK."""
