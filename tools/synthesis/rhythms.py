"""Simulates random rhythms as sequences of beat times and beat types.

The recordings have few subjects with each rare rhythm, and few examples of similar benign ones
(premature beats, heart block, sinus arrhythmia). Simulated rhythms are never used for evaluation.
"""

from dataclasses import dataclass, field
from math import exp, log, sin, tau

import numpy as np

from pirlink.rhythm import labels
from tools.rhythm.ground_truth import Episode, GroundTruth

# Beat types. BLOCKED is a non-conducted P wave; VF_WAVE is one cycle of ventricular fibrillation.
SINUS, ATRIAL, AF_BEAT, PVC, VT_BEAT, BLOCKED, VF_WAVE = range(7)


def draw_log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    """Draw from the log-uniform distribution between `low` and `high`."""
    return exp(rng.uniform(log(low), log(high)))


@dataclass
class RhythmSimulator:
    """Appends beats and labelled episodes, advancing `time_s`."""

    rng: np.random.Generator
    time_s: float = -2.0
    times: list[float] = field(default_factory=list)
    kinds: list[int] = field(default_factory=list)
    episodes: list[Episode] = field(default_factory=list)

    def get_ground_truth(self) -> GroundTruth:
        return GroundTruth(self.episodes, np.array(self.times)[np.array(self.kinds) != BLOCKED])

    def add_beat(self, delay_s: float, kind: int) -> None:
        self.time_s += delay_s
        self.times.append(self.time_s)
        self.kinds.append(kind)

    def add_sinus_rhythm(self, until_s: float, period_s: float) -> None:
        rng = self.rng
        # Paced and denervated hearts have almost no variability. Respiratory sinus arrhythmia is
        # strongest at low rates.
        variability_scale = rng.choice([0.02, 1], p=[0.1, 0.9])
        respiratory_depth = (
            variability_scale * draw_log_uniform(rng, 0.004, 0.12) * min(period_s, 1.1) ** 1.5
        )
        jitter = variability_scale * draw_log_uniform(rng, 0.002, 0.025) * period_s
        respiration_hz = rng.uniform(0.1, 0.4)
        ectopy_handlers = (
            None,
            self._add_atrial_ectopy,
            self._add_ventricular_ectopy,
            self._add_blocked_beat,
            self._add_pause,
        )
        add_ectopy = ectopy_handlers[
            rng.choice(5, p=[0.38, 0.25, 0.27, 0.05, 0.05]) if period_s > 0.4 else 0
        ]
        pattern_length = rng.choice([0, 0, 0, 0, 2, 3, 4])
        ectopy_probability = draw_log_uniform(rng, 0.02, 0.5)
        coupling_ratio = rng.uniform(0.5, 0.82) / max(period_s, 1)
        repeat_probability, drift, beat_count = float(rng.choice([0, 0, 0.2, 0.5, 0.75])), 0.0, 0
        while self.time_s < until_s:
            drift = 0.93 * drift + rng.normal(0, jitter / 2)
            respiration = respiratory_depth * sin(tau * respiration_hz * self.time_s)
            interval = period_s * exp(respiration + drift + rng.normal(0, jitter))
            self.add_beat(interval, SINUS)
            beat_count += 1
            is_ectopy_due = (
                beat_count % (pattern_length - 1) == 0 and rng.random() < 0.93
                if pattern_length
                else rng.random() < ectopy_probability
            )
            if add_ectopy and is_ectopy_due:
                add_ectopy(
                    interval,
                    max(0.28, interval * coupling_ratio * rng.normal(1, 0.05)),
                    repeat_probability,
                )

    def _add_atrial_ectopy(
        self, interval: float, coupling: float, repeat_probability: float
    ) -> None:
        for _ in range(self.rng.geometric(1 - repeat_probability)):
            self.add_beat(coupling * self.rng.normal(1, 0.025), ATRIAL)
        self.time_s += interval * self.rng.uniform(0, 0.3)

    def _add_ventricular_ectopy(
        self, interval: float, coupling: float, repeat_probability: float
    ) -> None:
        self.add_beat(coupling, PVC)
        if self.rng.random() < repeat_probability / 2:
            self.add_beat(max(0.28, coupling * self.rng.uniform(0.75, 1.1)), PVC)
        self.time_s += (interval - coupling) * self.rng.choice([1, 1, 1, 0.3])

    def _add_blocked_beat(
        self, interval: float, _coupling: float, _repeat_probability: float
    ) -> None:
        self.add_beat(interval, BLOCKED)

    def _add_pause(self, interval: float, _coupling: float, _repeat_probability: float) -> None:
        self.time_s += interval * self.rng.uniform(0.4, 1.3)

    def add_atrial_fibrillation(self, until_s: float, period_s: float) -> None:
        rng, start_s = self.rng, self.time_s
        relative_std, skew = rng.uniform(0.11, 0.3), rng.uniform(2, 12)
        is_uniform = rng.random() < 0.25
        ectopy_probability = rng.choice([0, 0, 0.03, 0.15])
        while self.time_s < until_s:
            if rng.random() < ectopy_probability:
                self.add_beat(max(0.3, period_s * rng.uniform(0.55, 0.75)), PVC)
            deviation = (
                rng.uniform(-1.7, 1.7) if is_uniform else (rng.gamma(skew) - skew) / skew**0.5
            )
            self.add_beat(max(0.27, period_s * (1 + relative_std * deviation)), AF_BEAT)
        self.episodes.append(Episode(start_s, self.time_s, (labels.AF,)))

    def add_ventricular_run(self, duration_s: float, base_period_s: float) -> None:
        """Append ventricular tachycardia, flutter or fibrillation."""
        start_s, is_fibrillation = self.time_s + 0.3, duration_s > 4 and self.rng.random() < 0.35
        period_range_s = (0.15, 0.28) if is_fibrillation else (0.26, 0.56)
        jitter_range = (0.02, 0.25) if is_fibrillation else (0.008, 0.09)
        period_s = min(draw_log_uniform(self.rng, *period_range_s), 0.85 * base_period_s)
        jitter = draw_log_uniform(self.rng, *jitter_range)
        self.time_s += 0.1
        while self.time_s < start_s + duration_s:
            self.add_beat(
                period_s * exp(self.rng.normal(0, jitter)), VF_WAVE if is_fibrillation else VT_BEAT
            )
        self.episodes.append(Episode(start_s, self.time_s + period_s, (labels.VENTRICULAR,)))
        self.time_s += self.rng.uniform(0, 0.5)

    def add_asystole(self, duration_s: float, period_s: float) -> None:
        until_s = self.time_s + duration_s
        if self.rng.random() < 0.35:
            while self.time_s < until_s:
                self.add_beat(period_s, BLOCKED)
        self.time_s = max(self.time_s, until_s)


