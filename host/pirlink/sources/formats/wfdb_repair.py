"""Reads WFDB records whose headers depart from the specification in well-known ways.

Challenge 2020 puts a suffix in the record name and a date before the time, and its checksums are
unreliable. PTB-XL+ puts directories in the names. A length of 0 means that it is unknown. The wfdb
package rejects all of these, so it is given a corrected copy of the record.
"""

import re
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path, PurePosixPath

from pirlink.sources.channels import ReadRequest
from pirlink.sources.formats import check_loadable_size
from pirlink.sources.formats.wfdb_record import ANNOTATORS, read_wfdb
from pirlink.sources.recording import Recording, SignalReader, translate_format_errors

# A single-segment record's name, or a multi-segment record's name and segment count.
_VALID_RECORD_NAME = re.compile(r"[-\w]+(/\d+)?")
_LENGTH_FIELD, _CHECKSUM_FIELD = 3, 6


def read_wfdb_with_repairs(header_path: Path, request: ReadRequest) -> Recording:
    lines = (line.strip() for line in header_path.read_text("utf-8-sig", "replace").splitlines())
    record_fields, *signals = [line.split() for line in lines if line and line[0] != "#"] or [[""]]
    has_zero_length = record_fields[_LENGTH_FIELD:][:1] == ["0"] and "/" not in record_fields[0]
    has_valid_name = _VALID_RECORD_NAME.fullmatch(record_fields[0])
    if not signals or (has_valid_name and not has_zero_length):
        return read_wfdb(header_path, request)

    with translate_format_errors(header_path), tempfile.TemporaryDirectory() as directory:
        for fields in signals:
            fields[0] = PurePosixPath(fields[0].replace("\\", "/")).name
            if record_fields[0].endswith(".mat") and len(fields) > _CHECKSUM_FIELD:
                fields[_CHECKSUM_FIELD] = "0"
        annotation_paths = (header_path.with_suffix(f".{name}") for name in ANNOTATORS)
        signal_paths = {header_path.with_name(fields[0]) for fields in signals}
        for path in (*signal_paths, *filter(Path.is_file, annotation_paths)):
            check_loadable_size(path)
            shutil.copyfile(path, Path(directory, path.name))
        record_fields = ["record", *record_fields[1 : _LENGTH_FIELD + (not has_zero_length)]]
        repaired_path = Path(directory, header_path.name)
        text = "".join(f"{' '.join(fields)}\n" for fields in (record_fields, *signals))
        repaired_path.write_text(text, "utf-8")
        recording = read_wfdb(repaired_path, request)
        return replace(
            recording,
            ecg=recording.ecg and _load_signal(recording.ecg),
            ppg=recording.ppg and _load_signal(recording.ppg),
            accel=tuple(map(_load_signal, recording.accel)),
        )


def _load_signal(signal: SignalReader) -> SignalReader:
    values = signal.read_range(0, signal.sample_count)
    return replace(signal, read_range=lambda start, stop: values[start:stop].copy())
