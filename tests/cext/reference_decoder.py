"""A decoder written from docs/reference/protocol/codec.md. Only its tables come from the C."""

import re

from pircore.bindings.declarations import CORE_DIRECTORY


def _parse_table(name):
    text = (CORE_DIRECTORY / "codec/codec_tables.h").read_text().split(f"#define CODEC_{name}")[1]
    return [int(number, 0) for number in re.findall(r"-?\w+", text.split("\n\n")[0])]


PROFILES, CDF = _parse_table("PROFILES"), _parse_table("CDF")


def clamp_value(value, low, high):
    return max(low, min(value, high))


class RangeDecoder:
    def __init__(self, data):
        self.data, self.position = data + bytes(4), 4
        self.code, self.range = int.from_bytes(self.data[:4]), 2**32 - 1

    def decode_interval(self, start, size):
        self.code, self.range = self.code - start, size
        while self.range < 2**24:
            self.code, self.range = self.code << 8 | self.data[self.position], self.range << 8
            self.position += 1

    def read_bits(self, width):
        value = 0
        while chunk_bits := min(width, 12):
            size = self.range >> chunk_bits
            chunk = self.code // size
            self.decode_interval(chunk * size, size)
            value, width = value << chunk_bits | chunk, width - chunk_bits
        return value

    def read_gamma(self):
        zeros = 0
        while not self.read_bits(1):
            zeros += 1
        return 2**zeros + self.read_bits(zeros)

    def read_difference(self, prediction, scale, escape_bits):
        if self.code < self.range >> 11:
            self.decode_interval(0, self.range >> 11)
            value = self.read_bits(escape_bits)
            return value - (value >> escape_bits - 1 << escape_bits)

        def evaluate_cdf(d):
            boundary = clamp_value(1024 * d - 512 - prediction, 1 - 32 * scale, 32 * scale - 1)
            position = boundary * (2**26 // scale)
            entry = CDF[32 + (position >> 26)]
            return (entry + (entry & 0xFFFF) * (position >> 10 & 0xFFFF)) * self.range >> 32

        low, high = -32768, 32768
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if evaluate_cdf(middle) <= self.code else (low, middle)
        self.decode_interval(evaluate_cdf(low), evaluate_cdf(high) - evaluate_cdf(low))
        return low


def _read_differences(decoder, total):
    first = 9 * decoder.read_bits(4)
    *taps, scale_weight, error_weight, mean_weight, ltp_initial_gain, ltp_update_gain = PROFILES[
        first : first + 9
    ]
    scale_exponent, escape_bits = decoder.read_bits(4), decoder.read_bits(4) + 1
    scale, error_sum, lag, differences, ltp_history = (
        128 << scale_exponent,
        1024 << scale_exponent,
        0,
        [0] * 4,
        {},
    )
    while True:
        start, block_count = (
            len(differences) - 4,
            decoder.read_gamma() - 1 if ltp_initial_gain else 0,
        )
        end = start + 32 * block_count if block_count else total
        for i in range(start, end):
            ltp_value = ltp_history.get(i - lag, 0)
            prediction = (
                sum(t * d for t, d in zip(taps, differences[-4:], strict=True)) + 64 * ltp_value
            )
            differences.append(decoder.read_difference(prediction, scale, escape_bits))
            error = 1024 * differences[-1] - prediction
            ltp_history[i] = clamp_value(
                ltp_value + (error * (ltp_update_gain if lag else ltp_initial_gain) >> 14),
                -32768,
                32767,
            )
            size, mean = min(abs(error) >> 2, 2**20 - 1), error_sum >> 5
            scale = min(
                12 + (scale * scale_weight + size * error_weight + mean * mean_weight >> 8),
                2**20 - 1,
            )
            error_sum += size - mean
        if not block_count:
            return differences[4:]
        lag = decoder.read_bits((end + 40).bit_length())


def decode_channel(data, count, bits):
    """Return the number of bytes consumed, and the samples."""
    if not count:
        return 0, []
    decoder = RangeDecoder(data)
    mode = decoder.read_bits(2)
    low_bits = bits if mode == 0 else decoder.read_bits(3) if mode == 2 else 0
    if mode == 3:
        base, phase, step, corrections, value = (
            decoder.read_bits(bits),
            decoder.read_bits(5),
            decoder.read_bits(22),
            {},
            -1,
        )
        while decoder.read_bits(1):
            correction = (-1 if decoder.read_bits(1) else 1) * decoder.read_gamma()
            value += decoder.read_gamma()
            corrections[value] = correction
    present = [True] * count
    if decoder.read_bits(1):
        present, is_present = [True] * (decoder.read_gamma() - 1), False
        while len(present) < count:
            present, is_present = present + [is_present] * decoder.read_gamma(), not is_present
    values = [0] * sum(present)
    if mode:
        values[0] = decoder.read_bits(bits)
        for i, difference in enumerate(_read_differences(decoder, len(values) - 1)):
            values[i + 1] = values[i] + difference
    consumed_bytes = decoder.position - (2 if decoder.range < 2**25 else 3)
    trailing_bits = "".join(f"{byte:08b}" for byte in data[consumed_bytes:])
    if mode == 3:
        codes = [base + (c * step + 512 * phase >> 14) + corrections.get(c, 0) for c in values]
    else:
        low_parts = (
            int("0" + trailing_bits[i * low_bits : (i + 1) * low_bits], 2)
            for i in range(len(values))
        )
        codes = [value << low_bits | low for value, low in zip(values, low_parts, strict=True)]
    codes = iter(codes)
    return consumed_bytes + (len(values) * low_bits + 7) // 8, [
        next(codes) if p else -1 for p in present
    ]
