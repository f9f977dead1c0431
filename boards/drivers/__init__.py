"""Drivers shared by the nRF52840 boards: links, sensors and on-chip peripherals."""
