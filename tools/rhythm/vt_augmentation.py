"""Augments recordings with ventricular tachycardia built from the subject's ventricular beats."""

from dataclasses import replace

import numpy as np

from pirlink.rhythm import labels
from pirlink.samples import Float64Array
from pirnode.window import RATE_HZ
from tools.rhythm.ground_truth import Episode
from tools.rhythm.recordings import Recording
from tools.synthesis.rhythms import draw_log_uniform

# Sample offsets of a ventricular beat, from QRS onset to the end of the T wave.
_BEAT_OFFSETS = np.arange(-14, 56)
_TAPER = np.interp(_BEAT_OFFSETS, (-14, -9, 38, 55), (0, 1, 1, 0))
# The original signal resumes this long before its next beat, to keep the P wave.
_P_WAVE_MARGIN_S = 0.22
_END_MARGIN_S = 40


def insert_vt_run(recording: Recording, rng: np.random.Generator) -> tuple[Recording, float]:
    """Return a copy in which a run replaces some beats, and the run's start time in seconds."""
    beats = recording.truth.beats
    assert beats is not None
    last_beat_s = rng.choice(beats[beats < beats[-1] - _END_MARGIN_S])
    period_s = draw_log_uniform(rng, 0.28, 0.56)
    beat_count = round(draw_log_uniform(rng, 3.5, 40))
    run_times_s = (
        last_beat_s
        + rng.uniform(0.4, 0.6)
        + np.cumsum(period_s * rng.normal(1, 0.04, beat_count))
        - period_s
    )
    next_beat_s = beats[np.searchsorted(beats, run_times_s[-1] + 0.6)]
    replaced = slice(
        int((last_beat_s + 0.36) * RATE_HZ), int((next_beat_s - _P_WAVE_MARGIN_S) * RATE_HZ)
    )
    # Consecutive ventricular beats usually share an ectopic focus, and therefore a morphology.
    template_times_s = recording.ventricular_beats_s.take(
        rng.integers(len(recording.ventricular_beats_s)) + np.arange(2), mode="wrap"
    )
    template_times_s = rng.choice(template_times_s, beat_count, p=[0.85, 0.15])
    leads = [
        _insert_beats(lead, replaced, template_times_s, run_times_s, period_s, rng)
        for lead in recording.leads
    ]
    truth = replace(
        recording.truth,
        episodes=[
            *recording.truth.episodes,
            Episode(run_times_s[0] - 0.2, run_times_s[-1] + 0.4, (labels.VENTRICULAR,)),
        ],
        beats=np.concatenate(
            (beats[beats <= last_beat_s], run_times_s, beats[beats >= next_beat_s])
        ),
    )
    return replace(recording, truth=truth, leads=leads), run_times_s[0]


def _insert_beats(
    lead: Float64Array,
    replaced: slice,
    template_times_s: Float64Array,
    run_times_s: Float64Array,
    period_s: float,
    rng: np.random.Generator,
) -> Float64Array:
    result = lead.copy()
    result[replaced] = np.linspace(
        lead[replaced.start], lead[replaced.stop], replaced.stop - replaced.start
    )
    # Shorten the QT interval at high rates.
    offsets = np.where(
        _BEAT_OFFSETS > 8, 8 + (_BEAT_OFFSETS - 8) * min(1, period_s / 0.5), _BEAT_OFFSETS
    )
    for template_time_s, time_s in zip(template_times_s, run_times_s, strict=True):
        beat = lead.take(round(template_time_s * RATE_HZ) + _BEAT_OFFSETS, mode="clip")
        beat = (beat - np.linspace(beat[0], beat[-1], len(beat))) * _TAPER * rng.normal(1, 0.08)
        indices = round(time_s * RATE_HZ) + _BEAT_OFFSETS
        result[indices] += np.interp(indices - time_s * RATE_HZ, offsets, beat)
    return result
