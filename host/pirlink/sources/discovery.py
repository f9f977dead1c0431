"""Expands directories and glob patterns into the recordings of a study."""

import glob
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pirlink import choices
from pirlink.errors import SourceError
from pirlink.sources.formats import RECORDING_SUFFIXES
from pirlink.sources.source_files import list_source_files

# Text files that describe a data set.
_DOCUMENTATION_STEM = re.compile(r"(?i)readme|licen[cs]e|records|sha\d+sums|annotators|notice")
_SUBJECT_COMMENT = re.compile(rb"(?im)^#\s*<?subject>?\s*[:=]\s*(\S+)")


class StudyRecording(NamedTuple):
    """One recording of a study.

    Attributes:
        name: Unique in the study: the file's stem, with as much of its path as that takes.
        source: The value for `Settings.source`.
        subject: The ID in a WFDB header's `subject:` comment, and otherwise `name`.
    """

    name: str
    source: str
    subject: str


def is_study_pattern(source: str) -> bool:
    """Return whether `source` is a directory or a glob pattern, rather than one source."""
    if source in choices.GENERATED_SOURCES + choices.BOARD_SOURCES:
        return False
    if os.path.isfile(source) or os.path.isfile(f"{source}.hea"):
        return False
    return os.path.isdir(source) or glob.escape(source) != source


def find_recordings(
    patterns: Iterable[str | os.PathLike[str]], excluded_directory: Path | None = None
) -> list[StudyRecording]:
    """Return the distinct recordings that `patterns` name.

    A directory is searched recursively for files with a recording's suffix. The other files of a
    WFDB record, such as its numerics or segments, do not count as recordings.

    Args:
        patterns: Paths of recordings or directories, or glob patterns.
        excluded_directory: A directory that is not searched, such as the study's output.

    Raises:
        SourceError: A directory or pattern has no recording.
    """
    sources: dict[str, None] = {}
    for pattern in map(str, patterns):
        paths = list(_expand_pattern(pattern, excluded_directory))
        if not paths:
            raise SourceError(
                f"{pattern} has no recording ({', '.join(RECORDING_SUFFIXES)}); check the path."
            )
        sources |= dict.fromkeys(map(_get_primary_file, paths))
    components = {
        file
        for source in sources
        for file in list_source_files(source)
        if file != Path(source).resolve()
    }
    distinct = [source for source in sources if Path(source).resolve() not in components]
    return [
        StudyRecording(name, source, _read_subject(source) or name)
        for name, source in zip(_create_unique_names(distinct), distinct, strict=True)
    ]


def _expand_pattern(pattern: str, excluded_directory: Path | None) -> Iterator[str]:
    if not is_study_pattern(pattern):
        yield pattern
        return
    if os.path.isdir(pattern):
        files = glob.glob(os.path.join(glob.escape(pattern), "**"), recursive=True)
        for path in sorted(map(Path, files)):
            is_excluded = (
                excluded_directory
                and not Path(pattern).resolve().is_relative_to(excluded_directory.resolve())
                and path.resolve().is_relative_to(excluded_directory.resolve())
            )
            is_recording = path.suffix.lower() in RECORDING_SUFFIXES and path.is_file()
            if is_recording and not is_excluded and not _DOCUMENTATION_STEM.fullmatch(path.stem):
                yield str(path)
        return
    for match in sorted(glob.glob(pattern, recursive=True)):
        yield from _expand_pattern(match, excluded_directory)


def _get_primary_file(source: str) -> str:
    """Return the absolute path of the file that identifies a recording: a WFDB record's header."""
    if source in choices.GENERATED_SOURCES:
        return source
    path = Path(os.path.abspath(source))
    header = path.with_suffix(".hea") if path.is_file() else Path(f"{path}.hea")
    return str(header if header.resolve() in list_source_files(path) else path)


def _read_subject(source: str) -> str | None:
    if source.endswith(".hea"):
        with suppress(OSError):
            if match := _SUBJECT_COMMENT.search(Path(source).read_bytes()):
                return os.fsdecode(match[1])
    return None


def _create_unique_names(sources: list[str]) -> list[str]:
    """Use each stem, adding the suffix and then parent directories to those that collide."""
    paths = [Path(source) for source in sources]
    names = [path.stem for path in paths]
    for depth in range(1, max(len(path.parts) for path in paths)):
        counts = Counter(name.lower() for name in names)
        names = [
            "_".join(path.parts[1:][-depth:]) if counts[name.lower()] > 1 else name
            for name, path in zip(names, paths, strict=True)
        ]
    return names
