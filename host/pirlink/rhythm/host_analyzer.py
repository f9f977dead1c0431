"""Runs the node's window analysis on the host, from decoded samples.

The link carries only the better channel's beats, and none under the paper's policies.
"""

import copy
import pickle
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

import pircore
from pirlink.samples import CodeArray, Float64Array
from pirnode.analysis import WindowAnalyzer
from pirnode.assessment import BEAT_STEPS_PER_SAMPLE, Assessment
from pirnode.window import ACCEL_BITS, Window

# Attributes that no later window depends on: work areas, constants and outputs.
_TRANSIENT_ATTRIBUTES = frozenset({"_scratch", "_network", "_networks", "_spectra", "beats"})


@dataclass(frozen=True)
class WindowSamples:
    """One window's ADC codes.

    Attributes:
        ecg: ECG codes of `ecg_bits` bits, or None if the channel was not sent.
        ppg: PPG codes of `ppg_bits` bits, or None if the channel was not sent.
        is_continuous: False if the samples do not follow those of the previous window.
        accel: Acceleration codes, one row per axis, or None.
        ppg_gain: The PPG's LED current, as in `SampleChannel.gain`.
    """

    ecg: CodeArray | None
    ppg: CodeArray | None
    ecg_bits: int
    ppg_bits: int
    is_continuous: bool = True
    accel: CodeArray | None = None
    ppg_gain: int = 0


@dataclass(frozen=True)
class WindowAnalysis:
    """The result of `HostAnalyzer.analyze_window`.

    Attributes:
        assessment: The vitals and beats that the node computes from the same samples.
        ecg_beats: ECG beat positions, in samples from the start of the window.
        ppg_beats: PPG beat positions, in samples from the start of the window.
        is_ppg_inverted: Whether a pulse lowers the PPG's codes.
        rate_difference: The sensors' rate difference in 0.1 bpm; 0 unless both have a rate.
        state: The detectors' serialized state, to pass in with the next window.
    """

    assessment: Assessment
    ecg_beats: Float64Array
    ppg_beats: Float64Array
    is_ppg_inverted: bool
    rate_difference: int
    state: bytes


class HostAnalyzer:
    """The node's analysis as a pure function, so that windows can be analyzed in any order."""

    def __init__(self) -> None:
        self._analyzer = WindowAnalyzer(bytearray(pircore.SCRATCH_BYTES))
        self._components = self._analyzer.components
        self._window = Window()
        self._initial_state = self._save_state()

    def analyze_window(
        self, samples: WindowSamples, previous_state: bytes | None
    ) -> WindowAnalysis:
        """Detect the beats of both channels and compute the vitals.

        Args:
            samples: The window to analyze.
            previous_state: `WindowAnalysis.state` of the immediately preceding window, or None
                if that window is unavailable.
        """
        window = self._window

        if not samples.is_continuous:
            previous_state = None
        window.is_continuous = previous_state is not None
        self._restore_state(previous_state or self._initial_state)
        window.ppg.gain = samples.ppg_gain
        axes = [None] * len(window.accel) if samples.accel is None else list(samples.accel)
        for channel, codes, bits in (
            (window.ecg, samples.ecg, samples.ecg_bits),
            (window.ppg, samples.ppg, samples.ppg_bits),
            *((axis, codes, ACCEL_BITS) for axis, codes in zip(window.accel, axes, strict=True)),
        ):
            channel.count, channel.bits = 0, bits
            if codes is not None:
                channel.count = len(codes)
                np.asarray(channel.samples)[: len(codes)] = codes
        assessment = copy.copy(self._analyzer.analyze_window(window))
        assessment.beats = assessment.beats[: assessment.beat_count]
        ecg_beats, ppg_beats = (
            np.asarray(detector.beats)[: detector.beat_count] / BEAT_STEPS_PER_SAMPLE
            for detector in (self._analyzer.ecg, self._analyzer.ppg)
        )
        ecg_hr, ppg_hr = self._analyzer.ecg.hr, self._analyzer.ppg.hr
        rate_difference = abs(ecg_hr - ppg_hr) if ecg_hr and ppg_hr else 0
        return WindowAnalysis(
            assessment,
            ecg_beats,
            ppg_beats,
            self._analyzer.ppg.is_inverted,
            rate_difference,
            self._save_state(),
        )

    def _save_state(self) -> bytes:
        states = [
            {
                name: value
                for name, value in vars(component).items()
                if name not in _TRANSIENT_ATTRIBUTES
            }
            for component in self._components
        ]
        return pickle.dumps(states)

    def _restore_state(self, state: bytes) -> None:
        for component, attributes in zip(self._components, pickle.loads(state), strict=True):
            for name, value in attributes.items():
                setattr(component, name, value)


def assess_windows(windows: Iterable[WindowSamples]) -> Iterator[Assessment]:
    """Yield the vitals that a node computes for each of the consecutive `windows`."""
    analyzer, state = HostAnalyzer(), None
    for samples in windows:
        analysis = analyzer.analyze_window(samples, state)
        state = analysis.state
        yield analysis.assessment
