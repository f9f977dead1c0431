"""Connects a simulated circuit to a simulated PPK2, which the real driver reads."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

from pirlink.energy.ppk2.device import BlockSink, SampleReader, open_capture
from pirlink.energy.simulated.circuit import Circuit, TrueCosts
from pirlink.energy.simulated.ppk2 import SimulatedPpk2


@dataclass(frozen=True)
class MeasurementFixture:
    circuit: Circuit
    meter: SimulatedPpk2
    reader: SampleReader

    def flush(self) -> None:
        """Block until the sink has received every sample up to the circuit's current time."""
        self.circuit.flush()
        self.reader.wait_for_bytes(self.meter.bytes_sent)


@contextmanager
def open_fixture(volts: float, seed: int, sink: BlockSink) -> Iterator[MeasurementFixture]:
    """Stream a simulated board's current to `sink`. `seed` determines its costs and all noise."""
    with closing(SimulatedPpk2(seed)) as meter, open_capture(meter.port, volts, sink) as reader:
        circuit = Circuit(TrueCosts.from_seed(seed), volts, seed, meter.send_samples)
        try:
            yield MeasurementFixture(circuit, meter, reader)
        finally:
            # An exception in `sink` is the root cause of any later timeout, so report it instead.
            reader.raise_if_failed()
