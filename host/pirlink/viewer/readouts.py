"""The panel at the top of the viewer, which shows the values of one window."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QGridLayout, QLabel, QWidget

from pirlink.presentation import style
from pirlink.presentation.style import Label

_HEART_RATE_TITLE = "Heart rate"
_RHYTHM_TITLE = "Rhythm (model output)"
_LINK_TITLE = "Link"
_UNKNOWN_LABEL = Label("-", style.GRAY)


def create_plain_label() -> QLabel:
    """Create a label that never interprets its text as markup."""
    label = QLabel()
    label.setTextFormat(Qt.TextFormat.PlainText)
    return label


class ReadoutPanel(QWidget):
    def __init__(self, channels: Sequence[str]) -> None:
        super().__init__()
        self._channels = channels
        titles = [_HEART_RATE_TITLE, _RHYTHM_TITLE, *map(str.upper, channels), _LINK_TITLE]
        self.value_labels = {title: create_plain_label() for title in titles}
        layout = QGridLayout(self)
        layout.setVerticalSpacing(0)
        for column_index, (title, value_label) in enumerate(self.value_labels.items()):
            title_label = QLabel(title)
            title_label.setStyleSheet(f"color: {style.SECONDARY_TEXT_COLOR}")
            # A fixed minimum width keeps the layout stable when the text changes.
            value_label.setMinimumWidth(120)
            layout.addWidget(title_label, 0, column_index)
            layout.addWidget(value_label, 1, column_index)
            layout.setColumnStretch(column_index, 4 if title in (_RHYTHM_TITLE, _LINK_TITLE) else 3)

    def show_window(self, row: Mapping[str, Any] | None) -> None:
        """Show a row of `WindowHistory`, or placeholders for None."""
        labels = _describe_window(row, self._channels) if row else {}
        for title, value_label in self.value_labels.items():
            text, color = labels.get(title, _UNKNOWN_LABEL)
            value_label.setText(text)
            value_label.setStyleSheet(f"color: {color}; font-size: 15pt; font-weight: bold")


def _describe_window(row: Mapping[str, Any], channels: Sequence[str]) -> dict[str, Label]:
    """Return the known values of a window, keyed by title."""
    labels = {}
    if math.isnan(row["hr_bpm"]):
        labels[_HEART_RATE_TITLE] = Label("none", style.GRAY)
    else:
        labels[_HEART_RATE_TITLE] = Label(f"{row['hr_bpm']:.0f} bpm", style.TEXT_COLOR)
    if level := row["level"]:
        labels[_RHYTHM_TITLE] = style.get_reading_label(level, row["rhythm"], row["rhythm_group"])
    for channel in channels:
        if (state := row[f"state_{channel}"]) in style.SENSOR_FAULT_LABELS:
            labels[channel.upper()] = style.SENSOR_FAULT_LABELS[state]
        elif state is not None:
            labels[channel.upper()] = Label(f"quality {row[f'sqi_{channel}']:.2f}", style.TEAL)
    if row["vitals"] == row["waveform"] == "missing":
        labels[_LINK_TITLE] = Label("not received", style.RED)
    else:
        text, color = style.DELIVERY_LABELS[row["waveform"]]
        labels[_LINK_TITLE] = Label(f"waveform {text}", color)
    return labels
