"""Reads OpenSignals text from BITalino and biosignalsplux: a JSON header above a table."""

from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

import msgspec

from pirlink.errors import SourceError
from pirlink.fileio.delimited.columns import create_number_parser
from pirlink.fileio.delimited.dialect import FilePreview, detect_separators, split_line
from pirlink.fileio.delimited.layout import TableLayout, create_layout
from pirlink.fileio.delimited.numbers import is_number
from pirlink.sources.channels import ReadRequest
from pirlink.sources.formats.vendors.header import split_cells
from pirlink.sources.recording import (
    ChannelLabel,
    QuantizationGrid,
    Recording,
    SignalReader,
    check_sample_rate,
    translate_format_errors,
)
from pirlink.sources.text.signals import read_table_signals
from pirlink.sources.text.time_column import TimeColumn

_SIGNATURE = "OpenSignals Text File Format"
# The ECG sensor's input range by device family: the supply voltage in mV over the gain.
_ECG_RANGE_MV = {"bitalino": 3300 / 1100, "biosignalsplux": 3000 / 1019}


class _DeviceHeader(msgspec.Struct):
    """One device. Programs other than OpenSignals may write only the first two fields."""

    sensor_types: list[str] = msgspec.field(name="sensor")
    rate_hz: float = msgspec.field(name="sampling rate")
    model: str = msgspec.field(name="device", default="")
    column_names: list[str] = msgspec.field(name="column", default_factory=list)
    sensor_names: list[str] = msgspec.field(name="label", default_factory=list)
    resolution_bits: list[int] = msgspec.field(name="resolution", default_factory=list)
    position: int = 0
    date: str = ""
    time: str = ""
    has_physical_units: int = msgspec.field(name="convertedValues", default=0)


class _Column(NamedTuple):
    label: ChannelLabel
    is_sensor: bool = False
    # Converts an ECG's ADC counts to mV.
    millivolt_grid: QuantizationGrid | None = None


def is_opensignals(preview: FilePreview) -> bool:
    return any(_SIGNATURE in line for line in preview.lines)


def read_opensignals(preview: FilePreview, request: ReadRequest) -> Recording:
    file_name = preview.path.name
    with translate_format_errors(preview.path):
        header = msgspec.json.decode(_extract_json(preview), type=dict[str, _DeviceHeader])
        devices = sorted(header.values(), key=lambda device: device.position)
        rate_hz = devices[0].rate_hz
        if len(devices) == 1 and not devices[0].column_names:
            devices[0].column_names = _name_columns(preview)
        columns = [column for device in devices for column in _describe_columns(device)]
    if any(device.rate_hz != rate_hz for device in devices):
        raise SourceError(f"The devices in {file_name} have different rates; save them separately.")
    check_sample_rate(file_name, rate_hz)
    request.check_requested_rate([rate_hz], "the header")

    # Channel numbers count only the sensors, not the sequence number or the digital pins.
    sensor_indices = [index for index, column in enumerate(columns) if column.is_sensor]
    selection = request.select_channels([columns[index].label for index in sensor_indices])
    ecg_index, ppg_index = (
        None if index is None else sensor_indices[index]
        for index in (selection.ecg_index, selection.ppg_index)
    )
    accel_indices = tuple(sensor_indices[index] for index in selection.accel_indices)
    selection = replace(
        selection, ecg_index=ecg_index, ppg_index=ppg_index, accel_indices=accel_indices
    )
    layout = _describe_layout(preview, columns)
    counter = _describe_counter(layout, devices[0])
    recording = read_table_signals(layout, selection, counter, rate_hz, request)
    if recording.ecg and ecg_index is not None and (grid := columns[ecg_index].millivolt_grid):
        return replace(recording, ecg=_convert_to_millivolts(recording.ecg, grid, file_name))
    return recording


def _extract_json(preview: FilePreview) -> str:
    for line in preview.lines:
        if "{" in line and line.lstrip('"').startswith("#"):
            # A spreadsheet quotes the line and doubles the quotation marks inside it.
            text = split_line(line, "\t")[0] if line.startswith('"') else line
            return text[text.index("{") : text.rindex("}") + 1]
    raise ValueError("the JSON header is missing")


def _name_columns(preview: FilePreview) -> list[str]:
    separator = detect_separators(preview)[0]
    first_row = next(line for line in preview.lines if _is_data_row(line, separator))
    return ["nSeq", *map(str, range(2, len(split_cells(first_row, separator)) + 1))]


def _describe_columns(device: _DeviceHeader) -> list[_Column]:
    """Return a device's columns. The sensors are last."""
    sensor_count = len(device.sensor_types)
    columns = [_Column(ChannelLabel(name)) for name in device.column_names[:-sensor_count]]
    range_mv = _ECG_RANGE_MV.get(device.model.partition("_")[0])
    sensor_bits = device.resolution_bits[-sensor_count:] or [0] * sensor_count
    for name, sensor, bits in zip(
        device.sensor_names or device.sensor_types, device.sensor_types, sensor_bits, strict=True
    ):
        unit, grid = "adu", None
        if device.has_physical_units:
            unit = "mV" if sensor == "ECG" else ""
        elif sensor == "ECG" and range_mv and bits:
            unit, grid = "mV", QuantizationGrid(range_mv / 2**bits, -range_mv / 2)
        label = ChannelLabel(name, unit, "" if sensor == "RAW" else sensor)
        columns.append(_Column(label, is_sensor=True, millivolt_grid=grid))
    return columns


def _describe_layout(preview: FilePreview, columns: list[_Column]) -> TableLayout:
    separator = detect_separators(preview)[0]
    data_rows = (index for index, line in enumerate(preview.lines) if _is_data_row(line, separator))
    labels = [column.label[:2] for column in columns]
    return create_layout(preview, separator, next(data_rows, len(preview.lines)), labels)


def _is_data_row(line: str, separator: str) -> bool:
    cells = split_line(line, separator)
    return "{" not in line and 2 * sum(map(is_number, cells)) >= len(cells) > 1


def _describe_counter(layout: TableLayout, device: _DeviceHeader) -> TimeColumn:
    """Describe the column nSeq, in which a jump indicates lost samples."""
    # BITalino states the resolution of every column, including its 4-bit nSeq.
    states_counter_bits = len(device.resolution_bits) == len(device.column_names)
    try:
        start_time = datetime.strptime(f"{device.date} {device.time}", "%Y-%m-%d %H:%M:%S.%f")
    except ValueError:
        start_time = None
    return TimeColumn(
        create_number_parser(layout, 0),
        unit_s=None,
        is_counter=True,
        counter_modulus=2 ** device.resolution_bits[0] if states_counter_bits else None,
        start_time=start_time,
    )


def _convert_to_millivolts(
    signal: SignalReader, grid: QuantizationGrid, file_name: str
) -> SignalReader:
    counts = signal.read_range(0, min(signal.sample_count, 1000))
    if (fractional_counts := counts[counts % 1 > 0]).size:
        raise SourceError(
            f"{file_name}, column {signal.label.name!r}: expected integer ADC counts, got "
            f"{fractional_counts[0]:g}; save the numbers with no thousands separator."
        )
    return replace(
        signal,
        read_range=lambda start, stop: grid.origin + grid.step * signal.read_range(start, stop),
        grid=grid,
    )
