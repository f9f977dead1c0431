"""Estimates the offset and skew of a node's clock from the arrival times of its windows."""

import statistics
from collections import deque

from pirlink.samples import WINDOW_S

# About half an hour: long enough to reject link jitter, short enough to track temperature.
_MAX_OBSERVATIONS = 256
# Over a shorter span, jitter dominates the slope.
_MIN_SKEW_SPAN_WINDOWS = 16
# Twice the tolerance of the nRF52840's least accurate low-frequency clock.
_MAX_SKEW = 1e-3

# A window's index, and an upper bound on its close time in seconds.
_Observation = tuple[int, float]


class ClockEstimator:
    """A linear map from window index to close time on the host's clock.

    A link can only add delay. The estimate is therefore the line below all observations that
    minimizes their mean delay: the edge of their lower convex hull at the mean index.

    Args:
        index: Any window.
        estimated_close_time_s: Its close time, which is used until the first observation.
    """

    def __init__(self, index: int, estimated_close_time_s: float) -> None:
        self._observations: deque[_Observation] = deque(maxlen=_MAX_OBSERVATIONS)
        self._anchor: _Observation = index, estimated_close_time_s
        self._window_s = WINDOW_S

    @property
    def window_s(self) -> float:
        """The estimated duration of a window on the host's clock."""
        return self._window_s

    def has_observations(self) -> bool:
        return bool(self._observations)

    def get_close_time(self, index: int) -> float:
        """Return the estimated time of the end of window `index`, in seconds."""
        anchor_index, anchor_time_s = self._anchor
        return anchor_time_s + (index - anchor_index) * self._window_s

    def add_observation(self, index: int, max_close_time_s: float) -> None:
        """Update the estimate: window `index` closed by `max_close_time_s`. Indices must rise."""
        observations = self._observations
        observations.append((index, max_close_time_s))
        if index - observations[0][0] >= _MIN_SKEW_SPAN_WINDOWS:
            skew = self._fit_slope() / WINDOW_S - 1
            self._window_s = WINDOW_S * (1 + max(-_MAX_SKEW, min(skew, _MAX_SKEW)))
        self._anchor = min(observations, key=lambda point: point[1] - self.get_close_time(point[0]))

    def get_first_provisional_index(self) -> int | None:
        """Return the first window whose estimate may still improve, or None if all may."""
        if len(self._observations) < _MAX_OBSERVATIONS:
            return None
        return self._observations[_MAX_OBSERVATIONS // 2][0]

    def _fit_slope(self) -> float:
        """Build the lower hull with the monotone chain algorithm, and return its middle slope."""
        hull: list[_Observation] = []
        for point in self._observations:
            while len(hull) > 1 and (
                _compute_slope(hull[-2], hull[-1]) >= _compute_slope(hull[-1], point)
            ):
                hull.pop()
            hull.append(point)
        mean_index = statistics.fmean(index for index, _ in self._observations)
        vertex = next(vertex for vertex, (index, _) in enumerate(hull) if index > mean_index)
        return _compute_slope(hull[vertex - 1], hull[vertex])


def _compute_slope(first: _Observation, second: _Observation) -> float:
    return (second[1] - first[1]) / (second[0] - first[0])
