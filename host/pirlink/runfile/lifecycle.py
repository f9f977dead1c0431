"""Creates, replaces and resumes run files, under the writer lock."""

import hashlib
import itertools
import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from pirlink import choices
from pirlink.errors import PirlinkError, RunFileError
from pirlink.runfile import lock, schema
from pirlink.runfile.storage import encode_json
from pirlink.runfile.writer import RunWriter
from pirlink.samples import CodeArray, Source
from pirlink.settings import Settings
from pirlink.sources.source_files import list_source_files
from pirnode.window import MISSING

_SINGLE_SHOT_BITS = 8


@contextmanager
def open_run_file(
    path: Path,
    settings: Settings,
    source: Source,
    *,
    force: bool,
    resume: bool,
    on_publish: Callable[[Path], None],
) -> Iterator[RunWriter]:
    """Open the run file at `path` for writing, and close it on exit.

    A new file is removed again if the run fails before it stores a window.

    Args:
        path: The run file. Symbolic links are followed.
        settings: Stored in a new file, and compared with those of a resumed one.
        source: Described in a new file, and compared with the source of a resumed one.
        force: Replace an existing run file, once the new run has stored a window.
        resume: Continue the existing run file.
        on_publish: Called once, when this run can be read at `path`.

    Raises:
        RunFileError: The file is locked, exists, is damaged, or holds a different run.
    """
    durable = settings.device_kind in choices.BOARD_DEVICES
    with lock.hold_lock(path), schema.translate_errors(path, is_writing=True):
        if os.path.lexists(path) and not (force or resume):
            raise RunFileError(
                f"{path} already exists; choose another --out, or add --resume or --force."
            )
        metadata = _build_metadata(settings, source)
        if resume:
            with closing(RunWriter.reopen(path, durable)) as writer:
                _check_same_settings(writer, metadata, settings)
                _check_same_source(writer, metadata["source_digest"], settings, source)
                writer.start_writing()
                writer.set_metadata({"source_files": metadata["source_files"]})
                writer.commit()
                on_publish(path)
                yield writer
            return
        is_replacement = path.exists()
        if is_replacement:
            schema.check_replaceable(path)
        is_empty = False
        try:
            with closing(RunWriter.create(path, metadata, durable, on_publish)) as writer:
                try:
                    writer.insert_markers(source.markers)
                    if not is_replacement:
                        writer.publish_file()
                    yield writer
                except PirlinkError:
                    is_empty = writer.is_at_path and writer.is_empty()
                    raise
        finally:
            # An empty file would make the corrected command fail with "already exists".
            if is_empty:
                path.resolve().unlink()


def _build_metadata(settings: Settings, source: Source) -> dict[str, Any]:
    """Return the `meta` table's initial contents, as JSON values."""
    is_recording = settings.source not in choices.GENERATED_SOURCES + choices.BOARD_SOURCES
    metadata = {
        "settings": settings,
        "channel": settings.channel_model,
        "costs": settings.cost_table,
        "policy_text": settings.policy_text,
        "source": source.name,
        "source_files": [str(path) for path in list_source_files(source.name)],
        "source_digest": _compute_source_digest(source) if is_recording else None,
        "ecg": source.ecg,
        "ppg": source.ppg,
        "start_time": source.start_time,
        "notices": source.notices,
        "note": settings.note,
    }
    return msgspec.json.decode(encode_json(metadata), type=dict[str, Any])


def _compute_source_digest(source: Source) -> dict[str, object]:
    """Hash the codes of every window, so that the file's name, format and date do not matter."""
    digest = hashlib.sha256()
    for window in source.windows():
        for codes in (window.ecg, window.ppg):
            if codes is not None:
                digest.update(codes.astype("<i4", copy=False).tobytes())
    return {"windows": source.window_count, "sha256": digest.hexdigest()}


def _check_same_settings(writer: RunWriter, metadata: dict[str, Any], settings: Settings) -> None:
    stored, requested = writer.get_metadata("settings"), metadata["settings"]
    is_physical = settings.device_kind in choices.BOARD_DEVICES
    ignored = {"note", "device", "windows"} if is_physical else {"note"}
    differences = [
        f"--{name} was {value!r}, not {requested[name]!r}"
        for name, value in stored.items()
        if name not in ignored and requested.get(name, value) != value
    ]
    descriptions = {"channel": "channel model", "costs": "cost table", "policy_text": "policy file"}
    # Otherwise the stored scales are those of the sensors.
    if settings.source not in choices.BOARD_SOURCES and not settings.is_virtual:
        descriptions |= {name: f"source's {name.upper()} scale" for name in schema.CHANNELS}
    differences = differences or [
        f"the {description} differs"
        for key, description in descriptions.items()
        if metadata[key] != writer.get_metadata(key)
    ]
    if differences:
        raise RunFileError(
            f"{writer.path} was recorded with other settings ({'; '.join(differences)}); resume "
            "it with the same ones."
        )


def _check_same_source(
    writer: RunWriter, digest: dict[str, object] | None, settings: Settings, source: Source
) -> None:
    if digest is None:
        return
    stored_digest = writer.get_metadata("source_digest")
    if stored_digest and not settings.is_emulated and stored_digest["windows"] != digest["windows"]:
        # A run on a board may resume with another --windows, which the digest does not cover.
        stored_digest = None
    is_same = stored_digest == digest if stored_digest else _matches_stored_samples(writer, source)
    if not is_same:
        raise RunFileError(
            f"{source.name} holds other samples than the recording in {writer.path}; resume with "
            "the original recording, or choose another --out."
        )


def _matches_stored_samples(writer: RunWriter, source: Source) -> bool:
    """Compare `source` with every stored waveform, for a run that has no usable digest."""
    windows = itertools.islice(source.windows(), writer.count_finished_windows())
    for index, window in enumerate(windows):
        for name, (stored_codes, bits) in writer.get_samples(index).items():
            if name not in schema.CHANNELS:
                continue
            source_codes, info = getattr(window, name), getattr(source, name)
            if info is None or not _matches_codes(stored_codes, bits, source_codes, info.bits):
                return False
    return True


def _matches_codes(
    stored: CodeArray, stored_bits: int, source: CodeArray, source_bits: int
) -> bool:
    if stored.shape != source.shape:
        return False
    # A single-shot window holds the top 8 bits of each code, and reserves code 0 for a gap.
    tolerance = int(stored_bits == _SINGLE_SHOT_BITS)
    errors = np.abs(stored - (source >> (source_bits - stored_bits)))
    return bool((errors[source != MISSING] <= tolerance).all())
