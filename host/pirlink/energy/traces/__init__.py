"""Reads current traces from files and reduces them in bounded memory."""
