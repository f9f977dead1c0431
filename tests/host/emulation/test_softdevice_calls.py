"""The modelled SoftDevice's BLE calls, made with the S140 headers' numbers, layouts and codes."""

import asyncio
import struct

import pytest
from bumble.device import Peer
from bumble.link import LocalLink

from pirlink.emulation.virtual_board.bleak_backend import create_bumble_device
from pirlink.emulation.virtual_board.chip import Nrf52840
from pirlink.emulation.virtual_board.radio import Radio
from pirlink.emulation.virtual_board.virtual_time import VirtualTimeLoop

RAM_START = 0x200039C0


class SvcClient:
    """Plays the firmware on a chip whose CPU is halted."""

    def __init__(self):
        self.loop, link = VirtualTimeLoop(), LocalLink()
        self.central = self.loop.run_until_complete(create_bumble_device(link))
        self.chip = Nrf52840(self.loop, 1)
        # A halted CPU has no execution priority to check.
        self.chip.softdevice.check_call = lambda number: None
        self.radio = Radio(self.chip, self.loop.run_until_complete(create_bumble_device(link)))
        self._free_address = 0x20010000
        assert self.call_svc(0x10, self.store_bytes(bytes([1, 0, 0, 7])), 0x27001) == 0

    def store_bytes(self, data):
        address = self._free_address
        self.chip.memory.write(address, data)
        self._free_address += (len(data) + 3) // 4 * 4
        return address

    def call_svc(self, number, *arguments):
        return self.chip.call_svc(number, (*arguments, 0, 0, 0, 0)[:4])

    def enable_ble(self, mtu=247, queue_size=2):
        for config_id, values in ((0x20, (1, 6)), (0x22, (queue_size, 0)), (0x23, (mtu, 0))):
            assert (
                self.call_svc(0x69, config_id, self.store_bytes(struct.pack("<3H", 1, *values)))
                == 0
            )
        return self.call_svc(0x60, self.store_bytes(struct.pack("<I", RAM_START)))

    def add_characteristic(self):
        uuid, handles = self.store_bytes(struct.pack("<HBx", 0x1234, 1)), self.store_bytes(bytes(8))
        assert self.call_svc(0xA8, 1, uuid, handles) == 0
        value = struct.pack("<5I", uuid, self.store_bytes(b"\x11\x11\x03"), 0, 244, 0)
        assert (
            self.call_svc(
                0xAA, 0, self.store_bytes(b"\x10" + bytes(27)), self.store_bytes(value), handles
            )
            == 0
        )
        return self.chip.memory.unpack("<H", handles)[0]

    def configure_advertising(self, data, handle=0xFF):
        buffers = self.store_bytes(struct.pack("<4I", self.store_bytes(data), len(data), 0, 0))
        parameters = self.store_bytes(struct.pack("<6I", 1, 0, 160, 0, 0, 0))
        return self.call_svc(0x72, self.store_bytes(bytes([handle])), buffers, parameters)

    def connect(self):
        assert (self.configure_advertising(b"\x02\x01\x06"), self.call_svc(0x73, 0, 1)) == (0, 0)
        return Peer(self.loop.run_until_complete(self.central.connect(self.radio.address)))

    def send_notification(self, handle, data):
        length = self.store_bytes(struct.pack("<H", len(data)))
        parameters = struct.pack("<HBxH2xII", handle, 1, 0, length, self.store_bytes(data))
        return self.call_svc(0xAE, 0, self.store_bytes(parameters))

    def wait_for_event(self):
        self.loop.run_until_complete(asyncio.sleep(0.6))
        buffer, length = self.store_bytes(bytes(64)), self.store_bytes(struct.pack("<H", 64))
        assert self.call_svc(0x61, buffer, length) == 0
        return self.chip.memory.read(buffer, *self.chip.memory.unpack("<H", length))


@pytest.fixture
def client():
    client = SvcClient()
    yield client
    client.call_svc(0x11)
    client.loop.run_until_complete(asyncio.sleep(7))
    client.loop.close()


def test_configuration_is_limited_by_ram_and_fixed_once_enabled(client):
    assert client.call_svc(0x74, 0) == 0x3001
    assert client.enable_ble(queue_size=20) == 0x04
    assert client.enable_ble(queue_size=12) == 0
    assert client.call_svc(0x69, 0x23, client.store_bytes(struct.pack("<3H", 1, 23, 0))) == 0x08


def test_advertising_errors(client):
    client.enable_ble()
    assert client.configure_advertising(b"\x02\x01\x06", handle=0) == 0x3004
    assert client.configure_advertising(b"\x1f\x09" + bytes(30)) == 0x09
    assert client.configure_advertising(b"\x05\x01\x06") == 0x0B
    assert client.configure_advertising(b"\x02\x01\x06") == 0
    assert client.configure_advertising(b"\x02\x01\x06") == 0x04
    assert [client.call_svc(0x73, 0, tag) for tag in (2, 1, 1)] == [0x05, 0, 0x08]


def test_notifications_need_connection_mtu_subscription_and_queue_space(client):
    client.enable_ble()
    handle = client.add_characteristic()
    assert client.send_notification(handle, b"a") == 0x3002
    peer = client.connect()
    assert struct.unpack_from("<H14x4H", client.wait_for_event()) == (0x10, 36, 36, 0, 400)
    assert client.send_notification(handle, b"a") == 0x3401
    client.loop.create_task(peer.request_mtu(300))
    assert struct.unpack("<H4xH", client.wait_for_event()) == (0x55, 300)
    assert [client.call_svc(0xB5, 0, mtu) for mtu in (248, 247, 247)] == [0x07, 0, 0x08]
    assert (client.call_svc(0xB1, 0), client.send_notification(handle, b"a")) == (0, 0x08)
    client.loop.run_until_complete(asyncio.sleep(0.2))
    service = client.loop.run_until_complete(peer.discover_services())[-1]
    (characteristic,) = client.loop.run_until_complete(service.discover_characteristics())
    received = []
    client.loop.run_until_complete(characteristic.subscribe(received.append))
    assert struct.unpack("<H4xH8xHH", client.wait_for_event()) == (0x50, handle + 1, 2, 1)
    assert client.send_notification(handle, bytes(245)) == 0x0C
    assert [client.send_notification(handle, bytes(244)) for _ in range(3)] == [0, 0, 0x13]
    assert client.wait_for_event()[0] == 0x57
    assert received == [bytes(244)] * 2


def test_link_layer_procedures_run_one_at_a_time(client):
    client.enable_ble()
    client.connect()
    client.wait_for_event()
    phys = client.store_bytes(b"\x02\x02")
    assert (client.call_svc(0x90, 0), client.call_svc(0x8F, 0, phys)) == (0, 0x11)
    assert struct.unpack_from("<H6xH", client.wait_for_event()) == (0x24, 251)
    assert client.call_svc(0x8F, 0, phys) == 0
    assert struct.unpack("<H6x3B", client.wait_for_event()) == (0x22, 0, 2, 2)
    assert client.call_svc(0x75, 0, client.store_bytes(struct.pack("<4H", 24, 24, 99, 600))) == 0x07
    assert client.call_svc(0x77, 3, 0, 1) == 0x07
    assert client.call_svc(0x76, 0, 0x13) == 0
    assert struct.unpack("<H6xB", client.wait_for_event()) == (0x11, 0x16)
