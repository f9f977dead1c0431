"""Runs each fuzz target until its CPU time limit or its first failure."""

import importlib.util
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import click

from pirlink.errors import PirlinkError
from tools.fuzz import sanitized
from tools.fuzz.seeds import generate_seeds
from tools.markdown import print_table, write_table

# Maximum input length of each target.
MAX_INPUT_BYTES = {"decoders": 4096, "calls": 32768, "frames": 256}
_LIBFUZZER_OPTIONS = [
    "-len_control=0",
    "-detect_leaks=0",
    "-entropic_scale_per_exec_time=1",
    "-print_final_stats=1",
]


def _get_fuzzer_command(target: str) -> tuple[list[str], dict[str, str] | None]:
    """Return the command that runs `target`, and its environment if it needs one."""
    if target in sanitized.FUZZERS:
        return [str(sanitized.build_sanitized_core() / target)], None
    atheris = importlib.util.find_spec("atheris")
    if not (atheris and atheris.origin):
        raise click.ClickException("atheris is missing; install pirlink's `fuzz` extra.")
    runtime = Path(atheris.origin).parents[1] / "asan_with_fuzzer.so"
    return [sys.executable, "-m", "tools.fuzz.guided"], sanitized.get_sanitizer_environment(runtime)


def _stop_after_cpu_time(seconds: float, process: "subprocess.Popen[bytes]") -> None:
    """Stop `process` after `seconds` of CPU time. libFuzzer's own limit uses wall-clock time."""
    schedstat_path = Path(f"/proc/{process.pid}/schedstat")
    while process.poll() is None:
        if int(schedstat_path.read_text().split()[0]) >= seconds * 1e9:
            process.send_signal(signal.SIGUSR1)
        time.sleep(0.5)


def _fuzz_target(target: str, minutes: float, output_directory: Path) -> list[object]:
    corpus_directory, log_path = output_directory / target, output_directory / f"{target}.log"
    corpus_directory.mkdir(parents=True, exist_ok=True)
    for index, seed in enumerate(generate_seeds(target)):
        (corpus_directory / f"seed-{index}").write_bytes(seed)
    command, environment = _get_fuzzer_command(target)
    command += [
        str(corpus_directory),
        f"-max_len={MAX_INPUT_BYTES[target]}",
        f"-artifact_prefix={corpus_directory}-",
        *_LIBFUZZER_OPTIONS,
    ]
    with (
        log_path.open("w") as output,
        subprocess.Popen(command, env=environment, stderr=output) as fuzzer,
    ):
        _stop_after_cpu_time(60 * minutes, fuzzer)
    if fuzzer.returncode:
        raise click.ClickException(
            f"{target} failed; {log_path} has the stack trace and the path of the failing input."
        )
    log_text = log_path.read_text()
    [input_count] = re.findall(r"number_of_executed_units: (\d+)", log_text)
    return [
        target,
        f"{minutes:g}",
        f"{int(input_count):,}",
        re.findall(r" cov: (\d+)", log_text)[-1],
    ]


@click.command()
@click.argument("targets", nargs=-1, type=click.Choice(list(MAX_INPUT_BYTES)))
@click.option("--minutes", default=10.0, show_default=True, help="CPU time per target.")
@click.option(
    "--output-directory",
    default="build/fuzz",
    show_default=True,
    help="Directory for corpora, logs and failing inputs.",
)
@click.option("--replay", type=click.Path(exists=True), help="Run only this input file.")
def main(
    targets: tuple[str, ...], minutes: float, output_directory: str, replay: str | None
) -> None:
    """Fuzz the given targets, or all of them, under ASan and UBSan."""
    if replay:
        if len(targets) != 1:
            raise click.UsageError(
                "--replay requires exactly one target: the one that produced the input."
            )
        command, environment = _get_fuzzer_command(targets[0])
        sys.exit(subprocess.run([*command, replay], env=environment).returncode)
    rows = (
        _fuzz_target(target, minutes, Path(output_directory))
        for target in targets or MAX_INPUT_BYTES
    )
    header = ["Target", "CPU minutes", "Inputs", "Edges covered"]
    if targets:
        print_table(header, rows)
    else:
        write_table("fuzzing", header, rows)


if __name__ == "__main__":
    try:
        main()
    except PirlinkError as error:
        sys.exit(str(error))
