"""Models of the chips that are wired to the nRF52840."""
