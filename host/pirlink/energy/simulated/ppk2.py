"""A PPK2 on a pseudo-terminal, with the real byte protocol and a real meter's imperfections."""

import os
import select
import sys
import threading
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from pirlink.energy.ppk2 import protocol
from pirlink.energy.ppk2.protocol import RANGE_COUNT
from pirlink.errors import DeviceError
from pirlink.samples import Float64Array, UInt32Array

_RANGE_LIMITS_A = (50e-6, 500e-6, 5e-3, 50e-3)
_NOISE_SD_CODES = 2.0
# The overshoot of each sample after a range switch, as a fraction of the current step.
_OVERSHOOT_FRACTIONS = (1.0, 0.4)
_MEAN_SAMPLES_PER_DROPOUT = 150_000
_ARGUMENT_BYTES = {
    protocol.COMMAND_SET_OUTPUT: 1,
    protocol.COMMAND_SET_MODE: 1,
    protocol.COMMAND_SET_VOLTAGE: 2,
}
_HOST_TIMEOUT_S = 10.0
_POLL_INTERVAL_S = 0.02
# A prime multiplier that turns the remaining length into an irregular write size.
_WRITE_SIZE_MULTIPLIER = 7919
# Stale stream data, whose length is not a whole number of words.
_STALE_BYTES = bytes(range(251))


class SimulatedAdc:
    """The meter's analog path: auto-ranging, overshoot, noise, and a random calibration."""

    def __init__(self, seed: int) -> None:
        self._rng = rng = np.random.default_rng([seed, 1])
        nominal_ohms = np.array(protocol.DEFAULT_COEFFICIENTS["R"])
        shunt_ohms = nominal_ohms * rng.uniform(0.95, 1.05, RANGE_COUNT)
        self._coefficients = {
            "R": shunt_ohms,
            "GS": rng.uniform(0.1, 2, RANGE_COUNT),
            "GI": rng.uniform(0.93, 1.07, RANGE_COUNT),
            "O": rng.uniform(60, 140, RANGE_COUNT),
            "S": rng.uniform(-1e-4, 1e-4, RANGE_COUNT) / shunt_ohms,
            "I": rng.uniform(-3e-4, 3e-4, RANGE_COUNT) / shunt_ohms,
        }
        self._counter = 0
        self._previous_amps = np.zeros(len(_OVERSHOOT_FRACTIONS))

    def format_metadata(self) -> bytes:
        """Return the reply to COMMAND_GET_METADATA. The user gain is unset, which reads -nan."""
        lines = ["Calibrated: 0", "VDD: 3000", "HW: 9173", "mode: 2", "IA: 56"]
        for key, values in (self._coefficients | {"UG": np.full(RANGE_COUNT, np.nan)}).items():
            lines += [f"{key}{index}: {value:.12f}" for index, value in enumerate(values)]
        return "\n".join([*lines, "END\n"]).replace("nan", "-nan").encode()

    def encode_samples(
        self, amps: Float64Array, logic: NDArray[np.uint8], volts: float
    ) -> UInt32Array:
        """Return the stream's next words, for these currents and logic inputs."""
        amps, ranges = self._apply_auto_ranging(amps)
        words = self._convert_to_codes(amps, ranges, volts)
        counters = np.arange(self._counter, self._counter + len(words), dtype=np.uint32)
        self._counter = (self._counter + len(words)) & protocol.COUNTER_MASK
        words |= (counters & protocol.COUNTER_MASK) << protocol.COUNTER_SHIFT
        words |= ranges.astype(np.uint32) << protocol.RANGE_SHIFT
        words |= logic.astype(np.uint32) << protocol.LOGIC_SHIFT
        return words

    def _apply_auto_ranging(self, amps: Float64Array) -> tuple[Float64Array, NDArray[np.uint8]]:
        """Return the currents with overshoot after each range switch, and each sample's range."""
        overlap = len(self._previous_amps)
        amps = np.concatenate([self._previous_amps, amps])
        self._previous_amps = amps[-overlap:].copy()
        ranges = np.zeros(len(amps), np.uint8)
        for limit_a in _RANGE_LIMITS_A:
            ranges += amps > limit_a
        switch_indices = np.flatnonzero(ranges[1:] != ranges[:-1]) + 1
        steps_a = amps[switch_indices] - amps[switch_indices - 1]
        for delay, fraction in enumerate(_OVERSHOOT_FRACTIONS):
            is_in_bounds = switch_indices + delay < len(amps)
            amps[switch_indices[is_in_bounds] + delay] += fraction * steps_a[is_in_bounds]
        return amps[overlap:], ranges[overlap:]

    def _convert_to_codes(
        self, amps: Float64Array, ranges: NDArray[np.uint8], volts: float
    ) -> UInt32Array:
        """Invert the quadratic of `Calibration.convert_to_amps`, add noise and quantize."""
        coefficients, indices = self._coefficients, ranges.astype(np.intp)
        offsets_a = coefficients["S"] * volts + coefficients["I"]
        linear_amps = (amps - offsets_a[indices]) / coefficients["GI"][indices]
        curvature = (4 * coefficients["GS"] / coefficients["GI"])[indices]
        raw_amps = 2 * linear_amps / (1 + np.sqrt((1 + curvature * linear_amps).clip(0)))
        codes_per_amp = coefficients["R"] / protocol.ADC_VOLTS_PER_STEP / 4
        codes = raw_amps * codes_per_amp[indices] + (coefficients["O"] / 4)[indices]
        codes += _NOISE_SD_CODES * self._rng.standard_normal(len(codes), np.float32)
        quantized: UInt32Array = np.rint(codes).clip(0, protocol.CODE_MASK).astype(np.uint32)
        return quantized


