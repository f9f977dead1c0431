"""Synthesizes a board's supply current from its activity, with costs unknown to the fit."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pirlink.energy.ppk2.protocol import SAMPLE_RATE_HZ
from pirlink.models import nrf52840_costs
from pirlink.samples import Float64Array
from pirnode.wire.frames import MAX_FRAME_BYTES, MIN_FRAME_BYTES

# Called with each chunk's currents in amperes and its logic inputs.
SampleSink = Callable[[Float64Array, NDArray[np.uint8]], None]

_NOMINAL_STAGE_COSTS_J = {
    name: getattr(nrf52840_costs.NRF52840_COSTS, name)
    for name in ("assess_j", "decide_j", "compress_j", "seal_byte_j", "byte_multiply_j")
}
_NOMINAL_PARTS_W = dict(nrf52840_costs.NRF52840_COSTS.idle_parts)
_MAX_EXCHANGES_PER_EVENT = 5
_EMPTY_EVENT_S = 600e-6
# For the smallest and the largest frame.
_EXCHANGES_S = (676e-6, 1392e-6)
_FEEDBACK_FRAME_S = 216e-6
_LED_PERIOD_S = 10.08e-3
_LED_PULSE_S = 118e-6
_POLL_PERIOD_S = 0.227
_MARKER_PIN_COUNT = 4
_PIN_WRITE_S = 30e-6
# The baseline load drifts as a first-order autoregressive process.
_DRIFT_RELATIVE_SD = 0.003
_DRIFT_TIME_CONSTANT_S = 0.5
# The impulse response of the supply's decoupling capacitors.
_SUPPLY_FILTER = np.array([0.4, 0.3, 0.2, 0.1])
_CHUNK_S = 0.25


@dataclass(frozen=True)
class TrueCosts:
    """The parameters of a simulated board.

    Attributes:
        sleep_w: The board's load with its sensors off.
        baseline_w: Constant load while sampling.
        led_w: Mean power of the LED pulses.
        poll_j: Per sensor poll.
        cpu_w: Power while the CPU runs.
        interval_s: The connection interval.
        empty_event_j: Per connection event with no data.
        exchange_j: Per link-layer packet of the smallest frame, sent and acknowledged.
        large_exchange_j: The same for the largest frame.
        retry_probability: Probability that the link layer retransmits a frame.
        enqueue_j: CPU energy per frame sent.
        feedback_radio_j: Radio energy per frame received.
        feedback_cpu_j: CPU energy per frame received.
        stage_costs_j: CPU energy per unit of each stage, by cost name.
    """

    sleep_w: float
    baseline_w: float
    led_w: float
    poll_j: float
    cpu_w: float
    interval_s: float
    empty_event_j: float
    exchange_j: float
    large_exchange_j: float
    retry_probability: float
    enqueue_j: float
    feedback_radio_j: float
    feedback_cpu_j: float
    stage_costs_j: dict[str, float]

    @classmethod
    def from_seed(cls, seed: int) -> "TrueCosts":
        """Draw each cost log-uniformly between half and twice its nominal value."""
        rng = np.random.default_rng([seed, 0])

        def draw_cost(nominal: float) -> float:
            return nominal * 2 ** rng.uniform(-1, 1)

        parts_w = _NOMINAL_PARTS_W
        constant_parts = ("PPG sensor", "ECG sensor", "ADC", "board asleep")
        return cls(
            baseline_w=draw_cost(sum(parts_w[name] for name in constant_parts)),
            led_w=draw_cost(parts_w["PPG LED"]),
            poll_j=draw_cost(parts_w["reading the sensors"] * _POLL_PERIOD_S),
            cpu_w=draw_cost(nrf52840_costs.CPU_W),
            interval_s=float(rng.choice([15e-3, 23.75e-3, 30e-3, 45e-3])),
            empty_event_j=draw_cost(nrf52840_costs.EMPTY_EVENT_J),
            exchange_j=draw_cost(nrf52840_costs.FRAME_RADIO_J),
            retry_probability=rng.uniform(0, 0.1),
            enqueue_j=draw_cost(2e-6),
            feedback_radio_j=draw_cost(nrf52840_costs.FEEDBACK_RADIO_J),
            feedback_cpu_j=draw_cost(8e-6),
            stage_costs_j={name: draw_cost(cost) for name, cost in _NOMINAL_STAGE_COSTS_J.items()},
            large_exchange_j=draw_cost(nrf52840_costs.LARGE_FRAME_RADIO_J),
            sleep_w=draw_cost(parts_w["board asleep"]),
        )

    def compute_expected_fit(self) -> dict[str, float]:
        """Return the values that an error-free fit would give, by cost name."""
        radio_off_w = self.baseline_w + self.led_w + self.poll_j / _POLL_PERIOD_S
        return {
            "packet_j": self.exchange_j / (1 - self.retry_probability) + self.enqueue_j,
            "large_packet_j": self.large_exchange_j / (1 - self.retry_probability) + self.enqueue_j,
            "sleep_w": self.sleep_w,
            "feedback_j": self.feedback_radio_j + self.feedback_cpu_j,
            "idle_w": radio_off_w + self.empty_event_j / self.interval_s,
            "radio_off_w": radio_off_w,
            **self.stage_costs_j,
        }


class Circuit:
    """Accumulates rectangular power pulses, and renders them to `sink` as virtual time advances.

    Attributes:
        costs: The board's parameters.
        time_s: The start of the current connection interval.
        cpu_time_s: The time at which the CPU finishes its queued work.
    """

    def __init__(self, costs: TrueCosts, volts: float, seed: int, sink: SampleSink) -> None:
        self.costs = costs
        self.time_s = self.cpu_time_s = 0.0
        self._volts = volts
        self._is_sampling = True
        self._sink = sink
        self._rng = np.random.default_rng([seed, 3])
        # (start_s, end_s, watts) of each pulse that is not yet fully rendered.
        self._pulses: list[tuple[float, float, float]] = []
        # (time_s, pin levels) of each pin write that is not yet rendered.
        self._pin_writes: list[tuple[float, int]] = []
        self._pins = self._rendered_pins = 0
        self._rendered_count = 0
        self._drift = 0.0
        self._filter_state = np.zeros(len(_SUPPLY_FILTER) - 1)

    def run_cpu(self, energy_j: float) -> None:
        """Queue CPU work that uses `energy_j`."""
        start_s = max(self.cpu_time_s, self.time_s)
        self.cpu_time_s = start_s + energy_j / self.costs.cpu_w
        self._pulses.append((start_s, self.cpu_time_s, self.costs.cpu_w))

    def set_sampling(self, is_sampling: bool) -> None:
        """Switch the sensors on or off, from `time_s`."""
        if is_sampling != self._is_sampling:
            self.flush()
            self._is_sampling = is_sampling

    def set_marker(self, marker: int) -> None:
        """Write `marker` to the marker pins one pin at a time, as a board does."""
        start_s = max(self.cpu_time_s, self.time_s)
        for pin in range(_MARKER_PIN_COUNT):
            mask = 1 << pin
            self._pins = (self._pins & ~mask) | (marker & mask)
            self._pin_writes.append((start_s + pin * _PIN_WRITE_S, self._pins))

    def run_connection_event(self, queued_count: int, received_count: int, frame_bytes: int) -> int:
        """Add one event's radio pulses, and return how many of the queued frames were sent."""
        costs = self.costs
        # (duration_s, energy_j) of each consecutive part of the event.
        parts = [(_EMPTY_EVENT_S, costs.empty_event_j)]
        parts += [(_FEEDBACK_FRAME_S, costs.feedback_radio_j)] * received_count
        frame_sizes = (MIN_FRAME_BYTES, MAX_FRAME_BYTES)
        exchange = (
            float(np.interp(frame_bytes, frame_sizes, _EXCHANGES_S)),
            float(np.interp(frame_bytes, frame_sizes, (costs.exchange_j, costs.large_exchange_j))),
        )
        sent_count = 0
        for _ in range(_MAX_EXCHANGES_PER_EVENT):
            if sent_count < queued_count:
                parts.append(exchange)
                sent_count += self._rng.random() >= costs.retry_probability
        time_s = self.time_s
        for duration_s, energy_j in parts:
            self._pulses.append((time_s, time_s + duration_s, energy_j / duration_s))
            time_s += duration_s
        self.cpu_time_s = max(self.cpu_time_s, time_s)
        self.run_cpu(received_count * costs.feedback_cpu_j)
        return sent_count

    def advance_interval(self) -> None:
        """Advance `time_s` by one connection interval."""
        self.time_s += self.costs.interval_s
        if self.time_s - self._rendered_count / SAMPLE_RATE_HZ >= _CHUNK_S:
            self.flush()

    def flush(self) -> None:
        """Render all samples before `time_s`."""
        start, stop = self._rendered_count, int(self.time_s * SAMPLE_RATE_HZ)
        self._rendered_count = stop
        if stop > start:
            watts = np.concatenate([self._filter_state, self._render_power(start, stop)])
            self._filter_state = watts[-len(self._filter_state) :]
            amps = np.convolve(watts, _SUPPLY_FILTER / self._volts, "valid")
            self._sink(amps, self._render_logic(start, stop))

    def _render_power(self, start: int, stop: int) -> Float64Array:
        """Return the watts of the samples with indices from `start` up to `stop`."""
        costs, sample_count = self.costs, stop - start
        start_s, stop_s = start / SAMPLE_RATE_HZ, stop / SAMPLE_RATE_HZ

        def create_pulse_train(period_s: float, width_s: float, watts: float) -> Float64Array:
            starts_s = np.arange(start_s // period_s, stop_s / period_s) * period_s
            powers_w = np.full(len(starts_s), watts * self._is_sampling)
            return np.column_stack([starts_s, starts_s + width_s, powers_w])

        led_peak_w = costs.led_w * _LED_PERIOD_S / _LED_PULSE_S
        pulses = np.vstack(
            [
                np.reshape(self._pulses, (-1, 3)),
                create_pulse_train(_LED_PERIOD_S, _LED_PULSE_S, led_peak_w),
                create_pulse_train(_POLL_PERIOD_S, costs.poll_j / costs.cpu_w, costs.cpu_w),
            ]
        )
        self._pulses = [pulse for pulse in self._pulses if pulse[1] > stop_s]
        # Split each edge between its two neighbouring samples, which conserves energy.
        edge_positions = (pulses[:, :2].T.ravel() * SAMPLE_RATE_HZ - start).clip(0, sample_count)
        fractions, whole_parts = np.modf(edge_positions)
        indices = whole_parts.astype(np.intp)
        edges_w = np.concatenate([pulses[:, 2], -pulses[:, 2]])
        steps_w = np.bincount(indices, edges_w * (1 - fractions), sample_count + 2)
        steps_w += np.bincount(indices + 1, edges_w * fractions, sample_count + 2)

        decay = math.exp(-(stop_s - start_s) / _DRIFT_TIME_CONSTANT_S)
        innovation = self._rng.normal(0, _DRIFT_RELATIVE_SD * math.sqrt(1 - decay**2))
        self._drift = decay * self._drift + innovation
        baseline_w = (costs.baseline_w if self._is_sampling else costs.sleep_w) * (1 + self._drift)
        return np.cumsum(steps_w[:sample_count], dtype=np.float64) + baseline_w

    def _render_logic(self, start: int, stop: int) -> NDArray[np.uint8]:
        logic = np.full(stop - start, self._rendered_pins, np.uint8)
        while self._pin_writes and self._pin_writes[0][0] * SAMPLE_RATE_HZ < stop:
            time_s, self._rendered_pins = self._pin_writes.pop(0)
            logic[max(0, round(time_s * SAMPLE_RATE_HZ) - start) :] = self._rendered_pins
        return logic
