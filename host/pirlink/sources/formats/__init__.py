"""Detects a recording's format and calls its reader. Readers are imported on demand."""

import pkgutil
from collections.abc import Callable
from pathlib import Path

from pirlink.errors import SourceError
from pirlink.sources.channels import ReadRequest
from pirlink.sources.recording import Recording

_SIGNATURE_BYTES = 256
_EDF_SIGNATURES = (b"0       ", b"\xffBIOSEMI")
_ZIP_SIGNATURE = b"PK\x03\x04"
# The description and the fix for each unsupported format, by signature.
_UNSUPPORTED_FORMATS = {
    _ZIP_SIGNATURE: "a ZIP archive; unpack it",
    b"\x1f\x8b": "compressed; unpack it first",
    b"MATLAB 7.3": "a MATLAB 7.3 file, which is HDF5; save it with the option -v7",
    b"\x89HDF": "HDF5, which is not supported; save it as text or EDF+",
    b"SQLite format": "a database or a run file; for a run, use pirlink export --what signals",
}
# The readers that load a whole file, as module:function, by signature or else by suffix.
_READERS_BY_SIGNATURE = {
    b"MATLAB 5": "array_files:read_matlab",
    b"\x93NUMPY": "array_files:read_numpy",
    b"XDF:": "xdf:read_xdf",
    b"\xd0\xcf\x11\xe0": "spreadsheet:read_spreadsheet",
}
_READERS_BY_SUFFIX = {
    ".acq": "acqknowledge:read_acqknowledge",
    ".mat": "array_files:read_matlab",
    ".npz": "array_files:read_numpy",
    ".xdfz": "xdf:read_xdf",
    **dict.fromkeys((".xlsx", ".xlsm", ".ods"), "spreadsheet:read_spreadsheet"),
}
_TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
MAX_LOADED_FILE_BYTES = 2 << 30
RECORDING_SUFFIXES = (
    *(".hea", ".edf", ".bdf", ".xdf", ".npy", ".xls"),
    *_READERS_BY_SUFFIX,
    *_TABLE_SUFFIXES,
)


def read_recording(request: ReadRequest) -> Recording:
    """Read the requested channels. Raises SourceError if the path is not a valid recording."""
    path = request.path
    if path.is_file():
        with path.open("rb") as file:
            prefix = file.read(_SIGNATURE_BYTES)
        if prefix.replace(b"\0", b" ").startswith(_EDF_SIGNATURES) and b"\n" not in prefix:
            from pirlink.sources.formats.edf import read_edf

            return read_edf(request)
        header_path = path.with_suffix(".hea")
        if path.suffix.lower() in _TABLE_SUFFIXES or not header_path.is_file():
            return _find_reader(path, prefix)(request)
    else:
        header_path = path.parent / f"{path.name}.hea"
    if header_path.is_file():
        from pirlink.sources.formats.wfdb_repair import read_wfdb_with_repairs

        return read_wfdb_with_repairs(header_path, request)
    if path.is_dir():
        raise SourceError(f"{path} is a directory; give the path of one recording in it.")
    if path.exists():
        raise SourceError(f"{path} is a pipe or a device; save the recording to a file first.")
    raise SourceError(f"There is no recording {path}; give a file, or synthetic or paper.")


def check_loadable_size(path: Path) -> None:
    """Raise SourceError if `path` is too large for a reader that loads the whole file."""
    if path.stat().st_size > MAX_LOADED_FILE_BYTES:
        raise SourceError(
            f"{path.name} exceeds the limit of 2 GiB for its format; split it, or save it as EDF+."
        )


def _find_reader(path: Path, prefix: bytes) -> Callable[[ReadRequest], Recording]:
    readers = (name for start, name in _READERS_BY_SIGNATURE.items() if prefix.startswith(start))
    name = next(readers, None) or _READERS_BY_SUFFIX.get(path.suffix.lower())
    for signature, description in _UNSUPPORTED_FORMATS.items():
        if prefix.startswith(signature) and (name is None or signature.startswith(b"MATLAB")):
            raise SourceError(f"{path.name} is {description}.")
    if name:
        check_loadable_size(path)
    reader: Callable[[ReadRequest], Recording] = pkgutil.resolve_name(
        f"{__name__}.{name or 'text_formats:read_text_recording'}"
    )
    return reader
