"""Long-running tests of crash recovery, reconnection and endurance."""
