"""Draws the README's figure, docs/images/run.png, from two runs of a real recording.

python -m tools.readme_figure
"""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure

import pirlink
from pirlink.presentation import style
from pirlink.report import plotting, run_charts, window_charts
from pirlink.report.time_series import Lane, TimeSeriesPlotter
from pirlink.samples import WINDOW_S
from tools.datasets import get_dataset_directory

RECORD = "bidmc01"
# With this seed the channel is bad for 22 % of the run, close to its stationary 27 %.
SEED = 7
WINDOW_INDEX = 30
OUTPUT_PATH = Path(__file__).parents[1] / "docs/images/run.png"
CAPTION = (
    f"Record {RECORD} of BIDMC (Pimentel et al. 2017; PhysioNet; ODC-By 1.0) through the emulated "
    "node. LinUCB, the channel and the costs are the paper's."
)


class PolicySeries(NamedTuple):
    label: str
    color: str
    plotter: TimeSeriesPlotter


def draw_energy(axes: Axes, policies: Sequence[PolicySeries]) -> None:
    for label, color, plotter in policies:
        energy_mj = 1000 * plotter.windows.energy_j
        plotter.draw_line(axes, energy_mj, f"{label} {energy_mj.mean():.0f} mJ", color)
    axes.set(title="Modelled energy per window", ylabel="mJ", ylim=(0, None))
    plotting.add_legend(axes)


def draw_delivery(axes: Axes, policies: Sequence[PolicySeries]) -> None:
    plotter = policies[-1].plotter
    lanes = [Lane("bad channel", style.AMBER, plotter.windows.channel_bad == 1)]
    for policy in policies:
        is_delivered = policy.plotter.windows.waveform.isin(["on_time", "late"])
        label = f"{policy.label} {is_delivered.sum()}/{len(is_delivered)}"
        lanes.append(Lane(label, policy.color, is_delivered))
    plotter.draw_lanes(axes, "Waveforms delivered", lanes)


def plot_runs(run: pirlink.Run, baseline_run: pirlink.Run) -> Figure:
    plotter = TimeSeriesPlotter(run.windows())
    policies = [
        PolicySeries("LinUCB", style.GRAY, TimeSeriesPlotter(baseline_run.windows())),
        PolicySeries("pirlink", style.BLUE, plotter),
    ]
    figure = plotting.create_figure(4.7)
    grid = figure.add_gridspec(1, 2, width_ratios=(1, 1.35))
    left, right = figure.add_subfigure(grid[0]), figure.add_subfigure(grid[1])
    for axes, channel in zip(left.subplots(2), run.channels, strict=True):
        window_charts.draw_waveform(axes, run, channel, WINDOW_INDEX, WINDOW_INDEX + 1)
        start_s = WINDOW_INDEX * WINDOW_S
        plotting.configure_time_axis(axes, start_s, start_s + WINDOW_S)
        axes.set_xticks([start_s + offset_s for offset_s in range(0, 9, 2)])
    rate_axes, energy_axes, delivery_axes = right.subplots(
        3, sharex=True, height_ratios=(2, 2.4, 1.2)
    )
    run_charts.draw_heart_rate(rate_axes, plotter)
    draw_energy(energy_axes, policies)
    draw_delivery(delivery_axes, policies)
    plotting.configure_time_axis(delivery_axes, plotter.start_s, plotter.stop_s)
    figure.supxlabel(CAPTION, color=style.SECONDARY_TEXT_COLOR, fontsize=8.5)
    return figure


def main() -> None:
    source = str(get_dataset_directory() / "bidmc" / RECORD)
    with tempfile.TemporaryDirectory() as run_directory, plotting.use_chart_style():
        paths = [Path(run_directory) / policy for policy in ("adaptive", "linucb")]
        for path in paths:
            pirlink.run(pirlink.Settings(source, policy=path.name, seed=SEED, rhythm=False), path)
        with pirlink.Run(paths[0]) as run, pirlink.Run(paths[1]) as baseline_run:
            plot_runs(run, baseline_run).savefig(OUTPUT_PATH, dpi=150, metadata={"Software": None})


if __name__ == "__main__":
    main()
