"""`pirlink doctor`: checks of the host and the board, with a fix for each failure."""

from collections.abc import Iterator

from pirlink.doctor.board import check_board
from pirlink.doctor.finding import Finding
from pirlink.doctor.host import check_host

__all__ = ["Finding", "diagnose"]


def diagnose(port: str | None = None) -> Iterator[Finding]:
    """Check this computer and a board. The board is reset, which clears a queue in RAM.

    Args:
        port: The board's serial port; by default that of the only attached board.

    Yields:
        One finding per check, as soon as it completes.
    """
    yield from check_host()
    yield from check_board(port)
