"""Training of the beat detector's networks: `python -m tools.beat_detector.train`."""
