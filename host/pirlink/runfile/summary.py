"""Summary metrics of a run, computed from its `windows` and `readings` tables."""

import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass

# A coarse reading supports only its group; its `rhythm` column is an unconfirmed estimate.
RHYTHM_LABEL_SQL = "CASE level WHEN 'coarse' THEN rhythm_group ELSE rhythm END"
_BRADYCARDIA_BPM = 60
_TACHYCARDIA_BPM = 100


@dataclass(frozen=True)
class Summary:
    """Fractions (0 to 1) and means per window. A metric is None if no window has a value for it.

    Attributes:
        windows: Number of finished windows.
        vitals_on_time: Fraction whose vitals met their deadline.
        waveform_on_time: Fraction whose waveform met its deadline.
        waveform_delivered: Fraction whose complete waveform arrived, on time or late.
        hr_coverage: Fraction for which the node computed a heart rate.
        energy_j: Modelled energy.
        meter_j: Energy from the power meter.
        latency_ms: Time from the end of a window to the last packet that the host needed.
        reward: The policy's reward.
        piv: Physiological information value.
        packets: Packets from the node.
        feedback_packets: Packets from the host.
        payload_bytes: Size of the encoded samples.
        deferred: Fraction of the rhythm readings that were deferred.
        hr_mae_bpm: Mean absolute error of the host's heart rate against the reference.
        event_f1: F1 score for detecting a rate of at most 60 or at least 100 bpm.
    """

    windows: int
    vitals_on_time: float | None
    waveform_on_time: float | None
    waveform_delivered: float | None
    hr_coverage: float | None
    energy_j: float | None
    meter_j: float | None
    latency_ms: float | None
    reward: float | None
    piv: float | None
    packets: float | None
    feedback_packets: float | None
    payload_bytes: float | None
    deferred: float | None
    hr_mae_bpm: float | None
    event_f1: float | None


def compute_summary(
    connection: sqlite3.Connection, first: int = 0, regime: str | None = None
) -> Summary:
    """Summarize the finished windows from index `first`, optionally of one `regime` only."""
    condition = (
        "window >= :first AND energy_j IS NOT NULL AND (:regime IS NULL OR regime = :regime)"
    )
    parameters = {"first": first, "regime": regime}
    means = connection.execute(
        f"""SELECT count(*), avg(vitals = 'on_time'), avg(waveform = 'on_time'),
            avg(waveform IN ('on_time', 'late')), avg(node_hr_bpm IS NOT NULL), avg(energy_j),
            avg(meter_j), avg(latency_ms), avg(reward), avg(piv), avg(packets),
            avg(feedback_packets), avg(payload_bytes), avg(deferred)
        FROM windows LEFT JOIN readings USING (window) WHERE {condition}""",
        parameters,
    ).fetchone()
    rate_pairs = connection.execute(
        f"""SELECT CASE vitals WHEN 'on_time' THEN hr_bpm END,
            CASE WHEN {condition} THEN reference_bpm END
        FROM windows ORDER BY window""",
        parameters,
    )
    return Summary(*means + _score_heart_rates(rate_pairs))


def find_lost_spans(connection: sqlite3.Connection) -> list[tuple[int, int]]:
    """Return the first and last index of each span of finished windows with a lost waveform."""
    return connection.execute(
        """SELECT min(window), max(window) FROM (
            SELECT window, window - row_number() OVER (ORDER BY window) AS span FROM windows
            WHERE waveform IN ('missing', 'dropped', 'partial') AND energy_j IS NOT NULL
        ) GROUP BY span ORDER BY 1"""
    ).fetchall()


def count_rhythms(connection: sqlite3.Connection) -> dict[str, int]:
    """Count the readings by rhythm, by group if coarse, or as "deferred"; most frequent first."""
    label_sql = f"CASE WHEN deferred THEN 'deferred' ELSE {RHYTHM_LABEL_SQL} END"
    sql = f"SELECT {label_sql}, count(*) FROM readings GROUP BY 1 ORDER BY 2 DESC, 1"
    return dict(connection.execute(sql))


def _score_heart_rates(
    rate_pairs: Iterable[tuple[float | None, float | None]],
) -> tuple[float | None, float | None]:
    """Return the mean absolute error and the event F1 of (host, reference) rates in bpm.

    A window without a host rate is scored with the most recent one (zero-order hold).
    """
    held_bpm = None
    scored_count = true_positive_count = misclassified_count = 0
    total_error_bpm = 0.0
    for host_bpm, reference_bpm in rate_pairs:
        held_bpm = held_bpm if host_bpm is None else host_bpm
        if held_bpm is None or reference_bpm is None:
            continue
        scored_count += 1
        total_error_bpm += abs(held_bpm - reference_bpm)
        is_predicted, is_actual = _is_event(held_bpm), _is_event(reference_bpm)
        true_positive_count += is_predicted and is_actual
        misclassified_count += is_predicted != is_actual
    f1_denominator = 2 * true_positive_count + misclassified_count
    return (
        total_error_bpm / scored_count if scored_count else None,
        2 * true_positive_count / f1_denominator if f1_denominator else None,
    )


def _is_event(rate_bpm: float) -> bool:
    return not _BRADYCARDIA_BPM < rate_bpm < _TACHYCARDIA_BPM
