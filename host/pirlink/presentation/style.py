"""The colors and state labels shared by the reports and the viewer."""

from typing import NamedTuple

from pirlink.rhythm.labels import GROUP_OF

TEXT_COLOR = "#1c2733"
SECONDARY_TEXT_COLOR = "#5c6b7a"
BORDER_COLOR = "#c3ccd5"
GRID_COLOR = "#e2e7ec"
BACKGROUND_COLOR = "#f4f7fa"
BLUE = "#1f63b5"
TEAL = "#0b8a7d"
AMBER = "#d98a00"
RED = "#cf3434"
PURPLE = "#7d54b8"
GRAY = "#8b98a5"

CHANNEL_COLORS = {"ecg": BLUE, "ppg": TEAL}
RHYTHM_GROUP_COLORS = {"normal": TEAL, "abnormal": AMBER, "critical": RED}
_RHYTHM_NAMES = {"af": "atrial fibrillation", "ventricular": "ventricular rhythm"}


class Label(NamedTuple):
    text: str
    color: str


# Keyed by the run file's sensor states other than "good".
SENSOR_FAULT_LABELS = {
    "noisy": Label("noisy", AMBER),
    "saturated": Label("saturated", AMBER),
    "no_beats": Label("no beats", RED),
    "lead_off": Label("lead off", RED),
    "absent": Label("absent", GRAY),
    "off": Label("switched off", GRAY),
}
# Keyed by the values of the run file's `vitals` and `waveform` columns.
DELIVERY_LABELS = {
    "on_time": Label("on time", TEAL),
    "late": Label("late", AMBER),
    "omitted": Label("omitted", GRAY),
    "partial": Label("partial", RED),
    "dropped": Label("dropped", RED),
    "missing": Label("missing", RED),
}


def get_rhythm_name(rhythm: str) -> str:
    return _RHYTHM_NAMES.get(rhythm, rhythm)


def get_usable_reading_label(usable_rhythm: str) -> Label:
    """Return the label of a value of the column `usable_rhythm`: a rhythm or a group."""
    level = "fine" if usable_rhythm in GROUP_OF else "coarse"
    return get_reading_label(level, usable_rhythm, GROUP_OF.get(usable_rhythm, usable_rhythm))


def get_reading_label(level: str, rhythm: str, group: str) -> Label:
    """Return the label of a rhythm reading: its rhythm if fine, and only its group if coarse."""
    if level == "fine":
        return Label(get_rhythm_name(rhythm), RHYTHM_GROUP_COLORS[group])
    if level == "coarse":
        return Label(f"{group} (coarse)", RHYTHM_GROUP_COLORS[group])
    return Label("deferred", GRAY)
