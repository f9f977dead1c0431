"""Lets a host drive a node on a virtual clock. Never flashed to a board."""
