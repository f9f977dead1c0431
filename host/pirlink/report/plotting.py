"""Matplotlib style, figure layouts and SVG encoding shared by all charts."""

import base64
import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MultipleLocator

from pirlink.presentation import style
from pirlink.presentation.formatting import choose_tick_step, format_elapsed_time
from pirlink.runfile.queries import Marker

_WIDTH_INCHES = 11.0
_TITLE_HEIGHT_INCHES = 0.34
_TIME_AXIS_HEIGHT_INCHES = 0.5
_PANEL_LEFT_FRACTION = 0.15
_PANEL_WIDTH_FRACTION = 0.815
_MAX_TIME_TICKS = 10
_MAX_NUMBERED_MARKERS = 30
_RC_PARAMS: dict[Any, Any] = {
    "axes.axisbelow": True,
    "axes.edgecolor": style.BORDER_COLOR,
    "axes.formatter.useoffset": False,
    "axes.grid": True,
    "axes.labelcolor": style.SECONDARY_TEXT_COLOR,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "font.size": 9.5,
    "grid.color": style.GRID_COLOR,
    "grid.linewidth": 0.6,
    "legend.columnspacing": 1.2,
    "legend.frameon": False,
    "legend.handlelength": 1.2,
    "legend.handletextpad": 0.5,
    "lines.linewidth": 1.3,
    "svg.fonttype": "none",
    "svg.hashsalt": "pirlink",
    "text.color": style.TEXT_COLOR,
    # A dollar sign in a user's text must not start math mode.
    "text.parse_math": False,
    "xtick.color": style.SECONDARY_TEXT_COLOR,
    "xtick.major.pad": 6,
    "xtick.major.size": 0,
    "ytick.color": style.SECONDARY_TEXT_COLOR,
    "ytick.major.size": 0,
}


@contextmanager
def use_chart_style() -> Iterator[None]:
    """Override the user's Matplotlib settings. Draw and save figures inside this context."""
    with matplotlib.style.context(["default", _RC_PARAMS]), warnings.catch_warnings():
        # The browser renders the SVG text with its own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def create_figure(height_inches: float) -> Figure:
    return Figure((_WIDTH_INCHES, height_inches), layout="constrained")


def create_time_panels(
    heights_inches: Sequence[float], start_s: float, stop_s: float
) -> tuple[Figure, list[Axes]]:
    """Create stacked panels with one time axis. Fixed margins align all such figures on a page."""
    figure_height = sum(heights_inches) + _TITLE_HEIGHT_INCHES * len(heights_inches)
    figure_height += _TIME_AXIS_HEIGHT_INCHES
    figure, bottom = Figure((_WIDTH_INCHES, figure_height)), figure_height
    for height in heights_inches:
        bottom -= _TITLE_HEIGHT_INCHES + height
        bottom_fraction, height_fraction = bottom / figure_height, height / figure_height
        axes = figure.add_axes(
            (_PANEL_LEFT_FRACTION, bottom_fraction, _PANEL_WIDTH_FRACTION, height_fraction)
        )
        configure_time_axis(axes, start_s, stop_s)
        axes.tick_params(labelbottom=False)
    figure.axes[-1].tick_params(labelbottom=True)
    figure.axes[-1].set_xlabel("Elapsed time")
    return figure, figure.axes


def configure_time_axis(axes: Axes, start_s: float, stop_s: float) -> None:
    axes.set_xlim(start_s, stop_s)
    tick_step_s = choose_tick_step(stop_s - start_s, _MAX_TIME_TICKS)
    axes.xaxis.set_major_locator(MultipleLocator(tick_step_s))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda time_s, _: format_elapsed_time(time_s)))


def draw_markers(axes: Axes, markers: Sequence[Marker], start_s: float, stop_s: float) -> None:
    """Draw a numbered line for each marker from `start_s` to `stop_s`, both inclusive."""
    times_s = {
        number: marker.time_s
        for number, marker in enumerate(markers, 1)
        if start_s <= marker.time_s <= stop_s
    }
    options: dict[str, Any] = {"transform": axes.get_xaxis_transform(), "color": style.PURPLE}
    # Unclipped and above the spines, so that a marker on the chart's edge is visible.
    axes.vlines(list(times_s.values()), 0, 1, linewidth=1.2, clip_on=False, zorder=3, **options)
    if len(times_s) <= _MAX_NUMBERED_MARKERS:
        for number, time_s in times_s.items():
            axes.text(time_s, 0.98, f" {number}", va="top", **options)


def add_legend(axes: Axes) -> None:
    """Add a legend on the title line, if any artist has a label."""
    if axes.get_legend_handles_labels()[0]:
        axes.legend(
            loc="lower right", bbox_to_anchor=(1, 1), ncols=6, borderaxespad=0, borderpad=0.3
        )


def encode_data_url(figure: Figure) -> str:
    """Return an SVG data URL. In an `img` element, an SVG cannot run scripts or style the page."""
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
