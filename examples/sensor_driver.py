"""A user's driver: the MAX30102's red LED, at a fixed 5 mA."""

from pirboards.sensors.base import I2cSensor, append_gap
from pirnode.window import Window


class Driver(I2cSensor):
    channels = ("ppg",)
    i2c_address = 0x57
    # The FIFO holds 256 ms.
    poll_interval_ms = 190

    def start(self) -> None:
        self.verify_register(0xFF, 0x15)
        # 125 Hz as the mean of eight pulses; the LED's current; red only; an empty FIFO.
        settings = (0x0A, 0x35), (0x08, 0x70), (0x0C, 25), (0x09, 0x02), (4, 0), (5, 0), (6, 0)
        for register, value in settings:
            self.write_register(register, value)

    def stop(self) -> None:
        self.write_register(0x09, 0x80)

    def read_samples(self, window: Window, elapsed_ms: int) -> None:
        ppg, pointers = window.ppg, bytearray(3)
        self.read_registers(0x04, pointers)
        write_pointer, lost_count, read_pointer = pointers
        append_gap(window, ppg, lost_count)
        data = bytearray(3 * (32 if lost_count else (write_pointer - read_pointer) % 32))
        if data:
            self.read_registers(0x07, data)
        ppg.bits = 18
        for offset in range(0, len(data), 3):
            if ppg.count < len(ppg.samples):
                ppg.samples[ppg.count] = int.from_bytes(data[offset : offset + 3], "big") & 0x3FFFF
            ppg.count += 1
