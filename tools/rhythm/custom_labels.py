"""Reads a user's `labels.csv` of rhythm episodes."""

import csv
from collections import defaultdict
from pathlib import Path

from pirlink.errors import SourceError
from pirlink.rhythm.labels import RHYTHMS
from tools.rhythm.ground_truth import Episode

REQUIRED_COLUMNS = ("recording", "subject", "start_s", "end_s", "rhythm")


def read_labels(path: Path) -> dict[tuple[Path, str], list[Episode]]:
    """Return the episodes by (recording path, subject). Lines above the header are skipped."""
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        raise SourceError(f"{path} is not UTF-8 text; save it as CSV in UTF-8.") from error
    for separator in ",;\t":
        rows = enumerate(csv.reader(lines, delimiter=separator), 1)
        headers = ([cell.strip().lower() for cell in row] for _, row in rows)
        if header := next(
            (names for names in headers if set(REQUIRED_COLUMNS) <= set(names)), None
        ):
            break
    else:
        raise SourceError(
            f"{path} has no header with {', '.join(REQUIRED_COLUMNS)}; add those columns."
        )

    episodes = defaultdict(list)
    subjects: dict[str, str] = {}
    for line_number, row in rows:
        cells = dict(zip(header, (cell.strip() for cell in row), strict=False))
        if any(cells.values()):
            recording, subject, start, end, rhythm = (
                cells.get(name, "") for name in REQUIRED_COLUMNS
            )
            location = f"{path}, line {line_number}"
            if not recording or not subject:
                raise SourceError(
                    f"{location}: recording={recording!r}, subject={subject!r}; both are required."
                )
            if subjects.setdefault(recording, subject) != subject:
                raise SourceError(
                    f"{location}: {recording} has the subjects {subjects[recording]!r} and "
                    f"{subject!r}; use one subject per recording."
                )
            episodes[path.parent / recording, subject].append(
                _parse_episode(location, start, end, rhythm)
            )
    return episodes


def _parse_episode(location: str, start: str, end: str, rhythm: str) -> Episode:
    if rhythm.lower() not in RHYTHMS:
        raise SourceError(
            f"{location}: unknown rhythm {rhythm!r}; use one of {', '.join(RHYTHMS)}."
        )
    message = (
        f"{location}: start_s={start!r}, end_s={end!r}; expected seconds, 0 <= start_s < end_s."
    )
    try:
        start_s, end_s = (float(time.replace(",", ".")) for time in (start, end))
    except ValueError as error:
        raise SourceError(message) from error
    if not 0 <= start_s < end_s:
        raise SourceError(message)
    return Episode(start_s, end_s, (RHYTHMS.index(rhythm.lower()),))
