"""Trains each channel's five networks and writes firmware/pirnode/analysis/weights.py.

The firmware itself computes the features. Each stage's features depend on the earlier stages and on
the templates, which depend on every stage, so the stages are fitted in order, twice.
"""

from array import array
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

import pircore
from pirlink.samples import Float64Array
from pirlink.sources.recording import compute_window_heart_rates
from pirnode.analysis import weights as weights_module
from pirnode.analysis.beat_detector import (
    CONTEXT_STAGE,
    INTERVAL_STAGE,
    PEAK_STAGE,
    RESCORE_STAGE,
    WINDOW_STAGE,
    BeatDetector,
)
from pirnode.assessment import BEAT_STEPS_PER_SAMPLE
from pirnode.window import NOMINAL_SAMPLES, RATE_HZ, SampleChannel
from tools.beat_detector.examples import Example, ExampleGenerator
from tools.beat_detector.weights_file import STAGES, format_weights_module

HIDDEN_UNIT_COUNTS = (14, 16, 16, 8, 12)
TRAINING_WINDOW_COUNT = 200_000
# The stage to fit and its number of training windows.
SCHEDULE = (
    (PEAK_STAGE, 40_000),
    (CONTEXT_STAGE, 8_000),
    (RESCORE_STAGE, 4_000),
    (INTERVAL_STAGE, 8_000),
    (WINDOW_STAGE, 8_000),
    (CONTEXT_STAGE, 100_000),
    (RESCORE_STAGE, 50_000),
    (INTERVAL_STAGE, 30_000),
    (WINDOW_STAGE, 80_000),
)
STEPS_PER_WINDOW = 0.2
BATCH_SIZE = 1024
# A peak within this distance of a beat is positive. Up to 1.5 times the distance, it is unlabelled.
MATCH_TOLERANCE_SAMPLES = 8
TOLERANCE_BPM = 5
KINDS = {"ecg": pircore.KIND_ECG, "ppg": pircore.KIND_PPG}

FeatureRows = NDArray[np.int16]


class FeatureRecorder(BeatDetector):
    """A beat detector that records the feature rows and labels of one stage."""

    def __init__(self, kind: str, weights: list[bytes], stage: int) -> None:
        scratch = bytearray(pircore.SCRATCH_BYTES)
        super().__init__(scratch, KINDS[kind], tuple(weights))
        words = np.frombuffer(scratch, np.int16)
        end = pircore.MAX_ROWS * pircore.ROW_LENGTH
        self._table, self._times = words[:end].reshape(pircore.MAX_ROWS, -1), words[end:]
        self._stage = stage
        self.rows: list[FeatureRows] = []
        self.labels: list[Float64Array] = []

    def record_example(self, example: Example) -> None:
        channel = SampleChannel()
        channel.bits, channel.count = example.bits, NOMINAL_SAMPLES
        rates = compute_window_heart_rates(example.segment.beats / RATE_HZ, 0, len(example.codes))
        for index, codes in enumerate(example.codes):
            channel.samples = array("i", codes.tobytes())
            self._truth = example.segment, index * NOMINAL_SAMPLES, rates[index]
            self.analyze_channel(channel, example.is_continuous and index > 0)

    def _score_rows(self, stage: int, feature_count: int, row_count: int) -> int:
        if stage == INTERVAL_STAGE:
            self._detected_count = row_count + 1
        if stage == self._stage and row_count > 0:
            self.rows.append(self._table[:row_count, :feature_count].astype(np.int16))
            self.labels.append(self._compute_labels(row_count))
        return super()._score_rows(stage, feature_count, row_count)

    def _compute_labels(self, row_count: int) -> Float64Array:
        """Return each row's label: 1, 0, or NaN to exclude it."""
        segment, start, bpm = self._truth
        fiducials = segment.inverted_fiducials if self.is_inverted else segment.fiducials
        positions = self._times[:row_count]
        if self._stage >= INTERVAL_STAGE:
            positions = np.array(self.beats[: self._detected_count])
        # The sentinel position handles a segment without beats.
        distances = np.abs(
            (start + positions / BEAT_STEPS_PER_SAMPLE)[:, None] - np.append(fiducials, -1e6)
        )
        beat, distance = distances.argmin(axis=1), distances.min(axis=1)
        is_near = distance <= 1.5 * MATCH_TOLERANCE_SAMPLES
        if self._stage == WINDOW_STAGE:
            rate = self._signal_stats[pircore.STAT_HEART_RATE] / 10
            # A correct rate is positive only if most of the detected beats are also correct.
            is_correct = abs(rate - bpm) <= TOLERANCE_BPM and 2 * is_near.sum() > len(is_near)
            return np.array([is_correct if rate else np.nan], float)
        if self._stage == INTERVAL_STAGE:
            return np.asarray(is_near[1:] & is_near[:-1] & (np.diff(beat) == 1), float)
        return np.where(distance <= MATCH_TOLERANCE_SAMPLES, 1, np.where(is_near, np.nan, 0))


