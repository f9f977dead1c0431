"""A simulated board and PPK2, for tests and for use without hardware."""
