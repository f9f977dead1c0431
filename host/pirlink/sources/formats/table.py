"""Reads CSV, TSV and other tables that have one sample per row."""

import csv
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

import numpy as np

from pirlink.errors import SourceError
from pirlink.fileio.delimited.columns import create_number_parser
from pirlink.fileio.delimited.dialect import (
    FilePreview,
    detect_separators,
    read_preview,
    split_line,
)
from pirlink.fileio.delimited.layout import TableLayout, create_layout, detect_layout, parse_label
from pirlink.fileio.delimited.numbers import is_number
from pirlink.fileio.delimited.reader import TableReader
from pirlink.samples import mask_overloads
from pirlink.sources.channel_names import infer_signal_kinds
from pirlink.sources.channels import ReadRequest
from pirlink.sources.recording import (
    ChannelLabel,
    HeartRateReference,
    Recording,
    check_sample_rate,
    create_monitor_reference,
)
from pirlink.sources.text.signals import read_table_signals
from pirlink.sources.text.time_column import find_time_column, has_torn_first_time, is_time_name

# Groups: a unit before the number, the number, and a unit after it.
_STATED_RATE = re.compile(
    r"\b(?:fs|sampl(?:e|ing)[ _]?(?:rate|freq(?:uency)?))\W*(?:(k?hz)\W*)?"
    r"(\d+(?:[.,]\d+)?)\W*(k?hz)?",
    re.IGNORECASE,
)
_PRIVATE_KEY = re.compile(
    r"(?i)\W*(?:(?:patient|subject|participant|first|last|full|sur)[ _]?)?"
    r"(?:name|patient|date[ _]of[ _]birth|birth[ _]?(?:date|day)|dob|born)\b"
)
# A row of more numbers than this is a signal, not one sample of each channel.
_MAX_COLUMN_COUNT = 600


def detect_table_layout(preview: FilePreview) -> TableLayout:
    """Infer the layout, ignoring lines with personal details, so that no message quotes them."""
    first_row = split_line(preview.lines[0], detect_separators(preview)[0])
    if sum(map(is_number, first_row)) > _MAX_COLUMN_COUNT:
        raise SourceError(
            f"{preview.path.name} has its samples in one row; save it with one sample per row."
        )
    lines = ["" if _is_private(line) else line for line in preview.lines]
    return detect_layout(replace(preview, lines=lines), _is_known_name)


def read_described_table(
    layout: TableLayout,
    labels: Sequence[ChannelLabel],
    request: ReadRequest,
    stated_rate_hz: float | None = None,
    rate_origin: str = "",
) -> Recording:
    """Select the channels and the time column of a table whose layout is known, and read them.

    Args:
        layout: The table's structure.
        labels: One label for each column.
        request: The user's options.
        stated_rate_hz: The rate in the file's header, if any.
        rate_origin: Where the file states that rate, for an error message.
    """
    if stated_rate_hz is not None:
        check_sample_rate(layout.file_name, stated_rate_hz)
        request.check_requested_rate([stated_rate_hz], rate_origin)
    rate_hz, notices = stated_rate_hz or request.fs, []
    selection = request.select_channels(labels)
    time_column = find_time_column(layout, selection.indices, rate_hz is not None)
    if time_column and has_torn_first_time(layout, time_column):
        notices.append(f"The time in line {layout.data_start + 1} is torn, so that row is omitted.")
        columns = [cells[1:] for cells in layout.preview_columns]
        layout = replace(layout, data_start=layout.data_start + 1, preview_columns=columns)
        time_column = find_time_column(layout, selection.indices, rate_hz is not None)
    recording = read_table_signals(layout, selection, time_column, rate_hz, request)
    return replace(recording, notices=(*recording.notices, *notices))


