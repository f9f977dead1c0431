"""Converts the annotations of an EDF+ file to markers."""

from collections.abc import Iterable

import edfio

from pirlink.sources.formats.edf_conventions import CONTINUATION_PREFIX, EQUIPMENT_CODE

_MARKER_PREFIX = "marker: "


def convert_annotations(
    annotations: Iterable[edfio.EdfAnnotation], recording_field: str
) -> tuple[tuple[float, str], ...]:
    """Return the time in seconds and the text of each marker.

    In a file that pirlink exported, only the markers are converted: its beats, rhythms and sensor
    states are results, which a new run computes again.

    Args:
        annotations: The file's annotations, in time order.
        recording_field: The header's local recording identification.
    """
    if EQUIPMENT_CODE in recording_field.split():
        return _restore_exported_markers(annotations)
    return tuple(
        (max(0.0, onset), f"{text} (for {duration:g} s)" if duration else text)
        for onset, duration, text in annotations
        if text.strip()
    )


def _restore_exported_markers(
    annotations: Iterable[edfio.EdfAnnotation],
) -> tuple[tuple[float, str], ...]:
    texts: list[tuple[float, str]] = []
    for onset, _, text in annotations:
        if text.startswith(CONTINUATION_PREFIX) and texts:
            texts[-1] = texts[-1][0], f"{texts[-1][1]} {text.removeprefix(CONTINUATION_PREFIX)}"
        elif text.startswith((_MARKER_PREFIX, "note: ", "start: ")):
            texts.append((onset, text))
    return tuple(
        (onset, text.removeprefix(_MARKER_PREFIX))
        for onset, text in texts
        if text.startswith(_MARKER_PREFIX)
    )
