"""Markdown tables, printed and written into the manual's result pages."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

RESULTS_DIRECTORY = Path(__file__).parents[1] / "docs" / "results"


def format_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return a Markdown table that ends with a newline."""
    lines = (header, ["---"] * len(header), *rows)
    return "".join(f"| {' | '.join(map(str, cells))} |\n" for cells in lines)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table that has no counterpart in the manual."""
    print(format_table(header, rows))


def write_table(name: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table, and store it between `<!-- table: NAME -->` and `<!-- end -->`.

    Raises:
        LookupError: No page in docs/results/ has markers for `name`.
    """
    table = format_table(header, rows)
    print(table)
    start_marker, end_marker = f"<!-- table: {name} -->", "<!-- end -->"
    pattern = re.compile(f"{re.escape(start_marker)}.*?{end_marker}", re.DOTALL)
    for page in RESULTS_DIRECTORY.glob("*.md"):
        text = page.read_text(encoding="utf-8")
        if match := pattern.search(text):
            block = f"{start_marker}\n\n{table}\n{end_marker}"
            page.write_text(text[: match.start()] + block + text[match.end() :], encoding="utf-8")
            return
    raise LookupError(f"No page in {RESULTS_DIRECTORY} has the marker {start_marker}.")