class SimulatedPpk2:
    """Serves the PPK2 protocol at `port`. It has no clock: `send_samples` drives the stream.

    Attributes:
        port: The pseudo-terminal's path.
        volts: The supply voltage that the host set.
        is_powered: Whether the host has enabled the output.
        bytes_sent: Total length of the sample stream.
        dropped_sample_count: Samples omitted from the stream to simulate USB overruns.
    """

    def __init__(self, seed: int = 0) -> None:
        if sys.platform == "win32":
            raise DeviceError("--meter simulated requires a pseudo-terminal; run it under WSL.")
        import tty

        self._adc = SimulatedAdc(seed)
        self._rng = np.random.default_rng([seed, 2])
        self._meter_fd, self._host_fd = os.openpty()
        tty.setraw(self._host_fd)
        os.set_blocking(self._meter_fd, False)
        self.port = os.ttyname(self._host_fd)
        self.volts = 0.0
        self.is_powered = False
        self.bytes_sent = self.dropped_sample_count = 0
        self._streaming = threading.Event()
        self._is_closing = False
        self._thread = threading.Thread(
            target=self._serve_commands, name="simulated ppk2", daemon=True
        )
        self._thread.start()

    def close(self) -> None:
        self._is_closing = True
        self._thread.join()
        os.close(self._meter_fd)
        os.close(self._host_fd)

    def send_samples(self, amps: Float64Array, logic: NDArray[np.uint8]) -> None:
        """Stream the samples with random dropouts. Blocks while the host's buffer is full."""
        if not self._streaming.wait(_HOST_TIMEOUT_S):
            raise TimeoutError(f"the host did not start the stream within {_HOST_TIMEOUT_S:g} s")
        words = self._adc.encode_samples(amps * self.is_powered, logic, self.volts)
        for _ in range(self._rng.poisson(len(words) / _MEAN_SAMPLES_PER_DROPOUT)):
            start = self._rng.integers(len(words))
            stop = start + self._rng.integers(1, protocol.COUNTER_MASK + 1)
            self.dropped_sample_count += len(words[start:stop])
            words = np.delete(words, slice(start, stop))
        data = words.astype("<u4", copy=False).tobytes()
        self.bytes_sent += len(data)
        self._write_fragmented(data, max_write_bytes=16384)

    def _write_fragmented(self, data: bytes, max_write_bytes: int) -> None:
        """Write in irregular sizes, so that the host's reads split words and lines."""
        remaining = memoryview(data)
        while remaining:
            if not select.select([], [self._meter_fd], [], _HOST_TIMEOUT_S)[1]:
                raise TimeoutError(f"the host read nothing for {_HOST_TIMEOUT_S:g} s")
            write_bytes = 1 + len(remaining) * _WRITE_SIZE_MULTIPLIER % max_write_bytes
            with suppress(BlockingIOError):
                remaining = remaining[os.write(self._meter_fd, remaining[:write_bytes]) :]

    def _serve_commands(self) -> None:
        buffer = b""
        while True:
            if select.select([self._meter_fd], [], [], _POLL_INTERVAL_S)[0]:
                buffer += os.read(self._meter_fd, 64)
            elif self._is_closing:
                return
            while buffer and len(buffer) >= (length := 1 + _ARGUMENT_BYTES.get(buffer[0], 0)):
                self._handle_command(buffer[0], int.from_bytes(buffer[1:length]))
                buffer = buffer[length:]

    def _handle_command(self, command: int, argument: int) -> None:
        if command == protocol.COMMAND_GET_METADATA:
            self._write_fragmented(self._adc.format_metadata(), max_write_bytes=64)
        elif command == protocol.COMMAND_SET_VOLTAGE:
            self.volts = argument / 1000
        elif command == protocol.COMMAND_SET_OUTPUT:
            self.is_powered = bool(argument)
        elif command == protocol.COMMAND_START:
            self._streaming.set()
        elif command == protocol.COMMAND_STOP:
            self._streaming.clear()
            with suppress(BlockingIOError):
                os.write(self._meter_fd, _STALE_BYTES)
