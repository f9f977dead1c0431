"""Loads a TOML file into a typed record."""

import os
from pathlib import Path
from typing import TypeVar

import msgspec

from pirlink.errors import SettingsError

Record = TypeVar("Record")
_MAX_FILE_BYTES = 1 << 20


def load_toml(path: str | os.PathLike[str], record_type: type[Record], file_kind: str) -> Record:
    """Parse and validate a TOML file.

    Args:
        path: The file.
        record_type: A type that msgspec can decode.
        file_kind: The file's purpose in error messages, such as "channel".

    Raises:
        SettingsError: The file is unreadable, larger than 1 MiB, or does not match `record_type`.
    """
    try:
        if Path(path).stat().st_size > _MAX_FILE_BYTES:
            raise SettingsError(
                f"The {file_kind} file {path} is too large (the limit is 1 MiB); check its path."
            )
        return msgspec.toml.decode(Path(path).read_text(encoding="utf-8-sig"), type=record_type)
    except OSError as error:
        raise SettingsError(
            f"Cannot read the {file_kind} file {path} ({error.strerror}); check its path."
        ) from error
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise SettingsError(
            f"The {file_kind} file {path} is not valid ({error}); correct it."
        ) from error
