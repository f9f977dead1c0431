"""The scenario API: the same calls drive an emulated node, a virtual board or a physical one."""

import signal
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from pirlink.flashing.install import flash
from pirlink.keystore import load_key
from pirlink.models.channel import Outage
from pirlink.runfile.reader import Run
from pirlink.runner.run import Observer, Result, run
from pirlink.settings import Settings
from pirnode.window import MISSING, NOMINAL_SAMPLES

if TYPE_CHECKING:
    from pirlink.emulation.virtual_board.testbed import Testbed


class Harness(Observer):
    """Runs scenarios into one run file, and reads the result. This class uses the emulator.

    Attributes:
        run_path: The run file, which each run that does not resume replaces.
        notices: The notices of every run so far.
    """

    default_source = "synthetic"
    default_device = "emulator"

    def __init__(self, directory: Path) -> None:
        self.run_path = directory / "run.db"
        self.notices: list[str] = []
        self._outages: list[Outage] = []

    def noticed(self, message: str) -> None:
        self.notices.append(message)

    def schedule_outage(self, start_s: float, duration_s: float) -> None:
        """Lose every packet for `duration_s`, from `start_s` into the next run."""
        self._outages.append(Outage(start_s, duration_s))

    def run(
        self,
        source: Any = None,
        device: str | None = None,
        windows: int | None = None,
        resume: bool = False,
        **options: Any,
    ) -> Result:
        """Call `pirlink.run`. `options` are fields of `Settings`; `rhythm` is off by default."""
        settings = Settings(
            self.default_source if source is None else source,
            self._resolve_device(device or self.default_device),
            windows=windows,
            **{"rhythm": False, **options},
        )
        settings = self._prepare_run(settings)
        self._outages.clear()
        return run(settings, self.run_path, force=not resume, resume=resume, observer=self)

    def read_column(self, name: str) -> list[Any]:
        """Return a column of the `windows` table, with None for NULL."""
        with Run(self.run_path) as run_file:
            column_names, rows = run_file.queries.select_windows()
            column_index = column_names.index(name)
            return [row[column_index] for row in rows]

    def read_codes(self, channel: str) -> list[list[int]]:
        """Return the ADC codes of "ecg" or "ppg", as one list per delivered window."""
        with Run(self.run_path) as run_file:
            return [block.codes.tolist() for block in run_file.iter_blocks(channel)]

    def count_missing_samples(self, channel: str) -> int:
        """Return how many samples of "ecg" or "ppg" the run file lacks, for any reason."""
        with Run(self.run_path) as run_file:
            blocks = run_file.iter_blocks(channel)
            stored_count = sum(int(np.count_nonzero(block.codes != MISSING)) for block in blocks)
            return run_file.window_count * NOMINAL_SAMPLES - stored_count

    def count_notices(self, substring: str) -> int:
        return sum(substring in message for message in self.notices)

    def _resolve_device(self, device: str) -> str:
        return device

    def _prepare_run(self, settings: Settings) -> Settings:
        if not self._outages:
            return settings
        channel = settings.channel_model
        outages = (*channel.outages, *self._outages)
        return replace(settings, channel=msgspec.structs.replace(channel, outages=outages))


class BoardHarness(Harness):
    """A harness for the flashed board on `port`, which it reaches as "ble" or "serial".

    A run with a policy file flashes that file first, if this harness has not done so yet.
    """

    default_source = "clip"
    default_device = "ble"

    def __init__(self, directory: Path, port: str) -> None:
        super().__init__(directory)
        self.port = port
        self._flashed_policy_source = ""

    def call_later(self, delay_s: float, callback: Callable[[], object]) -> None:
        """Call `callback` after `delay_s` on the board's clock, even in the middle of a run."""
        threading.Timer(delay_s, callback).start()

    def sleep(self, duration_s: float) -> None:
        """Let `duration_s` pass on the board's clock."""
        time.sleep(duration_s)

    def schedule_ctrl_c(self, delay_s: float) -> None:
        self.call_later(delay_s, lambda: signal.raise_signal(signal.SIGINT))

    def _resolve_device(self, device: str) -> str:
        return {"serial": f"serial:{self.port}", "ble": f"ble:@{self.port}"}.get(device, device)

    def _prepare_run(self, settings: Settings) -> Settings:
        policy_source = "" if settings.is_emulated else settings.node_policy_source
        if policy_source not in ("", self._flashed_policy_source):
            self._flash_policy(settings)
            self._flashed_policy_source = policy_source
        return super()._prepare_run(settings)

    def _flash_policy(self, settings: Settings) -> None:
        flash(self.port, policy=settings.policy, params=settings.params)


class VirtualBoardHarness(BoardHarness):
    """A harness for the first board of `testbed`, on its virtual clock.

    Over BLE, an outage takes the board out of range, so the connection times out and is restored.
    """

    def __init__(self, directory: Path, port: str, testbed: "Testbed") -> None:
        super().__init__(directory, port)
        self.testbed = testbed

    def call_later(self, delay_s: float, callback: Callable[[], object]) -> None:
        self.testbed.call_later(delay_s, callback)

    def sleep(self, duration_s: float) -> None:
        self.testbed.advance_time(duration_s)

    def _prepare_run(self, settings: Settings) -> Settings:
        if settings.device_kind != "ble":
            return super()._prepare_run(settings)
        outages, self._outages = self._outages, []
        settings = super()._prepare_run(settings)
        for outage in outages:
            self._schedule_signal_loss(outage)
        return settings

    def _flash_policy(self, settings: Settings) -> None:
        board = self.testbed.boards[0]
        board.chip.power_off()
        board.install_firmware(load_key(board.name), settings.node_policy_source)
        board.chip.power_on()
        self.testbed.wait_until_booted(board)

    def _schedule_signal_loss(self, outage: Outage) -> None:
        board = self.testbed.boards[0]
        self.call_later(outage.start_s, lambda: board.radio.leave_range(outage.duration_s))
