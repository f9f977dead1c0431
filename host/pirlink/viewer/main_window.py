"""The viewer's main window: layout, navigation, and polling of a live run."""

import logging
import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import pyqtgraph as pg
from PySide6.QtCore import QEvent, QObject, Qt, QTimer
from PySide6.QtGui import QCloseEvent, QKeySequence, QMouseEvent, QShortcut
from PySide6.QtWidgets import (
    QApplication,
    QHBoxLayout,
    QInputDialog,
    QPushButton,
    QScrollBar,
    QVBoxLayout,
    QWidget,
)

from pirlink.errors import PirlinkError
from pirlink.presentation import style
from pirlink.presentation.formatting import format_elapsed_time, format_label, strip_directories
from pirlink.presentation.signal_excerpt import read_excerpt
from pirlink.runfile.reader import Run
from pirlink.viewer.history import WindowHistory
from pirlink.viewer.plots import OverviewPlots, WaveformPlot
from pirlink.viewer.readouts import ReadoutPanel, create_plain_label

logger = logging.getLogger(__name__)

_MIN_SPAN_S = 1.0
_DEFAULT_SPAN_S = 16.0
_MAX_SPAN_S = 128.0
_MIN_POLL_INTERVAL_S = 0.25
# Waiting this multiple of a poll's duration limits the CPU time taken from a live recording.
_POLL_BACKOFF_FACTOR = 4
_SCROLL_STEPS_PER_SECOND = 10
_STYLE_SHEET = f"""
    QWidget {{ background: white; color: {style.TEXT_COLOR}; }}
    QPushButton {{ border: 1px solid {style.BORDER_COLOR}; border-radius: 4px; padding: 4px 12px; }}
    QPushButton:checked {{ background: {style.BLUE}; color: white; }}
    QScrollBar {{ background: {style.GRID_COLOR}; border-radius: 6px; height: 12px; }}
    QScrollBar::handle {{ background: {style.GRAY}; border-radius: 6px; min-width: 36px; }}
    QScrollBar::add-line, QScrollBar::sub-line {{ width: 0; }}
    QScrollBar::add-page, QScrollBar::sub-page {{ background: none; }}
"""


def create_application() -> QApplication:
    """Configure pyqtgraph, and return the process's QApplication."""
    pg.setConfigOptions(background="w", foreground=style.SECONDARY_TEXT_COLOR, antialias=True)
    application: QApplication = pg.mkQApp("pirlink")
    return application


