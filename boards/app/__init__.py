"""The firmware application: the main loop and its sample sources."""
