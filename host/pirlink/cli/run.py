"""The command `pirlink run`."""

import json
from typing import TYPE_CHECKING, Any

import click

from pirlink import choices
from pirlink.cli import _options
from pirlink.errors import DeviceError, PirlinkError

if TYPE_CHECKING:
    from pirlink.settings import Settings


@click.command()
@click.argument("sources", metavar="[SOURCE]...", nargs=-1)
@click.option(
    "--policy",
    default="adaptive",
    metavar="NAME",
    help=f"{', '.join(choices.POLICIES + choices.DESKTOP_POLICIES)}, or a .py file; adaptive by "
    "default.",
)
@_options.add_shared_options
@click.option("--seed", default=0, metavar="N", help="Seed the source, channel and policy.")
@click.option(
    "--out",
    metavar="FILE",
    help="The run file, or a study's directory; run-N.db or study-N by default.",
)
@click.option("--force", is_flag=True, help="Replace the run file if it exists.")
@click.option("--resume", is_flag=True, help="Continue the run in --out.")
@click.option("--note", default="", metavar="TEXT", help="A note to store with the run.")
@click.option("--rhythm/--no-rhythm", default=True, help="Classify the rhythm; on by default.")
@click.option("--model", metavar="FILE", help="Classify the rhythm with this ONNX model.")
@click.option("--meter", metavar="NAME", help="Log a meter's energy too: ppk2[:PORT] or simulated.")
@click.option(
    "--volts", default=3.3, metavar="V", help="The meter's supply voltage; 3.3 by default."
)
@click.option("--wiring", metavar="FILE", help="The virtual board's sensors and pins, as TOML.")
@click.option("--realtime", is_flag=True, help="Pace an emulated run as a board would be.")
@click.option("--view", is_flag=True, help="Follow the run in the viewer.")
def command(
    sources: tuple[str, ...],
    jobs: int | None,
    scheduler: str | None,
    as_json: bool,
    out: str | None,
    force: bool,
    resume: bool,
    rhythm: bool,
    model: str | None,
    realtime: bool,
    view: bool,
    **options: Any,
) -> None:
    """Stream a source through the node and its link, into a run file.

    SOURCE is synthetic (default), paper, a recording, or sensors or clip on a board. Several
    recordings, or a directory, are a study, which writes one run file for each.
    """
    from pirlink.cli._console import raise_study_failures, show_progress_bar, track_progress
    from pirlink.cli._run_display import ProgressObserver, print_result
    from pirlink.runner.run import run
    from pirlink.settings import Settings
    from pirlink.sources.discovery import is_study_pattern

    source = sources[0] if sources else "synthetic"
    settings = Settings(source, rhythm=rhythm and (model or True), **options)
    is_study = len(sources) > 1 or is_study_pattern(source)
    if len(settings.devices) > 1:
        if view or is_study:
            raise click.UsageError("several boards take one SOURCE, and no --view")
        if not out and resume:
            raise click.UsageError("--resume needs the --out directory of the runs to continue")
        directory = out or _options.find_unused_name("boards-{}")
        _run_boards(settings, directory, force, resume, as_json)
        return
    if not (out or resume):
        out = _options.find_unused_name("study-{}" if is_study else "run-{}.db")
    if is_study:
        from pirlink.cli._comparison_display import print_study
        from pirlink.comparison.study import run_study

        if view or realtime:
            raise click.UsageError("--view and --realtime apply to one run, not a study")
        with track_progress("recordings") as progress:
            parallelism: dict[str, Any] = {"jobs": jobs, "scheduler": scheduler}
            study = run_study(
                sources, settings, out, force=force, resume=resume, progress=progress, **parallelism
            )
        print_study(study, out, as_json)
        raise_study_failures(study.failures)
        return
    with show_progress_bar("windows") as progress_bar:
        observer = ProgressObserver(progress_bar, view)
        result = run(
            settings, out, force=force, resume=resume, realtime=realtime, observer=observer
        )
    print_result(result, settings, as_json)


def _run_boards(
    settings: "Settings", directory: str, force: bool, resume: bool, as_json: bool
) -> None:
    from pirlink.cli._console import print_notice
    from pirlink.cli._run_display import build_json_document, print_result
    from pirlink.runner.board_group import run_boards

    outcomes = run_boards(settings, directory, force=force, resume=resume, on_notice=print_notice)
    results = {
        name: value for name, value in outcomes.items() if not isinstance(value, PirlinkError)
    }
    if as_json:
        documents = {name: build_json_document(result) for name, result in results.items()}
        print(json.dumps(documents, indent=2))
    else:
        for name, result in results.items():
            print(f"\n{name}")
            print_result(result, settings, as_json=False)
    if failed_names := [name for name in outcomes if name not in results]:
        raise DeviceError(f"The run failed on {', '.join(failed_names)}; the cause is above.")
