"""Coverage-guided fuzzing under ASan and UBSan: `python -m tools.fuzz --help`."""
