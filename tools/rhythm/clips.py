"""Converts clips, which are sequences of consecutive windows, into the network's inputs."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pirlink.rhythm.decision import SensorContact
from pirlink.rhythm.feature_extractor import FeatureExtractor
from pirlink.rhythm.host_analyzer import WindowSamples, assess_windows
from pirlink.rhythm.model_inputs import ModelInputs
from pirlink.samples import BoolArray, CodeArray, IndexArray
from tools.rhythm.ground_truth import LabelMask


class Clip(NamedTuple):
    """Consecutive windows of one subject. Each array has one row per window."""

    subject: str
    ecg: CodeArray | None
    ppg: CodeArray | None
    bits: int
    label_mask: LabelMask
    is_readable: BoolArray
    is_received: BoolArray
    is_continuous: bool = True


@dataclass(frozen=True)
class ClipDataset:
    """Concatenated clips. Except for `subjects` and `rows`, one row per received window."""

    subjects: list[str]
    # For each clip, the row index of each window, or -1 for a lost window.
    rows: list[IndexArray]
    inputs: dict[str, NDArray[np.float16]]
    contacts: list[SensorContact]
    label_mask: LabelMask
    is_readable: BoolArray


def build_dataset(clips: Iterable[Clip]) -> ClipDataset:
    """Run the node's analysis and the host's feature extraction on each clip."""
    subjects, rows, label_mask, is_readable = [], [], [], []
    contacts: list[SensorContact] = []
    input_arrays: list[list[NDArray[np.float16]]] = [[] for _ in ModelInputs._fields]
    for clip in clips:
        inputs, clip_contacts = zip(*_extract_clip_features(clip), strict=True)
        subjects.append(clip.subject)
        rows.append(np.where(clip.is_received, len(contacts) + clip.is_received.cumsum() - 1, -1))
        contacts += clip_contacts
        label_mask.append(clip.label_mask[clip.is_received])
        is_readable.append(clip.is_readable[clip.is_received])
        for arrays, windows in zip(input_arrays, zip(*inputs, strict=True), strict=True):
            arrays.append(np.array(windows, np.float16))
    named_inputs = {
        name: np.concatenate(arrays)
        for name, arrays in zip(ModelInputs._fields, input_arrays, strict=True)
    }
    return ClipDataset(
        subjects,
        rows,
        named_inputs,
        contacts,
        np.concatenate(label_mask),
        np.concatenate(is_readable),
    )


def _extract_clip_features(clip: Clip) -> Iterator[tuple[ModelInputs, SensorContact]]:
    extractor, windows = FeatureExtractor(), split_clip(clip)
    for index, vitals in enumerate(assess_windows(windows)):
        if clip.is_received[index]:
            features = extractor.extract_window(index, windows[index], vitals)
            yield features.inputs, features.contact


def split_clip(clip: Clip) -> list[WindowSamples]:
    """Return each window of `clip`, received or not."""
    missing = [None] * len(clip.is_received)
    channels = (missing if codes is None else codes for codes in (clip.ecg, clip.ppg))
    return [
        WindowSamples(ecg, ppg, clip.bits, clip.bits, clip.is_continuous)
        for ecg, ppg in zip(*channels, strict=True)
    ]
