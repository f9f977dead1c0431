"""Register-level models of the nRF52840 peripherals that the sensors use."""
