"""The compressor's tables, and the header that holds them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

PROFILES = 16
TAPS = 4
FEATURES = 8
# A profile is its taps and then these, as in lossless_model.h.
HOLD, REACT, SETTLE, SEED, LEARN = range(TAPS, TAPS + 5)
LEAST_SCALE = 12
SEGMENT_BITS = 6
ESCAPE_ODDS = 11
# The curve covers this many scales either side of the prediction.
REACH = 8
# The curve is a mixture of normal distributions of these widths, in scales.
WIDTHS = np.array([0.35, 0.5, 0.7, 1.0, 1.5, 2.3, 4.0])


@dataclass
class Tables:
    profiles: Ints
    scores: Ints
    mixture: Floats

    def below(self, scales: Floats) -> Floats:
        """The probability of an error below so many scales."""
        return np.asarray(ndtr(scales[:, None] / WIDTHS) @ self.mixture)

    def curve(self) -> Ints:
        segments, escape = 1 << SEGMENT_BITS, 0x10000 >> ESCAPE_ODDS
        shares = np.diff(self.below(np.linspace(-REACH, REACH, segments + 1)))
        room = 0xFFFF - escape
        within = 1 + (shares / shares.sum() * (room - segments)).astype(np.int64)
        return np.asarray((escape + np.cumsum(within) - within) << 16 | within)

    def header(self) -> str:
        curve = [f"0x{entry:08X}" for entry in self.curve()]
        macros = {
            "PROFILES": [f"{{{{{_list(p[:TAPS])}}}, {_list(p[TAPS:])}}}" for p in self.profiles],
            "SCORES": [f"{{{_list(row)}}}" for row in self.scores],
            "CURVE": [", ".join(curve[i : i + 7]) for i in range(0, len(curve), 7)],
        }
        parts = [
            "/* Written by `python -m tools.compression.train`. Part of the wire format. */\n"
            "#ifndef PIR_LOSSLESS_TABLES_H\n#define PIR_LOSSLESS_TABLES_H",
            f"enum {{\n    LOSSLESS_PROFILE_COUNT = {PROFILES},\n"
            f"    LOSSLESS_LEAST_SCALE = {LEAST_SCALE},\n"
            f"    LOSSLESS_SEGMENT_BITS = {SEGMENT_BITS},\n"
            f"    LOSSLESS_ESCAPE_ODDS = {ESCAPE_ODDS},\n}};",
            *(
                f"#define LOSSLESS_{name} \\\n    " + ", \\\n    ".join(rows)
                for name, rows in macros.items()
            ),
            "#endif\n",
        ]
        return "\n\n".join(parts)


def _list(numbers: Ints) -> str:
    return ", ".join(map(str, numbers))
