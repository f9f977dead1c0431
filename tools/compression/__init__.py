"""Trains the tables of the lossless codec."""
