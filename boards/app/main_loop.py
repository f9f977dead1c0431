"""The firmware's main loop: passes windows to the node, and frames between the node and a link.

Modules that only some runs need are imported where they are used, so that they take no heap in the
other runs.
"""

import gc
import os
from time import sleep_ms

import nrf
from machine import Pin
from micropython import const

from pirboards import protocol, recovery
from pirboards.app.ble_supervisor import BleSupervisor
from pirboards.app.sampler import Sampler
from pirboards.drivers.nor_flash import open_log_device
from pirboards.drivers.serial_link import SerialLink
from pirboards.drivers.sleep import sleep_tickless
from pirboards.drivers.system import SpareRam, enable_instruction_cache, read_board_name
from pirboards.drivers.ticks import ticks_add, ticks_diff, ticks_ms
from pirboards.drivers.watchdog import reload_watchdog
from pirnode.node import Node
from pirnode.window import WINDOW_MS, Window
from pirnode.wire.frames import FILLER

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from pirboards.drivers.ble_link import BleLink
    from pirboards.wiring_schema import Wiring
    from pirnode.energy_trials import EnergyTrialRunner
    from pirnode.policies.base import Policy

# Maximum sleep while samples arrive by serial and frames use BLE, and otherwise.
_BLE_POLL_MS = const(20)
_MAX_SLEEP_MS = const(400)
# A sensor poll that is due this soon is made at once, which saves a wake-up.
_EARLY_POLL_MS = const(2)
# Feedback timeouts are shorter than this, so a longer wait means that the window is finished.
_MIN_IDLE_WAIT_MS = const(1000)

# A collection takes as long as processing a window, so it runs only when the estimated garbage
# exceeds a threshold. The higher one applies during a burst.
_IDLE_GC_THRESHOLD_BYTES = const(10000)
_BURST_GC_THRESHOLD_BYTES = const(15000)
_GARBAGE_PER_WINDOW_BYTES = const(2000)
_GARBAGE_PER_FAILED_SEND_BYTES = const(200)


