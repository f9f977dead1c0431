"""Measures or imports a board's current, and fits a cost table to it."""
