"""Lists the files of a recording, so that no output overwrites one of them."""

import os
from pathlib import Path

_BUILT_IN_SOURCES = ("paper", "synthetic", "sensors", "clip")
_ANNOTATION_SUFFIXES = (".atr", ".ecg", ".qrsc", ".qrs", ".ann")


def list_source_files(source: str | os.PathLike[str]) -> list[Path]:
    """Return the resolved paths of the existing files of the recording `source`.

    A WFDB record consists of its header, signal files, annotation files, segment records and
    numerics record. NAME_Signals.csv can have a NAME_Numerics.csv. A built-in source has no files.
    """
    if source in _BUILT_IN_SOURCES:
        return []
    path = Path(source).absolute()
    if not path.name:
        return []
    files = {path, path.with_name(path.name.replace("_Signals", "_Numerics"))}
    is_wfdb_candidate = path.suffix.lower() not in (".csv", ".tsv", ".txt", ".edf")
    header = path.with_suffix(".hea") if os.path.isfile(path) else Path(f"{path}.hea")
    if is_wfdb_candidate and os.path.isfile(header):
        files.update(header.with_suffix(suffix) for suffix in _ANNOTATION_SUFFIXES)
        _add_record_files(header, files)
        _add_record_files(header.with_stem(f"{header.stem}n"), files)
    return sorted({file.resolve() for file in files if os.path.isfile(file)})


def _add_record_files(header: Path, files: set[Path]) -> None:
    """Add `header` and the files that it names to `files`.

    The first field of each line after the record line is a signal file or a segment record. Only
    that field is read, so a header that the WFDB parser rejects is still protected.
    """
    if not (os.path.isfile(header) and os.access(header, os.R_OK)):
        return
    files.add(header)
    lines = [line.split() for line in header.read_bytes().splitlines()]
    names = [os.fsdecode(fields[0]) for fields in lines if fields and fields[0][:1] != b"#"]
    for name in names[1:]:
        # Some data sets prefix the name with a directory that is the header's own.
        files.update((header.parent / name, header.parent / Path(name).name))
        if (segment_header := header.parent / f"{name}.hea") not in files:
            _add_record_files(segment_header, files)
