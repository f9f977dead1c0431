"""The host's end of the BLE transport, on bleak."""

import asyncio
import logging
from contextlib import suppress
from typing import NoReturn
from weakref import WeakKeyDictionary

from bleak import BleakClient, BleakScanner
from bleak.backends.device import BLEDevice
from bleak.exc import BleakBluetoothNotAvailableError, BleakError

from pirboards import protocol
from pirlink import keystore
from pirlink.errors import DeviceError, DeviceNotFoundError
from pirlink.transport import base
from pirlink.transport.base import ConnectionState, TransportEventQueue
from pirlink.transport.environment import get_environment
from pirlink.transport.link_status import LinkStatus
from pirnode.wire import frames

logger = logging.getLogger(__name__)

# A board does not advertise while an unauthenticated peer is connected, so scan for longer.
_SCAN_TIMEOUT_S = protocol.AUTH_TIMEOUT_MS / 1000 + 3
# After the first board is found, scan for three slow advertising intervals to find any other.
_EXTRA_SCAN_S = 3.1
_CONNECT_TIMEOUT_S = 10.0
_WRITE_TIMEOUT_S = 2.0
_DISCONNECT_TIMEOUT_S = 5.0
_RETRY_DELAY_S = 0.5
# This limits only the first connection. Reconnection is attempted indefinitely.
_MAX_CONNECT_ATTEMPTS = 4
# OSError includes TimeoutError. D-Bus raises EOFError when the Bluetooth service restarts.
_BLE_ERRORS = (BleakError, OSError, EOFError)
# An adapter runs one scan or connection attempt at a time, so an event loop has one lock for them.
_adapter_locks: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Lock] = WeakKeyDictionary()


class BluetoothUnavailableError(DeviceError):
    """This computer cannot scan: Bluetooth is absent, off or not permitted."""


class _AdapterNotFoundError(BluetoothUnavailableError, DeviceNotFoundError):
    """This computer has no adapter that supports BLE."""


def scan_board_names(timeout_s: float) -> list[str]:
    """Return the sorted names of the advertising boards, after scanning for up to `timeout_s`.

    Raises:
        BluetoothUnavailableError: This computer cannot scan.
    """
    with base.create_runner() as runner:
        return sorted(runner.run(_scan_boards("", timeout_s)))


def _get_adapter_lock() -> asyncio.Lock:
    return _adapter_locks.setdefault(asyncio.get_running_loop(), asyncio.Lock())


async def _scan_boards(requested_name: str, timeout_s: float) -> dict[str, BLEDevice]:
    """Return the advertising boards by name.

    The scan ends when `requested_name` is found or, if that is empty, _EXTRA_SCAN_S after the first
    board is found.
    """
    devices: dict[str, BLEDevice] = {}
    try:
        backend = get_environment().scanner_backend
        async with BleakScanner(service_uuids=[protocol.SERVICE_UUID], backend=backend) as scanner:
            with suppress(TimeoutError):
                async with asyncio.timeout(timeout_s) as timeout:
                    async for device, advertisement in scanner.advertisement_data():
                        if not (devices or requested_name):
                            timeout.reschedule(asyncio.get_running_loop().time() + _EXTRA_SCAN_S)
                        name = advertisement.local_name
                        if name and name.isprintable():
                            devices[name] = device
                        if requested_name in devices:
                            break
    except _BLE_ERRORS as error:
        raise _create_scan_error(error) from error
    logger.debug("The scan found %s", sorted(devices))
    return devices


def _create_scan_error(error: Exception) -> BluetoothUnavailableError:
    """Translate an error of bleak's scanner."""
    cause = str(error)
    if isinstance(error, BleakBluetoothNotAvailableError):
        cause = error.args[0]
        match error.reason.name:
            case "POWERED_OFF":
                return BluetoothUnavailableError("Bluetooth is off; switch it on.")
            case "NO_BLUETOOTH":
                return _AdapterNotFoundError(
                    "This computer has no Bluetooth adapter; plug one in, or use --device serial."
                )
            case "NO_BLE_CENTRAL_ROLE":
                return _AdapterNotFoundError(
                    "The Bluetooth adapter does not support BLE; use another adapter, or "
                    "--device serial."
                )
            case reason if "DENIED" in reason:
                return BluetoothUnavailableError(
                    "This program has no permission to use Bluetooth; grant it in the system "
                    "settings."
                )
    return BluetoothUnavailableError(
        f"Cannot use Bluetooth ({cause}); check that it is on and its service is running, or use "
        "--device serial."
    )


async def _read_link_status(client: BleakClient) -> LinkStatus | None:
    """Return the board's link status, or None if it runs the `ubluepy` driver, which has none."""
    characteristic = client.services.get_characteristic(protocol.LINK_STATUS_UUID)
    if characteristic is None:
        return None
    return LinkStatus.from_bytes(bytes(await client.read_gatt_char(characteristic)))


