"""Selects the ECG, the PPG and the accelerometer among a file's channels."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pirlink.errors import SettingsError, SourceError
from pirlink.sources.channel_names import (
    OTHER_LEAD_RANK,
    find_accel_axes,
    infer_signal_kinds,
    rank_ecg_label,
    rank_ppg_label,
    split_words,
)
from pirlink.sources.recording import ChannelLabel

_MAX_LISTED_NAMES = 24
_RATE_TOLERANCE = 0.01


@dataclass(frozen=True)
class ChannelSelection:
    """The indices of the selected channels, and the notice that reports them."""

    ecg_index: int | None
    ppg_index: int | None
    notice: str
    accel_indices: tuple[int, ...] = ()

    @property
    def indices(self) -> list[int]:
        indices = self.ecg_index, self.ppg_index, *self.accel_indices
        return [index for index in indices if index is not None]


@dataclass(frozen=True)
class ReadRequest:
    """A recording's path, with the values of --ecg, --ppg, --fs and --accel."""

    path: Path
    ecg: str | None = None
    ppg: str | None = None
    fs: float | None = None
    accel: str | None = None

    def select_channels(self, labels: Sequence[ChannelLabel]) -> ChannelSelection:
        """Select the requested channels, and the best-ranked name for a kind with no request.

        Raises:
            SettingsError: --ecg and --ppg name the same channel.
            SourceError: No channel matches, or several match equally.
        """
        ecg_index = self._find_requested("ecg", self.ecg, labels)
        ppg_index = self._find_requested("ppg", self.ppg, labels)
        if ecg_index is not None and ecg_index == ppg_index:
            raise SettingsError(
                f"--ecg and --ppg both name {labels[ecg_index].name!r}; change one of them."
            )
        lead_count = sum(
            rank_ecg_label(label, has_other_leads=True) is not None for label in labels
        )
        uses_file_name = len(labels) == 1 and not infer_signal_kinds(*labels[0])
        candidates = [ChannelLabel(self.path.stem)] if uses_file_name else labels
        ecg_ranks = [rank_ecg_label(label, has_other_leads=lead_count > 1) for label in candidates]
        ppg_ranks = [rank_ppg_label(label) for label in candidates]
        # Exclude the requested channels, and names that match both kinds.
        for index, ranks in enumerate(zip(ecg_ranks, ppg_ranks, strict=True)):
            if index in (ecg_index, ppg_index) or None not in ranks:
                ecg_ranks[index] = ppg_ranks[index] = None
        if self.ecg is None:
            ecg_index = self._find_best_ranked("ecg", ecg_ranks, labels)
        if self.ppg is None:
            ppg_index = self._find_best_ranked("ppg", ppg_ranks, labels)
        if ecg_index is None and ppg_index is None:
            raise SourceError(
                f"No channel of {self.path.name} is named as an ECG or a PPG: it has "
                f"{_format_labels(labels)}; choose with --ecg NAME or --ppg NAME."
            )
        accel_indices = self._select_accel(labels, {ecg_index, ppg_index})
        notice = _format_selection(labels, ecg_index, ppg_index, accel_indices)
        if uses_file_name and {self.ecg, self.ppg} <= {None, "none"}:
            notice += " The file name determined the kind of its only channel."
        return ChannelSelection(ecg_index, ppg_index, notice, accel_indices)

    def check_requested_rate(self, file_rates_hz: list[float], rate_origin: str) -> None:
        """Raise SourceError if --fs differs by more than 1 % from all of `file_rates_hz`."""
        if self.fs is not None and all(
            abs(self.fs - rate_hz) > _RATE_TOLERANCE * rate_hz for rate_hz in file_rates_hz
        ):
            raise SourceError(
                f"--fs {self.fs:g} contradicts the {file_rates_hz[0]:g} Hz in {rate_origin} of "
                f"{self.path.name}; omit --fs, or correct the file."
            )

    def _select_accel(
        self, labels: Sequence[ChannelLabel], used_indices: set[int | None]
    ) -> tuple[int, ...]:
        if self.accel == "none":
            return ()
        if self.accel is None:
            indices = find_accel_axes(labels)
            return indices if used_indices.isdisjoint(indices) else ()
        found = [self._find_requested("accel", n.strip(), labels) for n in self.accel.split(",")]
        indices = tuple(index for index in found if index is not None)
        if len(found) != 3 or len(set(indices) - used_indices) != 3:
            raise SettingsError(
                f"--accel {self.accel} must name three different channels, other than the ECG and "
                "the PPG; give X,Y,Z or none."
            )
        return indices

    def _find_requested(
        self, kind: str, requested: str | None, labels: Sequence[ChannelLabel]
    ) -> int | None:
        """Match `requested` as an exact name, else by its words, else as a number from 1."""
        if requested is None or requested == "none":
            return None
        matches = [index for index, label in enumerate(labels) if label.name == requested] or [
            index
            for index, label in enumerate(labels)
            if split_words(requested) in _list_name_variants(label)
        ]
        if not matches and requested.isdecimal() and 1 <= int(requested) <= len(labels):
            return int(requested) - 1
        if len(matches) != 1:
            raise SourceError(
                f"{self.path.name} has {len(matches) or 'no'} channels named {requested!r}: it has "
                f"{_format_labels(labels)}; give --{kind} a name, or a number from 1."
            )
        return matches[0]

    def _find_best_ranked(
        self, kind: str, ranks: list[int | None], labels: Sequence[ChannelLabel]
    ) -> int | None:
        best_rank = min((rank for rank in ranks if rank is not None), default=None)
        if best_rank is None:
            return None
        tied = [index for index, rank in enumerate(ranks) if rank == best_rank]
        # Standard leads and numbered sensors are interchangeable; "ECG raw" and "ECG filtered"
        # are not.
        stems = {re.sub(r"\d", "", labels[index].name.lower()) for index in tied}
        if len(stems) > 1 and (kind, best_rank) != ("ecg", OTHER_LEAD_RANK):
            raise SourceError(
                f"Several channels of {self.path.name} could be the {kind.upper()}: "
                f"{_format_labels([labels[index] for index in tied])}; choose one with "
                f"--{kind} NAME."
            )
        return tied[0]


def format_names(names: Sequence[str]) -> str:
    """Return a quoted, comma-separated list of bounded length."""
    text = ", ".join(repr(name[:60]) for name in names[:_MAX_LISTED_NAMES]) or "no channels"
    omitted_count = len(names) - _MAX_LISTED_NAMES
    return f"{text} and {omitted_count} more" if omitted_count > 0 else text


def _format_labels(labels: Sequence[ChannelLabel]) -> str:
    return format_names([label.name for label in labels])


def _format_selection(
    labels: Sequence[ChannelLabel],
    ecg_index: int | None,
    ppg_index: int | None,
    accel_indices: tuple[int, ...],
) -> str:
    indices = ecg_index, ppg_index
    ecg_name, ppg_name = (
        "none" if index is None else repr(labels[index].name) for index in indices
    )
    notice = f"ECG: {ecg_name}. PPG: {ppg_name}."
    unused_labels = [
        label
        for index, label in enumerate(labels)
        if index not in indices + accel_indices and "time" not in label.name.lower()
    ]
    if unused_labels:
        notice += f" Not used: {_format_labels(unused_labels)} (choose with --ecg and --ppg)."
    return notice


def _list_name_variants(label: ChannelLabel) -> list[list[str]]:
    variants = (label.name, label.name.split(",")[0], f"{label.name} {label.unit}", label.sensor)
    return [words for variant in variants if (words := split_words(variant))]
