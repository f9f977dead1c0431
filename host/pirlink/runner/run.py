"""The entry point of a run: opens the source and the run file, and chooses a runner."""

import logging
import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from pirlink.choices import BOARD_SOURCES
from pirlink.emulation.virtual_board import check_installation
from pirlink.errors import SettingsError
from pirlink.models.costs import describe_energy_origin
from pirlink.pipeline.context import RunContext
from pirlink.pipeline.energy_accounting import EnergyMeter
from pirlink.runfile.lifecycle import open_run_file
from pirlink.runfile.statistics import RunStatistics
from pirlink.runfile.summary import Summary
from pirlink.runfile.writer import RunWriter
from pirlink.runner.emulated import run_emulated
from pirlink.runner.sensor_monitor import create_board_source
from pirlink.samples import WINDOW_S, Source
from pirlink.settings import Settings
from pirlink.sources import open_source

if TYPE_CHECKING:
    from pirlink.rhythm import RhythmReader

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Result:
    """The outcome of `run`.

    Attributes:
        summary: Fractions and per-window means over the whole run.
        path: The run file. None without `out`, or if `force` left the old run in place.
        energy_origin: The origin of the cost table. `summary.energy_j` is always modelled.
        meter_origin: Whether `summary.meter_j` is measured or simulated; None without a meter.
        battery_spent_s: Seconds from the start until the modelled battery was empty, or None.
        lost: Inclusive index ranges of the windows whose waveform was expected but not received.
        rhythms: The number of windows for each rhythm, and for "deferred".
        interrupted: Whether Ctrl-C ended the run.
        extras: Device-specific results, such as the "profile" of a `qemu` run.
        channel: The channel model applied: "paper", "none", a path, or "custom" for an object.
    """

    summary: Summary
    path: Path | None
    energy_origin: str
    meter_origin: str | None
    battery_spent_s: float | None
    lost: list[tuple[int, int]]
    rhythms: dict[str, int]
    interrupted: bool
    extras: dict[str, object]
    channel: str


class Observer:
    """Receives the progress of a run. Override any of the methods, which do nothing by default."""

    def started(self, source: Source, path: Path | None) -> None:
        """Called once before the first window, with the opened source and the `out` path."""

    def file_opened(self, path: Path) -> None:
        """Called once this run can be read at `path`.

        That is before `started`, or after the first window if the run replaces another.
        """

    def advanced(self, windows: int) -> None:
        """Called with the number of windows begun so far."""

    def noticed(self, message: str) -> None:
        """Called for an event that does not end the run, such as a lost connection."""


def run(
    settings: Settings | None = None,
    out: str | os.PathLike[str] | None = None,
    *,
    force: bool = False,
    resume: bool = False,
    realtime: bool = False,
    observer: Observer | None = None,
) -> Result:
    """Stream a source through a node and its link, into a run file.

    Ctrl-C ends the run early, and keeps every finished window.

    Args:
        settings: The run's options; `Settings()` by default.
        out: The path of the run file. If None, no file is written.
        force: Replace the run file at `out`, once the new run has stored a window.
        resume: Continue the run at `out`, which must have the same settings and source.
        realtime: Pace an emulated or virtual device at one window per 8 s, as a board is.
        observer: Receives progress and notices.

    Returns:
        The run's summary and the origin of its figures.

    Raises:
        PirlinkError: A setting, the source, the run file, the policy or the device is unusable.
    """
    settings, observer = settings or Settings(), observer or Observer()
    if len(settings.devices) > 1:
        raise SettingsError(f"The device {settings.device} lists several boards; call run_boards.")
    with open_run(settings, out, force, resume, observer) as (context, finish_run):
        writer = context.writer
        if realtime and (settings.is_emulated or settings.is_virtual):
            context = replace(context, on_progress=_create_pacer(context))
        try:
            is_finished = resume and writer.get_metadata("finished")
            extras = writer.get_metadata("extras") if is_finished else _run_on_device(context)
        except KeyboardInterrupt:
            extras = None
        return finish_run(extras)


@contextmanager
def open_run(
    settings: Settings,
    out: str | os.PathLike[str] | None,
    force: bool,
    resume: bool,
    observer: Observer,
) -> Iterator[tuple[RunContext, Callable[[dict[str, object] | None], Result]]]:
    """Open the source and the run file. The arguments are those of `run`.

    Yields:
        The context, and a function that commits the run and returns its result. That function takes
        `Result.extras`, or None if the run was interrupted.
    """
    path = None if out is None else Path(out)
    if resume and (force or path is None):
        raise SettingsError("--resume needs the --out of the run to continue, and no --force.")
    if settings.params and not settings.has_user_policy:
        raise SettingsError(f"The policy {settings.policy} has no parameters; omit --param.")
    logger.debug("Running with %s into %s", settings, path)
    source = _open_source(settings)
    with ExitStack() as stack:
        writer = stack.enter_context(
            closing(RunWriter.create_temporary())
            if path is None
            else open_run_file(
                path, settings, source, force=force, resume=resume, on_publish=observer.file_opened
            )
        )
        rhythm_reader = load_rhythm_reader(settings)
        meter, meter_origin = stack.enter_context(_open_meter(settings))
        context = RunContext(
            settings, source, writer, rhythm_reader, meter, observer.advanced, observer.noticed
        )
        observer.started(source, path)
        yield context, partial(_finish_run, context, path, meter_origin)