class MainLoop:
    """Runs the node on a board.

    Args:
        wiring: The board's pins and sensors.
        ble_link_class: `BleLink`, or None if the image has no BLE.
        user_policy: The class of the policy "user", if one is installed.
    """

    def __init__(
        self,
        wiring: "Wiring",
        ble_link_class: "type[BleLink] | None",
        user_policy: "type[Policy] | None",
    ) -> None:
        for pin_number in wiring.LOW:
            Pin(pin_number, Pin.OUT).value(0)
        self._wiring = wiring
        recovery.enter_step("log")
        log_device = open_log_device(wiring.LOG_FLASH)
        with open(protocol.KEY_FILE, "rb") as key_file:
            self._node = Node(
                key_file.read(), os.urandom(32), user_policy, None, log_device, SpareRam().allocate
            )
        # Receives the windows and frames: the node, or its replacement during energy trials.
        self._endpoint: Node | EnergyTrialRunner = self._node
        self._trials: EnergyTrialRunner | None = None
        self._window = Window()
        recovery.enter_step("sensors")
        # The low-power drivers need a SoftDevice. An image without one is powered from USB.
        self._is_low_power = ble_link_class is not None and not wiring.SAFE_MODE
        self._sampler = Sampler(wiring, self._window, self._is_low_power)
        board_name = read_board_name()
        self._serial_link = SerialLink(board_name)
        recovery.enter_step("cache")
        enable_instruction_cache()
        recovery.enter_step("ble")
        self._ble_link = ble_link_class(board_name) if ble_link_class else None
        recovery.attach_link(self._ble_link)
        self._ble_supervisor = BleSupervisor()
        nrf.dcdc(wiring.DCDC)
        self._active_link: BleLink | SerialLink | None = None
        # The endpoint's latest frames, and the index of the first that the link has not accepted.
        self._tx_frames: Sequence[bytes | memoryview] = ()
        self._tx_index = 0
        self._source_token = self._source_kind = -1
        self._is_sampling = False
        self._window_end_ms = self._garbage_bytes = 0

    def run(self) -> None:
        """Loop until an exception, such as KeyboardInterrupt, and then stop the peripherals."""
        node = self._node
        try:
            recovery.enter_step(recovery.LOOP_STEP)
            while True:
                self._poll_links()
                if node.source_token != self._source_token:
                    self._switch_source()
                if self._trials is not None:
                    self._follow_trials(self._trials)
                elif node.pending_command:
                    self._handle_command(node.pending_command)
                if ticks_diff(ticks_ms(), self._window_end_ms) >= 0:
                    self._end_window()
                wait_ms = self._transmit_frames()
                log_wait_ms = node.log.run_step()
                if log_wait_ms >= 0:
                    wait_ms = min(wait_ms, log_wait_ms)
                self._sleep_and_sample(min(wait_ms, ticks_diff(self._window_end_ms, ticks_ms())))
        finally:
            # Otherwise DMA and the BLE interrupt would write to heap blocks that have been freed.
            self._sampler.stop()
            self._serial_link.disconnect()
            if self._ble_link:
                self._ble_link.stop()

    def _poll_links(self) -> None:
        """Select the active link, with serial before BLE, and handle the input of both."""
        ble_link, serial_link = self._ble_link, self._serial_link
        link: BleLink | SerialLink | None = None
        message = serial_link.receive_message()
        if ble_link is not None:
            ble_link.poll_events()
        if serial_link.mode == protocol.MESSAGE_LISTEN:
            link = serial_link
        elif ble_link is not None and ble_link.is_connected:
            link = ble_link
        if link is not self._active_link:
            self._active_link = link
            self._discard_unsent_frames()
            self._endpoint.handle_disconnect()
        if ble_link is not None:
            self._poll_ble_link(ble_link)
        if message:
            if message[0] == protocol.MESSAGE_SAMPLES:
                self._handle_samples(message)
            elif link is serial_link:
                self._handle_frame(message[1:])

    def _poll_ble_link(self, ble_link: "BleLink") -> None:
        # Energy trials end by measuring with the radio off, so advertising waits for them.
        if ble_link.needs_advertising and self._endpoint is self._node:
            ble_link.start_advertising()
        while ble_link.is_connected and (frame := ble_link.receive_frame()):
            if self._active_link is ble_link:
                self._handle_frame(frame)
                if self._node.is_authenticated:
                    self._ble_supervisor.record_activity()
        self._ble_supervisor.check_timeout(ble_link)

    def _handle_frame(self, frame: "bytes | bytearray") -> None:
        if self._is_sampling and not self._node.is_authenticated:
            # Empty the sensor's FIFO first: a handshake derives keys and may load a policy.
            self._sampler.poll_sensors()
        self._endpoint.receive_frame(frame, ticks_ms())

    def _handle_samples(self, message: bytes) -> None:
        """Acknowledge a MESSAGE_SAMPLES, and submit the window if the message completes it."""
        if self._source_kind != protocol.SOURCE_SERIAL:
            return
        from pirnode.wire.sample_messages import SampleMessageParser

        self._serial_link.send_message(message[: protocol.SAMPLES_HEADER_BYTES])
        # The host resends a message whose acknowledgement is lost, even after its window closed.
        is_current_window = message[1] == self._node.next_window_number & 0xFF
        payload = message[protocol.SAMPLES_HEADER_BYTES :]
        if is_current_window and SampleMessageParser(self._window).parse_message(payload):
            self._submit_window()

    def _switch_source(self) -> None:
        """Start a new window from the source that the last handshake selected."""
        self._source_token = self._node.source_token
        self._source_kind = self._source_token % protocol.SOURCE_KIND_COUNT
        self._is_sampling = self._source_kind == protocol.SOURCE_SENSORS
        self._sampler.stop()
        self._node.window_start_ms = self._sampler.start() if self._is_sampling else ticks_ms()
        self._window_end_ms = ticks_add(self._node.window_start_ms, WINDOW_MS)

    def _get_window_index(self) -> int:
        """Return the number of windows since the reset, or since the source changed."""
        return self._node.next_window_number - self._node.first_window_number

    def _handle_command(self, command: bytes) -> None:
        node = self._node
        if command[0] == protocol.COMMAND_SEND_FILLER:
            node.pending_command = None
            self._tx_frames, self._tx_index = [bytes([FILLER]) * command[1]] * command[2], 0
        else:
            from pirnode.energy_trials import EnergyTrialRunner

            self._marker_pins = [Pin(number, Pin.OUT) for number in self._wiring.MARKERS]
            self._discard_unsent_frames()
            # The trials use the sampler's window, because the heap cannot hold a second one.
            self._sampler.switch_window(Window(0))
            gc.collect()
            self._endpoint = self._trials = EnergyTrialRunner(
                node, self._write_marker, self._window
            )

    def _follow_trials(self, trials: "EnergyTrialRunner") -> None:
        """Switch the sensors as the energy trials require, and resume the node after them."""
        if trials.is_finished:
            self._endpoint, self._trials = self._node, None
            self._sampler.switch_window(self._window)
        self._sampler.set_suspended(trials.needs_sensors_off)

    def _write_marker(self, marker: int) -> None:
        """Output `marker` in binary on the pins that a power meter's logic port reads."""
        for pin in self._marker_pins:
            pin.value(marker & 1)
            marker >>= 1

    def _end_window(self) -> None:
        """Submit a window from the clip or the sensors. With SOURCE_SERIAL, the host ends it."""
        self._window_end_ms = ticks_add(self._window_end_ms, WINDOW_MS)
        if self._source_kind == protocol.SOURCE_CLIP:
            from pirboards.app import clip_player

            clip_player.fill_window(self._window, self._get_window_index())
            self._submit_window()
        elif self._is_sampling:
            self._sampler.close_window()
            self._submit_window()
            self._sampler.open_window(self._node.ppg_level)

    def _submit_window(self) -> None:
        window = self._window
        recovery.confirm_start()
        if self._endpoint is self._node:
            window.rssi_dbm = self._ble_link.update_rssi() if self._ble_link else 0
            is_authenticated = self._node.is_authenticated
            window.crash_report = recovery.pop_crash_report() if is_authenticated else b""
            # The new window's vitals take precedence over the rest of the current burst.
            self._discard_unsent_frames()
            self._garbage_bytes += _GARBAGE_PER_WINDOW_BYTES
        self._endpoint.submit_window(window, ticks_ms())

    def _discard_unsent_frames(self) -> None:
        self._tx_index = len(self._tx_frames)

    def _transmit_frames(self) -> int:
        """Send the endpoint's pending frames, and return how long the loop may sleep, in ms."""
        wait_ms = -1
        # Energy trials are polled even without a link, because some measure the radio when off.
        if self._active_link is not None or self._endpoint is not self._node:
            wait_ms = self._serve_link(self._active_link or self._ble_link or self._serial_link)
        if self._ble_link is not None:
            # A trial is measured with the peripheral latency that an idle link has.
            is_idle = wait_ms < 0 or (self._trials is not None and self._trials.is_running)
            self._ble_link.set_reply_expected(self._active_link is self._ble_link and not is_idle)
        if wait_ms >= 0:
            return wait_ms
        self._collect_garbage_if_due(_IDLE_GC_THRESHOLD_BYTES)
        return _MAX_SLEEP_MS

    def _serve_link(self, link: "BleLink | SerialLink") -> int:
        """Fill the link's queue. Return the time until it needs service, or -1 if it is idle."""
        if self._fill_tx_queue(link.tx_queue_frames):
            return link.tx_drain_ms
        wait_ms = self._endpoint.get_wait_ms(ticks_ms())
        if 0 <= wait_ms < _MIN_IDLE_WAIT_MS:
            # No frame can arrive during the energy trials that run without a link.
            return min(wait_ms, link.feedback_poll_ms) if self._active_link else wait_ms
        return -1 if self._node.is_authenticated else link.feedback_poll_ms

    def _fill_tx_queue(self, free_count: int) -> bool:
        """Pass up to `free_count` frames to the link, and return whether its queue is full."""
        link = self._active_link
        while free_count:
            if self._tx_index == len(self._tx_frames):
                self._tx_frames, self._tx_index = self._endpoint.poll_frames(ticks_ms()), 0
                if not self._tx_frames:
                    return False
            start = self._tx_index
            stop = min(start + free_count, len(self._tx_frames))
            free_count -= stop - start
            self._tx_index = (
                stop if link is None else link.send_frames(self._tx_frames, start, stop)
            )
            if self._tx_index < stop:
                # Each rejected notification allocates an OSError while the BLE interrupt is
                # unmasked. Collect here, before such an allocation can trigger a collection.
                self._garbage_bytes += _GARBAGE_PER_FAILED_SEND_BYTES
                self._collect_garbage_if_due(_BURST_GC_THRESHOLD_BYTES)
                break
        return True

    def _collect_garbage_if_due(self, threshold_bytes: int) -> None:
        if self._garbage_bytes > threshold_bytes:
            self._garbage_bytes = 0
            gc.collect()

    def _sleep_and_sample(self, max_ms: int) -> None:
        """Sleep for up to `max_ms`. If a sensor poll is due earlier, wake up then and do it."""
        reload_watchdog()
        is_injecting = self._serial_link.mode == protocol.MESSAGE_INJECT
        max_ms = min(max_ms, _BLE_POLL_MS if is_injecting else _MAX_SLEEP_MS)
        if self._is_sampling:
            max_ms = min(max_ms, self._sampler.get_wait_ms(ticks_ms()))
        duration_ms = max(0, max_ms)
        ble_link = self._ble_link
        if ble_link is not None:
            ble_link.prepare_sleep()
        if self._serial_link.mode:
            self._serial_link.wait_for_input(duration_ms)
        elif ble_link is not None and self._is_low_power:
            sleep_tickless(duration_ms, ble_link.wake_irq_mask)
        else:
            sleep_ms(duration_ms)
        if ble_link is not None:
            ble_link.finish_sleep()
        if self._is_sampling and self._sampler.get_wait_ms(ticks_ms()) <= _EARLY_POLL_MS:
            self._sampler.poll_sensors()


def run_firmware(
    wiring: "Wiring",
    ble_link_class: "type[BleLink] | None",
    user_policy: "type[Policy] | None" = None,
) -> None:
    """Run the firmware. See `MainLoop` for the arguments."""
    MainLoop(wiring, ble_link_class, user_policy).run()
