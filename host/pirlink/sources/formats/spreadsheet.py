"""Reads the first non-empty sheet of a workbook with python-calamine, as a text table."""

from dataclasses import replace
from datetime import datetime, time

from python_calamine import CalamineWorkbook

from pirlink.errors import SourceError
from pirlink.sources.channels import ReadRequest
from pirlink.sources.formats.table import write_temporary_table
from pirlink.sources.formats.text_formats import read_text_recording
from pirlink.sources.recording import Recording, translate_format_errors


def read_spreadsheet(request: ReadRequest) -> Recording:
    with translate_format_errors(request.path), request.path.open("rb") as file:
        workbook = CalamineWorkbook.from_filelike(file)
        sheets = map(workbook.get_sheet_by_name, workbook.sheet_names)
        sheet = next((sheet for sheet in sheets if sheet.height), None)
    if sheet is None:
        raise SourceError(f"{request.path.name} is empty; give a table with one sample per row.")
    rows = ([_format_cell(cell) for cell in row] for row in sheet.iter_rows())
    with write_temporary_table(request.path.name, rows) as path:
        recording = read_text_recording(replace(request, path=path))
    if len(workbook.sheet_names) == 1:
        return recording
    return replace(recording, notices=(f"The sheet read is {sheet.name!r}.", *recording.notices))


def _format_cell(value: object) -> str:
    if isinstance(value, datetime | time):
        return value.isoformat(timespec="microseconds")
    # 16 digits hide the binary rounding of a decimal number, and keep a Unix time's microseconds.
    return f"{value:.16g}" if isinstance(value, float) else str(value)