class BleTransport:
    """A `Transport` over BLE.

    Args:
        name: The board's name, or "" to select the only board in range.
    """

    def __init__(self, name: str) -> None:
        self.name = name.lower()
        self.max_frame_bytes = frames.MIN_FRAME_BYTES
        self._client: BleakClient | None = None
        self._has_connected = False

    async def maintain_connection(self, events: TransportEventQueue) -> NoReturn:
        failure_count = 0
        while True:
            try:
                await self._run_connection(await self._find_board(), events)
            except DeviceError as error:
                # During a run, the board may be out of range or Bluetooth off temporarily.
                if not self._has_connected:
                    raise
                logger.debug("Cannot find %s; retrying: %s", self.name, error)
            except _BLE_ERRORS as error:
                logger.debug("The connection to %s failed: %r", self.name, error)
                failure_count += 1
                if failure_count >= _MAX_CONNECT_ATTEMPTS and not self._has_connected:
                    raise DeviceError(
                        f"Cannot connect to {self.name} in {failure_count} attempts "
                        f"({str(error) or 'timeout'}); move the board closer, or reset it."
                    ) from error
            base.raise_if_cancelling()
            await asyncio.sleep(_RETRY_DELAY_S)

    async def send_frame(self, frame: bytes) -> None:
        if not self._client:
            return
        try:
            async with asyncio.timeout(_WRITE_TIMEOUT_S):
                await self._client.write_gatt_char(protocol.TO_NODE_UUID, frame, response=False)
        except _BLE_ERRORS as error:
            logger.debug("Dropped a frame for %s: %r", self.name, error)
            base.raise_if_cancelling()

    async def read_link_status(self) -> LinkStatus | None:
        if not self._client:
            raise DeviceError(f"The connection to {self.name} was lost; try again.")
        try:
            async with asyncio.timeout(_CONNECT_TIMEOUT_S):
                return await _read_link_status(self._client)
        except _BLE_ERRORS as error:
            raise DeviceError(
                f"Cannot read the link status of {self.name} ({str(error) or 'timeout'}); move "
                "the board closer, or reset it."
            ) from error

    async def _find_board(self) -> BLEDevice:
        """Scan for the board. If `name` is empty, set it, so that reconnections keep the board."""
        async with _get_adapter_lock():
            devices = await _scan_boards(self.name, _SCAN_TIMEOUT_S)
        if not devices:
            raise DeviceNotFoundError(
                "No board is in range; check that it is powered and nearby, that `pirlink flash` "
                "has installed the firmware, and that no other computer is connected to it."
            )
        if not self.name:
            # Prefer the boards whose keys are in the key store.
            names = sorted(devices.keys() & keystore.list_board_names() or devices)
            if len(names) > 1:
                raise DeviceError(
                    f"Several boards are in range ({', '.join(names)}); select one with "
                    "--device ble:NAME."
                )
            self.name = names[0]
        if self.name not in devices:
            raise DeviceNotFoundError(
                f"The board {self.name} is not in range (found {', '.join(sorted(devices))}); "
                "check the name in --device ble:NAME."
            )
        return devices[self.name]

    async def _run_connection(self, device: BLEDevice, events: TransportEventQueue) -> None:
        """Connect, subscribe, and return when the connection ends."""
        disconnected = asyncio.Event()
        client = BleakClient(
            device,
            disconnected_callback=lambda _: disconnected.set(),
            services=[protocol.SERVICE_UUID],
            timeout=_CONNECT_TIMEOUT_S,
            backend=get_environment().client_backend,
        )
        async with _get_adapter_lock():
            await client.connect()
        try:
            async with asyncio.timeout(_CONNECT_TIMEOUT_S):
                await client.start_notify(
                    protocol.TO_HOST_UUID, lambda _, data: events.put_event(bytes(data))
                )
                # The board reports the MTU, because bleak's value is unreliable on BlueZ.
                status = await _read_link_status(client)
            self.max_frame_bytes = status.max_frame_bytes if status else frames.MIN_FRAME_BYTES
            logger.debug("Connected to %s at %s: %s", self.name, device.address, status)
            self._client, self._has_connected = client, True
            events.put_event(ConnectionState.CONNECTED)
            try:
                await disconnected.wait()
            finally:
                logger.debug("Disconnected from %s", self.name)
                self._client = None
                events.put_event(ConnectionState.DISCONNECTED)
        finally:
            # If the link closes during this call, bleak's backends can raise errors of any type.
            # A connection that stays open is ended by the board's idle timeout.
            with suppress(Exception):
                async with asyncio.timeout(_DISCONNECT_TIMEOUT_S):
                    await client.disconnect()
