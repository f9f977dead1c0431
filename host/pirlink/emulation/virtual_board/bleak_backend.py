"""A model of the host's Bluetooth adapter: a bleak backend on Bumble."""

import asyncio
import uuid
from contextlib import suppress
from typing import Any

from bleak.backends.characteristic import BleakGATTCharacteristic
from bleak.backends.client import BaseBleakClient, NotifyCallback
from bleak.backends.scanner import AdvertisementData, BaseBleakScanner
from bleak.backends.service import BleakGATTService, BleakGATTServiceCollection
from bleak.exc import BleakBluetoothNotAvailableError, BleakBluetoothNotAvailableReason, BleakError
from bumble.controller import Controller
from bumble.core import UUID, AdvertisingData, BaseBumbleError
from bumble.device import Advertisement, Connection, Device, Peer
from bumble.hci import Address
from bumble.host import Host
from bumble.link import LocalLink
from bumble.transport.common import AsyncPipeSink

_MAX_ATT_MTU = 517
_ATT_HEADER_BYTES = 3


async def create_bumble_device(link: LocalLink) -> Device:
    """Return a powered Bumble device, with a unique address, on the virtual radio `link`."""
    address = Address(f"F0:00:00:00:00:{len(link.controllers):02X}")
    controller = Controller(str(address), link=link)
    device = Device(address=address, host=Host(controller, AsyncPipeSink(controller)))
    await device.power_on()
    return device


def _format_uuid(bumble_uuid: UUID) -> str:
    return str(uuid.UUID(bytes=bumble_uuid.to_bytes(force_128=True)[::-1]))


class Adapter:
    """The host's adapter.

    Attributes:
        unavailable_reason: If set, scans fail for this reason.
        scanner_class: The bleak scanner backend that is bound to this adapter.
        client_class: The bleak client backend that is bound to this adapter.
    """

    def __init__(self, device: Device) -> None:
        self.device = device
        self.unavailable_reason: BleakBluetoothNotAvailableReason | None = None
        self.scanner_class = type("Scanner", (_Scanner,), {"adapter": self})
        self.client_class = type("Client", (_Client,), {"adapter": self})


class _Scanner(BaseBleakScanner):
    adapter: Adapter

    def __init__(self, callback: Any, service_uuids: Any, mode: str, **options: Any) -> None:
        super().__init__(callback, service_uuids)

    async def start(self) -> None:
        if self.adapter.unavailable_reason:
            raise BleakBluetoothNotAvailableError("Not available", self.adapter.unavailable_reason)
        self.adapter.device.on("advertisement", self._handle_advertisement)
        await self.adapter.device.start_scanning(active=False)

    async def stop(self) -> None:
        self.adapter.device.remove_listener("advertisement", self._handle_advertisement)
        await self.adapter.device.stop_scanning()

    def _handle_advertisement(self, advertisement: Advertisement) -> None:
        data: Any = advertisement.data
        service_uuids = data.get(AdvertisingData.COMPLETE_LIST_OF_128_BIT_SERVICE_CLASS_UUIDS) or []
        services = [_format_uuid(bumble_uuid) for bumble_uuid in service_uuids]
        if self.is_allowed_uuid(services):
            name, address = (
                data.get(AdvertisingData.COMPLETE_LOCAL_NAME),
                str(advertisement.address),
            )
            advertisement_data = AdvertisementData(
                name, {}, {}, services, None, advertisement.rssi, ()
            )
            device = self.create_or_update_device(address, address, name, None, advertisement_data)
            self.call_detection_callbacks(device, advertisement_data)


class _Client(BaseBleakClient):
    adapter: Adapter
    _connection: Connection | None = None

    @property
    def is_connected(self) -> bool:
        return self._connection is not None

    @property
    def mtu_size(self) -> int:
        return self._peer.connection.att_mtu

    async def connect(self, pair: bool, **options: Any) -> None:
        device = self.adapter.device
        self._connection = await self._await_request(
            device.connect(self.address, timeout=self._timeout)
        )
        assert self._connection
        self._connection.on("disconnection", self._handle_disconnection)
        self._peer = Peer(self._connection)
        await self._await_request(self._discover_services())

    async def disconnect(self) -> None:
        if self._connection:
            with suppress(BaseBumbleError):
                await self._connection.disconnect()

    async def start_notify(
        self, characteristic: BleakGATTCharacteristic, callback: NotifyCallback, **options: Any
    ) -> None:
        await self._await_request(
            characteristic.obj.subscribe(lambda data: callback(bytearray(data)))
        )

    async def read_gatt_char(
        self, characteristic: BleakGATTCharacteristic, **options: Any
    ) -> bytearray:
        return bytearray(await self._await_request(characteristic.obj.read_value()))

    async def write_gatt_char(
        self, characteristic: BleakGATTCharacteristic, data: Any, response: bool
    ) -> None:
        if not self._connection:
            raise BleakError("Not connected")
        await characteristic.obj.write_value(bytes(data), with_response=response)

    async def _discover_services(self) -> None:
        # Desktop stacks request the maximum MTU. The board's `CentralProfile` may lower it.
        await self._peer.request_mtu(_MAX_ATT_MTU)
        self.services = BleakGATTServiceCollection()
        for service_proxy in await self._peer.discover_services():
            service = BleakGATTService(
                service_proxy, service_proxy.handle, _format_uuid(service_proxy.uuid)
            )
            self.services.add_service(service)
            for proxy in await service_proxy.discover_characteristics():
                self.services.add_characteristic(
                    BleakGATTCharacteristic(
                        proxy,
                        proxy.handle,
                        _format_uuid(proxy.uuid),
                        [],
                        lambda: self.mtu_size - _ATT_HEADER_BYTES,
                        service,
                    )
                )

    async def _await_request(self, request: Any) -> Any:
        """Await a Bumble request. Where Bumble cancels it on disconnection, raise BleakError."""
        task = asyncio.ensure_future(request)
        await asyncio.wait([task])
        if task.cancelled() or task.exception():
            raise BleakError("The connection failed")
        return task.result()

    def _handle_disconnection(self, reason: int) -> None:
        self._connection = None
        if self._disconnected_callback:
            self._disconnected_callback()

    async def _raise_unsupported(self, *arguments: Any, **options: Any) -> Any:
        raise BleakError("The virtual board does not support this request")

    pair = unpair = stop_notify = _raise_unsupported
    read_gatt_descriptor = write_gatt_descriptor = _raise_unsupported
