"""Models of the erasure channel, latency, energy cost and reward."""
