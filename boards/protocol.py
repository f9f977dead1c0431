"""Transport-level constants shared by the board and the host.

docs/reference/protocol/transports.md specifies their use.
"""

# `ubluepy` applies the first registered base UUID to all attributes, so only digits 5 to 8 differ.
SERVICE_UUID = "7c9a0001-51e6-4b0d-9d3a-70e1a1c5b2f4"
TO_HOST_UUID = "7c9a0002-51e6-4b0d-9d3a-70e1a1c5b2f4"
TO_NODE_UUID = "7c9a0003-51e6-4b0d-9d3a-70e1a1c5b2f4"
# The link status, which only the SoftDevice driver has.
LINK_STATUS_UUID = "7c9a0004-51e6-4b0d-9d3a-70e1a1c5b2f4"
# Maximum frame size, connection interval (1.25 ms), peripheral latency, supervision timeout
# (10 ms), PHY (Mbit/s), data length, RSSI (dBm; 0 if unknown) and TX power (dBm).
LINK_STATUS_FORMAT = "<HHHHBBbb"
# The board disconnects a BLE peer that has not authenticated within this time.
AUTH_TIMEOUT_MS = 12000
# The board disconnects an authenticated BLE peer that has sent nothing for this time.
IDLE_TIMEOUT_MS = 30000

# Serial message types: the first byte of a message.
# The rest of the message is one frame of the wire format.
MESSAGE_FRAME = 0
# Keepalives. The host sends one per second, and the board echoes it with its name appended.
# LISTEN routes the node's frames to the serial link; INJECT leaves them on BLE.
MESSAGE_LISTEN = 1
MESSAGE_INJECT = 2
# The host is closing the port.
MESSAGE_CLOSE = 3
# The header is this type, the low byte of the window number, and the message's index in the
# window. A message of `pirnode.wire.sample_messages` follows. The board echoes the header.
MESSAGE_SAMPLES = 4
SAMPLES_HEADER_BYTES = 3
# The board closes the serial link after this time without a message.
SERIAL_TIMEOUT_MS = 3000

# Source kinds: the low two bits of the handshake's source token. The other bits identify the run.
# They are 0 for the sensors, which the board samples from boot, before any run exists.
SOURCE_SENSORS = 0
SOURCE_CLIP = 1
SOURCE_SERIAL = 2
SOURCE_KIND_COUNT = 4

# First byte of the command that requests FILLER frames. Their size and count follow (uint8 each).
# Any other first byte starts a trial of `pirnode.energy_trials`.
COMMAND_SEND_FILLER = 0xF0

KEY_FILE = "pirlink.key"
# Each sample pair is three big-endian bytes: 12 bits of ECG, then 12 bits of PPG.
CLIP_FILE = "pirlink.clip"
CLIP_BITS = 12
