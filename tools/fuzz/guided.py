"""Runs the target `frames` under atheris. Command-line arguments are passed to libFuzzer."""

import sys

import atheris

if __name__ == "__main__":
    with atheris.instrument_imports(include=["pirnode", "pirlink.receiver", "pirlink.rlnc"]):
        # The node imports policies lazily, which would leave them uninstrumented.
        from pirnode.policies import adaptive, paper  # noqa: F401
        from tools.fuzz import frames
    atheris.Setup(sys.argv, frames.check_input)
    atheris.Fuzz()
