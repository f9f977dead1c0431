"""Reads a serial log whose values are labelled, as in `red=90047, ir=110105` or `>ecg:512`."""

import re
from collections import Counter

from pirlink.fileio.delimited.dialect import FilePreview
from pirlink.sources.channels import ReadRequest
from pirlink.sources.formats.table import read_converted_table
from pirlink.sources.recording import Recording

# Groups: the label and the value. The lookahead excludes a time of day, such as T10:00:02.
_LABELLED_VALUE = re.compile(
    r"\b([A-Za-z]\w*)\s*(?:[=\[]|:)\s*(-?\d+(?:\.\d+|,\d+(?![\w.]))?(?:[eE][-+]?\d+)?)(?![\d:])"
)
# The Arduino serial monitor can prefix each line with its arrival time.
_ARRIVAL_TIME = re.compile(r"\s*(\d\d:\d\d:\d\d\.\d+) ->")
_MIN_LABEL_FRACTION = 0.05


def is_serial_log(preview: FilePreview) -> bool:
    lines = [line for line in preview.lines if line.strip()]
    # In a table with a column of remarks, a line starts with a number instead.
    labelled_lines = (
        line
        for line in lines
        if (match := _LABELLED_VALUE.search(line))
        and not re.search(r"\d", _ARRIVAL_TIME.sub("", line[: match.start()]))
    )
    return 2 * sum(1 for _ in labelled_lines) > len(lines)


def read_serial_log(preview: FilePreview, request: ReadRequest) -> Recording:
    rows = [dict(_LABELLED_VALUE.findall(line)) for line in preview.lines]
    counts = Counter(label for row in rows for label in row)
    labels = [label for label in counts if counts[label] > _MIN_LABEL_FRACTION * len(rows)]
    data_start = next(index for index, row in enumerate(rows) if row.keys() & labels)
    has_arrival_time = bool(_ARRIVAL_TIME.match(preview.lines[data_start]))

    def convert_line(line: str) -> list[str]:
        values = dict(_LABELLED_VALUE.findall(line))
        if not values.keys() & labels:
            return [line]
        cells = [values.get(label, "").replace(",", ".") for label in labels]
        arrival = _ARRIVAL_TIME.match(line)
        return [*cells, arrival[1] if arrival else ""] if has_arrival_time else cells

    names = [*labels, "arrival time"] if has_arrival_time else labels
    return read_converted_table(request, preview, data_start, names, convert_line)
