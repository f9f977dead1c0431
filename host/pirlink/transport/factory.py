"""Creates transports from `--device`, and holds the handshake rules of all board sessions."""

import secrets

from pirboards import protocol
from pirlink import keystore
from pirlink.receiver.handshake import Handshake
from pirlink.transport.base import Transport
from pirlink.transport.serial import SerialTransport

# A burst has ended after this time without a frame. It spans several BLE connection intervals.
BURST_TIMEOUT_S = 0.15
HANDSHAKE_TIMEOUT_S = 15.0
# A source token has 16 bits, of which the low two are the source kind.
_RUN_ID_BITS = 14


def create_transport(device: str, default_name: str = "") -> Transport:
    """Return an unconnected transport.

    Args:
        device: `serial[:PORT]` or `ble[:NAME[@PORT]]`.
        default_name: The board to find over BLE, if `device` names none.
    """
    kind, _, address = device.partition(":")
    if kind == "serial":
        return SerialTransport(address, carries_frames=True)
    # bleak is slow to import, and serial sessions do not need it.
    from pirlink.transport.ble import BleTransport

    return BleTransport(address.partition("@")[0] or default_name)


def get_sample_transport(device: str, transport: Transport) -> SerialTransport:
    """Return the transport that injects samples: `transport` itself if it is serial."""
    if isinstance(transport, SerialTransport):
        return transport
    return SerialTransport(device.partition("@")[2], carries_frames=False)


def create_source_token(source_kind: int) -> int:
    """Return the handshake's source token for a new run, given a `protocol.SOURCE_*` constant."""
    if source_kind == protocol.SOURCE_SENSORS:
        return source_kind
    return source_kind + protocol.SOURCE_KIND_COUNT * secrets.randbits(_RUN_ID_BITS)


def get_rejection_reason(handshake: Handshake, board_name: str) -> str | None:
    """Return an error message if the board has rejected the handshake, or else None."""
    if handshake.is_key_rejected:
        return str(keystore.create_key_rejected_error(board_name))
    return handshake.rejection_reason


def format_handshake_timeout(board_name: str) -> str:
    """Return the error message for a board that never completes the handshake."""
    return (
        f"The board {board_name} is connected but did not complete the handshake within "
        f"{HANDSHAKE_TIMEOUT_S:g} s; reset it, or run `pirlink flash`."
    )
