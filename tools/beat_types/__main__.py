"""The command line: `python -m tools.beat_types DATA`."""

from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np

from pirlink.physiology.beat_types import WEIGHTS_PATH
from tools.beat_types.evaluation import (
    RecordScore,
    build_beat_rows,
    build_record_rows,
    build_rmssd_row,
    score_record,
)
from tools.beat_types.records import run_recordings
from tools.beat_types.training import extract_examples, fit_classifier, synthesize_examples
from tools.markdown import print_table, write_table

_FOLD_COUNT = 4
_BEAT_HEADER = (
    *("Type", "Reference beats", "Sensitivity", "Positive predictivity"),
    "Sensitivity among detected beats",
)
_RECORD_HEADER = ("Record", "`V` beats", "Not detected", "Misclassified", "False `V`")
_RMSSD_HEADER = ("Segments outside AF", "With a value", "Mean error", "Median error")


@click.command(context_settings={"help_option_names": ["-h", "--help"]})
@click.argument(
    "data_directory", metavar="DATA", type=click.Path(exists=True, file_okay=False, path_type=Path)
)
@click.option("--update", is_flag=True, help="Write the bundled weights and the manual's tables.")
def command(data_directory: Path, update: bool) -> None:
    """Cross-validate the beat classifier by subject, on the recordings in the directory DATA."""
    rng = np.random.default_rng(0)
    with TemporaryDirectory() as run_directory:
        records = list(run_recordings(data_directory, Path(run_directory)))
        subjects = sorted({record.subject for record in records if record.is_scored})
        if len(subjects) < _FOLD_COUNT:
            raise click.ClickException(
                f"{data_directory / 'mitdb'} has {len(subjects)} annotated subjects; add at least "
                f"{_FOLD_COUNT}."
            )
        synthetic = synthesize_examples(rng)
        recorded = [(record.subject, extract_examples(record, rng)) for record in records]
        scores: list[RecordScore] = []
        for fold in range(_FOLD_COUNT):
            held_out = subjects[fold::_FOLD_COUNT]
            examples = [item for subject, item in recorded if subject not in held_out]
            classifier = fit_classifier(synthetic + examples)
            scores += [
                score_record(record, classifier)
                for record in records
                if record.is_scored and record.subject in held_out
            ]
    print_table(_RECORD_HEADER, build_record_rows(scores))
    for name, header, rows in (
        ("beat-types", _BEAT_HEADER, build_beat_rows(scores)),
        ("rmssd", _RMSSD_HEADER, [build_rmssd_row(scores)]),
    ):
        if update:
            write_table(name, header, rows)
        else:
            print_table(header, rows)
    if update:
        classifier = fit_classifier(synthetic + [item for _, item in recorded])
        np.savez(WEIGHTS_PATH, allow_pickle=False, **classifier._asdict())


if __name__ == "__main__":
    command(prog_name="python -m tools.beat_types")
