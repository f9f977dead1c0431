"""The display label, unit and precision of each metric of a `Summary`."""

from typing import NamedTuple


class MetricFormat(NamedTuple):
    """`scale` converts the stored value to `unit`, such as 1000 for joules to mJ."""

    label: str
    unit: str
    decimals: int
    scale: float = 1.0

    def format_number(self, value: float) -> str:
        return f"{value * self.scale:.{self.decimals}f}"

    def format_with_unit(self, value: float | None) -> str:
        return "-" if value is None else f"{self.format_number(value)} {self.unit}".rstrip()


METRIC_FORMATS = {
    "windows": MetricFormat("Windows", "", 0),
    "vitals_on_time": MetricFormat("Vitals on time", "%", 1, 100),
    "waveform_on_time": MetricFormat("Waveforms on time", "%", 1, 100),
    "waveform_delivered": MetricFormat("Waveforms delivered", "%", 1, 100),
    "hr_coverage": MetricFormat("Windows with a heart rate", "%", 1, 100),
    "hr_mae_bpm": MetricFormat("Heart-rate error", "bpm", 2),
    "event_f1": MetricFormat("Event F1", "", 3),
    "deferred": MetricFormat("Rhythm readings deferred", "%", 1, 100),
    "piv": MetricFormat("PIV", "", 3),
    "payload_bytes": MetricFormat("Payload per window", "B", 0),
    "packets": MetricFormat("Packets per window", "", 1),
    "feedback_packets": MetricFormat("Feedback packets per window", "", 2),
    "latency_ms": MetricFormat("Latency", "ms", 1),
    "energy_j": MetricFormat("Energy per window", "mJ", 2, 1000),
    "meter_j": MetricFormat("Metered energy per window", "mJ", 2, 1000),
    "reward": MetricFormat("Reward", "", 3),
}
