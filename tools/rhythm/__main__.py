"""The command line: `python -m tools.rhythm train DATA` and `... evaluate DATA`."""

import sys
from importlib.util import find_spec
from pathlib import Path

import click

from pirlink.errors import OutputError, PirlinkError, ToolchainError
from tools.markdown import print_table, write_table

_data_argument = click.argument(
    "data_directory", metavar="DATA", type=click.Path(exists=True, file_okay=False, path_type=Path)
)
_model_option = click.option(
    "--model",
    "model_path",
    type=click.Path(dir_okay=False, path_type=Path),
    default="build/rhythm/model.onnx",
    show_default=True,
    help="The ONNX model. The cross-validation networks are stored in the same directory.",
)


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
def commands() -> None:
    """Train and evaluate the rhythm model on the recordings in the directory DATA."""


@commands.command()
@_data_argument
@_model_option
@click.option("--seed", type=click.IntRange(0, 2**32), default=0, show_default=True)
@click.option(
    "--effort",
    type=click.FloatRange(0.001, 10),
    default=1.0,
    show_default=True,
    help="Scale factor for the number of training clips and optimizer steps.",
)
@click.option("--force", is_flag=True, help="Overwrite an existing model.")
def train(data_directory: Path, model_path: Path, seed: int, effort: float, force: bool) -> None:
    """Train a model for `pirlink run --model`."""
    if model_path.exists() and not force:
        raise OutputError(
            f"--model {model_path} already exists; choose another path, or add --force."
        )
    _check_training_dependencies()
    from tools.rhythm.training import TrainingConfig, train_model

    train_model(data_directory, model_path, TrainingConfig(seed, effort))
    click.echo(f"Wrote {model_path}.")


@commands.command()
@_data_argument
@_model_option
@click.option("--compare", is_flag=True, help="Also train and evaluate the baseline and ablations.")
@click.option("--update-docs", is_flag=True, help="Write the tables into docs/results/rhythm.md.")
def evaluate(data_directory: Path, model_path: Path, compare: bool, update_docs: bool) -> None:
    """Print the model card's tables as Markdown."""
    _check_training_dependencies()
    from tools.rhythm.evaluation import Evaluation
    from tools.rhythm.training import FoldNetworks, get_folds_path

    evaluation = Evaluation(
        data_directory, FoldNetworks.load_checkpoint(get_folds_path(model_path))
    )
    for name, header, rows in evaluation.build_model_card():
        click.echo(f"### {name}\n")
        if update_docs:
            write_table(name, header, rows)
        else:
            print_table(header, rows)
    for name, header, rows in evaluation.build_comparisons() if compare else ():
        click.echo(f"### {name}\n")
        print_table(header, rows)


def _check_training_dependencies() -> None:
    for package in "torch", "onnxscript", "sklearn", "sleepecg":
        if not find_spec(package):
            raise ToolchainError(
                f"Training requires the package {package}; run `pip install -e '.[train]'`."
            )


if __name__ == "__main__":
    try:
        commands(prog_name="python -m tools.rhythm")
    except (PirlinkError, OSError) as error:
        sys.exit(str(error))
