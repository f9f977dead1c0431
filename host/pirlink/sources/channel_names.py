"""Ranks channel names by how reliably they identify an ECG, a PPG or an accelerometer."""

import re
from collections.abc import Sequence

from pirlink.sources.recording import ChannelLabel

# The rank of any standard ECG lead except II.
OTHER_LEAD_RANK = 2

_LEAD_II = re.compile("ii|mlii|ml2|dii")
_ECG = re.compile("ecg|ekg|electrocardiogram")
_OTHER_LEAD = re.compile("i|iii|mli|mliii|avr|avl|avf|v|v[1-9]r?|mv[1-6]|mcl[1-6]?|c[msc][25]")
# Words that may accompany a lead's name.
_LEAD_QUALIFIERS = {"ecg", "ekg", "lead", "ml", "mv", "uv", "raw"}
_PPG = re.compile("pleth|ppg|bvp|(photo)?plethysmogra(m|ph|phy)")
_INFRARED = re.compile("ir|infrared")
# Words of channels that describe a signal, such as "ECG HR".
_DERIVED_QUANTITY = re.compile(
    "hr|bpm|rate|rr|ibi|hrv|quality|sqi|peaks?|beats?|status|flags?|off|present|valid|label"
    "|time|timestamps?|index|gap|fs|hz"
)
# Words of other measurements, which may share the ECG's electrodes or the PPG's sensor.
_OTHER_MEASUREMENT = re.compile(
    "resp(ir[a-z]*)?|rsp|breath[a-z]*|edr|rip|induct[a-z]*|(air)?flow|imp|impedance|bioz|icg"
    "|te?mp|temperature|therm[a-z]*|acc|accel[a-z]*|gyro[a-z]*|eda|gsr|emg|eeg|eog"
    "|pressure|abp|co2|batt(ery)?|gain|prox(imity)?|distance|pvi|variability|snr"
    "|markers?|events?|trig(ger)?|annotations?"
)
_OTHER_MEASUREMENT_UNIT = re.compile(r"(°|deg(rees?)?) ?[cf]|celsius|[km]?(ohms?|ω)|mmhg", re.I)
# Plethysmography of the trunk measures respiration.
_TRUNK_SITE = re.compile("chest|thor[a-z]*|abd[a-z]*|rib(cage)?|body|belt")
# Groups: the axis, after or before the quantity, as in "ACC_X", "accelZ", "x accel" and "ay".
_ACCELERATION_AXIS = re.compile(
    r"\b(?:(?:acc|accel[a-w]*)\d* (?:[a-z]+ )?|acc|accel|a)([xyz])\b"
    r"|\b([xyz]) (?:axis )?acc(?:el[a-z]*)?\b"
)


def split_words(name: str) -> list[str]:
    """Split a name into lower-case words: `ecgLeadII_raw` gives ecg, lead, ii and raw."""
    name = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name).lower()
    name = re.sub(r"(ecg|ekg|ppg|pleth|lead(?=[iv]|av))", r" \1 ", name)
    return re.findall(r"[^\W_]+", name)


def rank_ecg_label(label: ChannelLabel, *, has_other_leads: bool) -> int | None:
    """Return 0 for lead II, 1 for "ECG", OTHER_LEAD_RANK for another lead, or else None.

    "I" may be an index and "V" any voltage, so they need a voltage unit or `has_other_leads`.
    """
    words = _extract_signal_words(label)
    # A lead's name must be the only significant word, which excludes "Supply V".
    significant_words = [word for word in words if word not in _LEAD_QUALIFIERS]
    if len(significant_words) == 1:
        if _LEAD_II.fullmatch(significant_words[0]):
            return 0
        if _OTHER_LEAD.fullmatch(significant_words[0]):
            is_ambiguous = words in (["i"], ["v"]) and label.unit.lower() not in ("mv", "uv", "µv")
            return None if is_ambiguous and not has_other_leads else OTHER_LEAD_RANK
    return 1 if any(map(_ECG.fullmatch, words)) else None


def rank_ppg_label(label: ChannelLabel) -> int | None:
    """Return 0 for "PPG", 1 for "PPG IR", 2 for "PPG red" or "IR", 3 for "PPG ambient", or None."""
    words = _extract_signal_words(label)
    is_infrared = any(map(_INFRARED.fullmatch, words))
    if not any(map(_PPG.fullmatch, words)):
        return 2 if is_infrared else None
    if len(words) == 1:
        return 0
    if is_infrared:
        return 1
    return 3 if "ambient" in words else 2


def find_accel_axes(labels: Sequence[ChannelLabel]) -> tuple[int, ...]:
    """Return the indices of the first X, Y and Z whose names differ only in the axis, or ()."""
    groups: dict[str, dict[str, int]] = {}
    for index, label in enumerate(labels):
        name = " ".join(split_words(label.name))
        if match := _ACCELERATION_AXIS.search(name):
            position = match.start(1 if match[1] else 2)
            axes = groups.setdefault(name[:position] + name[position + 1 :], {})
            axes.setdefault(name[position], index)
    complete_groups = (axes for axes in groups.values() if len(axes) == 3)
    return next(((axes["x"], axes["y"], axes["z"]) for axes in complete_groups), ())


def infer_signal_kinds(name: str, unit: str = "", sensor: str = "") -> set[str]:
    """Return which of "ecg" and "ppg" a channel could be, regardless of the other channels."""
    label = ChannelLabel(name, unit, sensor)
    ranks = {"ecg": rank_ecg_label(label, has_other_leads=False), "ppg": rank_ppg_label(label)}
    return {kind for kind, rank in ranks.items() if rank is not None}


def _extract_signal_words(label: ChannelLabel) -> list[str]:
    """Return the words of `label`, or none if it names a derived or unrelated quantity."""
    # Some WFDB headers append a comma and a description to the name.
    words = split_words(label.sensor or label.name.split(",")[0])
    stems = [word.rstrip("0123456789") for word in words]
    is_derived = any(map(_DERIVED_QUANTITY.fullmatch, words))
    is_other_measurement = (
        any(map(_OTHER_MEASUREMENT.fullmatch, words + stems))
        or _OTHER_MEASUREMENT_UNIT.fullmatch(label.unit)
        or ("pleth" in words and "photo" not in words and any(map(_TRUNK_SITE.fullmatch, stems)))
    )
    return [] if is_derived or is_other_measurement else words
