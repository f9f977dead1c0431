"""Sensor drivers. `pirboards.sensors.base.Sensor` is their interface."""
