"""Host-side backups of a board's files, made before an operation that could destroy them."""

import shutil
import tempfile
from collections.abc import Iterable, Mapping
from datetime import datetime
from pathlib import Path

from pirlink import keystore
from pirlink.errors import OutputError
from pirlink.flashing.repl import Repl

_PENDING_RESTORE_SUFFIX = "-to-restore"


def back_up_files(
    repl: Repl, board_name: str, paths: Iterable[str], to_restore: bool = False
) -> Path:
    """Copy `paths` from the board into a new directory, and return that directory.

    With `to_restore`, a second copy is kept until `restore_files` has processed it.
    """
    return save_backup(board_name, {path: repl.read_file(path) for path in paths}, to_restore)


def save_backup(board_name: str, contents: Mapping[str, bytes], to_restore: bool = False) -> Path:
    """Write `contents`, by path, into a new directory, and return that directory."""
    backup_root = _get_backup_root()
    try:
        backup_root.mkdir(mode=0o700, parents=True, exist_ok=True)
        prefix = f"{board_name}-{datetime.now():%Y%m%d-%H%M%S}-"
        backup_directory = Path(tempfile.mkdtemp(prefix=prefix, dir=backup_root))
        for path, content in contents.items():
            # The path comes from the board, so it must not escape backup_directory.
            file = backup_directory.joinpath(*(part for part in path.split("/") if part != ".."))
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content)
        if to_restore:
            shutil.copytree(backup_directory, f"{backup_directory}{_PENDING_RESTORE_SUFFIX}")
    except OSError as error:
        raise OutputError(
            f"Cannot copy the board's files to {backup_root} ({error.strerror}); free some disk "
            "space."
        ) from error
    return backup_directory


def restore_files(repl: Repl, board_name: str) -> None:
    """Restore the files that a MicroPython upgrade erased, also after an interrupted flash."""
    pattern = f"{board_name}-*{_PENDING_RESTORE_SUFFIX}"
    for backup_directory in sorted(_get_backup_root().glob(pattern), reverse=True):
        file_sizes = repl.list_files()
        for file in sorted(backup_directory.rglob("*")):
            path = file.relative_to(backup_directory).as_posix()
            if file.is_file() and not file_sizes.get(path):
                repl.write_file(path, file.read_bytes())
        shutil.rmtree(backup_directory)


def _get_backup_root() -> Path:
    return keystore.get_key_directory() / "backups"
