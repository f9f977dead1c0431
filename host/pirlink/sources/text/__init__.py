"""Converts a table's columns to signals: the time column, sample rate, gaps and resolution."""
