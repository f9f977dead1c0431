"""Holter measures, as pure functions of samples, beats and rhythm readings."""
