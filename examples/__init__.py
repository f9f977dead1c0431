"""Example policies, channels, sweeps and tests. `pirlink examples` copies them."""