class MainWindow(QWidget):
    """Shows `span_s` seconds of the waveforms from `start_s`, above an overview of the run."""

    def __init__(self, run: Run) -> None:
        super().__init__()
        self._run, self._is_live, self._clock = run, run.live, run.clock
        with run.queries.open_snapshot():
            self.history = WindowHistory(run)
        self._has_warnings = False
        # The onset that the last jump went to, and the view's start after that jump.
        self._last_jump: tuple[float, float] | None = None
        self.start_s, self.span_s = 0.0, _DEFAULT_SPAN_S
        channels = list(run.channels)
        self._waveform_view = pg.GraphicsLayoutWidget()
        self._overview_view = pg.GraphicsLayoutWidget()
        self.waveform_plots = {
            channel: WaveformPlot(
                self._waveform_view, channel, info, has_time_labels=channel == channels[-1]
            )
            for channel, info in run.channels.items()
        }
        self.overview = OverviewPlots(self._overview_view, channels)
        self.readout_panel = ReadoutPanel(channels)
        self.status_label = create_plain_label()
        self.follow_button = QPushButton("Follow")
        self.follow_button.setCheckable(True)
        self.follow_button.setChecked(self._is_live)
        self.scrollbar = QScrollBar(Qt.Orientation.Horizontal)
        self._poll_timer = QTimer(self, singleShot=True)
        self._build_layout()
        self._connect_signals()
        self.setWindowTitle(f"{run.path.name} - {strip_directories(run.meta['source'])} - pirlink")
        self._show_history()
        self._poll_timer.start(0)

    def scroll_to(self, start_s: float) -> None:
        """Show the waveforms from `start_s`, and stop following a live run."""
        self.follow_button.setChecked(False)
        self.start_s = start_s
        self._update_view()

    def scroll_by(self, span_fraction: float) -> None:
        self.scroll_to(self.start_s + span_fraction * self.span_s)

    def scale_span(self, factor: float) -> None:
        """Zoom about the center of the view. A `factor` below 1 zooms in."""
        span_s = min(max(self.span_s * factor, _MIN_SPAN_S), _MAX_SPAN_S)
        self.start_s, self.span_s = self.start_s + (self.span_s - span_s) / 2, span_s
        self._update_view()

    def jump_to_episode(self, is_forward: bool) -> None:
        """Center the view on the onset of the next or the previous episode."""
        position_s = self.start_s + self.span_s / 2
        # Near either end of the run, an onset cannot be centered.
        if self._last_jump and self._last_jump[1] == self.start_s:
            position_s = self._last_jump[0]
        elif is_forward and self.start_s == 0:
            position_s = -1
        episodes = self.history.episodes if is_forward else reversed(self.history.episodes)
        sign = 1 if is_forward else -1
        episode = next((item for item in episodes if sign * (item.start_s - position_s) > 0), None)
        if episode is None:
            self.status_label.setText(
                f"There is no {'later' if is_forward else 'earlier'} episode."
            )
            return
        self.scroll_to(episode.start_s - self.span_s / 2)
        self._last_jump = episode.start_s, self.start_s

    def go_to_time(self, text: str) -> None:
        """Center the view on a time in any form that `RunClock.parse_time` accepts."""
        self.scroll_to(self._clock.parse_time(text, "The time") - self.span_s / 2)

    def add_marker(self, text: str) -> None:
        """Add a marker at the center of the view, or at the present while following a live run."""
        center_s = min(self.start_s + self.span_s / 2, self.history.end_s)
        self.history.add_marker(
            text, None if self._is_live and self.follow_button.isChecked() else center_s
        )
        self._show_history()

    def poll_run(self) -> None:
        """Show any changes to the run file, and schedule the next poll."""
        poll_start_s = time.monotonic()
        was_live, self._is_live = self._is_live, self._run.live
        try:
            if self.history.reload_if_changed() or was_live != self._is_live:
                self._show_history()
        except PirlinkError as error:
            logger.debug("Polling %s failed", self._run.path, exc_info=True)
            self.status_label.setText(str(error))
        backoff_s = _POLL_BACKOFF_FACTOR * (time.monotonic() - poll_start_s)
        self._poll_timer.start(round(1000 * max(_MIN_POLL_INTERVAL_S, backoff_s)))

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        """Center the waveforms on a click or drag in the overview."""
        if isinstance(event, QMouseEvent) and event.buttons() & Qt.MouseButton.LeftButton:
            scene_position = self._overview_view.mapToScene(event.position().toPoint())
            time_s = self.overview.rate_plot.getViewBox().mapSceneToView(scene_position).x()
            self.scroll_to(time_s - self.span_s / 2)
            return True
        return False

    def closeEvent(self, event: QCloseEvent) -> None:
        self._poll_timer.stop()

    def _build_layout(self) -> None:
        self.setStyleSheet(_STYLE_SHEET)
        self.resize(1240, 860)
        controls = QHBoxLayout()
        controls.addWidget(self.scrollbar, 1)
        go_to_label = "Seconds, an elapsed time (1h5m) or a clock time (14:05:30):"
        buttons = (
            ("Previous episode", "P", partial(self.jump_to_episode, False)),
            ("Next episode", "N", partial(self.jump_to_episode, True)),
            ("Go to…", "G", partial(self._prompt_for_text, go_to_label, self.go_to_time)),
            ("Add marker…", "M", partial(self._prompt_for_text, "Marker text:", self.add_marker)),
            ("Zoom in", "+", partial(self.scale_span, 0.5)),
            ("Zoom out", "-", partial(self.scale_span, 2)),
        )
        for text, key, action in buttons:
            controls.addWidget(button := QPushButton(text))
            button.setToolTip(f"Key: {key}")
            # `clicked` would pass its `checked` argument to the action.
            button.clicked.connect(lambda _=False, action=action: action())
            QShortcut(QKeySequence(key), self).activated.connect(action)
        controls.addWidget(self.follow_button)
        self.status_label.setStyleSheet(f"color: {style.SECONDARY_TEXT_COLOR}")
        self.status_label.setMinimumWidth(1)
        layout = QVBoxLayout(self)
        layout.addWidget(self.readout_panel)
        layout.addWidget(self._waveform_view, 5)
        layout.addLayout(controls)
        layout.addWidget(self._overview_view, 4)
        layout.addWidget(self.status_label)
        self._overview_view.setCursor(Qt.CursorShape.PointingHandCursor)

    def _connect_signals(self) -> None:
        shortcuts = {
            "Left": lambda: self.scroll_by(-0.25),
            "Right": lambda: self.scroll_by(0.25),
            "PgUp": lambda: self.scroll_by(-1),
            "PgDown": lambda: self.scroll_by(1),
            "Home": lambda: self.scroll_to(0),
            "End": lambda: self.scroll_to(self.history.end_s),
            "=": lambda: self.scale_span(0.5),
            "F": self.follow_button.toggle,
            "Q": self.close,
        }
        for key, action in shortcuts.items():
            QShortcut(QKeySequence(key), self).activated.connect(action)
        for waveform_plot in self.waveform_plots.values():
            view_box = waveform_plot.plot.getViewBox()
            view_box.setLimits(minXRange=_MIN_SPAN_S, maxXRange=_MAX_SPAN_S)
            view_box.sigRangeChangedManually.connect(partial(self._handle_range_change, view_box))
        self._overview_view.viewport().installEventFilter(self)
        self.scrollbar.valueChanged.connect(
            lambda steps: self.scroll_to(steps / _SCROLL_STEPS_PER_SECOND)
        )
        self.follow_button.toggled.connect(
            lambda is_checked: self._update_view() if is_checked else None
        )
        self._poll_timer.timeout.connect(self.poll_run)

    def _prompt_for_text(self, label: str, handle_text: Callable[[str], None]) -> None:
        text, is_accepted = QInputDialog.getText(self, "pirlink", label)
        try:
            if is_accepted and text:
                handle_text(text)
        except PirlinkError as error:
            self.status_label.setText(str(error))

    def _handle_range_change(self, view_box: Any, _changed_axes: object) -> None:
        start_s, stop_s = view_box.viewRange()[0]
        self.span_s = stop_s - start_s
        self.scroll_to(start_s)

    def _show_history(self) -> None:
        self._has_warnings = bool(self._run.get_warnings())
        self._clock = self._run.clock
        self.overview.show_history(self.history)
        self._update_view()

    def _update_view(self) -> None:
        """Clamp `start_s` to the run, and update every widget that depends on the visible span."""
        is_following = self.follow_button.isChecked()
        max_start_s = max(0, self.history.end_s - self.span_s)
        self.start_s = max_start_s if is_following else min(max(self.start_s, 0), max_start_s)
        start_s, stop_s = self.start_s, self.start_s + self.span_s
        self._update_waveforms(start_s, stop_s)
        self.overview.set_selection(start_s, stop_s)
        self.scrollbar.blockSignals(True)
        self.scrollbar.setRange(0, round(max_start_s * _SCROLL_STEPS_PER_SECOND))
        self.scrollbar.setPageStep(round(self.span_s * _SCROLL_STEPS_PER_SECOND))
        self.scrollbar.setValue(round(start_s * _SCROLL_STEPS_PER_SECOND))
        self.scrollbar.blockSignals(False)
        self.follow_button.setVisible(self._is_live)
        readout_time_s = stop_s if is_following else (start_s + stop_s) / 2
        row = self.history.find_row(min(readout_time_s, self.history.end_s - 0.01))
        self.readout_panel.show_window(row)
        self.status_label.setText(self._format_status(row))

    def _update_waveforms(self, start_s: float, stop_s: float) -> None:
        first, stop = self.history.find_window_range(start_s, stop_s)
        markers = [marker for marker in self.history.markers if start_s <= marker.time_s <= stop_s]
        for channel, waveform_plot in self.waveform_plots.items():
            waveform_plot.plot.setXRange(start_s, stop_s, padding=0)
            waveform_plot.show_excerpt(read_excerpt(self._run, channel, first, stop), markers)
            # Only the top plot shows the markers' text.
            markers = [marker._replace(text="") for marker in markers]

    def _format_status(self, row: Mapping[str, Any] | None) -> str:
        if not len(self.history):
            if self._is_live:
                return "Waiting for the first window."
            return " ".join(["The run has no windows.", *self._run.get_warnings()])
        state = "Live" if self._is_live else "Ended"
        fields = [f"{state}, {format_elapsed_time(self.history.end_s)} recorded"]
        if self._has_warnings:
            fields.append("Not closed: the last windows may be absent")
        if row:
            position = f"Window {row['window']:.0f}, at {format_elapsed_time(row['start_s'])}"
            if clock_time := self._clock.get_clock_time(row["start_s"]):
                position += f" ({clock_time:%Y-%m-%d %H:%M:%S})"
            fields.append(position)
            fields += [
                f"Episode {number} of {len(self.history.episodes)}: "
                f"{style.get_usable_reading_label(episode.rhythm).text} for "
                f"{format_elapsed_time(episode.end_s - episode.start_s)}"
                for number, episode in enumerate(self.history.episodes, 1)
                if episode.start_s <= row["start_s"] < episode.end_s
            ]
            if row["plan"]:
                fields.append(f"Policy plan: {format_label(row['plan'])}")
        return "  ·  ".join([*fields, "Drag a waveform or click the overview to scroll"])
