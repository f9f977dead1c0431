"""Console output. Markup is disabled, so that a user's text is always printed literally."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn
from rich.table import Table

from pirlink.errors import SourceError

stdout_console = Console(markup=False, highlight=False, emoji=False)
_stderr_console = Console(markup=False, highlight=False, emoji=False, stderr=True, soft_wrap=True)


def print_notice(message: str) -> None:
    """Print `message` on standard error, so that standard output stays valid under `--json`."""
    _stderr_console.print(message)


@contextmanager
def show_progress_bar(unit: str) -> Iterator[Progress]:
    """Yield a progress bar that counts `unit`. It is drawn only if standard error is a terminal."""
    bar = Progress(
        BarColumn(),
        MofNCompleteColumn(),
        unit,
        TimeRemainingColumn(),
        console=_stderr_console,
        transient=True,
    )
    with bar if _stderr_console.is_terminal else nullcontext():
        yield bar


@contextmanager
def track_progress(unit: str) -> Iterator[Callable[[int, int], None]]:
    """Show a progress bar, and yield a function that takes the finished count and the total."""
    with show_progress_bar(unit) as bar:
        task = bar.add_task("", total=None)
        yield lambda count, total: bar.update(task, completed=count, total=total)


def raise_study_failures(failures: Mapping[str, str]) -> None:
    """Print the error of each failed recording, and end the command with an error if any failed."""
    for name, message in failures.items():
        print_notice(f"{name}: {message}")
    if failures:
        raise SourceError(f"The results omit {len(failures)} of the recordings, as listed above.")


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print a table with its first column aligned left and the others aligned right."""
    table = Table(box=box.SIMPLE_HEAD, show_header=any(header), show_edge=False)
    for index, name in enumerate(header):
        table.add_column(name, justify="right" if index else "left")
    for row in rows:
        table.add_row(*row)
    # Ignore the console's width, at which Rich would truncate numbers.
    table_width = stdout_console.measure(
        table, options=stdout_console.options.update_width(1000)
    ).maximum
    Console(markup=False, highlight=False, emoji=False, width=table_width).print(table)
