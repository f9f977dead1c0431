"""States whether each summary metric is modelled, counted or measured."""

from pirlink.models.costs import describe_energy_origin
from pirlink.presentation.metrics import METRIC_FORMATS


def describe_metric_origins(
    is_emulated: bool, costs_origin: str, meter_origin: str | None = None
) -> dict[str, str]:
    """Return the origin of each metric, keyed by the field names of `Summary`."""
    count_origin = "counted in emulation" if is_emulated else "counted by the host"
    timing_origin = "modelled link timing" if is_emulated else "timed by the host"
    return dict.fromkeys(METRIC_FORMATS, count_origin) | {
        "vitals_on_time": timing_origin,
        "waveform_on_time": timing_origin,
        "latency_ms": timing_origin,
        "hr_mae_bpm": "against the source's reference",
        "event_f1": "against the source's reference",
        "deferred": "from the rhythm model",
        "hr_coverage": "computed by the node",
        "piv": "computed by the node",
        "energy_j": describe_energy_origin(costs_origin),
        "meter_j": meter_origin or "from the meter; its origin is recorded when the run ends",
        "reward": "modelled",
    }
