"""What this computer remembers about a board, for `sync`: its runs, and the times of its boots."""

import logging
from pathlib import Path

import msgspec

from pirlink import keystore

logger = logging.getLogger(__name__)

_MAX_BOOT_COUNT = 256


class BoardHistory(msgspec.Struct):
    """Without it, a sync loses nothing: windows go to a new file, and may have unknown times.

    Attributes:
        run_paths: The run files that the board may hold windows of, oldest first.
        boot_origins_s: By boot ID, the Unix time at which window number 0 would have begun.
        sync_path: The new run file of a sync that did not finish.
    """

    run_paths: list[str] = []
    boot_origins_s: dict[str, float] = {}
    sync_path: str | None = None

    def add_run(self, path: Path) -> None:
        name = str(path.resolve())
        self.run_paths = [*(other for other in self.run_paths if other != name), name]

    def set_boot_origin(self, boot_id: str, origin_s: float) -> None:
        self.boot_origins_s[boot_id] = origin_s
        self.boot_origins_s = dict(list(self.boot_origins_s.items())[-_MAX_BOOT_COUNT:])


def load_history(board_name: str) -> BoardHistory:
    """Return the stored history, or an empty one if it is missing or damaged."""
    try:
        return msgspec.json.decode(_get_path(board_name).read_bytes(), type=BoardHistory)
    except (OSError, msgspec.DecodeError) as error:
        logger.debug("No history for %s: %s", board_name, error)
        return BoardHistory()


def save_history(board_name: str, history: BoardHistory) -> None:
    """Store `history` beside the board's key. A failure is logged, and does not end a run."""
    path = _get_path(board_name)
    staging_path = path.with_suffix(".tmp")
    try:
        staging_path.write_bytes(msgspec.json.encode(history))
        staging_path.replace(path)
    except OSError as error:
        logger.warning("Cannot write %s (%s); `pirlink sync` will need --out.", path, error)


def _get_path(board_name: str) -> Path:
    return keystore.get_key_directory() / f"{board_name}.json"
