"""Runs one policy on many recordings, with a run file for each."""

import os
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from pirlink import choices
from pirlink.comparison.estimates import Estimates, estimate_metrics
from pirlink.comparison.trial import create_independent_settings
from pirlink.comparison.workers import run_tasks
from pirlink.errors import OutputError, RunFileError, SettingsError, SourceError
from pirlink.runner.run import Result, run
from pirlink.settings import Settings
from pirlink.sources.discovery import find_recordings


@dataclass(frozen=True)
class Study:
    """The result of `run_study`.

    Attributes:
        recordings: The result of each run, by the recording's name.
        pooled: For each summary key, the mean over subjects, with its confidence interval.
        subject_count: Number of subjects in `pooled`.
        failures: The error message of each recording that could not be run.
    """

    recordings: dict[str, Result]
    pooled: Estimates
    subject_count: int
    failures: dict[str, str]


class _RunTask(NamedTuple):
    settings: Settings
    path: Path | None
    force: bool
    resume: bool


def run_study(
    sources: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    settings: Settings | None = None,
    out: str | os.PathLike[str] | None = None,
    *,
    force: bool = False,
    resume: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Callable[[int, int], None] = lambda finished_count, total_count: None,
) -> Study:
    """Run each of several recordings, in parallel. One that cannot be read does not stop the rest.

    Args:
        sources: Recordings, directories of recordings, or glob patterns.
        settings: The options of every run; its `source` is ignored.
        out: A directory for the run files, NAME.db, which is created if necessary.
        force: Replace existing run files.
        resume: Keep finished runs, continue interrupted ones, and start the others.
        jobs: Maximum number of local processes; one per core by default.
        scheduler: Address of a Dask scheduler, whose workers must see the same paths.
        progress: Called with the number of finished recordings and the total.

    Raises:
        SourceError: A directory or a pattern has no recording.
        RunFileError: A run file exists, and neither `force` nor `resume` is set.
    """
    settings, output_directory = settings or Settings(), None if out is None else Path(out)
    if settings.device_kind in choices.BOARD_DEVICES or settings.meter:
        raise SettingsError("A study runs in parallel; use an emulated --device and no --meter.")
    if resume and (force or out is None):
        raise SettingsError("--resume needs the --out of the study to continue, and no --force.")
    patterns = [sources] if isinstance(sources, str | os.PathLike) else sources
    recordings = find_recordings(patterns, output_directory)
    tasks = {}
    for name, source, _ in recordings:
        path = output_directory.absolute() / f"{name}.db" if output_directory else None
        exists = path is not None and os.path.lexists(path)
        if exists and not (force or resume):
            raise RunFileError(
                f"{path} already exists; choose another --out, or add --resume or --force."
            )
        tasks[name] = _RunTask(replace(settings, source=source), path, force, resume and exists)
    if output_directory:
        _create_directory(output_directory)

    outcomes: dict[str, Result | str] = {}
    progress(0, len(tasks))
    with closing(run_tasks(_run_recording, tasks, jobs, scheduler)) as finished_tasks:
        for name, outcome in finished_tasks:
            outcomes[name] = outcome
            progress(len(outcomes), len(tasks))
    results = {name: value for name in tasks if isinstance(value := outcomes[name], Result)}
    subjects = [recording.subject for recording in recordings if recording.name in results]
    return Study(
        recordings=results,
        pooled=estimate_metrics([result.summary for result in results.values()], subjects),
        subject_count=len(set(subjects)),
        failures={name: value for name in tasks if isinstance(value := outcomes[name], str)},
    )


def _create_directory(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise OutputError(
            f"Cannot create the directory {path} ({error.strerror}); a study's --out must name a "
            "directory."
        ) from error


def _run_recording(task: _RunTask) -> Result | str:
    """Return the run's result, or the message of an error that concerns only this recording."""
    settings = create_independent_settings(task.settings)
    try:
        result = run(settings, task.path, force=task.force, resume=task.resume)
    except (SourceError, RunFileError) as error:
        return str(error)
    if result.interrupted:
        raise KeyboardInterrupt
    return result