def _finish_run(
    context: RunContext,
    path: Path | None,
    meter_origin: str | None,
    extras: dict[str, object] | None,
) -> Result:
    settings, writer, is_interrupted = context.settings, context.writer, extras is None
    if extras is None:
        writer.rollback()
        extras = {}
    writer.set_metadata({"extras": extras, "meter_origin": meter_origin})
    # A board's run can always be continued; an emulated one ends with its source.
    is_finite = settings.is_emulated or settings.is_virtual
    writer.set_metadata({"finished": is_finite and not is_interrupted})
    writer.commit()
    return Result(
        summary=writer.statistics.compute_summary(),
        path=path if writer.is_at_path else None,
        energy_origin=describe_energy_origin(settings.cost_table.origin),
        meter_origin=meter_origin,
        battery_spent_s=writer.get_metadata("battery_spent_s"),
        lost=writer.statistics.find_lost_spans(),
        rhythms=writer.statistics.count_rhythms(),
        interrupted=is_interrupted,
        extras=extras,
        channel=settings.channel_name,
    )


def _create_pacer(context: RunContext) -> Callable[[int], None]:
    """Return a progress callback that blocks until the window would end on the wall clock."""
    stored_count = context.writer.count_finished_windows()
    start_s = time.monotonic() - stored_count * WINDOW_S

    def wait_for_window(window_count: int) -> None:
        time.sleep(max(0.0, start_s + window_count * WINDOW_S - time.monotonic()))
        context.on_progress(window_count)

    return wait_for_window


@contextmanager
def compute_run_statistics(settings: Settings) -> Iterator[RunStatistics]:
    """Run to the end without a run file, and yield queries that are valid inside the block."""
    source, rhythm_reader = _open_source(settings), load_rhythm_reader(settings)
    with closing(RunWriter.create_temporary()) as writer, _open_meter(settings) as (meter, _):
        _run_on_device(RunContext(settings, source, writer, rhythm_reader, meter))
        yield writer.statistics


def _open_source(settings: Settings) -> Source:
    if settings.source not in BOARD_SOURCES:
        return open_source(
            settings.source,
            ecg=settings.ecg,
            ppg=settings.ppg,
            accel=settings.accel,
            fs=settings.fs,
            bits=settings.bits,
            seed=settings.seed,
            windows=settings.windows,
        )
    if settings.is_emulated or settings.is_virtual:
        raise SettingsError(
            f"The source {settings.source} is on a board, but --device is {settings.device}; "
            "use --device ble or serial."
        )
    return create_board_source(settings.source, settings.windows)


# The next three functions defer their imports, so that a run loads only the libraries that it uses.


def load_rhythm_reader(settings: Settings) -> "RhythmReader | None":
    if not settings.rhythm:
        return None
    from pirlink.rhythm import RhythmReader

    return RhythmReader(settings.rhythm if isinstance(settings.rhythm, str) else None)


@contextmanager
def _open_meter(settings: Settings) -> Iterator[tuple[EnergyMeter | None, str | None]]:
    """Yield the power meter and the origin of its figures, or two Nones without `--meter`."""
    if not settings.meter:
        yield None, None
        return
    is_wireless = settings.device_kind == "ble" and settings.source in BOARD_SOURCES
    if not is_wireless and settings.meter != "simulated":
        raise SettingsError(
            f"--meter {settings.meter} needs a board that no USB cable powers; run sensors or "
            "clip with --device ble, or use --meter simulated."
        )
    from pirlink.energy.meter import open_meter

    with open_meter(settings.meter, settings.volts, settings.frame_bytes) as meter:
        yield meter.measure_window_energy, meter.origin


def _run_on_device(context: RunContext) -> dict[str, object]:
    """Run to the end, and return `Result.extras`."""
    if context.settings.is_emulated:
        return run_emulated(context)
    if context.settings.is_virtual:
        check_installation()
        from pirlink.runner.virtual import run_on_virtual_board

        return run_on_virtual_board(context)
    from pirlink.runner.board import run_on_board

    run_on_board(context)
    return {}
