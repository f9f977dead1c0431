"""Generates the source of the modules that hold the networks' weights."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import pircore


class Stage(NamedTuple):
    name: str
    feature_count: int
    description: str


# In the order of the stage indices in `pirnode.analysis.beat_detector`.
STAGES = (
    Stage("PEAK", pircore.PEAK_FEATURES, "Scores each peak by its height and width"),
    Stage("CONTEXT", pircore.CONTEXT_FEATURES, "Scores each peak against templates and rhythm"),
    Stage("RESCORE", pircore.CONTEXT_FEATURES, "Repeats the context stage from its scores"),
    Stage("INTERVAL", pircore.INTERVAL_FEATURES, "Scores each interval between beats"),
    Stage("WINDOW", pircore.WINDOW_FEATURES, "Scores the window, which gives the confidence"),
)
_BYTES_PER_LINE = 22
_MODULE_DOCSTRING = '''"""The beat detector's network weights. Generated; do not edit.

Each network has one hidden ReLU layer and one output, stored as signed bytes. For each hidden
unit: its input weights (scale 1/64), its bias (1/8) and its output weight (1/16). The last byte is
the output bias (1/8). Features have scale 1/32.

Provenance: `python -m tools.beat_detector.train` with seed 0, on synthetic signals and on the
training subjects of mitdb, wrist, bidmc, mimic_perform_af and challenge2015, with noise from nstdb.
`tools/beat_detector/subjects.py` defines the held-out subjects.
"""'''
_VENTRICULAR_DOCSTRING = '''"""The ventricular detector's network weights. Generated; do not edit.

The format is that of `pirnode.analysis.weights`.

Provenance: `python -m tools.beat_detector.ventricular` with seed 0, on all subjects of vfdb, cudb,
mitdb, challenge2015, challenge2017, mimic_perform_af, bidmc and wrist, with noise from nstdb.
"""'''


def format_weights_module(networks: Mapping[str, Sequence[bytes]]) -> str:
    """Return the module's source, given each signal kind's weights in stage order."""
    lines = [_MODULE_DOCSTRING]
    for kind, stage_weights in networks.items():
        names = [f"_{kind.upper()}_{stage.name}_WEIGHTS" for stage in STAGES]
        for name, stage, weights in zip(names, STAGES, stage_weights, strict=True):
            lines += ["", *_format_constant(name, stage, weights)]
        lines += ["", f"{kind.upper()}_NETWORKS = (", *(f"    {name}," for name in names), ")"]
    return "\n".join(lines) + "\n"


def format_ventricular_module(network: bytes) -> str:
    """Return the source of `pirnode.analysis.ventricular_weights`."""
    stage = Stage("", pircore.VENTRICULAR_FEATURES, "Scores one window of the ECG")
    lines = [_VENTRICULAR_DOCSTRING, "", *_format_constant("VENTRICULAR_NETWORK", stage, network)]
    return "\n".join(lines) + "\n"


def _format_constant(name: str, stage: Stage, weights: bytes) -> list[str]:
    if not weights:
        return ["# Empty: this stage is skipped.", f'{name} = b""']
    unit_count = len(weights) // (stage.feature_count + 2)
    chunks = (weights[i : i + _BYTES_PER_LINE] for i in range(0, len(weights), _BYTES_PER_LINE))
    return [
        f"# {stage.description}: {stage.feature_count} features, {unit_count} hidden units.",
        f"{name} = (",
        *('    b"' + "".join(f"\\x{byte:02x}" for byte in chunk) + '"' for chunk in chunks),
        ")",
    ]
