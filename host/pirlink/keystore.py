"""Storage of board keys: one file per board, readable only by its owner.

A board is identified by its BLE name, such as pir3fa2c.
"""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

import platformdirs

from pirlink.errors import AuthenticationError, OutputError

KEY_BYTES = 32
_BOARD_NAME_PATTERN = "pir[0-9a-f]{5}"
_KEY_LINE = re.compile(rf"({_BOARD_NAME_PATTERN})\s+([0-9a-f]{{{2 * KEY_BYTES}}})")
_MISSING_KEY_HINT = (
    "copy its key with `pirlink key export` and `pirlink key import` from the computer that "
    "flashed it, or connect it by USB and run `pirlink flash`"
)
_key_directory: ContextVar[Path | None] = ContextVar("key_directory", default=None)


def get_key_directory() -> Path:
    """Return `PIRLINK_KEYS` if set, and otherwise a directory in the user's data directory."""
    directory = _key_directory.get() or os.environ.get("PIRLINK_KEYS")
    return Path(directory or platformdirs.user_data_path("pirlink") / "keys")


@contextmanager
def use_key_directory(directory: Path) -> Iterator[None]:
    """Store keys in `directory` instead, in the current context only."""
    token = _key_directory.set(directory)
    try:
        yield
    finally:
        _key_directory.reset(token)


def list_board_names() -> list[str]:
    """Return the names of the boards that have a stored key, sorted."""
    stems = (path.stem for path in get_key_directory().glob("*.key"))
    return sorted(stem for stem in stems if re.fullmatch(_BOARD_NAME_PATTERN, stem))


def load_key(name: str) -> bytes:
    """Return the key of the board `name`, or raise AuthenticationError."""
    if name not in list_board_names():
        raise AuthenticationError(
            f"This computer has no key for the board {name}; {_MISSING_KEY_HINT}."
        )
    path = _get_key_path(name)
    key = _read_key_file(path).get(name)
    if key is None:
        raise AuthenticationError(f"{path} contains another board's key; {_MISSING_KEY_HINT}.")
    return key


def create_key_rejected_error(name: str) -> AuthenticationError:
    return AuthenticationError(
        f"The board {name} rejected this computer's key; {_MISSING_KEY_HINT}."
    )


def save_key(name: str, key: bytes) -> None:
    """Atomically replace the stored key of the board `name`."""
    line = _format_key_line(name, key)
    if not _KEY_LINE.fullmatch(line.strip()):
        raise ValueError(f"invalid board name {name!r} or key length {len(key)}")
    key_directory = get_key_directory()
    try:
        key_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor, temporary_path = tempfile.mkstemp(dir=key_directory)
        _write_and_sync(descriptor, line)
        os.replace(temporary_path, _get_key_path(name))
    except OSError as error:
        raise OutputError(
            f"Cannot store the key in {key_directory} ({error.strerror}); make that directory "
            "writable, or set PIRLINK_KEYS to another."
        ) from error


def export_keys(out: str | os.PathLike[str], name: str | None = None) -> list[str]:
    """Write keys to a new file that only its owner can read.

    Args:
        out: Path of the file, which must not exist.
        name: One board's name; all boards by default.

    Returns:
        The names of the exported boards.

    Raises:
        AuthenticationError: There is no such key.
        OutputError: `out` exists or cannot be created.
    """
    board_names = [name] if name else list_board_names()
    if not board_names:
        raise AuthenticationError(
            "This computer has no keys yet; `pirlink flash` generates one for a board."
        )
    text = "".join(_format_key_line(board, load_key(board)) for board in board_names)
    try:
        _write_and_sync(os.open(out, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), text)
    except OSError as error:
        raise OutputError(f"Cannot create {out} ({error.strerror}); use another path.") from error
    return board_names


def import_keys(file: str | os.PathLike[str], *, force: bool = False) -> list[str]:
    """Store the keys from a file written by `export_keys`. Nothing is stored if one is invalid.

    Args:
        file: Path of the exported file.
        force: Replace a different stored key for the same board.

    Returns:
        The names of the imported boards.

    Raises:
        AuthenticationError: `file` is unreadable or malformed, or conflicts with a stored key.
    """
    keys = _read_key_file(Path(file))
    if not force:
        for name in keys.keys() & list_board_names():
            if load_key(name) != keys[name]:
                raise AuthenticationError(
                    f"This computer has a different key for {name}; add --force to replace it."
                )
    for name, key in keys.items():
        save_key(name, key)
    return list(keys)


def _get_key_path(name: str) -> Path:
    return get_key_directory() / f"{name}.key"


def _format_key_line(name: str, key: bytes) -> str:
    return f"{name} {key.hex()}\n"


def _write_and_sync(descriptor: int, text: str) -> None:
    with open(descriptor, "w") as file:
        file.write(text)
        file.flush()
        os.fsync(descriptor)


def _read_key_file(path: Path) -> dict[str, bytes]:
    try:
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise AuthenticationError(
            f"Cannot read {path} ({error.strerror}); check the path."
        ) from error
    lines = (line.strip() for line in text.lower().splitlines())
    matches = [_KEY_LINE.fullmatch(line) for line in lines if line]
    if not matches or not all(matches):
        raise AuthenticationError(
            f"{path} is corrupt or is not a key file; recreate it with `pirlink key export`, "
            "or flash the board again."
        )
    return {match[1]: bytes.fromhex(match[2]) for match in matches if match}
