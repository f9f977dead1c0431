"""Writes signals as a WFDB record: a header, a signal file and an annotation file."""

import re
from fractions import Fraction
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np
import wfdb

from pirlink.errors import OutputError
from pirlink.exports.annotations import Annotation, split_text
from pirlink.exports.quantization import Quantizer
from pirlink.exports.signals import SignalSet
from pirnode.window import MISSING, NOMINAL_SAMPLES

# Not "atr" or "qrs", so that detected beats are never read as reference annotations.
_ANNOTATOR = "ann"
_MAX_TEXT_BYTES = 255
_MAX_BASELINE = 2**31 - 1
_MAX_UNITS_PER_LEVEL = 1000
_RHYTHM_SYMBOL = "+"
_COMMENT_SYMBOL = '"'
_STANDARD_RHYTHM_CODES = {"regular": "N", "af": "AFIB", "asystole": "ASYS"}


class _Calibration(NamedTuple):
    """A level is stored as `level_zero + units_per_level * level`."""

    units_per_level: int
    level_zero: int
    # The header's fields: physical value = (stored value - baseline) / gain.
    baseline: int
    gain: float


def list_record_files(path: Path) -> list[Path]:
    """Return the header, signal and annotation paths of the record at `path`."""
    if not re.fullmatch(r"\w[\w-]{0,49}", path.stem, re.ASCII):
        raise OutputError(
            f"{path.stem!r} is not a valid WFDB record name; use up to 50 letters, digits, _ and -."
        )
    return [path.with_suffix(suffix) for suffix in (".hea", ".dat", f".{_ANNOTATOR}")]


def write_wfdb(signals: SignalSet, path: Path) -> list[str]:
    """Write the record in format 16, or 32 if necessary, and return notices for the user."""
    header_path, signal_path, annotation_path = list_record_files(path)
    quantizers, signal_count = signals.quantizers, len(signals.quantizers)
    calibrations = [_compute_calibration(quantizer) for quantizer in quantizers]
    units_per_level = np.array([calibration.units_per_level for calibration in calibrations])
    level_zeros = np.array([calibration.level_zero for calibration in calibrations])
    max_values = level_zeros + units_per_level * [quantizer.max_level for quantizer in quantizers]
    bits = 16 if max_values.max() < 2**15 else 32
    sample_count = signals.pad_to_whole_records() * NOMINAL_SAMPLES
    initial_values, sums = None, np.zeros(signal_count, np.int64)
    # The wfdb package cannot stream samples. Formats 16 and 32 are little-endian integers.
    with signal_path.open("wb") as file:
        for levels in signals.iter_records():
            values = level_zeros + units_per_level * levels.T
            values[levels.T == MISSING] = -(2 ** (bits - 1))
            initial_values = initial_values or values[0].tolist()
            sums += values.sum(axis=0)
            file.write(values.astype(f"<i{bits // 8}").tobytes())

    comments = [
        part
        for event in signals.annotations.list_events()
        if event.kind in ("start", "note")
        for part in split_text(event.text, _MAX_TEXT_BYTES - len("# "))
    ]
    wfdb.Record(
        record_name=header_path.stem,
        n_sig=signal_count,
        fs=signals.rate_hz,
        sig_len=sample_count,
        base_datetime=signals.start_time.replace(tzinfo=None) if signals.start_time else None,
        file_name=[signal_path.name] * signal_count,
        fmt=[str(bits)] * signal_count,
        adc_gain=[calibration.gain for calibration in calibrations],
        baseline=[calibration.baseline for calibration in calibrations],
        units=[quantizer.unit or "NU" for quantizer in quantizers],
        adc_res=[bits] * signal_count,
        adc_zero=[0] * signal_count,
        init_value=initial_values,
        checksum=(sums % 2**16).tolist(),
        block_size=[0] * signal_count,
        sig_name=[quantizer.label for quantizer in quantizers],
        comments=comments,
    ).wrheader(str(header_path.parent), expanded=False)
    _write_annotations(signals, annotation_path)
    return signals.list_interpolation_notices()


def _compute_calibration(quantizer: Quantizer) -> _Calibration:
    """The baseline is an integer, so an origin between two steps needs several units per level."""
    origin_steps = Fraction(quantizer.origin) / Fraction(quantizer.step)
    max_units_per_level = min(
        _MAX_UNITS_PER_LEVEL, int(_MAX_BASELINE / (abs(origin_steps) + quantizer.max_level + 1))
    )
    if max_units_per_level < 1:
        raise OutputError(
            f"A WFDB header cannot represent values of {quantizer.label} near "
            f"{quantizer.origin:g} in steps of {quantizer.step:g}; export the run as .csv."
        )
    origin, units_per_level = origin_steps.limit_denominator(max_units_per_level).as_integer_ratio()
    level_zero = -(units_per_level * quantizer.max_level // 2)
    gain = float(f"{units_per_level / quantizer.step:.15g}")
    return _Calibration(units_per_level, level_zero, level_zero - origin, gain)


def _write_annotations(signals: SignalSet, path: Path) -> None:
    rows = []
    for annotation in signals.annotations:
        symbol, texts = _encode_annotation(annotation, signals)
        # wfdb 4 reads a comment at sample 0 as a file definition and discards it.
        sample = max(round(annotation.onset), 1 if symbol == _COMMENT_SYMBOL else 0)
        rows += [(sample, symbol, annotation.signal_index, text) for text in texts]
    rows.sort(key=itemgetter(0))
    annotation_file = wfdb.Annotation(
        path.stem,
        _ANNOTATOR,
        sample=np.array([sample for sample, _, _, _ in rows], np.int64),
        symbol=[symbol for _, symbol, _, _ in rows],
        chan=np.array([signal_index for _, _, signal_index, _ in rows], np.int64),
        aux_note=[text for _, _, _, text in rows],
        fs=signals.rate_hz,
    )
    wfdb.write_annotations(path, annotation_file)


def _encode_annotation(annotation: Annotation, signals: SignalSet) -> tuple[str, list[str]]:
    """Return the symbol, and the auxiliary text of each WFDB annotation to write."""
    if beat := annotation.beat:
        return signals.beat_types.get_beat_type(beat.window, beat.offset_s, beat.channel), [""]
    if annotation.kind == "rhythm":
        rhythm = annotation.text.removeprefix("rhythm ")
        code = _STANDARD_RHYTHM_CODES.get(rhythm, rhythm.upper())
        return _RHYTHM_SYMBOL, _encode_text(f"({code}")[:1]
    return _COMMENT_SYMBOL, _encode_text(annotation.format_with_duration(signals.rate_hz))


def _encode_text(text: str) -> list[str]:
    """Escape the characters outside Latin-1, and split `text` at the length limit."""
    return split_text(text.encode("latin-1", "backslashreplace").decode("latin-1"), _MAX_TEXT_BYTES)
