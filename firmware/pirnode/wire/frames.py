"""Frame kinds and sizes, the symbol header, the generation layout and nonces."""

import struct

from pirnode.wire.vitals import VITALS_BYTES

VERSION = 2

MIN_FRAME_BYTES = 20
MAX_FRAME_BYTES = 244
HEADER_BYTES = 4
PAPER_SYMBOL_BYTES = 64
# 255 symbols of the minimum size, since k is one byte.
MAX_GENERATION_BYTES = 4080

RANDOM_BYTES = 16
NONCE_BYTES = 12
SHORT_TAG_BYTES = 8
FULL_TAG_BYTES = 16

# The sealed vitals at the start of symbol 0. They fill a symbol of the minimum size exactly.
VITALS_BLOCK_BYTES = VITALS_BYTES + SHORT_TAG_BYTES
# The vitals block, the body's type byte and the body's tag.
GENERATION_OVERHEAD_BYTES = VITALS_BLOCK_BYTES + 1 + FULL_TAG_BYTES

# A frame whose first byte is below CONTROL is a symbol. Otherwise that byte is the frame's kind.
CONTROL = 0x80
HELLO = 0x80
OPEN_HEAD = 0x81
OPEN_TAIL = 0x82
REPORT = 0x83
TELEMETRY = 0x84
COMMAND = 0x85
LOG_REQUEST = 0x86
BEACON = 0x90
WELCOME = 0x91
REJECT = 0x92
READY = 0x93
LOG_COUNTS = 0x94
LOG_OLDEST = 0x95
LOG_CLOCK = 0x96
FILLER = 0xFF

# Nonce domains of the parts of a generation. A control frame's nonce domain is its kind.
_VITALS_DOMAIN = 1
BODY_DOMAIN = 2
SINGLE_SHOT_DOMAIN = 3

# The HKDF info string.
KEY_LABEL = b"pirlink 2"

# Boot ID, next window number, and the low 16 bits of the boot's window count. The last byte holds
# the count's high 7 bits, above a bit that says whether the policy is available.
READY_FORMAT = "<4sIHB"

# A sealed host frame: its kind and the low 16 bits of a counter, the payload, and a short tag.
HOST_HEADER_BYTES = 3
HOST_PAYLOAD_BYTES = 9

# Sequence, rank deficit, flags, frames received, and a bitmap of completed earlier sequences.
REPORT_FORMAT = "<HBBHHB"
REPORT_RANK_DEFICIT_OFFSET = HOST_HEADER_BYTES + 2
VITALS_RECEIVED = 1
AUTH_FAILED = 2
COMPLETION_BITMAP_BITS = 24

# Sequence, decoded, link in its bad state, SNR in 1/8 dB, Q16 erasure probability, and the reward
# times 2**REWARD_SHIFT.
TELEMETRY_FORMAT = "<HBBBHh"
REWARD_SHIFT = 12

SEQUENCE_MASK = 0xFFF
# The host unwraps a sequence from its low 12 bits, so the node ends the session when it is more
# than this far past the last confirmed sequence.
SEQUENCE_WINDOW = 1024
MAX_SYMBOL_INDEX = 1023

_SIZE_CLASSES_PER_OCTAVE = 8


def round_up_to_size_class(symbol_count: int) -> int:
    """Round `symbol_count` up to a size class: 1, 2, ... 16, 18, ... 32, 36, ... 64, 72, ...

    The header's k is cleartext and the compressed size depends on the heart rate, so padding
    limits the resolution at which an eavesdropper sees that size.
    """
    step = 1
    while symbol_count > 2 * _SIZE_CLASSES_PER_OCTAVE * step:
        step *= 2
    return (symbol_count + step - 1) // step * step


def write_header(frame: bytearray, single_shot: int, sequence: int, k: int) -> None:
    """Write a symbol header, except the index, which is byte 2 and the low 2 bits of byte 1."""
    frame[0] = single_shot << 6 | sequence >> 6 & 0x3F
    frame[1] = sequence << 2 & 0xFC
    frame[3] = k


def read_header(frame: bytes) -> tuple[int, int, int, int]:
    """Return a symbol frame's single-shot flag, truncated sequence, symbol index and k."""
    first, second = frame[0], frame[1]
    return first >> 6, (first & 0x3F) << 6 | second >> 2, (second & 3) << 8 | frame[2], frame[3]


def get_vitals_nonce_domain(k: int) -> int:
    """Return a domain that authenticates `k`, so that a header altered to k = 1 is rejected."""
    return _VITALS_DOMAIN | k << 8


def write_nonce(nonce: bytearray, domain: int, counter: int) -> None:
    struct.pack_into("<III", nonce, 0, domain, counter, 0)
