"""Scenario tests for emulated nodes and boards. `plugin` has the pytest fixtures."""
