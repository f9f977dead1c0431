"""Exports a run as CSV tables, or its signals as CSV, EDF+ or WFDB."""

import logging
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from pirlink.errors import OutputError, SettingsError
from pirlink.exports import tables
from pirlink.exports.signals import SignalSet
from pirlink.fileio.atomic_write import stage_output_files
from pirlink.runfile.clock import TimeArgument
from pirlink.runfile.reader import Run

logger = logging.getLogger(__name__)

# Writes signals, given the path of the first file, and returns any notices for the user.
_SignalWriter = Callable[[SignalSet, Path], list[str] | None]

_TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
_WFDB_SUFFIXES = (".hea", ".dat", "")


@dataclass(frozen=True)
class ExportResult:
    """The result of `export`.

    Attributes:
        files: The files written. A WFDB record has three, with the header first.
        notices: Messages for the user, such as that windows were interpolated.
    """

    files: list[Path]
    notices: list[str]


def export(
    run: str | os.PathLike[str],
    out: str | os.PathLike[str],
    what: str = "windows",
    *,
    start: TimeArgument | None = None,
    end: TimeArgument | None = None,
    channel: str | None = None,
    force: bool = False,
) -> ExportResult:
    """Export a run. The output is written atomically.

    Args:
        run: Path of the run file. A live run is exported up to its last commit.
        out: Output path. For signals, its suffix selects the format: .csv, .edf or .hea (WFDB).
        what: "windows", "beats", "packets", "episodes", "hrv", "hourly" or "signals".
        start: Export only from this time: seconds from the start of the run, a `datetime`, or text
            such as "1h5m" or "14:05:30". Signals are exported in whole windows.
        end: Export only up to this time.
        channel: For beats, "ecg" or "ppg". None selects the sensor that gave each window's rate.
        force: Whether to replace an existing file. A run file or an input of the run is never
            replaced.

    Returns:
        The files written, and notices for the user.

    Raises:
        SettingsError: `what` is unknown, or does not support the suffix of `out`; or `start`,
            `end` or `channel` is invalid.
        RunFileError: `run` is missing or corrupt.
        OutputError: `out` exists or cannot be written, or its format cannot represent the run.
    """
    output_path = Path(out)
    if output_path.is_dir():
        raise OutputError(f"The output {out} is a directory; give a file name.")
    if channel is not None and what != "beats":
        raise SettingsError(f"--channel {channel} applies only to --what beats; remove it.")
    if what == "signals":
        output_paths, write_signals = _select_signal_writer(output_path)
    else:
        _check_table_arguments(output_path, what)
        output_paths, write_signals = [output_path], None
    logger.debug("Exporting the %s of %s to %s", what, run, output_paths)
    with (
        Run(run) as reader,
        reader.queries.open_snapshot(),
        stage_output_files(output_paths, force, reader.list_input_files()) as staging_directory,
    ):
        time_range = reader.clock.parse_range(start, end)
        staged_path = staging_directory / output_paths[0].name
        if write_signals:
            signals = SignalSet(reader, time_range)
            notices = [
                *signals.list_excerpt_notices(),
                *(write_signals(signals, staged_path) or []),
            ]
        else:
            notices = tables.write_table(reader, staged_path, what, time_range, channel)
        return ExportResult(output_paths, [*reader.get_warnings(), *notices])


def _check_table_arguments(output_path: Path, what: str) -> None:
    if what not in tables.TABLE_NAMES:
        names = ", ".join(tables.TABLE_NAMES)
        raise SettingsError(f"--what must be {names} or signals, got {what!r}.")
    if output_path.suffix.lower() not in (*_TEXT_SUFFIXES, ""):
        raise SettingsError(
            f"The {what} export is CSV, but the output's suffix is {output_path.suffix}; use .csv, "
            "or add --what signals for EDF+ or WFDB."
        )


def _select_signal_writer(output_path: Path) -> tuple[list[Path], _SignalWriter]:
    """Return the output paths and their writer. Only the selected format's library is imported."""
    suffix = output_path.suffix.lower()
    if suffix in _TEXT_SUFFIXES:
        from pirlink.exports.csv_signals import write_csv

        return [output_path], write_csv
    if suffix == ".edf":
        from pirlink.exports.edf_signals import write_edf

        return [output_path], write_edf
    if suffix in _WFDB_SUFFIXES:
        from pirlink.exports.wfdb_signals import list_record_files, write_wfdb

        return list_record_files(output_path), write_wfdb
    raise SettingsError(
        f"Signals cannot be exported as {output_path.suffix}; use the suffix .csv, .edf or .hea "
        "(WFDB)."
    )