def read_converted_table(
    request: ReadRequest,
    preview: FilePreview,
    data_start: int,
    names: Sequence[str],
    convert_line: Callable[[str], Sequence[str]],
) -> Recording:
    """Read a file whose lines from `data_start` are rows only after `convert_line`.

    The rows keep their line numbers, unless there is no line above them for the header `names`.
    """
    with preview.path.open(encoding=preview.encoding, errors="replace") as file:
        lines = (line.rstrip("\n") for line in islice(file, data_start, None))
        converted_rows = (convert_line(line) if line.strip() else [] for line in lines)
        rows = chain([[]] * (data_start - 1), [names], converted_rows)
        with write_temporary_table(preview.path.name, rows) as path:
            labels = [parse_label(name, index, "") for index, name in enumerate(names)]
            layout = create_layout(read_preview(path, ""), "\t", max(data_start, 1), labels)
            return read_described_table(layout, [ChannelLabel(*each) for each in labels], request)


@contextmanager
def write_temporary_table(file_name: str, rows: Iterable[Sequence[str]]) -> Iterator[Path]:
    """Yield a tab-separated file of `rows` named `file_name`, so that messages name it."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, file_name)
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, delimiter="\t", lineterminator="\n").writerows(rows)
        yield path


def read_table(layout: TableLayout, request: ReadRequest) -> Recording:
    """Read a table of unknown origin, whose title may state its rate."""
    preview, notices = layout.preview, []
    time_column = find_time_column(layout)
    # A clock with a unit takes precedence over a title, which may give a nominal rate.
    has_time_unit = time_column is not None and time_column.unit_s is not None
    if rate_hz := None if has_time_unit else _parse_stated_rate(layout, request):
        notices.append(f"The rate of {rate_hz:g} Hz comes from the lines above the table.")
    labels = [ChannelLabel(*label) for label in layout.labels]
    recording = read_described_table(layout, labels, request, rate_hz, "the title")

    # The CSV edition of the BIDMC dataset stores the monitor's readings in a second file.
    reference = None
    numerics_path = preview.path.with_name(preview.path.name.replace("_Signals", "_Numerics"))
    if numerics_path != preview.path and numerics_path.is_file():
        reference = _read_monitor_reference(numerics_path)
    if reference:
        notices.append(f"The reference heart rate is the monitor's, from {numerics_path.name}.")
    return replace(recording, reference=reference, notices=(*recording.notices, *notices))


def _is_known_name(name: str) -> bool:
    return bool(infer_signal_kinds(name)) or is_time_name(name)


def _is_private(line: str) -> bool:
    """Whether `line` gives a name or a date of birth, as opposed to a header with such a column."""
    return bool(_PRIVATE_KEY.match(line)) and not any(
        map(_is_known_name, re.split(r"[,;|\s]", line))
    )


def _parse_stated_rate(layout: TableLayout, request: ReadRequest) -> float | None:
    """Return the rate in Hz from a title line such as `Sampling rate: 250 Hz`, if there is one."""
    title_lines = layout.preview.lines[: layout.data_start]
    matches = [match for line in title_lines for match in _STATED_RATE.finditer(line)]
    rates = {(match[2], (match[1] or match[3] or "").lower() == "khz") for match in matches}
    if not rates:
        return None
    number, is_kilohertz = min(rates)
    could_have_thousands = not is_kilohertz and re.fullmatch(r"\d\d?[.,]\d{3}", number)
    if len(rates) > 1 or could_have_thousands:
        if request.fs is not None:
            return None
        quoted_rates = " and ".join(repr(match[0].strip()) for match in matches)
        raise SourceError(
            f"The rate of {layout.file_name} is ambiguous in {quoted_rates}; give --fs HZ."
        )
    return float(number.replace(",", ".")) * (1000 if is_kilohertz else 1)


def _read_monitor_reference(path: Path) -> HeartRateReference | None:
    layout = detect_layout(read_preview(path, "a table of monitor readings"), _is_known_name)
    names = [label.name.upper() for label in layout.labels]
    time_column = find_time_column(layout)
    if "HR" not in names or time_column is None or time_column.unit_s is None:
        return None
    parsers = [time_column.parser, create_number_parser(layout, names.index("HR"))]
    reader = TableReader(layout, parsers, has_time_column=True)
    values = np.hstack([block.values for block in reader])
    mask_overloads(values)
    times, rates_bpm = values
    return create_monitor_reference(times * time_column.unit_s, rates_bpm)