def simulate_random_rhythm(duration_s: float, rng: np.random.Generator) -> RhythmSimulator:
    simulator = RhythmSimulator(rng)
    is_af = rng.random() < 0.27
    bpm_range = (48, 165) if is_af else (45, 125) if rng.random() < 0.75 else (28, 200)
    period_s = 60 / draw_log_uniform(rng, *bpm_range)
    event = rng.choice(["none", "change", "ventricular", "asystole"], p=[0.53, 0.14, 0.2, 0.13])
    end_s = duration_s + 2
    while simulator.time_s < end_s:
        section_s = end_s + 2 if event == "none" else rng.uniform(2, 45)
        add_rhythm = simulator.add_atrial_fibrillation if is_af else simulator.add_sinus_rhythm
        add_rhythm(min(simulator.time_s + section_s, end_s), period_s)
        if event == "ventricular":
            simulator.add_ventricular_run(draw_log_uniform(rng, 1, 60), period_s)
        elif event == "asystole":
            simulator.add_asystole(draw_log_uniform(rng, 2, 90), min(period_s, 1))
        elif event == "change":
            is_af = not is_af and rng.random() < 0.4
            period_s = 60 / (
                draw_log_uniform(rng, 60, 165) if is_af else draw_log_uniform(rng, 28, 200)
            )
    return simulator