def _fake_quantize(values: torch.Tensor, scale: int, is_enabled: bool) -> torch.Tensor:
    """Round `values` to multiples of 1 / `scale`, with a straight-through gradient."""
    if not is_enabled:
        return values
    return values + ((values * scale).round() / scale - values).detach()


def fit_network(rows: FeatureRows, labels: Float64Array, unit_count: int, step_count: int) -> bytes:
    """Train one network, and return its weights in the format of `pircore.score_rows`."""
    is_labelled = ~np.isnan(labels)
    inputs = torch.tensor(rows[is_labelled], dtype=torch.float32) / 32
    targets = torch.tensor(labels[is_labelled], dtype=torch.float32)
    centre = inputs.mean(dim=0)
    inputs -= centre
    hidden, output = torch.nn.Linear(rows.shape[1], unit_count), torch.nn.Linear(unit_count, 1)
    optimizer = torch.optim.AdamW(
        [*hidden.parameters(), *output.parameters()], weight_decay=0.005, fused=True
    )
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.02, total_steps=step_count)
    losses = []
    for step in range(step_count):
        is_quantized = step > 0.8 * step_count
        batch = torch.randint(len(inputs), (BATCH_SIZE,))
        weights = _fake_quantize(hidden.weight, 64, is_quantized)
        shift = weights @ centre
        bias = _fake_quantize((hidden.bias - shift).clamp(-127 / 8, 127 / 8), 8, is_quantized)
        activations = torch.addmm(bias + shift, inputs[batch], weights.T).relu()
        scores = activations @ _fake_quantize(output.weight[0], 16, is_quantized) + output.bias
        loss = torch.nn.functional.binary_cross_entropy_with_logits(scores, targets[batch])
        losses.append(loss.item())
        optimizer.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        optimizer.step()
        schedule.step()
        hidden.weight.data.clamp_(-127 / 64, 127 / 64)
    table = torch.column_stack([64 * weights, 8 * bias, 16 * output.weight[0]])
    flat = torch.cat([table.flatten(), 8 * output.bias]).detach().round().clamp(-127, 127)
    final_loss = np.mean(losses[-step_count // 20 :])
    print(
        f"{len(inputs):,} rows of {rows.shape[1]}: {targets.mean():.2f} true, loss {final_loss:.4f}"
    )
    return flat.to(torch.int8).numpy().tobytes()


def train_networks(kind: str, examples: Sequence[Example]) -> list[bytes]:
    torch.manual_seed(0)
    # Start from networks with no hidden units and the lowest output bias.
    weights = [b"\x80"] * len(STAGES)
    for stage, window_count in SCHEDULE:
        if (kind, stage) == ("ppg", RESCORE_STAGE):
            # Rescoring improves the PPG too little to justify its CPU time.
            weights[RESCORE_STAGE] = b""
            continue
        recorder = FeatureRecorder(kind, weights, stage)
        # The window stage must be trained on windows that the other stages were not fitted on.
        for example in reversed(examples) if stage == WINDOW_STAGE else examples:
            recorder.record_example(example)
            if len(recorder.rows) >= window_count:
                break
        rows, labels = np.concatenate(recorder.rows), np.concatenate(recorder.labels)
        weights[stage] = fit_network(
            rows, labels, HIDDEN_UNIT_COUNTS[stage], int(window_count * STEPS_PER_WINDOW)
        )
    return weights


def main() -> None:
    torch.set_num_threads(1)
    generator, networks = ExampleGenerator(), {}
    for kind in KINDS:
        rng = np.random.default_rng(0)
        examples = list(generator.generate_examples(kind, TRAINING_WINDOW_COUNT, rng))
        networks[kind] = train_networks(kind, examples)
    Path(weights_module.__file__).write_text(format_weights_module(networks))


if __name__ == "__main__":
    main()
